/* The public calls that differentiate. They build the graph of the VJP, and evaluate only its index checks. */
#include "base/lock.h"
#include "base/table.h"
#include "frontend/tensor/replicas.h"
#include "frontend/tensor/scope.h"
#include "frontend/tensor/tensor.h"
#include "frontend/tensor/trace.h"
#include "frontend/tensor/transaction.h"
#include "frontend/tensor/write.h"
#include "lazy/transforms/gradient.h"
#include "runtime/evaluate.h"

#include <stdlib.h>
#include <tarry/autograd.h>

/* An ancestor of y that requires a gradient, and an op without a derivative (such as argmax) on a path from it to y. */
typedef struct blockage {
    node *node;
    const char *op_name;
} blockage;

typedef LIST(blockage) blockage_list;

/* Lists the blockages among the pending ancestors of y, with a reference to each node. They only improve error
 * messages, so the search just stops if memory runs out. */
static void find_blockages(node *y, blockage_list *found) {
    blockage_list reached = {0};
    table seen = {0};
    lock_acquire(LOCK_GRAPH);
    bool ok = y->blocked_by && LIST_PUSH(&reached, (blockage){y, NULL});
    for (size_t i = 0; ok && i < reached.count; i++) {
        blockage user = reached.at[i];
        if (user.op_name && user.node->requires_grad) ok = LIST_PUSH(found, user) && node_retain(user.node);
        for (int k = user.node->op == OP_COMPOSITE; ok && k < user.node->source_count; k++) {
            blockage next = {user.node->sources[k], user.op_name};
            if (user.node->op == OP_LEAF || (!user.node->requires_grad && !user.node->blocked_by)) break;
            if (!next.op_name && next.node->requires_grad && !user.node->requires_grad)
                next.op_name = user.node->blocked_by;
            const intptr_t key[] = {(intptr_t)next.node, next.op_name != NULL};
            if (table_find(&seen, key, sizeof key)) continue;
            ok = table_insert(&seen, key, sizeof key, 0) && LIST_PUSH(&reached, next);
        }
    }
    lock_release(LOCK_GRAPH);
    LIST_FREE(&reached);
    table_free(&seen);
}

static void free_blockages(blockage_list *found) {
    for (size_t i = 0; i < found->count; i++) node_release(found->at[i].node);
    LIST_FREE(found);
}

/* y's value with its history, whatever the grad mode. */
static node *differentiable_input(call *c, ty_tensor *t) {
    bool grad_mode = node_set_grad_mode(true);
    node *y = call_input(c, t);
    node_set_grad_mode(grad_mode);
    if (!y || y->requires_grad) return y;
    if (y->blocked_by)
        return error_null(TY_ERROR_GRADIENT, "there is no gradient: %s, which has none, cuts every path to a parameter",
                          y->blocked_by);
    return error_null(TY_ERROR_GRADIENT, "there is no gradient: the value depends on no parameter, or was detached, "
                                         "computed with gradients disabled, or returned by ty_call");
}

static node *seed_for(call *c, const node *y, ty_tensor *gradient, bool implicit) {
    node *seed = y && !implicit ? call_input(c, gradient) : NULL;
    if (!y || (!implicit && !seed)) return NULL;
    ty_dims shape = node_shape(y), given = seed ? node_shape(seed) : shape;
    if (implicit && !assume_equal(y->count, 1))
        return error_null(TY_ERROR_SHAPE, "the loss has shape %s, but must have one element", shape_name(&shape).text);
    if (!shape_assume_equal(&shape, &given))
        return error_null(TY_ERROR_SHAPE, "the gradient has shape %s, but must have %s", shape_name(&given).text,
                          shape_name(&shape).text);
    return node_copy(seed ? node_cast(node_conform(seed, &shape), y->dtype)
                          : node_const(scalar_from_int(1, y->dtype), &shape, y->dtype),
                     y->backend);
}

/* Evaluates the leaves whose pending value is an update by hand, such as w -= lr * grad. A loop of those then runs
 * one plan a step, with the same boundary each time, as a loop with an optimiser does. */
