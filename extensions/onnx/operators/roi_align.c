/* RoiAlign: each bin of a box pools a lattice of bilinear samples. */
#include "operators/operands.h"

/* A box that needs more samples in a bin is over this many times the size of the image. */
enum { MOST_BOX_SCALE = 4, SPARE_SAMPLES = 16 };

typedef struct roi_options {
    bool maximum, half_pixel;
    int64_t sampling_ratio;
    double spatial_scale;
} roi_options;

/* The two neighbours of each sample along one axis. Both are (boxes, bins, 2 * samples). */
typedef struct roi_taps {
    ty_tensor *positions, *weights;
} roi_taps;

/* The most samples that any box has in a bin. Other boxes have spare ones. */
static int64_t most_samples(onnx_call *c, ty_tensor *counts, int64_t extent, int64_t bins) {
    int64_t bound = ty_sym_add(ty_sym_floor_divide(ty_sym_mul(extent, MOST_BOX_SCALE), bins), SPARE_SAMPLES);
    ty_tensor *with_one = ty_pad(ty_flatten(ty_cast(counts, TY_I32), 0, -1), TY_DIMS(1, 0), TY_PAD_CONSTANT, ty_int(1));
    int64_t most = onnx_checked(c, ty_sym_from_tensor(ty_amax(with_one, TY_ALL, false)));
    if (!onnx_failed(c) && ty_sym_check_le(most, bound) != TY_OK)
        onnx_fail(c, ty_last_status(), "a box is over %d times the size of the image", MOST_BOX_SCALE);
    return ty_sym_max(ty_sym_min(most, bound), 1);
}

/* `column` is where a box has the start of this axis. */
static roi_taps taps_along(onnx_call *c, const roi_options *o, int column, int64_t extent, int64_t bins) {
    ty_tensor *boxes = ty_mul(ty_unsqueeze(onnx_wide_input(c, 1), -1), ty_float(o->spatial_scale));
    boxes = ty_sub(boxes, ty_float(o->half_pixel ? 0.5 : 0));
    ty_tensor *start = ty_narrow(boxes, 1, column, 1), *width = ty_sub(ty_narrow(boxes, 1, column + 2, 1), start);
    ty_tensor *bin = ty_div(o->half_pixel ? width : ty_maximum(width, ty_float(1)), ty_int(bins));
    ty_tensor *count = o->sampling_ratio ? ty_full_like(bin, (double)o->sampling_ratio) : ty_ceil(ty_detach(bin));
    int64_t samples = o->sampling_ratio ? o->sampling_ratio : most_samples(c, count, extent, bins);

    /* A spare sample repeats the last one, which leaves a maximum as it is. */
    ty_dtype dtype = ty_dtype_of(boxes);
    ty_tensor *numbers = onnx_positions(samples, 0, dtype), *end = ty_sym_to_tensor(extent);
    ty_tensor *steps = ty_add(ty_minimum(numbers, ty_sub(count, ty_int(1))), ty_float(0.5));
    ty_tensor *places = ty_add(start, ty_mul(onnx_positions(bins, 1, dtype), bin));
    places = ty_add(places, ty_div(ty_mul(steps, bin), ty_maximum(count, ty_float(1))));
    ty_tensor *counts = ty_logical_and(ty_ge(places, ty_int(-1)), ty_le(places, end));
    counts = ty_logical_and(counts, ty_lt(o->maximum ? ty_int(0) : numbers, count));
    ty_tensor *share = o->maximum ? ty_ones_like(count) : ty_reciprocal(ty_maximum(count, ty_float(1)));
    share = ty_where(counts, share, ty_float(0));

    ty_tensor *last = ty_sub(end, ty_int(1));
    places = ty_clamp(places, ty_int(0), last);
    ty_tensor *below = ty_cast(places, TY_I64), *fraction = ty_frac(places);
    ty_tensor *positions[] = {below, ty_minimum(ty_add(below, ty_int(1)), last)};
    ty_tensor *weights[] = {ty_mul(ty_sub(ty_float(1), fraction), share), ty_mul(fraction, share)};
    return (roi_taps){ty_cat(positions, 2, -1), ty_cat(weights, 2, -1)};
}

/* The terms are (boxes, rows, columns, row taps, column taps, channels). */
static ty_tensor *as_rows(ty_tensor *taps) { return ty_unsqueeze(ty_unsqueeze(taps, 2), 4); }
static ty_tensor *as_columns(ty_tensor *taps) { return ty_unsqueeze(ty_unsqueeze(taps, 1), 3); }

static ty_tensor *roi_align(onnx_call *c) {
    const char *modes = c->opset < 16 ? "output_half_pixel half_pixel" : "half_pixel output_half_pixel";
    roi_options o = {.maximum = onnx_choice(c, "mode", "avg max"),
                     .half_pixel = onnx_choice(c, "coordinate_transformation_mode", modes) == (c->opset < 16),
                     .sampling_ratio = onnx_count(c, "sampling_ratio", 0, 0),
                     .spatial_scale = onnx_float(c, "spatial_scale", 1)};
    int64_t height = onnx_count(c, "output_height", 1, 1), width = onnx_count(c, "output_width", 1, 1);
    if (!onnx_rank_within(c, 0, 4, 4) || !onnx_rank_within(c, 1, 2, 2) || !onnx_rank_within(c, 2, 1, 1)) return NULL;
    const int64_t *extents = c->in[0]->shape.at;
    roi_taps rows = taps_along(c, &o, 1, extents[2], height), columns = taps_along(c, &o, 0, extents[3], width);
    ty_tensor *first_rows = ty_mul(ty_unflatten(onnx_input(c, 2), 0, TY_DIMS(-1, 1, 1)), ty_sym_to_tensor(extents[2]));
    ty_tensor *pixels = ty_flatten(ty_movedim(onnx_wide_input(c, 0), 1, -1), 0, 1);
    ty_index_item where[] = {ty_by(as_rows(ty_add(first_rows, rows.positions))), ty_by(as_columns(columns.positions))};
    ty_tensor *weights = ty_mul(as_rows(rows.weights), as_columns(columns.weights));
    ty_tensor *terms = ty_mul(ty_index(pixels, where, 2), ty_unsqueeze(weights, -1));
    return ty_cast(ty_movedim((o.maximum ? ty_amax : ty_sum)(terms, TY_DIMS(3, 4), false), -1, 1), c->in[0]->dtype);
}

const onnx_operator onnx_roi_align_operators[] = {{"RoiAlign", 10, 3, 3, .build = roi_align}, {0}};
