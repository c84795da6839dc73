/* An op's result does not depend on how its operand is held: in which dtype, in what layout, or in a growable. */
#include "support.h"

#define ITEMS(...) ARRAY_OF(ty_index_item, __VA_ARGS__)

static ty_tensor *plain(ty_dtype dtype) { return TENSOR(dtype, TY_DIMS(2, 3), 3, 0, 5, 1, 4, 1); }

/* One op of each family, on values that every dtype but bool holds exactly, and then writes to x. */
static ty_tensor *outcome(ty_tensor *x) {
    ty_tensor *sorted[2];
    expect_ok(ty_sort(x, 1, true, sorted));
    ty_tensor *results[] = {ty_remainder(ty_mul(x, x), ty_int(7)),
                            ty_where(ty_gt(x, ty_int(2)), ty_floor_divide(x, ty_int(2)), ty_clamp(x, ty_int(1), NULL)),
                            ty_amax(x, TY_DIMS(0), false),
                            ty_cumsum(x, 1),
                            sorted[0],
                            ty_matmul(x, ty_transpose(x, 0, 1)),
                            ty_pad(ty_flip(x, TY_DIMS(1)), TY_DIMS(1, 0), TY_PAD_CONSTANT, ty_int(9)),
                            ty_index(x, ITEMS(ty_by(ty_ne(x, ty_int(1))))),
                            x};
    expect_ok(ty_index_put_(x, ITEMS(ty_whole(), ty_by(I64(-1, 2))), ty_int(2), true));
    expect_ok(ty_add_(ty_select(x, 0, 1), ty_select(x, 0, 0)));
    for (size_t i = 0; i < LENGTH_OF(results); i++) results[i] = ty_cast(ty_flatten(results[i], 0, -1), TY_F32);
    return ty_cat(results, LENGTH_OF(results), 0);
}

static void expect_usual_outcome(ty_tensor *x) {
    expect_values(outcome(x), 2, 0, 4, 1, 2, 1, 1, 1, 2, 1, 2, 1, 3, 4, 5, 3, 3, 8, 1, 5, 6, 5, 3, 0, 4, 1, 1, 34, 8, 8,
                  18, 9, 5, 0, 3, 9, 1, 4, 1, 3, 0, 5, 4, 3, 0, 9, 4, 4, 14);
}

TEST(every_numeric_dtype) {
    for (int dtype = TY_I8; dtype <= TY_F64; dtype++) expect_usual_outcome(plain((ty_dtype)dtype));
}

TEST(a_view_with_any_strides) {
    ty_tensor *storage = ty_zeros(TY_DIMS(7, 3), TY_F32);
    ty_tensor *view = ty_transpose(ty_index(storage, ITEMS(ty_range(5, 0, -2), ty_range(1, 3, 1))), 0, 1);
    expect_ok(ty_copy_(view, plain(TY_F32)));
    expect_usual_outcome(view);
    expect_values(ty_sum(storage, TY_DIMS(0), false), 0, 12, 22);
}

TEST(a_growable_along_either_axis) {
    for (int axis = 0; axis < 2; axis++) {
        ty_tensor *rows = plain(TY_F32),
                  *growable = ty_growable(axis ? TY_DIMS(2, 1) : TY_DIMS(5, 3), axis, TY_F32, NULL);
        for (int64_t i = 0; i < ty_extent(rows, axis); i++) expect_ok(ty_push(growable, ty_select(rows, axis, i)));
        expect_usual_outcome(growable);
    }
}

TEST(the_callers_memory) {
    require_host_memory();
    float by_column[] = {3, 1, 0, 4, 5, 1};
    ty_wrap_options options = ty_wrap_defaults();
    options.strides = TY_DIMS(1, 2);
    ty_scope scope = ty_scope_open();
    expect_usual_outcome(ty_wrap_data(by_column, sizeof by_column, TY_DIMS(2, 3), TY_F32, NULL, NULL, &options));
    ty_scope_close(scope);
    assert_memory_equal(by_column, ((float[]){3, 4, 0, 4, 9, 14}), sizeof by_column);
}
