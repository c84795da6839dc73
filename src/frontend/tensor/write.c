#include "frontend/tensor/write.h"

#include "base/memory.h"
#include "frontend/tensor/caller_memory.h"
#include "frontend/tensor/data.h"
#include "frontend/tensor/history.h"
#include "frontend/tensor/journal.h"
#include "frontend/tensor/overlap.h"
#include "frontend/tensor/pending.h"
#include "frontend/tensor/trace.h"
#include "frontend/tensor/transaction.h"
#include "frontend/tensor/transform_frame.h"
#include "frontend/tensor/value.h"
#include "runtime/eager.h"
#include "runtime/evaluate.h"
#include "runtime/suspended.h"

/* A number stays on the host, so that it goes on combining with every backend. */
static node *placed_like(const node *old, node *values) {
    if (!values || old->backend != TY_BACKEND_ANY) return node_copy(values, old->backend);
    if (trace_id() || node_is_uniform(values) || values->count != 1) return values;
    scalar bits = 0;
    ty_dims shape = node_shape(values);
    if (tensor_read_node(values, &bits) != TY_OK) return NULL;
    return node_scalar(scalar_load(&bits, values->dtype), &shape, values->dtype);
}

static node *replace_view(node *old, const layout *view, node *values) {
    ty_dims shape = node_shape(old);
    values = placed_like(old, node_expand(node_cast(values, old->dtype), &view->shape));
    if (!values) return NULL;
    /* Overwritten elements get a gradient of zero rather than none, so the old node must stay in the graph. */
    bool forgets_old = layout_is_whole(view, old->count) && !(old->requires_grad && node_grad_mode());
    node *result = forgets_old ? node_reshape(values, &shape) : node_update(old, view, values);
    if (!result) return NULL;
    if (old->weak) return node_weaken(result);
    if (result->requires_grad && !node_grad_mode()) return node_marker(OP_DETACH, result);
    /* As for the result of a call: a cell shares neither foreign memory nor a node of the gradient graph. */
    bool borrowed = result->cells > 0 && (result->requires_grad || node_is_foreign(result));
    return borrowed ? node_marker(OP_ALIAS, result) : cell_holdable(result);
}

node *written_node(const cell *c, const layout *view, node *values, bool tracked) {
    if (tracked && c->leaf)
        return error_null(TY_ERROR_GRADIENT, "a leaf that requires a gradient cannot be written while gradients are "
                                             "enabled; turn them off with ty_set_grad_enabled(false)");
    bool grad_mode = node_set_grad_mode(tracked);
    node *result = replace_view(c->node, view, values);
    node_set_grad_mode(grad_mode);
    return tracked ? result : history_keep(c, result);
}

/* Writes to the cell, and to those that overlap it. */
static bool write_with_overlaps(transaction *t, cell *c, node *value) {
    cell_list others = {0};
    bool ok = transaction_write(t, c, value) && overlap_list(c, &others);
    for (size_t i = 0; ok && i < others.count; i++) {
        node *followed = overlap_follow(others.at[i], c);
        if (followed) node_hint(followed, HINT_STATE);
        ok = transaction_write(t, others.at[i], followed);
    }
    overlap_list_free(&others);
    return ok;
}

/* A write to or from the caller's memory cannot wait, since the caller may use that memory once we return. Nor can a
 * copy out of a file. */
static bool is_urgent(const node *old, const node *value) {
    return (!value->traced && (value->reads_caller_memory || value->copies_foreign)) || caller_memory_holds(old);
}

/* Evaluates the new values in one plan, which may overwrite the old ones, and the gradients that are about to go. */
static ty_status evaluate_writes(const transaction *t, bool clears_gradients) {
    size_t count = t->writes.count, superseded_count = count;
    node **roots = (node **)memory_zeroed(3 * count, sizeof(node *));
    if (!roots) return error_status();
    node **superseded = roots + count;
    for (size_t i = 0; i < count; i++) {
        roots[i] = t->writes.at[i].cell->node;
        superseded[i] = t->writes.at[i].old;
        const cell *gradient = clears_gradients ? t->writes.at[i].cell->gradient : NULL;
        /* A cell that is written only as it overlaps another keeps its gradient. */
        if (gradient && gradient->references == 1 && !t->writes.at[i].cell->sharer)
            superseded[superseded_count++] = gradient->node;
    }
    ty_status status = evaluate(&(evaluation){roots, count, superseded, superseded_count});
    memory_free((void *)roots);
    return status;
}

static ty_status end_transaction(transaction *t, ty_status status) {
    if (status == TY_OK)
        transaction_commit(t);
    else
        transaction_undo(t);
    return status;
}

bool write_add(transaction *t, cell *c, node *value) {
    if (!value || (!trace_id() && evaluate_checks(value) != TY_OK)) return false;
    node_hint(value, HINT_STATE);
    return write_with_overlaps(t, c, value);
}

ty_status write_finish(transaction *t, bool complete, size_t pool_mark) {
    ty_status status = complete && transaction_prepare(t) ? TY_OK : error_status();
    bool urgent = false;
    for (size_t i = 0; i < t->writes.count; i++) urgent |= is_urgent(t->writes.at[i].old, t->writes.at[i].cell->node);
    if (status == TY_OK) node_pool_drain(pool_mark);
    if (status == TY_OK && urgent && !trace_id()) status = evaluate_writes(t, false);
    return end_transaction(t, status);
}

