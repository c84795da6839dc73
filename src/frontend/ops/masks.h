/* Where a mask holds. The answer's shape depends on the mask's values, so these evaluate it; in a trace it has
 * a late size. */
#ifndef TARRY_FRONTEND_OPS_MASKS_H
#define TARRY_FRONTEND_OPS_MASKS_H

#include "frontend/tensor/tensor.h"

/* The row-major positions of the elements that are not zero: i64, of rank 1. */
node *mask_positions(const call *c, node *mask);
/* The same as rows of coordinates: (count, rank). */
node *mask_coordinates(const call *c, node *mask);

#endif
