#include "frontend/tensor/value.h"

#include "frontend/tensor/history.h"
#include "frontend/tensor/scope.h"
#include "frontend/tensor/trace.h"
#include "frontend/tensor/transform_frame.h"
#include "runtime/device.h"
#include "runtime/eager.h"
#include "runtime/evaluate.h"

layout tensor_layout(const ty_tensor *t) {
    if (t->whole) {
        ty_dims shape = node_shape(t->cell->node);
        return layout_dense(&shape);
    }
    layout view = t->view;
    if (t->growing_axis >= 0) view.shape.at[t->growing_axis] = trace_resolve(t->cell)->growth.length;
    return view;
}

sym tensor_storage_count(const ty_tensor *t) {
    const cell *c = t->cell->growable ? trace_resolve(t->cell) : t->cell;
    if (!c) return SYM_INVALID;
    return c->growable ? sym_mul(c->growth.length, c->growth.row_elements) : c->node->count;
}

node *tensor_own_history(const ty_tensor *t) {
    const detachment *d = t->detachment;
    return d && d->history && d->trace == trace_id() ? d->history : NULL;
}

/* The whole storage as this handle sees it. The pool holds the node, so it outlives a later write in the same call. */
static node *storage_value(const ty_tensor *t) {
    const cell *c = trace_resolve(t->cell);
    if (!c) return NULL;
    if (tensor_own_history(t) && node_grad_mode()) {
        if (body_has_lifted(c) && body_forbids("capture a detached tensor that has gained a history; clone it first"))
            return NULL;
        return history_attach(tensor_own_history(t), c->node);
    }
    if (t->detached && c->node->requires_grad && node_grad_mode()) return node_marker(OP_DETACH, c->node);
    return transform_innermost() ? transform_guard_value(c, node_borrow(c->node)) : node_borrow(c->node);
}

node *tensor_view_value(ty_tensor *t, const layout *view) { return node_view(storage_value(t), view); }

node *tensor_value(ty_tensor *t) {
    if (t->whole) return storage_value(t);
    layout view = tensor_layout(t);
    return tensor_view_value(t, &view);
}

static bool is_symbolic(const layout *view) {
    bool symbolic = !shape_is_static(&view->shape) || !sym_is_constant(view->offset);
    for (int i = 0; i < view->shape.rank; i++) symbolic |= !sym_is_constant(view->strides[i]);
    return symbolic;
}

ty_tensor *tensor_new_view(ty_tensor *t, const layout *view) {
    bool valid = view->offset != SYM_INVALID && shape_count(&view->shape) != SYM_INVALID;
    for (int i = 0; i < view->shape.rank; i++) valid &= view->strides[i] != SYM_INVALID;
    ty_tensor *made = valid ? handle_of_view(t, view) : NULL;
    if (!made) return NULL;
    if (!node_grad_mode() && t->cell->node->requires_grad) handle_mark_detached(made);
    if (!node_grad_mode() && tensor_own_history(t)) handle_leave_detachment(made);
    made->trace = is_symbolic(view) ? trace_id() : 0;
    return scope_adopt(made);
}

ty_tensor *tensor_new_handle(node *value) {
    cell *c = cell_new(value);
    if (c && transform_innermost()) c->frame = transform_innermost()->id;
    if (c && trace_id()) trace_adopt(c);
    return handle_of_new_cell(c);
}

static bool is_plain(const ty_tensor *t) {
    return t && t->whole && !t->cell->node->requires_grad && !t->cell->node->blocked_by && !tensor_own_history(t);
}

ty_tensor *tensor_quick_arithmetic(op o, const ty_tensor *a, const ty_tensor *b) {
    buffer *value =
        is_plain(a) && is_plain(b) && !trace_id() ? eager_arithmetic(o, a->cell->node, b->cell->node) : NULL;
    if (!value) return NULL;
    size_t mark = node_pool_mark();
    ty_tensor *t = scope_adopt(tensor_new_handle(node_buffer_like(value, a->cell->node)));
    node_pool_drain(mark);
    buffer_release(value);
    return t;
}

ty_tensor *tensor_new_retained(node *value) {
    ty_backend which;
    if (value && value->backend == TY_BACKEND_ANY && value->rank > 0)
        value = device_default(&which) == TY_OK ? node_copy(value, which) : NULL;
    ty_tensor *t = tensor_new_handle(value);
    if (!t) return NULL;
    if (!value->traced) t->cell->trace = 0;
    node_hint(t->cell->node, HINT_STATE);
    return t;
}

node *tensor_plain_value(node *value, ty_backend which) {
    if (!value || (which == TY_BACKEND_ANY && device_default(&which) != TY_OK)) return NULL;
    if (value->weak && value->dtype == TY_F64) value = node_cast(value, TY_F32);
    value = node_marker(OP_DETACH, node_copy(value, which));
    if (!value || value->traced || trace_id()) return value;
    eager_try(value);
    return !value->copies_foreign || evaluate_nodes(&value, 1) == TY_OK ? value : NULL;
}

node *tensor_gradient(ty_tensor *leaf) {
    cell *c = trace_resolve(leaf->cell), *gradient = NULL;
    if (!c || !trace_gradient(c, &gradient)) return NULL;
    return gradient ? node_borrow(gradient->node) : error_null(TY_ERROR_GRADIENT, "the tensor has no gradient");
}
