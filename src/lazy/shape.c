#include "lazy/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static shape_label label_of(text *t) {
    shape_label label;
    (void)snprintf(label.text, sizeof label.text, "%s", t->failed ? "?" : t->bytes);
    text_free(t);
    return label;
}

shape_label shape_name(const ty_dims *shape) {
    text t = {0};
    text_printf(&t, "(");
    for (int i = 0; i < shape->rank && i < TY_MAX_RANK; i++) {
        if (i) text_printf(&t, ", ");
        sym_print(&t, size_hint(shape->at[i]));
    }
    text_printf(&t, ")");
    return label_of(&t);
}

shape_label extent_name(sym extent) {
    text t = {0};
    sym_print(&t, size_hint(extent));
    return label_of(&t);
}

bool shape_check(const ty_dims *shape) {
    if (shape->rank < 0 || shape->rank > TY_MAX_RANK)
        return error_false(TY_ERROR_SHAPE, "a shape has rank %d, but the rank must be from 0 to %d", shape->rank,
                           TY_MAX_RANK);
    int64_t count = 1; /* with empty axes as 1, so that no stride overflows either */
    for (int i = 0; i < shape->rank; i++) {
        if (shape->at[i] < 0)
            return error_false(TY_ERROR_SHAPE, "shape %s has a negative extent", shape_name(shape).text);
        if (shape->at[i] > 0 && (__builtin_mul_overflow(count, shape->at[i], &count) || count > SYM_LIMIT))
            return error_false(TY_ERROR_SHAPE, "the size of shape %s overflows the limit of 2^60 elements",
                               shape_name(shape).text);
    }
    return true;
}

bool shape_check_symbolic(const ty_dims *shape) {
    ty_dims now = *shape;
    for (int i = 0; i < now.rank && i < TY_MAX_RANK; i++)
        if (!sym_is_constant(now.at[i])) now.at[i] = size_has_hint(now.at[i]) ? size_hint(now.at[i]) : 1;
    return shape_check(&now);
}

sym shape_count(const ty_dims *shape) {
    sym count = 1;
    for (int i = 0; i < shape->rank; i++) count = sym_mul(count, shape->at[i]);
    return count;
}

bool shape_equal(const ty_dims *a, const ty_dims *b) {
    if (a->rank != b->rank) return false;
    for (int i = 0; i < a->rank; i++)
        if (a->at[i] != b->at[i]) return false;
    return true;
}

bool shape_assume_equal(const ty_dims *a, const ty_dims *b) {
    bool same = a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++) same = assume_equal(a->at[i], b->at[i]);
    return same;
}

static bool specialise_each(sym *sizes, int count) {
    for (int i = 0; i < count; i++) {
        if (!size_has_hint(sizes[i]) || !assume_equal(sizes[i], size_hint(sizes[i]))) return false;
        sizes[i] = size_hint(sizes[i]);
    }
    return true;
}

bool shape_specialise(ty_dims *shape) { return specialise_each(shape->at, shape->rank); }

bool layout_specialise(layout *l) {
    return shape_specialise(&l->shape) && specialise_each(l->strides, l->shape.rank) && specialise_each(&l->offset, 1);
}

bool extent_broadcast(sym a, sym b, sym *result) {
    if (a == b || b == 1 || (a != 1 && extent_stretches(b, a))) {
        *result = a;
        return true;
    }
    bool stretches = extent_stretches(a, b);
    *result = stretches ? b : sym_simpler(a, b);
    return stretches || assume_equal(a, b);
}

bool shape_is_static(const ty_dims *shape) {
    for (int i = 0; i < shape->rank; i++)
        if (!sym_is_constant(shape->at[i])) return false;
    return true;
}

bool shape_broadcast(const ty_dims *a, const ty_dims *b, ty_dims *result) {
    ty_dims both = a->rank >= b->rank ? *a : *b;
    for (int back = 1; back <= a->rank && back <= b->rank; back++) {
        sym left = a->at[a->rank - back], right = b->at[b->rank - back];
        if (!extent_broadcast(left, right, &both.at[both.rank - back]))
            return error_false(TY_ERROR_SHAPE,
                               "shapes %s and %s do not broadcast: %s and %s must be equal, or one be 1",
                               shape_name(a).text, shape_name(b).text, extent_name(left).text, extent_name(right).text);
    }
    *result = both;
    return true;
}

static void insert_at(int64_t *values, int count, int at, int64_t value) {
    memmove(values + at + 1, values + at, (size_t)(count - at) * sizeof *values);
    values[at] = value;
}

static void remove_at(int64_t *values, int count, int at) {
    memmove(values + at, values + at + 1, (size_t)(count - at - 1) * sizeof *values);
}

bool shape_insert(ty_dims *shape, int axis, sym extent) {
    if (shape->rank == TY_MAX_RANK)
        return error_false(TY_ERROR_SHAPE, "shape %s needs another axis, but the rank is limited to %d",
                           shape_name(shape).text, TY_MAX_RANK);
    insert_at(shape->at, shape->rank++, axis, extent);
    return true;
}

