/* The activations that only networks use. They take floats, compute narrow ones in f32 and round once. */
#ifndef TARRY_LAZY_OPS_NONLINEAR_H
#define TARRY_LAZY_OPS_NONLINEAR_H

#include "lazy/node.h"

node *nonlinear_gelu(node *x);
node *nonlinear_gelu_tanh(node *x);
node *nonlinear_silu(node *x);
node *nonlinear_logsigmoid(node *x);
node *nonlinear_leaky_relu(node *x, double negative_slope);
node *nonlinear_elu(node *x, double alpha);
node *nonlinear_softplus(node *x, double beta, double threshold);

#endif
