/* Views, and the ops that rearrange elements into a copy. */
#include "support.h"

#define LIST(...) ARRAY_OF(ty_tensor *, __VA_ARGS__)

static ty_tensor *six(void) { return counting(TY_DIMS(6), TY_F32); }
static ty_tensor *matrix(void) { return counting(TY_DIMS(2, 3), TY_F32); }

/* Whether zeroing the result changes x. */
static bool shares_storage(ty_tensor *result, ty_tensor *x) {
    ty_tensor *before = ty_clone(x);
    expect_ok(ty_zero_(result));
    bool changed = item_of(ty_any(ty_ne(x, before), TY_ALL, false)) != 0;
    expect_ok(ty_copy_(x, before));
    return changed;
}

TEST(reshape_copies_only_where_it_must) {
    ty_tensor *x = matrix(), *transposed = ty_transpose(x, 0, 1);
    expect_shape(ty_reshape(x, TY_DIMS(-1, 2)), TY_DIMS(3, 2));
    expect_values(ty_flatten(transposed, 0, -1), 0, 3, 1, 4, 2, 5);
    assert_true(shares_storage(ty_reshape(x, TY_DIMS(6)), x));
    assert_true(shares_storage(ty_reshape_as(transposed, ty_zeros(TY_DIMS(3, 1, 2), TY_I8)), x));
    assert_false(shares_storage(ty_reshape(transposed, TY_DIMS(6)), x));
    expect_error(ty_view(transposed, TY_DIMS(6)), TY_ERROR_SHAPE, "view", "(3, 2)", "(1, 3)", "(6)");
}

TEST(copies_have_storage_of_their_own) {
    ty_tensor *x = matrix();
    assert_false(shares_storage(ty_clone(x), x));
    assert_false(shares_storage(ty_flip(x, TY_SCALAR), x));
    assert_false(shares_storage(ty_cat(LIST(x), 0), x));
    assert_false(shares_storage(ty_contiguous(ty_transpose(x, 0, 1)), x));
    assert_true(shares_storage(ty_contiguous(x), x));
    assert_true(shares_storage(ty_cast(x, TY_F32), x));
}

TEST(reshape_checks_the_count) {
    expect_error(ty_reshape(six(), TY_DIMS(4, -1)), TY_ERROR_SHAPE, "reshape", "(6)", "(4, -1)");
    expect_error(ty_reshape(six(), TY_DIMS(-1, -1)), TY_ERROR_SHAPE, "only one -1");
    expect_error(ty_reshape(six(), TY_DIMS(-2, -3)), TY_ERROR_SHAPE, "negative");
    expect_error(ty_view(six(), TY_DIMS(INT64_MAX, 2)), TY_ERROR_SHAPE, "view", "overflows");
    expect_error(ty_reshape(ty_zeros(TY_DIMS(0), TY_F32), TY_DIMS(0, -1)), TY_ERROR_SHAPE, "any extent");
    expect_error(ty_reshape_as(six(), F32(1)), TY_ERROR_SHAPE, "reshape_as", "(6)", "(1)");
}

TEST(axes_come_and_go) {
    ty_tensor *x = ty_zeros(TY_DIMS(1, 4, 1, 3), TY_F32);
    expect_shape(ty_squeeze(x, TY_ALL), TY_DIMS(4, 3));
    expect_shape(ty_squeeze(x, TY_DIMS(1, 2)), TY_DIMS(1, 4, 3));
    expect_shape(ty_unsqueeze(x, -1), TY_DIMS(1, 4, 1, 3, 1));
    expect_shape(ty_flatten(x, 1, 3), TY_DIMS(1, 12));
    expect_shape(ty_flatten(ty_zeros(TY_SCALAR, TY_F32), 0, -1), TY_DIMS(1));
    expect_shape(ty_unflatten(x, 1, TY_DIMS(2, -1)), TY_DIMS(1, 2, 2, 1, 3));
    expect_error(ty_unsqueeze(x, 5), TY_ERROR_INDEX, "unsqueeze", "axis 5");
    expect_error(ty_flatten(x, 2, 1), TY_ERROR_ARGUMENT, "flatten", "after");
}

