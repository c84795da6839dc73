/* Activations, dense layers, normalisations and losses. Numbers of nine digits are PyTorch's, in f64. */
#include "support.h"

#define POINTS F32(-30, -2, -0.5, 0, 1, 30)
#define LOGITS TENSOR(TY_F32, TY_DIMS(3, 3), 1, 2, 3, 0, -1, 4, 2, 2, 0)

static ty_tensor *slope_of(ty_tensor *(*f)(ty_tensor *), ty_tensor *at) {
    ty_tensor *x = ty_parameter(at);
    expect_ok(ty_backward(ty_sum(f(x), TY_ALL, false)));
    return ty_grad(x);
}

TEST(activations) {
    expect_near(ty_gelu(POINTS), 1e-6, 0, -0.0455002639, -0.154268769, 0, 0.841344746, 30);
    expect_near(ty_gelu_tanh(POINTS), 1e-6, 0, -0.0454023059, -0.15428599, 0, 0.841191991, 30);
    expect_near(ty_silu(POINTS), 1e-6, 0, -0.238405844, -0.188770334, 0, 0.731058579, 30);
    expect_near(ty_logsigmoid(POINTS), 1e-6, -30, -2.12692801, -0.974076984, -0.693147181, -0.313261688, 0);
    expect_near(ty_elu(POINTS, 2), 1e-6, -2, -1.72932943, -0.786938681, 0, 1, 30);
    expect_near(ty_softplus(POINTS, 2, 20), 1e-6, 0, 0.00907496396, 0.156630844, 0.34657359, 1.06346401, 30);
    expect_values(ty_leaky_relu(POINTS, 0.5), -15, -1, -0.25, 0, 1, 30);
    expect_dtype(ty_gelu(VECTOR(TY_BF16, 1)), TY_BF16);
    expect_error(ty_silu(I64(1)), TY_ERROR_DTYPE, "silu", "i64");
}

static ty_tensor *unit_elu(ty_tensor *x) { return ty_elu(x, 1); }
static ty_tensor *unit_softplus(ty_tensor *x) { return ty_softplus(x, 1, 20); }

TEST(saturated_activations_have_finite_gradients) {
    ty_tensor *(*const rising[])(ty_tensor *) = {ty_gelu, ty_gelu_tanh, ty_silu, unit_elu, unit_softplus};
    for (size_t i = 0; i < LENGTH_OF(rising); i++) expect_values(slope_of(rising[i], F32(-3000, 3000)), 0, 1);
    expect_values(slope_of(ty_logsigmoid, F32(-3000, 3000)), 1, 0);
}

TEST(linear_is_one_kernel_with_its_activation) {
    ty_tensor *weight = TENSOR(TY_F32, TY_DIMS(2, 3), 1, 2, 3, -4, -5, -6);
    ty_tensor *y = ty_relu(ty_linear(counting(TY_DIMS(2, 1, 3), TY_F32), weight, F32(10, 20)));
    expect_kernels(y, 1);
    expect_shape(y, TY_DIMS(2, 1, 2));
    expect_values(y, 18, 3, 36, 0);
    expect_values(ty_linear(F32(1, 0, 1), weight, NULL), 4, -10);
    expect_error(ty_linear(F32(1, 2), weight, NULL), TY_ERROR_SHAPE, "linear", "(2)", "(2, 3)");
    expect_error(ty_linear(F64(1, 2, 3), weight, NULL), TY_ERROR_DTYPE, "weight", "f32", "f64");
    expect_error(ty_linear(F32(1, 2, 3), weight, F32(1, 2, 3)), TY_ERROR_SHAPE, "bias", "(3)");
}

TEST(a_narrow_linear_rounds_after_its_bias) {
    ty_tensor *x = VECTOR(TY_F16, 2048, 1), *weight = TENSOR(TY_F16, TY_DIMS(1, 2), 1, 1);
    expect_values(ty_linear(x, weight, VECTOR(TY_F16, 1)), 2050);
}

