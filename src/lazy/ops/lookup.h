/* Reading and writing at positions that tensors give. Axes are resolved, and indices are i64 and already checked
 * against the axis; the shapes are checked here. */
#ifndef TARRY_LAZY_OPS_LOOKUP_H
#define TARRY_LAZY_OPS_LOOKUP_H

#include "lazy/node.h"

/* As torch.gather and torch.scatter; `o` is SCATTER or SCATTER_ADD. */
node *lookup_gather(node *x, int axis, node *index);
node *lookup_scatter(op o, node *x, int axis, node *index, node *source);
/* The values that such a scatter takes from its source, in the shape of the index. */
node *lookup_scattered_part(node *source, node *index);

/* As numpy.take: the axis is replaced by the axes of the index, which may have any rank. An embedding is axis 0. */
node *lookup_take(node *x, int axis, node *index);
/* Its inverse, for values of the shape that lookup_take gives. */
node *lookup_put(op o, node *x, int axis, node *index, node *values);

/* node_gather for an index that is not checked, along an axis that may be empty. A position out of range gives some
 * value, which the caller must not use. */
node *lookup_unchecked(node *x, int axis, node *index);
/* lookup_gather, with x and the index broadcast off the axis. */
node *lookup_take_along(node *x, int axis, node *index);
/* x with successive elements of the source wherever the mask, of x's shape, holds. The source has enough of them. */
node *lookup_masked_scatter(node *x, node *mask, node *source);

/* Bools along a new last axis. */
node *lookup_one_hot(node *index, sym classes);

#endif
