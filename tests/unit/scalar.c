/* The arithmetic that every backend must agree with, at its edges. */
#include "lazy/scalar.h"
#include "runner.h"

#include <math.h>

static int64_t on_integers(op o, ty_dtype d, int64_t a, int64_t b) {
    ty_dtype to = op_is_comparison(o) ? TY_BOOL : d;
    return scalar_to_int(scalar_apply(o, to, d, (scalar[]){scalar_from_int(a, d), scalar_from_int(b, d)}), to);
}

static double on_floats(op o, ty_dtype d, double a, double b) {
    return scalar_to_double(scalar_apply(o, d, d, (scalar[]){scalar_from_double(a, d), scalar_from_double(b, d)}), d);
}

static double rounded(double x, ty_dtype d) { return scalar_to_double(scalar_from_double(x, d), d); }

UNIT_TEST(integer_ops_have_one_result_for_every_input) {
    static const struct {
        op op;
        ty_dtype dtype;
        int64_t a, b, expected;
    } cases[] = {
        {OP_ADD, TY_I8, 127, 1, -128},
        {OP_SUB, TY_U16, 0, 1, 65535},
        {OP_MUL, TY_U16, 65535, 65535, 1},
        {OP_NEG, TY_I64, INT64_MIN, 0, INT64_MIN},
        {OP_ABS, TY_I8, -128, 0, -128},
        {OP_ABS, TY_U64, -5, 0, -5},
        {OP_DIV, TY_I32, -7, 2, -3},
        {OP_DIV, TY_U8, 7, 0, 0},
        {OP_DIV, TY_I32, INT32_MIN, -1, INT32_MIN},
        {OP_DIV, TY_I64, INT64_MIN, -1, INT64_MIN},
        {OP_DIV, TY_U64, -2, -1, 0},
        {OP_REM, TY_I16, -7, 2, -1},
        {OP_REM, TY_I64, INT64_MIN, -1, 0},
        {OP_REM, TY_I64, 7, 0, 0},
        {OP_POW, TY_I8, 3, 5, -13},
        {OP_POW, TY_I32, 0, 0, 1},
        {OP_POW, TY_I32, 2, -1, 0},
        {OP_POW, TY_I32, -1, -3, -1},
        {OP_SHL, TY_I32, 1, 31, INT32_MIN},
        {OP_SHL, TY_I32, 1, 32, 0},
        {OP_SHL, TY_I64, 1, -1, 0},
        {OP_SHR, TY_I8, -8, 100, -1},
        {OP_SHR, TY_I64, 8, -1, 0},
        {OP_SHR, TY_U64, -1, 63, 1},
        {OP_SHR, TY_U64, -1, 64, 0},
        {OP_MAX, TY_U64, -1, 1, -1},
        {OP_MIN, TY_I8, -1, 1, -1},
        {OP_LT, TY_U32, -1, 1, 0},
        {OP_LE, TY_I32, -1, -1, 1},
        {OP_XOR, TY_BOOL, 1, 1, 0},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++)
        assert_int_equal(on_integers(cases[i].op, cases[i].dtype, cases[i].a, cases[i].b), cases[i].expected);
}

UNIT_TEST(float_ops_keep_their_special_values) {
    for (ty_dtype d = TY_F32; d <= TY_F64; d++) {
        assert_true(isnan(on_floats(OP_MAX, d, NAN, 1)) && isnan(on_floats(OP_MAX, d, 1, NAN)));
        assert_true(isnan(on_floats(OP_MIN, d, NAN, 1)) && isnan(on_floats(OP_MIN, d, 1, NAN)));
        assert_true(signbit(on_floats(OP_NEG, d, 0, 0)) && !signbit(on_floats(OP_ABS, d, -0.0, 0)));
        assert_true(on_floats(OP_ROUND, d, 2.5, 0) == 2 && on_floats(OP_ROUND, d, -3.5, 0) == -4);
        assert_true(on_floats(OP_REM, d, -7.5, 2) == -1.5);
        assert_true(on_floats(OP_LOG, d, 0, 0) == -INFINITY);
    }
}

