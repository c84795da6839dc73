/* Reading and writing .npy files, as NumPy of any age writes them, and damaged. */
#include "scratch.h"
#include "support.h"

#include <string.h>

#define DICT(descr, order, shape) "{'descr': " descr ", 'fortran_order': " order ", 'shape': " shape ", }\n"

static const char *npy_file(int version, const char *dict, const char *data, size_t data_bytes) {
    uint32_t length = (uint32_t)strlen(dict);
    size_t length_bytes = version == 1 ? 2 : 4;
    char *bytes = formatted("\x93NUMPY%c%*s%s%*s", version, 1 + (int)length_bytes, "", dict, (int)data_bytes, "");
    size_t data_start = 8 + length_bytes + length;
    bytes[7] = 0;
    memcpy(bytes + 8, &length, length_bytes);
    memcpy(bytes + data_start, data, data_bytes);
    return scratch_file("made.npy", bytes, data_start + data_bytes);
}

#define LOAD(version, dict, data) ty_npy_load(npy_file((version), (dict), (data), sizeof(data) - 1))
#define expect_refused(t, ...) expect_error(t, TY_ERROR_FORMAT, __VA_ARGS__)

static void expect_round_trip(ty_tensor *t) {
    expect_ok(ty_npy_save(t, scratch("x.npy")));
    expect_same(ty_npy_load(scratch("x.npy")), t);
}

TEST(every_dtype_but_bf16_round_trips) {
    for (int dtype = TY_BOOL; dtype <= TY_F64; dtype++)
        if (dtype != TY_BF16) expect_round_trip(counting(TY_DIMS(2, 3), dtype));
    expect_error(ty_npy_save(VECTOR(TY_BF16, 1), scratch("x.npy")), TY_ERROR_DTYPE, "npy_save", "bf16", "cast");
}

TEST(odd_shapes_and_views_round_trip) {
    expect_round_trip(TENSOR(TY_F32, TY_SCALAR, 3));
    expect_round_trip(ty_zeros(TY_DIMS(0, 4), TY_I64));
    expect_round_trip(ty_transpose(counting(TY_DIMS(4, 5), TY_F32), 0, 1));
    expect_round_trip(counting(TY_DIMS(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2), TY_U8));
}

TEST(the_header_is_padded_as_numpy_does) {
    size_t size;
    expect_ok(ty_npy_save(VECTOR(TY_U8, 7), scratch("x.npy")));
    const char *bytes = contents_of(scratch("x.npy"), &size);
    assert_int_equal(size, 129);
    assert_memory_equal(bytes, "\x93NUMPY\x01\x00\x76\x00", 10);
    assert_string_equal(bytes + 10,
                        formatted("%-117s\n\x07", "{'descr': '|u1', 'fortran_order': False, 'shape': (1,), }"));
}

TEST(versions_1_to_3_load) {
    for (int version = 1; version <= 3; version++)
        expect_values(LOAD(version, DICT("'<i2'", "False", "(2,)"), "\x01\x00\xfe\xff"), 1, -2);
    expect_refused(LOAD(4, DICT("'<i2'", "False", "(0,)"), ""), "version is 4.0");
}

TEST(fortran_order_loads) {
    ty_tensor *t = LOAD(1, DICT("'|u1'", "True", "(2, 3)"), "\x01\x04\x02\x05\x03\x06");
    expect_shape(t, TY_DIMS(2, 3));
    expect_values(ty_view(t, TY_DIMS(6)), 1, 2, 3, 4, 5, 6);
}

TEST(big_endian_loads) {
    expect_values(LOAD(1, DICT("'>f4'", "False", "(2,)"), "\x3f\x80\x00\x00\xc0\x20\x00\x00"), 1, -2.5);
    expect_values(LOAD(1, DICT("'>i8'", "True", "()"), "\x00\x00\x00\x00\x00\x00\x01\x02"), 258);
}

TEST(headers_of_other_writers_load) {
    expect_shape(LOAD(1, "{\"shape\":(1L,2L),\"fortran_order\":False,\"descr\":\"u1\"}", "ab"), TY_DIMS(1, 2));
}

TEST(the_array_outlasts_its_file) {
    expect_ok(ty_npy_save(F32(1, 2), scratch("x.npy")));
    ty_tensor *t = ty_npy_load(scratch("x.npy"));
    scratch_text("x.npy", "");
    expect_values(t, 1, 2);
}

TEST(a_file_cut_anywhere_is_refused) {
    size_t size;
    expect_ok(ty_npy_save(F32(1, 2), scratch("x.npy")));
    const char *bytes = contents_of(scratch("x.npy"), &size);
    for (size_t kept = 1; kept < size; kept++)
        expect_refused(ty_npy_load(scratch_file("cut.npy", bytes, kept)), "npy_load", "cut.npy", "cut off");
}

TEST(unsupported_dtypes_are_named) {
    expect_refused(LOAD(1, DICT("'<c8'", "False", "(0,)"), ""), "'<c8' is unsupported");
    expect_refused(LOAD(1, DICT("'|O'", "False", "(1,)"), "\x80\x04"), "object", "pickle");
    expect_refused(LOAD(1, DICT("[('a', '<f4')]", "False", "(0,)"), ""), "structured");
}

TEST(other_kinds_of_file_are_named) {
    expect_refused(ty_npy_load(scratch_text("x.npz", "PK\x03\x04 arr_0.npy")), ".npz");
    expect_refused(ty_npy_load(scratch_text("lfs.npy", "version https://git-lfs.github.com/spec/v1\n")), "Git LFS");
    expect_error(ty_npy_load(scratch("absent.npy")), TY_ERROR_IO, "absent.npy");
    expect_error(ty_npy_load(scratch("")), TY_ERROR_IO, "folder");
}

TEST(a_bad_header_is_refused) {
    expect_refused(LOAD(1, DICT("'<f4'", "False", "(-1,)"), ""), "'shape'");
    expect_refused(LOAD(1, DICT("'<f4'", "0", "(0,)"), ""), "'fortran_order'");
    expect_refused(LOAD(1, DICT("'<f4'", "False", "(99999999999999999999999, 0)"), ""), "overflows");
    expect_refused(LOAD(1, DICT("'|u1'", "False", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)"), "x"), "rank", "16");
    expect_refused(LOAD(1, "{'descr': '<f4', 'shape': (0,)}", ""), "'fortran_order'");
    expect_refused(LOAD(1, "{'descr': '<f4', 'shape': (0,), 'shape': (0,)}", ""), "once");
    expect_refused(LOAD(2, formatted("%70000s", "{}"), ""), "limit is 65535");
}
