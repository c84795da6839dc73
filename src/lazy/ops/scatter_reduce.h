/* A scatter that combines the values that meet. */
#ifndef TARRY_LAZY_OPS_SCATTER_REDUCE_H
#define TARRY_LAZY_OPS_SCATTER_REDUCE_H

#include "lazy/node.h"

#include <tarry/types.h>

/* As ty_scatter_reduce, with operands as for lookup_scatter. */
node *scatter_reduce(node *x, int axis, node *index, node *source, ty_scatter_reduction how, bool include_self);

#endif
