/* Pooling is separable, so it goes one axis at a time, from n positions to m. */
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

static bool is_usable(sym extent) { return assume_at_most(1, extent) && assume_at_most(extent, EXTENT_LIMIT); }

bool resample_fits(const node *x, int axis, const ty_dims *size) {
    if (is_usable(x->extents[axis]) && is_usable(size->at[axis - x->rank + size->rank])) return true;
    ty_dims shape = node_shape(x);
    return error_false(TY_ERROR_SHAPE, "cannot resize shape %s to end in %s: extents must be from 1 to 2^30",
                       shape_name(&shape).text, shape_name(size).text);
}

/* The last axis goes first, so that of equal maxima the first in row-major order wins. */
node *resample_pool(node *x, const ty_dims *size, bool maximum) {
    node *y = maximum ? x : operand_float(x);
    for (int i = size->rank - 1; y && i >= 0; i--) {
        int axis = x->rank - size->rank + i;
        sym m = size->at[i];
        if (m == x->extents[axis] && assume_at_most(1, m)) continue;
        y = resample_fits(x, axis, size) ? pooled(y, axis, m, maximum) : NULL;
    }
    return promote_like(y, x);
}
