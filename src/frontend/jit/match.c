/* Whether a call has a compiled trace's signature, and which cells its bindings then stand for. */
#include "frontend/jit/compiled_trace.h"

#include "frontend/tensor/autocast.h"
#include "frontend/tensor/overlap.h"
#include "frontend/tensor/replicas.h"

static bool form_matches(const input_form *form, const ty_tensor *t) {
    if (form->whole != t->whole || form->detached != t->detached || form->growing_axis != t->growing_axis) return false;
    if (t->whole) return true;
    bool same = form->view.offset == t->view.offset && shape_equal(&form->view.shape, &t->view.shape);
    for (int i = 0; same && i < t->view.shape.rank; i++) same = form->view.strides[i] == t->view.strides[i];
    return same;
}

static bool set_symbol(int64_t *slots, sym symbol, int64_t value) {
    if (!sym_is_constant(symbol)) slots[sym_last_slot(symbol)] = value;
    return value >= sym_low(symbol) && value <= sym_high(symbol);
}

static bool binding_matches(const binding *b, const cell *c, int64_t *slots) {
    const node *expected = b->placeholder, *n = c->node;
    if (n->dtype != expected->dtype || n->backend != expected->backend || n->weak != expected->weak) return false;
    if (b->leaf != (c->leaf != NULL) || b->requires_grad != n->requires_grad || b->growable != c->growable)
        return false;
    if (b->replicas != (c->replicas ? c->replicas->id : 0)) return false;
    if (b->gradient != GRADIENT_UNSEEN && (b->gradient == GRADIENT_PRESENT) != (c->gradient != NULL)) return false;
    if (b->growable) return b->row_elements == c->growth.row_elements && set_symbol(slots, b->length, c->growth.length);
    bool same = n->rank == expected->rank;
    for (int i = 0; same && i < n->rank; i++) same = n->extents[i] == sym_evaluate(expected->extents[i], slots);
    return same;
}

/* Cells must coincide just where they did in the trace. Captured ones still differ from each other, as a handle is only
 * ever rebound to a new cell. */
static bool is_distinct(const trace *t, const match *m, const origin *o) {
    for (size_t i = 0; o->kind != ORIGIN_CAPTURED && i < t->bindings.count; i++)
        if (m->cells[i] == m->cells[o->binding] && i != (size_t)o->binding) return false;
    return true;
}

/* A cell that is written must overlap the others just as it did in the trace. */
static bool overlaps_as_traced(const trace *t, const match *m, size_t written) {
    storage_range then = t->bindings.at[written].range, now = overlap_range(m->cells[written]);
    for (size_t i = 0; (then.storage || now.storage) && i < t->bindings.count; i++) {
        if (i == written) continue;
        storage_range other_then = t->bindings.at[i].range, other_now = overlap_range(m->cells[i]);
        bool overlapped = overlap_exists(then, other_then);
        if (overlapped != overlap_exists(now, other_now)) return false;
        if (overlapped && then.start - other_then.start != now.start - other_now.start) return false;
    }
    return true;
}

/* NULL if there is none that could match. */
static cell *cell_at(const origin *o, const match *m) {
    if (o->kind == ORIGIN_INPUT) return m->in[o->number]->cell;
    if (o->kind == ORIGIN_GRADIENT) return m->cells[o->number]->gradient;
    return !o->handle || (o->handle->whole == o->whole && o->handle->detached == o->detached) ? origin_captured(o)
                                                                                              : NULL;
}

/* Where axes share a slot, the inputs' bindings check that their extents agree. */
static bool read_axes(const compiled_trace *r, const match *m) {
    for (const dynamic_axis *d = r->axes.at; d < r->axes.at + r->axes.count; d++) {
        ty_dims shape = tensor_layout(m->in[d->input]).shape;
        if (d->axis >= shape.rank || shape.at[d->axis] > d->max) return false;
        m->slots[d->slot] = shape.at[d->axis];
    }
    return true;
}

bool compiled_trace_matches(const compiled_trace *r, const match *m) {
    const trace *t = &r->trace;
    if (r->grad_mode != node_grad_mode() || r->autocast != autocast_dtype()) return false;
    if ((r->thread && r->thread != compiled_trace_thread()) || !trace_modes_hold(t)) return false;
    for (size_t i = 0; i < m->input_count; i++)
        if (!form_matches(&r->forms[i], m->in[i])) return false;
    if (!read_axes(r, m)) return false;
    for (size_t i = 0; i < t->bindings.count; i++) m->cells[i] = NULL;
    for (const origin *o = t->origins.at; o < t->origins.at + t->origins.count; o++) {
        cell *c = cell_at(o, m);
        if (m->cells[o->binding] ? m->cells[o->binding] != c
                                 : !c || !binding_matches(&t->bindings.at[o->binding], c, m->slots))
            return false;
        m->cells[o->binding] = c;
    }
    for (size_t i = 0; i < t->origins.count; i++)
        if (!is_distinct(t, m, &t->origins.at[i])) return false;
    for (size_t i = 0; i < t->bindings.count; i++)
        if (r->effects[i].new_value >= 0 && !overlaps_as_traced(t, m, i)) return false;
    return trace_conditions_hold(t, m->slots);
}
