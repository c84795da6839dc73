#include "frontend/ops/masks.h"

#include <tarry/indexing.h>

#include "base/memory.h"
#include "frontend/ops/operands.h"
#include "frontend/tensor/trace.h"
#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/lookup.h"
#include "lazy/ops/move.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/reduce.h"

/* Turns row-major positions into rows of coordinates, in place and so from the last. */
static void unravel(int64_t *positions, int64_t count, const ty_dims *shape) {
    for (int64_t i = count - 1; i >= 0; i--) {
        int64_t rest = positions[i], *row = positions + i * shape->rank;
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            row[axis] = rest % shape->at[axis];
            rest /= shape->at[axis];
        }
    }
}

static node *list_positions(const call *c, const uint8_t *holds, const ty_dims *shape) {
    int64_t total = shape_count(shape), count = 0;
    for (int64_t i = 0; i < total; i++) count += holds[i] != 0;
    int64_t *rows = memory_zeroed((size_t)count + 1, (size_t)(shape->rank ? shape->rank : 1) * sizeof(int64_t));
    if (!rows) return NULL;
    for (int64_t i = 0, found = 0; i < total; i++) { /* without a branch, which a mask would make unpredictable */
        rows[found] = i;
        found += holds[i] != 0;
    }
    if (shape->rank > 1) unravel(rows, count, shape);
    node *result = tensor_node_from_data(rows, &TY_DIMS(count, shape->rank), TY_I64, c->backend);
    memory_free(rows);
    return result;
}

/* Stream compaction: element i goes to place cumsum(mask)[i] - 1 if it holds, and otherwise to a spare place at the
 * end. */
static node *traced_positions(node *mask) {
    sym count;
    mask = move_flat(mask);
    if (!mask || !tensor_node_as_size(reduce_count_nonzero(mask, 1, false), &count)) return NULL;
    node *places = arith_offset(reduce_scan(OP_CUMSUM, mask, 0), -1);
    places = arith_where(mask, places, literal_size(places, mask->count));
    node *room = literal_zeros(&TY_DIMS(sym_add(mask->count, 1)), TY_I64);
    return node_slice(node_scatter(OP_SCATTER, room, places, node_iota(&TY_DIMS(mask->count)), 0), 0, 0, count, 1);
}

static node *traced_coordinates(node *mask) {
    node *rest = traced_positions(mask), *columns[TY_MAX_RANK];
    if (!rest) return NULL;
    if (mask->rank == 0) return literal_zeros(&TY_DIMS(rest->count, 0), TY_I64);
    for (int axis = mask->rank - 1; axis > 0; axis--) {
        node *extent = literal_size(rest, mask->extents[axis]);
        columns[axis] = node_binary(OP_REM, rest, extent);
        rest = node_binary(OP_DIV, rest, extent);
    }
    columns[0] = rest;
    return move_stack(columns, (size_t)mask->rank, 1);
}

node *mask_coordinates(const call *c, node *mask) {
    mask = node_cast(mask, TY_BOOL);
    if (trace_id()) return traced_coordinates(mask);
    uint8_t *holds = mask ? memory_allocate((size_t)mask->count + 1) : NULL;
    if (!holds) return NULL;
    ty_dims shape = node_shape(mask);
    node *result = tensor_read_node(mask, holds) == TY_OK ? list_positions(c, holds, &shape) : NULL;
    memory_free(holds);
    return result;
}

node *mask_positions(const call *c, node *mask) {
    return mask ? move_flatten(mask_coordinates(c, move_flat(mask)), 0, 1) : NULL;
}

ty_tensor *ty_nonzero(ty_tensor *x) {
    call c = call_begin("nonzero");
    node *value = call_input(&c, x), *result = mask_coordinates(&c, value);
    if (result && node_grad_mode()) result->blocked_by = value->requires_grad ? c.name : value->blocked_by;
    return call_result(&c, result);
}

static node *mask_operand(call *c, ty_tensor *mask) {
    node *value = call_input(c, mask);
    if (!value || value->dtype == TY_BOOL) return value;
    return error_null(TY_ERROR_DTYPE, "the mask is %s, but must be bool", dtype_name(value->dtype));
}

ty_tensor *ty_masked_select(ty_tensor *x, ty_tensor *mask) {
    call c = call_begin("masked_select");
    node *pair[] = {call_input(&c, x), mask_operand(&c, mask)};
    if (!promote_broadcast(pair, 2)) return call_fail(&c);
    return call_result(&c, node_gather(move_flat(pair[0]), mask_positions(&c, pair[1]), 0));
}

ty_tensor *ty_masked_scatter(ty_tensor *x, ty_tensor *mask, ty_tensor *source) {
    call c = call_begin("masked_scatter");
    node *pair[] = {call_input(&c, x), mask_operand(&c, mask)}, *values = call_input(&c, source);
    sym selected;
    if (!values || !promote_broadcast(pair, 2) ||
        !tensor_node_as_size(reduce_count_nonzero(pair[1], reduce_every_axis(pair[1]->rank), false), &selected) ||
        !tensor_require_le(&c, selected, values->count, "the number of elements to take from the source"))
        return call_fail(&c);
    return call_result(&c, lookup_masked_scatter(pair[0], pair[1], values));
}

static node *filled(call *c, node *x, ty_tensor *mask, ty_tensor *value) {
    node *condition = x ? mask_operand(c, mask) : NULL;
    return condition ? arith_where(condition, promote_fill(call_input(c, value), x->dtype), x) : NULL;
}

ty_tensor *ty_masked_fill(ty_tensor *x, ty_tensor *mask, ty_tensor *value) {
    call c = call_begin("masked_fill");
    return call_result(&c, filled(&c, call_input(&c, x), mask, value));
}

ty_status ty_masked_fill_(ty_tensor *x, ty_tensor *mask, ty_tensor *value) {
    call c = call_begin("masked_fill_");
    node *old = call_input(&c, x);
    return operands_write_back(&c, x, old, filled(&c, old, mask, value));
}
