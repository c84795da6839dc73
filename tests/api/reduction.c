/* Reductions, running totals, sorting and products of matrices. */
#include "support.h"

#define LIST(...) ARRAY_OF(ty_tensor *, __VA_ARGS__)

static ty_tensor *matrix(void) { return TENSOR(TY_F32, TY_DIMS(2, 3), 1, 5, 3, 4, 2, 6); }
static ty_tensor *empty(void) { return ty_zeros(TY_DIMS(2, 0), TY_F32); }

TEST(axes_choose_what_is_reduced) {
    expect_same(ty_sum(matrix(), TY_ALL, false), TENSOR(TY_F32, TY_SCALAR, 21));
    expect_same(ty_sum(matrix(), TY_DIMS(-1), true), TENSOR(TY_F32, TY_DIMS(2, 1), 9, 12));
    expect_same(ty_sum(matrix(), TY_SCALAR, false), matrix());
    expect_values(ty_sum(counting(TY_DIMS(2, 2, 2), TY_F32), TY_DIMS(2, 0), false), 10, 18);
    expect_values(ty_sum(ty_full(TY_SCALAR, 3, TY_F32), TY_DIMS(0), false), 3);
    expect_error(ty_sum(matrix(), TY_DIMS(2), false), TY_ERROR_INDEX, "sum", "axis 2", "rank 2");
    expect_error(ty_mean(matrix(), TY_DIMS(1, -1), false), TY_ERROR_ARGUMENT, "mean", "more than once");
}

TEST(integers_and_bools_total_in_i64) {
    expect_same(ty_sum(VECTOR(TY_U8, 200, 200), TY_ALL, true), I64(400));
    expect_same(ty_prod(VECTOR(TY_I8, -100, 100), TY_ALL, true), I64(-10000));
    expect_same(ty_cumsum(BOOLS(1, 0, 1), 0), I64(1, 1, 2));
    expect_same(ty_count_nonzero(F32(0, NAN, 2), TY_ALL, true), I64(2));
    expect_error(ty_mean(I64(1), TY_ALL, false), TY_ERROR_DTYPE, "mean", "i64");
}

TEST(any_and_all) {
    ty_tensor *x = TENSOR(TY_F32, TY_DIMS(3, 2), 0, 0, 0, NAN, 1, 2);
    expect_same(ty_any(x, TY_DIMS(1), false), BOOLS(0, 1, 1));
    expect_same(ty_all(x, TY_DIMS(1), false), BOOLS(0, 0, 1));
}

TEST(empty_axes_give_the_identity_or_an_error) {
    expect_values(ty_sum(empty(), TY_DIMS(1), false), 0, 0);
    expect_values(ty_prod(empty(), TY_DIMS(1), false), 1, 1);
    expect_values(ty_mean(empty(), TY_DIMS(1), false), NAN, NAN);
    expect_values(ty_any(empty(), TY_DIMS(1), false), 0, 0);
    expect_values(ty_all(empty(), TY_DIMS(1), false), 1, 1);
    expect_values(ty_logsumexp(empty(), TY_DIMS(1), false), -INFINITY, -INFINITY);
    expect_shape(ty_amax(empty(), TY_DIMS(0), false), TY_DIMS(0));
    expect_error(ty_amax(empty(), TY_DIMS(1), false), TY_ERROR_SHAPE, "amax", "(2, 0)");
    expect_error(ty_norm(empty(), -1, TY_ALL, false), TY_ERROR_SHAPE, "norm", "(2, 0)");
    expect_error(ty_argmin(empty(), TY_ALL, false, TY_I64), TY_ERROR_SHAPE, "argmin", "(2, 0)");
}

TEST(variance_takes_two_passes) {
    ty_tensor *x = F32(1e6 + 1, 1e6 + 2, 1e6 + 3);
    expect_values(ty_var(x, TY_ALL, 1, false), 1);
    expect_near(ty_std(x, TY_ALL, 0, false), 1e-6, sqrt(2.0 / 3));
    expect_values(ty_var(F32(4), TY_ALL, 1, false), NAN);
}