static bool finish_updates(const node_list *leaves) {
    node_list updated = {0};
    bool ok = true;
    for (size_t i = 0; ok && !trace_id() && i < leaves->count; i++)
        if (leaves->at[i]->from_gradient && !leaves->at[i]->traced && !node_value(leaves->at[i]))
            ok = LIST_PUSH(&updated, leaves->at[i]);
    ok = ok && evaluate_nodes(updated.at, updated.count) == TY_OK;
    LIST_FREE(&updated);
    return ok;
}

/* A parameter that y depends on, and its gradient. Each write to a parameter makes a new LEAF, so this is the sum
 * over all of its LEAFs. */
typedef struct leaf_total {
    cell *cell;
    node *total;
    cell *fresh_gradient; /* the cell for the gradient, if the parameter has none yet */
} leaf_total;

typedef LIST(leaf_total) leaf_total_list;

static void free_totals(leaf_total_list *totals) {
    for (size_t i = 0; i < totals->count; i++) {
        cell_release(totals->at[i].cell);
        cell_release(totals->at[i].fresh_gradient);
    }
    LIST_FREE(totals);
}

static bool add_to_total(leaf_total_list *totals, table *positions, cell *c, node *gradient) {
    int64_t *position = table_insert(positions, (const void *)&c, sizeof(cell *), (int64_t)totals->count);
    if (!position) return false;
    if (*position == (int64_t)totals->count)
        return LIST_PUSH(totals, (leaf_total){c, gradient, NULL}) && cell_retain(c);
    leaf_total *t = &totals->at[*position];
    t->total = gradient ? node_binary(OP_ADD, t->total, gradient) : NULL;
    return t->total || !gradient;
}

/* Without a seed, it only finds the parameters. */
static bool find_totals(node *y, node *seed, leaf_total_list *totals) {
    node_list leaves = {0};
    table positions = {0};
    bool ok = gradient_leaves(y, &leaves) && (!seed || finish_updates(&leaves));
    node **gradients = ok ? (node **)memory_zeroed(leaves.count, sizeof(node *)) : NULL;
    ok = gradients && (!seed || gradient_build(y, seed, leaves.at, leaves.count, gradients));
    for (size_t i = 0; ok && i < leaves.count; i++) {
        if (seed && !leaves.at[i]->attachment)
            ok = error_false(TY_ERROR_GRADIENT, "a gradient cannot leave a compiled function through an input or a "
                                                "captured tensor that is not a leaf; detach it, or compute it inside");
        cell *c = ok && (gradients[i] || !seed) ? cell_of_leaf(leaves.at[i]) : NULL;
        if (c) ok = add_to_total(totals, &positions, c, gradients[i]);
        cell_release(c);
    }
    memory_free((void *)gradients);
    table_free(&positions);
    LIST_FREE(&leaves);
    return ok;
}

/* Adds each parameter's existing gradient. That is evaluated first, so at most one backward pass is pending. */
static bool add_earlier_gradients(const leaf_total_list *totals) {
    node_list pending = {0};
    bool ok = true;
    for (leaf_total *t = totals->at; ok && t < totals->at + totals->count; t++) {
        cell *earlier = NULL;
        ok = trace_gradient(t->cell, &earlier);
        if (earlier && earlier->node->from_backward) ok = LIST_PUSH(&pending, earlier->node);
    }
    ok = ok && evaluate_nodes(pending.at, pending.count) == TY_OK;
    LIST_FREE(&pending);
    for (leaf_total *t = totals->at; ok && t < totals->at + totals->count; t++) {
        if (t->cell->gradient) t->total = node_binary(OP_ADD, t->cell->gradient->node, t->total);
        t->total = node_copy(t->total, t->cell->node->backend);
        ok = t->total != NULL;
    }
    return ok;
}

static leaf_total *total_of(const leaf_total_list *totals, const cell *c) {
    for (size_t i = 0; i < totals->count; i++)
        if (totals->at[i].cell == c) return &totals->at[i];
    return NULL;
}

