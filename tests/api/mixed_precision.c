/* Autocast and loss scaling. The parity suite compares both with PyTorch's. */
#include "support.h"

static ty_tensor *total(ty_tensor *x) { return ty_sum(x, TY_ALL, false); }

TEST(autocast_narrows_products_and_widens_sums_until_the_scope_closes) {
    ty_tensor *w = ty_parameter(F32(1.001, 2));
    ty_scope scope = ty_scope_open();
    expect_ok(ty_set_autocast(TY_BF16));
    ty_tensor *y = ty_matmul(w, F32(3, 0));
    expect_dtype(y, TY_BF16);
    expect_values(y, 3);
    expect_dtype(ty_relu(y), TY_BF16);
    expect_dtype(ty_exp(y), TY_F32);
    expect_dtype(ty_matmul(F64(1), F64(1)), TY_F64);
    expect_dtype(ty_matmul(I64(1), I64(1)), TY_I64);
    expect_ok(ty_backward(total(y)));
    expect_same(ty_grad(w), F32(3, 0));
    ty_scope_close(scope);
    assert_int_equal(ty_get_autocast(), TY_F32);
    expect_error(ty_set_autocast(TY_F64), TY_ERROR_DTYPE, "f64", "bf16");
}

static ty_status dot(ty_tensor *const *in, ty_tensor **out, void *traces) {
    ++*(int *)traces;
    return ty_check(out[0] = ty_matmul(in[0], in[0]));
}

TEST(autocast_is_part_of_a_signature) {
    int traces = 0;
    ty_function *f = ty_compile(dot, &traces, 1, 1, NULL);
    const ty_dtype dtypes[] = {TY_F32, TY_F16, TY_BF16, TY_F16, TY_F32};
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
        ty_tensor *x = F32(3, 4), *y;
        expect_ok(ty_set_autocast(dtypes[i]));
        expect_ok(ty_call(f, &x, 1, &y, 1));
        expect_same(y, TENSOR(dtypes[i], TY_SCALAR, 25));
    }
    assert_int_equal(traces, 3);
    ty_function_free(f);
}

static int64_t planned_under(ty_dtype dtype, ty_body body, void *user, ty_tensor *x) {
    expect_ok(ty_set_autocast(dtype));
    ty_function *f = ty_compile(body, user, 1, 1, NULL);
    expect_ok(ty_function_trace(f, &x, 1));
    int64_t bytes = planned_bytes(f);
    ty_function_free(f);
    return bytes;
}

static ty_status deep_gradient(ty_tensor *const *in, ty_tensor **out, void *user) {
    ty_tensor **weights = user, *x = in[0];
    for (int i = 0; i < 12; i++) {
        ty_tensor *hidden = ty_gelu_tanh(ty_matmul(ty_layer_norm(x, TY_DIMS(16), NULL, NULL, 1e-5), weights[0]));
        x = ty_add(x, ty_matmul(hidden, weights[1]));
    }
    return ty_gradients(total(ty_square(x)), weights, 1, out);
}

TEST(autocast_nearly_halves_the_activations) {
    ty_tensor *weights[] = {ty_parameter(noise(TY_DIMS(16, 64), TY_F32, 1)), noise(TY_DIMS(64, 16), TY_F32, 2)};
    ty_tensor *x = ty_zeros(TY_DIMS(2048, 16), TY_F32);
    expect_ok(ty_requires_grad_(weights[1], true));
    int64_t wide = planned_under(TY_F32, deep_gradient, weights, x);
    assert_in_range(planned_under(TY_BF16, deep_gradient, weights, x), 1, wide * 6 / 10);
}

typedef struct training {
    ty_tensor *weight;
    ty_optimizer *optimizer;
    ty_grad_scaler *scaler;
} training;

static training training_new(void) {
    training t = {ty_parameter(F32(1, 1)), ty_adam_new(NULL, NULL), NULL};
    expect_ok(ty_adam_add_group(t.optimizer, &t.weight, 1, NULL));
    ty_grad_scaler_options options = ty_grad_scaler_defaults();
    options.init_scale = 1024;
    options.growth_interval = 2;
    t.scaler = ty_grad_scaler_new(&options);
    return t;
}

static void training_free(training *t) {
    ty_grad_scaler_free(t->scaler);
    ty_optimizer_free(t->optimizer);
}

static ty_status scaled_step(ty_tensor *const *in, ty_tensor **out, void *user) {
    training *t = user;
    expect_ok(ty_set_autocast(TY_F16));
    out[0] = ty_matmul(t->weight, in[0]);
    expect_ok(ty_backward(ty_grad_scaler_scale(t->scaler, out[0])));
    expect_ok(ty_grad_scaler_step(t->scaler, t->optimizer));
    return ty_grad_scaler_update(t->scaler);
}

/* The gradient is the input, and 200 times the scale is beyond f16. Each good step of Adam moves by its rate. */
TEST(a_step_that_overflows_is_skipped) {
    const struct {
        double input, scale, steps;
    } rows[] = {{1, 1024, 1}, {200, 512, 1}, {NAN, 256, 1}, {1, 256, 2}, {1, 512, 3}};
    for (int compiles = 0; compiles < 2; compiles++) {
        training t = training_new();
        ty_function *f = ty_compile(scaled_step, &t, 1, 1, NULL);
        for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
            ty_tensor *x = F32(rows[i].input, -1), *loss;
            expect_ok(compiles ? ty_call(f, &x, 1, &loss, 1) : scaled_step(&x, &loss, &t));
            expect_values(ty_module_tensor(ty_grad_scaler_state(t.scaler), "scale"), rows[i].scale);
            expect_values(ty_module_tensor(ty_optimizer_state(t.optimizer), "state.0.step"), rows[i].steps);
            expect_near(t.weight, 1e-6, 1 - 1e-3 * rows[i].steps, 1 + 1e-3 * rows[i].steps);
        }
        ty_function_free(f);
        training_free(&t);
    }
}

TEST(gradients_are_unscaled_once) {
    training t = training_new();
    expect_ok(ty_backward(ty_grad_scaler_scale(t.scaler, total(t.weight))));
    expect_values(ty_grad(t.weight), 1024, 1024);
    expect_ok(ty_grad_scaler_unscale_(t.scaler, t.optimizer));
    expect_error(ty_grad_scaler_unscale_(t.scaler, t.optimizer), TY_ERROR_STATE, "already");
    expect_ok(ty_grad_scaler_step_keeping_grad(t.scaler, t.optimizer));
    expect_values(ty_grad(t.weight), 1, 1);
    expect_error(ty_grad_scaler_step(t.scaler, NULL), TY_ERROR_ARGUMENT, "optimizer");
    expect_error(ty_grad_scaler_update(NULL), TY_ERROR_ARGUMENT, "scaler");
    training_free(&t);
}

TEST(a_scaler_checks_its_options) {
    ty_grad_scaler_options options = ty_grad_scaler_defaults();
    options.backoff_factor = 1;
    assert_null(ty_grad_scaler_new(&options));
    expect_error(ty_last_status(), TY_ERROR_ARGUMENT, "backoff_factor");
}
