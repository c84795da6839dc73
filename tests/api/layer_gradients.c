/* The gradient rules of the layers against finite differences. A layer's operands are all cut from the one x. */
#include "differences.h"

static ty_tensor *part(ty_tensor *x, int64_t start, ty_dims shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) count *= shape.at[axis];
    return ty_reshape(ty_narrow(x, 0, start, count), shape);
}

static ty_tensor *row(ty_tensor *x, int64_t index) { return ty_select(x, 0, index); }

static ty_tensor *activations(ty_tensor *x) {
    x = ty_mul(x, ty_float(3));
    ty_tensor *each[] = {ty_gelu(row(x, 0)),          ty_gelu_tanh(row(x, 1)),       ty_silu(row(x, 2)),
                         ty_logsigmoid(row(x, 3)),    ty_leaky_relu(row(x, 4), 0.1), ty_elu(row(x, 5), 2),
                         ty_softplus(row(x, 6), 2, 4)};
    return ty_stack(each, LENGTH_OF(each), 0);
}

GRADIENT(activations, TY_DIMS(7, 4), activations(x))
GRADIENT(linear, TY_DIMS(14), ty_linear(part(x, 0, TY_DIMS(2, 3)), part(x, 6, TY_DIMS(2, 3)), part(x, 12, TY_DIMS(2))))
GRADIENT(embedding, TY_DIMS(3, 2), ty_embedding(I64(2, 0, 2), x, NULL))

GRADIENT(layer_norm, TY_DIMS(4, 3), ty_layer_norm(ty_narrow(x, 0, 0, 2), TY_DIMS(3), row(x, 2), row(x, 3), 0.1))
GRADIENT(rms_norm, TY_DIMS(3, 2, 2), ty_rms_norm(ty_narrow(x, 0, 0, 2), TY_DIMS(2, 2), row(x, 2), 0.1))
GRADIENT(group_norm, TY_DIMS(16),
         ty_group_norm(part(x, 0, TY_DIMS(1, 4, 2)), 2, part(x, 8, TY_DIMS(4)), part(x, 12, TY_DIMS(4)), 0.1))
GRADIENT(batch_norm, TY_DIMS(16),
         ty_batch_norm(part(x, 0, TY_DIMS(3, 2, 2)), NULL, NULL, part(x, 12, TY_DIMS(2)), part(x, 14, TY_DIMS(2)), true,
                       0.1, 0.1))

static const ty_conv_options strided = {1, {2, {2, 1}}, {1, {1}}, {2, {1, 2}}, 2, false};
static const ty_pool_options overlapping = {1, {1, {2}}, {1, {1}}, {1, {1}}, true, false, 0};

GRADIENT(convolution, TY_DIMS(38),
         ty_conv2d(part(x, 0, TY_DIMS(2, 4, 3)), part(x, 24, TY_DIMS(2, 1, 3, 2)), part(x, 36, TY_DIMS(2)), &strided))
GRADIENT(max_pool, TY_DIMS(1, 4, 5), ty_max_pool2d(x, TY_DIMS(3), &overlapping))
GRADIENT(average_pool, TY_DIMS(1, 4, 5), ty_avg_pool2d(x, TY_DIMS(3), &overlapping))

static ty_tensor *attention(ty_tensor *x) {
    ty_attention_options o = ty_attention_defaults();
    o.causal = TY_CAUSAL_END;
    o.enable_gqa = true;
    o.attn_mask = part(x, 20, TY_DIMS(2, 3));
    return ty_scaled_dot_product_attention(part(x, 0, TY_DIMS(2, 2, 2)), part(x, 8, TY_DIMS(1, 3, 2)),
                                           part(x, 14, TY_DIMS(1, 3, 2)), &o);
}

GRADIENT(attention, TY_DIMS(26), attention(x))

static ty_tensor *weighted_cross_entropy(ty_tensor *logits, ty_tensor *target) {
    ty_cross_entropy_options o = ty_cross_entropy_defaults();
    o.weight = F64(1, 2, 0.5);
    o.label_smoothing = 0.2;
    return ty_cross_entropy(logits, target, &o);
}

GRADIENT(cross_entropy, TY_DIMS(3, 3), weighted_cross_entropy(x, I64(2, -100, 1)))
GRADIENT(cross_entropy_of_probabilities, TY_DIMS(2, 2, 3), weighted_cross_entropy(row(x, 0), ty_softmax(row(x, 1), 1)))
GRADIENT(differences, TY_DIMS(2, 3),
         ty_add(ty_mse_loss(row(x, 0), row(x, 1), TY_REDUCE_MEAN), ty_l1_loss(row(x, 0), row(x, 1), TY_REDUCE_NONE)))
GRADIENT(binary_cross_entropy, TY_DIMS(3, 2),
         ty_binary_cross_entropy(ty_sigmoid(row(x, 0)), row(x, 1), row(x, 2), TY_REDUCE_SUM))
GRADIENT(binary_cross_entropy_with_logits, TY_DIMS(3, 2),
         ty_binary_cross_entropy_with_logits(row(x, 0), row(x, 1), NULL, TY_REDUCE_NONE, row(x, 2)))

static ty_tensor *transposed(ty_tensor *x) {
    ty_conv_transpose_options options = ty_conv_transpose_defaults();
    options.stride = TY_DIMS(2);
    options.padding = options.output_padding = TY_DIMS(1);
    return ty_conv_transpose1d(part(x, 0, TY_DIMS(2, 3)), part(x, 6, TY_DIMS(2, 1, 3)), part(x, 12, TY_DIMS(1)),
                               &options);
}

GRADIENT(conv_transpose, TY_DIMS(13), transposed(x))
GRADIENT(resizing, TY_DIMS(1, 5),
         ty_adaptive_avg_pool(ty_interpolate(ty_adaptive_max_pool(x, TY_DIMS(3)), TY_DIMS(7), TY_INTERPOLATE_LINEAR),
                              TY_DIMS(2)))
