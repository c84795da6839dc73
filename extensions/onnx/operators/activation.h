/* Activations that an attribute names, as in recurrent and fused operators. */
#ifndef TARRY_ONNX_OPERATORS_ACTIVATION_H
#define TARRY_ONNX_OPERATORS_ACTIVATION_H

#include "operator.h"

typedef enum onnx_activation_kind {
    ONNX_SIGMOID,
    ONNX_TANH,
    ONNX_RELU,
    ONNX_SOFTSIGN,
    ONNX_SOFTPLUS,
    ONNX_LEAKY_RELU,
    ONNX_THRESHOLDED_RELU,
    ONNX_ELU,
    ONNX_AFFINE,
    ONNX_SCALED_TANH,
    ONNX_HARD_SIGMOID,
    ONNX_CLIP
} onnx_activation_kind;

typedef struct onnx_activation {
    onnx_activation_kind kind;
    int parameter_count; /* how many of the next two it has */
    double alpha, beta;
} onnx_activation;

/* The one of that name, in any case, with its default parameters. */
onnx_activation onnx_activation_named(onnx_call *c, const char *name);
ty_tensor *onnx_activate(const onnx_activation *a, ty_tensor *x);

#endif