/* Gives zeros to the replicated parameters that this rank's pass did not reach: all ranks must reduce the same list. */
static bool add_unreached(const replicas *r, leaf_total_list *totals) {
    for (size_t i = 0; i < r->count; i++) {
        cell *c = trace_resolve(r->cells[i]);
        if (!c) return false;
        if (!c->leaf || total_of(totals, c)) continue;
        ty_dims shape = node_shape(c->node);
        node *zeros = node_const(0, &shape, c->node->dtype);
        if (!zeros || !LIST_PUSH(totals, (leaf_total){c, zeros, NULL})) return false;
        cell_retain(c);
    }
    return true;
}

static bool average(const replicas *r, const leaf_total_list *totals) {
    node **gradients = (node **)memory_zeroed(r->count, sizeof(node *));
    for (size_t i = 0; gradients && i < r->count; i++) {
        const leaf_total *t = total_of(totals, trace_resolve(r->cells[i]));
        gradients[i] = t ? t->total : NULL;
    }
    bool ok = gradients && replicas_average(r, gradients);
    for (size_t i = 0; ok && i < r->count; i++)
        if (gradients[i]) total_of(totals, trace_resolve(r->cells[i]))->total = gradients[i];
    memory_free((void *)gradients);
    return ok;
}

/* Iterates by id, which gives all ranks one order, over the sets of replicas that are to be averaged. NULL at the end.
 */
static const replicas *next_replicas(const leaf_total_list *totals, const replicas *after) {
    const replicas *next = NULL;
    for (size_t i = 0; i < totals->count; i++) {
        const replicas *r = totals->at[i].cell->replicas;
        if (r && (!after || r->id > after->id) && (!next || r->id < next->id) && mode_get(r->averaging)) next = r;
    }
    return next;
}

static bool complete_totals(leaf_total_list *totals) {
    bool ok = true;
    for (const replicas *r = NULL; ok && (r = next_replicas(totals, r));) ok = add_unreached(r, totals);
    ok = ok && add_earlier_gradients(totals);
    for (const replicas *r = NULL; ok && (r = next_replicas(totals, r));) ok = average(r, totals);
    for (size_t i = 0; ok && i < totals->count; i++) {
        totals->at[i].total = node_marker(OP_ALIAS, totals->at[i].total);
        ok = totals->at[i].total != NULL;
    }
    return ok;
}

/* Makes each gradient depend on the loss and on all the others, so that reading one does not leave the backward pass
 * to be run again for the next. */
static bool bundle(node *y, const leaf_total_list *totals) {
    node_list members = {0};
    layout unused;
    bool ok = y->count != 1 || LIST_PUSH(&members, node_unview(y, &unused));
    for (size_t i = 0; ok && i < totals->count; i++)
        if (totals->at[i].total->backend == y->backend) ok = LIST_PUSH(&members, totals->at[i].total);
    node *all = ok && members.count ? node_together(members.at, members.count) : NULL;
    ok = ok && (all || !members.count);
    LIST_FREE(&members);
    if (all) node_hint(all, HINT_BUNDLE);
    for (leaf_total *t = totals->at; ok && t < totals->at + totals->count; t++) {
        if (t->total->backend == y->backend) t->total = node_together((node *[]){t->total, all}, 2);
        ok = t->total != NULL;
        if (ok) t->total->from_backward = t->total->from_gradient = true;
    }
    return ok;
}

static ty_status deliver(const leaf_total_list *totals) {
    transaction added = {0};
    bool ok = true;
    for (leaf_total *t = totals->at; ok && t < totals->at + totals->count; t++) {
        t->total->unchecked = false;
        if (!t->cell->gradient) t->fresh_gradient = cell_new(t->total);
        ok = t->cell->gradient ? write_add(&added, t->cell->gradient, t->total) : t->fresh_gradient != NULL;
    }
    TRY(write_finish(&added, ok, node_pool_mark()));
    for (leaf_total *t = totals->at; t < totals->at + totals->count; t++) {
        if (!t->fresh_gradient) continue;
        t->fresh_gradient->trace = trace_id();
        t->cell->gradient = cell_retain(t->fresh_gradient);
    }
    return TY_OK;
}

