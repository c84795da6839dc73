/* Gradients where the derivative does not exist or its formula fails, and what they cost. */
#include "support.h"

static ty_tensor *total(ty_tensor *y) { return ty_sum(y, TY_ALL, false); }

static ty_tensor *gradient_of(ty_tensor *y, ty_tensor *x) {
    ty_tensor *gradient;
    expect_ok(ty_gradients(total(y), &x, 1, &gradient));
    return gradient;
}

TEST(each_op_has_its_own_rule_at_ties) {
    ty_tensor *a = ty_parameter(F32(2, 1)), *b = ty_parameter(F32(2, 3)), *x = ty_parameter(F32(5, 5, 1)), *by_axis[2];
    expect_values(gradient_of(ty_maximum(a, b), a), 0.5, 0);
    expect_values(gradient_of(ty_minimum(a, b), b), 0.5, 0);
    expect_values(gradient_of(ty_amax(x, TY_ALL, false), x), 0.5, 0.5, 0);
    expect_ok(ty_max(x, 0, false, by_axis));
    expect_values(gradient_of(by_axis[0], x), 1, 0, 0);
}

TEST(kinks_follow_pytorch) {
    ty_tensor *x = ty_parameter(F32(0, 1, 2));
    expect_values(gradient_of(ty_relu(x), x), 0, 1, 1);
    expect_values(gradient_of(ty_abs(x), x), 0, 1, 1);
    expect_values(gradient_of(ty_clamp(x, ty_float(0), ty_float(1)), x), 1, 1, 0);
    expect_values(gradient_of(ty_pow(x, ty_int(0)), x), 0, 0, 0);
    expect_values(gradient_of(ty_pow(ty_float(0), x), x), 0, 0, 0);
}

TEST(slopes_at_poles_follow_pytorch) {
    ty_tensor *x = ty_parameter(F32(0, INFINITY));
    expect_values(gradient_of(ty_pow(x, ty_int(-2)), x), -INFINITY, 0);
    expect_values(gradient_of(ty_trunc_divide(ty_float(1), x), x), 0, 0);
}

TEST(what_is_overwritten_gets_zero) {
    ty_tensor *x = ty_parameter(F32(1, 2)), *y = ty_exp(x);
    expect_ok(ty_zero_(y));
    expect_values(gradient_of(y, x), 0, 0);
}

TEST(an_in_place_op_on_the_gradient_path_still_fuses) {
    ty_tensor *x = ty_parameter(noise(TY_DIMS(64), TY_F32, 1)), *y = ty_exp(x);
    expect_ok(ty_relu_(y));
    expect_kernels(gradient_of(y, x), 1);
}

TEST(norms_are_flat_at_zero) {
    ty_tensor *x = ty_parameter(F32(0, 0));
    expect_values(gradient_of(ty_norm(x, 2, TY_ALL, false), x), 0, 0);
    expect_values(gradient_of(ty_norm(x, 0.5, TY_ALL, false), x), 0, 0);
    expect_values(gradient_of(ty_std(x, TY_ALL, 1, false), x), 0, 0);
    expect_values(gradient_of(ty_atan2(x, x), x), 0, 0);
}

TEST(saturated_activations_give_zero) {
    ty_tensor *x = ty_parameter(F32(-300, 0, 300));
    expect_values(gradient_of(ty_sigmoid(x), x), 0, 0.25, 0);
    expect_values(gradient_of(ty_tanh(x), x), 0, 1, 0);
    expect_values(gradient_of(ty_logsumexp(x, TY_ALL, false), x), 0, 0, 1);
}

TEST(where_selects_the_gradient_before_the_branch_sees_it) {
    ty_tensor *x = ty_parameter(F32(0, 4)), *positive = ty_gt(x, ty_float(0));
    expect_values(gradient_of(ty_where(positive, ty_log(x), ty_float(0)), x), NAN, 0.25);
    expect_values(gradient_of(ty_log(ty_where(positive, x, ty_float(1))), x), 0, 0.25);
}

