/* Reading and writing safetensors files, whole and damaged, and replacing files safely. */
#include "scratch.h"
#include "support.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define ONE_TWO "\x00\x00\x80\x3f\x00\x00\x00\x40"
#define ENTRY(name, dtype, shape, offsets)                                                                             \
    "'" name "':{'dtype':'" dtype "','shape':" shape ",'data_offsets':" offsets "}"
#define PAIR(name) ENTRY(name, "F32", "[2]", "[0,8]")

static char *with_double_quotes(const char *json) {
    char *text = formatted("%s", json);
    for (char *quote = text; (quote = strchr(quote, '\''));) *quote = '"';
    return text;
}

static const char *named_file(const char *name, const char *header, const char *data, size_t data_bytes) {
    uint64_t length = strlen(header);
    char *bytes = formatted("12345678%s%*s", with_double_quotes(header), (int)data_bytes, "");
    memcpy(bytes, &length, sizeof length);
    memcpy(bytes + sizeof length + length, data, data_bytes);
    return scratch_file(name, bytes, sizeof length + length + data_bytes);
}

#define FILE_OF(header, data) named_file("made.safetensors", (header), (data), sizeof(data) - 1)

static ty_status open_status(const char *path) {
    ty_safetensors *file = ty_safetensors_open(path, NULL);
    ty_status status = file ? TY_OK : ty_last_status();
    ty_safetensors_free(file);
    return status;
}

#define expect_refused(path, ...) expect_error(open_status(path), TY_ERROR_FORMAT, __VA_ARGS__)

static ty_tensor *load(const char *path, const char *name) {
    expect_ok(open_status(path));
    ty_safetensors *file = ty_safetensors_open(path, NULL);
    ty_tensor *t = ty_safetensors_tensor(file, name);
    ty_safetensors_free(file);
    return t;
}

static ty_status save(const char *path, const char *name, ty_tensor *t) {
    return ty_safetensors_save(&name, &t, 1, path, NULL, 0);
}

TEST(every_dtype_round_trips_in_order) {
    const char *names[13];
    ty_tensor *tensors[13];
    for (int dtype = TY_BOOL; dtype <= TY_F64; dtype++) {
        names[dtype] = ty_dtype_name(dtype);
        tensors[dtype] = counting(TY_DIMS(3, 1), dtype);
    }
    expect_ok(ty_safetensors_save(names, tensors, 13, scratch("all"), NULL, 0));
    ty_safetensors *file = ty_safetensors_open(scratch("all"), NULL);
    assert_int_equal(ty_safetensors_count(file), 13);
    for (size_t i = 0; i < 13; i++) {
        assert_string_equal(ty_safetensors_name(file, i), names[i]);
        expect_same(ty_safetensors_tensor(file, names[i]), tensors[i]);
    }
    assert_null(ty_safetensors_name(file, 13));
    ty_safetensors_free(file);
}

TEST(views_pending_values_scalars_and_empty_tensors_round_trip) {
    const char *names[] = {"view", "pending", "scalar", "empty", "\"caf\xc3\xa9\"\n"};
    ty_tensor *tensors[] = {ty_transpose(counting(TY_DIMS(2, 3), TY_F32), 0, 1),
                            ty_exp(ty_parameter(noise(TY_DIMS(40), TY_F32, 1))), TENSOR(TY_F64, TY_SCALAR, 2.5),
                            ty_zeros(TY_DIMS(3, 0), TY_I16), ty_expand(F32(7), TY_DIMS(2, 2))};
    expect_ok(ty_safetensors_save(names, tensors, LENGTH_OF(names), scratch("odd"), NULL, 0));
    for (size_t i = 0; i < LENGTH_OF(names); i++) expect_same(load(scratch("odd"), names[i]), tensors[i]);
}

TEST(metadata_round_trips_without_tensors) {
    ty_metadata notes[] = {{"b", "line\none"}, {"a", ""}};
    expect_ok(ty_safetensors_save(NULL, NULL, 0, scratch("notes"), notes, 2));
    ty_safetensors *file = ty_safetensors_open(scratch("notes"), NULL);
    assert_int_equal(ty_safetensors_count(file), 0);
    assert_int_equal(ty_safetensors_metadata_count(file), 2);
    assert_string_equal(ty_safetensors_metadata_key(file, 1), "a");
    assert_string_equal(ty_safetensors_metadata(file, "b"), "line\none");
    assert_null(ty_safetensors_metadata(file, "c"));
    ty_safetensors_free(file);
}

