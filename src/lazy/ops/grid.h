/* Sampling at the points of a grid, and grids of affine maps. They check their shapes. */
#ifndef TARRY_LAZY_OPS_GRID_H
#define TARRY_LAZY_OPS_GRID_H

#include "lazy/node.h"

#include <tarry/types.h>

/* As ty_grid_sample_options, with enums that are valid. */
typedef struct grid_sampling {
    ty_filter filter;
    ty_pad_mode pad_mode;
    bool align_corners;
} grid_sampling;

node *grid_sample(node *x, node *grid, const grid_sampling *how);
node *grid_affine(node *theta, const ty_dims *size, bool align_corners);

#endif
