/* Order statistics, searching and counting: their values, and the order of their work. */
#include "differences.h"

#define expect_pair(out, values, positions) (expect_same((out)[0], values), expect_same((out)[1], positions))

TEST(extremes_so_far) {
    ty_tensor *x = F32(1, 3, 3, 0, NAN, 9, NAN), *out[2];
    expect_ok(ty_cummax(x, 0, out));
    expect_pair(out, F32(1, 3, 3, 3, NAN, NAN, NAN), I64(0, 1, 2, 2, 4, 4, 6));
    expect_ok(ty_cummin(x, 0, out));
    expect_pair(out, F32(1, 1, 1, 0, NAN, NAN, NAN), I64(0, 0, 0, 3, 4, 4, 6));
}

TEST(cummax_is_one_scan_and_a_gather) {
    ty_tensor *out[2];
    expect_ok(ty_cummax(noise(TY_DIMS(3, 5000), TY_F32, 1), 1, out));
    expect_kernels(out[1], 1);
    expect_kernels(out[0], 1);
}

TEST(order_statistics) {
    ty_tensor *x = TENSOR(TY_F32, TY_DIMS(2, 4), 7, 1, 5, 3, 2, NAN, 0, NAN), *out[2];
    expect_ok(ty_kthvalue(x, 2, 1, false, out));
    expect_pair(out, F32(3, 2), I64(3, 0));
    expect_ok(ty_median(x, 1, false, out));
    expect_pair(out, F32(3, NAN), I64(3, 1));
    ty_tensor *quantiles = ty_quantile(x, F64(0, 0.5, 0.75), TY_DIMS(1), true);
    expect_shape(quantiles, TY_DIMS(3, 2, 1));
    expect_values(quantiles, 1, NAN, 4, NAN, 5.5, NAN);
}

/* Every length around the powers of two, at which the search takes one more step. */
TEST(searchsorted_counts_what_comes_before) {
    const int64_t lengths[] = {0, 1, 2, 3, 7, 8, 9};
    ty_tensor *values = I64(-1, 0, 1, 2, 3, 4, 5), *column = ty_unsqueeze(values, 1);
    for (size_t i = 0; i < LENGTH_OF(lengths); i++) {
        ty_tensor *sequence = ty_narrow(I64(0, 0, 1, 1, 1, 3, 3, 4, 4), 0, 0, lengths[i]);
        expect_same(ty_searchsorted(sequence, values, false), ty_sum(ty_lt(sequence, column), TY_DIMS(1), false));
        expect_same(ty_bucketize(values, sequence, true), ty_sum(ty_le(sequence, column), TY_DIMS(1), false));
    }
}

TEST(searchsorted_takes_nan_as_the_largest_value) {
    expect_values(ty_searchsorted(F32(1, 2, 3, NAN), F32(2.5, INFINITY, NAN), false), 2, 3, 4);
    expect_values(
        ty_searchsorted(TENSOR(TY_I8, TY_DIMS(2, 2), 1, 5, 7, 9), TENSOR(TY_F32, TY_DIMS(2, 1), 1.5, 9.5), false), 1,
        2);
    expect_values(ty_bucketize(ty_int(300), VECTOR(TY_I8, 1, 100), false), 2);
}

TEST(searchsorted_is_one_kernel) {
    ty_tensor *values = noise(TY_DIMS(100), TY_F32, 1);
    expect_kernels(ty_searchsorted(counting(TY_DIMS(1000), TY_F32), values, false), 1);
    /* No sequence of 2^36 elements fits in memory, but one that is computed need not. */
    ty_tensor *found = ty_searchsorted(ty_arange(0, 0x1p36, 1, TY_I64), I64(-1, 12345678901, INT64_MAX), false);
    expect_kernels(found, 1);
    expect_values(found, 0, 12345678901, 0x1p36);
}

TEST(isin) {
    ty_tensor *x = F32(NAN, -0.0, 2, 9, -9);
    expect_values(ty_isin(x, F32(2, NAN, 0, 2), false), 0, 1, 1, 0, 0);
    expect_values(ty_isin(x, I64(9), true), 1, 1, 1, 0, 1);
    expect_values(ty_isin(x, ty_zeros(TY_DIMS(0), TY_F32), false), 0, 0, 0, 0, 0);
}