void shape_remove(ty_dims *shape, int axis) { remove_at(shape->at, shape->rank--, axis); }

bool axis_resolve(int64_t axis, int rank, int *result) {
    int span = rank ? rank : 1;
    if (axis < -span || axis >= span)
        return error_false(TY_ERROR_INDEX, "axis %" PRId64 " is out of range for rank %d: expected %d to %d", axis,
                           rank, -span, span - 1);
    *result = (int)(axis < 0 ? axis + span : axis);
    return true;
}

bool axes_resolve(const ty_dims *axes, int rank, axis_set *result) {
    axis_set all = ((axis_set)1 << rank) - 1, chosen = 0;
    if (axes->rank < -1 || axes->rank > TY_MAX_RANK)
        return error_false(TY_ERROR_ARGUMENT, "a list of axes has %d entries, but must be TY_ALL or have 0 to %d",
                           axes->rank, TY_MAX_RANK);
    for (int i = 0; i < axes->rank; i++) {
        int axis = 0;
        if (!axis_resolve(axes->at[i], rank, &axis)) return false;
        if (chosen >> axis & 1) return error_false(TY_ERROR_ARGUMENT, "axis %d is listed more than once", axis);
        chosen |= (axis_set)1 << axis;
    }
    *result = axes->rank == -1 ? all : chosen & all;
    return true;
}

layout layout_dense(const ty_dims *shape) {
    layout l = {.shape = *shape};
    sym stride = 1;
    for (int i = shape->rank - 1; i >= 0; i--) {
        l.strides[i] = stride;
        if (shape->at[i] != 0) stride = sym_mul(stride, shape->at[i]);
    }
    return l;
}

bool layout_is_contiguous(const layout *l) {
    sym expected = 1;
    for (int i = l->shape.rank - 1; i >= 0; i--) {
        if (l->shape.at[i] != 1 && l->strides[i] != expected) return shape_count(&l->shape) == 0;
        expected = sym_mul(expected, l->shape.at[i]);
    }
    return true;
}

bool layout_is_whole(const layout *l, sym count) {
    return l->offset == 0 && layout_is_contiguous(l) && shape_count(&l->shape) == count;
}

/* A stride is a constant times extents, so its sign is that of its bound farthest from 0. */
static bool stride_is_negative(sym stride) { return sym_high(stride) < -sym_low(stride); }

bool stride_is_outer(sym a, sym b) {
    return sym_high(a) != sym_high(b) ? sym_high(a) > sym_high(b) : a != b && sym_divides(b, a, NULL);
}

/* Whether a symbolic stride has room for all of an inner axis, at the extents' bounds. Dividing out what the strides
 * share keeps those bounds from saturating: in x[:, ::2] of shape (a, b, c), b * c against 2 * c is b against 2. */
static bool encloses(sym stride, sym inner_stride, sym inner_extent) {
    if (sym_is_constant(stride) || inner_stride == SYM_INVALID) return false;
    sym_parts inner = sym_is_constant(inner_stride) ? (sym_parts){0} : sym_take_apart(inner_stride);
    bool has_step = inner.form == SYM_PRODUCT && sym_is_constant(inner.b);
    sym room;
    return sym_divides(has_step ? inner.a : inner_stride, stride, &room) &&
           (double)sym_high(room) > (double)(has_step ? inner.b : 1) * (double)(sym_high(inner_extent) - 1);
}

/* A sufficient test: no overlap if, in some order of the axes, |stride[i]| > the sum of (extent[j] - 1) * |stride[j]|
 * over j < i. */
bool layout_may_overlap(const layout *l) {
    if (shape_count(&l->shape) == 0) return false;
    axis_set left = 0;
    sym steps[TY_MAX_RANK], span = 0;
    double span_at_bounds = 0; /* the product of two bounds may overflow an integer */
    for (int i = 0; i < l->shape.rank; i++) {
        steps[i] = stride_is_negative(l->strides[i]) ? sym_sub(0, l->strides[i]) : l->strides[i];
        if (sym_high(l->shape.at[i]) > 1) left |= (axis_set)1 << i;
    }
    for (int inner = -1; left;) {
        int next = -1;
        for (int i = 0; i < l->shape.rank; i++)
            if ((left >> i & 1) && (next < 0 || stride_is_outer(steps[next], steps[i]))) next = i;
        /* A dynamic extent may be 0, which defeats the proof; so the gap may instead hold at the extents' bounds. */
        sym gap = sym_sub(steps[next], span);
        bool clears = sym_lt(0, gap) || (!sym_is_constant(gap) && (double)sym_high(steps[next]) > span_at_bounds);
        if (!clears && (inner < 0 || !encloses(steps[next], steps[inner], l->shape.at[inner]))) return true;
        inner = next;
        span_at_bounds += (double)sym_high(steps[next]) * (double)(sym_high(l->shape.at[next]) - 1);
        span = sym_add(span, sym_mul(steps[next], sym_sub(l->shape.at[next], 1)));
        left &= ~((axis_set)1 << next);
    }
    return false;
}

