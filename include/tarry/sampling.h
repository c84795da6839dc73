/* Reading a tensor between its elements: on a regular lattice, or at places that another tensor gives. */
#ifndef TARRY_SAMPLING_H
#define TARRY_SAMPLING_H

#include <tarry/types.h>

TY_BEGIN_DECLS

typedef struct ty_resize_options {
    uint32_t version;
    ty_filter filter;
    ty_coordinates coordinates;
    ty_nearest nearest;
    /* The slope of the cubic filter at a distance of 1. */
    double cubic_slope;
    /* Where an axis shrinks, widen a linear or cubic filter by 1 / s. The scale must then be at least (m - 1) / n, and
     * 1 / (2 n). */
    bool antialias;
    /* Leave out neighbours beyond an end, and weigh the others up. Otherwise the ends are repeated. */
    bool exclude_outside;
    /* NULL for s = m / n, or floats with s for each resized axis. Places are then computed in f32, unless it is f64. */
    ty_tensor *scales;
    /* For TY_COORDINATES_CROP_AND_RESIZE: floats (2, axes) with the start and the end of each resized axis, where 0 is
     * the first element and 1 the last; and the value of a sample outside those. */
    ty_tensor *region;
    double extrapolation_value;
} ty_resize_options;

/* Linear at half pixels, as PyTorch's "bilinear". */
static inline ty_resize_options ty_resize_defaults(void) {
    ty_resize_options options = {
        1,  TY_FILTER_LINEAR, TY_COORDINATES_HALF_PIXEL, TY_NEAREST_ROUND_PREFER_FLOOR, -0.75, false, false, NULL, NULL,
        0.0};
    return options;
}

/* Gives x's last axes, any number of them, the extents in `size`. Only the nearest filter takes bools and integers.
 * The gradient goes to x alone. */
TY_API ty_tensor *ty_resize(ty_tensor *x, ty_dims size, const ty_resize_options *options);

typedef struct ty_grid_sample_options {
    uint32_t version;
    ty_filter filter;
    /* What lies beyond an edge: zeros for TY_PAD_CONSTANT, or TY_PAD_REPLICATE or TY_PAD_REFLECT. */
    ty_pad_mode pad_mode;
    /* Whether -1 and 1 are the centres of the first and last elements, rather than their outer edges. Reflections are
     * about those places. */
    bool align_corners;
} ty_grid_sample_options;

/* Linear, with zeros beyond the outer edges. */
static inline ty_grid_sample_options ty_grid_sample_defaults(void) {
    ty_grid_sample_options options = {1, TY_FILTER_LINEAR, TY_PAD_CONSTANT, false};
    return options;
}

/* Samples x (batch, channels, extents...), of one to three extents, at each point of grid (batch, size..., axes), and
 * gives (batch, channels, size...). A point lists its coordinates from x's last axis backwards, each from -1 to 1. */
TY_API ty_tensor *ty_grid_sample(ty_tensor *x, ty_tensor *grid, const ty_grid_sample_options *options);
/* The grid that maps each point of a result of shape `size` by the matrices theta (batch, axes, axes + 1). */
TY_API ty_tensor *ty_affine_grid(ty_tensor *theta, ty_dims size, bool align_corners);

TY_END_DECLS

#endif
