/* The calls that differentiate: leaves, grad mode, cut paths, higher orders and custom rules. */
#include "support.h"

static ty_tensor *total(ty_tensor *y) { return ty_sum(y, TY_ALL, false); }

TEST(backward_accumulates_until_it_is_cleared) {
    ty_tensor *x = ty_parameter(F32(1, 2)), *loss = total(ty_square(x));
    assert_false(ty_has_grad(x));
    expect_ok(ty_backward(loss));
    expect_ok(ty_backward(loss));
    expect_values(ty_grad(x), 4, 8);
    expect_ok(ty_set_grad(x, F32(10, 20)));
    expect_ok(ty_backward_with(ty_neg(x), F32(1, 2)));
    expect_values(ty_grad(x), 9, 18);
    expect_ok(ty_zero_grad(&x, 1));
    expect_error(ty_grad(x), TY_ERROR_GRADIENT, "grad", "no gradient");
}

TEST(backward_runs_nothing) {
    ty_tensor *w = ty_parameter(noise(TY_DIMS(8, 8), TY_F32, 1));
    int64_t kernels = ty_stat(TY_STAT_KERNELS_RUN);
    expect_ok(ty_backward(total(ty_tanh(ty_matmul(w, w)))));
    assert_int_equal(ty_stat(TY_STAT_KERNELS_RUN), kernels);
}

TEST(leaves_of_one_value_and_their_gradients_are_separate) {
    ty_tensor *ones = ty_ones(TY_DIMS(2), TY_F32), *a = ty_parameter(ones), *b = ty_parameter(ones);
    expect_ok(ty_backward(total(ty_add(a, b))));
    expect_ok(ty_mul_(ty_grad(a), ty_int(3)));
    expect_values(ty_grad(a), 3, 3);
    expect_values(ty_grad(b), 1, 1);
}

TEST(an_op_that_changes_nothing_still_gives_no_leaf) {
    ty_tensor *x = ty_parameter(F32(1, 2)), *same = ty_flip(x, TY_SCALAR);
    assert_true(ty_is_leaf(x));
    assert_false(ty_is_leaf(same));
    expect_ok(ty_mul_(same, ty_int(2)));
    expect_ok(ty_backward(total(same)));
    expect_values(x, 1, 2);
    expect_values(ty_grad(x), 2, 2);
}

TEST(bad_requests_are_named) {
    ty_tensor *x = ty_parameter(F32(1, 2)), *gradient;
    expect_error(ty_parameter(I64(1)), TY_ERROR_DTYPE, "parameter", "i64");
    expect_error(ty_backward(x), TY_ERROR_SHAPE, "backward", "(2)");
    expect_error(ty_backward_with(x, F32(1)), TY_ERROR_SHAPE, "(1)", "(2)");
    expect_error(ty_backward(F32(1)), TY_ERROR_GRADIENT, "no parameter");
    expect_error(ty_gradients(ty_parameter(F32(1)), &x, 1, &gradient), TY_ERROR_GRADIENT, "does not depend");
    expect_error(ty_add_(ty_select(x, 0, 0), ty_int(1)), TY_ERROR_GRADIENT, "add_", "leaf");
    expect_values(x, 1, 2);
}

TEST(detach_and_grad_mode_cut_on_purpose) {
    ty_tensor *x = ty_parameter(F32(3));
    ty_scope scope = ty_scope_open();
    assert_true(ty_set_grad_enabled(false));
    ty_tensor *unrecorded = ty_scope_yield(scope, ty_square(x));
    assert_true(ty_is_grad_enabled());
    assert_false(ty_requires_grad(unrecorded));
    expect_ok(ty_backward(ty_mul(ty_mul(x, ty_detach(x)), unrecorded)));
    expect_values(ty_grad(x), 27);
}

TEST(a_frozen_leaf_collects_nothing) {
    ty_tensor *a = ty_parameter(F32(2)), *b = F32(5);
    expect_ok(ty_requires_grad_(a, false));
    expect_ok(ty_requires_grad_(b, true));
    expect_ok(ty_backward(ty_mul(a, b)));
    assert_false(ty_has_grad(a));
    expect_values(ty_grad(b), 2);
}

TEST(a_cut_is_named_before_any_kernel_runs) {
    ty_tensor *x = ty_parameter(noise(TY_DIMS(40), TY_F32, 1)), *scale = ty_parameter(F32(2)), *gradient;
    int64_t kernels = ty_stat(TY_STAT_KERNELS_RUN);
    ty_tensor *loss = ty_mul(ty_argmax(ty_exp(x), TY_ALL, false, TY_I32), scale);
    expect_error(ty_gradients(loss, &x, 1, &gradient), TY_ERROR_GRADIENT, "argmax");
    expect_ok(ty_backward(loss));
    expect_error(ty_grad(x), TY_ERROR_GRADIENT, "argmax");
    assert_int_equal(ty_stat(TY_STAT_KERNELS_RUN), kernels);
}

TEST(a_cut_is_named_after_its_value_was_read) {
    ty_tensor *x = ty_parameter(F32(1, 2)), *accuracy = ty_mean(ty_cast(ty_ge(x, ty_int(2)), TY_F32), TY_ALL, false);
    expect_values(accuracy, 0.5);
    expect_error(ty_backward(accuracy), TY_ERROR_GRADIENT, "ge");
}

TEST(a_write_does_not_spoil_an_earlier_ops_gradient) {
    ty_tensor *x = ty_parameter(F32(3)), *y = ty_clone(x), *loss = ty_mul(y, y);
    expect_ok(ty_zero_(y));
    ty_set_grad_enabled(false);
    expect_ok(ty_fill_(x, ty_int(100)));
    expect_ok(ty_backward(loss));
    expect_values(ty_grad(x), 6);
}