TEST(axes_are_reordered) {
    ty_tensor *x = counting(TY_DIMS(2, 1, 3), TY_F32), *expected = TENSOR(TY_F32, TY_DIMS(3, 2, 1), 0, 3, 1, 4, 2, 5);
    expect_same(ty_permute(x, TY_DIMS(-1, 0, 1)), expected);
    expect_same(ty_movedim(x, 2, 0), expected);
    expect_error(ty_permute(x, TY_DIMS(0, 1)), TY_ERROR_ARGUMENT, "permute", "(0, 1)", "3 axes");
    expect_error(ty_permute(x, TY_DIMS(0, 1, 1)), TY_ERROR_ARGUMENT, "more than once");
}

TEST(expand_repeats_without_copying) {
    ty_tensor *wide = ty_expand(TENSOR(TY_F32, TY_DIMS(2, 1), 1, 2), TY_DIMS(1, -1, 2));
    expect_same(wide, TENSOR(TY_F32, TY_DIMS(1, 2, 2), 1, 1, 2, 2));
    assert_int_equal(ty_strides(wide).at[2], 0);
    expect_shape(ty_expand_as(F32(1), matrix()), TY_DIMS(2, 3));
    expect_error(ty_expand(six(), TY_DIMS(12)), TY_ERROR_SHAPE, "expand", "(6)", "(12)");
    expect_error(ty_expand(six(), TY_DIMS(-1, 6)), TY_ERROR_SHAPE, "expand", "-1");
}

/* Python's rule, written the way its documentation gives it. */
static int64_t python_bound(int64_t position, int64_t extent, int64_t step) {
    if (position < 0) position += extent;
    int64_t low = step < 0 ? -1 : 0, high = step < 0 ? extent - 1 : extent;
    return position < low ? low : position > high ? high : position;
}

TEST(slices_follow_python) {
    const int64_t positions[] = {INT64_MIN, -6, -5, -4, -1, 0, 1, 3, 4, 5, TY_END}, steps[] = {1, 3, 9, -1, -2, -9};
    ty_tensor *x = counting(TY_DIMS(4), TY_F32);
    for (size_t i = 0; i < LENGTH_OF(positions) * LENGTH_OF(positions) * LENGTH_OF(steps); i++) {
        int64_t step = steps[i % LENGTH_OF(steps)], start = positions[i / LENGTH_OF(steps) % LENGTH_OF(positions)];
        int64_t stop = positions[i / LENGTH_OF(steps) / LENGTH_OF(positions)], count = 0;
        int64_t first = python_bound(start, 4, step),
                end = stop == TY_END && step < 0 ? -1 : python_bound(stop, 4, step);
        for (int64_t at = first; step > 0 ? at < end : at > end; at += step) count++;
        ty_tensor *slice = ty_slice(x, 0, start, stop, step);
        assert_int_equal(ty_numel(slice), count);
        if (count > 0) assert_int_equal(ty_storage_offset(slice), first);
        if (count > 1) assert_int_equal(ty_strides(slice).at[0], step);
    }
    expect_values(ty_slice(x, 0, TY_END, TY_END, -1), 3, 2, 1, 0);
    expect_values(ty_slice(x, 0, 2, TY_END, INT64_MIN), 2);
    expect_error(ty_slice(x, 0, 0, 1, 0), TY_ERROR_ARGUMENT, "slice", "zero");
    expect_error(ty_slice(ty_float(1), 0, 0, 1, 1), TY_ERROR_INDEX, "slice", "rank 0");
}

TEST(a_view_leads_back_to_its_storage) {
    ty_tensor *x = ty_parameter(matrix()), *column = ty_select(x, 1, 2), *whole = ty_storage(column);
    expect_same(whole, matrix());
    assert_false(ty_requires_grad(whole));
    assert_int_equal(ty_storage_id(column), ty_storage_id(x));
    assert_int_not_equal(ty_storage_id(ty_clone(x)), ty_storage_id(x));
    assert_int_equal(ty_fill_(whole, ty_float(7)), TY_OK);
    expect_values(column, 7, 7);
    assert_int_equal(ty_storage_id(NULL), 0);
    expect_error(ty_storage(NULL), TY_ERROR_ARGUMENT, "storage", "NULL");
}

