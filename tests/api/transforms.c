/* vmap, forward mode and what stands on them. random_transforms.c has the rule of each op. */
#include "support.h"

#define BODY(name)                                                                                                     \
    static ty_status name(__attribute__((unused)) ty_tensor *const *in, ty_tensor **out,                               \
                          __attribute__((unused)) void *user)

static ty_tensor *total(ty_tensor *x) { return ty_sum(x, TY_ALL, false); }

/* A body under one more transform. Each of these has one output. */
typedef struct inner {
    ty_body body;
    void *user;
    size_t inputs;
    const ty_vmap_options *options;
} inner;

BODY(mapped) {
    const inner *f = user;
    return ty_vmap(f->body, f->user, in, f->inputs, out, 1, f->options);
}

BODY(gradient) {
    const inner *f = user;
    ty_tensor *value;
    return ty_value_and_grad(f->body, f->user, in, 1, &value, 1, out);
}

BODY(slope) {
    const inner *f = user;
    ty_tensor *value;
    return ty_jvp(f->body, f->user, in, (ty_tensor *[]){ty_ones_like(in[0])}, 1, &value, out, 1);
}

BODY(summed) {
    const inner *f = user;
    ty_status status = f->body(in, out, f->user);
    out[0] = total(out[0]);
    return status;
}

/* The output, or the error, of a body that runs as it is or compiled. */
static ty_tensor *run(bool compiled, ty_body body, void *user, ty_tensor *const *in, size_t inputs) {
    ty_tensor *out = NULL;
    ty_function *f = compiled ? ty_compile(body, user, inputs, 1, NULL) : NULL;
    ty_status status = compiled ? ty_call(f, in, inputs, &out, 1) : body(in, &out, user);
    assert_int_equal(ty_check(out), status);
    ty_function_free(f);
    return out;
}

#define RUN(compiled, body, user, ...) run((compiled), (body), (user), ARRAY_OF(ty_tensor *, __VA_ARGS__))
#define BOTH_WAYS for (int compiled = 0; compiled < 2; compiled++)
#define OF(body, user) (&(inner){(body), (user), 1, NULL})

BODY(dot) {
    out[0] = total(ty_mul(in[0], in[1]));
    return TY_OK;
}

TEST(vmap_takes_any_axis_or_none) {
    ty_tensor *x = counting(TY_DIMS(2, 3), TY_F32);
    ty_vmap_options o = ty_vmap_defaults();
    inner f = {dot, NULL, 2, &o};
    o.in_axes = (int[]){-1, TY_UNMAPPED};
    expect_values(RUN(false, mapped, &f, x, F32(1, 10)), 30, 41, 52);
    expect_shape(RUN(false, mapped, &f, ty_zeros(TY_DIMS(2, 0), TY_F32), F32(1, 10)), TY_DIMS(0));
    o.in_axes = (int[]){0, 1};
    expect_error(RUN(false, mapped, &f, x, x), TY_ERROR_SHAPE, "vmap", "input 1 has 3 samples");
    o.in_axes = (int[]){0, 2};
    expect_error(RUN(false, mapped, &f, x, x), TY_ERROR_SHAPE, "no axis 2");
    o.in_axes = (int[]){TY_UNMAPPED, TY_UNMAPPED};
    expect_error(RUN(false, mapped, &f, x, x), TY_ERROR_ARGUMENT, "no input is mapped");
    expect_error(RUN(false, mapped, OF(NULL, NULL), x), TY_ERROR_ARGUMENT, "body is NULL");
}

/* x^2 y, and y^3 beside it. */
BODY(polynomial) {
    out[0] = total(ty_mul(ty_square(in[0]), in[1]));
    if (user) out[1] = ty_pow(in[1], ty_int(3));
    return TY_OK;
}

BODY(scaled_squares) {
    out[0] = ty_mul(ty_square(in[0]), in[1]);
    return TY_OK;
}

