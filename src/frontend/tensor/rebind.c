#include "frontend/tensor/rebind.h"

#include "base/lock.h"
#include "frontend/tensor/captures.h"
#include "frontend/tensor/history.h"
#include "frontend/tensor/overlap.h"
#include "frontend/tensor/pending.h"
#include "frontend/tensor/replicas.h"
#include "frontend/tensor/transform_frame.h"
#include "runtime/evaluate.h"

#include <tarry/autograd.h>
#include <tarry/tensor.h>

static bool has_type_of(const ty_tensor *t, const node *value) {
    ty_dims own = tensor_layout(t).shape, other = node_shape(value);
    return shape_equal(&own, &other) && ty_dtype_of(t) == value->dtype && ty_backend_of(t) == value->backend;
}

static bool is_the_cell(const ty_tensor *t) { return t->whole && !t->detached; }

static bool check_rebinding(const rebinding *r) {
    if (r->handle->growing_axis >= 0)
        return error_false(TY_ERROR_STATE, "a growable tensor cannot be rebound; truncate it, and push the new rows");
    if (!is_the_cell(r->handle)) return true;
    if (r->old->replicas && (trace_id() || !r->same_type))
        return error_false(TY_ERROR_STATE, "a distributed parameter cannot change its shape, dtype or backend, nor be "
                                           "rebound in a compiled function; write to it with ty_copy_");
    return !r->old->leaf || r->old->binding < 0 || r->same_type ||
           error_false(TY_ERROR_STATE, "a compiled function cannot change the shape, dtype or backend of a parameter");
}

static node *with_history(ty_tensor *t, node *value) {
    bool grad_mode = node_set_grad_mode(true);
    node *history = tensor_value(t);
    node_set_grad_mode(grad_mode);
    return history ? history_attach(history_of(history), value) : NULL;
}

bool rebind_prepare(rebinding *r, ty_tensor *t, node *value) {
    *r = (rebinding){.handle = t, .old = value ? trace_resolve(t->cell) : NULL};
    if (!r->old || !transform_allows_write(r->old, value)) return false;
    ty_dims own = tensor_layout(t).shape, given = node_shape(value);
    if (ty_requires_grad(t) && shape_assume_equal(&own, &given)) value = node_conform(value, &own);
    if (!value) return false;
    bool alike = has_type_of(t, value), leaf = is_the_cell(t) && r->old->leaf;
    r->same_type = alike && is_the_cell(t);
    cell *gradient;
    if (!check_rebinding(r) || (r->same_type && !trace_gradient(r->old, &gradient))) return false;
    if (alike && ty_requires_grad(t)) value = leaf ? history_keep(r->old, value) : with_history(t, value);
    r->next = tensor_new_handle(value);
    if (!r->next || (leaf && !alike && !cell_become_leaf(r->next->cell))) return false;
    if (leaf && !alike) r->next->cell->leaf->serial = r->old->leaf->serial;
    if (!leaf || trace_id()) return true; /* a new node in a shadow would count as a write */
    r->frozen = node_marker(OP_DETACH, r->old->node);
    return r->frozen != NULL;
}

static void hand_over(cell *old, cell *next) {
    next->gradient = old->gradient;
    next->leaf = old->leaf;
    next->replicas = old->replicas;
    next->binding = old->binding;
    old->gradient = NULL;
    old->replicas = NULL;
    lock_acquire(LOCK_GRAPH);
    if (old->leaf) old->leaf->cell = next;
    old->leaf = NULL;
    lock_release(LOCK_GRAPH);
    replicas *all = (replicas *)next->replicas;
    for (size_t i = 0; all && i < all->count; i++) {
        if (all->cells[i] != old) continue;
        all->cells[i] = cell_retain(next);
        cell_release(old);
    }
}

void rebind_apply(rebinding *r) {
    cell *next = r->next->cell;
    node_hint(next->node, HINT_STATE);
    if (r->same_type) {
        hand_over(r->old, next);
    } else if (is_the_cell(r->handle)) {
        cell_stop_being_leaf(r->old);
    }
    if (r->frozen) {
        evaluate_assign(r->frozen, node_value(r->old->node));
        node_release(cell_exchange(r->old, r->frozen));
    }
    handle_swap(r->handle, r->next);
}

void rebind_free(rebinding *r) { ty_release(r->next); }

static bool shows_the_same(const ty_tensor *a, const ty_tensor *b) {
    layout first = tensor_layout(a), second = tensor_layout(b);
    bool same = trace_resolve(a->cell) == trace_resolve(b->cell) && first.offset == second.offset &&
                shape_equal(&first.shape, &second.shape);
    for (int i = 0; same && i < first.shape.rank; i++) same = first.strides[i] == second.strides[i];
    return same;
}

/* Cells overlap in ranges, so the source must be contiguous and stay where it is. */
static bool share_with(cell *c, const ty_tensor *source) {
    cell *base = trace_resolve(source->cell);
    layout view = tensor_layout(source);
    bool fixed = !base->growable && !base->node->weak && sym_is_constant(base->node->count) &&
                 sym_is_constant(c->node->count) && sym_is_constant(view.offset);
    if (!fixed || c->node->backend != base->node->backend || !layout_is_contiguous(&view)) return true;
    return overlap_share(c, base, view.offset);
}

/* A counter on the host stays there, so that it goes on combining with every backend. */
static node *new_value(const ty_tensor *t, ty_tensor *source, node *value) {
    if (!value || (!trace_id() && evaluate_checks(value) != TY_OK)) return NULL;
    if (value->backend != TY_BACKEND_ANY) return tensor_plain_value(value, value->backend);
    return ty_backend_of(t) == TY_BACKEND_ANY && source->whole ? value : tensor_plain_value(value, ty_backend_of(t));
}

ty_status ty_set_data(ty_tensor *t, ty_tensor *source) {
    call c = call_begin("set_data");
    node *value = call_accept(&c, t) ? call_input(&c, source) : NULL;
    if (!value || shows_the_same(t, source)) return call_end(&c, value ? TY_OK : error_status());
    rebinding r;
    bool ok = rebind_prepare(&r, t, new_value(t, source, value)) && share_with(r.next->cell, source) &&
              (!trace_id() || captures_note_rebinding(t));
    int unread = ok && !node_value(r.old->node) ? r.old->unread_writes : 0;
    if (ok) rebind_apply(&r);
    ty_status status = call_end(&c, ok ? TY_OK : error_status());
    rebind_free(&r);
    if (ok) pending_count_write(t->cell, unread);
    return status;
}