TEST(select_and_narrow_stay_within_the_axis) {
    expect_same(ty_select(matrix(), 1, -1), F32(2, 5));
    expect_values(ty_narrow(six(), 0, -3, 2), 3, 4);
    expect_values(ty_narrow_at(six(), 0, ty_sum(I64(1, 1), TY_ALL, false), ty_int(3)), 2, 3, 4);
    expect_error(ty_select(matrix(), 1, 3), TY_ERROR_INDEX, "select", "index 3", "extent 3");
    expect_error(ty_narrow(six(), 0, 4, 3), TY_ERROR_INDEX, "narrow", "start 4", "length 3", "extent 6");
    expect_error(ty_narrow_at(six(), 0, ty_int(-1), ty_int(1)), TY_ERROR_INDEX, "narrow_at", "-1");
    expect_error(ty_narrow_at(six(), 0, ty_float(1), ty_int(1)), TY_ERROR_DTYPE, "narrow_at");
}

TEST(splits_are_views) {
    ty_tensor *x = six(), *parts[3];
    expect_ok(ty_split(x, 4, 0, parts, 2));
    expect_values(parts[1], 4, 5);
    assert_true(shares_storage(parts[1], x));
    expect_ok(ty_split_with_sizes(x, (int64_t[]){1, 0, 5}, -1, parts, 3));
    expect_values(parts[2], 1, 2, 3, 4, 5);
    expect_ok(ty_unbind(matrix(), 1, parts, 3));
    expect_same(parts[1], F32(1, 4));
}

TEST(a_bad_split_fills_every_part_with_its_error) {
    ty_tensor *parts[3];
    expect_error(ty_split(six(), 4, 0, parts, 3), TY_ERROR_ARGUMENT, "split", "2 parts", "3");
    expect_error(parts[2], TY_ERROR_ARGUMENT, "split");
    expect_error(ty_split(six(), 0, 0, parts, 3), TY_ERROR_ARGUMENT, "positive");
    expect_error(ty_split_with_sizes(six(), (int64_t[]){7, -1}, 0, parts, 2), TY_ERROR_SHAPE, "extent 6");
}

TEST(diagonals_windows_and_strides) {
    expect_values(ty_diagonal(matrix(), 1, 0, 1), 1, 5);
    expect_values(ty_diagonal(matrix(), -1, 0, 1), 3);
    expect_shape(ty_diagonal(matrix(), 9, 0, 1), TY_DIMS(0));
    expect_same(ty_unfold(six(), 0, 3, 2), TENSOR(TY_F32, TY_DIMS(2, 3), 0, 1, 2, 2, 3, 4));
    expect_values(ty_as_strided(ty_narrow(six(), 0, 5, 1), TY_DIMS(2, 2), TY_DIMS(-1, 2), 1), 1, 3, 0, 2);
    expect_error(ty_unfold(six(), 0, 7, 1), TY_ERROR_INDEX, "unfold", "7", "6");
    expect_error(ty_as_strided(six(), TY_DIMS(3), TY_DIMS(3), 0), TY_ERROR_INDEX, "as_strided", "0 to 6", "has 6");
    expect_error(ty_as_strided(six(), TY_DIMS(3), TY_DIMS(INT64_MAX), 0), TY_ERROR_SHAPE, "overflows");
}

TEST(flip_roll_and_repeat) {
    expect_values(ty_flip(matrix(), TY_DIMS(1)), 2, 1, 0, 5, 4, 3);
    expect_values(ty_roll(matrix(), TY_DIMS(-4, 1), TY_DIMS(1, 0)), 4, 5, 3, 1, 2, 0);
    expect_values(ty_roll(matrix(), TY_DIMS(1), TY_ALL), 5, 0, 1, 2, 3, 4);
    expect_same(ty_repeat(F32(1, 2), TY_DIMS(2, 2)), TENSOR(TY_F32, TY_DIMS(2, 4), 1, 2, 1, 2, 1, 2, 1, 2));
    expect_values(ty_repeat_interleave(matrix(), 2, 0), 0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5);
    expect_error(ty_roll(matrix(), TY_DIMS(1, 2), TY_DIMS(0)), TY_ERROR_ARGUMENT, "roll", "(1, 2)");
    expect_error(ty_repeat(matrix(), TY_DIMS(2)), TY_ERROR_SHAPE, "repeat", "2 axes");
}

