/* Reading and writing elements by position. An index may be negative, and then counts from the end. */
#include "operators/known.h"

/* The positions along an axis, shaped to broadcast against a tensor of that rank. */
static ty_tensor *positions_along(int64_t extent, int axis, int rank) {
    ty_tensor *positions = ty_sym_arange(0, extent, 1, TY_I64);
    while (++axis < rank) positions = ty_unsqueeze(positions, -1);
    return positions;
}

static ty_tensor *index_input(onnx_call *c, size_t i) {
    if (onnx_is_float(c->in[i]->dtype) || c->in[i]->dtype == TY_BOOL)
        onnx_fail(c, TY_ERROR_DTYPE, "its indices are %s, not integers", ty_dtype_name(c->in[i]->dtype));
    return onnx_input(c, i);
}

static ty_tensor *wrapped(ty_tensor *index, int64_t extent) {
    return ty_where(ty_lt(index, ty_int(0)), ty_add(index, ty_sym_to_tensor(extent)), index);
}

static ty_tensor *gather(onnx_call *c) {
    int axis = onnx_axis(c, onnx_int(c, "axis", 0), c->in[0]->shape.rank);
    const onnx_value *folded = onnx_failed(c) ? NULL : onnx_fold_take(c, c->in[0], c->in[1], axis);
    if (folded) return onnx_set_value(c, 0, folded);
    ty_tensor *index = index_input(c, 1);
    if (onnx_failed(c)) return NULL;
    if (c->in[1]->elements && onnx_small_count(c->in[1]->shape) == 1) {
        onnx_list position = onnx_sizes(c, 1);
        ty_tensor *y = position.count ? ty_select(onnx_input(c, 0), axis, position.at[0]) : NULL;
        for (int i = 0; i < c->in[1]->shape.rank; i++) y = ty_unsqueeze(y, axis);
        return y;
    }
    ty_index_item items[TY_MAX_RANK];
    for (int i = 0; i <= axis; i++) items[i] = i < axis ? ty_whole() : ty_by(index);
    return ty_index(onnx_input(c, 0), items, (size_t)axis + 1);
}

static ty_tensor *gather_elements(onnx_call *c) {
    int axis = onnx_axis(c, onnx_int(c, "axis", 0), c->in[0]->shape.rank);
    return ty_gather(onnx_input(c, 0), axis, wrapped(index_input(c, 1), c->in[0]->shape.at[axis]));
}

/* The indices (batch..., positions..., k) as an item for each of the batch's axes and of the next k. Gives their count.
 */
static size_t coordinates(onnx_call *c, int64_t batch_axes, ty_index_item *items) {
    const ty_dims *shape = &c->in[1]->shape;
    int64_t count = shape->rank > 0 ? ty_sym_value(shape->at[shape->rank - 1]) : -1;
    if (count < 1 || batch_axes < 0 || batch_axes >= shape->rank || count > c->in[0]->shape.rank - batch_axes) {
        onnx_fail(c, TY_ERROR_SHAPE, "the last axis of its indices must have a coordinate for some of the data's axes");
        return 0;
    }
    ty_tensor *indices = index_input(c, 1);
    for (int i = 0; i < batch_axes; i++) items[i] = ty_by(positions_along(shape->at[i], i, shape->rank - 1));
    for (int64_t i = 0; i < count; i++) items[batch_axes + i] = ty_by(ty_select(indices, -1, i));
    return (size_t)(batch_axes + count);
}

static ty_tensor *gather_nd(onnx_call *c) {
    ty_index_item items[TY_MAX_RANK];
    size_t count = coordinates(c, onnx_int(c, "batch_dims", 0), items);
    return ty_index(onnx_input(c, 0), items, count);
}

/* -1 for none. */
static int scatter_reduction(onnx_call *c) { return onnx_choice(c, "reduction", "none add mul mean max min") - 1; }

static ty_tensor *scatter_elements(onnx_call *c) {
    int axis = onnx_axis(c, onnx_int(c, "axis", 0), c->in[0]->shape.rank);
    int reduction = scatter_reduction(c);
    ty_tensor *index = wrapped(index_input(c, 1), c->in[0]->shape.at[axis]);
    if (reduction < 0) return ty_scatter(onnx_input(c, 0), axis, index, onnx_input(c, 2));
    return ty_scatter_reduce(onnx_input(c, 0), axis, index, onnx_input(c, 2), (ty_scatter_reduction)reduction, true);
}