static void note_blockages(node *y) {
    blockage_list found = {0};
    find_blockages(y, &found);
    for (size_t i = 0; i < found.count; i++) {
        cell *c = found.at[i].node->op == OP_LEAF ? cell_of_leaf(found.at[i].node) : NULL;
        if (c && !c->gradient) c->gradient_blocked_by = found.at[i].op_name;
        cell_release(c);
    }
    free_blockages(&found);
}

static ty_status backward(const char *name, ty_tensor *t, ty_tensor *gradient, bool implicit) {
    call c = call_begin(name);
    node *y = differentiable_input(&c, t), *seed = seed_for(&c, y, gradient, implicit);
    if (seed && (y->traced || seed->traced) && !trace_id())
        seed = error_null(TY_ERROR_STATE, "under vmap, a parameter cannot hold a gradient for each sample; return it");
    if (!seed || body_forbids(TRACE_LEAF_GRADIENTS) ||
        (!trace_id() && (evaluate_checks(y) != TY_OK || evaluate_checks(seed) != TY_OK)))
        return call_end(&c, error_status());
    leaf_total_list totals = {0};
    bool grad_mode = node_set_grad_mode(false);
    bool ok = find_totals(y, seed, &totals) && complete_totals(&totals) && (trace_id() || bundle(y, &totals));
    ty_status status = ok ? deliver(&totals) : error_status();
    node_set_grad_mode(grad_mode);
    free_totals(&totals);
    if (status == TY_OK) note_blockages(y);
    return call_end(&c, status);
}

ty_status ty_backward(ty_tensor *loss) { return backward("backward", loss, NULL, true); }
ty_status ty_backward_with(ty_tensor *y, ty_tensor *gradient) { return backward("backward_with", y, gradient, false); }

static bool is_version_of(const node *n, const cell *c) {
    return c->leaf ? n->op == OP_LEAF && n->attachment == &c->leaf->attachment : n == c->node;
}

static void explain_missing(node *y, const cell *x, size_t position) {
    blockage_list found = {0};
    find_blockages(y, &found);
    const char *op_name = NULL;
    for (size_t i = 0; i < found.count && !op_name; i++)
        if (is_version_of(found.at[i].node, x)) op_name = found.at[i].op_name;
    free_blockages(&found);
    if (op_name)
        error_set(TY_ERROR_GRADIENT, "xs[%zu] has no gradient: %s, which has none, cuts its path to y", position,
                  op_name);
    else
        error_set(TY_ERROR_GRADIENT, "xs[%zu] has no gradient: y does not depend on it, or only through a detach",
                  position);
}

/* Sums the gradients at each version of x's storage (see list_sought), and takes x's view of that. */
static node *gradient_at(node *y, ty_tensor *x, size_t position, const node_list *sought, node *const *found) {
    const cell *c = trace_resolve(x->cell);
    node *total = found[position];
    for (size_t i = sought->count; c->leaf && !x->detached && i-- > 0 && sought->at[i] != NULL;)
        if (found[i] && sought->at[i] != c->node && is_version_of(sought->at[i], c))
            total = total ? node_binary(OP_ADD, total, found[i]) : found[i];
    if (!total) explain_missing(y, c, position);
    if (!total || x->whole) return total;
    layout view = tensor_layout(x);
    if (layout_may_overlap(&view))
        return error_null(TY_ERROR_GRADIENT, "xs[%zu] repeats elements of its storage; clone it first", position);
    return node_view(total, &view);
}

static node *marked_as_gradient(node *n) {
    if (!n || trace_id() || node_value(n) || n->backend == TY_BACKEND_ANY) return n;
    node *own = node_marker(OP_ALIAS, n);
    if (own) own->from_gradient = true;
    return own;
}

/* Lists the nodes to differentiate by: one for each x, then y as a separator, which the caller replaces with NULL, then
 * the LEAFs that are earlier versions of a parameter, which has been written since. */
