/* Chains of operators that ONNX Runtime's optimisers write as one. Here they are chains again, and the scheduler fuses
 * them. */
#include "operators/activation.h"
#include "operators/operands.h"
#include "operators/windows.h"

/* The activation is the row's. */
static ty_tensor *biased_activation(onnx_call *c) {
    return ty_cast(c->node->row->unary(onnx_plus(onnx_wide_input(c, 0), onnx_input(c, 1))), c->in[0]->dtype);
}

static ty_tensor *quick_gelu(onnx_call *c) {
    ty_tensor *x = onnx_wide_input(c, 0);
    return ty_cast(ty_mul(x, ty_sigmoid(ty_mul(x, ty_float(onnx_float(c, "alpha", 1.702))))), c->in[0]->dtype);
}

static ty_tensor *gated_by_gelu(ty_tensor *x) {
    ty_tensor *halves = ty_unflatten(x, -1, TY_DIMS(2, -1));
    return ty_mul(ty_select(halves, -2, 0), ty_gelu(ty_select(halves, -2, 1)));
}

static ty_tensor *bias_add(onnx_call *c) {
    return ty_add(ty_add(onnx_input(c, 0), onnx_input(c, 1)), onnx_input(c, 2));
}

/* Over the last axis, in f32 or f64. The shift may be NULL. */
static ty_tensor *normalised(ty_tensor *x, ty_tensor *scale, ty_tensor *shift, double epsilon, bool centres) {
    ty_dims width = TY_DIMS(ty_sym_size(x, -1));
    return centres ? ty_layer_norm(x, width, scale, shift, epsilon) : ty_rms_norm(x, width, scale, epsilon);
}

static ty_tensor *skip_layer_norm(onnx_call *c) {
    bool centres = c->node->row->variant;
    onnx_without_output(c, 1, "mean");
    onnx_without_output(c, 2, "inv_std_var");
    ty_tensor *sum = onnx_plus(ty_add(onnx_wide_input(c, 0), onnx_input(c, 1)), onnx_input(c, centres ? 4 : 3));
    onnx_set(c, 3, ty_cast(sum, c->in[0]->dtype));
    ty_tensor *shift = centres ? onnx_wide_input(c, 3) : NULL;
    ty_tensor *y = normalised(sum, onnx_wide_input(c, 2), shift, onnx_float(c, "epsilon", 1e-12), centres);
    return ty_cast(y, c->in[0]->dtype);
}

/* Output 1 is the length of each sequence, for Attention's mask. */
static ty_tensor *embed_layer_norm(onnx_call *c) {
    enum { WORDS, SEGMENTS, WORD_TABLE, POSITION_TABLE, SEGMENT_TABLE, SCALE, SHIFT, MASK, POSITIONS };
    double epsilon = onnx_float(c, "epsilon", 1e-12);
    onnx_count(c, "mask_index_type", 0, 0); /* it only says whether the node has output 1 */
    if (!onnx_has(c, WORD_TABLE) || !onnx_has(c, SCALE))
        return onnx_fail(c, TY_ERROR_ARGUMENT, "word_embedding and gamma must be given");
    ty_dtype dtype = c->in[WORD_TABLE]->dtype;
    ty_tensor *words = onnx_input(c, WORDS);
    ty_tensor *positions = onnx_has(c, POSITIONS) ? onnx_input(c, POSITIONS) : ty_arange_along(words, 1);
    ty_tensor *sum = ty_cast(ty_embedding(words, onnx_input(c, WORD_TABLE), NULL), onnx_wide_dtype(dtype));
    sum = ty_add(sum, ty_embedding(positions, onnx_input(c, POSITION_TABLE), NULL));
    if (onnx_has(c, SEGMENTS))
        sum = ty_add(sum, ty_embedding(onnx_input(c, SEGMENTS), onnx_input(c, SEGMENT_TABLE), NULL));
    ty_tensor *counted = onnx_has(c, MASK) ? ty_eq(onnx_input(c, MASK), ty_int(1)) : ty_zeros_like(words);
    onnx_set(c, 1, ty_cast(ty_sum(counted, TY_DIMS(1), false), TY_I32));
    onnx_set(c, 2, ty_cast(sum, dtype));
    return ty_cast(normalised(sum, onnx_wide_input(c, SCALE), onnx_wide_input(c, SHIFT), epsilon, true), dtype);
}

/* A vector is never transposed. */
static ty_tensor *factor(onnx_call *c, size_t i, bool transposed, bool batch_is_inside) {
    ty_tensor *x = onnx_input(c, i);
    if (batch_is_inside) x = ty_movedim(x, 0, -2);
    return transposed && c->in[i]->shape.rank > 1 ? ty_transpose(x, -2, -1) : x;
}

static ty_tensor *fused_matmul(onnx_call *c) {
    ty_tensor *a = factor(c, 0, onnx_int(c, "transA", 0), onnx_int(c, "transBatchA", 0));
    ty_tensor *b = factor(c, 1, onnx_int(c, "transB", 0), onnx_int(c, "transBatchB", 0));
    return ty_mul(ty_matmul(a, b), ty_float(onnx_float(c, "alpha", 1)));
}

static ty_tensor *fused_gemm(onnx_call *c) {
    onnx_activation after = onnx_activation_named(c, onnx_string(c, "activation", "Affine"));
    after.alpha = onnx_float(c, "activation_alpha", after.alpha);
    after.beta = onnx_float(c, "activation_beta", after.beta);
    ty_tensor *beta = ty_float(onnx_float(c, "beta", 1));
    return onnx_activate(&after, onnx_plus(fused_matmul(c), onnx_has(c, 2) ? ty_mul(onnx_input(c, 2), beta) : NULL));
}

static ty_tensor *fused_conv(onnx_call *c) {
    onnx_activation after = onnx_activation_named(c, onnx_string(c, "activation", "Affine"));
    const onnx_attribute *parameters = onnx_attribute_of(c, "activation_params", ONNX_FLOATS);
    if (parameters && parameters->count > 0) after.alpha = parameters->floats[0];
    if (parameters && parameters->count > 1) after.beta = parameters->floats[1];
    ty_tensor *y = onnx_convolve(c, onnx_input(c, 0), onnx_input(c, 1), onnx_input(c, 2));
    return y ? onnx_activate(&after, onnx_plus(y, onnx_input(c, 3))) : NULL;
}

const onnx_operator onnx_vendor_fusions_operators[] = {
    {"com.microsoft.BiasAdd", 1, 3, 3, .build = bias_add},
    {"com.microsoft.BiasGelu", 1, 2, 2, .build = biased_activation, .unary = ty_gelu},
    {"com.microsoft.BiasSplitGelu", 1, 2, 2, .build = biased_activation, .unary = gated_by_gelu},
    {"com.microsoft.EmbedLayerNormalization", 1, 1, 9, .build = embed_layer_norm},
    {"com.microsoft.FastGelu", 1, 1, 2, .build = biased_activation, .unary = ty_gelu_tanh},
    {"com.microsoft.FusedConv", 1, 2, 4, .build = fused_conv},
    {"com.microsoft.FusedGemm", 1, 2, 3, .build = fused_gemm},
    {"com.microsoft.FusedMatMul", 1, 2, 2, .build = fused_matmul},
    {"com.microsoft.Gelu", 1, 1, 1, .build = biased_activation, .unary = ty_gelu},
    {"com.microsoft.QuickGelu", 1, 1, 1, .build = quick_gelu},
    {"com.microsoft.SkipLayerNormalization", 1, 3, 5, .build = skip_layer_norm, .variant = true},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, 3, 4, .build = skip_layer_norm},
    {0},
};
