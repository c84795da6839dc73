/* Checks and conversions that several files of operators share. A check that fails is the call's failure. */
#ifndef TARRY_ONNX_OPERATORS_OPERANDS_H
#define TARRY_ONNX_OPERATORS_OPERANDS_H

#include "operator.h"

/* Whether input i is left out, or has a rank from `low` to `high`. */
bool onnx_rank_within(onnx_call *c, size_t i, int low, int high);
/* An integer attribute from `least` to 2^30, so that a product of two cannot overflow; `least` after a failure. A
 * default below `least` makes it required. */
int64_t onnx_count(onnx_call *c, const char *name, int64_t otherwise, int64_t least);

/* For what is not implemented: an attribute with any other value than `only`, an input, and an output. */
void onnx_only(onnx_call *c, const char *name, int64_t only);
void onnx_without_input(onnx_call *c, size_t i, const char *name);
void onnx_without_output(onnx_call *c, size_t i, const char *name);

/* The dtype that arithmetic is done in. */
static inline ty_dtype onnx_wide_dtype(ty_dtype dtype) { return dtype == TY_F64 ? TY_F64 : TY_F32; }
/* An input of one element, with rank 0; NULL if it is left out or empty. */
ty_tensor *onnx_scalar_input(onnx_call *c, size_t i);
/* x + addend, or x if that is NULL. */
static inline ty_tensor *onnx_plus(ty_tensor *x, ty_tensor *addend) { return addend ? ty_add(x, addend) : x; }
/* log(sum(exp(shifted))) of values whose maximum is 0, with the 1 of that kept apart so that it swallows nothing. */
ty_tensor *onnx_log_sum_of_shifted(ty_tensor *shifted, ty_dims axes, bool keepdim);
/* ty_log_softmax, but accurate near 0 too, as ONNX asks. The axis is not negative. */
ty_tensor *onnx_log_softmax(ty_tensor *x, int axis);
/* 0 to count - 1, on an axis that has `after` axes of extent 1 behind it. */
ty_tensor *onnx_positions(int64_t count, int after, ty_dtype dtype);
static inline int64_t onnx_ceil_divide(int64_t a, int64_t b) {
    return ty_sym_floor_divide(ty_sym_add(a, ty_sym_sub(b, 1)), b);
}

#endif
