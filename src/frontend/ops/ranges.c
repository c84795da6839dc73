#include "frontend/ops/ranges.h"

#include "frontend/tensor/trace.h"

#include <inttypes.h>

static int64_t saturated(int64_t value, int64_t limit) {
    return value < -limit ? -limit : value > limit ? limit : value;
}

/* A position as a distance from the start of the axis, clamped to it. Both signs go through max(extent - k, 0), so that
 * on a dynamic axis x[1:] and x[:-1] have the same sym for their length. */
static sym clamped_position(int64_t position, sym extent) {
    position = saturated(position, sym_high(extent));
    sym beyond = sym_max(sym_sub(extent, position < 0 ? -position : position), 0);
    return position < 0 ? beyond : sym_sub(extent, beyond);
}

bool range_slice(layout *view, int axis, int64_t start, int64_t stop, int64_t step) {
    if (step == 0) return error_false(TY_ERROR_ARGUMENT, "a slice's step must not be zero");
    sym extent = view->shape.at[axis];
    step = saturated(step, sym_high(extent) > 1 ? sym_high(extent) : 1);
    if (step < 0) { /* the same slice, forwards along the reversed axis */
        layout_slice(view, axis, sym_sub(extent, 1), extent, -1);
        start = -1 - start;
        stop = stop == TY_END ? TY_END : -1 - stop;
        step = -step;
    }
    sym first = clamped_position(start, extent), span = sym_max(sym_sub(clamped_position(stop, extent), first), 0);
    sym count = step == 1 ? span : sym_add(sym_floor_div(sym_sub(span, 1), step), 1);
    layout_slice(view, axis, first, count, step);
    return count != SYM_INVALID && view->offset != SYM_INVALID;
}

bool range_select(const call *c, layout *view, int axis, int64_t index) {
    sym extent = view->shape.at[axis];
    if (index >= sym_high(extent) || index < -sym_high(extent))
        return error_false(TY_ERROR_INDEX, "index %" PRId64 " is out of range for an axis of extent %s", index,
                           extent_name(extent).text);
    if (!tensor_require_le(c, index < 0 ? -index : index + 1, extent, "the extent that the index needs")) return false;
    layout_slice(view, axis, index < 0 ? sym_add(extent, index) : index, 1, 1);
    layout_remove_axis(view, axis);
    return view->offset != SYM_INVALID;
}

bool range_narrow(const call *c, layout *view, int axis, sym start, sym length) {
    sym extent = view->shape.at[axis], end = sym_add(start, length);
    if (end == SYM_INVALID) return false;
    if (sym_lt(start, 0) || sym_lt(length, 0) || sym_lt(extent, end))
        return error_false(TY_ERROR_INDEX, "start %s and length %s are out of range for an axis of extent %s",
                           extent_name(start).text, extent_name(length).text, extent_name(extent).text);
    if (!tensor_require_le(c, sym_sub(0, start), 0, "the negated start") ||
        !tensor_require_le(c, sym_sub(0, length), 0, "the negated length") ||
        !tensor_require_le(c, end, extent, "start + length"))
        return false;
    length = trace_extent_of(length, sym_high(extent));
    layout_slice(view, axis, start, length, 1);
    return length != SYM_INVALID && view->offset != SYM_INVALID;
}

bool range_diagonal(layout *view, int64_t offset, int rows, int columns) {
    if (rows == columns) return error_false(TY_ERROR_ARGUMENT, "both axes are %d, but they must differ", rows);
    int64_t skipped = offset >= 0 ? offset : offset == INT64_MIN ? TY_END : -offset;
    if (!range_slice(view, offset >= 0 ? columns : rows, skipped, TY_END, 1)) return false;
    sym length = sym_min(view->shape.at[rows], view->shape.at[columns]);
    sym stride = sym_add(view->strides[rows], view->strides[columns]);
    layout_remove_axis(view, rows > columns ? rows : columns);
    layout_remove_axis(view, rows > columns ? columns : rows);
    return layout_insert_axis(view, view->shape.rank, length, stride);
}
