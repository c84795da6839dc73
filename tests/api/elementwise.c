/* Elementwise ops: promotion, values at the edges, errors and the in-place forms. */
#include "support.h"

static ty_dtype result_of(ty_tensor *a, ty_tensor *b) {
    ty_dtype dtype;
    expect_ok(ty_result_type(a, b, &dtype));
    assert_int_equal(ty_dtype_of(ty_add(a, b)), dtype);
    return dtype;
}

static ty_tensor *vector(ty_dtype dtype) { return ty_ones(TY_DIMS(1), dtype); }
static ty_tensor *rank_0(ty_dtype dtype) { return ty_ones(TY_SCALAR, dtype); }

TEST(dtypes_promote_to_the_smallest_that_holds_both) {
    const ty_dtype table[][3] = {{TY_BOOL, TY_BOOL, TY_BOOL}, {TY_BOOL, TY_U16, TY_U16}, {TY_I8, TY_I32, TY_I32},
                                 {TY_U8, TY_I8, TY_I16},      {TY_U8, TY_I16, TY_I16},   {TY_U16, TY_I16, TY_I32},
                                 {TY_U32, TY_I8, TY_I64},     {TY_U8, TY_U64, TY_U64},   {TY_I64, TY_F16, TY_F16},
                                 {TY_F16, TY_BF16, TY_F32},   {TY_BF16, TY_F64, TY_F64}, {TY_U64, TY_F32, TY_F32}};
    for (size_t i = 0; i < LENGTH_OF(table); i++) {
        assert_int_equal(result_of(vector(table[i][0]), vector(table[i][1])), table[i][2]);
        assert_int_equal(result_of(rank_0(table[i][1]), rank_0(table[i][0])), table[i][2]);
    }
    ty_dtype dtype;
    expect_error(ty_promote_types(TY_U64, TY_I8, &dtype), TY_ERROR_DTYPE, "promote_types", "u64", "i8");
    expect_error(ty_promote_types(TY_F32, (ty_dtype)77, &dtype), TY_ERROR_DTYPE, "77");
}

TEST(rank_0_and_numbers_decide_only_a_higher_kind) {
    assert_int_equal(result_of(vector(TY_F16), rank_0(TY_F64)), TY_F16);
    assert_int_equal(result_of(vector(TY_I8), rank_0(TY_F64)), TY_F64);
    assert_int_equal(result_of(vector(TY_U8), ty_int(300)), TY_U8);
    assert_int_equal(result_of(vector(TY_BOOL), ty_int(1)), TY_I64);
    assert_int_equal(result_of(vector(TY_I64), ty_float(1)), TY_F32);
    assert_int_equal(result_of(rank_0(TY_BF16), ty_float(1)), TY_BF16);
    expect_dtype(ty_where(BOOLS(1), ty_float(1), ty_int(0)), TY_F32);
}

TEST(arithmetic_on_numbers_gives_numbers) {
    ty_tensor *scale = ty_rsqrt(ty_mul(ty_size(F32(1, 2), 0), ty_int(8)));
    expect_same(ty_mul(ty_full(TY_SCALAR, 2, TY_F16), scale), ty_full(TY_SCALAR, 0.5, TY_F16));
    assert_true(item_of(ty_div(ty_int(1), ty_int(3))) == 1.0 / 3);
    expect_dtype(ty_add(rank_0(TY_I8), ty_floor_divide(ty_int(7), ty_int(2))), TY_I8);
}

TEST(operands_broadcast) {
    expect_values(ty_sub(TENSOR(TY_I32, TY_DIMS(2, 1), 10, 20), F32(1, 2, 3)), 9, 8, 7, 19, 18, 17);
    expect_shape(ty_mul(ty_zeros(TY_DIMS(0, 1), TY_F32), F32(1, 2)), TY_DIMS(0, 2));
    expect_error(ty_add(F32(1, 2), F32(1, 2, 3)), TY_ERROR_SHAPE, "add", "(2)", "(3)");
    expect_error(ty_add(F32(1), NULL), TY_ERROR_ARGUMENT, "add", "NULL");
    expect_error(ty_exp(ty_clamp(F32(1), ty_add(F32(1, 2), F32(1, 2, 3)), NULL)), TY_ERROR_SHAPE, "add");
}