TEST(derivatives_of_a_polynomial) {
    ty_tensor *in[] = {F32(1, 2), ty_reshape(F32(3), TY_SCALAR)}, *out[2], *found[4];
    expect_ok(ty_value_and_grad(polynomial, in, in, 2, out, 2, found));
    expect_values(out[1], 27);
    expect_values(found[0], 6, 12);
    expect_values(found[1], 5);
    assert_false(ty_requires_grad(out[0]) || ty_requires_grad(found[0]));

    ty_pullback *p = ty_vjp(polynomial, in, in, 2, out, 2);
    expect_ok(ty_pullback_call(p, (ty_tensor *[]){NULL, ty_float(2)}, 2, found, 2));
    expect_values(found[0], 0, 0);
    expect_values(found[1], 54);
    expect_error(ty_pullback_call(p, in, 1, found, 2), TY_ERROR_SHAPE, "gradient 0 has shape (2");
    ty_pullback_free(p);

    for (int forward = 0; forward < 2; forward++) {
        expect_ok((forward ? ty_jacfwd : ty_jacrev)(scaled_squares, NULL, in, 2, out, 1, found));
        expect_same(found[0], TENSOR(TY_F32, TY_DIMS(2, 2), 6, 0, 0, 12));
        expect_same(found[1], F32(1, 4));
    }
    expect_ok(ty_hessian(polynomial, NULL, in, 2, out, 1, found));
    expect_values(found[0], 6, 0, 0, 6);
    expect_values(found[1], 2, 4);
    expect_values(found[2], 2, 4);
    expect_values(found[3], 0);
    expect_error(ty_value_and_grad(scaled_squares, NULL, in, 2, out, 1, found), TY_ERROR_SHAPE, "one element");
    expect_error(RUN(false, gradient, OF(dot, NULL), I64(1)), TY_ERROR_DTYPE, "input 0 is i64");
}

BODY(model_loss) {
    out[0] = total(ty_square(ty_gelu(ty_forward(user, in[0]))));
    return TY_OK;
}

BODY(loss_with_weight) {
    ty_tensor **given = user; /* the input, and then the module */
    return ty_functional_call((ty_module *)given[1], (const char *[]){"weight"}, in, 1, model_loss, given[1], given,
                              out, 1);
}

TEST(per_sample_gradients_are_those_of_each_sample) {
    ty_module *m = ty_linear_new(3, 2, true);
    ty_tensor *x = noise(TY_DIMS(4, 3), TY_F32, 1), *w = ty_module_tensor(m, "weight"), *all, *one, *through;
    expect_ok(ty_per_sample_gradients(model_loss, m, &x, 1, &w, 1, &all, NULL));
    for (int64_t i = 0; i < 4; i++) {
        ty_tensor *given[] = {ty_select(x, 0, i), (ty_tensor *)m};
        expect_ok(ty_gradients(RUN(false, model_loss, m, given[0]), &w, 1, &one));
        expect_close(ty_select(all, 0, i), one, 1e-5);
        expect_close(RUN(i % 2, gradient, OF(loss_with_weight, given), ty_detach(w)), one, 1e-5);
    }
    assert_ptr_equal(ty_module_tensor(m, "weight"), w);
    expect_ok(ty_gradients(total(RUN(false, mapped, OF(model_loss, m), x)), &w, 1, &through));
    expect_close(through, ty_sum(all, TY_DIMS(0), false), 1e-5);
    ty_module_free(m);
}

BODY(attend) {
    ty_attention_options o = ty_attention_defaults();
    o.causal = TY_CAUSAL_START;
    out[0] = ty_scaled_dot_product_attention(in[0], in[0], in[0], &o);
    return TY_OK;
}

static int64_t kernels_of(ty_body body, void *user, ty_tensor *x, ty_tensor **result) {
    ty_scope scope = ty_scope_open();
    *result = ty_scope_yield(scope, RUN(false, body, user, x));
    return check_kernels(HERE, *result);
}

TEST(a_batched_attention_is_still_attention) {
    ty_tensor *x = noise(TY_DIMS(3, 2, 12, 4), TY_F32, 2), *plain, *found;
    int64_t kernels = kernels_of(attend, NULL, x, &plain);
    assert_int_equal(kernels_of(mapped, OF(attend, NULL), x, &found), kernels);
    expect_close(found, plain, 1e-5);
    inner *loss = OF(summed, OF(attend, NULL));
    kernels = kernels_of(gradient, loss, x, &plain);
    assert_int_equal(kernels_of(mapped, OF(gradient, loss), x, &found), kernels);
    expect_close(found, plain, 1e-5);
    assert_int_equal(kernels_of(gradient, OF(summed, OF(mapped, OF(attend, NULL))), x, &found), kernels);
    expect_close(found, plain, 1e-5);
}