static bool list_sought(call *c, node *y, ty_tensor *const *xs, size_t count, node_list *sought) {
    if (count && !xs) return error_false(TY_ERROR_ARGUMENT, "the list of tensors is NULL");
    for (size_t i = 0; i < count; i++) {
        const cell *x = call_accept(c, xs[i]) ? trace_resolve(xs[i]->cell) : NULL;
        if (!x || !LIST_PUSH(sought, tensor_own_history(xs[i]) ? tensor_own_history(xs[i]) : x->node)) return false;
        /* The body cannot see how its other inputs depend on such a tensor. */
        if (body_has_lifted(x) &&
            body_forbids("differentiate by a tensor from outside it; make a parameter of it there"))
            return false;
        if (ty_requires_grad(xs[i])) continue;
        return x->node->blocked_by
                   ? error_false(TY_ERROR_GRADIENT, "xs[%zu] has no gradient: it comes from %s", i, x->node->blocked_by)
                   : error_false(TY_ERROR_GRADIENT, "xs[%zu] does not require a gradient", i);
    }
    node_list leaves = {0};
    bool ok = LIST_PUSH(sought, y) && gradient_leaves(y, &leaves) && finish_updates(&leaves);
    for (size_t i = 0; ok && i < leaves.count; i++)
        if (leaves.at[i]->cells == 0) ok = LIST_PUSH(sought, leaves.at[i]);
    LIST_FREE(&leaves);
    return ok;
}

static ty_status gradients(call *c, ty_tensor *t, ty_tensor *gradient, bool implicit, ty_tensor *const *xs,
                           size_t count, ty_tensor **out) {
    node *y = differentiable_input(c, t), *seed = seed_for(c, y, gradient, implicit);
    node_list sought = {0};
    bool ok = seed && list_sought(c, y, xs, count, &sought);
    node **found = ok ? (node **)memory_zeroed(sought.count, sizeof(node *)) : NULL;
    ok = found && gradient_build(y, seed, sought.at, sought.count, found);
    if (ok) sought.at[count] = NULL;
    for (size_t i = 0; ok && i < count; i++) {
        found[i] = marked_as_gradient(gradient_at(y, xs[i], i, &sought, found));
        ok = found[i] != NULL;
    }
    ty_status status = call_results(c, ok ? found : NULL, out, count);
    memory_free((void *)found);
    LIST_FREE(&sought);
    return status;
}

ty_status ty_gradients(ty_tensor *y, ty_tensor *const *xs, size_t count, ty_tensor **out) {
    call c = call_begin("gradients");
    return gradients(&c, y, NULL, true, xs, count, out);
}

ty_status ty_gradients_with(ty_tensor *y, ty_tensor *gradient, ty_tensor *const *xs, size_t count, ty_tensor **out) {
    call c = call_begin("gradients_with");
    return gradients(&c, y, gradient, false, xs, count, out);
}

static int by_age(const void *a, const void *b) {
    uint64_t first = ((const leaf_total *)a)->cell->leaf->serial, second = ((const leaf_total *)b)->cell->leaf->serial;
    return (first > second) - (first < second);
}

ty_status ty_parameters_of(ty_tensor *loss, ty_tensor **out, size_t capacity, size_t *count) {
    call c = call_begin("parameters_of");
    bool grad_mode = node_set_grad_mode(true);
    node *y = call_input(&c, loss);
    node_set_grad_mode(grad_mode);
    leaf_total_list totals = {0};
    bool ok = y && ((count && (out || !capacity)) || error_false(TY_ERROR_ARGUMENT, "out or count is NULL")) &&
              find_totals(y, NULL, &totals);
    if (ok && totals.count) qsort(totals.at, totals.count, sizeof(leaf_total), by_age);
    for (size_t i = 0; ok && i < totals.count && i < capacity; i++) {
        out[i] = scope_adopt(handle_of_cell(totals.at[i].cell));
        ok = out[i] != NULL;
    }
    if (ok) *count = totals.count;
    free_totals(&totals);
    return ok ? call_end(&c, TY_OK) : call_fail_all(&c, out, capacity);
}
