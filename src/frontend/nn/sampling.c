/* The public interpolations. */
#include <tarry/functional.h>
#include <tarry/sampling.h>

#include "frontend/nn/argument.h"
#include "frontend/tensor/size.h"
#include "lazy/ops/grid.h"
#include "lazy/ops/resize.h"

static bool is_among(int value, int last, const char *type) {
    return (value >= 0 && value <= last) || error_false(TY_ERROR_ARGUMENT, "%d is no %s", value, type);
}

static bool can_resize(const ty_resize_options *o) {
    if (!call_options_version(o->version, 1) || !is_among((int)o->filter, TY_FILTER_CUBIC, "ty_filter") ||
        !is_among((int)o->coordinates, TY_COORDINATES_HALF_PIXEL_FOR_NN, "ty_coordinates") ||
        !is_among((int)o->nearest, TY_NEAREST_CEIL, "ty_nearest"))
        return false;
    return !o->antialias || o->filter != TY_FILTER_NEAREST ||
           error_false(TY_ERROR_ARGUMENT, "antialias needs a linear or a cubic filter");
}

ty_tensor *ty_resize(ty_tensor *x, ty_dims size, const ty_resize_options *options) {
    call c = call_begin("resize");
    ty_resize_options o = options ? *options : ty_resize_defaults();
    node *input = call_input(&c, x);
    if (!input || !can_resize(&o) || !size_accept_shape(&size)) return call_fail(&c);
    resizing how = {.filter = o.filter,
                    .coordinates = o.coordinates,
                    .nearest = o.nearest,
                    .cubic_slope = o.cubic_slope,
                    .extrapolation_value = o.extrapolation_value,
                    .antialias = o.antialias,
                    .exclude_outside = o.exclude_outside};
    how.scales = call_optional(&c, o.scales);
    how.region = call_optional(&c, o.region);
    return c.failed ? call_fail(&c) : call_result(&c, resize(input, &size, &how));
}

ty_tensor *ty_interpolate(ty_tensor *x, ty_dims size, ty_interpolation interpolation) {
    call c = call_begin("interpolate");
    node *input = call_input(&c, x);
    if (!input || !is_among((int)interpolation, TY_INTERPOLATE_LINEAR_ALIGN_CORNERS, "ty_interpolation") ||
        !size_accept_shape(&size) || !window_rank_fits(input, size.rank))
        return call_fail(&c);
    static const resizing ways[] = {
        [TY_INTERPOLATE_NEAREST] = {.filter = TY_FILTER_NEAREST,
                                    .coordinates = TY_COORDINATES_ASYMMETRIC,
                                    .nearest = TY_NEAREST_FLOOR},
        [TY_INTERPOLATE_LINEAR] = {.filter = TY_FILTER_LINEAR, .coordinates = TY_COORDINATES_HALF_PIXEL},
        [TY_INTERPOLATE_LINEAR_ALIGN_CORNERS] = {.filter = TY_FILTER_LINEAR,
                                                 .coordinates = TY_COORDINATES_ALIGN_CORNERS}};
    return call_result(&c, resize(input, &size, &ways[interpolation]));
}

ty_tensor *ty_grid_sample(ty_tensor *x, ty_tensor *grid, const ty_grid_sample_options *options) {
    call c = call_begin("grid_sample");
    ty_grid_sample_options o = options ? *options : ty_grid_sample_defaults();
    node *input = call_input(&c, x), *points = call_input(&c, grid);
    if (c.failed || !call_options_version(o.version, 1) || !is_among((int)o.filter, TY_FILTER_CUBIC, "ty_filter") ||
        !is_among((int)o.pad_mode, TY_PAD_REPLICATE, "ty_pad_mode that a grid can have"))
        return call_fail(&c);
    return call_result(&c, grid_sample(input, points, &(grid_sampling){o.filter, o.pad_mode, o.align_corners}));
}

ty_tensor *ty_affine_grid(ty_tensor *theta, ty_dims size, bool align_corners) {
    call c = call_begin("affine_grid");
    node *matrices = call_input(&c, theta);
    return call_result(&c, matrices && size_accept_shape(&size) ? grid_affine(matrices, &size, align_corners) : NULL);
}