TEST(the_tangent_of_attention_stores_no_scores) {
    ty_tensor *x = noise(TY_DIMS(1, 2, 256, 4), TY_F32, 2), *found;
    assert_in_range(kernels_of(slope, OF(attend, NULL), x, &found), 1, 2);
}

BODY(root) {
    out[0] = ty_sqrt(in[0]);
    return TY_OK;
}

BODY(looked_up) {
    out[0] = ty_mul(in[0], total(ty_index_select(user, 0, ty_cast(ty_reshape(ty_neg(in[0]), TY_DIMS(1)), TY_I64))));
    return TY_OK;
}

/* Either branch would give a NaN or a bad index to the other's samples. */
BODY(by_sign) { return ty_cond(ty_gt(in[0], ty_int(0)), root, looked_up, user, in, 1, out, 1); }

TEST(samples_take_their_own_branches) {
    ty_tensor *x = F32(4, -1, 16), *table = F32(5, 7);
    inner *f = OF(by_sign, table);
    BOTH_WAYS {
        expect_values(RUN(compiled, mapped, f, x), 2, -7, 4);
        expect_values(RUN(compiled, mapped, OF(gradient, f), x), 0.25, 7, 0.125);
        expect_values(RUN(compiled, gradient, OF(summed, OF(mapped, f)), x), 0.25, 7, 0.125);
        expect_values(RUN(compiled, mapped, OF(slope, f), x), 0.25, 7, 0.125);
        expect_error(RUN(compiled, mapped, f, F32(4, -2)), TY_ERROR_INDEX, "out of range");
    }
}

BODY(is_small) {
    out[0] = ty_lt(in[0], ty_int(10));
    return TY_OK;
}

BODY(doubled) {
    out[0] = ty_mul(in[0], ty_int(2));
    return TY_OK;
}

BODY(grown) { return ty_while_loop(is_small, doubled, NULL, in, 1, out); }

/* The loop would never end for a sample that does not take it. */
BODY(grown_if_positive) { return ty_cond(ty_gt(in[0], ty_int(0)), grown, doubled, NULL, in, 1, out, 1); }

TEST(samples_leave_a_loop_at_their_own_time) {
    ty_tensor *x = F32(1, 3, 20, -1);
    inner *f = OF(grown_if_positive, NULL);
    BOTH_WAYS {
        expect_values(RUN(compiled, mapped, f, x), 16, 12, 20, -2);
        expect_values(RUN(compiled, mapped, OF(mapped, f), ty_reshape(x, TY_DIMS(2, 2))), 16, 12, 20, -2);
        expect_values(RUN(compiled, mapped, OF(slope, f), x), 16, 4, 1, 2);
        expect_values(RUN(compiled, slope, OF(mapped, f), x), 16, 4, 1, 2);
        expect_error(RUN(compiled, mapped, OF(gradient, f), x), TY_ERROR_GRADIENT, "while_loop");
    }
}

BODY(noisy) {
    out[0] = ty_add(in[0], ty_rand(TY_SCALAR, TY_F32));
    return TY_OK;
}

TEST(random_draws_are_the_same_or_different_or_refused) {
    ty_tensor *x = ty_zeros(TY_DIMS(2, 2), TY_F32);
    ty_vmap_options same = ty_vmap_defaults(), different = same;
    same.randomness = TY_RANDOMNESS_SAME;
    different.randomness = TY_RANDOMNESS_DIFFERENT;
    BOTH_WAYS {
        expect_error(RUN(compiled, mapped, OF(noisy, NULL), x), TY_ERROR_STATE, "vmap", "randomness");
        inner each = {noisy, NULL, 1, &different};
        const double *v = values_of(RUN(compiled, mapped, (&(inner){mapped, &each, 1, &same}), x));
        assert_true(v[0] != v[1] && v[0] == v[2] && v[1] == v[3]);
        const double *w = values_of(RUN(compiled, mapped, (&(inner){mapped, &each, 1, &different}), x));
        assert_true(w[0] != w[1] && w[0] != w[2] && w[1] != w[2] && w[0] != w[3] && w[0] != v[0]);
    }
}

/* Adds to the captured tensor, or else to its input. */
BODY(accumulate) {
    out[0] = in[0];
    return ty_add_(user ? user : in[0], in[0]);
}

BODY(nonzero) {
    out[0] = total(ty_nonzero(in[0]));
    return ty_check(out[0]);
}