TEST(info_and_absent_names) {
    ty_safetensors *file = ty_safetensors_open(FILE_OF("{" ENTRY("x", "I16", "[4,1]", "[0,8]") "}", ONE_TWO), NULL);
    ty_dims shape;
    ty_dtype dtype;
    expect_ok(ty_safetensors_info(file, "x", &shape, &dtype));
    assert_true(shape.rank == 2 && shape.at[0] == 4 && dtype == TY_I16);
    assert_true(ty_safetensors_has(file, "x") && !ty_safetensors_has(file, "y"));
    expect_error(ty_safetensors_tensor(file, "y"), TY_ERROR_ARGUMENT, "made.safetensors", "no tensor 'y'");
    expect_error(ty_safetensors_tensor(NULL, "y"), TY_ERROR_ARGUMENT, "NULL");
    ty_safetensors_free(file);
}

TEST(data_loads_at_every_alignment) {
    for (int padding = 0; padding < 4; padding++)
        expect_values(ty_neg(load(FILE_OF(formatted("{" PAIR("x") "}%*s", padding, ""), ONE_TWO), "x")), -1, -2);
}

TEST(metadata_may_be_empty_or_null) {
    expect_values(load(FILE_OF("{'__metadata__':null," PAIR("x") "}", ONE_TWO), "x"), 1, 2);
    expect_values(load(FILE_OF("{" PAIR("x") ",'__metadata__':{}}", ONE_TWO), "x"), 1, 2);
}

TEST(narrow_floats_load) {
    expect_values(load(FILE_OF("{" ENTRY("x", "F16", "[2]", "[0,4]") "}", "\x00\x3c\x00\xc1"), "x"), 1, -2.5);
    expect_values(load(FILE_OF("{" ENTRY("x", "BF16", "[]", "[0,2]") "}", "\x20\xc0"), "x"), -2.5);
}

TEST(writing_to_a_mapped_tensor_leaves_the_file) {
    ty_tensor *values = counting(TY_DIMS(5000), TY_F32);
    expect_ok(save(scratch("mapped"), "x", values));
    ty_tensor *whole = load(scratch("mapped"), "x");
    expect_ok(ty_add_(whole, ty_float(1)));
    expect_same(whole, ty_add(values, ty_float(1)));
    ty_tensor *part = load(scratch("mapped"), "x");
    expect_ok(ty_fill_(ty_select(part, 0, 1), ty_float(9)));
    expect_values(ty_narrow(part, 0, 0, 3), 0, 9, 2);

    ty_tensor *exposed = load(scratch("mapped"), "x");
    void *data;
    if (ty_backend_of(exposed) != TY_BACKEND_CUDA) {
        expect_ok(ty_data(exposed, &data));
        *(float *)data = 5;
        expect_values(ty_narrow(exposed, 0, 0, 2), 5, 1);
    }
    expect_same(load(scratch("mapped"), "x"), values);
}

TEST(saving_over_the_source_of_a_tensor_is_safe) {
    ty_tensor *values = counting(TY_DIMS(5000), TY_F32);
    expect_ok(save(scratch("over"), "x", values));
    ty_tensor *old = load(scratch("over"), "x");
    expect_ok(save(scratch("over"), "x", ty_narrow(ty_neg(old), 0, 1, 2)));
    expect_same(old, values);
    expect_values(load(scratch("over"), "x"), -1, -2);
}

TEST(a_copy_outlasts_a_write_into_the_file) {
    expect_ok(save(scratch("copied"), "x", F32(1, 2)));
    ty_safetensors_options options = ty_safetensors_defaults();
    options.copy = true;
    ty_safetensors *file = ty_safetensors_open(scratch("copied"), &options);
    ty_tensor *x = ty_safetensors_tensor(file, "x");
    ty_safetensors_free(file);
    assert_int_equal(truncate(scratch("copied"), 0), 0);
    expect_values(x, 1, 2);
}

