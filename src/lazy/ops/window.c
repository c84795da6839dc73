#include "lazy/ops/window.h"

#include "base/memory.h"
#include "lazy/ops/move.h"
#include "lazy/ops/operand.h"

#include <inttypes.h>
/* The positions from a window's first tap to its last. */
static sym span_of(const window_axis *a) { return sym_add(sym_mul(a->taps - 1, a->dilation), 1); }

static sym count_windows(const window_axis *a, bool ceil_mode) {
    sym slack = sym_sub(sym_add(sym_add(a->extent, a->before), a->after), span_of(a));
    if (!ceil_mode) return sym_add(sym_floor_div(slack, a->stride), 1);
    /* A window may hang over the end, but must start before the padding there. */
    sym last_start = sym_min(sym_add(slack, a->stride - 1), sym_add(a->extent, a->before - 1));
    return sym_add(sym_floor_div(last_start, a->stride), 1);
}

bool window_rank_fits(const node *x, int64_t rank) {
    if (!x) return false;
    ty_dims shape = node_shape(x);
    return x->rank == rank + 1 || x->rank == rank + 2 ||
           error_false(TY_ERROR_SHAPE,
                       "the input has shape %s; expected a batch axis or none, channels, and %" PRId64 " more",
                       shape_name(&shape).text, rank);
}

bool window_fit(window *w, const node *x, bool ceil_mode) {
    if (!window_rank_fits(x, w->rank)) return false;
    ty_dims shape = node_shape(x);
    int first = x->rank - (int)w->rank;
    for (int i = 0; i < w->rank; i++) {
        window_axis *a = &w->axes[i];
        a->extent = x->extents[first + i];
        a->count = count_windows(a, ceil_mode);
        if (a->count == SYM_INVALID) return false;
        if (!assume_at_most(1, a->extent) || !assume_at_most_as(1, a->count, "the least number of windows"))
            return error_false(
                TY_ERROR_SHAPE,
                "a kernel that spans %s does not fit axis %d of an input of shape %s, padded by %" PRId64,
                extent_name(span_of(a)).text, first + i, shape_name(&shape).text, a->before);
        a->count = sym_max(a->count, 0);
    }
    return true;
}

bool window_fit_transposed(window *w, const node *x, const int64_t *extra) {
    if (!window_rank_fits(x, w->rank)) return false;
    ty_dims shape = node_shape(x);
    int first = x->rank - (int)w->rank;
    for (int i = 0; i < w->rank; i++) {
        window_axis *a = &w->axes[i];
        sym given = x->extents[first + i], covered = sym_add(sym_mul(sym_sub(given, 1), a->stride), span_of(a));
        a->extent = sym_add(sym_sub(covered, a->before + a->after), extra[i]);
        a->count = sym_add(given, extra[i] / a->stride);
        if (a->extent == SYM_INVALID || a->count == SYM_INVALID) return false;
        if (!assume_at_most(1, given) || !assume_at_most(1, a->extent))
            return error_false(TY_ERROR_SHAPE,
                               "axis %d of an input of shape %s leaves no result once a padding of %" PRId64 " is cut",
                               first + i, shape_name(&shape).text, a->before);
        a->extent = sym_max(a->extent, 0);
    }
    return true;
}

ty_dims window_taps(const window *w) {
    ty_dims taps = {.rank = (int)w->rank};
    for (int i = 0; i < w->rank; i++) taps.at[i] = w->axes[i].taps;
    return taps;
}

node *window_composite(const composite *kind, node *decomposition, node *const *inputs, size_t count, const window *w) {
    return node_composite(kind, decomposition, inputs, count, w, sizeof *w, NULL);
}

window window_of(const node *self) { return *(const window *)node_parameters(self); }

/* What `have` lacks of `needed`. Spelt so, the padded extent has the one term max(needed, have), and a product of
 * several such extents stays short. */
static sym shortfall(sym have, sym needed) { return sym_sub(sym_max(needed, have), have); }

/* x itself if no padding is asked for. */
static node *padded(node *x, const sym *before, const sym *after, scalar fill) {
    for (int axis = 0; x && axis < x->rank; axis++)
        if (before[axis] != 0 || after[axis] != 0)
            return node_pad(x, before, after, node_const(fill, &TY_SCALAR, x->dtype));
    return x;
}

/* The padding that the last window reaches into. With a stride, that depends on the remainder of a dynamic extent. The
 * most that it can be then does as well, and keeps the padded sizes simple. */
static sym padding_after(const window_axis *a, sym extent) {
    sym covered = sym_add(sym_mul(sym_sub(a->count, 1), a->stride), span_of(a));
    sym needed = shortfall(extent, sym_sub(covered, a->before));
    for (int ceil_mode = 0; ceil_mode < 2 && !sym_is_constant(needed) && a->extent == extent; ceil_mode++) {
        sym count = count_windows(a, ceil_mode);
        if (a->count == count || a->count == sym_max(count, 0))
            return sym_max(a->after + ceil_mode * (a->stride - 1), 0);
    }
    return needed;
}

