/* Activations with attributes, the softmax family, and dropout. Narrow floats are computed in f32 and rounded once. */
#include "operators/operands.h"

static ty_tensor *rounded(onnx_call *c, ty_tensor *y) { return ty_cast(y, c->in[0]->dtype); }

static ty_tensor *times(ty_tensor *x, double factor) { return factor == 1 ? x : ty_mul(x, ty_float(factor)); }

static ty_tensor *celu(onnx_call *c) {
    double alpha = onnx_float(c, "alpha", 1);
    ty_tensor *x = onnx_wide_input(c, 0), *zero = ty_float(0);
    ty_tensor *below = times(ty_expm1(ty_div(ty_clamp(x, NULL, zero), ty_float(alpha))), alpha);
    return rounded(c, ty_where(ty_gt(x, zero), x, below));
}

static ty_tensor *elu(onnx_call *c) { return ty_elu(onnx_input(c, 0), onnx_float(c, "alpha", 1)); }

static ty_tensor *selu(onnx_call *c) {
    double alpha = onnx_float(c, "alpha", 1.67326319217681884765625),
           gamma = onnx_float(c, "gamma", 1.05070102214813232421875);
    return rounded(c, times(ty_elu(onnx_wide_input(c, 0), alpha), gamma));
}

static ty_tensor *leaky_relu(onnx_call *c) { return ty_leaky_relu(onnx_input(c, 0), onnx_float(c, "alpha", 0.01F)); }

static ty_tensor *prelu(onnx_call *c) {
    ty_tensor *x = onnx_input(c, 0);
    return ty_where(ty_gt(x, ty_int(0)), x, ty_mul(x, onnx_input(c, 1)));
}

static ty_tensor *thresholded_relu(onnx_call *c) {
    ty_tensor *x = onnx_input(c, 0);
    return ty_where(ty_gt(x, ty_float(onnx_float(c, "alpha", 1))), x, ty_float(0));
}

static ty_tensor *hard_sigmoid(onnx_call *c) {
    ty_tensor *line = times(onnx_wide_input(c, 0), onnx_float(c, "alpha", 0.2F));
    return rounded(c, ty_hardtanh(ty_add(line, ty_float(onnx_float(c, "beta", 0.5))), 0, 1));
}

static ty_tensor *shrink(onnx_call *c) {
    double bias = onnx_float(c, "bias", 0), limit = onnx_float(c, "lambd", 0.5);
    ty_tensor *x = onnx_wide_input(c, 0);
    ty_tensor *above = ty_where(ty_gt(x, ty_float(limit)), ty_sub(x, ty_float(bias)), ty_float(0));
    return rounded(c, ty_where(ty_lt(x, ty_float(-limit)), ty_add(x, ty_float(bias)), above));
}

/* From the threshold on, log(1 + exp(x)) is x in f64 too. */
static ty_tensor *softplus(onnx_call *c) { return ty_softplus(onnx_input(c, 0), 1, 40); }

static ty_tensor *softsign(onnx_call *c) {
    ty_tensor *x = onnx_wide_input(c, 0);
    return rounded(c, ty_div(x, ty_add(ty_abs(x), ty_float(1))));
}

static ty_tensor *gated(onnx_call *c, ty_tensor *gate) {
    return rounded(c, onnx_has(c, 1) ? ty_mul(gate, onnx_wide_input(c, 1)) : gate);
}

static ty_tensor *gelu(onnx_call *c) {
    bool approximate = onnx_choice(c, "approximate", "none tanh");
    return gated(c, (approximate ? ty_gelu_tanh : ty_gelu)(onnx_wide_input(c, 0)));
}

static ty_tensor *swish(onnx_call *c) {
    double alpha = onnx_float(c, "alpha", 1);
    ty_tensor *x = onnx_wide_input(c, 0);
    return gated(c, alpha == 1 ? ty_silu(x) : ty_mul(x, ty_sigmoid(times(x, alpha))));
}

static ty_tensor *hardmax(ty_tensor *x, int axis) {
    ty_tensor *positions = ty_arange_along(x, axis);
    for (int i = axis + 1; i < ty_rank(x); i++) positions = ty_unsqueeze(positions, -1);
    return ty_cast(ty_eq(positions, ty_argmax(x, TY_DIMS(axis), true, TY_I64)), ty_dtype_of(x));
}

enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };

/* Before opset 13, these work on all the axes from `axis` on. */
static ty_tensor *softmax(onnx_call *c) {
    static ty_tensor *(*const kinds[])(ty_tensor *, int) = {ty_softmax, onnx_log_softmax, hardmax};
    int rank = c->in[0]->shape.rank, axis = onnx_axis(c, onnx_int(c, "axis", c->opset >= 13 ? -1 : 1), rank);
    ty_tensor *x = onnx_input(c, 0);
    if (onnx_is_empty(c->in[0]->shape.at[axis])) return x;
    if (c->opset >= 13 || axis == rank - 1) return kinds[c->node->row->variant](x, axis);
    return ty_reshape_as(kinds[c->node->row->variant](ty_flatten(x, axis, -1), axis), x);
}

static ty_tensor *dropout(onnx_call *c) {
    double ratio = onnx_number(c, 2, 0) ? onnx_real(c, 1, 0.5) : 0;
    if (ratio == 0) {
        if (onnx_wants(c, 1)) onnx_set(c, 1, ty_ones(c->in[0]->shape, c->opset >= 10 ? TY_BOOL : c->in[0]->dtype));
        return onnx_set_value(c, 0, c->in[0]);
    }
    ty_tensor *x = onnx_input(c, 0), *gains = ty_dropout(ty_ones_like(x), ratio, true);
    onnx_set(c, 1, ty_cast(gains, TY_BOOL));
    return ty_mul(x, gains);
}

const onnx_operator onnx_activations_operators[] = {
    {"Celu", 12, 1, 1, .build = celu},
    {"Dropout", 7, 1, 3, .build = dropout},
    {"Elu", 1, 1, 1, .build = elu},
    {"GeGLU", 29, 2, 2, .build = gelu},
    {"Gelu", 20, 1, 1, .build = gelu},
    {"HardSigmoid", 1, 1, 1, .build = hard_sigmoid},
    {"Hardmax", 1, 1, 1, softmax, .variant = HARDMAX},
    {"LeakyRelu", 1, 1, 1, .build = leaky_relu},
    {"LogSoftmax", 1, 1, 1, softmax, .variant = LOG_SOFTMAX},
    {"PRelu", 7, 2, 2, .build = prelu},
    {"Selu", 6, 1, 1, .build = selu},
    {"Shrink", 9, 1, 1, .build = shrink},
    {"Softmax", 1, 1, 1, softmax, .variant = SOFTMAX},
    {"Softplus", 1, 1, 1, .build = softplus},
    {"Softsign", 1, 1, 1, .build = softsign},
    {"SwiGLU", 28, 2, 2, .build = swish},
    {"Swish", 24, 1, 1, .build = swish},
    {"ThresholdedRelu", 10, 1, 1, .build = thresholded_relu},
    {0},
};
