/* NumPy's indexing. Integers, slices and new axes change the layout. The axes that tensors index are then moved side by
 * side and merged, and the tensors are combined into one index along that axis. */
#include <tarry/indexing.h>
#include <tarry/tensor.h>

#include "frontend/ops/masks.h"
#include "frontend/ops/operands.h"
#include "frontend/ops/ranges.h"
#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/lookup.h"
#include "lazy/ops/move.h"
#include "lazy/ops/promote.h"

/* An integer tensor that indexes one axis of the view, or a mask that indexes `rank` of them. */
typedef struct selector {
    node *tensor;
    int axis, rank;
} selector;

typedef struct subscript {
    layout view;
    int selector_count;
    selector selectors[TY_MAX_RANK];
    /* The indexed axes go where the first of them was, or in front if anything stands between their items. */
    int first_axis, axis_count;
} subscript;

static bool is_mask(const node *tensor) { return tensor->dtype == TY_BOOL; }

/* The number of x's axes that the ellipsis stands for, whether it is written or left implied at the end. */
static bool count_skipped_axes(call *c, const ty_index_item *items, size_t count, int rank, int *skipped) {
    if (count && !items) return error_false(TY_ERROR_ARGUMENT, "the list of items is NULL");
    size_t used = 0, ellipses = 0;
    for (size_t i = 0; i < count; i++) {
        ty_index_kind kind = items[i].kind;
        if (kind < TY_INDEX_AT || kind > TY_INDEX_TENSOR)
            return error_false(TY_ERROR_ARGUMENT, "item %zu has the kind %d, which is no ty_index_kind", i, (int)kind);
        if (kind == TY_INDEX_TENSOR && !call_accept(c, items[i].tensor)) return false;
        if (kind == TY_INDEX_TENSOR && ty_dtype_of(items[i].tensor) == TY_BOOL)
            used += (size_t)ty_rank(items[i].tensor);
        else
            used += kind != TY_INDEX_ELLIPSIS && kind != TY_INDEX_NEW_AXIS;
        ellipses += kind == TY_INDEX_ELLIPSIS;
    }
    if (ellipses > 1) return error_false(TY_ERROR_INDEX, "there are %zu ellipses, but there may be only one", ellipses);
    if (used > (size_t)rank)
        return error_false(TY_ERROR_INDEX, "the items index %zu axes, but the tensor has %d", used, rank);
    *skipped = rank - (int)used;
    return true;
}

/* Moves `axis` past the axes that the tensor indexes. A mask of rank 0 indexes a new axis. */
static bool add_selector(subscript *s, node *tensor, int *axis) {
    if (tensor && is_mask(tensor) && tensor->rank == 0)
        tensor = layout_insert_axis(&s->view, *axis, 1, 0) ? move_at_least_1d(tensor) : NULL;
    if (!tensor) return false;
    int rank = is_mask(tensor) ? tensor->rank : 1;
    ty_dims shape = node_shape(tensor), covered = ty_dims_from(s->view.shape.at + *axis, (size_t)rank);
    if (is_mask(tensor) && !shape_assume_equal(&shape, &covered))
        return error_false(TY_ERROR_INDEX, "the mask has shape %s, but the axes that it indexes have %s",
                           shape_name(&shape).text, shape_name(&covered).text);
    s->selectors[s->selector_count++] = (selector){tensor, *axis, rank};
    s->axis_count += rank;
    *axis += rank;
    return true;
}

static bool apply_item(call *c, subscript *s, const ty_index_item *item, int skipped, int *axis) {
    switch (item->kind) {
    case TY_INDEX_AT: return range_select(c, &s->view, *axis, item->start);
    case TY_INDEX_SLICE: return range_slice(&s->view, (*axis)++, item->start, item->stop, item->step);
    case TY_INDEX_NEW_AXIS: return layout_insert_axis(&s->view, (*axis)++, 1, 0);
    case TY_INDEX_TENSOR: return add_selector(s, call_input(c, item->tensor), axis);
    case TY_INDEX_ELLIPSIS: *axis += skipped;
    }
    return true;
}

/* Beside a tensor, NumPy counts an integer as one too. */
static bool selects(const ty_index_item *item) { return item->kind == TY_INDEX_AT || item->kind == TY_INDEX_TENSOR; }

static void group_indexed_axes(subscript *s) {
    axis_set indexed = 0;
    for (int i = 0; i < s->selector_count; i++)
        indexed |= (((axis_set)1 << s->selectors[i].rank) - 1) << s->selectors[i].axis;
    int order[TY_MAX_RANK], inside = s->first_axis, outside = 0;
    for (int axis = 0; axis < s->view.shape.rank; axis++) {
        if (outside == s->first_axis) outside += s->axis_count;
        order[indexed >> axis & 1 ? inside++ : outside++] = axis;
    }
    layout_permute(&s->view, order);
}

