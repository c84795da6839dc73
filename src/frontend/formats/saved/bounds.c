/* "If count > 0 then excess <= 0" is the single guard min(count, excess) <= 0. */
#include "frontend/formats/saved/bounds.h"

#include "runtime/host_check.h"

static bool holds_at_sample(const bounds *b, sym low, sym high) {
    return sym_evaluate(low, b->sample) <= sym_evaluate(high, b->sample);
}

static bool add_guard(bounds *b, sym low, sym high, const char *op_name, const char *what) {
    const int64_t key[] = {low, high, b->scope};
    if (sym_le(low, high) || table_find(&b->guarded, key, sizeof key)) return true;
    if (b->guarded.count == SAVED_GRAPH_MAX_GUARDS)
        return error_false(TY_ERROR_FORMAT, "the graph needs more run-time checks than the limit of %d",
                           SAVED_GRAPH_MAX_GUARDS);
    return table_insert(&b->guarded, key, sizeof key, 0) &&
           tensor_require_le(&(call){.name = op_name}, low, high, what);
}

bool bounds_require(bounds *b, sym low, sym high, const char *op_name, const char *what) {
    if (!add_guard(b, low, high, op_name, what)) return false;
    if (b->sample && !holds_at_sample(b, low, high)) b->sample = NULL;
    return true;
}

static bool forbid(bounds *b, sym excess, const char *what) {
    if (!add_guard(b, excess, 0, "call", what)) return false;
    return !b->sample || host_check_order(sym_evaluate(excess, b->sample), 0, what);
}

static bool forbid_unless_empty(bounds *b, sym count, sym excess, const char *what) {
    return sym_le(excess, 0) || forbid(b, sym_low(count) > 0 ? excess : sym_min(count, excess), what);
}

bool bounds_check_not_negative(bounds *b, const sym *sizes, int count, const char *what) {
    for (int i = 0; i < count; i++)
        if (!forbid(b, sym_sub(0, sizes[i]), what)) return false;
    return true;
}

bool bounds_check_shape(bounds *b, const ty_dims *shape) {
    ty_dims largest = *shape;
    for (int i = 0; i < shape->rank; i++) largest.at[i] = sym_high(shape->at[i]);
    return shape_check(&largest) && bounds_check_not_negative(b, shape->at, shape->rank, "the negation of an extent");
}

/* Sizes saturate as they are evaluated, so two terms that overflow could cancel and pass a guard. */
static bool forbid_overflow(bounds *b, sym size) {
    const char *what = "the overflow of a view's reach";
    const int64_t limit = SYM_LIMIT / 32;
    if (size == SYM_INVALID) return false;
    if (sym_is_constant(size) || (sym_low(size) >= -limit && sym_high(size) <= limit)) return true;
    sym_parts parts = sym_take_apart(size);
    if (parts.form == SYM_SUM) return forbid_overflow(b, parts.a) && forbid_overflow(b, parts.b);
    return forbid(b, sym_sub(size, limit), what) && forbid(b, sym_sub(-limit, size), what);
}

bool bounds_check_read(sym size) {
    return sym_is_constant(size) || (trace_add_guard(size, HOST_CHECK_SIZE_LIMIT, "call", "a position or a length") &&
                                     trace_add_guard(-HOST_CHECK_SIZE_LIMIT, size, "call", "the least position"));
}

/* The view lies within the elements of x. */
static bool check_view(bounds *b, const node *x, const layout *view) {
    sym count = shape_count(&view->shape), first = view->offset, last = view->offset;
    if (count == 0) return true;
    for (int i = 0; i < view->shape.rank; i++) {
        sym stride = view->strides[i], reach = sym_mul(stride, sym_sub(view->shape.at[i], 1));
        bool rises = sym_high(stride) > 0, falls = sym_low(stride) < 0;
        if (rises) last = sym_add(last, falls ? sym_max(reach, 0) : reach);
        if (falls) first = sym_add(first, rises ? sym_min(reach, 0) : reach);
    }
    return forbid_overflow(b, first) && forbid_overflow(b, last) &&
           forbid_unless_empty(b, count, sym_sub(0, first), "the reach of a view before the start of its storage") &&
           forbid_unless_empty(b, count, sym_sub(sym_add(last, 1), x->count),
                               "the reach of a view past the end of its storage");
}

static sym magnitude_of(sym stride) { return sym_max(stride, sym_sub(0, stride)); }

/* By ascending |stride|, each axis of more than one element has |stride| > the sum of (extent - 1) * |stride| so far.
 */
static bool check_disjoint(bounds *b, const layout *view) {
    sym count = shape_count(&view->shape), span = 0;
    for (axis_set left = ((axis_set)1 << view->shape.rank) - 1; left;) {
        int next = __builtin_ctz(left);
        for (int i = next; i < view->shape.rank; i++)
            if ((left >> i & 1) &&
                sym_high(magnitude_of(view->strides[i])) < sym_high(magnitude_of(view->strides[next])))
                next = i;
        left &= ~((axis_set)1 << next);
        sym stride = magnitude_of(view->strides[next]), moves = sym_sub(view->shape.at[next], 1);
        sym overlap = sym_sub(sym_add(span, 1), stride);
        if (!forbid_unless_empty(b, sym_min(count, moves), overlap, "the overlap of a destination with itself"))
            return false;
        span = sym_add(span, sym_mul(stride, moves));
    }
    return true;
}

/* The axis has an element for the indices to be clamped to. */
static bool check_indexed(bounds *b, const node *x, const node *index, int axis) {
    return sym_low(x->extents[axis]) > 0 ||
           forbid(b, sym_min(index->count, sym_sub(1, x->extents[axis])), "the use of an index on an empty axis");
}

static bool check_padding(bounds *b, size_list padding) {
    return bounds_check_not_negative(b, padding.at, padding.count, "the negation of a padding");
}

/* PAD and CONCAT add up extents, which may overflow even in an empty tensor, whose count of elements stays 0. */
bool bounds_check_movement(bounds *b, const operation *what, node *const *sources, const node *made) {
    const attributes *a = &what->attributes;
    ty_dims shape = node_shape(made);
    if (what->op == OP_PAD)
        return check_padding(b, a->pad.before) && check_padding(b, a->pad.after) && bounds_check_shape(b, &shape);
    if (what->op == OP_CONCAT) return bounds_check_shape(b, &shape);
    if (what->op != OP_VIEW && what->op != OP_UPDATE) return check_indexed(b, sources[0], sources[1], a->axis);
    layout view = operation_layout(what, sources);
    return check_view(b, sources[0], &view) && (what->op == OP_VIEW || check_disjoint(b, &view));
}
