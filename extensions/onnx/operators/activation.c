#include "operators/activation.h"

/* Not strcasecmp, which depends on the locale. Every name is letters. */
static bool spells(const char *given, const char *name) {
    while (*name && (*given | 0x20) == (*name | 0x20)) given++, name++;
    return !*given && !*name;
}

onnx_activation onnx_activation_named(onnx_call *c, const char *name) {
    static const struct {
        const char *name;
        onnx_activation defaults;
    } all[] = {
        {"Sigmoid", {ONNX_SIGMOID, 0, 0, 0}},
        {"Tanh", {ONNX_TANH, 0, 0, 0}},
        {"Relu", {ONNX_RELU, 0, 0, 0}},
        {"Softsign", {ONNX_SOFTSIGN, 0, 0, 0}},
        {"Softplus", {ONNX_SOFTPLUS, 0, 0, 0}},
        {"LeakyRelu", {ONNX_LEAKY_RELU, 1, 0.01, 0}},
        {"ThresholdedRelu", {ONNX_THRESHOLDED_RELU, 1, 1, 0}},
        {"Elu", {ONNX_ELU, 1, 1, 0}},
        {"Affine", {ONNX_AFFINE, 2, 1, 0}},
        {"ScaledTanh", {ONNX_SCALED_TANH, 2, 1, 1}},
        {"HardSigmoid", {ONNX_HARD_SIGMOID, 2, 0.2, 0.5}},
        {"Clip", {ONNX_CLIP, 2, -INFINITY, INFINITY}},
    };
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (spells(name, all[i].name)) return all[i].defaults;
    onnx_fail(c, TY_ERROR_FORMAT, "the activation %s is not supported", onnx_quote(name).text);
    return all[0].defaults;
}

ty_tensor *onnx_activate(const onnx_activation *a, ty_tensor *x) {
    ty_tensor *alpha = ty_float(a->alpha), *beta = ty_float(a->beta);
    switch (a->kind) {
    case ONNX_SIGMOID: return ty_sigmoid(x);
    case ONNX_TANH: return ty_tanh(x);
    case ONNX_RELU: return ty_relu(x);
    case ONNX_SOFTSIGN: return ty_div(x, ty_add(ty_abs(x), ty_int(1)));
    case ONNX_SOFTPLUS: return ty_logaddexp(x, ty_float(0));
    case ONNX_LEAKY_RELU: return ty_leaky_relu(x, a->alpha);
    case ONNX_THRESHOLDED_RELU: return ty_where(ty_gt(x, alpha), x, ty_float(0));
    case ONNX_ELU: return ty_elu(x, a->alpha);
    case ONNX_AFFINE: return ty_mulacc(x, alpha, beta);
    case ONNX_SCALED_TANH: return ty_mul(ty_tanh(ty_mul(x, beta)), alpha);
    case ONNX_HARD_SIGMOID: return ty_clamp(ty_mulacc(x, alpha, beta), ty_int(0), ty_int(1));
    case ONNX_CLIP: break;
    }
    return ty_clamp(x, alpha, beta);
}