TEST(pad_has_four_modes) {
    ty_tensor *x = F32(1, 2, 3);
    expect_values(ty_pad(x, TY_DIMS(2, -1), TY_PAD_CONSTANT, ty_int(9)), 9, 9, 1, 2);
    expect_values(ty_pad(x, TY_DIMS(2, 1), TY_PAD_REFLECT, NULL), 3, 2, 1, 2, 3, 2);
    expect_values(ty_pad(x, TY_DIMS(2, 1), TY_PAD_REPLICATE, NULL), 1, 1, 1, 2, 3, 3);
    expect_values(ty_pad(x, TY_DIMS(2, 1), TY_PAD_CIRCULAR, NULL), 2, 3, 1, 2, 3, 1);
    expect_shape(ty_pad(matrix(), TY_DIMS(1, 0, 0, 3), TY_PAD_CONSTANT, NULL), TY_DIMS(5, 4));
    expect_error(ty_pad(x, TY_DIMS(3, 0), TY_PAD_REFLECT, NULL), TY_ERROR_SHAPE, "pad", "at least 4");
    expect_error(ty_pad(x, TY_DIMS(-4, 2), TY_PAD_CONSTANT, NULL), TY_ERROR_SHAPE, "pad", "(-4, 2)", "at least 4");
    expect_error(ty_pad(x, TY_DIMS(1), TY_PAD_CONSTANT, NULL), TY_ERROR_ARGUMENT, "pad", "pair");
}

static ty_tensor *zero_in_front(ty_tensor *x) { return ty_pad(x, TY_DIMS(1, 0), TY_PAD_CONSTANT, NULL); }

TEST(padding_does_not_move_through_arithmetic) {
    ty_tensor *x = F32(1, 2), *ratios = ty_expand(ty_div(x, F32(4)), TY_DIMS(2, 2));
    expect_near(zero_in_front(ty_exp(x)), 1e-6, 0, exp(1), exp(2));
    expect_near(ty_exp(zero_in_front(x)), 1e-6, 1, exp(1), exp(2));
    expect_values(ty_reshape(zero_in_front(ratios), TY_DIMS(6)), 0, 0.25, 0.5, 0, 0.25, 0.5);
    expect_values(ty_amax(zero_in_front(ty_neg(x)), TY_ALL, false), 0);
}

TEST(cat_and_stack_promote) {
    ty_tensor *column = TENSOR(TY_F64, TY_DIMS(2, 1), 8, 9), *nothing = ty_zeros(TY_DIMS(0), TY_F32);
    expect_same(ty_cat(LIST(nothing, matrix(), column), -1), TENSOR(TY_F64, TY_DIMS(2, 4), 0, 1, 2, 8, 3, 4, 5, 9));
    expect_same(ty_stack(LIST(I64(1, 2), F32(3, 4)), 1), TENSOR(TY_F32, TY_DIMS(2, 2), 1, 3, 2, 4));
    expect_same(ty_stack(LIST(ty_float(1), ty_int(2)), 0), F32(1, 2));
    expect_error(ty_cat(LIST(matrix(), column), 0), TY_ERROR_SHAPE, "cat", "(2, 3)", "tensor 1", "(2, 1)");
    expect_error(ty_stack(LIST(F32(1), F32(1, 2)), 0), TY_ERROR_SHAPE, "stack", "(1)", "(2)");
    expect_error(ty_cat(NULL, 0, 0), TY_ERROR_ARGUMENT, "cat", "at least one");
}

TEST(cat_takes_thousands_of_tensors) {
    enum { COUNT = 5000 };
    static ty_tensor *parts[COUNT];
    for (int i = 0; i < COUNT; i++) parts[i] = F32(i);
    expect_same(ty_cat(parts, COUNT, 0), counting(TY_DIMS(COUNT), TY_F32));
}

TEST(triangles_select_rather_than_multiply) {
    ty_tensor *x = TENSOR(TY_F32, TY_DIMS(2, 3), 1, NAN, INFINITY, 4, 5, NAN);
    expect_values(ty_tril(x, 0), 1, 0, 0, 4, 5, 0);
    expect_values(ty_triu(x, 2), 0, 0, INFINITY, 0, 0, 0);
    expect_error(ty_tril(six(), 0), TY_ERROR_SHAPE, "tril", "(6)");
}