/* The plan writes straight into the caller's memory if nothing else needs the old value. Otherwise its result is
 * copied there. */
static ty_status write_to_caller_memory(cell *c, node *value, size_t pool_mark) {
    node *old = cell_exchange(c, value);
    node_pool_drain(pool_mark);
    ty_status status = evaluate(&(evaluation){&value, 1, &old, 1});
    if (status == TY_OK && node_value(value) == node_value(old)) {
        (void)suspended_finish(node_value(value));
        node_release(old);
        return TY_OK;
    }
    value = cell_exchange(c, old);
    node_release(old);
    transaction t = {0};
    if (status == TY_OK)
        status =
            end_transaction(&t, transaction_write(&t, c, value) && transaction_prepare(&t) ? TY_OK : error_status());
    node_release(value);
    return status;
}

/* A transaction of one write, which in the usual case needs none of its bookkeeping. */
static ty_status write_cell(cell *c, node *value, size_t pool_mark) {
    if (!value || !transform_allows_write(c, value)) return error_status();
    if (c->sharer || (is_urgent(c->node, value) && !caller_memory_holds(c->node))) {
        transaction t = {0};
        return write_finish(&t, write_add(&t, c, value), pool_mark);
    }
    if (!trace_id()) TRY(evaluate_checks(value));
    if (!journal_note(c)) return error_status();
    node_hint(value, HINT_STATE);
    if (caller_memory_holds(c->node)) return write_to_caller_memory(c, value, pool_mark);
    if (!trace_id()) eager_try(value);
    int earlier = node_value(c->node) ? 0 : c->unread_writes;
    node_release(cell_exchange(c, value));
    node_pool_drain(pool_mark);
    pending_count_write(c, earlier);
    return TY_OK;
}

/* A write through a detached handle: untracked for the cell, but recorded in the detachment's history. */
static ty_status write_with_own_history(ty_tensor *t, cell *c, const layout *view, node *values, size_t pool_mark) {
    if (c->growable)
        return error_set(TY_ERROR_GRADIENT, "a detached view of a growable cannot take values that have a gradient");
    if (body_has_lifted(c) && body_forbids("give a gradient to a detached tensor from outside it"))
        return error_status();
    node *old = tensor_own_history(t) ? tensor_own_history(t) : node_marker(OP_DETACH, c->node);
    node *history = old ? node_retain(node_marker(OP_ALIAS, replace_view(old, view, values))) : NULL;
    ty_status status = history ? write_cell(c, written_node(c, view, values, false), pool_mark) : error_status();
    node_release(status == TY_OK ? t->detachment->history : history);
    if (status != TY_OK) return status;
    t->detachment->history = history;
    t->detachment->trace = trace_id();
    return TY_OK;
}

ty_status write_view(ty_tensor *t, const layout *view, node *values, size_t pool_mark) {
    cell *c = values ? trace_resolve(t->cell) : NULL;
    if (!c) return error_status();
    bool differentiable = (values->requires_grad && dtype_is_float(c->node->dtype)) || tensor_own_history(t);
    if (t->detachment && differentiable && node_grad_mode())
        return write_with_own_history(t, c, view, values, pool_mark);
    return write_cell(c, written_node(c, view, values, node_grad_mode() && !t->detached), pool_mark);
}

ty_status tensor_write(ty_tensor *t, const layout *view, node *values) {
    return write_view(t, view, values, node_pool_mark());
}

ty_status tensor_write_all(ty_tensor *const *tensors, node *const *values, size_t count) {
    transaction t = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        cell *c = values[i] ? trace_resolve(tensors[i]->cell) : NULL;
        layout view = tensor_layout(tensors[i]);
        ok = c && write_add(&t, c, written_node(c, &view, values[i], false));
    }
    return write_finish(&t, ok, node_pool_mark());
}

/* Remembers nothing in a trace, which a failure discards whole. */
earlier_value write_remember(const ty_tensor *t) {
    if (!t || !t->cell || trace_id()) return (earlier_value){0};
    return (earlier_value){t->cell, node_retain(t->cell->node)};
}

void write_settle(earlier_value earlier, bool succeeded) {
    if (earlier.cell && !succeeded) journal_restore(earlier.cell, earlier.node);
    node_release(earlier.node);
}

static bool write_all(transaction *t, ty_tensor *const *tensors, node *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        cell *c = values[i] ? trace_resolve(tensors[i]->cell) : NULL, *gradient;
        if (!c || (c->leaf && !trace_gradient(c, &gradient))) return false;
        layout view = tensor_layout(tensors[i]);
        if (!write_with_overlaps(t, c, written_node(c, &view, values[i], false))) return false;
    }
    return transaction_prepare(t);
}

ty_status write_commit(ty_tensor *const *tensors, node *const *values, size_t count, bool clear_gradients,
                       size_t pool_mark) {
    transaction t = {0};
    ty_status status = write_all(&t, tensors, values, count) ? TY_OK : error_status();
    if (status == TY_OK) node_pool_drain(pool_mark);
    if (status == TY_OK && !trace_id()) status = evaluate_writes(&t, clear_gradients);
    for (size_t i = 0; status == TY_OK && clear_gradients && i < count; i++) {
        cell *c = trace_resolve(tensors[i]->cell), *gradient = c->gradient;
        c->gradient = NULL;
        cell_release(gradient);
    }
    return end_transaction(&t, status);
}
