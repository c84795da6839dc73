/* Exact sums of products of 8-bit integers, less their zero points, as i32. A zero point is NULL if there is none. */
#ifndef TARRY_LAZY_OPS_QUANTIZED_H
#define TARRY_LAZY_OPS_QUANTIZED_H

#include "lazy/ops/window.h"

node *quantized_matmul(node *a, node *b, node *a_zero, node *b_zero);
/* The window is as for convolution_apply. */
node *quantized_convolution(node *x, node *weight, node *x_zero, node *weight_zero, const window *w, sym groups);

#endif
