/* How many kernels a graph takes, and how much memory. */
#include "support.h"

static ty_tensor *input(ty_dims shape) {
    static uint64_t seed;
    return noise(shape, TY_F32, ++seed);
}

static int64_t kernels_run(void) { return ty_stat(TY_STAT_KERNELS_RUN); }

/* The most memory that evaluating the tensors adds. */
static int64_t bytes_to_evaluate(ty_tensor *const *tensors, size_t count) {
    int64_t before = ty_stat(TY_STAT_BYTES_LIVE);
    ty_reset_peak();
    expect_ok(ty_eval(tensors, count));
    return ty_stat(TY_STAT_BYTES_PEAK) - before;
}

TEST(nothing_runs_until_a_value_is_asked_for) {
    int64_t before = kernels_run();
    ty_tensor *w = ty_parameter(ty_randn(TY_DIMS(20, 20), TY_F32));
    expect_ok(ty_backward(ty_sum(ty_tanh(ty_matmul(input(TY_DIMS(8, 20)), w)), TY_ALL, false)));
    expect_ok(ty_check(ty_grad(w)));
    assert_int_equal(kernels_run(), before);
}

TEST(an_elementwise_chain_is_one_kernel) {
    ty_tensor *a = input(TY_DIMS(1000)), *y = input(TY_DIMS(1000));
    for (int i = 0; i < 12; i++) y = ty_add(ty_mul(ty_tanh(y), a), ty_float(i));
    expect_kernels(ty_mul(ty_gelu_tanh(y), ty_sigmoid(a)), 1);
}

TEST(a_very_long_chain_is_many_kernels_of_a_few_kinds) {
    ty_tensor *a = input(TY_DIMS(100)), *y = a;
    for (int i = 0; i < 3000; i++) y = ty_abs(y);
    int64_t compiled = ty_stat(TY_STAT_KERNELS_COMPILED);
    assert_in_range(check_kernels(HERE, y), 3, 8);
    assert_in_range(ty_stat(TY_STAT_KERNELS_COMPILED) - compiled, 1, 3);
    expect_same(y, ty_abs(a));
}

TEST(views_and_broadcasts_cost_no_kernel) {
    ty_tensor *x = ty_transpose(ty_reshape(ty_exp(input(TY_DIMS(600))), TY_DIMS(20, 30)), 0, 1);
    expect_kernels(ty_add(ty_slice(x, 0, 1, TY_END, 2), input(TY_DIMS(20))), 1);
}

TEST(a_scaled_softmax_is_one_kernel) {
    expect_kernels(ty_softmax(ty_mul(input(TY_DIMS(300, 400)), ty_float(0.125)), -1), 1);
    expect_kernels(ty_softmax(ty_mul(input(TY_DIMS(2, 3, 5, 70)), ty_float(0.125)), -1), 1);
    expect_kernels(ty_softmax(ty_mul(input(TY_DIMS(5000)), ty_float(0.125)), 0), 1);
    expect_kernels(ty_softmax(ty_mul(input(TY_DIMS(30, 40)), ty_float(0.125)), 0), 1);
}

TEST(a_product_with_its_epilogue_is_one_kernel) {
    ty_tensor *x = input(TY_DIMS(64, 50)), *w = input(TY_DIMS(50, 40)), *b = input(TY_DIMS(40));
    expect_kernels(ty_relu(ty_add(ty_matmul(x, w), b)), 1);
    expect_kernels(ty_relu(ty_add(ty_matmul(x, ty_parameter(w)), ty_parameter(b))), 1);
}

TEST(layer_norm_and_its_input_gradient_are_a_kernel_each) {
    ty_tensor *x = ty_parameter(input(TY_DIMS(300, 400))), *w = input(TY_DIMS(400));
    ty_tensor *y = ty_layer_norm(x, TY_DIMS(400), w, w, 1e-5);
    expect_kernels(y, 1);
    expect_ok(ty_backward_with(y, input(TY_DIMS(300, 400))));
    expect_kernels(ty_grad(x), 1);
}