node *window_view(node *x, const window *w, scalar fill) {
    if (!x) return NULL;
    int first = x->rank - (int)w->rank;
    sym before[TY_MAX_RANK] = {0}, after[TY_MAX_RANK] = {0};
    for (int i = 0; i < w->rank; i++) {
        const window_axis *a = &w->axes[i];
        before[first + i] = sym_max(a->before, 0);
        after[first + i] = padding_after(a, x->extents[first + i]);
    }
    x = padded(x, before, after, fill);
    if (!x) return NULL;

    layout view;
    node *base = node_unview(x, &view);
    for (int i = 0; i < w->rank; i++) {
        const window_axis *a = &w->axes[i];
        if (!layout_insert_axis(&view, view.shape.rank, a->taps, sym_mul(view.strides[first + i], a->dilation)))
            return NULL;
        layout_slice(&view, first + i, before[first + i] - a->before, a->count, a->stride);
    }
    return node_view(base, &view);
}

node *window_columns(node *x, const window *w) {
    if (!x) return NULL;
    int rank = (int)w->rank, first = x->rank - rank;
    node *windows = move_flatten(window_view(x, w, 0), first + rank, first + 2 * rank - 1);
    windows = move_flatten(windows, first, first + rank - 1); /* (..., channels, windows, taps) */
    return move_flatten(move_transpose(windows, first, first + 1), first - 1, first);
}

/* How the taps of one axis divide into phases and lags. */
typedef struct phasing {
    int64_t gap;      /* a dilation that is spelt out as missing taps, since with a stride it has no regular phases */
    int64_t dilation; /* of the lags */
    int64_t phases, lags;
    int64_t lead;                     /* missing taps before the first, which make a block start where the input does */
    int64_t first_block, first_phase; /* of the input's first position */
    sym blocks;
} phasing;

static phasing phasing_of(const window_axis *a) {
    phasing p = {.gap = a->stride > 1 ? a->dilation : 1, .dilation = a->stride > 1 ? 1 : a->dilation};
    int64_t taps = (a->taps - 1) * p.gap + 1;
    p.phases = taps < a->stride ? taps : a->stride;
    p.lags = (taps - 1) / a->stride + 1;
    int64_t misalignment = (a->stride - a->before % a->stride) % a->stride;
    p.lead = taps + misalignment <= p.lags * p.phases ? misalignment : 0;
    p.first_block = (a->before + p.lead) / a->stride;
    p.first_phase = (a->before + p.lead) % a->stride;
    p.blocks = sym_floor_div(sym_add(a->extent, p.first_phase + a->stride - 1), a->stride);
    return p;
}

/* The lags run backwards, in this and in window_by_phase, so that the larger operand is read forwards. */
node *window_by_block(node *per_window, const window *w) {
    if (!per_window) return NULL;
    window lagged = {.rank = w->rank};
    for (int i = 0; i < w->rank; i++) {
        phasing p = phasing_of(&w->axes[i]);
        lagged.axes[i] = (window_axis){.taps = p.lags,
                                       .stride = 1,
                                       .dilation = p.dilation,
                                       .before = (p.lags - 1) * p.dilation - p.first_block,
                                       .count = p.blocks};
    }
    return operand_spread(window_view(per_window, &lagged, 0), per_window->rank - (int)w->rank, (int)w->rank);
}

/* Pads the start of an axis by `lead`, and cuts or pads its end. */
static node *resize_axis(node *x, int axis, int64_t lead, sym extent, scalar fill) {
    if (!x) return NULL;
    sym before[TY_MAX_RANK] = {0}, after[TY_MAX_RANK] = {0};
    before[axis] = lead;
    after[axis] = shortfall(sym_add(lead, x->extents[axis]), extent);
    return node_slice(padded(x, before, after, fill), axis, 0, extent, 1);
}

node *window_by_phase(node *per_tap, const window *w, scalar fill) {
    if (!per_tap) return NULL;
    int first = per_tap->rank - (int)w->rank;
    node *x = per_tap;
    for (int i = 0; x && i < w->rank; i++) {
        phasing p = phasing_of(&w->axes[i]);
        int axis = first + i;
        x = move_flatten(resize_axis(move_unsqueeze(x, axis + 1), axis + 1, 0, p.gap, fill), axis, axis + 1);
        x = resize_axis(x, axis, p.lead, p.lags * p.phases, fill);
        if (!x) return NULL;
        ty_dims split = node_shape(x);
        split.at[axis] = p.phases;
        if (!shape_insert(&split, axis, p.lags)) return NULL;
        x = move_axis(move_flip(node_reshape(x, &split), (axis_set)1 << axis), axis, split.rank - 1);
    }
    return operand_spread(x, per_tap->rank, (int)w->rank);
}

node *window_join(node *sums, const window *w) {
    if (!sums) return NULL;
    int rank = (int)w->rank, first = sums->rank - 2 * rank;
    ty_dims joined = node_shape(sums);
    joined.rank -= rank;
    for (int i = 0; i < rank; i++) {
        int phase = first + 2 * i + 1;
        sums = resize_axis(move_axis(sums, first + rank + i, phase - 1), phase, 0, w->axes[i].stride, 0);
        joined.at[first + i] = sym_mul(joined.at[first + rank + i], w->axes[i].stride);
    }
    sums = node_reshape(sums, &joined);
    for (int i = 0; i < rank; i++)
        sums = node_slice(sums, first + i, phasing_of(&w->axes[i]).first_phase, w->axes[i].extent, 1);
    return sums;
}