static const char *make_shards(const char *folder, const char *index) {
    const char *path = scratch_folder(folder);
    named_file(formatted("%s/1.safetensors", folder), "{'__metadata__':{'k':'v'}," PAIR("a") "}", ONE_TWO, 8);
    named_file(formatted("%s/2.safetensors", folder), "{" ENTRY("b", "U8", "[1]", "[0,1]") "}", "\x07", 1);
    scratch_text(formatted("%s/model.safetensors.index.json", folder), with_double_quotes(index));
    return path;
}

TEST(shards_load_through_their_index_or_their_folder) {
    const char *folder = make_shards("shards", "\xef\xbb\xbf{'metadata':{'total_size':9.0},\r\n"
                                               "'weight_map':{'a':'1.safetensors','b':'2.safetensors'}}\r\n");
    expect_values(load(folder, "a"), 1, 2);
    expect_values(load(scratch("shards/model.safetensors.index.json"), "b"), 7);
}

TEST(a_bad_index_is_refused) {
    expect_refused(make_shards("wrong", "{'weight_map':{'a':'2.safetensors'}}"), "'a'", "not in its shard");
    expect_refused(make_shards("up", "{'weight_map':{'a':'../shards/1.safetensors'}}"), "not a file in its folder");
    expect_refused(make_shards("config", "{'n_layer':2}"), "no weight_map");
    expect_error(open_status(make_shards("gone", "{'weight_map':{'a':'3.safetensors'}}")), TY_ERROR_IO,
                 "3.safetensors");
}

TEST(a_file_cut_anywhere_is_refused) {
    size_t size;
    const char *bytes = contents_of(FILE_OF("{" PAIR("x") "}", ONE_TWO), &size);
    expect_refused(scratch_file("cut", bytes, 0), "empty");
    for (size_t kept = 1; kept < size; kept++) expect_refused(scratch_file("cut", bytes, kept), "cut off");
}

