/* Padding in the modes of ty_pad. There is an amount for each axis, and a negative one crops. */
#ifndef TARRY_LAZY_OPS_PADDING_H
#define TARRY_LAZY_OPS_PADDING_H

#include "lazy/node.h"

#include <tarry/types.h>

/* The extent that an axis must have to be padded so. The caller checks it, since the extent may be dynamic. */
sym padding_least_extent(sym before, sym after, ty_pad_mode pad_mode);
/* `fill` is for TY_PAD_CONSTANT, and has rank 0 and x's dtype. */
node *padding_apply(node *x, const sym *before, const sym *after, ty_pad_mode pad_mode, node *fill);

#endif
