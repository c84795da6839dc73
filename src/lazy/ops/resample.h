/* Changing the extents of a tensor's last axes: adaptive pooling and interpolation. */
#ifndef TARRY_LAZY_OPS_RESAMPLE_H
#define TARRY_LAZY_OPS_RESAMPLE_H

#include "lazy/node.h"

typedef enum resampling {
    RESAMPLE_AVERAGE,
    RESAMPLE_MAXIMUM,
    RESAMPLE_NEAREST,
    RESAMPLE_LINEAR,
    RESAMPLE_CORNER_TO_CORNER /* linear too */
} resampling;

/* x has at least as many axes as `size`. None of those may be empty. */
node *resample(node *x, const ty_dims *size, resampling how);

#endif