TEST(outputs_of_one_input_share_a_pass) {
    ty_tensor *x = input(TY_DIMS(1000)), *both[] = {ty_sin(x), ty_cos(x)};
    int64_t before = kernels_run();
    expect_ok(ty_eval(both, 2));
    assert_int_equal(kernels_run() - before, 1);
}

TEST(a_weight_is_updated_in_its_gradients_epilogue) {
    ty_module *layer = ty_linear_new(60, 50, false);
    ty_optimizer *adam = ty_adam_new(layer, NULL);
    ty_tensor *x = input(TY_DIMS(40, 60)), *arriving = input(TY_DIMS(40, 50));
    int64_t before = 0;
    for (int step = 0; step < 2; step++) {
        ty_scope scope = ty_scope_open();
        expect_ok(ty_backward_with(ty_forward(layer, x), arriving));
        before = kernels_run();
        expect_ok(ty_optimizer_step(adam));
        ty_scope_close(scope);
    }
    assert_int_equal(kernels_run() - before, 1);
    ty_optimizer_free(adam);
    ty_module_free(layer);
}

TEST(attention_is_one_kernel) {
    ty_tensor *q = input(TY_DIMS(2, 3, 70, 16)), *k = input(TY_DIMS(2, 3, 70, 16)), *v = input(TY_DIMS(2, 3, 70, 16));
    expect_kernels(ty_scaled_dot_product_attention(q, k, ty_matmul(v, input(TY_DIMS(16, 16))), NULL), 2);
}

TEST(only_transposed_values_are_stored_for_a_scatter) {
    ty_tensor *rows = ty_zeros(TY_DIMS(64), TY_I64), *zeros = ty_zeros(TY_DIMS(4, 64), TY_F32),
              *x = input(TY_DIMS(64, 64));
    int64_t plain = check_kernels(HERE, ty_index_add(zeros, 0, rows, ty_neg(x)));
    expect_kernels(ty_index_add(zeros, 0, rows, ty_neg(ty_transpose(x, 0, 1))), plain + 1);
}

TEST(intermediates_share_memory) {
    enum { SIDE = 1024, BYTES = SIDE * SIDE * 4 };
    ty_tensor *x = input(TY_DIMS(SIDE, SIDE));
    for (int i = 0; i < 20; i++) x = ty_cumsum(ty_mul(x, ty_float(0.01)), 1);
    assert_in_range(bytes_to_evaluate(&x, 1), BYTES, 4 * BYTES);
}

TEST(without_fusion_each_op_has_a_kernel) {
    ty_set_fuse(false);
    ty_tensor *x = input(TY_DIMS(100));
    expect_kernels(ty_exp(ty_mul(ty_neg(x), x)), 3);
}

static ty_tensor *stack_of_layers(int count) {
    ty_tensor *x = input(TY_DIMS(24, 36));
    for (int i = 0; i < count; i++) x = ty_softmax(ty_matmul(x, input(TY_DIMS(36, 36))), 1);
    return x;
}

TEST(more_layers_compile_no_more_kernels) {
    expect_ok(stack_of_layers(2));
    int64_t before = ty_stat(TY_STAT_KERNELS_COMPILED);
    expect_ok(stack_of_layers(12));
    assert_int_equal(ty_stat(TY_STAT_KERNELS_COMPILED), before);
}

TEST(scalars_and_offsets_change_without_a_new_plan) {
    ty_tensor *data = counting(TY_DIMS(1000), TY_F32);
    int64_t plans = 0;
    for (int i = 0; i < 10; i++) {
        if (i == 1) plans = ty_stat(TY_STAT_PLANS_BUILT);
        ty_tensor *sum = ty_sum(ty_mul(ty_narrow(data, 0, 20 * i, 20), ty_float(i)), TY_ALL, false);
        expect_values(sum, i * (400.0 * i + 190));
    }
    assert_int_equal(ty_stat(TY_STAT_PLANS_BUILT), plans);
}

TEST(long_columns_are_summed_in_passes_of_their_own) {
    expect_kernels(ty_var(noise(TY_DIMS(100, 12), TY_F32, 1), TY_DIMS(0), 0, false), 1);
    expect_kernels(ty_var(noise(TY_DIMS(10000, 12), TY_F32, 1), TY_DIMS(0), 0, false), 2);
}
