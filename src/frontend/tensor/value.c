/* From handles to nodes and back. */
#include "frontend/tensor/tensor.h"

#include "frontend/tensor/scope.h"
#include "frontend/tensor/trace.h"
#include "frontend/tensor/write.h"
#include "runtime/device.h"
#include "runtime/eager.h"
#include "runtime/evaluate.h"
#include "runtime/host_check.h"

#include <tarry/tensor.h>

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

/* The cell's node is borrowed, so that it outlasts a write that comes later in the call. */
static node *storage_value(const ty_tensor *t) {
    const cell *c = trace_resolve(t->cell);
    if (!c) return NULL;
    if (tensor_own_history(t) && node_grad_mode()) return write_with_history_of(tensor_own_history(t), c->node);
    return t->detached && c->node->requires_grad && node_grad_mode() ? node_marker(OP_DETACH, c->node)
                                                                     : node_borrow(c->node);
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
    made->detached |= !node_grad_mode() && t->cell->node->requires_grad;
    if (!node_grad_mode() && tensor_own_history(t)) handle_leave_detachment(made);
    made->trace = is_symbolic(view) ? trace_id() : 0;
    return scope_adopt(made);
}

ty_tensor *tensor_new_handle(node *value) {
    cell *c = cell_new(value);
    if (c) c->trace = trace_id();
    return handle_of_new_cell(c);
}

static bool is_plain(const ty_tensor *t) {
    return t && t->whole && !t->cell->node->requires_grad && !t->cell->node->cut_by && !tensor_own_history(t);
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

/* Whether the indices could be checked here and now; if so, `in_range` tells the outcome. */
static bool check_on_host(node *index, sym low, sym extent, bool *in_range) {
    if (index->traced || !sym_is_constant(low) || !sym_is_constant(extent)) return false;
    layout view;
    const node *base = node_unview(index, &view);
    const buffer *value = node_value(base);
    if (node_is_uniform(base)) {
        int64_t only = scalar_to_int(base->attributes.bits, base->dtype);
        *in_range = base->count == 0 || host_check_indices(&only, TY_I64, &(layout){0}, low, extent);
        return true;
    }
    if (!value || value->shared_with_caller || !device_of(value->backend)->host_memory) return false;
    *in_range = host_check_indices(value->data, base->dtype, &view, low, extent);
    return true;
}

node *tensor_checked_index(const call *c, node *index, sym low, sym extent) {
    if (!index) return NULL;
    if (!dtype_is_integer(index->dtype))
        return error_null(TY_ERROR_DTYPE, "indices must be integers, but these are %s", dtype_name(index->dtype));
    bool in_range = false;
    if (check_on_host(index, low, extent, &in_range)) return in_range ? node_cast(index, TY_I64) : NULL;
    node *wide = node_cast(index, TY_I64);
    ty_backend which = c->backend;
    if (which == TY_BACKEND_ANY && device_default(&which) != TY_OK) return NULL;
    if (wide && wide->backend == TY_BACKEND_ANY) wide = node_copy(wide, which);
    return node_check(wide, low, extent, c->name);
}

bool tensor_node_as_size(node *n, sym *size) {
    if (!n) return false;
    ty_dims shape = node_shape(n);
    if (!dtype_is_integer(n->dtype) || n->count != 1)
        return error_false(n->count != 1 ? TY_ERROR_SHAPE : TY_ERROR_DTYPE,
                           "a position or a length must be one integer, but this is %s of shape %s",
                           dtype_name(n->dtype), shape_name(&shape).text);
    if (trace_id()) {
        *size = trace_size_of(n);
    } else {
        scalar bits = 0;
        if (tensor_read_node(n, &bits) != TY_OK) return false;
        *size = sym_constant(scalar_to_int(scalar_load(&bits, n->dtype), n->dtype));
    }
    return *size != SYM_INVALID;
}

bool tensor_require_le(const call *c, sym low, sym high, const char *what) {
    if (low == SYM_INVALID || high == SYM_INVALID) return false;
    if (sym_is_constant(low) && sym_is_constant(high)) return host_check_order(low, high, what);
    if (sym_lt(high, low))
        return error_false(TY_ERROR_INDEX, "%s is %s, but must be at most %s", what, extent_name(low).text,
                           extent_name(high).text);
    return sym_le(low, high) || trace_add_guard(low, high, c->name, what);
}

node *tensor_gradient(ty_tensor *leaf) {
    cell *c = trace_resolve(leaf->cell), *gradient = NULL;
    if (!c || !trace_gradient(c, &gradient)) return NULL;
    return gradient ? node_borrow(gradient->node) : error_null(TY_ERROR_GRADIENT, "the tensor has no gradient");
}
