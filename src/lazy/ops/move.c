#include "lazy/ops/move.h"

#include "base/memory.h"
#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/promote.h"

#include <inttypes.h>

node *move_unsqueeze(node *x, int axis) {
    if (!x) return NULL;
    ty_dims shape = node_shape(x);
    return shape_insert(&shape, axis, 1) ? node_reshape(x, &shape) : NULL;
}

node *move_at_least_1d(node *x) { return x && x->rank == 0 ? move_unsqueeze(x, 0) : x; }

node *move_squeeze(node *x, axis_set axes) {
    if (!x) return NULL;
    ty_dims shape = node_shape(x);
    for (int i = x->rank - 1; i >= 0; i--)
        if (axes >> i & 1) shape_remove(&shape, i);
    return node_reshape(x, &shape);
}

node *move_flatten(node *x, int first, int last) {
    if (!x) return NULL;
    ty_dims shape = node_shape(x);
    for (int i = last; i > first; i--) {
        shape.at[i - 1] = sym_mul(shape.at[i - 1], shape.at[i]);
        shape_remove(&shape, i);
    }
    return node_reshape(x, &shape);
}

node *move_transpose(node *x, int axis0, int axis1) {
    int order[TY_MAX_RANK];
    for (int i = 0; i < TY_MAX_RANK; i++) order[i] = i == axis0 ? axis1 : i == axis1 ? axis0 : i;
    return node_permute(x, order);
}

node *move_axis(node *x, int source, int destination) {
    int order[TY_MAX_RANK];
    for (int i = 0; i < TY_MAX_RANK; i++) {
        int among_others = i - (i > destination);
        order[i] = i == destination ? source : among_others + (among_others >= source);
    }
    return node_permute(x, order);
}

node *move_flip(node *x, axis_set axes) {
    if (!x || !axes || x->count == 0) return x;
    layout view;
    node *base = node_unview(x, &view);
    for (int i = 0; i < x->rank; i++)
        if (axes >> i & 1) layout_slice(&view, i, sym_sub(x->extents[i], 1), x->extents[i], -1);
    return node_view(base, &view);
}

node *move_expand_as(node *x, const node *like) {
    if (!like) return NULL;
    ty_dims shape = node_shape(like);
    return node_expand(x, &shape);
}

node *move_reshape_as(node *x, const node *like) {
    if (!like) return NULL;
    ty_dims shape = node_shape(like);
    return node_reshape(x, &shape);
}

node *move_roll(node *x, int axis, int64_t shift) {
    if (!x || x->count == 0 || x->rank == 0) return x;
    sym extent = x->extents[axis];
    sym turns = sym_constant(sym_is_constant(extent) ? shift % extent : shift);
    sym wrapped = sym_sub(turns, sym_mul(sym_floor_div(turns, extent), extent));
    if (wrapped == 0) return x;
    wrapped = sym_min(sym_max(wrapped, 0), extent); /* a dynamic extent may be 0 */
    sym kept = sym_sub(extent, wrapped);
    return node_concat((node *[]){node_slice(x, axis, kept, wrapped, 1), node_slice(x, axis, 0, kept, 1)}, 2, axis);
}

/* Adds an axis that repeats x, just outside or just inside `axis`, and merges the two. */
static node *repeat_along(node *x, int axis, int64_t count, bool inside) {
    if (!x || count == 1) return x;
    if (count < 0) return error_null(TY_ERROR_ARGUMENT, "cannot repeat %" PRId64 " times", count);
    ty_dims shape = node_shape(x), runs = TY_DIMS(1, 1);
    for (int i = 0; i < x->rank; i++) runs.at[i >= axis + inside] = sym_mul(runs.at[i >= axis + inside], shape.at[i]);
    layout repeated = layout_dense(&runs);
    shape.at[axis] = sym_mul(shape.at[axis], sym_constant(count));
    if (shape_count(&shape) == SYM_INVALID || !layout_insert_axis(&repeated, 1, count, 0)) return NULL;
    return node_reshape(node_view(x, &repeated), &shape);
}