TEST(functions_match_libm) {
    static const struct {
        ty_tensor *(*ours)(ty_tensor *);
        double (*theirs)(double);
    } table[] = {{ty_abs, fabs},  {ty_floor, floor}, {ty_ceil, ceil},   {ty_trunc, trunc}, {ty_round, nearbyint},
                 {ty_sqrt, sqrt}, {ty_exp, exp},     {ty_exp2, exp2},   {ty_expm1, expm1}, {ty_log, log},
                 {ty_log2, log2}, {ty_log10, log10}, {ty_log1p, log1p}, {ty_sin, sin},     {ty_cos, cos},
                 {ty_tan, tan},   {ty_asin, asin},   {ty_acos, acos},   {ty_atan, atan},   {ty_sinh, sinh},
                 {ty_cosh, cosh}, {ty_tanh, tanh},   {ty_erf, erf}};
    ty_tensor *x = F32(-INFINITY, -89, -2.5, -1, -0.5, 0, 1e-20, 0.75, 1, 3.5, 89, INFINITY, NAN);
    for (size_t i = 0; i < LENGTH_OF(table); i++) {
        const double *inputs = values_of(x), *results = values_of(table[i].ours(x));
        for (int64_t j = 0; j < ty_numel(x); j++) {
            double expected = (float)table[i].theirs(inputs[j]);
            bool close = isfinite(expected) && fabs(results[j] - expected) <= 1e-6 * fabs(expected) + 1e-44;
            if (!close && results[j] != expected && !(isnan(expected) && isnan(results[j])))
                fail_msg("function %zu at %g gives %g, not %g", i, inputs[j], results[j], expected);
        }
    }
}

TEST(log10_is_exact_at_powers_of_ten) {
    expect_values(ty_log10(F64(1, 1000, 1e15, 1e-5, 1e300)), 0, 3, 15, -5, 300);
    expect_values(ty_log10(I64(10, 1000, 100000)), 1, 3, 5);
}

TEST(sigmoid_keeps_its_tails) {
    expect_values(ty_sigmoid(F32(-INFINITY, 0, INFINITY, NAN)), 0, 0.5, 1, NAN);
    assert_true(fabs(item_of(ty_sigmoid(F32(-95))) / exp(-95) - 1) < 1e-3);
}

TEST(simple_functions) {
    expect_values(ty_sign(F32(-2, 0, 3, NAN)), -1, 0, 1, 0);
    expect_values(ty_relu(VECTOR(TY_I8, -128, 5)), 0, 5);
    expect_same(ty_floor(I64(-3, INT64_MAX)), I64(-3, INT64_MAX));
    expect_same(ty_reciprocal(I64(2, 0)), F32(0.5, INFINITY));
    expect_values(ty_rsqrt(F32(4, 0, -1)), 0.5, INFINITY, NAN);
    expect_values(ty_mulacc(F32(2, 3), ty_int(4), F32(1)), 9, 13);
    expect_values(ty_lerp(F32(1e8, 1e8, 2), F32(1, 1, 4), F32(0, 1, 0.25)), 1e8, 1, 2.5);
    expect_near(ty_atan2(I64(1, 0), ty_int(-1)), 1e-6, 2.35619449, 3.14159265);
}

TEST(no_identity_of_the_reals_is_assumed) {
    ty_tensor *x = F32(INFINITY, NAN, 2);
    expect_values(ty_mul(x, ty_int(0)), NAN, NAN, 0);
    expect_values(ty_sub(x, x), NAN, NAN, 0);
    expect_values(ty_div(x, x), NAN, NAN, 1);
    expect_values(ty_log(ty_exp(F32(100))), INFINITY);
}

