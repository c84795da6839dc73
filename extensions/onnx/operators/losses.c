/* The losses of classifiers. */
#include "operators/operands.h"

/* No tensor has so many classes. */
#define NO_LABEL (INT64_C(1) << 50)

static ty_cross_entropy_options options_of(onnx_call *c) {
    static const ty_reduction reductions[] = {TY_REDUCE_MEAN, TY_REDUCE_SUM, TY_REDUCE_NONE};
    ty_cross_entropy_options o = ty_cross_entropy_defaults();
    o.weight = onnx_input(c, 2);
    o.ignore_index = onnx_int(c, "ignore_index", NO_LABEL);
    o.reduction = reductions[onnx_choice(c, "reduction", "mean sum none")];
    return o;
}

static ty_tensor *negative_log_likelihood(onnx_call *c) {
    ty_cross_entropy_options o = options_of(c);
    return ty_nll_loss(onnx_input(c, 0), onnx_input(c, 1), &o);
}

static ty_tensor *softmax_cross_entropy(onnx_call *c) {
    ty_cross_entropy_options o = options_of(c);
    if (!onnx_rank_within(c, 0, 2, TY_MAX_RANK)) return NULL;
    ty_tensor *logarithms = onnx_log_softmax(onnx_wide_input(c, 0), 1);
    if (o.weight) o.weight = onnx_wide_input(c, 2);
    onnx_set(c, 1, ty_cast(logarithms, c->in[0]->dtype));
    return ty_cast(ty_nll_loss(logarithms, onnx_input(c, 1), &o), c->in[0]->dtype);
}

const onnx_operator onnx_losses_operators[] = {
    {"NegativeLogLikelihoodLoss", 12, 2, 3, .build = negative_log_likelihood},
    {"SoftmaxCrossEntropyLoss", 12, 2, 3, .build = softmax_cross_entropy},
    {0},
};
