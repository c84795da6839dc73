/* Tensors made from a rule rather than from data. They live on the default backend, and take no memory until a value
 * needs it. */
#ifndef TARRY_CREATION_H
#define TARRY_CREATION_H

#include <tarry/types.h>

TY_BEGIN_DECLS

/* Zeros, and ones, throughout. */
TY_API ty_tensor *ty_zeros(ty_dims shape, ty_dtype dtype);
TY_API ty_tensor *ty_ones(ty_dims shape, ty_dtype dtype);
/* The dtype must be able to hold the value. For an integer that a double cannot hold, use ty_fill_ and ty_int. */
TY_API ty_tensor *ty_full(ty_dims shape, double value, ty_dtype dtype);

/* The same with the shape, dtype and backend of x. */
TY_API ty_tensor *ty_zeros_like(ty_tensor *x);
TY_API ty_tensor *ty_ones_like(ty_tensor *x);
TY_API ty_tensor *ty_full_like(ty_tensor *x, double value);

/* start, start + step, ... up to but not including stop. */
TY_API ty_tensor *ty_arange(double start, double stop, double step, ty_dtype dtype);
/* The i64 positions 0, 1, ... along one axis of x, whose extent may be dynamic. */
TY_API ty_tensor *ty_arange_along(ty_tensor *x, int axis);
/* `steps` evenly spaced values; the first is start and the last is stop. */
TY_API ty_tensor *ty_linspace(double start, double stop, int64_t steps, ty_dtype dtype);
/* The base to the power of each of those. */
TY_API ty_tensor *ty_logspace(double start, double stop, int64_t steps, double base, ty_dtype dtype);
/* Ones on the diagonal and zeros elsewhere. */
TY_API ty_tensor *ty_eye(int64_t rows, int64_t columns, ty_dtype dtype);

/* The i64 rows and columns, as (2, count) in row-major order, of the elements that ty_tril and ty_triu keep. Outside
 * a trace they are computed at once. */
TY_API ty_tensor *ty_tril_indices(int64_t rows, int64_t columns, int64_t diagonal);
TY_API ty_tensor *ty_triu_indices(int64_t rows, int64_t columns, int64_t diagonal);

TY_END_DECLS

#endif
