/* The rules that hold on every backend, whatever is fused: see docs/internals/architecture.md. */
#include "support.h"

#include <float.h>

/* Enough elements for the compiler and its vector loops, with a remainder. */
#define WIDE 67

static ty_tensor *wide(ty_tensor *x) { return ty_repeat(x, TY_DIMS(WIDE)); }
static ty_tensor *evaluated(ty_tensor *x) {
    expect_ok(x);
    return x;
}
static ty_tensor *wide_input(ty_tensor *x) { return evaluated(wide(x)); }

/* 1. Rewrites are bit-exact. */

TEST(identities_of_the_reals_are_not_applied) {
    ty_tensor *x = wide_input(F32(NAN, INFINITY, -0.0, -2));
    expect_same(ty_mul(x, ty_float(0)), wide(F32(NAN, NAN, -0.0, -0.0)));
    expect_same(ty_mul(x, ty_zeros_like(x)), wide(F32(NAN, NAN, -0.0, -0.0)));
    expect_same(ty_add(x, ty_zeros_like(x)), wide(F32(NAN, INFINITY, 0, -2)));
    expect_same(ty_sub(ty_zeros_like(x), ty_abs(x)), wide(F32(NAN, -INFINITY, 0, -2)));
    expect_same(ty_sub(x, x), wide(F32(NAN, NAN, 0, 0)));
    expect_same(ty_div(x, x), wide(F32(NAN, NAN, NAN, 1)));
    expect_same(ty_eq(x, x), wide(BOOLS(0, 1, 1, 1)));
    expect_same(ty_logical_not(ty_lt(x, x)), wide(BOOLS(1, 1, 1, 1)));
}

TEST(sums_are_not_reassociated) {
    ty_tensor *large = ty_float(0x1p30);
    expect_same(ty_sub(ty_add(wide_input(F32(1)), large), large), wide(F32(0)));
}

TEST(a_product_is_rounded_before_it_is_added) {
    ty_tensor *x = wide_input(F32(1 + 0x1p-12));
    expect_same(ty_sub(ty_mul(x, x), ty_float(1 + 0x1p-11)), wide(F32(0)));
}

TEST(division_is_not_by_the_reciprocal) {
    const double *quotients = values_of(ty_div(counting(TY_DIMS(1000), TY_F32), ty_float(41)));
    for (int i = 0; i < 1000; i++) assert_true(quotients[i] == (float)i / 41);
}

TEST(a_round_trip_through_a_narrower_dtype_stays) {
    expect_same(ty_cast(ty_cast(wide_input(F64(0.1)), TY_F32), TY_F64), wide(F64(0.1F)));
    expect_same(ty_cast(ty_cast(wide_input(I64(300)), TY_U8), TY_I64), wide(I64(44)));
}

TEST(all_readers_of_a_reduction_see_one_value) {
    ty_tensor *z = ty_matmul(noise(TY_DIMS(37, 300), TY_F32, 1), noise(TY_DIMS(300, 53), TY_F32, 2));
    for (int axis = 0; axis < 2; axis++) {
        ty_tensor *top = ty_amax(ty_sub(z, ty_amax(z, TY_DIMS(axis), true)), TY_DIMS(axis), false);
        expect_same(top, ty_zeros_like(top));
    }
}

/* 2. Constants are bits. */

TEST(numbers_that_compare_equal_are_not_merged) {
    ty_tensor *x = wide_input(F32(1));
    expect_same(ty_sub(ty_div(x, ty_float(0.0)), ty_div(x, ty_float(-0.0))), wide(F32(INFINITY)));
}

TEST(integers_keep_all_64_bits) {
    expect_same(ty_sub(ty_add(wide_input(I64(0)), ty_int(INT64_MAX)), ty_int(INT64_MAX - 1)), wide(I64(1)));
    expect_same(ty_add(wide_input(I64(0)), ty_int(INT64_MIN)), wide(I64(INT64_MIN)));
}

