/* Sizes as values: their arithmetic, the conditions of a trace, and what a handle refuses. */
#include "support.h"

static int traces;

#define BODY(name, ...)                                                                                                \
    static ty_status name(ty_tensor *const *in, ty_tensor **out, void *user) {                                         \
        ty_tensor *x = in[0];                                                                                          \
        int64_t n = ty_sym_size(x, 0);                                                                                 \
        (void)user, (void)n;                                                                                           \
        traces++;                                                                                                      \
        out[0] = (__VA_ARGS__);                                                                                        \
        return TY_OK;                                                                                                  \
    }

static ty_function *function;

static int free_function(void **state) {
    ty_function_free(function);
    function = NULL;
    return support_teardown(state);
}

#define FUNCTION_TEST(name) TEST_WITH(name, support_setup, free_function)

static void compile_with(ty_body body, void *user, size_t max_traces) {
    ty_compile_options options = ty_compile_defaults();
    options.max_traces = max_traces;
    ty_function_free(function);
    function = ty_compile(body, user, 1, 1, &options);
    expect_ok(ty_function_dynamic(function, 0, 0, "batch", 64));
    traces = 0;
}

static void compile(ty_body body) { compile_with(body, NULL, 32); }

static ty_tensor *call(ty_tensor *x) {
    ty_tensor *out = NULL;
    ty_status status = ty_call(function, &x, 1, &out, 1);
    assert_int_equal(status, ty_check(out));
    return out;
}

static ty_tensor *of_length(int64_t n) { return ty_arange(0, (double)n, 1, TY_F32); }

TEST(outside_a_trace_sizes_are_numbers) {
    ty_tensor *x = ty_transpose(ty_narrow(counting(TY_DIMS(3, 4), TY_F32), 0, 1, 2), 0, 1);
    assert_int_equal(ty_sym_size(x, -1), 2);
    assert_int_equal(ty_sym_shape(x).at[0], 4);
    assert_int_equal(ty_sym_strides(x).at[1], 4);
    assert_int_equal(ty_sym_numel(x), 8);
    assert_int_equal(ty_sym_storage_offset(x), 4);
    assert_false(ty_sym_is_dynamic(8));
    assert_int_equal(ty_sym_max(ty_sym_min(3, 4), ty_sym_sub(ty_sym_mul(2, 3), ty_sym_add(1, 4))), 3);
    const int64_t divisions[][4] = {{7, 2, 3, 1}, {-7, 2, -4, 1}, {7, -2, -4, -1}, {-7, -2, 3, -1}};
    for (size_t i = 0; i < LENGTH_OF(divisions); i++) {
        assert_int_equal(ty_sym_floor_divide(divisions[i][0], divisions[i][1]), divisions[i][2]);
        assert_int_equal(ty_sym_remainder(divisions[i][0], divisions[i][1]), divisions[i][3]);
    }
    assert_true(ty_sym_eq(2, 2) == 1 && ty_sym_lt(2, 2) == 0 && ty_sym_le(2, 2) == 1 && ty_sym_le(3, 2) == 0);
    assert_int_equal(ty_sym_value(ty_sym_from_tensor(I64(9))), 9);
    expect_values(ty_sym_arange(7, 1, -3, TY_I32), 7, 4);
    expect_error(ty_sym_check_le(3, 2), TY_ERROR_INDEX, "3", "2");
}

TEST(arithmetic_passes_a_failure_on) {
    assert_int_equal(ty_sym_add(ty_sym_remainder(1, 0), 1), TY_SYM_ERROR);
    expect_error(ty_last_status(), TY_ERROR_ARGUMENT, "sym_remainder", "zero");
    assert_int_equal(ty_sym_lt(ty_sym_mul(INT64_C(1) << 40, INT64_C(1) << 40), 1), -1);
    expect_error(ty_last_status(), TY_ERROR_SHAPE, "overflows");
    assert_int_equal(ty_sym_size(F32(1), 1), TY_SYM_ERROR);
    assert_int_equal(ty_sym_from_tensor(F32(1)), TY_SYM_ERROR);
    expect_error(ty_last_status(), TY_ERROR_DTYPE, "integer");
}

static char formula[64];

static ty_tensor *check_identities(ty_tensor *x, int64_t n) {
    assert_true(ty_sym_is_dynamic(n) && n == ty_sym_shape(x).at[0]);
    assert_int_equal(ty_sym_sub(ty_sym_add(n, 3), n), 3);
    assert_int_equal(ty_sym_floor_divide(ty_sym_mul(n, 6), 3), ty_sym_add(n, n));
    assert_int_equal(ty_sym_remainder(ty_sym_add(ty_sym_mul(n, 4), 1), 2), 1);
    assert_true(ty_sym_lt(ty_sym_remainder(n, 8), 8) && ty_sym_le(n, 64) && ty_sym_le(0, n));
    assert_int_equal(ty_sym_size(ty_slice(x, 0, 2, TY_END, 1), 0), ty_sym_size(ty_slice(x, 0, 1, -1, 1), 0));
    assert_int_equal(ty_sym_size(ty_slice(x, 0, 0, 3, 1), 0), ty_sym_size(ty_slice(x, 0, -3, TY_END, 1), 0));
    expect_ok(ty_sym_format(ty_sym_add(ty_sym_mul(2, n), 1), formula, sizeof formula, NULL));
    return x;
}

