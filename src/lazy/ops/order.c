#include "lazy/ops/order.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/reduce.h"

#include <inttypes.h>
#include <math.h>

node *order_extreme(node *x, axis_set axes, bool largest) {
    return node_reduce(largest ? OP_ARGMAX : OP_ARGMIN, reduce_require_elements(x, axes), axes);
}

/* Descending is the reverse of ascending on the reversed line, which keeps ties in their order. Negating x would not
 * do for NaN or for the lowest integer. */
node *order_sort(node *x, int axis, bool descending) {
    node *lines = move_at_least_1d(x);
    if (!lines) return NULL;
    axis_set reversed = (axis_set)descending << axis;
    node *positions = move_flip(node_scan(OP_ARGSORT, move_flip(lines, reversed), axis), reversed);
    if (descending) positions = arith_sub(literal_size(positions, sym_sub(lines->extents[axis], 1)), positions);
    return move_reshape_as(positions, x);
}

/* Integers whose ascending order is the order asked for. A float's bits are in order once those of negative values are
 * reversed; adding 0 first turns -0 into 0. */
static node *keys_of(node *x, bool largest) {
    x = promote_widen(x);
    if (x && dtype_is_float(x->dtype)) {
        ty_dtype dtype = x->dtype == TY_F32 ? TY_I32 : TY_I64;
        node *bits = node_bitcast(arith_offset(x, 0), dtype),
             *highest = node_const(scalar_highest(dtype), &TY_SCALAR, dtype);
        node *ordered = arith_where(arith_compare(OP_LT, bits, 0), arith_binary(OP_XOR, bits, highest), bits);
        x = arith_where(arith_isnan(x), highest, ordered);
    }
    return largest ? arith_bitwise_not(x) : x;
}

static node *first_in_order(node *rows, sym k) { return node_slice(node_scan(OP_ARGSORT, rows, 1), 1, 0, k, 1); }

/* The k first keys of a row lie in the k blocks whose own first keys come first, so only those blocks are sorted. They
 * stay in their order, for the sake of ties. */
static node *first_by_blocks(node *rows, sym k, sym width) {
    if (!rows) return NULL;
    sym count = rows->extents[0], blocks = (rows->extents[1] + width - 1) / width;
    node *last = node_const(scalar_highest(rows->dtype), &TY_SCALAR, rows->dtype);
    node *padded = node_pad(rows, (sym[]){0, 0}, (sym[]){0, blocks * width - rows->extents[1]}, last);
    node *leaders = reduce_min(node_reshape(padded, &TY_DIMS(count, blocks, width)), 1 << 2, false);
    node *chosen = first_in_order(leaders, k);
    chosen = node_gather(chosen, first_in_order(chosen, k), 1);
    node *starts = move_unsqueeze(arith_mul(chosen, literal_size(chosen, width)), 2);
    node *candidates = move_flatten(arith_add(starts, node_iota(&TY_DIMS(width))), 1, 2);
    return node_gather(candidates, first_in_order(node_gather(padded, candidates, 1), k), 1);
}

node *order_top(node *x, int axis, sym k, bool largest) {
    enum { MIN_BLOCK_WIDTH = 4 };
    if (!x) return NULL;
    if (x->rank == 0) return order_sort(x, axis, largest);
    if (k == 1 && largest) return order_extreme(x, (axis_set)1 << axis, true);
    sym extent = x->extents[axis];
    /* This width makes the two sorts equally long. */
    sym width = k > 0 && sym_is_constant(extent) ? (sym)sqrt((double)extent / (double)k) : 0;
    if (width < MIN_BLOCK_WIDTH) return node_slice(order_sort(x, axis, largest), axis, 0, k, 1);

    ty_dims shape = node_shape(x);
    shape_remove(&shape, axis);
    node *rows = node_reshape(move_axis(keys_of(x, largest), axis, x->rank - 1), &TY_DIMS(shape_count(&shape), extent));
    shape.at[shape.rank++] = k;
    return move_axis(node_reshape(first_by_blocks(rows, k, width), &shape), x->rank - 1, axis);
}

node *order_values(node *x, int axis, node *positions) {
    return move_reshape_as(node_gather(move_at_least_1d(x), move_at_least_1d(positions), axis), positions);
}

node *order_positions_as(node *positions, sym limit, ty_dtype dtype) {
    if (!positions || !dtype_check(dtype)) return NULL;
    if (!dtype_is_integer(dtype))
        return error_null(TY_ERROR_DTYPE, "positions need an integer dtype, but got %s", dtype_name(dtype));
    int64_t last = sym_high(limit) - 1;
    if (last > 0 && (uint64_t)last > scalar_highest(dtype))
        return error_null(TY_ERROR_DTYPE, "positions go up to %" PRId64 ", which %s cannot hold", last,
                          dtype_name(dtype));
    return node_cast(positions, dtype);
}