node *move_repeat(node *x, const ty_dims *counts) {
    if (!x || !shape_check(counts)) return NULL;
    if (counts->rank < x->rank)
        return error_null(TY_ERROR_SHAPE, "the counts %s are fewer than the tensor's %d axes", shape_name(counts).text,
                          x->rank);
    while (x && x->rank < counts->rank) x = move_unsqueeze(x, 0);
    for (int i = counts->rank - 1; i >= 0; i--) x = repeat_along(x, i, counts->at[i], false);
    return x;
}

node *move_repeat_interleave(node *x, int axis, int64_t count) {
    return repeat_along(move_at_least_1d(x), axis, count, true);
}

/* As in PyTorch, shape (0) joins with tensors of any rank. */
static bool is_placeholder(const node *part) { return part->rank == 1 && part->count == 0; }

static node *join(node *const *parts, size_t count, int user_axis, bool on_new_axis, node **ready) {
    size_t model = 0, kept = 0;
    ty_dtype dtype;
    for (size_t i = 0; i < count; i++) ready[i] = promote_settle(parts[i]);
    if (!promote_dtype(ready, count, &dtype)) return NULL;
    while (!on_new_axis && model + 1 < count && is_placeholder(parts[model])) model++;
    ty_dims expected = node_shape(parts[model]);
    if (!on_new_axis && expected.rank == 0)
        return error_null(TY_ERROR_SHAPE, "tensors of rank 0 have no axis to join along; ty_stack gives them one");
    int axis;
    if (!axis_resolve(user_axis, expected.rank + on_new_axis, &axis)) return NULL;

    for (size_t i = 0; i < count; i++) {
        if (!on_new_axis && is_placeholder(parts[i]) && expected.rank != 1) continue;
        ty_dims shape = node_shape(parts[i]), allowed = expected;
        if (!on_new_axis) allowed.at[axis] = shape.at[axis];
        if (!shape_equal(&shape, &allowed))
            return error_null(TY_ERROR_SHAPE, "tensor %zu has shape %s and tensor %zu has %s, but they must match%s",
                              model, shape_name(&expected).text, i, shape_name(&shape).text,
                              on_new_axis ? "" : " except along the axis that is joined");
        node *part = node_cast(ready[i], dtype);
        ready[kept++] = on_new_axis ? move_unsqueeze(part, axis) : part;
    }
    return node_concat(ready, kept, axis);
}

static node *join_copies(node *const *parts, size_t count, int user_axis, bool on_new_axis) {
    if (count == 0) return error_null(TY_ERROR_ARGUMENT, "expected at least one tensor");
    node **ready = (node **)memory_zeroed(count, sizeof(node *));
    node *joined = ready ? join(parts, count, user_axis, on_new_axis, ready) : NULL;
    memory_free((void *)ready);
    return joined;
}

node *move_cat(node *const *parts, size_t count, int axis) { return join_copies(parts, count, axis, false); }
node *move_stack(node *const *parts, size_t count, int axis) { return join_copies(parts, count, axis, true); }

node *move_triangle(node *x, int64_t diagonal, bool lower) {
    if (!x) return NULL;
    ty_dims shape = node_shape(x);
    if (x->rank < 2) return error_null(TY_ERROR_SHAPE, "shape %s must have at least 2 axes", shape_name(&shape).text);
    ty_dims matrix = TY_DIMS(shape.at[x->rank - 2], shape.at[x->rank - 1]);
    node *above = arith_sub(literal_positions(&matrix, 1), literal_positions(&matrix, 0));
    node *edge = node_scalar((scalar)diagonal, &matrix, TY_I64);
    return arith_keep(lower ? node_binary(OP_LE, above, edge) : node_binary(OP_LE, edge, above), x);
}
