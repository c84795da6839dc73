/* A function with dynamic axes has a plan for each class of their extents. */
#include "support.h"

enum { WIDTH = 64, HEADS = 4 };

typedef struct model {
    ty_tensor *weights, *total;
    int traces;
} model;

static ty_tensor *heads_of(ty_tensor *x) { return ty_transpose(ty_unflatten(x, 2, TY_DIMS(HEADS, -1)), 1, 2); }

/* Attention, views that vanish or become empty at extent 1, and a write to a captured tensor. */
static ty_status block(ty_tensor *const *in, ty_tensor **out, void *user) {
    model *m = user;
    m->traces += ty_is_tracing();
    ty_tensor *x = ty_linear(in[0], m->weights, NULL), *heads = heads_of(x);
    ty_attention_options options = ty_attention_defaults();
    options.causal = TY_CAUSAL_START;
    ty_tensor *mixed =
        ty_flatten(ty_transpose(ty_scaled_dot_product_attention(heads, heads, heads, &options), 1, 2), 2, 3);
    out[0] = ty_add(ty_linear(mixed, m->weights, NULL), ty_cumsum(ty_flip(x, TY_DIMS(1)), 1));
    out[1] = ty_sum(ty_slice(x, 1, 1, TY_END, 1), TY_DIMS(1), false);
    out[2] = ty_transpose(in[0], 0, 1);
    return ty_copy_(m->total, ty_sum(x, TY_DIMS(0, 1), false));
}

static model new_model(void) {
    return (model){ty_mul(noise(TY_DIMS(WIDTH, WIDTH), TY_F32, 1), ty_float(0.125)), counting(TY_DIMS(WIDTH), TY_F32),
                   0};
}

static ty_function *compile_block(model *m, int64_t bound) {
    ty_function *f = ty_compile(block, m, 1, 3, NULL);
    expect_ok(ty_function_dynamic(f, 0, 0, "batch", bound));
    expect_ok(ty_function_dynamic(f, 0, 1, "length", bound));
    return f;
}

static ty_tensor *call_at(ty_function *f, int64_t batch, int64_t length) {
    ty_tensor *x = noise(TY_DIMS(batch, length, WIDTH), TY_F32, 2), *out[3];
    expect_ok(ty_call(f, &x, 1, out, 3));
    return out[0];
}

TEST(every_class_gives_the_values_of_uncompiled_code) {
    static const int64_t shapes[][2] = {{3, 7}, {1, 1}, {1, 3}, {1, 9}, {4, 1}, {6, 1}, {2, 2}, {0, 1}, {1, 0}, {2, 0}};
    model m = new_model(), plain = new_model();
    ty_function *f = compile_block(&m, 100);
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        ty_tensor *x = noise(TY_DIMS(shapes[i][0], shapes[i][1], WIDTH), TY_F32, i), *found[3], *expected[3];
        expect_ok(ty_call(f, &x, 1, found, 3));
        expect_ok(block(&x, expected, &plain));
        for (int j = 0; j < 3; j++) expect_close(found[j], expected[j], 1e-5);
        expect_close(m.total, plain.total, 1e-5);
    }
    ty_function_free(f);
}

TEST(a_class_is_planned_when_first_needed_and_the_body_runs_once) {
    model m = new_model();
    expect_ok(ty_eval(&m.weights, 1));
    ty_function *f = compile_block(&m, 100);
    int64_t before = ty_stat(TY_STAT_PLANS_BUILT);
    call_at(f, 1, 20);
    call_at(f, 1, 31);
    assert_int_equal(ty_stat(TY_STAT_PLANS_BUILT) - before, 1);
    call_at(f, 1, 1);
    call_at(f, 1, 20);
    assert_int_equal(ty_stat(TY_STAT_PLANS_BUILT) - before, 2);
    assert_int_equal(m.traces, 1);
    ty_function_free(f);
}

static ty_status two_layers(ty_tensor *const *in, ty_tensor **out, void *weights) {
    out[0] = ty_linear(ty_relu(ty_linear(in[0], weights, NULL)), weights, NULL);
    return ty_check(out[0]);
}

TEST(one_row_runs_the_kernels_of_the_fixed_shape) {
    ty_tensor *weights = noise(TY_DIMS(72, 72), TY_F32, 1), *x = noise(TY_DIMS(1, 72), TY_F32, 2), *out[2];
    ty_function *fixed = ty_compile(two_layers, weights, 1, 1, NULL), *f = ty_compile(two_layers, weights, 1, 1, NULL);
    expect_ok(ty_function_dynamic(f, 0, 0, "rows", 1024));
    expect_ok(ty_call(fixed, &x, 1, &out[0], 1));
    int64_t before = ty_stat(TY_STAT_KERNELS_COMPILED);
    expect_ok(ty_call(f, &x, 1, &out[1], 1));
    assert_int_equal(ty_stat(TY_STAT_KERNELS_COMPILED), before);
    expect_same(out[1], out[0]);
    ty_function_free(f);
    ty_function_free(fixed);
}

TEST(the_bits_do_not_depend_on_earlier_calls) {
    model m = new_model();
    ty_function *fresh = compile_block(&m, 100), *used = compile_block(&m, 100);
    for (int64_t length = 10; length < 20; length++) call_at(used, 2, length);
    expect_same(call_at(used, 1, 3), call_at(fresh, 1, 3));
    ty_function_free(fresh);
    ty_function_free(used);
}

