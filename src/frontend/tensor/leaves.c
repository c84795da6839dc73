/* Parameters and the gradients that they hold. */
#include "frontend/tensor/pending.h"
#include "frontend/tensor/scope.h"
#include "frontend/tensor/tensor.h"
#include "frontend/tensor/trace.h"
#include "runtime/evaluate.h"

#include <tarry/autograd.h>
#include <tarry/tensor.h>

bool ty_set_grad_enabled(bool enabled) { return node_set_grad_mode(enabled); }
bool ty_is_grad_enabled(void) { return node_grad_mode(); }

bool ty_requires_grad(const ty_tensor *t) {
    if (t && tensor_own_history(t)) return true;
    const cell *c = t && t->status == TY_OK && !t->detached ? trace_resolve(t->cell) : NULL;
    return c && c->node->requires_grad;
}

bool ty_is_leaf(const ty_tensor *t) {
    return t && t->status == TY_OK && (!ty_requires_grad(t) || (t->whole && !t->detached && t->cell->leaf));
}

static cell *new_plain_cell(const call *c, node *value) {
    cell *made = cell_new(tensor_plain_value(value, c->backend));
    if (made) made->trace = trace_id();
    return made;
}

static cell *new_leaf_cell(const call *c, node *value) {
    cell *made = new_plain_cell(c, value);
    if (made && trace_id()) trace_adopt(made);
    if (!made || cell_become_leaf(made)) return made;
    cell_release(made);
    return NULL;
}

ty_tensor *ty_parameter(ty_tensor *initial) {
    call c = call_begin("parameter");
    return call_handle(&c, handle_of_new_cell(new_leaf_cell(&c, call_input(&c, initial))));
}

static ty_status freeze(cell *c) {
    buffer *value = node_value(c->node);
    node *plain = node_marker(OP_DETACH, c->node);
    if (!plain) return error_status();
    evaluate_assign(plain, value);
    cell_stop_being_leaf(c);
    node_release(cell_exchange(c, plain));
    return TY_OK;
}

static ty_status set_requires_grad(call *c, ty_tensor *t, bool required) {
    if (required == ty_requires_grad(t)) return TY_OK;
    if (!ty_is_leaf(t))
        return error_set(TY_ERROR_GRADIENT, "the tensor is not a leaf; ty_detach gives one that has no gradient");
    if (t->cell->trace != trace_id() && trace_id())
        return error_set(TY_ERROR_STATE, "a compiled function cannot change this of a tensor that it captures");
    if (!required) return freeze(t->cell);
    if (t->growing_axis >= 0) return error_set(TY_ERROR_GRADIENT, "a growable tensor cannot be a leaf");
    if (t->whole && !t->detached && t->cell->binding < 0 && t->cell->node->backend != TY_BACKEND_ANY)
        return cell_become_leaf(t->cell) ? TY_OK : error_status();

    /* A leaf is a whole cell, so a view gets one of its own. */
    ty_tensor *own = handle_of_new_cell(new_leaf_cell(c, tensor_value(t)));
    if (!own) return error_status();
    handle_swap(t, own);
    ty_release(own);
    return TY_OK;
}

ty_status ty_requires_grad_(ty_tensor *leaf, bool required) {
    call c = call_begin("requires_grad_");
    return call_end(&c, call_accept(&c, leaf) ? set_requires_grad(&c, leaf, required) : error_status());
}

ty_tensor *ty_detach(ty_tensor *x) {
    call c = call_begin("detach");
    if (!call_accept(&c, x)) return call_fail(&c);
    layout view = tensor_layout(x);
    ty_tensor *t = x->whole ? scope_adopt(handle_copy(x)) : tensor_new_view(x, &view);
    if (!t || !handle_detach(t)) return call_fail(&c);
    call_end(&c, TY_OK);
    pending_sweep_if_due();
    return t;
}

/* The leaf's cell, or its shadow in a trace, whose `gradient` may then be read and replaced. */
static cell *gradient_holder(call *c, const ty_tensor *t) {
    if (!call_accept(c, t)) return NULL;
    if (!t->whole || t->detached || !ty_is_leaf(t))
        return error_null(TY_ERROR_GRADIENT, "the tensor is no leaf, or is a view of one, so it holds no gradient; "
                                             "ty_gradients gives the gradient at any tensor");
    cell *holder = trace_resolve(t->cell), *gradient;
    return holder && trace_gradient(holder, &gradient) ? holder : NULL;
}

bool ty_has_grad(const ty_tensor *leaf) {
    if (!ty_is_leaf(leaf) || !leaf->whole || leaf->detached) return false;
    call c = call_begin("has_grad");
    const cell *holder = gradient_holder(&c, leaf);
    call_end(&c, holder ? TY_OK : error_status());
    return holder && holder->gradient;
}

ty_tensor *ty_grad(ty_tensor *leaf) {
    call c = call_begin("grad");
    const cell *holder = gradient_holder(&c, leaf);
    if (!holder) return call_fail(&c);
    if (holder->gradient) return call_handle(&c, handle_of_cell(holder->gradient));
    if (holder->gradient_blocked_by)
        error_set(TY_ERROR_GRADIENT, "the tensor has no gradient: %s, which has none, cuts its path to the loss",
                  holder->gradient_blocked_by);
    else
        error_set(TY_ERROR_GRADIENT, "the tensor has no gradient: %s",
                  holder->leaf ? "no backward pass has reached it since it was made or cleared"
                               : "it does not require one; ty_parameter makes a tensor that does");
    return call_fail(&c);
}

static cell *new_gradient_for(call *c, const cell *holder, ty_tensor *gradient) {
    node *value = call_input(c, gradient);
    if (!value) return NULL;
    ty_dims shape = node_shape(value), expected = node_shape(holder->node);
    if (!shape_assume_equal(&shape, &expected))
        return error_null(TY_ERROR_SHAPE, "the gradient has shape %s, but the leaf has %s", shape_name(&shape).text,
                          shape_name(&expected).text);
    value = node_cast(node_conform(value, &expected), holder->node->dtype);
    return value && (trace_id() || evaluate_checks(value) == TY_OK) ? new_plain_cell(c, value) : NULL;
}

ty_status ty_set_grad(ty_tensor *leaf, ty_tensor *gradient) {
    call c = call_begin("set_grad");
    cell *holder = gradient_holder(&c, leaf);
    cell *made = holder && gradient ? new_gradient_for(&c, holder, gradient) : NULL;
    if (!holder || (gradient && !made)) return call_end(&c, error_status());
    trace_set_gradient(holder, made);
    return call_end(&c, TY_OK);
}

ty_status ty_zero_grad(ty_tensor *const *leaves, size_t count) {
    call c = call_begin("zero_grad");
    if (count && !leaves) return call_end(&c, error_set(TY_ERROR_ARGUMENT, "the list of leaves is NULL"));
    for (size_t i = 0; i < count; i++)
        if (!gradient_holder(&c, leaves[i])) return call_end(&c, error_status());
    for (size_t i = 0; i < count; i++) trace_set_gradient(gradient_holder(&c, leaves[i]), NULL);
    return call_end(&c, TY_OK);
}
