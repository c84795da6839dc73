#include "lazy/ops/search.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/lookup.h"
#include "lazy/ops/move.h"
#include "lazy/ops/order.h"
#include "lazy/ops/promote.h"

/* The count is built from its highest bit down: it grows by `step` if the element that it would then end at still comes
 * before the value. Every value takes the same floor(log2 n) + 1 steps, all elementwise, so they fuse into one kernel.
 */
static node *count_before(node *lines, node *values, bool right) {
    if (!lines || !values) return NULL;
    int last = lines->rank - 1;
    ty_dims shape = node_shape(values);
    node *count = literal_zeros(&shape, TY_I64), *all = literal_size(count, lines->extents[last]);
    int64_t step = assume_bound(lines->extents[last]);
    while (step & (step - 1)) step &= step - 1;
    for (; step > 0; step /= 2) {
        node *larger = node_binary(OP_MIN, arith_offset(count, (double)step), all);
        node *element = promote_like(lookup_unchecked(lines, last, arith_offset(larger, -1)), values);
        count = node_ternary(OP_WHERE, node_binary(right ? OP_LE : OP_LT, element, values), larger, count);
    }
    return dtype_is_float(values->dtype) ? arith_where(arith_isnan(values), all, count) : count;
}

/* The dtype in which the two are compared. A number must not wrap on its way to a narrow integer dtype. */
static bool compared_dtype(node *a, node *b, ty_dtype *dtype) {
    if (!a || !b) return false;
    if (!a->weak && !b->weak) return promote_types(a->dtype, b->dtype, dtype);
    if (!promote_dtype((node *[]){a, b}, 2, dtype)) return false;
    if (dtype_is_integer(*dtype) && *dtype != TY_U64) *dtype = TY_I64;
    return true;
}

node *search_sorted(node *sequence, node *values, bool right) {
    ty_dtype dtype;
    if (!compared_dtype(sequence, values, &dtype)) return NULL;
    if (sequence->rank == 1)
        return move_reshape_as(count_before(sequence, move_flat(node_cast(values, dtype)), right), values);
    bool fits = sequence->rank == values->rank;
    for (int axis = 0; fits && axis < values->rank - 1; axis++)
        fits = assume_equal(sequence->extents[axis], values->extents[axis]);
    if (fits) return count_before(sequence, node_cast(values, dtype), right);
    ty_dims shapes[] = {node_shape(sequence), node_shape(values)};
    return error_null(TY_ERROR_SHAPE, "sequences of shape %s and values of shape %s must match but for their last axes",
                      shape_name(&shapes[0]).text, shape_name(&shapes[1]).text);
}

node *search_isin(node *x, node *set) {
    ty_dtype dtype;
    if (!compared_dtype(x, set, &dtype)) return NULL;
    node *values = move_flat(node_cast(x, dtype)), *members = move_flat(node_cast(set, dtype));
    /* Stored, or each step of the search would read it through the order. */
    node *sorted = node_marker(OP_CONTIGUOUS, order_values(members, 0, order_sort(members, 0, false)));
    node *position = count_before(sorted, values, false);
    node *is_inside = node_binary(OP_LT, position, literal_size(position, set->count));
    node *is_equal = node_binary(OP_EQ, lookup_unchecked(sorted, 0, position), values);
    return move_reshape_as(node_binary(OP_AND, is_inside, is_equal), x);
}