TEST(constants_fold_in_their_own_dtype) {
    ty_tensor *large = ty_full(TY_DIMS(WIDE), 0x1p24, TY_F32), *most = ty_full(TY_DIMS(WIDE), 255, TY_U8);
    expect_same(ty_sub(ty_add(large, ty_ones_like(large)), large), wide(F32(0)));
    expect_same(ty_trunc_divide(ty_add(most, most), ty_int(2)), wide(VECTOR(TY_U8, 127)));
    expect_same(ty_mul(wide_input(F64(1)), ty_float(DBL_TRUE_MIN)), wide(F64(DBL_TRUE_MIN)));
}

TEST(a_transcendental_of_a_constant_is_that_of_a_variable) {
    for (int i = 1; i < 20; i++) {
        ty_tensor *constant = ty_full(TY_DIMS(WIDE), 0.37 * i, TY_F32), *variable = wide_input(F32(0.37 * i));
        expect_same(ty_exp(constant), ty_exp(variable));
        expect_same(ty_sin(F32(0.37 * i)), ty_slice(evaluated(ty_sin(variable)), 0, 0, 1, 1));
    }
}

/* 3. Narrow floats round at every op, and sums are accurate. */

TEST(narrow_floats_round_at_every_op) {
    ty_tensor *half = wide_input(VECTOR(TY_F16, 2048, 60000)), *brain = wide_input(VECTOR(TY_BF16, 256));
    expect_same(ty_add(ty_add(half, ty_float(1)), ty_float(1)), half);
    expect_same(ty_div(ty_add(half, half), ty_float(2)), wide(VECTOR(TY_F16, 2048, INFINITY)));
    expect_same(ty_sub(ty_add(brain, ty_float(1)), brain), wide(VECTOR(TY_BF16, 0)));
}

TEST(narrow_floats_accumulate_in_f32) {
    for (ty_dtype d = TY_F16; d <= TY_BF16; d++) {
        ty_tensor *ones = evaluated(ty_gt(counting(TY_DIMS(8192), TY_F32), ty_float(-1)));
        ones = ty_cast(ones, d);
        expect_values(ty_sum(ones, TY_ALL, false), 8192);
        expect_values(ty_matmul(ones, ones), 8192);
        expect_values(ty_select(ty_cumsum(ones, 0), 0, -1), 8192);
    }
}

TEST(long_sums_are_accurate_on_every_axis) {
    const int64_t count = 3000000;
    ty_tensor *tenths = evaluated(ty_repeat(F32(0.1), TY_DIMS(2 * count)));
    ty_tensor *rows = ty_view(tenths, TY_DIMS(2, count)), *columns = ty_view(tenths, TY_DIMS(count, 2));
    expect_near(ty_sum(tenths, TY_ALL, false), 1e-5, 600000);
    expect_near(ty_sum(rows, TY_DIMS(1), false), 1e-5, 300000, 300000);
    expect_near(ty_sum(columns, TY_DIMS(0), false), 1e-5, 300000, 300000);
    expect_near(ty_select(ty_cumsum(tenths, 0), 0, -1), 1e-5, 600000);
}

TEST(variance_takes_two_passes) {
    expect_near(ty_var(ty_add(wide_input(F32(-1, 1)), ty_float(10000)), TY_ALL, 0, false), 1e-5, 1);
}

/* 4. Padding is a select. */

static ty_tensor *padded(ty_tensor *x) { return ty_pad(x, TY_DIMS(1, 1), TY_PAD_CONSTANT, NULL); }

TEST(padding_does_not_move_through_arithmetic) {
    ty_tensor *x = wide_input(F32(2));
    expect_same(padded(ty_reciprocal(x)), padded(wide_input(F32(0.5))));
    expect_values(ty_sum(padded(ty_add(x, ty_float(1))), TY_ALL, false), 3 * WIDE);
    expect_values(ty_sum(ty_add(padded(x), ty_float(1)), TY_ALL, false), 3 * WIDE + 2);
    expect_values(ty_amax(padded(ty_neg(x)), TY_ALL, false), 0);
}