TEST(what_differs_between_samples_stays_inside) {
    ty_tensor *x = counting(TY_DIMS(2, 2), TY_F32), *sum = F32(5, 6);
    BOTH_WAYS {
        expect_error(RUN(compiled, mapped, OF(accumulate, sum), x), TY_ERROR_STATE, "vmap", "outside");
        expect_values(sum, 5, 6);
        expect_error(RUN(compiled, mapped, OF(accumulate, NULL), x), TY_ERROR_STATE, "wrote to its input 0");
        expect_error(RUN(compiled, mapped, OF(nonzero, NULL), x), TY_ERROR_STATE, "vmap", "size");
    }
}

BODY(convolved) {
    out[0] = total(ty_conv1d(in[0], ty_unsqueeze(in[0], 0), NULL, NULL));
    return TY_OK;
}

BODY(convolved_rows) { return ty_scan(convolved, NULL, NULL, 0, in, 1, out, 1, NULL); }

TEST(a_batched_composite_keeps_its_rule_inside_a_scan) {
    ty_tensor *x = counting(TY_DIMS(2, 2, 1, 3), TY_F32);
    BOTH_WAYS expect_same(RUN(compiled, gradient, OF(summed, OF(mapped, OF(convolved_rows, NULL))), x), ty_add(x, x));
}

BODY(recur) {
    out[0] = ty_tanh(ty_add(in[1], ty_linear(in[0], user, NULL)));
    return TY_OK;
}

/* The rows depend on the weight too, so the backward loop stacks their gradients. */
BODY(recurrence) {
    ty_tensor *rows = ty_matmul(user, in[0]), *first = ty_select(user, 0, 0);
    return ty_scan(recur, in[0], &first, 1, &rows, 1, out, 0, NULL);
}

TEST(a_weights_gradient_that_is_summed_after_its_scan) {
    ty_tensor *w = noise(TY_DIMS(3, 3), TY_F64, 1), *x = noise(TY_DIMS(4, 2, 3), TY_F64, 2);
    inner *loss = OF(summed, OF(recurrence, x));
    expect_close(RUN(true, gradient, loss, w), RUN(false, gradient, loss, w), 1e-12);
    inner *first = OF(summed, OF(gradient, loss));
    expect_close(RUN(true, gradient, first, w), RUN(false, gradient, first, w), 1e-12);
    expect_close(RUN(true, slope, first, w), RUN(false, slope, first, w), 1e-12);
}

BODY(call_it) { return ty_call(user, in, 1, out, 1); }

TEST(transforms_go_through_a_compiled_function) {
    ty_function *f = ty_compile(root, NULL, 1, 1, NULL);
    BOTH_WAYS expect_values(RUN(compiled, mapped, OF(gradient, OF(call_it, f)), F32(4, 16)), 0.25, 0.125);
    ty_function_free(f);
}

BODY(spread) {
    out[0] = ty_logsumexp(in[0], TY_ALL, false);
    return TY_OK;
}

TEST(one_trace_serves_every_size) {
    ty_function *f = ty_compile(mapped, OF(gradient, OF(spread, NULL)), 1, 1, NULL);
    expect_ok(ty_function_dynamic(f, 0, 0, "samples", 8));
    expect_ok(ty_function_dynamic(f, 0, 1, "length", 8));
    for (int64_t n = 2; n < 5; n++) {
        ty_tensor *x = noise(TY_DIMS(n, 7 - n), TY_F32, 3);
        expect_close(RUN(false, call_it, f, x), ty_softmax(x, 1), 1e-5);
    }
    ty_function_free(f);
}

static ty_status times_three(ty_tensor *g, ty_tensor *y, ty_tensor *const *xs, ty_tensor **found, void *detaches) {
    (void)y, (void)xs;
    found[0] = ty_mul(detaches ? ty_detach(g) : g, ty_int(3));
    return TY_OK;
}

BODY(with_own_rule) {
    out[0] = ty_custom_gradient(ty_round(in[0]), in, 1, times_three, NULL, user);
    return TY_OK;
}

TEST(a_custom_gradient_holds_under_every_transform) {
    ty_tensor *x = F32(1, 2);
    expect_values(RUN(false, slope, OF(with_own_rule, NULL), x), 3, 3);
    expect_values(RUN(false, gradient, OF(summed, OF(mapped, OF(with_own_rule, NULL))), x), 3, 3);
    expect_error(RUN(false, slope, OF(with_own_rule, x), x), TY_ERROR_GRADIENT, "forward mode", "custom_gradient");
}