TEST(numbers_keep_their_bits) {
    ty_tensor *x = F32(1, -1), *positive = ty_gt(x, ty_int(0));
    expect_values(ty_mul(x, ty_float(1.0 / 7)), 1.0 / 7, -1.0 / 7);
    expect_values(ty_where(positive, x, ty_float(NAN)), 1, NAN);
    expect_values(ty_where(positive, x, ty_float(-INFINITY)), 1, -INFINITY);
    expect_same(ty_add(I64(1), ty_int(INT64_MAX - 1)), I64(INT64_MAX));
    /* By way of f64 it would round twice, to 2^53. */
    expect_values(ty_mul(x, ty_int((1LL << 53) + (1 << 29) + 1)), 0x1p53 + 0x1p30, -0x1p53 - 0x1p30);
    expect_values(ty_mul(VECTOR(TY_F64, 2), ty_float(0.1)), 0.2);
    expect_values(ty_add(x, ty_bool(true)), 2, 0);
}

TEST(narrow_floats_round_at_every_op) {
    ty_tensor *x = F32(257, 2049, 70000), *h = VECTOR(TY_F16, 400);
    expect_values(ty_cast(ty_cast(x, TY_BF16), TY_F32), 256, 2048, 70144);
    expect_values(ty_cast(ty_cast(x, TY_F16), TY_F32), 257, 2048, INFINITY);
    expect_values(ty_div(ty_mul(h, h), h), INFINITY);
}

TEST(a_scale_may_be_beyond_a_narrow_float) {
    expect_same(ty_mul(ty_float(131072), VECTOR(TY_F16, 0.25)), VECTOR(TY_F16, 32768));
    expect_same(ty_div(VECTOR(TY_F16, 32768), ty_float(131072)), VECTOR(TY_F16, 0.25));
}

TEST(extremes_let_nan_through) {
    ty_tensor *a = F32(NAN, 3, 1), *b = F32(3, NAN, 2);
    expect_values(ty_maximum(a, b), NAN, NAN, 2);
    expect_values(ty_minimum(a, b), NAN, NAN, 1);
    expect_values(ty_relu(a), NAN, 3, 1);
    expect_values(ty_clamp(a, b, NULL), NAN, NAN, 2);
}

TEST(clamp_takes_either_bound) {
    expect_values(ty_clamp(F32(-1, 0.5, 2), ty_int(0), ty_int(1)), 0, 0.5, 1);
    expect_values(ty_clamp(F32(-1, 2), ty_int(3), ty_int(1)), 1, 1);
    expect_same(ty_clamp(I64(1, 3), NULL, ty_float(2.5)), F32(1, 2.5));
    expect_values(ty_clamp(VECTOR(TY_U8, 0, 255), ty_int(-1), ty_int(300)), 0, 255);
    expect_error(ty_clamp(F32(1), NULL, NULL), TY_ERROR_ARGUMENT, "clamp", "bounds");
}

TEST(quotients_and_remainders_round_the_same_way) {
    const ty_dtype dtypes[] = {TY_I32, TY_F32};
    for (size_t i = 0; i < LENGTH_OF(dtypes); i++) {
        ty_tensor *a = VECTOR(dtypes[i], -9, 9, -9, 8), *b = VECTOR(dtypes[i], 4, -4, -4, -4);
        expect_values(ty_floor_divide(a, b), -3, -3, 2, -2);
        expect_values(ty_remainder(a, b), 3, -3, -1, 0);
        expect_values(ty_trunc_divide(a, b), -2, -2, 2, -2);
        expect_values(ty_fmod(a, b), -1, 1, -1, 0);
        expect_same(ty_div(a, b), F32(-2.25, -2.25, 2.25, -2));
    }
}

TEST(division_at_the_edges) {
    ty_tensor *a = F64(1, 1, -1, 0, INFINITY), *b = F64(0.1, 0, INFINITY, -1, 2);
    expect_same(ty_floor_divide(a, b), F64(9, INFINITY, -1, -0.0, NAN));
    expect_values(ty_remainder(a, b), fmod(1, 0.1), NAN, INFINITY, 0, NAN);
    expect_same(ty_floor_divide(I64(-5, INT64_MIN), I64(0, -1)), I64(0, INT64_MIN));
    expect_same(ty_remainder(I64(-5, INT64_MIN), I64(0, -1)), I64(0, 0));
}

