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
    if (n % m == 0) {
        ty_dims shape = node_shape(x);
        shape.at[axis] = n / m;
        node *windows = shape_insert(&shape, axis, m) ? node_reshape(x, &shape) : NULL;
        return maximum ? window_maxima(windows, axis) : reduce_mean(windows, taps, false);
    }
    /* Windows differ in width. The shorter ones repeat their last element, which a sum leaves out. */
    node *numbers = node_iota(&TY_DIMS(m, 1));
    node *starts = scaled_down(numbers, n, 0, m), *lasts = scaled_down(numbers, n, n - 1, m);
    node *places = arith_add(starts, node_iota(&TY_DIMS(n / m + 2)));
    node *windows = lookup_take(x, axis, arith_binary(OP_MIN, places, lasts));
    if (maximum) return window_maxima(windows, axis);
    node *sums = reduce_sum(arith_keep(along(arith_binary(OP_LE, places, lasts), x, axis), windows), taps, true);
    node *widths = promote_like(arith_offset(arith_sub(lasts, starts), 1), x);
    return move_squeeze(arith_div(sums, along(widths, x, axis)), taps);
}

static node *at_most(node *positions, sym last) {
    return node_binary(OP_MIN, positions, literal_size(positions, last));
}

/* The scale is rounded to f32, as in PyTorch, where that decides between two neighbours. */
static node *nearest(node *x, int axis, sym m) {
    sym n = x->extents[axis];
    if (m % n == 0) return move_repeat_interleave(x, axis, m / n);
    node *numbers = node_cast(node_iota(&TY_DIMS(m)), TY_F32);
    node *places = node_cast(arith_mul(numbers, literal_scalar(numbers, (double)n / (double)m)), TY_I64);
    return lookup_take(x, axis, at_most(places, n - 1));
}

static node *linear(node *x, int axis, sym m, bool corner_to_corner) {
    sym n = x->extents[axis];
    double scale = !corner_to_corner ? (double)n / (double)m : m > 1 ? (double)(n - 1) / (double)(m - 1) : 0;
    node *numbers = node_cast(node_iota(&TY_DIMS(m)), TY_F64);
    node *places = arith_add(arith_mul(numbers, literal_scalar(numbers, scale)),
                             literal_scalar(numbers, corner_to_corner ? 0 : (scale - 1) / 2));
    places = node_binary(OP_MAX, places, literal_const(places, 0));
    node *below = at_most(node_cast(places, TY_I64), n - 1), *above = at_most(arith_offset(below, 1), n - 1);
    node *share = along(promote_like(arith_sub(places, promote_like(below, places)), x), x, axis);
    return arith_add(arith_mul(lookup_take(x, axis, below), arith_offset(arith_neg(share), 1)),
                     arith_mul(lookup_take(x, axis, above), share));
}

static bool is_usable(sym extent) { return sym_is_constant(extent) && extent >= 1 && extent <= EXTENT_LIMIT; }

/* The last axis goes first, so that of equal maxima the first in row-major order wins. */
node *resample(node *x, const ty_dims *size, resampling how) {
    node *y = how == RESAMPLE_NEAREST || how == RESAMPLE_MAXIMUM ? x : operand_float(x);
    for (int i = size->rank - 1; y && i >= 0; i--) {
        int axis = x->rank - size->rank + i;
        sym m = size->at[i];
        if (m == x->extents[axis] && m != 0) continue;
        if (!is_usable(x->extents[axis]) || !is_usable(m)) {
            ty_dims shape = node_shape(x);
            return error_null(TY_ERROR_SHAPE,
                              "cannot resize shape %s to end in %s: extents must be fixed, from 1 to 2^30",
                              shape_name(&shape).text, shape_name(size).text);
        }
        if (how == RESAMPLE_AVERAGE || how == RESAMPLE_MAXIMUM)
            y = pooled(y, axis, m, how == RESAMPLE_MAXIMUM);
        else
            y = how == RESAMPLE_NEAREST ? nearest(y, axis, m) : linear(y, axis, m, how == RESAMPLE_CORNER_TO_CORNER);
    }
    return promote_like(y, x);
}
