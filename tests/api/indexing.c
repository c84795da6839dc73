/* NumPy's indexing, and the ops that read and write at an index or under a mask. */
#include "support.h"

#define ITEMS(...) ARRAY_OF(ty_index_item, __VA_ARGS__)

static ty_tensor *matrix(void) { return counting(TY_DIMS(2, 3), TY_F32); }
static ty_tensor *block(void) { return counting(TY_DIMS(2, 3, 4), TY_F32); }

TEST(basic_items_give_a_view) {
    ty_tensor *x = block(), *part = ty_index(x, ITEMS(ty_at(-1), ty_ellipsis(), ty_new_axis(), ty_range(3, 0, -2)));
    expect_same(part, TENSOR(TY_F32, TY_DIMS(3, 1, 2), 15, 13, 19, 17, 23, 21));
    expect_ok(ty_zero_(part));
    expect_values(ty_index(x, ITEMS(ty_at(1), ty_at(0))), 12, 0, 14, 0);
    expect_same(ty_index(x, NULL, 0), x);
}

TEST(index_tensors_broadcast) {
    ty_tensor *rows = TENSOR(TY_I32, TY_DIMS(2, 1), 1, 0), *columns = VECTOR(TY_I8, -1, 0);
    expect_same(ty_index(matrix(), ITEMS(ty_by(rows), ty_by(columns))), TENSOR(TY_F32, TY_DIMS(2, 2), 5, 3, 2, 0));
    expect_same(ty_index(matrix(), ITEMS(ty_by(ty_int(1)))), F32(3, 4, 5));
    expect_shape(ty_index(matrix(), ITEMS(ty_by(ty_zeros(TY_DIMS(0), TY_I64)))), TY_DIMS(0, 3));
}

TEST(separated_index_tensors_go_in_front) {
    ty_index_item five = ty_by(ty_zeros(TY_DIMS(5), TY_I64));
    expect_shape(ty_index(block(), ITEMS(ty_whole(), five, five)), TY_DIMS(2, 5));
    expect_shape(ty_index(block(), ITEMS(ty_whole(), five, ty_new_axis(), five)), TY_DIMS(5, 2, 1));
    expect_shape(ty_index(block(), ITEMS(ty_whole(), ty_at(0), five)), TY_DIMS(2, 5));
    expect_shape(ty_index(block(), ITEMS(ty_at(0), ty_whole(), five)), TY_DIMS(5, 3));
    expect_values(ty_index(block(), ITEMS(ty_by(I64(1, 0)), ty_whole(), ty_by(I64(3, 1)))), 15, 19, 23, 1, 5, 9);
}

TEST(masks_index_as_many_axes_as_they_have) {
    ty_tensor *x = block(), *mask = TENSOR(TY_BOOL, TY_DIMS(2, 3), 0, 1, 0, 0, 0, 1);
    expect_values(ty_index(x, ITEMS(ty_by(mask), ty_range(0, 2, 1))), 4, 5, 20, 21);
    expect_values(ty_index(x, ITEMS(ty_by(mask), ty_by(I64(3, 0)))), 7, 20);
    expect_shape(ty_index(x, ITEMS(ty_by(ty_bool(true)))), TY_DIMS(1, 2, 3, 4));
    expect_shape(ty_index(x, ITEMS(ty_ellipsis(), ty_by(ty_bool(false)))), TY_DIMS(2, 3, 4, 0));
}

TEST(bad_items_are_named) {
    ty_tensor *x = matrix();
    expect_error(ty_index(x, ITEMS(ty_at(0), ty_at(0), ty_at(0))), TY_ERROR_INDEX, "index", "3 axes", "has 2");
    expect_error(ty_index(x, ITEMS(ty_ellipsis(), ty_ellipsis())), TY_ERROR_INDEX, "ellipses");
    expect_error(ty_index(x, ITEMS(ty_at(-3))), TY_ERROR_INDEX, "-3", "extent 2");
    expect_error(ty_index(x, ITEMS(ty_whole(), ty_by(I64(0, -4)))), TY_ERROR_INDEX, "-4", "3");
    expect_error(ty_index(x, ITEMS(ty_by(BOOLS(1, 0, 1)))), TY_ERROR_INDEX, "mask", "(3)", "(2)");
    expect_error(ty_index(x, ITEMS(ty_by(F32(0)))), TY_ERROR_DTYPE, "index", "f32");
    expect_error(ty_index(x, ITEMS(ty_by(I64(0, 0)), ty_by(I64(0, 0, 0)))), TY_ERROR_SHAPE, "(2)", "(3)");
    expect_error(ty_index(x, ITEMS(ty_by(NULL))), TY_ERROR_ARGUMENT, "NULL");
    expect_error(ty_index(x, ITEMS({0})), TY_ERROR_ARGUMENT, "ty_index_kind");
    expect_error(ty_index(ty_zeros(TY_DIMS(0), TY_F32), ITEMS(ty_by(I64(0)))), TY_ERROR_INDEX, "extent 0");
}