TEST(powers) {
    ty_tensor *x = F32(4, -2);
    expect_values(ty_pow(x, ty_int(2)), 16, 4);
    expect_values(ty_pow(x, ty_int(-2)), 0.0625, 0.25);
    expect_values(ty_pow(x, ty_float(0.5)), 2, NAN);
    expect_near(ty_pow(x, ty_int(5)), 1e-6, 1024, -32);
    expect_same(ty_pow(I64(3, 2, -1), I64(39, -1, -3)), I64(4052555153018976267, 0, -1));
    expect_error(ty_pow(I64(2), ty_int(-1)), TY_ERROR_ARGUMENT, "pow", "negative", "-1");
}

TEST(comparisons_give_bools) {
    ty_tensor *a = F32(1, 2, 3, NAN), *b = I64(2);
    expect_same(ty_eq(a, b), BOOLS(0, 1, 0, 0));
    expect_same(ty_ne(a, b), BOOLS(1, 0, 1, 1));
    expect_same(ty_lt(a, b), BOOLS(1, 0, 0, 0));
    expect_same(ty_le(a, b), BOOLS(1, 1, 0, 0));
    expect_same(ty_gt(a, b), BOOLS(0, 0, 1, 0));
    expect_same(ty_ge(a, b), BOOLS(0, 1, 1, 0));
}

TEST(special_values_are_told_apart) {
    ty_tensor *x = F32(1, -INFINITY, NAN);
    expect_same(ty_isnan(x), BOOLS(0, 0, 1));
    expect_same(ty_isinf(x), BOOLS(0, 1, 0));
    expect_same(ty_isfinite(x), BOOLS(1, 0, 0));
    expect_same(ty_isfinite(I64(INT64_MIN)), BOOLS(1));
    expect_same(ty_isclose(x, F32(1.001, -INFINITY, NAN), 1e-2, 0), BOOLS(1, 1, 0));
    expect_same(ty_isclose(x, F32(1.1, INFINITY, 1), 1e-2, 0), BOOLS(0, 0, 0));
}

TEST(logic_takes_any_dtype) {
    ty_tensor *a = F32(0, 0, NAN, 0.5), *b = I64(0, 256, 0, -1);
    expect_same(ty_logical_not(a), BOOLS(1, 1, 0, 0));
    expect_same(ty_logical_and(a, b), BOOLS(0, 0, 0, 1));
    expect_same(ty_logical_or(a, b), BOOLS(0, 1, 1, 1));
    expect_same(ty_logical_xor(a, b), BOOLS(0, 1, 1, 0));
}

TEST(bitwise_ops) {
    ty_tensor *a = VECTOR(TY_I8, 12, -128), *b = ty_int(10);
    expect_values(ty_bitwise_not(a), -13, 127);
    expect_same(ty_bitwise_not(BOOLS(1, 0)), BOOLS(0, 1));
    expect_values(ty_bitwise_and(a, b), 8, 0);
    expect_values(ty_bitwise_or(a, b), 14, -118);
    expect_values(ty_bitwise_xor(a, b), 6, -118);
    expect_values(ty_bitwise_left_shift(a, VECTOR(TY_I8, 3, 8)), 96, 0);
    expect_values(ty_bitwise_right_shift(a, VECTOR(TY_I8, 2, 100)), 3, -1);
}

TEST(wrong_kinds_are_refused) {
    expect_error(ty_bitwise_and(F32(1), I64(1)), TY_ERROR_DTYPE, "bitwise_and", "f32");
    expect_error(ty_neg(BOOLS(1)), TY_ERROR_DTYPE, "neg", "bool");
    expect_error(ty_sub(F32(1), BOOLS(1)), TY_ERROR_DTYPE, "sub", "bool");
    expect_error(ty_where(F32(1), F32(1), F32(1)), TY_ERROR_DTYPE, "where", "f32", "bool");
    expect_error(ty_cast(F32(1), (ty_dtype)13), TY_ERROR_DTYPE, "cast", "13");
}

TEST(casts_have_one_result_out_of_range) {
    expect_values(ty_cast(F32(-1.9, 300, NAN, -INFINITY), TY_I8), -1, 127, 0, -128);
    expect_values(ty_cast(I64(-1, 256), TY_U8), 255, 0);
    expect_values(ty_cast(F32(0.1, -0.0, NAN), TY_BOOL), 1, 0, 1);
}

