#include "lazy/composite/order.h"

#include "lazy/composite/arith.h"
#include "lazy/composite/literal.h"
#include "lazy/composite/move.h"
#include "lazy/composite/reduce.h"

#include <inttypes.h>

node *order_extreme(node *x, axis_set axes, bool largest) {
    return node_reduce(largest ? OP_ARGMAX : OP_ARGMIN, reduce_require_elements(x, axes), axes);
}

/* Descending is the reverse of ascending on the reversed line, which keeps ties in their order. Negating x would not
 * do for NaN or for the lowest integer. */
node *order_sort(node *x, int axis, bool descending) {
    node *lines = move_at_least_1d(x);
    if (!lines) return NULL;
    axis_set reversed = (axis_set)descending << axis;
    node *positions = move_flip(node_running(OP_ARGSORT, move_flip(lines, reversed), axis), reversed);
    if (descending) positions = arith_sub(literal_size(positions, sym_sub(lines->extents[axis], 1)), positions);
    return move_reshape_as(positions, x);
}

node *order_top(node *x, int axis, sym k, bool largest) {
    if (!x) return NULL;
    if (x->rank == 0) return order_sort(x, axis, largest);
    if (k == 1 && largest) return order_extreme(x, (axis_set)1 << axis, true);
    return node_slice(order_sort(x, axis, largest), axis, 0, k, 1);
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