TEST(norms) {
    const double orders[] = {2, 1, 0, INFINITY, -INFINITY, 3, -1}, expected[] = {5, 7, 2, 4, 0, cbrt(91), 0};
    for (size_t i = 0; i < LENGTH_OF(orders); i++)
        expect_near(ty_norm(F32(3, 0, -4), orders[i], TY_ALL, false), 1e-6, expected[i]);
}

TEST(narrow_floats_accumulate_in_f32) {
    ty_tensor *ones = ty_cast(ty_ge(counting(TY_DIMS(1024), TY_F32), ty_int(0)), TY_BF16);
    expect_values(ty_sum(ty_ones(TY_DIMS(6000), TY_F16), TY_ALL, false), 6000);
    expect_values(ty_sum(ty_reshape(ones, TY_DIMS(512, 2)), TY_DIMS(0), false), 512, 512);
    expect_values(ty_matmul(ones, ones), 1024);
    expect_values(ty_select(ty_softmax(ones, 0), 0, 0), 1.0 / 1024);
    expect_same(ty_mean(VECTOR(TY_F16, 60000, 60000), TY_ALL, true), VECTOR(TY_F16, 60000));
}

TEST(long_sums_do_not_drift) {
    ty_tensor *x = ty_mul(ty_add(ty_remainder(ty_arange(0, 1 << 22, 1, TY_I32), ty_int(3)), ty_int(1)), ty_float(0.1));
    expect_near(ty_sum(x, TY_ALL, false), 1e-5, 838860.7);
    expect_near(ty_mean(ty_reshape(x, TY_DIMS(-1, 2)), TY_DIMS(0), false), 2e-6, 0.2, 0.2);
}

TEST(softmax_and_its_kin_do_not_overflow) {
    ty_tensor *x = TENSOR(TY_F32, TY_DIMS(3, 2), 1000, 1000, -INFINITY, 0, -INFINITY, -INFINITY);
    expect_values(ty_softmax(x, 1), 0.5, 0.5, 0, 1, NAN, NAN);
    expect_near(ty_log_softmax(x, -1), 1e-6, -log(2), -log(2), -INFINITY, 0, NAN, NAN);
    expect_near(ty_logsumexp(x, TY_DIMS(1), false), 1e-6, 1000 + log(2), 0, -INFINITY);
    expect_error(ty_softmax(I64(1), 0), TY_ERROR_DTYPE, "softmax", "i64");
}

TEST(a_maximum_and_its_readers_see_one_product) {
    ty_tensor *z = ty_mul(F32(3e10, 1e10), ty_float(0.3));
    expect_values(ty_softmax(z, 0), 1, 0);
    expect_values(ty_sub(z, ty_amax(z, TY_ALL, false)), 0, -6000000512.0);
}

TEST(extremes_find_the_first_nan) {
    ty_tensor *x = F32(3, NAN, 5, NAN);
    expect_values(ty_amax(x, TY_ALL, false), NAN);
    expect_values(ty_amin(x, TY_ALL, false), NAN);
    expect_values(ty_argmax(x, TY_ALL, false, TY_I64), 1);
    expect_values(ty_argmin(x, TY_ALL, false, TY_I64), 1);
}

TEST(extremes_at_the_ends_of_integer_dtypes) {
    ty_tensor *s = VECTOR(TY_I32, 5, INT32_MIN), *u = VECTOR(TY_U8, 9, 0, 200);
    expect_values(ty_amin(s, TY_ALL, false), INT32_MIN);
    expect_values(ty_argmin(s, TY_ALL, false, TY_I64), 1);
    expect_values(ty_amin(u, TY_ALL, false), 0);
    expect_values(ty_argmin(u, TY_ALL, false, TY_I64), 1);
    expect_same(ty_argsort(s, 0, true, TY_I64), I64(0, 1));
}

TEST(positions_come_in_the_dtype_asked_for) {
    expect_same(ty_argmax(matrix(), TY_DIMS(1), false, TY_U8), VECTOR(TY_U8, 1, 2));
    expect_same(ty_argmin(matrix(), TY_ALL, true, TY_I32), TENSOR(TY_I32, TY_DIMS(1, 1), 0));
    expect_error(ty_argmax(ty_zeros(TY_DIMS(129), TY_F32), TY_ALL, false, TY_I8), TY_ERROR_DTYPE, "argmax", "128",
                 "i8");
    expect_error(ty_argsort(matrix(), 0, false, TY_F32), TY_ERROR_DTYPE, "argsort", "f32");
}