BODY(identities, check_identities(x, n))

FUNCTION_TEST(what_holds_at_every_extent_needs_no_variant) {
    compile(identities);
    for (int64_t n = 0; n < 10; n++) expect_shape(call(of_length(n)), TY_DIMS(n));
    assert_int_equal(traces, 1);
    assert_string_equal(formula, "2*batch + 1");
}

BODY(branches, ty_sym_lt(n, 3) ? ty_neg(x) : ty_sym_eq(n, 4) ? ty_sum(x, TY_ALL, true) : x)

FUNCTION_TEST(a_comparison_picks_a_variant) {
    compile(branches);
    for (int round = 0; round < 2; round++) {
        expect_values(call(of_length(2)), 0, -1);
        expect_values(call(of_length(3)), 0, 1, 2);
        expect_values(call(of_length(4)), 6);
        expect_values(call(of_length(5)), 0, 1, 2, 3, 4);
        expect_values(call(F32(7)), -7);
    }
    assert_int_equal(traces, 3);
}

BODY(by_value, ty_float((double)ty_sym_value(ty_sym_floor_divide(n, 2))))
BODY(by_extent, ty_float((double)ty_extent(x, 0)))

FUNCTION_TEST(a_plain_number_fixes_only_that_size) {
    compile(by_value);
    for (int64_t n = 0; n < 6; n++) expect_values(call(of_length(n)), (double)(n >> 1));
    assert_int_equal(traces, 3);
}

FUNCTION_TEST(variants_are_bounded) {
    compile_with(by_extent, NULL, 2);
    const int64_t lengths[] = {1, 2, 1, 3, 1, 2};
    for (size_t i = 0; i < LENGTH_OF(lengths); i++) expect_values(call(of_length(lengths[i])), (double)lengths[i]);
    assert_int_equal(traces, 4);
}

BODY(wrong_view, ty_view(x, TY_DIMS(n, 4)))
BODY(counted_pairs, ty_add_(user, ty_float(1)) == TY_OK ? ty_view(x, TY_DIMS(-1, 2)) : NULL)

FUNCTION_TEST(a_wrong_size_is_refused_with_the_names_of_the_axes) {
    compile(wrong_view);
    expect_error(call(ty_ones(TY_DIMS(3, 8), TY_F32)), TY_ERROR_SHAPE, "view: shape (3, 8) has 24 elements", "(3, 4)",
                 "batch = 3");
}

FUNCTION_TEST(a_call_that_fails_writes_nothing_and_harms_no_other) {
    ty_tensor *calls = F32(0);
    compile_with(counted_pairs, calls, 1);
    expect_error(call(of_length(3)), TY_ERROR_SHAPE, "batch = 3");
    expect_shape(call(of_length(4)), TY_DIMS(2, 2));
    expect_error(call(of_length(5)), TY_ERROR_SHAPE, "batch = 5");
    expect_shape(call(of_length(6)), TY_DIMS(3, 2));
    expect_values(calls, 2);
    assert_int_equal(traces, 3);
}

BODY(normalises, ty_batch_norm(x, ((ty_tensor **)user)[0], ((ty_tensor **)user)[1], NULL, NULL, true, 0.5, 1e-5))

FUNCTION_TEST(a_batch_of_one_or_none_leaves_the_statistics) {
    ty_tensor *statistics[] = {F32(0), F32(1)};
    compile_with(normalises, (void *)statistics, 32);
    expect_ok(call(TENSOR(TY_F32, TY_DIMS(2, 1), 1, 3)));
    expect_error(call(ty_ones(TY_DIMS(1, 1), TY_F32)), TY_ERROR_SHAPE, "more than one value", "batch = 1");
    expect_shape(call(ty_ones(TY_DIMS(0, 1), TY_F32)), TY_DIMS(0, 1));
    expect_values(statistics[0], 1);
    expect_values(statistics[1], 1.5);
}

static ty_tensor *positions_from(ty_tensor *position, int64_t length) {
    int64_t start = ty_sym_from_tensor(position);
    return ty_sym_arange(start, ty_sym_add(start, length), 1, TY_I64);
}

BODY(position_ids, positions_from(user, n))

FUNCTION_TEST(a_range_may_start_at_a_tensor) {
    ty_tensor *position = I64(5);
    compile_with(position_ids, position, 32);
    expect_values(call(of_length(3)), 5, 6, 7);
    expect_ok(ty_add_(position, ty_int(3)));
    expect_values(call(of_length(1)), 8);
    assert_int_equal(traces, 1);
}

BODY(fills_a_broadcast, ty_fill_(ty_expand(user, TY_DIMS(n)), ty_float(3)) == TY_OK ? x : NULL)