TEST(other_kinds_of_file_are_named) {
    expect_refused(scratch_text("lfs", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
                   "Git LFS pointer");
    expect_refused(scratch_text("old.bin", "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8"), "pickle");
    expect_refused(scratch_text("new.bin", "PK\x03\x04 archive/data.pkl"), "pickle", "torch.save");
    expect_refused(scratch_text("page", "<!DOCTYPE html><title>404</title>"), "web page");
    expect_refused(scratch_text("prose", "Nothing but words here."), "not a safetensors file");
    scratch_folder("pickled");
    scratch_text("pickled/pytorch_model.bin", "PK\x03\x04 archive/data.pkl");
    expect_refused(scratch("pickled"), "pytorch_model.bin", "pickle");
}

TEST(a_header_length_that_looks_like_a_pickle_loads) {
    expect_values(load(FILE_OF(formatted("%-640s", "{" PAIR("x") "}"), ONE_TWO), "x"), 1, 2);
}

TEST(what_is_no_file_is_refused) {
    expect_error(open_status(scratch("absent")), TY_ERROR_IO, "safetensors_open", "absent", "cannot open");
    expect_error(open_status(scratch_folder("bare")), TY_ERROR_IO, "model.safetensors");
    assert_int_equal(mkfifo(scratch("pipe"), 0600), 0);
    expect_error(open_status(scratch("pipe")), TY_ERROR_IO, "pipe");
    expect_error(save(scratch("pipe"), "x", F32(1)), TY_ERROR_IO, "pipe");
    expect_error(open_status(NULL), TY_ERROR_ARGUMENT, "NULL");
}

TEST(a_bad_entry_is_refused) {
    expect_refused(FILE_OF("{" ENTRY("x", "F8_E4M3", "[8]", "[0,8]") "}", ONE_TWO), "'x'", "'F8_E4M3' is unsupported");
    expect_refused(FILE_OF("{" ENTRY("x", "F32", "[3]", "[0,8]") "}", ONE_TWO), "[0, 8]", "12 bytes");
    expect_refused(FILE_OF("{" ENTRY("x", "F32", "[2]", "[-8,0]") "}", ONE_TWO), "[-8, 0]");
    expect_refused(FILE_OF("{" ENTRY("x", "F32", "[-2,-1]", "[0,8]") "}", ONE_TWO), "negative");
    expect_refused(FILE_OF("{" ENTRY("x", "F32", "[2.0]", "[0,8]") "}", ONE_TWO), "integers");
    expect_refused(FILE_OF("{" ENTRY("x", "F32", "[4294967296,0,4294967296]", "[0,0]") "}", ""), "overflows");
    expect_refused(FILE_OF("{" ENTRY("x", "U8", "[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", "[0,1]") "}", "x"), "rank 17");
    expect_refused(FILE_OF("{'x\\u001b':3}", ""), "'x?'", "no dtype");
}

TEST(a_bad_header_is_refused) {
    expect_refused(FILE_OF("{" PAIR("x") "," PAIR("y") "}", ONE_TWO), "overlaps");
    expect_refused(FILE_OF("{" PAIR("x") "," PAIR("x") "}", ONE_TWO), "duplicate");
    expect_refused(FILE_OF("{" ENTRY("x", "F32", "[1]", "[4,8]") "}", ONE_TWO), "belong to no tensor");
    expect_refused(FILE_OF("{" PAIR("x") "}", ONE_TWO "more"), "4 bytes after");
    expect_refused(FILE_OF("{'__metadata__':{'step':3}}", ""), "'step'", "not a string");
    expect_refused(FILE_OF("{" PAIR("x"), ONE_TWO), "not valid JSON");
}

TEST(a_header_past_the_limits_is_refused) {
    expect_refused(scratch_file("huge", "\x00\x00\x00\x40\x00\x00\x00\x00{}", 10), "limit is 100000000");
    char *header = formatted("{'x':%2000100s", "");
    memset(header + 5, '[', 2000100);
    expect_refused(FILE_OF(header, ""), "nests deeper");
    memset(header + 6, ',', 2000099);
    expect_refused(FILE_OF(header, ""), "more values");
}

TEST(bad_names_and_tensors_are_not_saved) {
    const char *twice[] = {"x", "x"};
    ty_tensor *tensors[] = {F32(1), F32(2)};
    const char *path = scratch("never");
    expect_error(ty_safetensors_save(twice, tensors, 2, path, NULL, 0), TY_ERROR_ARGUMENT, "'x'", "twice");
    expect_error(save(path, "__metadata__", F32(1)), TY_ERROR_ARGUMENT, "reserves");
    expect_error(save(path, "caf\xe9", F32(1)), TY_ERROR_ARGUMENT, "UTF-8");
    expect_error(save(path, NULL, F32(1)), TY_ERROR_ARGUMENT, "NULL");
    expect_error(save(path, "x", ty_add(F32(1, 2), F32(1, 2, 3))), TY_ERROR_SHAPE, "add");
    expect_error(ty_safetensors_save(NULL, NULL, 0, path, &(ty_metadata){"k", NULL}, 1), TY_ERROR_ARGUMENT, "NULL");
    expect_error(save(scratch("no/such/folder"), "x", F32(1)), TY_ERROR_IO, "no/such/folder");
    assert_int_not_equal(access(path, F_OK), 0);
}

static int count_files(const char *folder) {
    DIR *listing = opendir(folder);
    int count = 0;
    while (readdir(listing)) count++;
    closedir(listing);
    return count - 2;
}

TEST(a_save_that_runs_out_of_room_leaves_the_old_file) {
    const char *folder = scratch_folder("full");
    ty_tensor *large = counting(TY_DIMS(100000), TY_F32);
    expect_ok(save(scratch("full/x"), "x", F32(1, 2)));
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){200000, usual.rlim_max});
    ty_status status = save(scratch("full/x"), "x", large);
    setrlimit(RLIMIT_FSIZE, &usual);
    expect_error(status, TY_ERROR_IO, "full/x", "cannot write");
    expect_values(load(scratch("full/x"), "x"), 1, 2);
    assert_int_equal(count_files(folder), 1);
}

TEST(a_save_keeps_permissions_and_links) {
    struct stat about;
    expect_ok(save(scratch("target"), "x", F32(1)));
    assert_int_equal(chmod(scratch("target"), 0640), 0);
    assert_int_equal(symlink("target", scratch("link")), 0);
    expect_ok(save(scratch("link"), "x", F32(2)));
    expect_values(load(scratch("target"), "x"), 2);
    assert_int_equal(stat(scratch("target"), &about), 0);
    assert_int_equal(about.st_mode & 0777, 0640);
}