TEST(max_and_min_give_values_and_positions) {
    ty_tensor *out[2];
    expect_ok(ty_max(matrix(), 0, false, out));
    expect_same(out[0], F32(4, 5, 6));
    expect_same(out[1], I64(1, 0, 1));
    expect_ok(ty_min(matrix(), -1, true, out));
    expect_same(out[0], TENSOR(TY_F32, TY_DIMS(2, 1), 1, 2));
    expect_ok(ty_max(ty_full(TY_SCALAR, 7, TY_F32), 0, false, out));
    expect_same(out[0], TENSOR(TY_F32, TY_SCALAR, 7));
    expect_error(ty_max(matrix(), 5, false, out), TY_ERROR_INDEX, "max", "axis 5");
    expect_error(out[1], TY_ERROR_INDEX, "max");
}

TEST(running_totals) {
    expect_values(ty_cumsum(matrix(), 1), 1, 6, 9, 4, 6, 12);
    expect_values(ty_cumprod(matrix(), 0), 1, 5, 3, 4, 10, 18);
    expect_shape(ty_cumsum(ty_ones(TY_SCALAR, TY_F32), 0), TY_SCALAR);
}

TEST(sorting_is_stable_both_ways) {
    ty_tensor *x = F32(2, NAN, 1, 2, -INFINITY), *out[2];
    expect_ok(ty_sort(x, 0, false, out));
    expect_values(out[0], -INFINITY, 1, 2, 2, NAN);
    expect_values(out[1], 4, 2, 0, 3, 1);
    expect_ok(ty_sort(x, 0, true, out));
    expect_values(out[0], NAN, 2, 2, 1, -INFINITY);
    expect_values(out[1], 1, 0, 3, 2, 4);
}

TEST(topk) {
    ty_tensor *out[2];
    expect_ok(ty_topk(matrix(), 2, 1, true, out));
    expect_values(out[0], 5, 3, 6, 4);
    expect_values(out[1], 1, 2, 2, 0);
    expect_ok(ty_topk(F32(NAN, 2, 1), 1, 0, false, out));
    expect_values(out[0], 1);
    expect_error(ty_topk(matrix(), 4, 1, true, out), TY_ERROR_INDEX, "topk", "4", "3");
}

TEST(topk_of_long_lines_is_the_start_of_their_order) {
    enum { LENGTH = 203, K = 7 };
    const double pool[] = {NAN, -NAN, INFINITY, -INFINITY, 0, -0.0, 1, -1, 2.5, -300};
    double values[LENGTH * 4];
    uint64_t seed = 1;
    for (size_t i = 0; i < LENGTH_OF(values); i++) /* the columns are mostly NaN, zero, negative and mixed */
        values[i] = pool[i % 4 == 3 || next_random(&seed) % 40 == 0 ? next_random(&seed) % 10 : i % 4 * 4 + i / 4 % 2];
    const ty_dtype dtypes[] = {TY_BF16, TY_F64, TY_I8, TY_BOOL};
    for (size_t i = 0; i < 2 * LENGTH_OF(dtypes); i++) {
        ty_tensor *x = tensor_from_doubles(dtypes[i / 2], TY_DIMS(LENGTH, 4), values, LENGTH_OF(values)), *out[2];
        expect_ok(ty_topk(x, K, 0, i % 2, out));
        expect_same(out[1], ty_narrow(ty_argsort(x, 0, i % 2, TY_I64), 0, 0, K));
    }
}

TEST(matmul_takes_vectors_matrices_and_batches) {
    ty_tensor *m = matrix(), *v = F32(1, 0, -1);
    expect_same(ty_matmul(m, ty_transpose(m, 0, 1)), TENSOR(TY_F32, TY_DIMS(2, 2), 35, 32, 32, 56));
    expect_same(ty_matmul(m, v), F32(-2, -2));
    expect_same(ty_matmul(F32(1, 1), m), F32(5, 7, 9));
    expect_same(ty_matmul(v, v), TENSOR(TY_F32, TY_SCALAR, 2));
    ty_tensor *batched = ty_matmul(counting(TY_DIMS(2, 1, 1, 2), TY_I32), counting(TY_DIMS(3, 2, 1), TY_I32));
    expect_same(batched, TENSOR(TY_I32, TY_DIMS(2, 3, 1, 1), 1, 3, 5, 3, 13, 23));
    expect_values(ty_matmul(empty(), ty_transpose(empty(), 0, 1)), 0, 0, 0, 0);
}