/* Comparing every pair would take 10^10 steps. */
TEST(isin_sorts_and_searches) {
    enum { COUNT = 100000 };
    ty_tensor *x = counting(TY_DIMS(COUNT), TY_I32), *multiples = ty_flip(ty_mul(x, ty_int(3)), TY_DIMS(0));
    expect_ok(multiples);
    int64_t before = ty_stat(TY_STAT_BYTES_LIVE);
    ty_reset_peak();
    ty_tensor *found = ty_isin(x, multiples, false);
    expect_kernels(found, 3);
    assert_true(ty_stat(TY_STAT_BYTES_PEAK) - before < 100 * COUNT);
    expect_values(ty_count_nonzero(found, TY_ALL, false), 33334);
}

TEST(counting_elements) {
    ty_tensor *x = TENSOR(TY_I32, TY_DIMS(2, 2), 5, 1, 5, 3), *out[3];
    expect_ok(ty_unique(x, out));
    expect_values(out[0], 1, 3, 5);
    expect_same(out[1], TENSOR(TY_I64, TY_DIMS(2, 2), 2, 0, 2, 1));
    expect_values(out[2], 1, 1, 2);
    expect_values(ty_bincount(I64(3, 1, 3), NULL, 0), 0, 1, 0, 2);
    expect_values(ty_bincount(I64(1, 1), F32(0.5, 2), 3), 0, 2.5, 0);
    expect_values(ty_repeat_interleave_by(F32(7, 8, 9), I64(2, 0, 1), 0), 7, 7, 9);
}

TEST(refusals_name_the_cause) {
    ty_tensor *x = F32(1, 2), *out[2];
    expect_error(ty_kthvalue(x, 3, 0, false, out), TY_ERROR_INDEX, "kthvalue", "k is 3");
    expect_error(ty_median(ty_zeros(TY_DIMS(0), TY_F32), 0, false, out), TY_ERROR_INDEX, "median", "no elements");
    expect_error(ty_quantile(x, F32(0, 1.5), TY_ALL, false), TY_ERROR_ARGUMENT, "quantile", "[0, 1]");
    expect_error(ty_quantile(x, ty_float(NAN), TY_ALL, false), TY_ERROR_ARGUMENT, "quantile", "[0, 1]");
    expect_error(ty_searchsorted(counting(TY_DIMS(2, 2), TY_F32), x, false), TY_ERROR_SHAPE, "(2, 2)", "(2)");
    expect_error(ty_bincount(I64(2, -1), NULL, 0), TY_ERROR_INDEX, "bincount", "-1");
    expect_error(ty_bincount(I64(INT64_MAX), NULL, 0), TY_ERROR_SHAPE, "bincount", "overflow");
    expect_error(ty_repeat_interleave_by(x, I64(1, -1), 0), TY_ERROR_ARGUMENT, "repeat_interleave_by", "-1");
    expect_error(ty_repeat_interleave_by(counting(TY_DIMS(3), TY_F32), I64(INT64_MAX, INT64_MAX, 3), 0), TY_ERROR_SHAPE,
                 "overflow");
    expect_error(ty_backward(ty_sum(ty_cast(ty_bucketize(ty_parameter(x), x, false), TY_F32), TY_ALL, false)),
                 TY_ERROR_GRADIENT, "bucketize");
}

static ty_tensor *statistics(ty_tensor *x) {
    ty_tensor *so_far[2], *median[2], *q = ty_sigmoid(ty_select(ty_select(x, 0, 0), 0, 0));
    expect_ok(ty_cummax(x, 1, so_far));
    expect_ok(ty_median(x, 1, true, median));
    return ty_cat((ty_tensor *[]){so_far[0], median[0], ty_quantile(x, q, TY_DIMS(1), true)}, 3, 1);
}

GRADIENT(of_statistics, TY_DIMS(2, 4), statistics(x))
