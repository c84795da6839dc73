/* Axes with no bound, and those that a function makes dynamic by itself. */
#include "scratch.h"
#include "support.h"

enum { WIDTH = 64, FIXED_TRACES = 6 };

typedef struct model {
    ty_tensor *weights;
    int traces;
} model;

static model new_model(void) { return (model){noise(TY_DIMS(WIDTH, WIDTH), TY_F32, 1), 0}; }

/* in: states (batch, length, WIDTH), and a weight for each position (batch, length). */
static ty_status pool(ty_tensor *const *in, ty_tensor **out, void *user) {
    model *m = user;
    m->traces += ty_is_tracing();
    ty_tensor *x = ty_mul(ty_linear(in[0], m->weights, NULL), ty_float(0.125));
    out[0] = ty_sum(ty_mul(ty_scaled_dot_product_attention(x, x, x, NULL), ty_unsqueeze(in[1], 2)), TY_DIMS(1), false);
    return ty_check(out[0]);
}

static void request(ty_function *f, model *checked, int64_t batch, int64_t length) {
    ty_scope scope = ty_scope_open();
    ty_tensor *in[] = {noise(TY_DIMS(batch, length, WIDTH), TY_F32, 2), noise(TY_DIMS(batch, length), TY_F32, 3)};
    ty_tensor *found, *expected;
    expect_ok(ty_call(f, in, 2, &found, 1));
    if (checked) {
        expect_ok(pool(in, &expected, checked));
        expect_close(found, expected, 1e-4);
    }
    ty_scope_close(scope);
}

TEST(a_thousand_random_shapes_compile_nothing_after_the_first_twenty) {
    model m = new_model();
    ty_function *f = ty_compile(pool, &m, 2, 1, NULL);
    uint64_t seed = 7;
    int64_t kernels = 0, plans = 0, live = 0;
    for (int i = 0; i < 1000; i++) {
        if (i == 20) {
            kernels = ty_stat(TY_STAT_KERNELS_COMPILED);
            plans = ty_stat(TY_STAT_PLANS_BUILT);
            live = ty_stat(TY_STAT_BYTES_LIVE) - ty_stat(TY_STAT_BYTES_KEPT);
        }
        int64_t batch = 1 + random_below(&seed, 3);
        request(f, NULL, batch, 1 + random_below(&seed, 24));
    }
    assert_int_equal(ty_stat(TY_STAT_KERNELS_COMPILED), kernels);
    assert_int_equal(ty_stat(TY_STAT_PLANS_BUILT), plans);
    assert_int_equal(ty_stat(TY_STAT_BYTES_LIVE) - ty_stat(TY_STAT_BYTES_KEPT), live);
    assert_in_range(ty_stat(TY_STAT_BYTES_KEPT), 0, 2 * WIDTH * WIDTH * 4 * 3 / 2);
    assert_int_equal(m.traces, FIXED_TRACES + 1);
    request(f, &m, 1, 1);
    request(f, &m, 5, 31);
    request(f, &m, 0, 3);
    ty_function_free(f);
}

static ty_status outer_sum(ty_tensor *const *in, ty_tensor **out, void *traces) {
    ++*(int *)traces;
    out[0] = ty_add(ty_sum(in[0], TY_ALL, false), ty_sum(in[1], TY_ALL, false));
    return ty_check(out[0]);
}

static double sum_of_ones(ty_function *f, ty_dims first, ty_dims second) {
    ty_tensor *out;
    expect_ok(ty_call(f, (ty_tensor *[]){ty_ones(first, TY_F32), ty_ones(second, TY_F32)}, 2, &out, 1));
    return item_of(out);
}

TEST(axes_that_were_equal_or_fixed_may_change_later) {
    int traces = 0;
    ty_function *f = ty_compile(outer_sum, &traces, 2, 1, NULL);
    for (int64_t n = 2; n < 20; n++) assert_true(sum_of_ones(f, TY_DIMS(n, 2), TY_DIMS(n)) == (double)(3 * n));
    assert_int_equal(traces, FIXED_TRACES + 1);
    for (int64_t n = 2; n < 20; n++) assert_true(sum_of_ones(f, TY_DIMS(n, 2), TY_DIMS(50)) == (double)(2 * n + 50));
    assert_int_equal(traces, FIXED_TRACES + 2);
    for (int64_t n = 3; n < 20; n++) assert_true(sum_of_ones(f, TY_DIMS(4, n), TY_DIMS(1)) == (double)(4 * n + 1));
    assert_int_equal(traces, FIXED_TRACES + 3);
    assert_true(sum_of_ones(f, TY_DIMS(7), TY_DIMS(2, 2)) == 11);
    ty_function_free(f);
}

TEST(automatic_axes_can_be_turned_off) {
    int traces = 0;
    ty_function *f = ty_compile(outer_sum, &traces, 2, 1, NULL);
    expect_ok(ty_function_automatic_dynamic(f, false));
    for (int64_t n = 1; n <= 10; n++) sum_of_ones(f, TY_DIMS(n), TY_DIMS(1));
    assert_int_equal(traces, 10);
    expect_error(ty_function_automatic_dynamic(NULL, false), TY_ERROR_ARGUMENT, "NULL");
    ty_function_free(f);
}