TEST(matmul_works_at_the_highest_rank) {
    ty_tensor *a = counting(TY_DIMS(2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2), TY_F32);
    expect_values(ty_matmul(a, F32(1, 10)), 10, 32);
}

TEST(matmul_names_what_does_not_fit) {
    expect_error(ty_matmul(matrix(), matrix()), TY_ERROR_SHAPE, "matmul", "(2, 3)", "3 columns");
    expect_error(ty_matmul(F32(1), F64(1)), TY_ERROR_DTYPE, "matmul", "f32", "f64");
    expect_error(ty_matmul(F32(1), ty_ones(TY_SCALAR, TY_F32)), TY_ERROR_SHAPE, "matmul", "()");
    expect_error(ty_matmul(ty_ones(TY_DIMS(2, 1, 1), TY_F32), ty_ones(TY_DIMS(3, 1, 1), TY_F32)), TY_ERROR_SHAPE,
                 "matmul", "(2, 1, 1)", "(3, 1, 1)");
}

TEST(einsum) {
    ty_tensor *m = matrix(), *square = counting(TY_DIMS(3, 3), TY_F32), *stack = counting(TY_DIMS(2, 3, 3), TY_F32);
    expect_same(ty_einsum("ij,jk", LIST(m, square)), ty_matmul(m, square));
    expect_same(ty_einsum("ji", LIST(m)), ty_transpose(m, 0, 1));
    expect_same(ty_einsum("ii->i", LIST(square)), F32(0, 4, 8));
    expect_same(ty_einsum("...ii", LIST(stack)), F32(12, 39));
    expect_same(ty_einsum("i, j -> j i", LIST(F32(1, 2), I64(3))), TENSOR(TY_F32, TY_DIMS(1, 2), 3, 6));
    expect_same(ty_einsum("...ij,...jk->...ik", LIST(m, stack)), ty_matmul(m, stack));
    expect_same(ty_einsum("ij,jk,k->i", LIST(m, square, F32(1, 2, 3))), ty_matmul(m, F32(8, 26, 44)));
    expect_values(ty_einsum("i,i,->", LIST(F32(2), F32(1, 2, 3), ty_float(10))), 120);
}

TEST(einsum_names_what_is_wrong) {
    ty_tensor *m = matrix();
    expect_error(ty_einsum("ij,ji", LIST(m, m)), TY_ERROR_SHAPE, "einsum", "'j'", "2", "3");
    expect_error(ty_einsum("ii", LIST(m)), TY_ERROR_SHAPE, "'i'");
    expect_error(ty_einsum("ijk", LIST(m)), TY_ERROR_SHAPE, "(2, 3)", "3 labels");
    expect_error(ty_einsum("ij,jk", LIST(m)), TY_ERROR_ARGUMENT, "1 operands");
    expect_error(ty_einsum("ij->k", LIST(m)), TY_ERROR_ARGUMENT, "no operand has");
    expect_error(ty_einsum("ij->ii", LIST(m)), TY_ERROR_ARGUMENT, "twice");
    expect_error(ty_einsum("i2", LIST(m)), TY_ERROR_ARGUMENT, "only letters");
    expect_error(ty_einsum(NULL, LIST(m)), TY_ERROR_ARGUMENT, "NULL");
}

TEST(softmax_and_a_layer_are_one_kernel_each) {
    ty_tensor *x = noise(TY_DIMS(32, 48), TY_F32, 1), *w = noise(TY_DIMS(48, 40), TY_F32, 2);
    expect_kernels(ty_softmax(ty_mul(x, ty_float(0.125)), -1), 1);
    expect_kernels(ty_log_softmax(x, -1), 1);
    expect_kernels(ty_var(x, TY_DIMS(1), 1, false), 1);
    expect_kernels(ty_relu(ty_add(ty_matmul(x, w), noise(TY_DIMS(40), TY_F32, 3))), 1);
    expect_kernels(ty_einsum("ij,jk->ki", LIST(x, w)), 1);
}
