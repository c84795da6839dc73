#include "frontend/tensor/call.h"

#include "frontend/tensor/autocast.h"
#include "frontend/tensor/pending.h"
#include "frontend/tensor/scope.h"
#include "frontend/tensor/trace.h"
#include "frontend/tensor/value.h"
#include "frontend/tensor/write.h"
#include "runtime/device.h"
#include "runtime/eager.h"
#include "runtime/evaluate.h"

#include <stdio.h>
#include <string.h>
#include <tarry/tensor.h>

static _Thread_local error published;

const char *ty_last_error(void) { return published.message; }
ty_status ty_last_status(void) { return published.status; }

call call_begin(const char *name) { return (call){.name = name, .pool_mark = node_pool_mark()}; }

static bool refuse(call *c, const ty_tensor *culprit) {
    if (!c->failed) c->culprit = culprit;
    c->failed = true;
    return false;
}

static bool has_escaped(const ty_tensor *t) {
    uint64_t made_in = t->trace ? t->trace : t->cell->node->traced ? t->cell->trace : 0;
    return made_in && made_in != trace_id();
}

/* Whether it has a size of a branch or a loop that has ended. */
static bool has_left_its_body(const ty_tensor *t) {
    if (!trace_id() || trace_current()->inner_slots.count == 0) return false;
    bool is_sound = trace_has_size(t->cell->node->count);
    if (t->trace) is_sound = is_sound && trace_has_size(t->view.offset) && trace_has_size(shape_count(&t->view.shape));
    return !is_sound;
}

static void explain_refusal(const ty_tensor *t) {
    if (!t) {
        error_set(TY_ERROR_ARGUMENT, "a tensor is NULL");
    } else if (t->status != TY_OK) {
        error_set(t->status, "%s", t->message);
        error_current()->named = !t->dead; /* the op that is given a dead handle is the one to name */
    } else if (has_escaped(t)) {
        error_set(TY_ERROR_STATE, "a tensor made inside a compiled function's body has no value outside it; return "
                                  "it, or write it to a tensor that the body captures");
    } else if (has_left_its_body(t)) {
        error_set(TY_ERROR_STATE, CONTROL_ESCAPE_MESSAGE);
    }
}

bool call_accept(call *c, const ty_tensor *t) {
    /* tensor_layout cannot fail but reads a growable's shadow, so the shadow is made here. */
    if (!t || t->status != TY_OK || has_escaped(t) || (trace_id() && (has_left_its_body(t) || !trace_hold(t))) ||
        (t->growing_axis >= 0 && !trace_resolve(t->cell))) {
        explain_refusal(t);
        return refuse(c, t);
    }
    if (c->backend == TY_BACKEND_ANY) c->backend = t->cell->node->backend;
    return true;
}

node *call_input(call *c, ty_tensor *t) {
    node *value = call_accept(c, t) ? autocast_operand(c->name, tensor_value(t)) : NULL;
    if (!value) refuse(c, t);
    return value;
}

node *call_optional(call *c, ty_tensor *t) { return t ? call_input(c, t) : NULL; }

static _Thread_local char why_null[256];

void call_note_null_module(void) {
    snprintf(why_null, sizeof why_null, "%.*s", (int)sizeof why_null - 1, published.message);
}

bool call_has_module(const void *module, const char *what) {
    return module || error_false(TY_ERROR_ARGUMENT, "the %s is NULL%s%s", what,
                                 why_null[0] ? "; the last call to give NULL for a module said: " : "", why_null);
}

bool call_options_version(uint32_t version, uint32_t latest) {
    if (version == 0)
        return error_false(TY_ERROR_ARGUMENT, "the options have version 0: start from the ty_..._defaults() function");
    return version <= latest ||
           error_false(TY_ERROR_ARGUMENT, "the options have version %u, but this library knows only up to %u", version,
                       latest);
}

/* Draining the pool may run a user's release callback, which may overwrite the error; hence the copy. */
ty_status call_end(call *c, ty_status status) {
    if (trace_id()) trace_blame_assumptions(c->name);
    if (status == TY_OK && !c->failed) {
        node_pool_drain(c->pool_mark);
        return TY_OK;
    }
    if (c->failed) explain_refusal(c->culprit);
    if (error_status() == TY_OK) error_set(TY_ERROR_INTERNAL, "failed without a cause");
    error_name(c->name);
    error failure = *error_current();
    trace_note_failure();
    node_pool_drain(c->pool_mark);
    published = *error_current() = failure;
    return failure.status;
}

ty_status call_text(call *c, ty_status status, text *made, char *destination, size_t capacity, size_t *length) {
    if (status == TY_OK && made->failed) status = error_status();
    if (status == TY_OK && !destination && capacity > 0)
        status = error_set(TY_ERROR_ARGUMENT, "the destination is NULL, but its capacity is %zu", capacity);
    if (status == TY_OK && capacity > 0) snprintf(destination, capacity, "%s", made->bytes ? made->bytes : "");
    if (status == TY_OK && length) *length = made->length;
    text_free(made);
    return call_end(c, status);
}

ty_tensor *call_fail(call *c) {
    call_end(c, TY_ERROR_INTERNAL);
    return scope_error();
}

ty_tensor *call_handle(call *c, ty_tensor *made) {
    if (made && c->failed) handle_drop(made, HOLD_RETAIN);
    if (c->failed || !scope_adopt(made)) return call_fail(c);
    call_end(c, TY_OK);
    return made;
}