TEST(embedding_sums_the_gradients_of_repeated_rows_but_for_padding) {
    ty_tensor *table = ty_parameter(counting(TY_DIMS(3, 2), TY_F32));
    ty_embedding_options o = ty_embedding_defaults();
    o.padding_idx = -3;
    ty_tensor *rows = ty_embedding(TENSOR(TY_I32, TY_DIMS(2, 2), 2, 0, 2, 1), table, &o);
    expect_shape(rows, TY_DIMS(2, 2, 2));
    expect_values(rows, 4, 5, 0, 1, 4, 5, 2, 3);
    expect_ok(ty_backward(ty_sum(rows, TY_ALL, false)));
    expect_values(ty_grad(table), 0, 0, 1, 1, 2, 2);
    expect_error(ty_embedding(I64(-1), table, NULL), TY_ERROR_INDEX, "embedding", "-1", "3");
    expect_error(ty_embedding(F32(1), table, NULL), TY_ERROR_DTYPE, "embedding", "f32");
}

TEST(layer_norm_is_one_kernel_and_survives_a_large_mean) {
    ty_tensor *x = TENSOR(TY_F32, TY_DIMS(2, 2), 1e6, 1e6 + 2, 7, -1);
    ty_tensor *y = ty_layer_norm(x, TY_DIMS(2), F32(2, 3), F32(10, 20), 0);
    expect_kernels(y, 1);
    expect_values(y, 8, 23, 12, 17);
    expect_error(ty_layer_norm(x, TY_DIMS(3), NULL, NULL, 0), TY_ERROR_SHAPE, "layer_norm", "(3)", "(2, 2)");
    expect_error(ty_layer_norm(x, TY_DIMS(2), F32(1), NULL, 0), TY_ERROR_SHAPE, "weight", "(1)", "(2)");
}

TEST(a_narrow_norm_does_not_overflow) {
    expect_values(ty_rms_norm(VECTOR(TY_F16, 60000, -60000), TY_DIMS(2), NULL, NAN), 1, -1);
    expect_values(ty_rms_norm(F32(0, 0), TY_DIMS(2), NULL, NAN), 0, 0);
}

TEST(batch_norm_refuses_what_it_cannot_estimate_and_leaves_the_statistics) {
    ty_tensor *x = TENSOR(TY_F32, TY_DIMS(2, 1), 1, 3), *mean = F32(0);
    expect_error(ty_batch_norm(x, NULL, NULL, NULL, NULL, false, 0.1, 0), TY_ERROR_ARGUMENT, "running mean");
    expect_error(ty_batch_norm(ty_narrow(x, 0, 0, 1), mean, F32(1), NULL, NULL, true, 0.1, 0), TY_ERROR_SHAPE,
                 "(1, 1)");
    expect_error(ty_batch_norm(x, mean, F32(1, 1), NULL, NULL, true, 0.1, 0), TY_ERROR_SHAPE, "running variance",
                 "(2)");
    expect_values(mean, 0);
    expect_values(ty_batch_norm(x, NULL, NULL, NULL, NULL, true, 0.1, 0), -1, 1);
}

TEST(cross_entropy_with_each_option) {
    ty_cross_entropy_options o = ty_cross_entropy_defaults();
    expect_near(ty_cross_entropy(LOGITS, I64(2, 0, 1), NULL), 1e-6, 1.73032484);
    expect_near(ty_cross_entropy(LOGITS, I64(2, -100, 1), NULL), 1e-6, 0.58311482);
    expect_near(ty_nll_loss(ty_log_softmax(LOGITS, 1), I64(2, -100, 1), NULL), 1e-6, 0.58311482);
    o.reduction = TY_REDUCE_NONE;
    expect_near(ty_cross_entropy(LOGITS, VECTOR(TY_U8, 2, 0, 1), &o), 1e-6, 0.407605964, 4.02474489, 0.758623676);
    o.reduction = TY_REDUCE_SUM;
    o.label_smoothing = 0.2;
    expect_near(ty_cross_entropy(LOGITS, I64(2, 0, 1), &o), 1e-6, 5.32430786);
    o.reduction = TY_REDUCE_MEAN;
    o.weight = F32(1, 2, 0.5);
    expect_near(ty_cross_entropy(LOGITS, I64(2, -100, 1), &o), 1e-6, 0.79291754);
    ty_tensor *soft = TENSOR(TY_F32, TY_DIMS(3, 3), 0.2, 0.3, 0.5, 1, 0, 0, 0, 0.5, 0.5);
    expect_near(ty_cross_entropy(LOGITS, soft, &o), 1e-6, 2.35512311);
}