void layout_span(const layout *l, sym *first, sym *last) {
    *first = *last = l->offset;
    for (int i = 0; i < l->shape.rank; i++) {
        sym *end = stride_is_negative(l->strides[i]) ? first : last;
        *end = sym_add(*end, sym_mul(l->strides[i], sym_sub(l->shape.at[i], 1)));
    }
}

layout layout_coalesced(const layout *l) {
    layout merged = {.offset = l->offset};
    for (int i = 0; i < l->shape.rank; i++) {
        if (l->shape.at[i] == 1) continue;
        int last = merged.shape.rank - 1;
        if (last >= 0 && merged.strides[last] == sym_mul(l->strides[i], l->shape.at[i])) {
            merged.shape.at[last] = sym_mul(merged.shape.at[last], l->shape.at[i]);
        } else {
            last = merged.shape.rank++;
            merged.shape.at[last] = l->shape.at[i];
        }
        merged.strides[last] = l->strides[i];
    }
    return merged;
}

bool layout_advance(layout *l, int64_t *position) {
    for (int i = l->shape.rank - 1; i >= 0; i--) {
        l->offset += l->strides[i];
        if (++position[i] < l->shape.at[i]) return true;
        l->offset -= l->strides[i] * position[i];
        position[i] = 0;
    }
    return false;
}

void layout_permute(layout *l, const int *order) {
    layout old = *l;
    for (int i = 0; i < old.shape.rank; i++) {
        l->shape.at[i] = old.shape.at[order[i]];
        l->strides[i] = old.strides[order[i]];
    }
}

void layout_slice(layout *l, int axis, sym start, sym count, int64_t step) {
    l->offset = sym_add(l->offset, sym_mul(start, l->strides[axis]));
    l->shape.at[axis] = count;
    if (sym_high(count) > 1) l->strides[axis] = sym_mul(l->strides[axis], sym_constant(step));
}

bool layout_insert_axis(layout *l, int axis, sym extent, sym stride) {
    if (!shape_insert(&l->shape, axis, extent)) return false;
    insert_at(l->strides, l->shape.rank - 1, axis, stride);
    return true;
}

void layout_remove_axis(layout *l, int axis) {
    remove_at(l->strides, l->shape.rank, axis);
    shape_remove(&l->shape, axis);
}

bool layout_expand(layout *l, const ty_dims *shape) {
    layout wide = {.shape = *shape, .offset = l->offset};
    int added = shape->rank - l->shape.rank;
    bool fits = added >= 0;
    for (int i = 0; fits && i < l->shape.rank; i++) {
        sym from = l->shape.at[i], to = shape->at[added + i];
        if (from != to && extent_stretches(from, to)) continue;
        wide.strides[added + i] = l->strides[i];
        fits = assume_equal(from, to);
    }
    if (!fits)
        return error_false(TY_ERROR_SHAPE, "shape %s does not broadcast to %s", shape_name(&l->shape).text,
                           shape_name(shape).text);
    *l = wide;
    return true;
}

static bool is_spelt_as(sym taken, sym run) { return taken == run; }

static bool is_assumed_as(sym taken, sym run) {
    return taken == run || (size_has_hint(run) && size_hint(taken) == size_hint(run) && assume_equal(taken, run));
}

/* Each run, a coalesced axis of the old layout, must split into whole axes of the new shape: (6 by 2) can become (2,
 * 3). The counts are equal, so it does if each run but the outermost ends where an axis does. */
static bool reshape(layout *l, const ty_dims *shape, bool (*ends_run)(sym taken, sym run)) {
    layout result = layout_dense(shape);
    result.offset = l->offset;
    if (!layout_is_contiguous(l)) {
        layout runs = layout_coalesced(l);
        int run = runs.shape.rank - 1;
        sym taken = 1; /* of the current run */
        for (int i = shape->rank - 1; i >= 0; i--) {
            if (run > 0 && shape->at[i] != 1 && ends_run(taken, runs.shape.at[run])) {
                run--;
                taken = 1;
            }
            result.strides[i] = sym_mul(runs.strides[run], taken);
            taken = sym_mul(taken, shape->at[i]);
        }
        if (run > 0) return false;
    }
    *l = result;
    return true;
}

bool layout_reshape(layout *l, const ty_dims *shape) { return reshape(l, shape, is_spelt_as); }

bool layout_reshape_assuming(layout *l, const ty_dims *shape) {
    if (reshape(l, shape, is_spelt_as) || reshape(l, shape, is_assumed_as)) return true;
    ty_dims fixed = *shape;
    return layout_specialise(l) && shape_specialise(&fixed) && layout_reshape(l, &fixed);
}