/* Indexing the elements' own positions gives the place of each update. */
static ty_tensor *reduced_at(onnx_call *c, const ty_index_item *items, size_t count, ty_scatter_reduction reduction) {
    ty_tensor *x = onnx_input(c, 0), *flat = ty_flatten(x, 0, -1);
    ty_tensor *places = ty_index(ty_reshape_as(ty_arange_along(flat, 0), x), items, count);
    ty_tensor *updates = ty_flatten(ty_expand_as(onnx_input(c, 2), places), 0, -1);
    return ty_reshape_as(ty_scatter_reduce(flat, 0, ty_flatten(places, 0, -1), updates, reduction, true), x);
}

static ty_tensor *scatter_nd(onnx_call *c) {
    ty_index_item items[TY_MAX_RANK];
    size_t count = coordinates(c, 0, items);
    int reduction = scatter_reduction(c);
    if (reduction > TY_SCATTER_SUM) return reduced_at(c, items, count, (ty_scatter_reduction)reduction);
    bool adds = reduction == TY_SCATTER_SUM;
    ty_tensor *y = ty_clone(onnx_input(c, 0));
    return !onnx_failed(c) && onnx_ok(c, ty_index_put_(y, items, count, onnx_input(c, 2), adds)) ? y : NULL;
}

/* Writes each sample's update into the cache from a position of its own on. */
static ty_tensor *tensor_scatter(onnx_call *c) {
    const ty_dims *shape = &c->in[1]->shape;
    int axis = onnx_axis(c, onnx_int(c, "axis", -2), shape->rank);
    if (axis == 0 || shape->rank != c->in[0]->shape.rank)
        return onnx_fail(c, TY_ERROR_SHAPE, "its cache and its update must have one rank, and its axis not be 0");
    ty_tensor *index = positions_along(shape->at[axis], axis, shape->rank), *starts = onnx_input(c, 2);
    for (int i = 1; starts && i < shape->rank; i++) starts = ty_unsqueeze(starts, -1);
    if (starts) index = ty_add(index, starts);
    if (onnx_choice(c, "mode", "linear circular"))
        index = ty_remainder(index, ty_sym_to_tensor(c->in[0]->shape.at[axis]));
    return ty_scatter(onnx_input(c, 0), axis, ty_expand(index, *shape), onnx_input(c, 1));
}

static ty_tensor *reverse_sequence(onnx_call *c) {
    const ty_dims *shape = &c->in[0]->shape;
    int batch = onnx_axis(c, onnx_int(c, "batch_axis", 1), shape->rank);
    int time = onnx_axis(c, onnx_int(c, "time_axis", 0), shape->rank);
    ty_tensor *steps = positions_along(shape->at[time], time, shape->rank), *lengths = index_input(c, 1);
    for (int i = batch + 1; i < shape->rank; i++) lengths = ty_unsqueeze(lengths, -1);
    ty_tensor *index = ty_where(ty_lt(steps, lengths), ty_sub(ty_sub(lengths, ty_int(1)), steps), steps);
    return ty_gather(onnx_input(c, 0), time, ty_expand(index, *shape));
}

static ty_tensor *one_hot(onnx_call *c) {
    onnx_list depth = onnx_extents(c, 1);
    int rank = c->in[0]->shape.rank + 1, axis = onnx_axis(c, onnx_int(c, "axis", -1), rank);
    if (depth.count != 1) return onnx_fail(c, TY_ERROR_SHAPE, "its depth must be one number");
    ty_tensor *index = ty_unsqueeze(ty_cast(onnx_input(c, 0), TY_I64), axis), *values = onnx_input(c, 2);
    if (c->opset >= 11) index = wrapped(index, depth.at[0]);
    return ty_where(ty_eq(index, positions_along(depth.at[0], axis, rank)), ty_select(values, 0, 1),
                    ty_select(values, 0, 0));
}