TEST(bitcasts_regroup_the_last_axis) {
    expect_values(ty_bitcast(F32(1, -0.0), TY_U32), 0x3f800000, 0x80000000);
    ty_tensor *bytes = ty_bitcast(TENSOR(TY_F32, TY_DIMS(2, 1), 1, -2), TY_U8);
    expect_same(bytes, TENSOR(TY_U8, TY_DIMS(2, 4), 0, 0, 0x80, 0x3f, 0, 0, 0, 0xc0));
    expect_same(ty_bitcast(bytes, TY_BF16), TENSOR(TY_BF16, TY_DIMS(2, 2), 0, 1, 0, -2));
    expect_error(ty_bitcast(bytes, TY_F64), TY_ERROR_SHAPE, "bitcast", "(2, 4)");
}

TEST(in_place_forms_write_through_views) {
    ty_tensor *x = F32(1, 4, 9, 16), *tail = ty_slice(x, 0, 2, TY_END, 1);
    expect_ok(ty_sqrt_(tail));
    expect_ok(ty_mul_(x, ty_int(2)));
    expect_ok(ty_sub_(tail, F64(1)));
    expect_ok(ty_clamp_(x, ty_int(3), NULL));
    expect_same(x, F32(3, 8, 5, 7));
    expect_ok(ty_lerp_(x, F32(1), ty_float(0.5)));
    expect_ok(ty_fill_(tail, ty_int(-1)));
    expect_ok(ty_zero_(ty_select(x, 0, 0)));
    expect_same(x, F32(0, 4.5, -1, -1));
}

TEST(a_write_that_does_not_fit_changes_nothing) {
    ty_tensor *x = VECTOR(TY_I16, 1, 2);
    expect_error(ty_div_(x, ty_int(2)), TY_ERROR_DTYPE, "div_", "f32", "i16");
    expect_error(ty_add_(x, ty_ones(TY_DIMS(1, 2), TY_I16)), TY_ERROR_SHAPE, "add_", "(1, 2)", "(2)");
    expect_error(ty_fill_(x, ty_int(40000)), TY_ERROR_ARGUMENT, "fill_", "40000", "i16");
    expect_error(ty_fill_(x, x), TY_ERROR_SHAPE, "fill_", "rank 0");
    expect_values(x, 1, 2);
}

TEST(a_chain_is_one_kernel) {
    ty_tensor *a = noise(TY_DIMS(40, 30), TY_F32, 1), *b = noise(TY_DIMS(30), TY_F32, 2);
    expect_kernels(ty_mul(ty_tanh(ty_add(ty_mul(a, b), ty_float(1))), ty_sigmoid(ty_relu(a))), 1);
}

TEST(a_sum_of_thousands_of_tensors) {
    ty_tensor *sum = F32(0);
    for (int i = 1; i < 5000; i++) sum = ty_add(sum, F32(i));
    expect_values(sum, 12497500);
}

TEST(inverse_hyperbolic_functions_keep_their_digits_at_both_ends) {
    expect_near(ty_mul(ty_asinh(F32(1e-20, -1e30)), F32(1e20, 1)), 1e-6, 1, asinh(-1e30));
    expect_near(ty_acosh(F32(1, 1e30, 0.5, -1e30)), 1e-6, 0, acosh(1e30), NAN, NAN);
    expect_near(ty_mul(ty_atanh(F32(1e-20, -1, 2)), F32(1e20, 1, 1)), 1e-6, 1, -INFINITY, NAN);
}

TEST(functions_of_two_do_not_overflow_on_the_way) {
    expect_near(ty_hypot(F32(3e30, 0, INFINITY), F32(-4e30, 0, NAN)), 1e-6, 5e30, 0, INFINITY);
    expect_near(ty_logaddexp(F32(1000, -INFINITY, INFINITY), F32(1000, -INFINITY, INFINITY)), 1e-6, 1000 + M_LN2,
                -INFINITY, INFINITY);
    expect_values(ty_xlogy(F32(0, 0, 2), F32(0, NAN, 0)), 0, NAN, -INFINITY);
    expect_same(ty_copysign(I64(2, 0), F32(-0.0, -1)), F32(-2, -0.0));
    expect_values(ty_signbit(VECTOR(TY_F16, -0.0, 0, -1)), 1, 0, 1);
}
