/* Finding the library's composites in what an exporter has spelt out in primitives. Each is asked by the last node of
 * its pattern, and gives that node's result, or NULL if there is no match. */
#ifndef TARRY_ONNX_OPERATORS_FUSION_H
#define TARRY_ONNX_OPERATORS_FUSION_H

#include "operator.h"

/* For a Mul or a Div: a layer norm, an RMS norm, or a GELU. */
ty_tensor *onnx_fuse_scaling(onnx_call *c);
/* For a Log: the normaliser of a log-softmax. */
ty_tensor *onnx_fuse_log(onnx_call *c);
/* For a MatMul. */
ty_tensor *onnx_fuse_attention(onnx_call *c);

/* The call of that operator that gave v, behind any that only pass it on; or NULL. It accepts NULL. */
const onnx_call *onnx_made_by(const onnx_value *v, const char *type);
/* The axes that a node of the Reduce family reduces. */
ty_dims onnx_reduced_axes(onnx_call *c);

#endif
