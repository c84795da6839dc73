/* Values that depend on no tensor. Like all composites, these pass a NULL node on, and record their own failures. */
#ifndef TARRY_LAZY_OPS_LITERAL_H
#define TARRY_LAZY_OPS_LITERAL_H

#include "lazy/node.h"

/* Each has the shape and the dtype of `like`. The first is for the library's own constants, which are compiled into
 * kernels; the others are for a user's numbers and for sizes, which are passed at launch. */
node *literal_const(const node *like, double value);
node *literal_scalar(const node *like, double value);
node *literal_size(const node *like, sym size);

/* A weak f64 of rank 0, as from ty_float. */
node *literal_number(double value);
node *literal_zeros(const ty_dims *shape, ty_dtype dtype);
/* i64: each element's position along the axis. */
node *literal_positions(const ty_dims *shape, int axis);

#endif
