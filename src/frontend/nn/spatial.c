/* The public convolutions and pools, in one, two and three dimensions. */
#include <tarry/functional.h>

#include "frontend/call.h"
#include "frontend/nn/argument.h"
#include "lazy/layers/convolution.h"
#include "lazy/layers/pooling.h"

static bool kernel_size_of(const node *weight, int rank, ty_dims *kernel_size) {
    ty_dims shape = node_shape(weight);
    if (shape.rank == 2 + rank) {
        *kernel_size = ty_dims_from(shape.at + 2, (size_t)rank);
        if (shape_is_static(kernel_size)) return true;
    }
    return error_false(TY_ERROR_SHAPE, "the weight has shape %s; expected (out, in / groups) and %d fixed extents more",
                       shape_name(&shape).text, rank);
}

static ty_tensor *convolve(const char *name, int rank, ty_tensor *x, ty_tensor *weight, ty_tensor *bias,
                           const ty_conv_options *options) {
    call c = call_begin(name);
    ty_conv_options o = options ? *options : ty_conv_defaults();
    node *input = call_input(&c, x);
    node *filters = call_input(&c, weight);
    node *offsets = call_optional(&c, bias);
    ty_dims kernel_size = TY_SCALAR;
    window w;
    if (c.failed || !kernel_size_of(filters, rank, &kernel_size) || !argument_conv_window(rank, &kernel_size, &o, &w) ||
        !window_fit(&w, input, false))
        return call_fail(&c);
    return call_result(&c, convolution_apply(input, filters, offsets, &w, o.groups));
}

static node *max_pool(call *c, int rank, ty_tensor *x, const ty_dims *kernel_size, const ty_pool_options *options,
                      node **positions) {
    ty_pool_options o = options ? *options : ty_pool_defaults();
    node *input = call_input(c, x);
    window w;
    if (!input || !argument_pool_window(rank, kernel_size, &o, &w) || !window_fit(&w, input, o.ceil_mode)) return NULL;
    return pooling_max(input, &w, positions);
}

static ty_tensor *maxima(const char *name, int rank, ty_tensor *x, const ty_dims *kernel_size,
                         const ty_pool_options *options) {
    call c = call_begin(name);
    return call_result(&c, max_pool(&c, rank, x, kernel_size, options, NULL));
}

static ty_status maxima_with_indices(const char *name, int rank, ty_tensor *x, const ty_dims *kernel_size,
                                     const ty_pool_options *options, ty_tensor **out) {
    call c = call_begin(name);
    node *results[2] = {NULL, NULL};
    results[0] = max_pool(&c, rank, x, kernel_size, options, &results[1]);
    return call_results(&c, results, out, 2);
}

static ty_tensor *averages(const char *name, int rank, ty_tensor *x, const ty_dims *kernel_size,
                           const ty_pool_options *options) {
    call c = call_begin(name);
    ty_pool_options o = options ? *options : ty_pool_defaults();
    node *input = call_input(&c, x);
    window w;
    if (!input || !argument_pool_window(rank, kernel_size, &o, &w)) return call_fail(&c);
    for (int i = 0; i < rank; i++)
        if (!argument_counts(w.axes[i].dilation, 1, 1, "the dilation of an average")) return call_fail(&c);
    if (!window_fit(&w, input, o.ceil_mode)) return call_fail(&c);
    return call_result(&c, pooling_average(input, &w, o.count_include_pad, o.divisor_override));
}

ty_tensor *ty_conv1d(ty_tensor *x, ty_tensor *weight, ty_tensor *bias, const ty_conv_options *options) {
    return convolve("conv1d", 1, x, weight, bias, options);
}

ty_tensor *ty_conv2d(ty_tensor *x, ty_tensor *weight, ty_tensor *bias, const ty_conv_options *options) {
    return convolve("conv2d", 2, x, weight, bias, options);
}

ty_tensor *ty_conv3d(ty_tensor *x, ty_tensor *weight, ty_tensor *bias, const ty_conv_options *options) {
    return convolve("conv3d", 3, x, weight, bias, options);
}

ty_tensor *ty_max_pool1d(ty_tensor *x, ty_dims kernel_size, const ty_pool_options *options) {
    return maxima("max_pool1d", 1, x, &kernel_size, options);
}

ty_tensor *ty_max_pool2d(ty_tensor *x, ty_dims kernel_size, const ty_pool_options *options) {
    return maxima("max_pool2d", 2, x, &kernel_size, options);
}

ty_tensor *ty_max_pool3d(ty_tensor *x, ty_dims kernel_size, const ty_pool_options *options) {
    return maxima("max_pool3d", 3, x, &kernel_size, options);
}

ty_status ty_max_pool1d_with_indices(ty_tensor *x, ty_dims kernel_size, const ty_pool_options *options,
                                     ty_tensor *out[2]) {
    return maxima_with_indices("max_pool1d_with_indices", 1, x, &kernel_size, options, out);
}

ty_status ty_max_pool2d_with_indices(ty_tensor *x, ty_dims kernel_size, const ty_pool_options *options,
                                     ty_tensor *out[2]) {
    return maxima_with_indices("max_pool2d_with_indices", 2, x, &kernel_size, options, out);
}

ty_status ty_max_pool3d_with_indices(ty_tensor *x, ty_dims kernel_size, const ty_pool_options *options,
                                     ty_tensor *out[2]) {
    return maxima_with_indices("max_pool3d_with_indices", 3, x, &kernel_size, options, out);
}

ty_tensor *ty_avg_pool1d(ty_tensor *x, ty_dims kernel_size, const ty_pool_options *options) {
    return averages("avg_pool1d", 1, x, &kernel_size, options);
}

ty_tensor *ty_avg_pool2d(ty_tensor *x, ty_dims kernel_size, const ty_pool_options *options) {
    return averages("avg_pool2d", 2, x, &kernel_size, options);
}

ty_tensor *ty_avg_pool3d(ty_tensor *x, ty_dims kernel_size, const ty_pool_options *options) {
    return averages("avg_pool3d", 3, x, &kernel_size, options);
}
