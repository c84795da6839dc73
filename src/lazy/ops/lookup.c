#include "lazy/ops/lookup.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/promote.h"

/* The corner of x with the index's extents on every axis but `free_axis`, which may be -1. */
static bool corner_like(const node *x, const char *role, const node *index, int free_axis, layout *corner) {
    ty_dims shape = node_shape(x), index_shape = node_shape(index);
    *corner = layout_dense(&shape);
    bool fits = x->rank == index->rank;
    for (int i = 0; fits && i < x->rank; i++) {
        if (i == free_axis) continue;
        fits = assume_at_most(index->extents[i], x->extents[i]);
        corner->shape.at[i] = index->extents[i];
    }
    return fits || error_false(TY_ERROR_SHAPE,
                               "the index has shape %s, but must have the rank of the %s's %s and be no larger%s",
                               shape_name(&index_shape).text, role, shape_name(&shape).text,
                               free_axis < 0 ? "" : " off the indexed axis");
}

node *lookup_gather(node *x, int axis, node *index) {
    node *table = move_at_least_1d(x), *positions = move_at_least_1d(index);
    layout corner;
    if (!table || !positions || !corner_like(table, "tensor", positions, axis, &corner)) return NULL;
    return move_reshape_as(node_gather(node_view(table, &corner), positions, axis), index);
}

static bool check_source_dtype(const node *x, const node *source) {
    return source->dtype == x->dtype || error_false(TY_ERROR_DTYPE, "the source is %s, but must be %s like the tensor",
                                                    dtype_name(source->dtype), dtype_name(x->dtype));
}

node *lookup_scattered_part(node *source, node *index) {
    if (!source || !index) return NULL;
    if (source->rank == 0) return move_expand_as(source, index);
    node *positions = move_at_least_1d(index);
    layout used;
    if (!positions || !corner_like(source, "source", positions, -1, &used)) return NULL;
    return move_reshape_as(node_view(source, &used), index);
}

node *lookup_scatter(op o, node *x, int axis, node *index, node *source) {
    node *table = move_at_least_1d(x), *positions = move_at_least_1d(index);
    layout corner;
    if (!table || !positions || !source || !check_source_dtype(x, source)) return NULL;
    if (!corner_like(table, "tensor", positions, axis, &corner)) return NULL;
    node *part = node_view(table, &corner);
    node *scattered = node_scatter(o, part, positions, lookup_scattered_part(source, positions), axis);
    return move_reshape_as(part == table ? scattered : node_update(table, &corner, scattered), x);
}

/* The shape of x with the axis replaced by the index's axes. */
static bool taken_shape(const node *x, int axis, const node *index, ty_dims *shape) {
    *shape = node_shape(x);
    shape_remove(shape, axis);
    for (int i = 0; i < index->rank; i++)
        if (!shape_insert(shape, axis + i, index->extents[i])) return false;
    return true;
}

/* The index laid along the axis. It repeats along the others with stride 0, so that whole rows move as vectors. */
static node *spread_index(const node *x, int axis, node *index) {
    layout spread = {.shape = node_shape(x)};
    spread.shape.at[axis] = index->count;
    spread.strides[axis] = 1;
    return node_view(index, &spread);
}

node *lookup_take(node *x, int axis, node *index) {
    ty_dims shape;
    if (!x || !index || !taken_shape(x, axis, index, &shape)) return NULL;
    return node_reshape(node_gather(x, spread_index(x, axis, index), axis), &shape);
}

node *lookup_put(op o, node *x, int axis, node *index, node *values) {
    ty_dims expected;
    if (!x || !index || !values || !taken_shape(x, axis, index, &expected) || !check_source_dtype(x, values))
        return NULL;
    ty_dims shape = node_shape(values);
    if (!shape_assume_equal(&shape, &expected))
        return error_null(TY_ERROR_SHAPE, "the source has shape %s, but the index selects shape %s",
                          shape_name(&shape).text, shape_name(&expected).text);
    node *positions = spread_index(x, axis, index);
    return node_scatter(o, x, positions, move_reshape_as(values, positions), axis);
}

node *lookup_unchecked(node *x, int axis, node *index) {
    if (!x) return NULL;
    sym before[TY_MAX_RANK] = {0}, after[TY_MAX_RANK] = {0};
    after[axis] = sym_low(x->extents[axis]) > 0 ? 0 : 1;
    return node_gather(node_pad(x, before, after, literal_zeros(&TY_SCALAR, x->dtype)), index, axis);
}

node *lookup_take_along(node *x, int axis, node *index) {
    if (!x || !index) return NULL;
    ty_dims shape = node_shape(x), index_shape = node_shape(index), of_x = shape, of_index = index_shape, common;
    of_x.at[axis] = of_index.at[axis] = 1;
    if (x->rank != index->rank || !shape_broadcast(&of_x, &of_index, &common))
        return error_null(TY_ERROR_SHAPE, "shape %s and the index's %s must have one rank, and broadcast off axis %d",
                          shape_name(&shape).text, shape_name(&index_shape).text, axis);
    of_x = of_index = common;
    of_x.at[axis] = shape.at[axis];
    of_index.at[axis] = index_shape.at[axis];
    return lookup_gather(node_expand(x, &of_x), axis, node_expand(index, &of_index));
}

node *lookup_masked_scatter(node *x, node *mask, node *source) {
    node *selected_before = arith_offset(node_scan(OP_CUMSUM, node_cast(move_flat(mask), TY_I64), 0), -1);
    node *values = lookup_unchecked(move_flat(promote_like(source, x)), 0, selected_before);
    return arith_where(mask, move_reshape_as(values, x), x);
}

node *lookup_one_hot(node *index, sym classes) {
    if (!index) return NULL;
    return arith_binary(OP_EQ, move_unsqueeze(index, index->rank), node_iota(&TY_DIMS(classes)));
}
