/* Uncompiled code must not need a plan, or leave a size in the table, for each new offset or length. */
#include "lazy/sym.h"
#include "support.h"

TEST(an_expression_goes_with_its_last_owner) {
    sym n = sym_symbol(0, 0, 77), kept = sym_add(n, 1);
    int32_t before = sym_live();
    sym_owner first = {0}, second = {0};
    sym_use_owner(&first);
    sym shared = sym_add(n, 2), adopted = sym_add(n, 3);
    assert_true(sym_add(n, 1) == kept && sym_add(n, 4) != SYM_INVALID);
    sym_use_owner(&second);
    assert_true(sym_add(n, 2) == shared);
    sym_use_owner(NULL);
    assert_true(sym_add(n, 3) == adopted);
    sym_owner_free(&first);
    assert_int_equal(sym_live(), before + 2);
    assert_int_equal(sym_evaluate(shared, &(int64_t){5}), 7);
    sym_owner_free(&second);
    assert_int_equal(sym_live(), before + 1);
    assert_int_equal(sym_evaluate(adopted, &(int64_t){5}), 8);
}

TEST(an_expression_keeps_its_operands) {
    int32_t before = sym_live();
    sym_owner first = {0}, second = {0};
    sym_use_owner(&first);
    sym half = sym_floor_div(sym_add(sym_symbol(0, 0, 79), 1), 2);
    sym_use_owner(&second);
    sym square = sym_mul(half, half);
    sym_use_owner(NULL);
    sym_owner_free(&first);
    assert_int_equal(sym_evaluate(square, &(int64_t){5}), 9);
    sym_owner_free(&second);
    assert_int_equal(sym_live(), before);
}

TEST(a_size_prints_alike_whichever_symbol_came_first) {
    for (int first = 0; first < 2; first++) {
        sym symbols[2];
        for (int i = 0; i < 2; i++) symbols[i ^ first] = sym_symbol(i ^ first, 0, 81 + first);
        text printed = {0};
        sym_print(&printed, sym_add(sym_mul(sym_add(symbols[0], 1), sym_add(symbols[1], 1)), 4));
        assert_string_equal(printed.bytes, "n0*n1 + n1 + n0 + 5");
        text_free(&printed);
    }
}

static ty_status sum_past(ty_tensor *const *in, ty_tensor **out, void *start) {
    out[0] = ty_sum(ty_slice(ty_cumsum(in[0], 0), 0, *(int64_t *)start, -1, 1), TY_ALL, false);
    return TY_OK;
}

TEST(sizes_leave_the_table_with_their_functions) {
    ty_tensor *x = ty_add(ty_mul(counting(TY_DIMS(30), TY_F32), ty_float(0)), ty_float(1)), *sum;
    expect_ok(x);
    int32_t before = sym_live();
    for (int64_t start = 0; start < 20; start++) {
        ty_function *f = ty_compile(sum_past, &start, 1, 1, NULL);
        expect_ok(ty_function_dynamic(f, 0, 0, "n", 100 + start));
        expect_ok(ty_call(f, &x, 1, &sum, 1));
        ty_function_free(f);
        assert_true(item_of(sum) == (double)(29 * 30 - start * (start + 1)) / 2);
        assert_int_equal(sym_live(), before);
    }
}

TEST(owners_may_make_more_expressions_than_the_table_holds) {
    sym n = sym_symbol(0, 0, 78), kept = sym_mul(n, 3);
    for (int64_t round = 0; round < 1100; round++) {
        sym_owner owner = {0};
        sym_use_owner(&owner);
        for (int64_t i = 1000 * round + 1; i <= 1000 * (round + 1); i++)
            assert_int_equal(sym_evaluate(sym_add(n, i), &(int64_t){5}), i + 5);
        sym_use_owner(NULL);
        sym_owner_free(&owner);
    }
    assert_true(sym_mul(n, 3) == kept);
}

static ty_tensor *doubled_tail(ty_tensor *data) { return ty_mul(ty_slice(data, 0, 1, TY_END, 1), ty_float(2)); }

TEST(a_moving_index_into_a_computed_value_keeps_its_plan) {
    ty_tensor *data = counting(TY_DIMS(301, 40), TY_F32);
    int64_t before = ty_stat(TY_STAT_PLANS_BUILT);
    for (int64_t i = 0; i < 300; i++) {
        ty_scope scope = ty_scope_open();
        assert_true(item_of(ty_select(ty_select(doubled_tail(data), 0, i), 0, 3)) == (double)(80 * (i + 1) + 6));
        assert_true(values_of(ty_select(doubled_tail(data), 0, i)) != NULL);
        ty_scope_close(scope);
    }
    assert_in_range(ty_stat(TY_STAT_PLANS_BUILT) - before, 2, 6);
}

TEST(sizes_leave_the_table_with_their_plans) {
    ty_tensor *data = counting(TY_DIMS(3001, 2), TY_F32);
    int32_t settled = 0;
    for (int64_t i = 0; i < 2000; i++) {
        ty_scope scope = ty_scope_open();
        if (i == 1000) settled = sym_live();
        ty_tensor *part = ty_narrow(doubled_tail(data), 0, i, 1000);
        assert_true(item_of(ty_amin(part, TY_ALL, false)) == (double)(4 * (i + 1)));
        ty_scope_close(scope);
    }
    assert_in_range(sym_live(), 0, settled);
}

TEST(an_unrolled_loop_stops_compiling_after_a_few_lengths) {
    ty_tensor *weights = noise(TY_DIMS(24, 24), TY_F32, 1);
    int64_t settled = 0;
    for (int64_t length = 21; length < 30; length++) {
        if (length == 25) settled = ty_stat(TY_STAT_KERNELS_COMPILED);
        ty_tensor *x = ty_matmul(noise(TY_DIMS(length, 8, 24), TY_F32, 2), weights), *hidden = ty_select(x, 0, 0);
        for (int64_t i = 1; i < length; i++) hidden = ty_tanh(ty_add(ty_matmul(hidden, weights), ty_select(x, 0, i)));
        expect_ok(hidden);
    }
    assert_int_equal(ty_stat(TY_STAT_KERNELS_COMPILED), settled);
}
