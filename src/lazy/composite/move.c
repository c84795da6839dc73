#include "lazy/composite/move.h"

#include "base/memory.h"
#include "lazy/composite/arith.h"
#include "lazy/composite/literal.h"
#include "lazy/composite/promote.h"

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

/* Takes the negative ones of the two paddings off the axis. */
static node *crop(node *x, int axis, const sym padding[2]) {
    if (!x) return NULL;
    sym front = sym_max(-padding[0], 0), cropped = sym_add(front, sym_max(-padding[1], 0));
    if (sym_lt(x->extents[axis], cropped))
        return error_null(TY_ERROR_SHAPE, "cannot crop %s elements from axis %d, whose extent is %s",
                          extent_name(cropped).text, axis, extent_name(x->extents[axis]).text);
    return node_slice(x, axis, sym_min(front, x->extents[axis]), sym_max(sym_sub(x->extents[axis], cropped), 0), 1);
}

/* The `width` elements that go before the axis, or after it. */
static node *border(node *x, int axis, sym width, bool after, ty_pad_mode pad_mode) {
    sym extent = x->extents[axis];
    sym needed = pad_mode == TY_PAD_REFLECT ? sym_add(width, 1) : pad_mode == TY_PAD_CIRCULAR ? width : 1;
    if (width == 0) return node_slice(x, axis, 0, 0, 1);
    if (!sym_le(needed, extent))
        return error_null(TY_ERROR_SHAPE,
                          "a padding of %s in this mode needs axis %d to have a fixed extent of at least %s, "
                          "but it has %s",
                          extent_name(width).text, axis, extent_name(needed).text, extent_name(extent).text);
    if (pad_mode == TY_PAD_REFLECT) return node_slice(x, axis, after ? sym_sub(extent, 2) : width, width, -1);
    if (pad_mode == TY_PAD_CIRCULAR) return node_slice(x, axis, after ? 0 : sym_sub(extent, width), width, 1);
    return node_slice(x, axis, after ? sym_sub(extent, 1) : 0, width, 0);
}

static node *add_borders(node *x, int axis, const sym padding[2], ty_pad_mode pad_mode) {
    if (!x) return NULL;
    node *before = border(x, axis, sym_max(padding[0], 0), false, pad_mode);
    node *after = before ? border(x, axis, sym_max(padding[1], 0), true, pad_mode) : NULL;
    return node_concat((node *[]){before, x, after}, 3, axis);
}

node *move_pad(node *x, const ty_dims *padding, ty_pad_mode pad_mode, node *fill) {
    if (!x || !fill) return NULL;
    if (padding->rank < 0 || padding->rank > TY_MAX_RANK || padding->rank % 2 || padding->rank > 2 * x->rank)
        return error_null(TY_ERROR_ARGUMENT,
                          "the padding has %d entries, but must have a pair for each of at most %d axes", padding->rank,
                          x->rank);
    if ((unsigned)pad_mode > TY_PAD_CIRCULAR)
        return error_null(TY_ERROR_ARGUMENT, "%d is no ty_pad_mode", (int)pad_mode);
    sym before[TY_MAX_RANK] = {0}, after[TY_MAX_RANK] = {0};
    for (int i = 0, axis = x->rank - 1; i < padding->rank; i += 2, axis--) {
        const sym pair[] = {sym_constant(padding->at[i]), sym_constant(padding->at[i + 1])};
        if (pair[0] == SYM_INVALID || pair[1] == SYM_INVALID) return NULL;
        before[axis] = sym_max(pair[0], 0);
        after[axis] = sym_max(pair[1], 0);
        /* As in PyTorch, only a circle is made of what is left after cropping. */
        if (pad_mode == TY_PAD_CONSTANT)
            x = crop(x, axis, pair);
        else if (pad_mode == TY_PAD_CIRCULAR)
            x = add_borders(crop(x, axis, pair), axis, pair, pad_mode);
        else
            x = crop(add_borders(x, axis, pair, pad_mode), axis, pair);
    }
    return pad_mode == TY_PAD_CONSTANT ? node_pad(x, before, after, fill) : x;
}

static ty_dtype unsigned_of_size(size_t bytes) {
    return bytes == 1 ? TY_U8 : bytes == 2 ? TY_U16 : bytes == 4 ? TY_U32 : TY_U64;
}

/* Where the pieces along the last axis lie in their word, the lowest first. */
static node *piece_shifts(const node *pieces, size_t piece_bytes) {
    if (!pieces) return NULL;
    ty_dims shape = node_shape(pieces);
    return promote_like(arith_scale(literal_positions(&shape, shape.rank - 1), 8.0 * (double)piece_bytes), pieces);
}

/* Unsigned integers regrouped into those of another size. */
static node *regroup(node *x, ty_dtype dtype) {
    size_t from = dtype_size(x->dtype), to = dtype_size(dtype);
    ty_dims shape = node_shape(x);
    sym *last = &shape.at[shape.rank ? shape.rank - 1 : 0], ratio = (sym)(from > to ? from / to : to / from);
    if (shape.rank == 0 || (from < to && !sym_divides(ratio, *last, NULL)))
        return error_null(TY_ERROR_SHAPE,
                          "shape %s has no last axis that makes whole elements of %zu bytes from its own of %zu",
                          shape_name(&shape).text, to, from);
    if (from > to) {
        *last = sym_mul(*last, ratio);
        node *words = node_expand(node_reshape(x, &TY_DIMS(x->count, 1)), &TY_DIMS(x->count, ratio));
        return node_reshape(node_cast(node_binary(OP_SHR, words, piece_shifts(words, to)), dtype), &shape);
    }
    *last = sym_floor_div(*last, ratio);
    node *pieces = node_cast(node_reshape(x, &TY_DIMS(shape_count(&shape), ratio)), dtype);
    return node_reshape(node_reduce(OP_SUM, node_binary(OP_SHL, pieces, piece_shifts(pieces, from)), 1 << 1), &shape);
}

node *move_bitcast(node *x, ty_dtype dtype) {
    if (!x || !dtype_check(dtype)) return NULL;
    if (x->dtype == TY_BOOL) x = node_cast(x, TY_U8);
    if (x && dtype_size(x->dtype) != dtype_size(dtype)) {
        x = node_bitcast(x, unsigned_of_size(dtype_size(x->dtype)));
        x = x ? regroup(x, unsigned_of_size(dtype_size(dtype))) : NULL;
    }
    return dtype == TY_BOOL ? node_cast(x, TY_BOOL) : node_bitcast(x, dtype);
}

node *move_triangle(node *x, int64_t diagonal, bool lower) {
    if (!x) return NULL;
    ty_dims shape = node_shape(x);
    if (x->rank < 2) return error_null(TY_ERROR_SHAPE, "shape %s must have at least 2 axes", shape_name(&shape).text);
    ty_dims matrix = TY_DIMS(shape.at[x->rank - 2], shape.at[x->rank - 1]);
    node *above = arith_sub(literal_positions(&matrix, 1), literal_positions(&matrix, 0));
    node *edge = node_scalar((scalar)diagonal, &matrix, TY_I64);
    return arith_keep(lower ? node_binary(OP_LE, above, edge) : node_binary(OP_LE, edge, above), x);
}
