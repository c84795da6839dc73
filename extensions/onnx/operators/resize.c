/* Resizing, and sampling at a grid. */
#include "operators/operands.h"

#include <math.h>

/* A size without a bound can still be multiplied by this. */
enum { MOST_NUMERATOR = 1 << 18 };

/* What becomes of each of the axes that the node lists. */
typedef struct resizing {
    int count, axes[TY_MAX_RANK];
    int64_t from[TY_MAX_RANK], to[TY_MAX_RANK];
    ty_tensor *scales[TY_MAX_RANK]; /* of rank 0, or NULL for to / from */
} resizing;

/* floor(n * scale). The scale stands for the simplest fraction that rounds to it, such as 7/10, which its continued
 * fraction gives. So a dynamic n stays dynamic. */
static int64_t scaled_extent(onnx_call *c, int64_t n, double scale) {
    if (!(scale > 0 && scale <= MOST_NUMERATOR)) {
        onnx_fail(c, TY_ERROR_ARGUMENT, "a scale must be above 0, and at most 2^18");
        return 1;
    }
    double p = 1, q = 0, earlier_p = 0, earlier_q = 1, rest = scale;
    while (p <= MOST_NUMERATOR && q <= MOST_NUMERATOR) {
        if (q > 0 && (float)(p / q) == (float)scale)
            return onnx_checked(c, ty_sym_floor_divide(ty_sym_mul(n, (int64_t)p), (int64_t)q));
        double whole = floor(rest), next_p = whole * p + earlier_p, next_q = whole * q + earlier_q;
        earlier_p = p, earlier_q = q, p = next_p, q = next_q;
        rest = 1 / (rest - whole);
    }
    n = onnx_checked(c, ty_sym_value(n));
    return onnx_failed(c) ? 1 : (int64_t)fmin((float)scale * (float)n, 0x1p40);
}

static resizing listed_axes(onnx_call *c) {
    const ty_dims *shape = &c->in[0]->shape;
    ty_dims axes = onnx_ints(c, "axes", TY_ALL);
    resizing r = {.count = axes.rank < 0 ? shape->rank : axes.rank};
    for (int i = 0; i < r.count; i++) {
        r.axes[i] = axes.rank < 0 ? i : onnx_axis(c, axes.at[i], shape->rank);
        r.from[i] = r.to[i] = shape->at[r.axes[i]];
    }
    return r;
}

static bool has_one_each(onnx_call *c, const resizing *r, size_t count, const char *what) {
    if (count != (size_t)r->count) onnx_fail(c, TY_ERROR_SHAPE, "there are %zu %s for %d axes", count, what, r->count);
    return !onnx_failed(c);
}

static void by_scales(onnx_call *c, resizing *r, const double *scales, size_t count) {
    for (int i = 0; i < r->count && has_one_each(c, r, count, "scales"); i++) {
        r->to[i] = scaled_extent(c, r->from[i], scales[i]);
        if (scales[i] != floor(scales[i])) r->scales[i] = ty_full(TY_SCALAR, scales[i], TY_F32);
    }
}

static ty_tensor *ratio(int64_t to, int64_t from) {
    return ty_div(ty_cast(ty_sym_to_tensor(to), TY_F32), ty_cast(ty_sym_to_tensor(from), TY_F32));
}

/* Every axis takes the smallest scale, or the largest. */
static void keep_aspect_ratio(onnx_call *c, resizing *r, bool largest) {
    int64_t to = r->to[0], from = r->from[0];
    for (int i = 1; i < r->count; i++) {
        int is_less = ty_sym_lt(ty_sym_mul(r->to[i], from), ty_sym_mul(to, r->from[i]));
        if (is_less < 0) onnx_ok(c, ty_last_status());
        if (is_less != largest) to = r->to[i], from = r->from[i];
    }
    for (int i = 0; i < r->count; i++) {
        int64_t doubled = ty_sym_mul(ty_sym_mul(r->from[i], to), 2);
        r->to[i] = onnx_checked(c, ty_sym_floor_divide(ty_sym_add(doubled, from), ty_sym_mul(from, 2)));
        r->scales[i] = ratio(to, from);
    }
}

