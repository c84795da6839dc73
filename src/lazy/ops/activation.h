/* Elementwise activations. They compute narrow floats in f32 and round once, and all but relu take only floats. */
#ifndef TARRY_LAZY_OPS_ACTIVATION_H
#define TARRY_LAZY_OPS_ACTIVATION_H

#include "lazy/node.h"

node *activation_relu(node *x);
node *activation_gelu(node *x);
node *activation_gelu_tanh(node *x);
node *activation_silu(node *x);
node *activation_logsigmoid(node *x);
node *activation_leaky_relu(node *x, double negative_slope);
node *activation_elu(node *x, double alpha);
node *activation_softplus(node *x, double beta, double threshold);

#endif
