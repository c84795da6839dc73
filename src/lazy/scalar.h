/* One element of any dtype, and the elementwise ops of ops.def on it. Every backend must agree with these. */
#ifndef TARRY_LAZY_SCALAR_H
#define TARRY_LAZY_SCALAR_H

#include "lazy/op.h"

/* The element's bytes as they are in memory, zero-extended. A bool is 0 or 1; in memory, any other byte reads as 1. */
typedef uint64_t scalar;

/* `from` is the dtype of the last operand, and `to` that of the result. */
scalar scalar_apply(op o, ty_dtype to, ty_dtype from, const scalar *operands);
scalar scalar_cast(scalar x, ty_dtype from, ty_dtype to);

scalar scalar_from_double(double value, ty_dtype to);
scalar scalar_from_int(int64_t value, ty_dtype to);
double scalar_to_double(scalar x, ty_dtype from);
int64_t scalar_to_int(scalar x, ty_dtype from);
/* The ends of the dtype's range: the infinities for floats. */
scalar scalar_lowest(ty_dtype d);
scalar scalar_highest(ty_dtype d);
/* What a reduction or a scan starts from: 0, 1, or an end of the range. */
scalar scalar_identity(op fold, ty_dtype d);

/* The address need not be aligned. */
scalar scalar_load(const void *address, ty_dtype d);
void scalar_store(void *address, ty_dtype d, scalar x);

/* scalar_apply on dense host arrays of `count` elements, which need not be aligned. The result may be one of the
 * operands, unless its elements are wider. */
void scalar_apply_array(op o, ty_dtype to, ty_dtype from, const void *const *operands, void *result, size_t count);

#endif
