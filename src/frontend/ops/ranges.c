#include "frontend/ops/ranges.h"

#include "frontend/tensor/size.h"
#include "frontend/tensor/trace.h"

#include <inttypes.h>

static int64_t saturated(int64_t value, int64_t limit) {
    return value < -limit ? -limit : value > limit ? limit : value;
}

/* A bound of a slice: a distance from the start of the axis or from its end, which may lie beyond the other. */
typedef struct slice_bound {
    sym distance;
    bool from_end;
} slice_bound;

/* On a reversed axis, position p is at -1 - p. */
static slice_bound bound_of(int64_t given, sym extent, bool reversed) {
    if (size_is_handle(given)) {
        sym position = reversed ? sym_sub(-1, size_accept(given)) : size_accept(given);
        return (slice_bound){sym_max(range_wrap(position, extent), 0), false};
    }
    int64_t position = saturated(reversed ? -1 - given : given, sym_high(extent));
    if (position == sym_high(extent)) return (slice_bound){0, true};
    return (slice_bound){position < 0 ? -position : position, position < 0};
}

static sym position_of(slice_bound b, sym extent) {
    return b.from_end ? sym_max(sym_sub(extent, b.distance), 0) : sym_min(b.distance, extent);
}

/* With no more clamps than it needs, so that x[2:] and x[1:-1], or x[:3] and x[-3:], have one sym for their length. */
static sym span_between(slice_bound start, slice_bound stop, sym extent) {
    if (start.from_end && stop.from_end) return sym_max(sym_sub(sym_min(start.distance, extent), stop.distance), 0);
    sym first = start.from_end ? position_of(start, extent) : start.distance;
    sym last = stop.from_end ? sym_sub(extent, stop.distance) : position_of(stop, extent);
    return sym_max(sym_sub(last, first), 0);
}

sym range_wrap(sym position, sym extent) { return sym_add(position, sym_mul(decide_negative(position), extent)); }

bool range_slice(layout *view, int axis, int64_t start, int64_t stop, int64_t step) {
    if (!size_accept_fixed(&step)) return false;
    if (step == 0) return error_false(TY_ERROR_ARGUMENT, "a slice's step must not be zero");
    sym extent = view->shape.at[axis];
    step = saturated(step, sym_high(extent) > 1 ? sym_high(extent) : 1);
    bool reversed = step < 0;
    if (reversed) { /* the same slice, forwards along the reversed axis */
        layout_slice(view, axis, sym_sub(extent, 1), extent, -1);
        step = -step;
    }
    slice_bound from = bound_of(start, extent, reversed), to = bound_of(stop, extent, reversed && stop != TY_END);
    sym first = position_of(from, extent), span = span_between(from, to, extent);
    sym count = step == 1 ? span : sym_add(sym_floor_div(sym_sub(span, 1), step), 1);
    layout_slice(view, axis, first, count, step);
    return count != SYM_INVALID && view->offset != SYM_INVALID;
}

bool range_select(const call *c, layout *view, int axis, int64_t given) {
    sym extent = view->shape.at[axis], index = size_accept_saturated(given);
    if (index == SYM_INVALID) return false;
    int64_t now = size_is_handle(given) ? size_hint(index) : given, room = sym_high(size_hint(extent));
    if (size_has_hint(index) && (now >= room || now < -room))
        return error_false(TY_ERROR_INDEX, "index %" PRId64 " is out of range for an axis of extent %s", now,
                           extent_name(extent).text);
    sym needed = sym_max(sym_sub(0, index), sym_add(index, 1));
    if (!tensor_require_le(c, needed, extent, "the extent that the index needs")) return false;
    layout_slice(view, axis, range_wrap(index, extent), 1, 1);
    layout_remove_axis(view, axis);
    return view->offset != SYM_INVALID;
}

bool range_narrow(const call *c, layout *view, int axis, sym start, sym length) {
    sym extent = view->shape.at[axis], end = sym_add(start, length);
    if (end == SYM_INVALID) return false;
    if (sym_lt(size_hint(start), 0) || sym_lt(size_hint(length), 0) || sym_lt(size_hint(extent), size_hint(end)))
        return error_false(TY_ERROR_INDEX, "start %s and length %s are out of range for an axis of extent %s",
                           extent_name(start).text, extent_name(length).text, extent_name(extent).text);
    if (!tensor_require_le(c, sym_sub(0, start), 0, "the negated start") ||
        !tensor_require_le(c, sym_sub(0, length), 0, "the negated length") ||
        !tensor_require_le(c, end, extent, "start + length"))
        return false;
    length = trace_extent_of(length, extent);
    layout_slice(view, axis, start, length, 1);
    return length != SYM_INVALID && view->offset != SYM_INVALID;
}

bool range_diagonal(layout *view, int64_t offset, int rows, int columns) {
    if (rows == columns) return error_false(TY_ERROR_ARGUMENT, "both axes are %d, but they must differ", rows);
    sym distance = size_accept_saturated(offset);
    int axis = decide_less(distance, 0) ? rows : columns;
    distance = sym_max(distance, sym_sub(0, distance));
    if (distance == SYM_INVALID) return false;
    sym extent = view->shape.at[axis], left = sym_le(extent, distance) ? 0 : sym_max(sym_sub(extent, distance), 0);
    layout_slice(view, axis, sym_sub(extent, left), left, 1);
    sym length = sym_min(view->shape.at[rows], view->shape.at[columns]);
    sym stride = sym_add(view->strides[rows], view->strides[columns]);
    layout_remove_axis(view, rows > columns ? rows : columns);
    layout_remove_axis(view, rows > columns ? columns : rows);
    return layout_insert_axis(view, view->shape.rank, length, stride);
}