static bool subscript_read(call *c, ty_tensor *x, const ty_index_item *items, size_t count, subscript *s) {
    if (!call_accept(c, x)) return false;
    *s = (subscript){.view = tensor_layout(x)};
    int skipped = 0, axis = 0, runs = 0;
    if (!count_skipped_axes(c, items, count, s->view.shape.rank, &skipped)) return false;
    for (size_t i = 0; i < count; i++) {
        if (selects(&items[i]) && (i == 0 || !selects(&items[i - 1]))) s->first_axis = runs++ ? 0 : axis;
        if (!apply_item(c, s, &items[i], skipped, &axis)) return false;
    }
    if (s->selector_count) group_indexed_axes(s);
    return true;
}

static node *selector_positions(const call *c, const selector *from, sym extent) {
    if (is_mask(from->tensor)) return mask_positions(c, from->tensor);
    node *index = tensor_checked_index(c, from->tensor, sym_sub(0, extent), extent);
    return arith_where(arith_compare(OP_LT, index, 0), arith_add(index, literal_size(index, extent)), index);
}

/* The row-major position among the indexed axes, in the shape that the tensors broadcast to. */
static node *subscript_index(const call *c, const subscript *s) {
    node *index = NULL;
    for (int i = 0, axis = s->first_axis; i < s->selector_count; axis += s->selectors[i++].rank) {
        const selector *from = &s->selectors[i];
        sym extent = is_mask(from->tensor) ? from->tensor->count : s->view.shape.at[axis];
        node *positions = selector_positions(c, from, extent);
        index = i == 0 ? positions : arith_add(arith_mul(index, literal_size(index, extent)), positions);
        if (!index) return NULL;
    }
    return index;
}

static node *merge_indexed_axes(const subscript *s, node *viewed) {
    return move_flatten(viewed, s->first_axis, s->first_axis + s->axis_count - 1);
}

ty_tensor *ty_index(ty_tensor *x, const ty_index_item *items, size_t count) {
    call c = call_begin("index");
    subscript s;
    if (!subscript_read(&c, x, items, count, &s)) return call_fail(&c);
    if (!s.selector_count) return call_view(&c, x, &s.view);
    node *index = subscript_index(&c, &s);
    return call_result(
        &c, index ? lookup_take(merge_indexed_axes(&s, tensor_view_value(x, &s.view)), s.first_axis, index) : NULL);
}

/* Broadcasts as an assignment does, where the values may have extra axes of extent 1 in front. */
static node *fit_values(node *values, const ty_dims *shape) {
    while (values && values->rank > shape->rank && assume_equal(values->extents[0], 1))
        values = move_squeeze(values, 1);
    return node_expand(values, shape);
}

static ty_status assign(ty_tensor *x, const layout *view, node *values) {
    return values ? tensor_write(x, view, values) : error_status();
}

/* One value under one mask needs no positions, so nothing is evaluated. */
static ty_status put_masked(ty_tensor *x, const subscript *s, node *value, bool accumulate) {
    node *mask = s->selectors[0].tensor, *old = tensor_view_value(x, &s->view);
    for (int axis = s->first_axis + s->axis_count; mask && axis < s->view.shape.rank; axis++)
        mask = move_unsqueeze(mask, mask->rank);
    value = fit_values(value, &TY_SCALAR);
    return assign(x, &s->view, arith_where(mask, accumulate ? arith_add(old, value) : value, old));
}

static ty_status put_indexed(ty_tensor *x, const subscript *s, node *index, node *values, op o) {
    node *places = lookup_take(merge_indexed_axes(s, operand_places(x, &s->view)), s->first_axis, index);
    if (!places) return error_status();
    ty_dims shape = node_shape(places);
    values = fit_values(values, &shape);
    if (!layout_is_whole(&s->view, tensor_storage_count(x))) return operand_write_at(x, o, places, values);
    node *old = tensor_view_value(x, &s->view);
    return assign(x, &s->view,
                  move_reshape_as(lookup_put(o, merge_indexed_axes(s, old), s->first_axis, index, values), old));
}

ty_status ty_index_put_(ty_tensor *x, const ty_index_item *items, size_t count, ty_tensor *values, bool accumulate) {
    call c = call_begin("index_put_");
    subscript s;
    node *source = subscript_read(&c, x, items, count, &s) ? call_input(&c, values) : NULL;
    source = source && source->weak ? promote_fill(source, ty_dtype_of(x)) : node_cast(source, ty_dtype_of(x));
    if (!source) return call_end(&c, error_status());
    if (!s.selector_count) {
        source = fit_values(source, &s.view.shape);
        return call_end(&c, assign(x, &s.view, accumulate ? arith_add(tensor_view_value(x, &s.view), source) : source));
    }
    if (s.selector_count == 1 && is_mask(s.selectors[0].tensor) && source->count == 1)
        return call_end(&c, put_masked(x, &s, source, accumulate));
    return call_end(&c, put_indexed(x, &s, subscript_index(&c, &s), source, accumulate ? OP_SCATTER_ADD : OP_SCATTER));
}