TEST(cross_entropy_takes_its_classes_on_axis_1_or_alone) {
    ty_tensor *by_position = ty_unsqueeze(ty_transpose(LOGITS, 0, 1), 0);
    expect_near(ty_cross_entropy(by_position, ty_unsqueeze(I64(2, 0, 1), 0), NULL), 1e-6, 1.73032484);
    expect_near(ty_cross_entropy(F32(1, 2, 3), ty_int(2), NULL), 1e-6, 0.407605964);
}

TEST(cross_entropy_of_huge_and_masked_logits) {
    ty_tensor *logits = ty_parameter(F32(1e30, 1e30, -INFINITY)), *loss = ty_cross_entropy(logits, ty_int(0), NULL);
    expect_near(loss, 1e-6, M_LN2);
    expect_ok(ty_backward(loss));
    expect_values(ty_grad(logits), -0.5, 0.5, 0);
}

TEST(labels_that_are_all_ignored_give_nan_and_no_gradient) {
    ty_tensor *logits = ty_parameter(TENSOR(TY_F32, TY_DIMS(1, 2), 1, 2));
    ty_tensor *loss = ty_cross_entropy(logits, I64(-100), NULL);
    expect_values(loss, NAN);
    expect_ok(ty_backward(loss));
    expect_values(ty_grad(logits), 0, 0);
}

TEST(bad_targets_name_their_cause) {
    expect_error(ty_cross_entropy(LOGITS, I64(0, 3, 1), NULL), TY_ERROR_INDEX, "cross_entropy", "3");
    expect_error(ty_cross_entropy(LOGITS, I64(0, -1, 1), NULL), TY_ERROR_INDEX, "cross_entropy", "-1");
    expect_error(ty_cross_entropy(LOGITS, I64(0, 1), NULL), TY_ERROR_SHAPE, "target", "(2)", "(3)");
    expect_error(ty_cross_entropy(LOGITS, F32(0, 1, 2), NULL), TY_ERROR_SHAPE, "integer labels", "(3, 3)");
    expect_error(ty_nll_loss(LOGITS, F32(0, 1, 2), NULL), TY_ERROR_DTYPE, "nll_loss", "f32");
    expect_error(ty_mse_loss(F32(1), F32(1), (ty_reduction)7), TY_ERROR_ARGUMENT, "reduction is 7");
    expect_error(ty_binary_cross_entropy(F32(1.5), F32(1), NULL, TY_REDUCE_MEAN), TY_ERROR_ARGUMENT,
                 "binary_cross_entropy", "between 0 and 1");
}

TEST(differences) {
    expect_values(ty_mse_loss(F32(1, 2), F32(3, -2), TY_REDUCE_MEAN), 10);
    expect_values(ty_l1_loss(F32(1, 2), F32(3), TY_REDUCE_NONE), 2, 1);
    expect_values(ty_mse_loss(VECTOR(TY_F16, 256, 0), VECTOR(TY_F16, 0, 0), TY_REDUCE_MEAN), 32768);
}

TEST(binary_cross_entropies_stay_finite_at_the_ends) {
    ty_tensor *target = F32(1, 0.5, 0, 1), *p = ty_parameter(F32(0, 0.25, 0.9, 1));
    ty_tensor *losses = ty_binary_cross_entropy(p, target, NULL, TY_REDUCE_NONE);
    expect_near(losses, 1e-6, 100, 0.836988217, 2.30258509, 0);
    expect_ok(ty_backward(ty_sum(losses, TY_ALL, false)));
    expect_near(ty_grad(p), 1e-6, -1e12, -4.0 / 3, 10, 0);
    expect_near(ty_binary_cross_entropy_with_logits(F32(-200, 0.25, 0.9, 200), target, F32(2), TY_REDUCE_NONE, F32(3)),
                1e-6, 1200, 2.55375768, 2.48230775, 0);
}