TEST(a_rare_class_is_ready_once_many_shapes_have_come) {
    model m = new_model();
    ty_function *f = compile_block(&m, 100);
    for (int64_t i = 0; i < 10; i++) call_at(f, 5 + i % 2, 5 + i);
    int64_t before = ty_stat(TY_STAT_PLANS_BUILT);
    for (int64_t batch = 1; batch < 6; batch++)
        for (int64_t length = 1; length < 6; length++) call_at(f, batch, length);
    assert_int_equal(ty_stat(TY_STAT_PLANS_BUILT), before);
    ty_function_free(f);
}

static int64_t peak_bytes_with_bound(int64_t bound) {
    model m = new_model();
    ty_scope scope = ty_scope_open();
    ty_function *f = compile_block(&m, bound);
    int64_t before = ty_stat(TY_STAT_BYTES_LIVE);
    ty_reset_peak();
    call_at(f, 2, 9);
    ty_function_free(f);
    ty_scope_close(scope);
    return ty_stat(TY_STAT_BYTES_PEAK) - before;
}

TEST(memory_does_not_follow_a_large_bound) {
    assert_true(peak_bytes_with_bound(1 << 16) <= peak_bytes_with_bound(4096));
}

TEST(variants_share_one_packed_copy_of_a_weight) {
    enum { SIDE = 208, BYTES = SIDE * SIDE * 4 };
    ty_tensor *weights = noise(TY_DIMS(SIDE, SIDE), TY_F32, 1), *out;
    ty_function *f = ty_compile(two_layers, weights, 1, 1, NULL);
    expect_ok(ty_function_dynamic(f, 0, 0, "batch", 5));
    expect_ok(ty_function_dynamic(f, 0, 1, "length", 4000));
    static const int64_t shapes[][2] = {{5, 1}, {1, 9}, {3, 9}, {1, 1}};
    int64_t before = ty_stat(TY_STAT_BYTES_KEPT);
    for (int call = 0; call < 12; call++) {
        ty_tensor *x = noise(TY_DIMS(shapes[call % 4][0], shapes[call % 4][1], SIDE), TY_F32, 2);
        expect_ok(ty_call(f, &x, 1, &out, 1));
    }
    assert_in_range(ty_stat(TY_STAT_BYTES_KEPT) - before, 0, BYTES * 3 / 2);
    ty_function_free(f);
}

static ty_status third_row(ty_tensor *const *in, ty_tensor **out, void *weights) {
    out[0] = ty_narrow_at(ty_linear(in[0], weights, NULL), 0, ty_int(2), ty_int(1));
    return ty_check(out[0]);
}

TEST(a_guard_still_fails_in_a_class_that_cannot_pass_it) {
    ty_tensor *weights = noise(TY_DIMS(WIDTH, WIDTH), TY_F32, 1), *out;
    ty_tensor *enough = noise(TY_DIMS(3, WIDTH), TY_F32, 2), *one = noise(TY_DIMS(1, WIDTH), TY_F32, 2);
    ty_function *f = ty_compile(third_row, weights, 1, 1, NULL);
    expect_ok(ty_function_dynamic(f, 0, 0, "rows", 16));
    expect_ok(ty_call(f, &enough, 1, &out, 1));
    expect_close(out, ty_linear(ty_narrow(enough, 0, 2, 1), weights, NULL), 1e-5);
    expect_error(ty_call(f, &one, 1, &out, 1), TY_ERROR_INDEX, "narrow");
    ty_function_free(f);
}

static ty_status gradient_of_mask(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    ty_attention_options options = ty_attention_defaults();
    options.attn_mask = in[1];
    return ty_gradients(
        ty_sum(ty_square(ty_scaled_dot_product_attention(in[0], in[0], in[0], &options)), TY_ALL, false), &in[1], 1,
        out);
}

/* The gradient sums over the heads, so a row of the scores is all the heads of a sequence. */
TEST(a_row_of_several_dynamic_axes_gets_no_scratch_for_their_bounds) {
    ty_tensor *in[] = {noise(TY_DIMS(2, 3, 5, 4), TY_F32, 1), ty_parameter(noise(TY_DIMS(2, 1, 5, 5), TY_F32, 2))};
    ty_function *f = ty_compile(gradient_of_mask, NULL, 2, 1, NULL);
    expect_ok(ty_function_dynamic(f, 0, 1, "heads", TY_UNBOUNDED));
    expect_ok(ty_function_dynamic(f, 0, 2, "length", TY_UNBOUNDED));
    for (int axis = 2; axis < 4; axis++) expect_ok(ty_function_dynamic(f, 1, axis, "length", TY_UNBOUNDED));
    ty_tensor *found, *expected;
    int64_t before = ty_stat(TY_STAT_BYTES_LIVE);
    ty_reset_peak();
    expect_ok(ty_call(f, in, 2, &found, 1));
    assert_in_range(ty_stat(TY_STAT_BYTES_PEAK) - before, 0, (int64_t)ty_get_threads() << 23);
    expect_ok(gradient_of_mask(in, &expected, NULL));
    expect_close(found, expected, 1e-5);
    ty_function_free(f);
}