static ty_status reads_its_extent(ty_tensor *const *in, ty_tensor **out, void *traces) {
    ++*(int *)traces;
    out[0] = ty_mul(ty_sum(in[0], TY_ALL, false), ty_int(ty_shape(in[0]).at[0] % 3));
    return ty_check(out[0]);
}

static ty_status refuses_dynamic_axes(ty_tensor *const *in, ty_tensor **out, void *traces) {
    ty_status status = reads_its_extent(in, out, traces);
    return ty_is_dynamic(in[0], 0) ? TY_ERROR_SHAPE : status;
}

static int traces_for_twelve_lengths(ty_body body) {
    int traces = 0;
    ty_function *f = ty_compile(body, &traces, 1, 1, NULL);
    for (int64_t call = 0; call < 24; call++) {
        int64_t n = 1 + call % 12;
        ty_tensor *x = ty_ones(TY_DIMS(n), TY_F32), *out;
        expect_ok(ty_call(f, &x, 1, &out, 1));
        expect_values(out, (double)(n * (n % 3)));
    }
    ty_function_free(f);
    return traces;
}

TEST(a_body_that_reads_an_extent_runs_once_for_each) {
    assert_int_equal(traces_for_twelve_lengths(reads_its_extent), 12);
}

TEST(a_body_that_fails_with_automatic_axes_is_tried_with_them_once) {
    assert_int_equal(traces_for_twelve_lengths(refuses_dynamic_axes), 13);
}

TEST(what_is_saved_has_the_shapes_of_the_latest_call) {
    model m = new_model();
    ty_function *f = ty_compile(pool, &m, 2, 1, NULL);
    for (int64_t length = 2; length < 12; length++) request(f, NULL, 2, length);
    expect_ok(ty_function_save(f, scratch("f.safetensors"), NULL));
    assert_int_equal(m.traces, FIXED_TRACES + 1);
    ty_function *loaded = ty_function_load(scratch("f.safetensors"), NULL);
    assert_non_null(loaded);
    const ty_tensor_info *info = ty_function_info(loaded, TY_ROLE_INPUT, 0);
    assert_int_equal(info->shape.at[1], 11);
    assert_null(info->dynamic[1]);
    request(loaded, &m, 2, 11);
    ty_function_free(loaded);
    ty_function_free(f);
}

TEST(an_axis_needs_no_bound_until_it_is_saved) {
    model m = new_model();
    ty_function *f = ty_compile(pool, &m, 2, 1, NULL);
    for (size_t input = 0; input < 2; input++) {
        expect_ok(ty_function_dynamic(f, input, 0, "batch", TY_UNBOUNDED));
        expect_ok(ty_function_dynamic(f, input, 1, "length", TY_UNBOUNDED));
    }
    request(f, &m, 2, 9);
    request(f, &m, 1, 1);
    request(f, NULL, 5000, 1);
    assert_int_equal(m.traces, 1);
    expect_error(ty_function_save(f, scratch("f.safetensors"), NULL), TY_ERROR_ARGUMENT, "\"batch\"", "no bound");
    ty_function_free(f);
}

static ty_status positions(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    out[0] = ty_sum(ty_cumsum(ty_nonzero(in[0]), 0), TY_ALL, false);
    return ty_check(out[0]);
}

TEST(a_size_that_depends_on_data_takes_little_memory_without_a_bound) {
    ty_function *f = ty_compile(positions, NULL, 1, 1, NULL);
    expect_ok(ty_function_dynamic(f, 0, 0, "n", TY_UNBOUNDED));
    expect_ok(ty_function_dynamic(f, 0, 1, "m", TY_UNBOUNDED));
    ty_tensor *x = TENSOR(TY_F32, TY_DIMS(1, 4), 0, 1, 0, 1), *out;
    int64_t before = ty_stat(TY_STAT_BYTES_LIVE);
    ty_reset_peak();
    expect_ok(ty_call(f, &x, 1, &out, 1));
    expect_values(out, 5);
    assert_in_range(ty_stat(TY_STAT_BYTES_PEAK) - before, 0, 1 << 20);
    ty_function_free(f);
}

static ty_status doubles_in_place(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)out, (void)user;
    return ty_mul_(in[0], ty_float(2));
}

TEST(a_write_to_a_tensor_with_a_history_keeps_working) {
    ty_function *f = ty_compile(doubles_in_place, NULL, 1, 0, NULL);
    for (int64_t n = 1; n < 10; n++) {
        ty_tensor *x = ty_parameter(ty_ones(TY_DIMS(n), TY_F32)), *y = ty_mul(x, ty_float(3));
        expect_ok(ty_call(f, &y, 1, NULL, 0));
        expect_ok(ty_backward(ty_sum(y, TY_ALL, false)));
        expect_values(ty_sum(ty_grad(x), TY_ALL, false), (double)(6 * n));
    }
    ty_function_free(f);
}
