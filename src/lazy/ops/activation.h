/* Elementwise activations. They compute narrow floats in f32 and round once. */
#ifndef TARRY_LAZY_OPS_ACTIVATION_H
#define TARRY_LAZY_OPS_ACTIVATION_H

#include "lazy/node.h"

/* These keep the dtype of integers. */
node *activation_relu(node *x);
node *activation_hardtanh(node *x, double low, double high);
/* These turn bools and integers into f32. */
node *activation_hardsigmoid(node *x);
node *activation_hardswish(node *x);
/* The halves a and b of a resolved axis give a * sigmoid(b). */
node *activation_glu(node *x, int axis);
/* The weight has one slope, or one for each channel, and promotes with x. */
node *activation_prelu(node *x, node *weight);

/* The rest take only floats. */
node *activation_mish(node *x);
node *activation_selu(node *x);
node *activation_gelu(node *x);
node *activation_gelu_tanh(node *x);
node *activation_silu(node *x);
node *activation_logsigmoid(node *x);
node *activation_leaky_relu(node *x, double negative_slope);
node *activation_elu(node *x, double alpha);
node *activation_softplus(node *x, double beta, double threshold);

#endif