UNIT_TEST(casts_to_integers_saturate) {
    assert_int_equal(scalar_from_double(NAN, TY_I32), 0);
    assert_int_equal(scalar_from_double(-1.5, TY_U8), 0);
    assert_int_equal(scalar_from_double(-1.9, TY_I8), 0xff);
    assert_int_equal(scalar_from_double(300, TY_I8), 127);
    assert_int_equal(scalar_from_double(0x1p63, TY_I64), INT64_MAX);
    assert_int_equal(scalar_from_double(0x1p63, TY_U64), UINT64_C(1) << 63);
    assert_int_equal(scalar_from_double(NAN, TY_BOOL), 1);
    assert_int_equal(scalar_lowest(TY_I16), 0x8000);
    assert_int_equal(scalar_highest(TY_U64), UINT64_MAX);
    assert_int_equal(scalar_highest(TY_F16), 0x7c00);
}

UNIT_TEST(a_wide_integer_rounds_once_on_its_way_to_f32) {
    assert_true(scalar_to_double(scalar_from_int((INT64_C(1) << 60) + (INT64_C(1) << 36) + 1, TY_F32), TY_F32) ==
                0x1p60 + 0x1p37);
    assert_true(scalar_to_double(UINT64_MAX, TY_U64) == 0x1p64);
}

/* Every finite value comes back as it was, and the point halfway to the next goes to the even one. */
static void check_narrow_float(ty_dtype d, scalar infinity) {
    for (scalar bits = 0; bits < infinity; bits++) {
        double x = scalar_to_double(bits, d);
        assert_int_equal(scalar_from_double(-x, d), bits | 0x8000);
        double step = bits + 1 < infinity ? scalar_to_double(bits + 1, d) - x : x - scalar_to_double(bits - 1, d);
        float halfway = (float)(x + step / 2);
        assert_int_equal(scalar_from_double(halfway, d), bits + bits % 2);
        assert_int_equal(scalar_from_double(nextafterf(halfway, 0), d), bits);
        assert_int_equal(scalar_from_double(nextafterf(halfway, INFINITY), d), bits + 1);
    }
    assert_true(isnan(rounded(NAN, d)) && rounded(-INFINITY, d) == -INFINITY);
    assert_true(isnan(scalar_to_double(scalar_cast(0x7f800001, TY_F32, d), d)));
}

UNIT_TEST(narrow_floats_round_to_nearest_even) {
    check_narrow_float(TY_F16, 0x7c00);
    check_narrow_float(TY_BF16, 0x7f80);
    assert_true(scalar_to_double(0x3c00, TY_F16) == 1 && scalar_to_double(1, TY_F16) == 0x1p-24);
}

UNIT_TEST(any_nonzero_byte_is_true) {
    uint8_t a[] = {2, 0, 255}, b[] = {1, 1, 4}, result[3];
    scalar_apply_array(OP_AND, TY_BOOL, TY_BOOL, (const void *[]){a, b}, result, 3);
    assert_memory_equal(result, "\1\0\1", 3);
    scalar_apply_array(OP_WHERE, TY_BOOL, TY_BOOL, (const void *[]){a, a, b}, result, 3);
    assert_memory_equal(result, "\1\1\1", 3);
    assert_int_equal(scalar_load(a, TY_BOOL), 1);
}

UNIT_TEST(arrays_may_be_unaligned_and_overwritten) {
    enum { COUNT = 301 };
    for (ty_dtype d = TY_I8; d <= TY_F64; d++) {
        if (dtype_is_narrow_float(d)) continue;
        char memory[1 + COUNT * sizeof(scalar)], *x = memory + 1;
        for (int i = 0; i < COUNT; i++) scalar_store(x + i * dtype_size(d), d, scalar_from_int(i, d));
        scalar_apply_array(OP_MULACC, d, d, (const void *[]){x, x, x}, x, COUNT);
        for (int64_t i = 0; i < COUNT; i++)
            assert_int_equal(scalar_load(x + i * dtype_size(d), d), scalar_from_int(i * i + i, d));
    }
}
