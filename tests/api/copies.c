/* A copy never stays in the memory that it was copied from, be that a file's mapping or the caller's. */
#include "scratch.h"
#include "support.h"

#include <stdio.h>
#include <string.h>

enum { COUNT = 40 };

typedef ty_tensor *(*copier)(ty_tensor *source);

static ty_tensor *blank(ty_dtype dtype) { return ty_zeros(TY_DIMS(COUNT), dtype); }

static ty_tensor *copied_into(ty_tensor *destination, ty_tensor *source) {
    expect_ok(ty_copy_(destination, source));
    return destination;
}

static ty_status identity(ty_tensor *const *in, ty_tensor **out, void *captured) {
    out[0] = in[0];
    return captured ? ty_copy_(captured, in[0]) : TY_OK;
}

static ty_tensor *called(ty_tensor *source, ty_tensor *captured) {
    ty_function *f = ty_compile(identity, captured, 1, 1, NULL);
    ty_tensor *out;
    expect_ok(ty_call(f, &source, 1, &out, 1));
    ty_function_free(f);
    return captured ? captured : out;
}

static ty_tensor *clone_of_detached(ty_tensor *t) { return ty_clone(ty_detach(t)); }
static ty_tensor *clone_of_view(ty_tensor *t) { return ty_clone(ty_reshape(t, TY_DIMS(4, COUNT / 4))); }
static ty_tensor *flipped(ty_tensor *t) { return ty_contiguous(ty_flip(t, TY_ALL)); }
static ty_tensor *cat_of_one(ty_tensor *t) { return ty_cat(&t, 1, 0); }
static ty_tensor *written(ty_tensor *t) { return copied_into(blank(TY_F32), t); }
static ty_tensor *written_with_cast(ty_tensor *t) { return copied_into(blank(TY_F64), t); }
static ty_tensor *written_to_leaf(ty_tensor *t) { return copied_into(ty_detach(ty_parameter(blank(TY_F32))), t); }
static ty_tensor *written_to_row(ty_tensor *t) {
    return copied_into(ty_select(ty_zeros(TY_DIMS(2, COUNT), TY_F32), 0, 1), t);
}
static ty_tensor *parameter_of_cast(ty_tensor *t) { return ty_parameter(ty_cast(t, TY_F64)); }
static ty_tensor *returned(ty_tensor *t) { return called(t, NULL); }
static ty_tensor *view_returned(ty_tensor *t) { return called(ty_reshape(t, TY_DIMS(4, COUNT / 4)), NULL); }
static ty_tensor *written_by_a_call(ty_tensor *t) { return called(t, blank(TY_F32)); }

static ty_tensor *evaluated_sum_of_one(ty_tensor *t) {
    ty_tensor *sum = ty_sum(ty_reshape(t, TY_DIMS(COUNT, 1)), TY_DIMS(1), false);
    expect_ok(sum);
    return sum;
}

static ty_tensor *as_gradient(ty_tensor *t) {
    ty_tensor *leaf = ty_parameter(blank(TY_F32));
    expect_ok(ty_set_grad(leaf, t));
    return ty_grad(leaf);
}

static ty_tensor *as_data(ty_tensor *t) {
    ty_tensor *leaf = ty_parameter(blank(TY_F32));
    expect_ok(ty_set_data(leaf, t));
    return leaf;
}

static const copier copiers[] = {
    ty_clone,          clone_of_detached, clone_of_view,  flipped,      cat_of_one,          written,
    written_with_cast, written_to_leaf,   written_to_row, ty_parameter, parameter_of_cast,   returned,
    view_returned,     written_by_a_call, as_gradient,    as_data,      evaluated_sum_of_one};

static void expect_all_ones(ty_tensor *const *copies) {
    for (size_t i = 0; i < LENGTH_OF(copiers); i++)
        if (item_of(ty_sum(copies[i], TY_ALL, false)) != COUNT) fail_msg("copy %zu has changed with its source", i);
}

TEST(copies_of_wrapped_memory_keep_their_values) {
    require_host_memory();
    static float memory[COUNT];
    for (int read_only = 0; read_only < 2; read_only++) {
        for (int i = 0; i < COUNT; i++) memory[i] = 1;
        ty_wrap_options options = ty_wrap_defaults();
        options.read_only = read_only;
        ty_tensor *copies[LENGTH_OF(copiers)];
        for (size_t i = 0; i < LENGTH_OF(copiers); i++)
            copies[i] = copiers[i](ty_wrap_data(memory, sizeof memory, TY_DIMS(COUNT), TY_F32, NULL, NULL, &options));
        memset(memory, 0, sizeof memory);
        expect_all_ones(copies);
    }
}

static const char *saved(const char *name, ty_tensor *t) {
    const char *path = scratch(name);
    expect_ok(ty_safetensors_save(&(const char *){"t"}, &t, 1, path, NULL, 0));
    return path;
}

static ty_tensor *mapped(const char *path) {
    ty_safetensors *file = ty_safetensors_open(path, NULL);
    ty_tensor *t = ty_safetensors_tensor(file, "t");
    ty_safetensors_free(file);
    return t;
}

TEST(copies_of_a_mapped_tensor_outlive_the_contents_of_its_file) {
    const char *path = saved("ones", ty_ones(TY_DIMS(COUNT), TY_F32));
    ty_tensor *copies[LENGTH_OF(copiers)];
    for (size_t i = 0; i < LENGTH_OF(copiers); i++) copies[i] = copiers[i](mapped(path));
    FILE *truncated = fopen(path, "w");
    assert_non_null(truncated);
    assert_int_equal(fclose(truncated), 0);
    expect_all_ones(copies);
}

TEST(reading_a_mapped_tensor_copies_nothing) {
    require_host_memory();
    const char *path = saved("large", ty_ones(TY_DIMS(1 << 18), TY_F16));
    int64_t live = ty_stat(TY_STAT_BYTES_LIVE);
    ty_tensor *widened = ty_cast(ty_detach(mapped(path)), TY_F32);
    expect_values(ty_sum(widened, TY_ALL, false), 1 << 18);
    assert_in_range(ty_stat(TY_STAT_BYTES_LIVE) - live, 0, 4096);
}

TEST(a_copy_that_finds_no_memory_fails_at_once) {
    require_host_memory();
    static float memory[1 << 16];
    ty_tensor *wrapped = ty_wrap_data(memory, sizeof memory, TY_DIMS(1 << 16), TY_F32, NULL, NULL, NULL);
    expect_ok(ty_set_memory_limit(ty_stat(TY_STAT_BYTES_LIVE) + 1000));
    ty_status status = ty_check(ty_clone(wrapped));
    expect_ok(ty_set_memory_limit(0));
    expect_error(status, TY_ERROR_MEMORY, "clone");
}
