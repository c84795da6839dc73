#include "support.h"

#include <string.h>

static ty_tensor *empty_log(void) { return ty_growable(TY_DIMS(1, 2), 0, TY_F32, NULL); }

TEST(a_growable_starts_empty_and_doubles) {
    ty_tensor *g = empty_log();
    expect_shape(g, TY_DIMS(0, 2));
    expect_values(ty_sum(g, TY_DIMS(0), false), 0, 0);
    for (int i = 0; i < 3; i++) expect_ok(ty_push(g, F32(i, -i)));
    expect_values(g, 0, 0, 1, -1, 2, -2);
    assert_int_equal(ty_capacity(g), 4);
    char printed[200];
    expect_ok(ty_format(g, printed, sizeof printed, NULL));
    assert_true(strstr(printed, "length") && strstr(printed, "capacity"));
}

TEST(any_axis_may_grow) {
    ty_tensor *g = ty_growable(TY_DIMS(2, 0, 2), -2, TY_I32, NULL);
    expect_ok(ty_push(g, counting(TY_DIMS(2, 2, 2), TY_F32)));
    expect_ok(ty_push(g, TENSOR(TY_F64, TY_DIMS(2, 2), 8.5, 9, 10, 11)));
    expect_shape(g, TY_DIMS(2, 3, 2));
    expect_values(g, 0, 1, 2, 3, 8, 9, 4, 5, 6, 7, 10, 11);
}

TEST(first_rows_come_from_the_options) {
    ty_growable_options options = ty_growable_defaults();
    options.length = 3;
    options.fill = 7;
    ty_tensor *g = ty_growable(TY_DIMS(1), 0, TY_U8, &options);
    expect_ok(ty_push(g, ty_int(1)));
    expect_values(g, 7, 7, 7, 1);
    options = ty_growable_defaults();
    options.rows = F32(4, 5);
    expect_values(ty_growable(TY_DIMS(8), 0, TY_F32, &options), 4, 5);
}

TEST(a_view_keeps_its_length_and_aliases_after_growth) {
    ty_tensor *g = empty_log();
    expect_ok(ty_push(g, F32(1, 2)));
    ty_tensor *column = ty_select(g, 1, 1), *before = ty_exp(ty_mul(g, ty_float(0)));
    for (int i = 0; i < 40; i++) expect_ok(ty_push(g, F32(3, 4)));
    expect_ok(ty_fill_(column, ty_float(9)));
    expect_values(column, 9);
    expect_values(ty_narrow(g, 0, 0, 2), 1, 9, 3, 4);
    expect_values(before, 1, 1);
}

TEST(rows_pushed_after_truncating_spare_earlier_readers) {
    ty_tensor *g = empty_log();
    expect_ok(ty_push(g, counting(TY_DIMS(20, 2), TY_F32)));
    ty_tensor *before = ty_sum(g, TY_ALL, false), *copy = ty_clone(g);
    expect_ok(copy);
    expect_ok(ty_truncate(g, 1));
    expect_ok(ty_push(g, F32(100, 200)));
    expect_ok(ty_push(g, ty_select(g, 0, 0)));
    expect_values(g, 0, 1, 100, 200, 0, 1);
    expect_values(before, 780);
    expect_values(ty_select(copy, 0, 1), 2, 3);
    assert_int_equal(ty_capacity(g), 20);
}

TEST(reserving_keeps_the_rows) {
    ty_tensor *g = empty_log();
    expect_ok(ty_push(g, F32(1, 2)));
    expect_ok(ty_mul_(g, ty_float(3)));
    expect_ok(ty_reserve(g, 100));
    expect_ok(ty_reserve(g, 10));
    assert_int_equal(ty_capacity(g), 100);
    expect_values(g, 3, 6);
}

TEST(gradients_flow_through_pushes) {
    ty_tensor *x = ty_parameter(F32(1, 2)), *g = empty_log();
    for (int i = 1; i <= 5; i++) expect_ok(ty_push(g, i == 3 ? F32(9, 9) : ty_mul(x, ty_float(i))));
    expect_ok(ty_backward(ty_sum(g, TY_ALL, false)));
    expect_values(ty_grad(x), 12, 12);
}

TEST(a_bad_request_changes_nothing) {
    ty_tensor *g = empty_log();
    expect_ok(ty_push(g, F32(1, 2)));
    expect_error(ty_push(g, F32(1, 2, 3)), TY_ERROR_SHAPE, "push", "(3)", "(1, 2)");
    expect_error(ty_push(g, ty_gather(F32(1, 2), 0, ty_cast(ty_exp(F32(0, 2)), TY_I64))), TY_ERROR_INDEX, "7");
    expect_error(ty_push(F32(1), F32(1)), TY_ERROR_ARGUMENT, "not growable");
    expect_error(ty_truncate(g, 2), TY_ERROR_INDEX, "truncate", "2", "1");
    expect_error(ty_reserve(g, INT64_C(1) << 45), TY_ERROR_MEMORY, "reserve");
    expect_error(ty_growable(TY_DIMS(2), 1, TY_F32, NULL), TY_ERROR_INDEX, "axis 1");
    expect_values(g, 1, 2);
}

TEST(rows_with_a_bad_index_do_not_even_make_room) {
    ty_tensor *g = ty_growable(TY_DIMS(1), 0, TY_F32, NULL), *index = ty_cumsum(ty_ones(TY_DIMS(20), TY_I64), 0);
    expect_error(ty_push(g, ty_index_select(ty_parameter(F32(1, 2)), 0, index)), TY_ERROR_INDEX, "index 2");
    assert_int_equal(ty_capacity(g), 1);
}

TEST(reducing_after_each_push_compiles_few_kernels_and_copies_nothing) {
    ty_tensor *g = ty_growable(TY_DIMS(1, 3), 0, TY_F32, NULL), *row = F32(1, 2, 3);
    int64_t compiled = ty_stat(TY_STAT_KERNELS_COMPILED), live = ty_stat(TY_STAT_BYTES_LIVE);
    for (int i = 1; i <= 1000; i++) {
        expect_ok(ty_push(g, row));
        ty_tensor *squares = ty_square(g); /* a stale reader from here on */
        ty_scope scope = ty_scope_open();
        expect_values(ty_sum(squares, TY_DIMS(0), false), i, 4 * i, 9 * i);
        ty_scope_close(scope);
    }
    assert_in_range(ty_stat(TY_STAT_KERNELS_COMPILED) - compiled, 1, 12);
    assert_in_range(ty_stat(TY_STAT_BYTES_LIVE) - live, 0, 4 * 1000 * 3 * sizeof(float));
}
