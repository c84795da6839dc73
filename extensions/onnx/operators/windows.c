/* Convolutions and pools. The library's ops pad both ends of an axis alike, so other padding is a step of its own. */
#include "operators/windows.h"

#include "operators/known.h"

enum { NOT_SET, SAME_UPPER, SAME_LOWER, VALID };
enum { MAX_WINDOW_RANK = 3, MAX_WINDOW_NUMBER = 1 << 30 };

static int auto_pad(onnx_call *c) { return onnx_choice(c, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID"); }

static ty_dims spatial(ty_dims shape) {
    return ty_dims_from(shape.at + 2, shape.rank > 2 ? (size_t)shape.rank - 2 : 0);
}

/* A list with `count` values, or as many of `otherwise` if it is absent. */
static ty_dims per_axis(onnx_call *c, const char *name, int count, int64_t otherwise) {
    ty_dims given = onnx_ints(c, name, TY_SCALAR), values = {count, {0}};
    if (given.rank != 0 && given.rank != count)
        onnx_fail(c, TY_ERROR_SHAPE, "its %s has %d values, but needs %d", name, given.rank, count);
    for (int i = 0; i < count; i++) {
        values.at[i] = i < given.rank ? given.at[i] : otherwise;
        if (values.at[i] < otherwise || values.at[i] > MAX_WINDOW_NUMBER)
            onnx_fail(c, TY_ERROR_ARGUMENT, "its %s must be from %d to 2^30", name, (int)otherwise);
    }
    return values;
}

static int64_t span_of(const onnx_window *w, int i) { return (w->kernel.at[i] - 1) * w->dilations.at[i] + 1; }

static int64_t ceil_divide(int64_t a, int64_t b) { return ty_sym_floor_divide(ty_sym_add(a, b - 1), b); }

/* SAME_UPPER puts the odd one at the end, and every other mode at the start. */
static void share_padding(onnx_call *c, onnx_window *w, int i, int64_t total) {
    int64_t half = ty_sym_floor_divide(total, 2), rest = onnx_checked(c, ty_sym_sub(total, half));
    w->before.at[i] = auto_pad(c) == SAME_UPPER ? half : rest;
    w->after.at[i] = auto_pad(c) == SAME_UPPER ? rest : half;
}

bool onnx_read_window(onnx_call *c, ty_dims input_shape, ty_dims kernel, onnx_window *w) {
    int rank = kernel.rank, mode = auto_pad(c);
    if (rank < 1 || rank > MAX_WINDOW_RANK || input_shape.rank != rank + 2) {
        onnx_fail(c, TY_ERROR_SHAPE,
                  "its input has rank %d and its kernel %d, but they must be n + 2 and n, for n up to %d",
                  input_shape.rank, rank, MAX_WINDOW_RANK);
        return false;
    }
    ty_dims pads = per_axis(c, "pads", 2 * rank, 0);
    *w = (onnx_window){
        kernel, per_axis(c, "strides", rank, 1), per_axis(c, "dilations", rank, 1), {rank, {0}}, {rank, {0}}};
    for (int i = 0; i < rank && !onnx_failed(c); i++) {
        w->kernel.at[i] = ty_sym_value(kernel.at[i]);
        if (w->kernel.at[i] < 1 || w->kernel.at[i] > MAX_WINDOW_NUMBER) {
            onnx_fail(c, TY_ERROR_SHAPE, "its kernel's extents must be from 1 to 2^30");
        } else if (mode == NOT_SET) {
            w->before.at[i] = pads.at[i];
            w->after.at[i] = pads.at[rank + i];
        } else if (mode != VALID) {
            int64_t extent = input_shape.at[2 + i], stride = w->strides.at[i];
            int64_t covered = ty_sym_add(ty_sym_mul(ceil_divide(extent, stride), stride), span_of(w, i) - stride);
            share_padding(c, w, i, ty_sym_max(ty_sym_sub(covered, extent), 0));
        }
    }
    return !onnx_failed(c);
}

static bool pads_evenly(const onnx_window *w) {
    for (int i = 0; i < w->kernel.rank; i++)
        if (w->before.at[i] != w->after.at[i] || ty_sym_is_dynamic(w->before.at[i])) return false;
    return true;
}

ty_tensor *onnx_convolve(onnx_call *c, ty_tensor *x, ty_tensor *weight, ty_tensor *bias) {
    static ty_tensor *(*const by_rank[])(ty_tensor *, ty_tensor *, ty_tensor *,
                                         const ty_conv_options *) = {ty_conv1d, ty_conv2d, ty_conv3d};
    onnx_window w;
    if (!onnx_ok(c, ty_check(x)) || !onnx_ok(c, ty_check(weight)) ||
        !onnx_read_window(c, ty_sym_shape(x), spatial(ty_sym_shape(weight)), &w))
        return NULL;
    ty_conv_options options = ty_conv_defaults();
    options.stride = w.strides;
    options.dilation = w.dilations;
    options.groups = onnx_int(c, "group", 1);
    if (pads_evenly(&w))
        options.padding = w.before;
    else
        x = onnx_pad(x, w.before, w.after, TY_PAD_CONSTANT, NULL);
    return by_rank[w.kernel.rank - 1](x, weight, bias, &options);
}

static ty_tensor *convolution(onnx_call *c) {
    return onnx_convolve(c, onnx_input(c, 0), onnx_input(c, 1), onnx_input(c, 2));
}

static ty_tensor *transposed_convolution(onnx_call *c) {
    static ty_tensor *(*const by_rank[])(ty_tensor *, ty_tensor *, ty_tensor *, const ty_conv_transpose_options *) = {
        ty_conv_transpose1d, ty_conv_transpose2d, ty_conv_transpose3d};
    onnx_window w;
    if (!onnx_read_window(c, c->in[0]->shape, spatial(c->in[1]->shape), &w)) return NULL;
    int rank = w.kernel.rank;
    ty_dims extra = per_axis(c, "output_padding", rank, 0), wanted = onnx_ints(c, "output_shape", TY_SCALAR);
    if (wanted.rank == rank + 2) wanted = spatial(wanted);
    if (wanted.rank != 0 && wanted.rank != rank)
        return onnx_fail(c, TY_ERROR_SHAPE, "its output_shape needs %d values", rank);
    bool is_plain = true;
    for (int i = 0; i < rank && !onnx_failed(c); i++) {
        is_plain &= extra.at[i] < w.strides.at[i];
        if (wanted.rank == 0 && (auto_pad(c) == NOT_SET || auto_pad(c) == VALID)) continue;
        int64_t stretched = ty_sym_mul(c->in[0]->shape.at[2 + i], w.strides.at[i]);
        int64_t full = ty_sym_add(stretched, span_of(&w, i) - w.strides.at[i] + extra.at[i]);
        int64_t excess = ty_sym_sub(full, wanted.rank ? wanted.at[i] : stretched);
        share_padding(c, &w, i, ty_sym_max(excess, 0));
        w.after.at[i] = ty_sym_sub(excess, w.before.at[i]);
    }
    ty_conv_transpose_options options = ty_conv_transpose_defaults();
    options.stride = w.strides;
    options.dilation = w.dilations;
    options.groups = onnx_int(c, "group", 1);
    if (is_plain && pads_evenly(&w)) {
        options.padding = w.before;
        options.output_padding = extra;
        return by_rank[rank - 1](onnx_input(c, 0), onnx_input(c, 1), onnx_input(c, 2), &options);
    }
    ty_tensor *y = by_rank[rank - 1](onnx_input(c, 0), onnx_input(c, 1), NULL, &options), *bias = onnx_input(c, 2);
    for (int i = 0; i < rank; i++) {
        w.before.at[i] = ty_sym_sub(0, w.before.at[i]);
        w.after.at[i] = ty_sym_sub(extra.at[i], w.after.at[i]);
        if (bias) bias = ty_unsqueeze(bias, -1);
    }
    y = onnx_pad(y, w.before, w.after, TY_PAD_CONSTANT, NULL);
    return bias ? ty_add(y, bias) : y;
}

/* A depthwise convolution over the past state followed by the input, whose end is the next state. */
static ty_tensor *causal_convolution(onnx_call *c) {
    if (c->in[0]->shape.rank != 3 || c->in[1]->shape.rank != 3)
        return onnx_fail(c, TY_ERROR_SHAPE, "its input and its weight must have rank 3");
    ty_conv_options options = ty_conv_defaults();
    options.dilation = TY_DIMS(onnx_int(c, "dilation", 1));
    options.groups = c->in[0]->shape.at[1];
    int64_t history = ty_sym_mul(ty_sym_sub(c->in[1]->shape.at[2], 1), options.dilation.at[0]),
            length = c->in[0]->shape.at[2];
    ty_tensor *x = onnx_input(c, 0);
    ty_tensor *joined = onnx_has(c, 3) ? ty_cat((ty_tensor *[]){onnx_input(c, 3), x}, 2, 2)
                                       : ty_pad(x, TY_DIMS(history, 0), TY_PAD_CONSTANT, NULL);
    onnx_set(c, 1, ty_narrow(joined, 2, length, history));
    if (onnx_is_empty(length)) return x;
    ty_tensor *y = ty_conv1d(joined, onnx_input(c, 1), onnx_input(c, 2), &options);
    return onnx_choice(c, "activation", "none silu swish") ? ty_silu(y) : y;
}

typedef struct pool {
    onnx_window window;
    ty_pool_options options;
    bool is_plain;  /* the library's pool pads as this one does; otherwise it is given the input padded */
    ty_dims beyond; /* the padding after each axis, with what ceil_mode adds */
} pool;

static bool read_pool(onnx_call *c, pool *p) {
    onnx_window *w = &p->window;
    if (!onnx_read_window(c, c->in[0]->shape, onnx_ints(c, "kernel_shape", TY_SCALAR), w)) return false;
    bool rounds_up = onnx_int(c, "ceil_mode", 0) && auto_pad(c) != SAME_UPPER && auto_pad(c) != SAME_LOWER;
    p->is_plain = pads_evenly(w);
    p->beyond = w->after;
    for (int i = 0; i < w->kernel.rank; i++) {
        p->is_plain &= w->before.at[i] <= w->kernel.at[i] / 2;
        if (!rounds_up) continue;
        /* The last window must start inside the input or the padding before it. */
        int64_t end = ty_sym_add(c->in[0]->shape.at[2 + i], w->before.at[i]), stride = w->strides.at[i];
        int64_t last = ty_sym_min(ceil_divide(ty_sym_add(end, w->after.at[i] - span_of(w, i)), stride),
                                  ty_sym_floor_divide(ty_sym_sub(end, 1), stride));
        p->beyond.at[i] = ty_sym_sub(ty_sym_add(ty_sym_mul(last, stride), span_of(w, i)), end);
    }
    p->options = ty_pool_defaults();
    p->options.stride = w->strides;
    p->options.dilation = w->dilations;
    if (p->is_plain) p->options.padding = w->before, p->options.ceil_mode = rounds_up;
    return true;
}

static ty_tensor *padded_for(const pool *p, ty_tensor *x, ty_tensor *fill) {
    return onnx_pad(x, p->window.before, p->beyond, TY_PAD_CONSTANT, fill);
}

/* Each element's number in the whole input: row-major, or with the spatial axes column-major. */
static ty_tensor *element_numbers(onnx_call *c) {
    ty_dims shape = c->in[0]->shape, order = TY_DIMS(0, 1);
    bool by_columns = onnx_int(c, "storage_order", 0);
    for (; order.rank < shape.rank; order.rank++)
        order.at[order.rank] = by_columns ? shape.rank + 1 - order.rank : order.rank;
    ty_tensor *like = ty_permute(onnx_input(c, 0), order);
    return ty_permute(ty_reshape_as(ty_sym_arange(0, ty_sym_numel(like), 1, TY_I64), like), order);
}

static ty_tensor *max_pool(onnx_call *c) {
    static ty_status (*const by_rank[])(ty_tensor *, ty_dims, const ty_pool_options *, ty_tensor **) = {
        ty_max_pool1d_with_indices, ty_max_pool2d_with_indices, ty_max_pool3d_with_indices};
    pool p;
    if (!read_pool(c, &p)) return NULL;
    ty_tensor *x = onnx_input(c, 0), *out[2];
    if (!p.is_plain) x = padded_for(&p, x, ty_cast(ty_float(-INFINITY), c->in[0]->dtype));
    if (!onnx_ok(c, by_rank[p.window.kernel.rank - 1](x, p.window.kernel, &p.options, out))) return NULL;
    if (onnx_wants(c, 1)) {
        ty_tensor *numbers = p.is_plain ? element_numbers(c) : padded_for(&p, element_numbers(c), ty_int(-1));
        onnx_set(c, 1, ty_reshape_as(ty_gather(ty_flatten(numbers, 2, -1), 2, ty_flatten(out[1], 2, -1)), out[1]));
    }
    return out[0];
}

/* The sums of the windows of a tensor that has been padded. */
static ty_tensor *window_sums(const onnx_window *w, ty_tensor *x) {
    ty_dims taps = TY_SCALAR;
    for (int i = 0; i < w->kernel.rank; i++) {
        x = ty_slice(ty_unfold(x, 2 + i, span_of(w, i), w->strides.at[i]), -1, 0, TY_END, w->dilations.at[i]);
        taps.at[taps.rank++] = -1 - i;
    }
    return ty_sum(x, taps, false);
}

static ty_tensor *average_pool(onnx_call *c) {
    static ty_tensor *(*const by_rank[])(ty_tensor *, ty_dims, const ty_pool_options *) = {ty_avg_pool1d, ty_avg_pool2d,
                                                                                           ty_avg_pool3d};
    pool p;
    if (!read_pool(c, &p)) return NULL;
    const onnx_window *w = &p.window;
    p.options.count_include_pad = onnx_int(c, "count_include_pad", 0);
    for (int i = 0; i < w->kernel.rank; i++) p.is_plain &= w->dilations.at[i] == 1;
    if (p.is_plain) return by_rank[w->kernel.rank - 1](onnx_input(c, 0), w->kernel, &p.options);

    ty_tensor *x = onnx_wide_input(c, 0);
    ty_dims plane = c->in[0]->shape, none = {w->kernel.rank, {0}}, added = none;
    plane.at[0] = plane.at[1] = 1;
    for (int i = 0; i < added.rank; i++) added.at[i] = ty_sym_sub(p.beyond.at[i], w->after.at[i]);
    ty_tensor *counted = onnx_pad(ty_ones(plane, ty_dtype_of(x)), w->before, w->after, TY_PAD_CONSTANT,
                                  ty_float(p.options.count_include_pad));
    /* The specification leaves open whether what ceil_mode adds is padding. Its tests count it where no pads are given
     * and the window is dilated, and PyTorch, which gives pads, never does. */
    bool counts_added = p.options.count_include_pad && !onnx_attribute_of(c, "pads", ONNX_INTS);
    counted = onnx_pad(counted, none, added, TY_PAD_CONSTANT, ty_float(counts_added));
    return ty_cast(ty_div(window_sums(w, padded_for(&p, x, NULL)), window_sums(w, counted)), c->in[0]->dtype);
}

static ty_tensor *lp_pool(onnx_call *c) {
    pool p;
    if (!read_pool(c, &p)) return NULL;
    double order = (double)onnx_int(c, "p", 2);
    ty_tensor *powers = padded_for(&p, ty_pow(ty_abs(onnx_wide_input(c, 0)), ty_float(order)), NULL);
    return ty_cast(ty_pow(window_sums(&p.window, powers), ty_float(1 / order)), c->in[0]->dtype);
}

enum { AVERAGE, MAXIMUM, NORM };

static ty_tensor *global_pool(onnx_call *c) {
    ty_dims axes = spatial(c->in[0]->shape);
    for (int i = 0; i < axes.rank; i++) axes.at[i] = 2 + i;
    if (c->node->row->variant == NORM) return ty_norm(onnx_input(c, 0), (double)onnx_int(c, "p", 2), axes, true);
    return (c->node->row->variant == AVERAGE ? ty_mean : ty_amax)(onnx_input(c, 0), axes, true);
}

/* Whether each position of an axis lies in each of `bins` equal parts of each region: (regions, bins, extent). */
static ty_tensor *region_bins(ty_tensor *first, ty_tensor *last, int64_t bins, int64_t extent) {
    ty_tensor *size =
        ty_div(ty_clamp(ty_add(ty_sub(last, first), ty_float(1)), ty_float(1), NULL), ty_float((double)bins));
    ty_tensor *bin = ty_unsqueeze(ty_sym_arange(0, bins, 1, TY_F32), -1),
              *at = ty_sub(ty_sym_arange(0, extent, 1, TY_F32), first);
    return ty_logical_and(ty_ge(at, ty_floor(ty_mul(bin, size))),
                          ty_lt(at, ty_ceil(ty_mul(ty_add(bin, ty_float(1)), size))));
}

/* A region is (sample, left, top, right, bottom). The maxima are taken along the rows, and then along the columns. */
static ty_tensor *max_roi_pool(onnx_call *c) {
    ty_dims bins = onnx_ints(c, "pooled_shape", TY_SCALAR), shape = c->in[0]->shape;
    if (bins.rank != 2 || shape.rank != 4) return onnx_fail(c, TY_ERROR_SHAPE, "it pools the last two of four axes");
    ty_tensor *regions = ty_cast(onnx_input(c, 1), TY_F32), *corners[4];
    for (int i = 0; i < 4; i++) {
        ty_tensor *at =
            ty_mul(ty_unsqueeze(ty_narrow(regions, 1, 1 + i, 1), -1), ty_float(onnx_float(c, "spatial_scale", 1)));
        corners[i] = ty_trunc(ty_add(at, ty_copysign(ty_float(0.5), at)));
    }
    ty_tensor *y = ty_index_select(onnx_input(c, 0), 0, ty_cast(ty_select(regions, 1, 0), TY_I64));
    for (int i = 1; i >= 0; i--) {
        ty_tensor *inside =
            ty_unsqueeze(ty_unsqueeze(region_bins(corners[1 - i], corners[3 - i], bins.at[i], shape.at[2 + i]), 1), 1);
        ty_tensor *maxima = ty_amax(ty_where(inside, ty_unsqueeze(y, 3), ty_float(-INFINITY)), TY_DIMS(-1), false);
        y = ty_transpose(maxima, 2, 3);
    }
    return ty_where(ty_isneginf(y), ty_float(0), y);
}

const onnx_operator onnx_windows_operators[] = {
    {"AveragePool", 1, 1, 1, .build = average_pool},
    {"CausalConvWithState", 27, 2, 4, .build = causal_convolution},
    {"Conv", 1, 2, 3, .build = convolution},
    {"ConvTranspose", 1, 2, 3, .build = transposed_convolution},
    {"GlobalAveragePool", 1, 1, 1, global_pool, .variant = AVERAGE},
    {"GlobalLpPool", 2, 1, 1, global_pool, .variant = NORM},
    {"GlobalMaxPool", 1, 1, 1, global_pool, .variant = MAXIMUM},
    {"LpPool", 2, 1, 1, .build = lp_pool},
    {"MaxPool", 1, 1, 1, .build = max_pool},
    {"MaxRoiPool", 1, 2, 2, .build = max_roi_pool},
    {0},
};
