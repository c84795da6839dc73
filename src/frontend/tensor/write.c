#include "frontend/tensor/write.h"

#include "base/memory.h"
#include "frontend/tensor/caller_memory.h"
#include "frontend/tensor/data.h"
#include "frontend/tensor/pending.h"
#include "frontend/tensor/trace.h"
#include "frontend/tensor/value.h"
#include "runtime/eager.h"
#include "runtime/evaluate.h"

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

/* The cell's node after the write. */
static node *written_node(const cell *c, const layout *view, node *values, bool tracked) {
    if (tracked && c->leaf)
        return error_null(TY_ERROR_GRADIENT, "a leaf that requires a gradient cannot be written while gradients are "
                                             "enabled; turn them off with ty_set_grad_enabled(false)");
    bool grad_mode = node_set_grad_mode(tracked);
    node *result = replace_view(c->node, view, values);
    node_set_grad_mode(grad_mode);
    if (c->leaf) return node_leaf(result, &c->leaf->attachment);
    bool has_history = c->node->requires_grad && !(c->node->hints & HINT_DETACHED);
    return result && !tracked && has_history ? value_with_history_of(c->node, result) : result;
}

/* Writes that are evaluated together, and undone if that fails. The arrays are by cell: the old node is `superseded`,
 * which the plan may overwrite, and `shared_with_caller` is the memory that the new value must end up in, or NULL. */
typedef struct transaction {
    size_t count, superseded_count;
    cell **cells;
    node **roots, **superseded;
    buffer **shared_with_caller;
} transaction;

static void transaction_write(transaction *t, cell *c, node *value) {
    t->cells[t->count] = c;
    t->shared_with_caller[t->count] = caller_memory_of(c->node);
    t->superseded[t->count++] = cell_exchange(c, value);
    t->superseded_count = t->count;
}

static ty_status transaction_end(transaction *t, ty_status status) {
    for (size_t i = 0; i < t->count; i++) t->roots[i] = t->cells[i]->node;
    /* A plan writes in place only to a buffer with one reference, so ours are set aside while it runs. */
    for (size_t i = 0; i < t->count; i++) buffer_release(t->shared_with_caller[i]);
    if (status == TY_OK && !trace_id())
        status = evaluate(&(evaluation){t->roots, t->count, t->superseded, t->superseded_count});
    for (size_t i = t->count; i-- > 0;) {
        if (status != TY_OK) node_release(cell_exchange(t->cells[i], t->superseded[i]));
        buffer_retain(t->shared_with_caller[i]);
        node_release(t->superseded[i]);
    }
    bool committed = status == TY_OK;
    for (size_t i = 0; i < t->count; i++) {
        if (committed && t->shared_with_caller[i] && !caller_memory_write_back(t->cells[i], t->shared_with_caller[i]))
            status = error_status();
        buffer_release(t->shared_with_caller[i]);
    }
    return status;
}

ty_status write_cell(cell *c, node *value, size_t pool_mark) {
    if (!value) return error_status();
    if (!trace_id()) TRY(evaluate_checks(value));
    node_hint(value, HINT_STATE);
    /* A write to or from the caller's memory cannot wait, since the caller may use that memory once we return. */
    if (value->reads_caller_memory || value->copies_foreign || caller_memory_holds(c->node)) {
        transaction t = {0, 0, &(cell *){0}, &(node *){0}, &(node *){0}, &(buffer *){0}};
        transaction_write(&t, c, value);
        node_pool_drain(pool_mark);
        return transaction_end(&t, TY_OK);
    }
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

/* Remembers nothing in a trace, which a failure discards whole, or for the caller's memory, which cannot be restored.
 */
earlier_value write_remember(const ty_tensor *t) {
    if (!t || !t->cell || trace_id() || caller_memory_holds(t->cell->node)) return (earlier_value){0};
    return (earlier_value){t->cell, node_retain(t->cell->node)};
}

void write_settle(earlier_value earlier, const ty_tensor *result) {
    if (earlier.cell && result->status != TY_OK) node_release(cell_exchange(earlier.cell, earlier.node));
    node_release(earlier.node);
}

static ty_status write_all(transaction *t, ty_tensor *const *tensors, node *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        cell *c = values[i] ? trace_resolve(tensors[i]->cell) : NULL, *gradient;
        if (!c || (c->leaf && !trace_gradient(c, &gradient))) return error_status();
        layout view = tensor_layout(tensors[i]);
        node *value = written_node(c, &view, values[i], false);
        if (!value) return error_status();
        transaction_write(t, c, value);
    }
    return TY_OK;
}

static ty_status commit(arena *a, ty_tensor *const *tensors, node *const *values, size_t count, bool clear,
                        size_t pool_mark) {
    transaction t = {.cells = ARENA_NEW(a, cell *, count),
                     .roots = ARENA_NEW(a, node *, count),
                     .superseded = ARENA_NEW(a, node *, 2 * count),
                     .shared_with_caller = ARENA_NEW(a, buffer *, count)};
    cell **gradients = ARENA_NEW(a, cell *, count);
    if (a->failed) return error_status();
    ty_status status = write_all(&t, tensors, values, count);
    for (size_t i = 0; clear && i < t.count; i++) {
        gradients[i] = t.cells[i]->gradient;
        t.cells[i]->gradient = NULL;
        if (gradients[i] && gradients[i]->references == 1) t.superseded[t.superseded_count++] = gradients[i]->node;
    }
    node_pool_drain(pool_mark);
    status = transaction_end(&t, status);
    for (size_t i = 0; i < t.count; i++) {
        bool unchanged = t.cells[i]->node == t.superseded[i];
        if (status != TY_OK && unchanged && gradients[i])
            t.cells[i]->gradient = gradients[i];
        else
            cell_release(gradients[i]);
    }
    return status;
}

ty_status write_commit(ty_tensor *const *tensors, node *const *values, size_t count, bool clear_gradients,
                       size_t pool_mark) {
    arena a = {0};
    ty_status status = commit(&a, tensors, values, count, clear_gradients, pool_mark);
    arena_free(&a);
    return status;
}