TEST(what_is_not_selected_leaves_no_nan) {
    ty_tensor *x = wide_input(F32(NAN, INFINITY, 3));
    expect_values(ty_sum(ty_where(ty_isfinite(x), x, ty_float(0)), TY_ALL, false), 3 * WIDE);
    expect_values(ty_triu(TENSOR(TY_F32, TY_DIMS(2, 2), 1, 2, NAN, 4), 0), 1, 2, 0, 4);
    expect_values(ty_index_select(x, 0, I64(2, 5)), 3, 3);
}

TEST(padding_far_from_the_data_loads_nothing) {
    ty_tensor *far = ty_pad(wide_input(F32(1)), TY_DIMS(INT64_C(1) << 40, 0), TY_PAD_CONSTANT, ty_float(7));
    expect_same(ty_slice(far, 0, 0, WIDE, 1), wide(F32(7)));
}

/* 5. Indices have 64 bits, and there are two divisions. */

TEST(positions_beyond_32_bits_are_exact) {
    ty_tensor *square = ty_view(ty_arange(0, 0x1p34, 1, TY_I64), TY_DIMS(1 << 17, 1 << 17));
    ty_tensor *flat = ty_reshape(ty_transpose(square, 0, 1), TY_DIMS(-1));
    expect_values(ty_slice(flat, 0, -2, TY_END, 1), 0x1p34 - 1 - 0x1p17, 0x1p34 - 1);
}

TEST(floor_and_truncating_division_differ) {
    ty_tensor *a = wide_input(I64(-7, 7, -7, 7)), *b = wide_input(I64(2, -2, -2, 2));
    expect_same(ty_floor_divide(a, b), wide(I64(-4, -4, 3, 3)));
    expect_same(ty_trunc_divide(a, b), wide(I64(-3, -3, 3, 3)));
    expect_same(ty_remainder(a, b), wide(I64(1, -1, -1, 1)));
    expect_same(ty_fmod(a, b), wide(I64(-1, 1, -1, 1)));
    expect_values(ty_floor_divide(ty_arange(-3, 2, 1, TY_I64), ty_int(2)), -2, -1, -1, 0, 0);
}

/* 6. Kernels cannot fault. */

TEST(integer_division_never_traps) {
    for (ty_dtype d = TY_I8; d <= TY_I64; d++) {
        double lowest = -ldexp(1, 8 * (int)ty_dtype_size(d) - 1);
        ty_tensor *a = wide_input(VECTOR(d, 5, lowest)), *b = wide_input(VECTOR(d, 0, -1));
        expect_same(ty_trunc_divide(a, b), wide(VECTOR(d, 0, lowest)));
        expect_same(ty_floor_divide(a, b), wide(VECTOR(d, 0, lowest)));
        expect_same(ty_fmod(a, b), wide(VECTOR(d, 0, 0)));
    }
}

TEST(an_oversized_shift_shifts_every_bit_out) {
    ty_tensor *x = wide_input(VECTOR(TY_I32, -8, 8, 8)), *count = wide_input(VECTOR(TY_I32, 32, 33, -1));
    expect_same(ty_bitwise_left_shift(x, count), wide(VECTOR(TY_I32, 0, 0, 0)));
    expect_same(ty_bitwise_right_shift(x, count), wide(VECTOR(TY_I32, -1, 0, 0)));
}

TEST(a_cast_out_of_range_saturates) {
    ty_tensor *x = wide_input(F32(NAN, 3e9, -INFINITY, 1e30));
    expect_same(ty_cast(x, TY_I32), wide(VECTOR(TY_I32, 0, INT32_MAX, INT32_MIN, INT32_MAX)));
    expect_same(ty_cast(x, TY_U8), wide(VECTOR(TY_U8, 0, 255, 0, 255)));
    expect_same(ty_cast(x, TY_I64), wide(I64(0, 3000000000, INT64_MIN, INT64_MAX)));
}