/* Whether n is a clone, a gather or the like of a mapped file or of the caller's memory. It must be made before either
 * can change. A cast alone is left pending, to be fused into what uses it. */
static bool is_copy_of_foreign(const node *n) {
    bool moves = n->op != OP_COMPOSITE && (op_is(n->op, OP_CLASS_MARKER) || op_is(n->op, OP_CLASS_MOVEMENT));
    return moves && (n->copies_foreign || (n->reads_caller_memory && n->depth <= 4));
}

/* The node that a result's cell is to hold. An ALIAS keeps the result from sharing foreign memory, or from being
 * another tensor's node in the gradient graph. */
static node *as_result(const call *c, node *n) {
    if (!n || c->failed) return NULL;
    if (n->backend == TY_BACKEND_ANY && !n->weak) {
        ty_backend which = c->backend;
        return which != TY_BACKEND_ANY || device_default(&which) == TY_OK ? node_copy(n, which) : NULL;
    }
    if (n->requires_grad && !node_grad_mode()) return node_marker(OP_DETACH, n);
    return n->cells > 0 && (n->requires_grad || node_is_foreign(n)) ? node_marker(OP_ALIAS, n) : n;
}

static ty_tensor *new_result(const call *c, node *n, bool *urgent) {
    n = cell_holdable(as_result(c, n));
    if (!n) return NULL;
    /* A value that blocks a gradient stays pending and keeps its sources, so that an error can name the op and leaf. */
    if (!trace_id() && (!n->blocked_by || n->requires_grad)) eager_try(n);
    if (node_value(n) || n->traced || trace_id()) return scope_adopt(tensor_new_handle(n));
    /* A bad index is reported when the result is read, as it is for any other. */
    ty_status copied = is_copy_of_foreign(n) ? evaluate_nodes(&n, 1) : TY_OK;
    ty_tensor *t = copied == TY_OK || copied == TY_ERROR_INDEX ? scope_adopt(tensor_new_handle(n)) : NULL;
    if (!t) return NULL;
    *urgent = pending_is_over_budget(n);
    pending_watch(t->cell);
    return t;
}

/* On failure the value stays pending, so the error recurs when it is read. */
static void evaluate_early(node *const *results, size_t count) { (void)evaluate_nodes(results, count); }

ty_tensor *call_result(call *c, node *result) {
    bool urgent = false;
    ty_tensor *t = new_result(c, result, &urgent);
    if (!t) return call_fail(c);
    call_end(c, TY_OK);
    if (urgent) evaluate_early(&t->cell->node, 1);
    if (!node_value(t->cell->node)) pending_sweep_if_due();
    return t;
}

ty_status call_results(call *c, node *const *results, ty_tensor **out, size_t count) {
    bool ok = results && !c->failed && (out || !count || error_false(TY_ERROR_ARGUMENT, "out is NULL"));
    for (size_t i = 0; ok && i < count; i++) ok = results[i] != NULL;
    LIST(node *) early = {0};
    for (size_t i = 0; ok && i < count; i++) {
        bool urgent = false;
        out[i] = new_result(c, results[i], &urgent);
        ok = out[i] && (!urgent || LIST_PUSH(&early, out[i]->cell->node));
    }
    ty_status status = ok ? call_end(c, TY_OK) : call_fail_all(c, out, count);
    if (ok && early.count) evaluate_early(early.at, early.count);
    LIST_FREE(&early);
    if (ok) pending_sweep_if_due();
    return status;
}

ty_status call_fail_all(call *c, ty_tensor **out, size_t count) {
    ty_tensor *failure = call_fail(c);
    for (size_t i = 0; out && i < count; i++) out[i] = failure;
    return error_status();
}

ty_tensor *call_view(call *c, ty_tensor *base, const layout *view) {
    ty_tensor *t = view && !c->failed ? tensor_new_view(base, view) : NULL;
    if (!t) return call_fail(c);
    call_end(c, TY_OK);
    return t;
}

ty_status call_write(call *c, ty_tensor *destination, node *values) {
    if (!call_accept(c, destination) || c->failed || !values) return call_end(c, TY_ERROR_INTERNAL);
    layout view = tensor_layout(destination);
    return call_end(c, write_view(destination, &view, values, c->pool_mark));
}

ty_status tensor_commit(call *c, ty_tensor *const *tensors, node *const *values, size_t count, bool clear_gradients) {
    return c->failed ? error_status() : write_commit(tensors, values, count, clear_gradients, c->pool_mark);
}

ty_status ty_check(const ty_tensor *t) {
    call c = call_begin("check");
    call_accept(&c, t);
    return call_end(&c, TY_OK);
}

ty_status ty_set_error(ty_status status, const char *message) {
    if (status == TY_OK) return TY_OK;
    call c = call_begin("set_error");
    error_set(status, "%s", message ? message : "an error with no message");
    error_current()->named = true;
    trace_explain_failure();
    return call_end(&c, status);
}

ty_tensor *ty_error_tensor(ty_status status, const char *message) {
    if (status == TY_OK)
        ty_set_error(TY_ERROR_ARGUMENT, "error_tensor: TY_OK is no error");
    else
        ty_set_error(status, message);
    return scope_error();
}
