#include "support.h"

static char text[4000];

static const char *formatted(ty_tensor *t) {
    expect_ok(ty_format(t, text, sizeof text, NULL));
    return text;
}

#define expect_text(t, expected) assert_string_equal(formatted(t), expected)

TEST(whole_numbers_have_no_point) {
    expect_text(TENSOR(TY_F32, TY_DIMS(1, 2), 4, 5), "[[4, 5]]");
    expect_text(F32(-0.0, 5000, NAN), "[  -0, 5000,  nan]");
}

TEST(points_are_aligned) {
    expect_text(F32(1.5, -20, 0.125), "[  1.5  , -20.   ,   0.125]");
    expect_text(F64(0.5, -INFINITY), "[ 0.5, -inf]");
}

TEST(floats_get_the_fewest_digits_that_their_dtype_needs_up_to_eight) {
    for (ty_dtype d = TY_F16; d <= TY_F64; d++) expect_text(VECTOR(d, 0.1), "[0.1]");
    expect_text(F32(1.0 / 3), "[0.33333334]");
    expect_text(F64(1.0 / 3, 0.1 + 0.2), "[0.33333333, 0.3       ]");
}

TEST(a_wide_range_is_scientific) {
    expect_text(F32(1e-5, -1.25), "[ 1.00e-05, -1.25e+00]");
    expect_text(F64(3e8, 0), "[3e+08, 0e+00]");
    expect_text(F32(1e-4), "[0.0001]");
}

TEST(rank_0_has_every_digit_and_no_brackets) {
    expect_text(ty_float(0.1 + 0.2), "0.30000000000000004");
    expect_text(ty_int(-3), "-3");
    expect_text(ty_bool(true), "True");
}

TEST(integers_and_bools) {
    expect_text(I64(INT64_MIN, 1), "[-9223372036854775808,                    1]");
    expect_text(VECTOR(TY_U64, 0x1p64), "[18446744073709551615]");
    expect_text(BOOLS(1, 0), "[ True, False]");
}

TEST(no_elements) { expect_text(ty_zeros(TY_DIMS(2, 0), TY_F32), "[]"); }

TEST(slower_axes_leave_blank_lines) {
    expect_text(counting(TY_DIMS(2, 2, 3), TY_I32), "[[[ 0,  1,  2],\n"
                                                    "  [ 3,  4,  5]],\n"
                                                    "\n"
                                                    " [[ 6,  7,  8],\n"
                                                    "  [ 9, 10, 11]]]");
}

TEST(long_rows_wrap) {
    expect_text(counting(TY_DIMS(20), TY_U8),
                "[ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13, 14, 15, 16, 17,\n"
                " 18, 19]");
}

TEST(a_large_tensor_shows_its_corners) {
    expect_text(counting(TY_DIMS(7, 200), TY_F32), "[[   0,    1,    2, ...,  197,  198,  199],\n"
                                                   " [ 200,  201,  202, ...,  397,  398,  399],\n"
                                                   " [ 400,  401,  402, ...,  597,  598,  599],\n"
                                                   " ...,\n"
                                                   " [ 800,  801,  802, ...,  997,  998,  999],\n"
                                                   " [1000, 1001, 1002, ..., 1197, 1198, 1199],\n"
                                                   " [1200, 1201, 1202, ..., 1397, 1398, 1399]]");
    expect_text(ty_ones(TY_DIMS(INT64_C(1) << 50), TY_F32), "[1, 1, 1, ..., 1, 1, 1]");
}

TEST(a_growable_shows_its_length_and_capacity) {
    ty_tensor *log = ty_growable(TY_DIMS(8), 0, TY_F32, NULL);
    expect_text(log, "[] (length 0, capacity 8)");
    expect_ok(ty_push(log, F32(1, 2)));
    expect_text(log, "[1, 2] (length 2, capacity 8)");
}

TEST(text_is_cut_as_by_snprintf) {
    size_t length = 0;
    expect_ok(ty_format(F32(1, 2), NULL, 0, &length));
    assert_int_equal(length, 6);
    expect_ok(ty_format(F32(1, 2), text, 4, NULL));
    assert_string_equal(text, "[1,");
    expect_error(ty_format(F32(1), NULL, 4, NULL), TY_ERROR_ARGUMENT, "format", "NULL");
    expect_error(ty_format(ty_neg(NULL), text, 4, NULL), TY_ERROR_ARGUMENT, "neg");
}