/* Where rounding decides between two neighbours, other runtimes divide by the scale in f32. */
static void by_sizes(onnx_call *c, resizing *r, onnx_list sizes, int policy, ty_filter filter) {
    for (int i = 0; i < r->count && has_one_each(c, r, sizes.count, "sizes"); i++) {
        r->to[i] = sizes.at[i];
        if (filter == TY_FILTER_NEAREST && r->to[i] != r->from[i] && ty_sym_remainder(r->to[i], r->from[i]) != 0)
            r->scales[i] = ratio(r->to[i], r->from[i]);
    }
    if (policy && r->count && !onnx_failed(c)) keep_aspect_ratio(c, r, policy == 2);
}

static ty_tensor *resize_axis(ty_tensor *x, const resizing *r, int i, ty_resize_options o) {
    if (!o.region && !r->scales[i] && r->to[i] == r->from[i]) return x;
    if (r->scales[i]) o.scales = ty_unsqueeze(r->scales[i], 0);
    if (o.region) o.region = ty_narrow(o.region, 1, i, 1);
    return ty_movedim(ty_resize(ty_movedim(x, r->axes[i], -1), TY_DIMS(r->to[i]), &o), -1, r->axes[i]);
}

static ty_tensor *resized(onnx_call *c, const resizing *r, const ty_resize_options *o) {
    ty_dtype dtype = c->in[0]->dtype;
    bool blends = o->filter != TY_FILTER_NEAREST;
    ty_tensor *y = ty_cast(onnx_input(c, 0), blends ? onnx_wide_dtype(dtype) : dtype);
    for (int i = r->count - 1; i >= 0 && !onnx_failed(c); i--) y = resize_axis(y, r, i, *o);
    return ty_cast(blends && !onnx_is_float(dtype) ? ty_round(y) : y, dtype);
}

/* Upsample, and Resize before opset 11. The nearest element is the one before, or the one after in shrinking. */
static ty_tensor *upsample(onnx_call *c) {
    ty_resize_options o = ty_resize_defaults();
    o.filter = onnx_choice(c, "mode", "nearest linear bilinear") ? TY_FILTER_LINEAR : TY_FILTER_NEAREST;
    o.coordinates = TY_COORDINATES_ASYMMETRIC;
    double scales[TY_MAX_RANK] = {0};
    size_t count = onnx_reals(c, 1, scales, TY_MAX_RANK);
    const onnx_attribute *listed = c->opset < 9 ? onnx_required(c, "scales", ONNX_FLOATS) : NULL;
    for (; listed && count < listed->count && count < TY_MAX_RANK; count++) scales[count] = listed->floats[count];
    resizing r = listed_axes(c);
    by_scales(c, &r, scales, count);
    if (o.filter == TY_FILTER_LINEAR) return resized(c, &r, &o);
    ty_tensor *y = onnx_input(c, 0);
    for (int i = r.count - 1; i >= 0 && !onnx_failed(c); i--) {
        o.nearest = scales[i] < 1 ? TY_NEAREST_CEIL : TY_NEAREST_FLOOR;
        y = resize_axis(y, &r, i, o);
    }
    return y;
}

