/* All of these are separable, so they go one axis at a time, from n positions to m. */
#include "lazy/ops/resample.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/lookup.h"
#include "lazy/ops/move.h"
#include "lazy/ops/operand.h"
#include "lazy/ops/order.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/reduce.h"

/* Small enough that a product of two cannot overflow. */
#define EXTENT_LIMIT (INT64_C(1) << 30)

/* A value for each new position, shaped to broadcast along the axis of x. */
static node *along(node *values, const node *x, int axis) {
    return values ? operand_spread(values, values->rank, x->rank - axis - 1) : NULL;
}

static node *scaled_down(node *positions, sym n, sym offset, sym m) {
    node *scaled = arith_add(arith_mul(positions, literal_size(positions, n)), literal_size(positions, offset));
    return node_binary(OP_DIV, scaled, literal_size(scaled, m));
}

/* The first maximum of each window, which is the axis after `axis`, gets all of the gradient. */
static node *window_maxima(node *windows, int axis) {
    axis_set taps = (axis_set)1 << (axis + 1);
    return move_squeeze(order_values(windows, axis + 1, order_extreme(windows, taps, true)), taps);
}

static node *pooled(node *x, int axis, sym m, bool maximum) {
    sym n = x->extents[axis];
    axis_set taps = (axis_set)1 << (axis + 1);
    ty_dims shape = node_shape(x);
    if (sym_divides(m, n, &shape.at[axis])) {
        node *windows = shape_insert(&shape, axis, m) ? node_reshape(x, &shape) : NULL;
        return maximum ? window_maxima(windows, axis) : reduce_mean(windows, taps, false);
    }
    /* Windows differ in width. The shorter ones repeat their last element, which a sum leaves out. */
    node *numbers = node_iota(&TY_DIMS(m, 1));
    node *starts = scaled_down(numbers, n, 0, m), *lasts = scaled_down(numbers, n, sym_sub(n, 1), m);
    node *places = arith_add(starts, node_iota(&TY_DIMS(sym_add(sym_floor_div(n, m), 2))));
    node *windows = lookup_take(x, axis, arith_binary(OP_MIN, places, lasts));
    if (maximum) return window_maxima(windows, axis);
    node *sums = reduce_sum(arith_keep(along(arith_binary(OP_LE, places, lasts), x, axis), windows), taps, true);
    node *widths = promote_like(arith_offset(arith_sub(lasts, starts), 1), x);
    return move_squeeze(arith_div(sums, along(widths, x, axis)), taps);
}

static node *at_most(node *positions, sym last) {
    return node_binary(OP_MIN, positions, literal_size(positions, last));
}

/* n / m in f64, of rank 0. */
static node *ratio(sym n, sym m) { return arith_div(node_cast(node_size(n), TY_F64), node_cast(node_size(m), TY_F64)); }

/* The scale is rounded to f32, as in PyTorch, where that decides between two neighbours. A whole factor is exact. */
static node *nearest(node *x, int axis, sym m) {
    sym n = x->extents[axis], factor;
    if (sym_divides(n, m, &factor)) return move_repeat_interleave(x, axis, factor);
    node *numbers = node_iota(&TY_DIMS(m));
    node *places = node_cast(arith_mul(node_cast(numbers, TY_F32), ratio(n, m)), TY_I64);
    if (!sym_is_constant(n) || !sym_is_constant(m)) {
        node *is_whole = arith_compare(OP_EQ, node_binary(OP_REM, node_size(m), node_size(n)), 0);
        places = arith_where(is_whole, scaled_down(numbers, n, 0, m), places);
    }
    return lookup_take(x, axis, at_most(places, sym_sub(n, 1)));
}

static node *linear(node *x, int axis, sym m, bool corner_to_corner) {
    sym n = x->extents[axis], last = sym_sub(n, 1);
    node *scale = corner_to_corner ? ratio(last, sym_max(sym_sub(m, 1), 1)) : ratio(n, m);
    node *shift = corner_to_corner ? literal_scalar(scale, 0) : arith_scale(arith_offset(scale, -1), 0.5);
    node *places = arith_add(arith_mul(node_cast(node_iota(&TY_DIMS(m)), TY_F64), scale), shift);
    places = node_binary(OP_MAX, places, literal_const(places, 0));
    node *below = at_most(node_cast(places, TY_I64), last), *above = at_most(arith_offset(below, 1), last);
    node *share = along(promote_like(arith_sub(places, promote_like(below, places)), x), x, axis);
    return arith_add(arith_mul(lookup_take(x, axis, below), arith_offset(arith_neg(share), 1)),
                     arith_mul(lookup_take(x, axis, above), share));
}

static bool is_usable(sym extent) { return assume_at_most(1, extent) && assume_at_most(extent, EXTENT_LIMIT); }

/* The last axis goes first, so that of equal maxima the first in row-major order wins. */
node *resample(node *x, const ty_dims *size, resampling how) {
    node *y = how == RESAMPLE_NEAREST || how == RESAMPLE_MAXIMUM ? x : operand_float(x);
    for (int i = size->rank - 1; y && i >= 0; i--) {
        int axis = x->rank - size->rank + i;
        sym m = size->at[i];
        if (m == x->extents[axis] && assume_at_most(1, m)) continue;
        if (!is_usable(x->extents[axis]) || !is_usable(m)) {
            ty_dims shape = node_shape(x);
            return error_null(TY_ERROR_SHAPE, "cannot resize shape %s to end in %s: extents must be from 1 to 2^30",
                              shape_name(&shape).text, shape_name(size).text);
        }
        if (how == RESAMPLE_AVERAGE || how == RESAMPLE_MAXIMUM)
            y = pooled(y, axis, m, how == RESAMPLE_MAXIMUM);
        else
            y = how == RESAMPLE_NEAREST ? nearest(y, axis, m) : linear(y, axis, m, how == RESAMPLE_CORNER_TO_CORNER);
    }
    return promote_like(y, x);
}
