/* Every filter is separable, so this goes one axis at a time, from n positions to m. Each new position has a place
 * among the old ones, and is a weighted sum of the taps around that. Places and weights are vectors, and so cost
 * little. */
#include "lazy/ops/resize.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/filter.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/lookup.h"
#include "lazy/ops/move.h"
#include "lazy/ops/operand.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/reduce.h"
#include "lazy/ops/resample.h"

/* So few taps are added in one expression, which fuses with its neighbours. More are a reduction. */
enum { MOST_UNROLLED_TAPS = 4 };

typedef struct stretch {
    const resizing *how;
    int axis;
    sym n, m;
    ty_dtype dtype;            /* of places */
    node *scale, *start, *end; /* of rank 0 in that dtype, or NULL if they are not given */
} stretch;

static node *number(const stretch *s, sym size) { return node_cast(node_size(size), s->dtype); }
static node *scale_of(const stretch *s) { return s->scale ? s->scale : arith_div(number(s, s->m), number(s, s->n)); }

/* Positions over the scale. Where that decides between two neighbours, n / m is rounded to f32 as in PyTorch, unless m
 * is a multiple of n. */
static node *unscaled(const stretch *s, node *positions) {
    if (s->scale) return arith_div(positions, s->scale);
    node *n = number(s, s->n), *m = number(s, s->m), *exact = arith_div(arith_mul(positions, n), m);
    if (s->how->filter != TY_FILTER_NEAREST) return exact;
    node *rounded = arith_mul(node_cast(positions, TY_F32), node_cast(arith_div(n, m), TY_F32));
    node *is_multiple = arith_compare(OP_EQ, node_binary(OP_REM, node_size(s->m), node_size(s->n)), 0);
    return arith_where(is_multiple, exact, node_cast(rounded, s->dtype));
}

static node *corner_to_corner(const stretch *s, node *positions, node *is_single) {
    node *last = number(s, sym_sub(s->n, 1)), *gaps = number(s, sym_sub(s->m, 1));
    if (!s->start) return arith_drop(is_single, arith_div(arith_mul(positions, last), gaps));
    node *width = arith_mul(arith_sub(s->end, s->start), last);
    node *offsets = arith_where(is_single, arith_scale(width, 0.5), arith_div(arith_mul(positions, width), gaps));
    return arith_add(arith_mul(s->start, last), offsets);
}

static node *places_of(const stretch *s) {
    node *positions = node_cast(node_iota(&TY_DIMS(s->m)), s->dtype);
    node *is_single = arith_compare(OP_EQ, node_size(s->m), 1);
    node *from_edge = unscaled(s, arith_offset(positions, 0.5)), *centres = arith_offset(from_edge, -0.5);
    node *uncovered = arith_offset(arith_neg(arith_div(number(s, s->m), arith_mul(scale_of(s), number(s, s->n)))), 1);
    switch (s->how->coordinates) {
    case TY_COORDINATES_HALF_PIXEL: return centres;
    case TY_COORDINATES_HALF_PIXEL_SYMMETRIC:
        return arith_add(centres, arith_mul(arith_scale(number(s, s->n), 0.5), uncovered));
    case TY_COORDINATES_PYTORCH_HALF_PIXEL: return arith_drop(is_single, centres);
    case TY_COORDINATES_ASYMMETRIC: return unscaled(s, positions);
    case TY_COORDINATES_HALF_PIXEL_FOR_NN: return from_edge;
    case TY_COORDINATES_ALIGN_CORNERS:
    case TY_COORDINATES_CROP_AND_RESIZE: break;
    }
    return corner_to_corner(s, positions, is_single);
}

/* Values whose last axis is that of the new positions, shaped to broadcast along the axis of x. */
static node *along(const stretch *s, node *values, const node *x) {
    return values ? operand_spread(values, values->rank, x->rank - s->axis - 1) : NULL;
}

static node *is_within(const stretch *s, node *places) {
    node *from_first = arith_binary(OP_LE, literal_const(places, 0), places);
    return arith_logical(OP_AND, from_first, arith_binary(OP_LE, places, number(s, sym_sub(s->n, 1))));
}

/* x at places that are whole numbers, with its ends repeated. */
static node *taken(const stretch *s, node *x, node *places) {
    node *index = node_cast(places, TY_I64);
    index = node_binary(OP_MAX, index, literal_const(index, 0));
    return lookup_take(x, s->axis, node_binary(OP_MIN, index, literal_size(index, sym_sub(s->n, 1))));
}

static node *nearest_to(node *places, ty_nearest rule) {
    switch (rule) {
    case TY_NEAREST_ROUND_PREFER_FLOOR: return node_unary(OP_CEIL, arith_offset(places, -0.5));
    case TY_NEAREST_ROUND_PREFER_CEIL: return node_unary(OP_FLOOR, arith_offset(places, 0.5));
    case TY_NEAREST_FLOOR: return node_unary(OP_FLOOR, places);
    case TY_NEAREST_CEIL: break;
    }
    return node_unary(OP_CEIL, places);
}

/* Whether a whole factor just repeats each element, which is a view. */
static bool repeats_elements(const stretch *s, sym *factor) {
    const resizing *how = s->how;
    bool floors = how->coordinates == TY_COORDINATES_ASYMMETRIC && how->nearest == TY_NEAREST_FLOOR;
    bool rounds = how->coordinates == TY_COORDINATES_HALF_PIXEL && how->nearest <= TY_NEAREST_ROUND_PREFER_CEIL;
    return how->filter == TY_FILTER_NEAREST && !s->scale && (floors || rounds) && sym_divides(s->n, s->m, factor);
}