TEST(gradients_of_any_order) {
    ty_tensor *x = ty_parameter(F64(0.5)), *y = ty_mul(ty_sin(x), ty_exp(x));
    for (int order = 0; order < 4; order++) expect_ok(ty_gradients(y, &x, 1, &y));
    expect_near(y, 1e-12, -4 * sin(0.5) * exp(0.5));
    assert_false(ty_has_grad(x));
}

TEST(gradients_at_intermediate_values) {
    ty_tensor *x = ty_parameter(F32(1, 2)), *doubled = ty_mul(x, ty_int(2)), *gradients[2];
    expect_ok(ty_gradients(total(ty_square(doubled)), (ty_tensor *[]){doubled, x}, 2, gradients));
    expect_values(gradients[0], 4, 8);
    expect_values(gradients[1], 8, 16);
}

TEST(the_parameters_of_a_loss_come_oldest_first) {
    ty_tensor *a = ty_parameter(F32(1)), *cut_off = ty_parameter(F32(2)), *b = ty_parameter(F32(3)), *found[2];
    ty_tensor *loss = ty_add(ty_mul(b, ty_mul(a, b)), ty_detach(cut_off));
    size_t count = 0;
    expect_ok(ty_parameters_of(loss, NULL, 0, &count));
    assert_int_equal(count, 2);
    expect_ok(ty_parameters_of(loss, found, 2, &count));
    expect_ok(ty_backward(loss));
    expect_values(ty_grad(found[0]), 9);
    expect_values(ty_grad(found[1]), 6);
    expect_ok(ty_zero_grad(found, count));
    assert_false(ty_has_grad(b));
}

/* For exp(inputs[0]) + inputs[1], but it gives the second input nothing. */
static ty_status exp_rule(ty_tensor *gradient, ty_tensor *output, ty_tensor *const *inputs, ty_tensor **input_gradients,
                          void *user) {
    (void)user;
    input_gradients[0] = ty_mul(gradient, ty_sub(output, ty_detach(inputs[1])));
    return TY_OK;
}

static void count_release(void *user) { ++*(int *)user; }

TEST(a_custom_rule_has_higher_orders_and_is_released_once) {
    int releases = 0;
    ty_scope scope = ty_scope_open();
    ty_tensor *inputs[] = {ty_parameter(F64(1)), ty_parameter(F64(5))}, *slope;
    ty_tensor *value = ty_add(ty_exp(ty_detach(inputs[0])), inputs[1]);
    ty_tensor *y = ty_custom_gradient(value, inputs, 2, exp_rule, count_release, &releases);
    expect_ok(ty_gradients(y, inputs, 1, &slope));
    expect_ok(ty_backward(slope));
    expect_near(ty_grad(inputs[0]), 1e-12, exp(1));
    assert_false(ty_has_grad(inputs[1]));
    assert_int_equal(releases, 0);
    ty_scope_close(scope);
    assert_int_equal(releases, 1);
}

static ty_status given_rule(ty_tensor *gradient, ty_tensor *output, ty_tensor *const *inputs,
                            ty_tensor **input_gradients, void *user) {
    (void)gradient, (void)output, (void)inputs;
    input_gradients[0] = user;
    return TY_OK;
}

TEST(a_custom_rule_that_goes_wrong_changes_nothing) {
    ty_tensor *x = ty_parameter(F32(1, 2)), *loss = total(x);
    expect_error(ty_backward(ty_custom_gradient(loss, &x, 1, given_rule, NULL, F32(1, 2, 3))), TY_ERROR_SHAPE, "(3)",
                 "(2)");
    expect_error(ty_backward(ty_custom_gradient(loss, &x, 1, given_rule, NULL, ty_neg(BOOLS(1)))), TY_ERROR_DTYPE,
                 "neg");
    assert_false(ty_has_grad(x));
    expect_ok(ty_backward(ty_custom_gradient(loss, &x, 1, given_rule, NULL, F32(7, 8))));
    expect_values(ty_grad(x), 7, 8);
}

TEST(a_write_through_a_detached_view_keeps_its_gradient_to_that_view) {
    ty_tensor *v = ty_parameter(F32(1, 1)), *w = ty_parameter(F32(3)), *base = ty_mul(v, ty_int(2));
    ty_tensor *hidden = ty_detach(base), *at_hidden;
    expect_ok(ty_mul_(ty_narrow(hidden, 0, 1, 1), w));
    expect_ok(ty_add_(hidden, w));
    assert_true(ty_requires_grad(hidden) && !ty_is_leaf(hidden) && !ty_requires_grad(ty_detach(hidden)));
    expect_values(base, 5, 9);

    ty_tensor *loss = ty_sum(ty_square(hidden), TY_ALL, false);
    expect_ok(ty_gradients(loss, &hidden, 1, &at_hidden));
    expect_values(at_hidden, 10, 18);
    expect_ok(ty_backward(loss));
    expect_values(ty_grad(w), 10 + 18 * 3);
    assert_false(ty_has_grad(v));

    expect_ok(ty_backward(ty_sum(base, TY_ALL, false)));
    expect_values(ty_grad(v), 2, 2);
    expect_values(ty_grad(w), 10 + 18 * 3);

    ty_tensor *average = F32(0);
    expect_ok(ty_add_(ty_detach(average), w));
    assert_false(ty_requires_grad(average));
}