FUNCTION_TEST(a_broadcast_of_one_element_may_be_written) {
    ty_tensor *only = F32(0);
    compile_with(fills_a_broadcast, only, 32);
    expect_error(call(of_length(2)), TY_ERROR_ARGUMENT, "twice");
    expect_ok(call(of_length(1)));
    expect_values(only, 3);
    expect_error(call(of_length(2)), TY_ERROR_ARGUMENT, "twice");
}

BODY(drops_rows,
     ty_truncate(user, ty_sym_sub(ty_sym_size(user, 0), n)) == TY_OK ? ty_clone(ty_squeeze(user, TY_ALL)) : NULL)

FUNCTION_TEST(a_growables_length_is_a_size) {
    ty_tensor *log = ty_growable(TY_DIMS(0), 0, TY_F32, NULL);
    expect_ok(ty_push(log, of_length(5)));
    compile_with(drops_rows, log, 32);
    expect_values(call(of_length(2)), 0, 1, 2);
    expect_shape(call(of_length(2)), TY_SCALAR);
    expect_error(call(of_length(2)), TY_ERROR_ARGUMENT, "negative");
    expect_values(log, 0);
}

static int64_t kept;

BODY(adds_in_c, ty_zeros(TY_DIMS(n + 1), TY_F32))
BODY(doubles_in_c, ty_slice(x, 0, 0, 2 * n, 1))
BODY(halves_in_c, ty_slice(x, 0, 0, n / 2, 1))
BODY(negates_in_c, ty_slice(x, 0, -n, TY_END, 1))
BODY(keeps_a_size, (kept = n, ty_slice(x, 0, INT64_MIN, TY_END, 1)))
BODY(uses_a_kept_size, ty_zeros(TY_DIMS(kept), TY_F32))

FUNCTION_TEST(a_mangled_or_stale_handle_is_refused) {
    const ty_body mistakes[] = {adds_in_c, doubles_in_c, halves_in_c, negates_in_c};
    for (size_t i = 0; i < LENGTH_OF(mistakes); i++) {
        compile(mistakes[i]);
        expect_error(call(of_length(4)), TY_ERROR_ARGUMENT, "ty_sym_add");
    }
    compile(keeps_a_size);
    expect_values(call(of_length(2)), 0, 1);
    expect_error(ty_slice(of_length(3), 0, 0, kept, 1), TY_ERROR_STATE, "outside the trace");
    compile(uses_a_kept_size);
    expect_error(call(of_length(2)), TY_ERROR_STATE, "outside the trace");
}

static int64_t count_of_mask(ty_tensor *x) { return ty_sym_size(ty_nonzero(x), 0); }
static int64_t first_of(ty_tensor *x) { return ty_sym_from_tensor(ty_select(x, 0, 0)); }

BODY(compares_a_count, ty_int(ty_sym_lt(count_of_mask(x), 2)))
BODY(limits_a_count, ty_sym_check_le(count_of_mask(x), 2) == TY_OK ? ty_sym_to_tensor(count_of_mask(x)) : NULL)
BODY(unbounded_zeros, ty_zeros(TY_DIMS(first_of(x)), TY_F32))
BODY(bounded_ones, ty_ones(TY_DIMS(ty_sym_min(first_of(x), 3)), TY_F32))
BODY(masked_plus_three, ty_add(ty_masked_select(x, ty_cast(x, TY_BOOL)), of_length(3)))

FUNCTION_TEST(a_size_that_depends_on_data_is_checked_as_the_call_runs) {
    compile(compares_a_count);
    expect_error(call(of_length(3)), TY_ERROR_STATE, "ty_sym_check_le");
    compile(limits_a_count);
    expect_values(call(of_length(3)), 2);
    expect_error(call(of_length(4)), TY_ERROR_INDEX, "sym_check_le", "3", "2");
    compile(masked_plus_three);
    expect_values(call(of_length(4)), 1, 3, 5);
    expect_error(call(of_length(5)), TY_ERROR_INDEX, "add: ", "must be equal");
    assert_int_equal(traces, 1);
}

FUNCTION_TEST(an_extent_that_depends_on_data_needs_a_bound) {
    compile(unbounded_zeros);
    expect_error(call(I64(2)), TY_ERROR_SHAPE, "needs a bound");
    compile(bounded_ones);
    expect_values(call(I64(2)), 1, 1);
    expect_values(call(I64(9)), 1, 1, 1);
    expect_error(call(I64(-1)), TY_ERROR_INDEX, "ones: ", "extent");
}

static ty_tensor *last_state(ty_tensor *x) {
    ty_tensor *weights[] = {ty_view(ty_cos(of_length(6)), TY_DIMS(6, 1)),
                            ty_view(ty_cos(of_length(12)), TY_DIMS(6, 2))},
              *out[2];
    return ty_gru(ty_unsqueeze(ty_sin(x), 1), NULL, weights, 2, false, NULL, out) == TY_OK ? out[1] : out[0];
}

BODY(recurs, last_state(x))

FUNCTION_TEST(a_recurrent_layer_shares_a_trace_among_lengths) {
    compile(recurs);
    for (int64_t n = 16; n >= 1; n -= 3) expect_close(call(of_length(n)), last_state(of_length(n)), 1e-6);
    assert_int_equal(traces, 1);
}