/* A whole number that is at least 1 / scale, if the filter is widened. */
static sym widening(const stretch *s) {
    if (!s->how->antialias) return 1;
    sym twice_least = s->scale ? sym_max(sym_mul(sym_sub(s->m, 1), 2), 1) : sym_mul(s->m, 2);
    return sym_add(sym_floor_div(sym_max(sym_sub(sym_mul(s->n, 2), 1), 0), twice_least), 1);
}

/* For taps (taps, m). */
static node *weights_of(const stretch *s, node *taps, node *places) {
    const resizing *how = s->how;
    node *distance = node_unary(OP_ABS, arith_sub(taps, places)), *scale = scale_of(s);
    if (how->antialias && s->scale) {
        node *covered = arith_mul(scale, number(s, widening(s)));
        scale = operand_require(scale, arith_binary(OP_LT, literal_const(covered, 0.999), covered), "resize",
                                "a scale is too small for the size that goes with it");
    }
    if (how->antialias) distance = arith_mul(distance, node_binary(OP_MIN, scale, literal_const(scale, 1)));
    distance = node_binary(OP_MIN, distance, literal_const(distance, filter_radius(how->filter)));
    node *weights = filter_weight(how->filter, how->cubic_slope, distance);
    if (how->exclude_outside) weights = arith_keep(is_within(s, taps), weights);
    if (!how->antialias && !how->exclude_outside) return weights;
    node *total = reduce_sum(weights, 1, true);
    return arith_drop(arith_compare(OP_EQ, total, 0), arith_div(weights, total));
}

/* A widened filter has spare taps, which must not turn an infinity into NaN. */
static node *weighed(const stretch *s, node *x, node *taps, node *weights) {
    node *factors = along(s, weights, x), *terms = arith_mul(taken(s, x, taps), factors);
    return s->how->antialias ? arith_drop(arith_compare(OP_EQ, factors, 0), terms) : terms;
}

static node *row_of(node *x, sym row) { return move_squeeze(node_slice(x, 0, row, 1, 1), 1); }

static node *filtered(const stretch *s, node *x, node *places) {
    sym radius = sym_mul(filter_radius(s->how->filter), widening(s)), count = sym_mul(radius, 2);
    if (count == SYM_INVALID) return NULL;
    node *steps = arith_sub(node_cast(node_iota(&TY_DIMS(count, 1)), s->dtype), number(s, sym_sub(radius, 1)));
    node *taps = arith_add(node_unary(OP_FLOOR, places), steps);
    node *weights = promote_like(weights_of(s, taps, places), x), *sum = NULL;
    if (!sym_is_constant(count) || count > MOST_UNROLLED_TAPS)
        return reduce_sum(weighed(s, x, taps, weights), (axis_set)1 << s->axis, false);
    for (sym tap = 0; tap < count; tap++) {
        node *term = weighed(s, x, row_of(taps, tap), row_of(weights, tap));
        sum = tap ? arith_add(sum, term) : term;
    }
    return sum;
}

static node *stretched(const stretch *s, node *x) {
    sym factor;
    if (repeats_elements(s, &factor)) return move_repeat_interleave(x, s->axis, factor);
    node *places = places_of(s);
    node *y =
        s->how->filter == TY_FILTER_NEAREST ? taken(s, x, nearest_to(places, s->how->nearest)) : filtered(s, x, places);
    if (!s->start) return y;
    return arith_where(along(s, is_within(s, places), x), y, literal_scalar(y, s->how->extrapolation_value));
}

static node *element_of(node *x, sym position, ty_dtype dtype) {
    return node_cast(node_marker(OP_DETACH, row_of(move_flat(x), position)), dtype);
}

static bool operands_fit(const node *x, int rank, const resizing *how) {
    node *scales = how->scales, *region = how->region;
    if (!operand_has_rank(x, rank, TY_MAX_RANK, "input")) return false;
    if ((how->coordinates == TY_COORDINATES_CROP_AND_RESIZE) != (region != NULL))
        return error_false(TY_ERROR_ARGUMENT, "a region and TY_COORDINATES_CROP_AND_RESIZE need each other");
    return (!scales || operand_has_shape(promote_require_float(scales), &TY_DIMS(rank), "list of scales")) &&
           (!region || operand_has_shape(promote_require_float(region), &TY_DIMS(2, rank), "region"));
}

node *resize(node *x, const ty_dims *size, const resizing *how) {
    node *scales = how->scales, *region = how->region;
    int rank = size->rank;
    if (!operands_fit(x, rank, how)) return NULL;
    node *y = how->filter == TY_FILTER_NEAREST ? x : operand_float(x);
    bool keeps_places = !scales && !region && how->coordinates != TY_COORDINATES_HALF_PIXEL_FOR_NN;
    for (int i = rank - 1; y && i >= 0; i--) {
        stretch s = {.how = how, .axis = x->rank - rank + i, .m = size->at[i]};
        s.n = x->extents[s.axis];
        s.dtype = scales ? promote_wide_dtype(scales->dtype) : TY_F64;
        if (keeps_places && s.m == s.n && assume_at_most(1, s.m)) continue;
        if (!resample_fits(x, s.axis, size)) return NULL;
        if (scales) s.scale = element_of(scales, i, s.dtype);
        if (region) s.start = element_of(region, i, s.dtype);
        if (region) s.end = element_of(region, rank + i, s.dtype);
        y = (scales && !s.scale) || (region && !s.start) ? NULL : stretched(&s, y);
    }
    return promote_like(y, x);
}