static ty_tensor *computed_index(int64_t last) {
    return ty_mul(ty_cat((ty_tensor *[]){wide(I64(0)), I64(1)}, 2, 0), ty_int(last));
}

TEST(an_index_out_of_range_is_an_error_that_changes_nothing) {
    ty_tensor *x = F32(1, 2, 3), *bad = computed_index(4000000000123), *values = ty_ones(ty_shape(bad), TY_F32);
    expect_error(ty_index_select(x, 0, bad), TY_ERROR_INDEX, "index_select", "4000000000123", "3");
    expect_error(ty_index_add_(x, 0, bad, values), TY_ERROR_INDEX, "4000000000123");
    expect_values(x, 1, 2, 3);
}

TEST(a_bad_label_does_not_cost_the_weights) {
    ty_module *layer = ty_linear_new(4, 3, true);
    ty_optimizer *optimizer = ty_adam_new(layer, NULL);
    ty_tensor *weight = ty_module_tensor(layer, "weight");
    ty_tensor *before = tensor_from_doubles(TY_F32, TY_DIMS(3, 4), values_of(weight), 12);
    ty_tensor *logits = ty_forward(layer, noise(TY_DIMS(WIDE + 1, 4), TY_F32, 1));
    ty_status status = ty_backward(ty_cross_entropy(logits, computed_index(77), NULL));
    ty_status step_status = ty_optimizer_step(optimizer);
    expect_error(status != TY_OK ? status : step_status, TY_ERROR_INDEX, "77");
    expect_same(weight, before);
    ty_optimizer_free(optimizer);
    ty_module_free(layer);
}

/* Rules 7 and 8, on depth and on growth, are in scale.c. */

/* 9. Results do not depend on the threads, the caches or, for random numbers, the backend. */

static ty_tensor *many_kinds_of_sum(int64_t rows) {
    ty_tensor *x = noise(TY_DIMS(rows, 300), TY_F32, 1), *w = noise(TY_DIMS(300, 70), TY_F32, 2);
    ty_tensor *y = ty_matmul(x, w), *labels = ty_remainder(ty_arange_along(x, 0), ty_int(5));
    ty_tensor *parts[] = {ty_sum(x, TY_ALL, true), ty_sum(x, TY_DIMS(0), true),
                          ty_softmax(y, 1),        ty_matmul(ty_transpose(x, 0, 1), y),
                          ty_cumsum(y, 0),         ty_index_add(ty_zeros(TY_DIMS(5, 300), TY_F32), 0, labels, x)};
    expect_ok(ty_eval(parts, LENGTH_OF(parts)));
    for (size_t i = 0; i < LENGTH_OF(parts); i++) parts[i] = ty_flatten(parts[i], 0, -1);
    return evaluated(ty_cat(parts, LENGTH_OF(parts), 0));
}

TEST(results_do_not_depend_on_the_thread_count) {
    expect_ok(ty_set_threads(1));
    ty_tensor *alone = many_kinds_of_sum(700);
    for (int threads = 2; threads <= 7; threads += 5) {
        expect_ok(ty_set_threads(threads));
        expect_same(many_kinds_of_sum(700), alone);
    }
}

TEST(results_do_not_depend_on_what_ran_before) {
    ty_tensor *first = many_kinds_of_sum(101);
    for (int64_t rows = 102; rows < 108; rows++) many_kinds_of_sum(rows);
    expect_same(many_kinds_of_sum(101), first);
}

static ty_tensor *draws(void) {
    expect_ok(ty_manual_seed(5));
    ty_tensor *uniform = ty_rand(TY_DIMS(1000), TY_F32);
    return evaluated(ty_add(uniform, ty_randint(0, 1000, TY_DIMS(1000), TY_F32, NULL)));
}

TEST(a_seed_gives_the_same_bits_on_every_backend) {
    ty_tensor *here = draws();
    expect_ok(ty_set_backend(TY_BACKEND_CPU));
    expect_same(draws(), here);
}
