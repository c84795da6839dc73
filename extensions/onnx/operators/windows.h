/* The attributes that convolutions and pools share, for operators that build on those. */
#ifndef TARRY_ONNX_OPERATORS_WINDOWS_H
#define TARRY_ONNX_OPERATORS_WINDOWS_H

#include "operator.h"

/* Each has a value for each spatial axis. Only the padding may be dynamic. */
typedef struct onnx_window {
    ty_dims kernel, strides, dilations, before, after;
} onnx_window;

/* Reads strides, dilations, pads and auto_pad, for an input (batch, channels, extents...). */
bool onnx_read_window(onnx_call *c, ty_dims input_shape, ty_dims kernel, onnx_window *w);
/* What Conv makes of these floats with the node's attributes. The bias may be NULL. NULL after a failure. */
ty_tensor *onnx_convolve(onnx_call *c, ty_tensor *x, ty_tensor *weight, ty_tensor *bias);

#endif