TEST(assignment_broadcasts_and_casts) {
    ty_tensor *x = matrix();
    expect_ok(ty_index_put_(x, ITEMS(ty_at(0), ty_range(1, TY_END, 1)), TENSOR(TY_I64, TY_DIMS(1, 2), 7, 8), false));
    expect_ok(ty_index_put_(x, ITEMS(ty_whole(), ty_by(I64(0))), ty_int(-1), false));
    expect_ok(ty_index_put_(x, ITEMS(ty_at(1)), F32(10), true));
    expect_values(x, -1, 7, 8, 9, 14, 15);
    expect_error(ty_index_put_(x, ITEMS(ty_by(I64(0))), F32(1, 2), false), TY_ERROR_SHAPE, "index_put_", "(2)",
                 "(1, 3)");
}

TEST(repeated_positions_take_the_last_value_or_all) {
    ty_tensor *x = F32(0, 0), *index = I64(1, 0, 1);
    expect_ok(ty_index_put_(x, ITEMS(ty_by(index)), F32(1, 2, 4), false));
    expect_values(x, 2, 4);
    expect_ok(ty_index_put_(x, ITEMS(ty_by(index)), F32(1, 2, 4), true));
    expect_values(x, 4, 9);
}

TEST(assignment_goes_through_views) {
    ty_tensor *x = matrix(), *view = ty_slice(ty_transpose(x, 0, 1), 0, 1, TY_END, 1);
    expect_ok(ty_index_put_(view, ITEMS(ty_by(I64(1, 0)), ty_by(I64(0, 1))), F32(-2, -4), false));
    expect_values(x, 0, 1, -2, 3, -4, 5);
}

TEST(assignment_under_a_mask) {
    ty_tensor *x = matrix();
    expect_ok(ty_index_put_(x, ITEMS(ty_by(ty_gt(x, ty_int(3)))), F32(40, 50), false));
    expect_ok(ty_index_put_(x, ITEMS(ty_by(BOOLS(1, 0))), ty_int(10), true));
    int64_t kernels = ty_stat(TY_STAT_KERNELS_RUN);
    expect_ok(ty_index_put_(x, ITEMS(ty_by(ty_lt(ty_exp(x), ty_int(100)))), ty_int(-1), false));
    assert_int_equal(ty_stat(TY_STAT_KERNELS_RUN), kernels);
    expect_values(x, 10, 11, 12, -1, 40, 50);
}

TEST(an_index_out_of_range_leaves_every_tensor_as_it_was) {
    ty_tensor *x = F32(1, 2, 3), *computed = ty_cumsum(I64(0, 1, 6), 0);
    expect_error(ty_index_put_(x, ITEMS(ty_by(computed)), ty_int(0), false), TY_ERROR_INDEX, "7", "3");
    expect_error(ty_scatter_add_(x, 0, computed, x), TY_ERROR_INDEX, "7", "3");
    expect_error(ty_index_copy_(x, 0, I64(0, -1), F32(0, 0)), TY_ERROR_INDEX, "index_copy_", "-1", "3");
    expect_error(ty_gather(x, 0, computed), TY_ERROR_INDEX, "gather", "7", "3");
    expect_values(x, 1, 2, 3);
}

TEST(gather_takes_an_index_that_may_be_smaller) {
    expect_values(ty_gather(matrix(), 1, TENSOR(TY_I64, TY_DIMS(1, 4), 2, 2, 0, 1)), 2, 2, 0, 1);
    expect_values(ty_gather(matrix(), 0, TENSOR(TY_U8, TY_DIMS(1, 2), 1, 0)), 3, 1);
    expect_same(ty_index_select(matrix(), -1, I64(2, 0)), TENSOR(TY_F32, TY_DIMS(2, 2), 2, 0, 5, 3));
    expect_error(ty_gather(matrix(), 1, I64(0)), TY_ERROR_SHAPE, "gather", "(1)", "(2, 3)");
    expect_error(ty_gather(matrix(), 1, ty_zeros(TY_DIMS(3, 1), TY_I64)), TY_ERROR_SHAPE, "gather", "(3, 1)");
    expect_error(ty_index_select(matrix(), 0, ty_zeros(TY_DIMS(1, 1), TY_I64)), TY_ERROR_SHAPE, "one axis");
}