static ty_tensor *resize(onnx_call *c) {
    if (c->opset < 11) return upsample(c);
    ty_resize_options o = ty_resize_defaults();
    o.filter = (ty_filter)onnx_choice(c, "mode", "nearest linear cubic");
    o.coordinates = (ty_coordinates)onnx_choice(c, "coordinate_transformation_mode",
                                                "half_pixel half_pixel_symmetric pytorch_half_pixel asymmetric "
                                                "align_corners tf_crop_and_resize tf_half_pixel_for_nn");
    o.nearest = (ty_nearest)onnx_choice(c, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
    o.cubic_slope = onnx_float(c, "cubic_coeff_a", o.cubic_slope);
    o.antialias = onnx_int(c, "antialias", 0);
    o.exclude_outside = onnx_int(c, "exclude_outside", 0);
    o.extrapolation_value = onnx_float(c, "extrapolation_value", 0);
    int policy = onnx_choice(c, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    resizing r = listed_axes(c);
    if (o.coordinates == TY_COORDINATES_CROP_AND_RESIZE) {
        if (!onnx_has(c, 1)) return onnx_fail(c, TY_ERROR_ARGUMENT, "tf_crop_and_resize needs the input roi");
        o.region = ty_reshape(onnx_input(c, 1), TY_DIMS(2, r.count));
    }
    double scales[TY_MAX_RANK];
    size_t scale_count = onnx_reals(c, 2, scales, TY_MAX_RANK);
    onnx_list sizes = onnx_extents(c, 3);
    if (!scale_count == !sizes.count) return onnx_fail(c, TY_ERROR_ARGUMENT, "either scales or sizes must be given");
    if (scale_count)
        by_scales(c, &r, scales, scale_count);
    else
        by_sizes(c, &r, sizes, policy, o.filter);
    return resized(c, &r, &o);
}

static ty_tensor *center_crop_pad(onnx_call *c) {
    resizing r = listed_axes(c);
    onnx_list sizes = onnx_extents(c, 1);
    ty_tensor *y = onnx_input(c, 0);
    for (int i = 0; i < r.count && has_one_each(c, &r, sizes.count, "sizes"); i++) {
        int64_t kept = ty_sym_min(r.from[i], sizes.at[i]), added = ty_sym_max(ty_sym_sub(sizes.at[i], r.from[i]), 0);
        int64_t start = ty_sym_floor_divide(ty_sym_sub(r.from[i], kept), 2), before = ty_sym_floor_divide(added, 2);
        y = ty_movedim(ty_narrow(y, r.axes[i], start, kept), r.axes[i], -1);
        y = ty_movedim(ty_pad(y, TY_DIMS(before, ty_sym_sub(added, before)), TY_PAD_CONSTANT, NULL), -1, r.axes[i]);
    }
    return y;
}

static ty_tensor *grid_sample(onnx_call *c) {
    static const ty_filter filters[] = {TY_FILTER_LINEAR, TY_FILTER_LINEAR, TY_FILTER_NEAREST, TY_FILTER_CUBIC,
                                        TY_FILTER_CUBIC};
    ty_grid_sample_options o = ty_grid_sample_defaults();
    o.filter = filters[onnx_choice(c, "mode", "linear bilinear nearest cubic bicubic")];
    o.pad_mode = (ty_pad_mode)onnx_choice(c, "padding_mode", "zeros reflection border");
    o.align_corners = onnx_int(c, "align_corners", 0);
    ty_dtype dtype = onnx_is_float(c->in[0]->dtype) ? onnx_wide_dtype(c->in[0]->dtype) : TY_F64;
    ty_tensor *y = ty_grid_sample(ty_cast(onnx_input(c, 0), dtype), ty_cast(onnx_input(c, 1), dtype), &o);
    return ty_cast(y, c->in[0]->dtype);
}

static ty_tensor *affine_grid(onnx_call *c) {
    return ty_affine_grid(onnx_input(c, 0), onnx_dims(c, onnx_extents(c, 1)), onnx_int(c, "align_corners", 0));
}

const onnx_operator onnx_resize_operators[] = {
    {"AffineGrid", 20, 2, 2, .build = affine_grid},
    {"CenterCropPad", 18, 2, 2, .build = center_crop_pad},
    {"GridSample", 16, 2, 2, .build = grid_sample},
    {"com.microsoft.GridSample", 1, 2, 2, .build = grid_sample},
    {"Resize", 10, 1, 4, .build = resize},
    {"Upsample", 7, 1, 2, .build = upsample},
    {0},
};
