/* How operands of different dtypes and shapes meet: PyTorch's promotion and NumPy's broadcasting.
 *
 * Operands come in three ranks of priority: tensors with axes, tensors of rank 0, and weak numbers. One of a lower
 * priority decides the dtype only if it is of a higher kind (bool, integer, float), and a weak float then gives f32.
 * Weak numbers on their own keep their full width, like Python's. */
#ifndef TARRY_LAZY_OPS_PROMOTE_H
#define TARRY_LAZY_OPS_PROMOTE_H

#include "lazy/node.h"

bool promote_types(ty_dtype a, ty_dtype b, ty_dtype *result);
bool promote_dtype(node *const *operands, size_t count, ty_dtype *result);
/* Whether `from` is of no higher kind than `to`, so that a result may be written there. Records no error. */
bool promote_can_write(ty_dtype from, ty_dtype to);

/* These replace the operands: expanded to their common shape, and cast to the dtype first. If all are weak, they stay
 * so. */
bool promote_broadcast(node **operands, size_t count);
bool promote_operands(node **operands, size_t count, ty_dtype dtype);

/* The dtype that arithmetic on `dtype` is done in: f32 for narrow floats. */
static inline ty_dtype promote_wide_dtype(ty_dtype dtype) { return dtype_is_narrow_float(dtype) ? TY_F32 : dtype; }
node *promote_widen(node *x);
/* promote_operands for a composite that rounds once: to the wide form of `dtype`, which receives what they promote to.
 */
bool promote_operands_wide(node **operands, size_t count, ty_dtype *dtype);
/* The dtype of a result that must be a float: f32 for bools and integers. */
static inline ty_dtype promote_float_dtype(ty_dtype dtype) { return dtype_is_float(dtype) ? dtype : TY_F32; }
/* x if it is a float; else f32, or a weak f64 if x is weak. */
node *promote_to_float(node *x);
/* x cast to the dtype of `like`. */
node *promote_like(node *x, const node *like);
/* x, but f32 if it is a weak float: what a number becomes when it turns into a tensor on its own. */
node *promote_settle(node *x);
/* A value of rank 0 cast to the dtype, for filling. A number that is beyond the dtype's range is an error. */
node *promote_fill(node *value, ty_dtype dtype);

/* Each gives x, or an error if its dtype is of the wrong kind. A number is anything but a bool. */
node *promote_require_float(node *x);
node *promote_require_number(node *x);

#endif