static ty_tensor *nonzero(onnx_call *c) { return ty_transpose(ty_nonzero(onnx_input(c, 0)), 0, 1); }

/* The input and the axis of an operator that flattens it unless it is given an axis. */
static ty_tensor *along_axis(onnx_call *c, int *axis) {
    bool has_axis = onnx_attribute_of(c, "axis", ONNX_INT) != NULL;
    *axis = has_axis ? onnx_axis(c, onnx_int(c, "axis", 0), c->in[0]->shape.rank) : 0;
    return has_axis ? onnx_input(c, 0) : ty_flatten(onnx_input(c, 0), 0, -1);
}

static ty_tensor *true_positions(ty_tensor *flags) { return ty_select(ty_nonzero(flags), 1, 0); }

static ty_tensor *compress(onnx_call *c) {
    if (c->in[1]->shape.rank != 1) return onnx_fail(c, TY_ERROR_SHAPE, "its condition must have rank 1");
    int axis;
    ty_tensor *x = along_axis(c, &axis);
    return ty_index_select(x, axis, true_positions(onnx_input(c, 1)));
}

/* Each slice along the axis is a row. Stable sorts, from the last column to the first, bring equal rows together. */
static ty_tensor *unique(onnx_call *c) {
    enum { MAX_COLUMNS = 4096 };
    int axis;
    ty_tensor *x = along_axis(c, &axis), *rows = ty_flatten(ty_unsqueeze(ty_movedim(x, axis, 0), 1), 1, -1);
    if (!onnx_ok(c, ty_check(rows))) return NULL;
    int64_t count = ty_sym_size(rows, 0), columns = onnx_checked(c, ty_sym_value(ty_sym_size(rows, 1)));
    if (columns > MAX_COLUMNS)
        return onnx_fail(c, TY_ERROR_SHAPE, "its slices may have at most %d elements", MAX_COLUMNS);
    ty_tensor *positions = ty_sym_arange(0, count, 1, TY_I64), *order = positions;
    while (columns-- > 0)
        order = ty_take(order, ty_argsort(ty_take(ty_select(rows, 1, columns), order), 0, false, TY_I64));
    rows = ty_index_select(rows, 0, order);
    ty_tensor *differs = ty_any(ty_ne(rows, ty_roll(rows, TY_DIMS(1), TY_DIMS(0))), TY_DIMS(1), false);
    ty_tensor *is_first = ty_logical_or(differs, ty_eq(positions, ty_int(0))), *starts = true_positions(is_first);

    ty_tensor *first = ty_take(order, starts);
    ty_tensor *inverse = ty_scatter(positions, 0, order, ty_sub(ty_cumsum(is_first, 0), ty_int(1)));
    ty_tensor *counts = ty_scatter_add(ty_zeros_like(starts), 0, inverse, ty_ones_like(inverse));
    if (!onnx_int(c, "sorted", 1)) {
        ty_tensor *by_appearance = ty_argsort(first, 0, false, TY_I64);
        first = ty_take(first, by_appearance);
        counts = ty_take(counts, by_appearance);
        inverse = ty_take(ty_argsort(by_appearance, 0, false, TY_I64), inverse);
    }
    onnx_set(c, 1, first);
    onnx_set(c, 2, inverse);
    onnx_set(c, 3, counts);
    return ty_index_select(x, axis, first);
}

const onnx_operator onnx_indexing_operators[] = {
    {"Compress", 9, 2, 2, .build = compress},
    {"Gather", 1, 2, 2, gather, .folds = true},
    {"GatherElements", 11, 2, 2, .build = gather_elements},
    {"GatherND", 11, 2, 2, .build = gather_nd},
    {"NonZero", 9, 1, 1, .build = nonzero},
    {"OneHot", 9, 3, 3, .build = one_hot},
    {"ReverseSequence", 10, 2, 2, .build = reverse_sequence},
    {"Scatter", 9, 3, 3, .build = scatter_elements},
    {"ScatterElements", 11, 3, 3, .build = scatter_elements},
    {"ScatterND", 11, 3, 3, .build = scatter_nd},
    {"TensorScatter", 24, 2, 3, .build = tensor_scatter},
    {"Unique", 11, 1, 1, .build = unique},
    {0},
};
