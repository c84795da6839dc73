/* Interpolating a tensor's last axes to other extents. */
#ifndef TARRY_LAZY_OPS_RESIZE_H
#define TARRY_LAZY_OPS_RESIZE_H

#include "lazy/node.h"

#include <tarry/types.h>

/* As ty_resize_options, with enums that are valid. */
typedef struct resizing {
    ty_filter filter;
    ty_coordinates coordinates;
    ty_nearest nearest;
    double cubic_slope, extrapolation_value;
    bool antialias, exclude_outside;
    node *scales, *region; /* or NULL */
} resizing;

node *resize(node *x, const ty_dims *size, const resizing *how);

#endif