TEST(empty_tensors_keep_their_gradients) {
    ty_tensor *a = ty_parameter(ty_zeros(TY_DIMS(2, 0), TY_F32)), *b = ty_parameter(ty_zeros(TY_DIMS(0, 2), TY_F32));
    expect_ok(ty_backward(total(ty_matmul(a, b))));
    expect_shape(ty_grad(a), TY_DIMS(2, 0));
    expect_shape(ty_grad(b), TY_DIMS(0, 2));
    ty_tensor *x = ty_parameter(F32(1, 2));
    expect_values(gradient_of(ty_slice(x, 0, 1, 1, 1), x), 0, 0);
    expect_shape(gradient_of(ty_prod(a, TY_DIMS(1), false), a), TY_DIMS(2, 0));
    expect_shape(gradient_of(ty_cumprod(a, 1), a), TY_DIMS(2, 0));
}

TEST(gradients_have_the_dtype_of_their_leaf) {
    const ty_dtype floats[] = {TY_F16, TY_BF16, TY_F32, TY_F64};
    for (size_t i = 0; i < LENGTH_OF(floats); i++) {
        ty_tensor *w = ty_parameter(TENSOR(floats[i], TY_DIMS(2, 2), 1, 2, 3, 4));
        ty_tensor *y = ty_relu(ty_matmul(TENSOR(floats[i], TY_DIMS(1, 2), -2, 1), ty_mul(w, ty_float(2))));
        ty_tensor *gradient = gradient_of(ty_mul(y, F64(3, 5)), w);
        expect_dtype(gradient, floats[i]);
        expect_values(gradient, -12, 0, 6, 0);
    }
}

TEST(a_cut_path_names_the_op_that_was_written) {
    ty_tensor *x = ty_parameter(F32(1, 2));
    expect_error(ty_backward(total(ty_cast(ty_gt(x, ty_float(1)), TY_F32))), TY_ERROR_GRADIENT, "gt");
    expect_error(ty_backward(total(ty_cast(ty_isnan(x), TY_F32))), TY_ERROR_GRADIENT, "isnan");
    expect_error(ty_backward(ty_cast(ty_argmax(x, TY_ALL, false, TY_I32), TY_F32)), TY_ERROR_GRADIENT, "argmax");
    expect_error(ty_backward(total(ty_cast(ty_cast(x, TY_I32), TY_F32))), TY_ERROR_GRADIENT, "cast");
    expect_error(ty_backward(total(ty_cast(ty_nonzero(x), TY_F32))), TY_ERROR_GRADIENT, "nonzero");
}

TEST(a_transposed_weight_gets_its_update_in_one_contraction) {
    const ty_dtype floats[] = {TY_F32, TY_BF16};
    for (size_t i = 0; i < LENGTH_OF(floats); i++) {
        ty_tensor *x = noise(TY_DIMS(3, 8, 16), floats[i], 1), *w = ty_parameter(noise(TY_DIMS(24, 16), floats[i], 2));
        ty_tensor *gradient, *arriving = noise(TY_DIMS(3, 8, 24), floats[i], 3);
        expect_ok(ty_gradients_with(ty_matmul(x, ty_transpose(w, 0, 1)), arriving, &w, 1, &gradient));
        ty_set_grad_enabled(false);
        expect_kernels(ty_sub(w, ty_mul(gradient, ty_float(0.1))), 1);
        ty_set_grad_enabled(true);
    }
}

TEST(a_thousand_slices_of_one_source_add_up) {
    enum { ROWS = 1000 };
    ty_tensor *x = ty_parameter(ty_zeros(TY_DIMS(ROWS, 2), TY_F32)), *rows[ROWS];
    expect_ok(ty_unbind(x, 0, rows, ROWS));
    ty_tensor *weights = counting(TY_DIMS(ROWS, 2), TY_F32);
    expect_same(gradient_of(ty_mul(ty_stack(rows, ROWS, 0), weights), x), weights);

    ty_tensor *without_first = ty_mul(ty_stack(rows + 1, ROWS - 1, 0), ty_slice(weights, 0, 1, TY_END, 1));
    expect_ok(ty_zero_(ty_select(weights, 0, 0)));
    expect_same(gradient_of(without_first, x), weights);
}

TEST(stacked_diamonds_are_walked_once) {
    ty_tensor *x = ty_parameter(F32(3, 5)), *y = x;
    for (int i = 0; i < 60; i++) y = ty_add(ty_mul(y, ty_float(0.25)), ty_mul(ty_flip(y, TY_ALL), ty_float(0.75)));
    expect_near(y, 1e-5, 4, 4);
    expect_near(gradient_of(y, x), 1e-5, 1, 1);
}
