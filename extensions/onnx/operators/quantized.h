/* Linear quantisation, in which integer codes stand for (code - zero) * scale. */
#ifndef TARRY_ONNX_OPERATORS_QUANTIZED_H
#define TARRY_ONNX_OPERATORS_QUANTIZED_H

#include "operator.h"

/* The scale and the zero point broadcast to the codes, and either may be NULL. */
typedef struct onnx_quantized {
    ty_tensor *codes, *scale, *zero;
} onnx_quantized;

/* From three inputs. A scale or a zero point of one element gets rank 0. */
onnx_quantized onnx_quantized_input(onnx_call *c, size_t codes, size_t scale, size_t zero);
/* As DynamicQuantizeLinear. */
onnx_quantized onnx_quantize_dynamically(ty_tensor *x);
/* The values, in f32. */
ty_tensor *onnx_dequantize(onnx_quantized q);
/* The codes of values that are divided by their scale already. The zero point may be NULL. */
ty_tensor *onnx_encode(ty_tensor *steps, ty_tensor *zero, ty_dtype dtype);
/* The exact matrix product in i32; and its values. Vectors of scales and zero points go with a's rows and b's columns.
 */
onnx_quantized onnx_quantized_product(onnx_quantized a, onnx_quantized b);
ty_tensor *onnx_real_product(onnx_quantized a, onnx_quantized b);
/* The codes of q's values for the scale and the zero point in two inputs, where the second gives their dtype. */
ty_tensor *onnx_requantize(onnx_call *c, onnx_quantized q, size_t scale, size_t zero);
/* For each position along the axis of x, the element of its block. */
ty_tensor *onnx_from_blocks(ty_tensor *per_block, ty_tensor *x, int axis, int64_t block_size);

#endif