TEST(gather_does_not_compute_the_table) {
    ty_tensor *table = ty_reshape(ty_arange(0, 0x1p40, 1, TY_I64), TY_DIMS(-1, 2));
    expect_same(ty_index(table, ITEMS(ty_by(I64(-1)), ty_whole())),
                TENSOR(TY_I64, TY_DIMS(1, 2), 0x1p40 - 2, 0x1p40 - 1));
}

TEST(scatter_and_its_kin) {
    ty_tensor *x = matrix(), *index = TENSOR(TY_I64, TY_DIMS(1, 2), 2, 2), *source = ty_mul(matrix(), ty_int(10));
    expect_values(ty_scatter(x, 1, index, source), 0, 1, 10, 3, 4, 5);
    expect_values(ty_scatter_add(x, 1, index, ty_int(7)), 0, 1, 16, 3, 4, 5);
    expect_values(ty_index_copy(x, 0, I64(1, 0), source), 30, 40, 50, 0, 10, 20);
    expect_values(ty_index_add(x, 1, I64(0, 0, 1), source), 10, 21, 2, 73, 54, 5);
    expect_ok(ty_scatter_(x, 1, index, ty_int(9)));
    expect_ok(ty_index_add_(ty_select(x, 0, 1), 0, I64(2), F32(1)));
    expect_values(x, 0, 1, 9, 3, 4, 6);
    expect_error(ty_scatter(x, 1, index, ty_cast(x, TY_F64)), TY_ERROR_DTYPE, "scatter", "f64", "f32");
    expect_error(ty_index_add(x, 0, I64(0), x), TY_ERROR_SHAPE, "index_add", "(2, 3)", "(1, 3)");
}

TEST(an_indexed_write_to_a_view_copies_nothing) {
    expect_ok(ty_set_threads(1)); /* the interpreter has a workspace for each */
    ty_tensor *x = counting(TY_DIMS(250000, 4), TY_F32), *view = ty_transpose(ty_slice(x, 1, 1, 3, 1), 0, 1);
    ty_reset_peak();
    int64_t live = ty_stat(TY_STAT_BYTES_LIVE);
    expect_ok(ty_index_add_(view, 1, I64(1, 1), TENSOR(TY_F32, TY_DIMS(2, 2), 10, 20, 30, 40)));
    expect_ok(ty_scatter_(view, 0, TENSOR(TY_I64, TY_DIMS(1, 1), 1), TENSOR(TY_F32, TY_DIMS(1, 2), -1, -2)));
    expect_ok(ty_index_put_(view, ITEMS(ty_by(I64(0)), ty_by(I64(0))), ty_int(-3), false));
    expect_ok(ty_eval(&x, 1));
    assert_in_range(ty_stat(TY_STAT_BYTES_PEAK) - live, 0, 250000);
    expect_ok(ty_set_threads(0));
    expect_values(ty_narrow(x, 0, 0, 2), 0, -3, -1, 3, 4, 35, 76, 7);
}

TEST(one_hot) {
    expect_same(ty_one_hot(I64(2, 0), -1), TENSOR(TY_I64, TY_DIMS(2, 3), 0, 0, 1, 1, 0, 0));
    expect_shape(ty_one_hot(ty_int(1), 4), TY_DIMS(4));
    expect_error(ty_one_hot(I64(4), 4), TY_ERROR_INDEX, "one_hot", "4");
    expect_error(ty_one_hot(I64(0), 0), TY_ERROR_ARGUMENT, "one_hot", "0 classes");
}

TEST(masked_ops) {
    ty_tensor *x = matrix(), *mask = BOOLS(1, 0, 1);
    expect_values(ty_masked_fill(x, mask, ty_float(-INFINITY)), -INFINITY, 1, -INFINITY, -INFINITY, 4, -INFINITY);
    expect_same(ty_masked_select(x, mask), F32(0, 2, 3, 5));
    expect_ok(ty_masked_fill_(x, mask, ty_int(0)));
    expect_same(ty_nonzero(x), TENSOR(TY_I64, TY_DIMS(2, 2), 0, 1, 1, 1));
    expect_shape(ty_nonzero(ty_zeros_like(x)), TY_DIMS(0, 2));
    expect_shape(ty_nonzero(ty_ones(TY_SCALAR, TY_F32)), TY_DIMS(1, 0));
    expect_error(ty_masked_fill(x, x, ty_int(0)), TY_ERROR_DTYPE, "masked_fill", "f32", "bool");
    expect_error(ty_masked_fill(VECTOR(TY_F16, 1), BOOLS(1), ty_float(-1e9)), TY_ERROR_ARGUMENT, "-1000000000", "f16");
}
