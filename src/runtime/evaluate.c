/* An evaluation snapshots its nodes under LOCK_GRAPH, runs their plan without it, and takes it again to hand out the
 * values. So threads evaluate at once, and two that share a pending node may both compute it. */
#include "runtime/evaluate.h"

#include "base/cancel.h"
#include "lazy/print.h"
#include "runtime/device.h"
#include "runtime/execute.h"
#include "runtime/liveness.h"
#include "runtime/pool.h"
#include "runtime/suspended.h"

#include <time.h>

/* The references that a node gave up under the lock, to be released outside it. */
typedef struct dropped {
    node *node, *replacement;
    int source_count;
} dropped;

static dropped drop_sources(node *n) {
    dropped d = {n, n->replacement, n->source_count};
    n->replacement = NULL;
    n->source_count = 0;
    return d;
}

static dropped assign_locked(node *n, buffer *value) {
    if (!value || node_value(n)) return (dropped){0};
    atomic_store_explicit(&n->value, buffer_retain(value), memory_order_release);
    return node_keeps_sources(n) ? (dropped){0} : drop_sources(n);
}

static void release_dropped(dropped d) {
    for (int i = 0; i < d.source_count; i++) node_release(d.node->sources[i]);
    node_release(d.replacement);
}

void evaluate_assign(node *n, buffer *value) {
    lock_acquire(LOCK_GRAPH);
    dropped d = assign_locked(n, value);
    lock_release(LOCK_GRAPH);
    release_dropped(d);
}

/* Other threads may be reading the tensor. They do so through detached handles, so either state serves them. A cell
 * counts itself out before it gives up its reference, hence the order of the two tests. */
void evaluate_drop_history(node *n) {
    dropped d = {0};
    lock_acquire(LOCK_GRAPH);
    if (n->requires_grad && n->references == 2 && n->cells == 1) {
        n->requires_grad = false;
        if (node_value(n)) d = drop_sources(n);
    }
    lock_release(LOCK_GRAPH);
    release_dropped(d);
}

static void apply_undo(undo *u, buffer *result) {
    if (result != node_value(u->old)) return; /* the plan made a copy after all */
    atomic_store(&u->old->value, NULL);
    buffer_release(result);
    u->old->replacement = u->replacement;
    u->replacement = NULL;
    u->updated->debt = u->debt;
}

static ty_status run_and_commit(snapshot *s, liveness *r, ty_backend which) {
    size_t count = r->receivers.count;
    buffer **values = ARENA_NEW(&s->arena, buffer *, count);
    dropped *drops = ARENA_NEW(&s->arena, dropped, count + r->bundles.count);
    executable *x = s->arena.failed ? NULL : plans_find(&s->graph, which);
    ty_status status = x ? execute(x, s->inputs.at, NULL, s->graph.slots.at, values) : error_status();
    executable_release(x);
    TRY(status);

    lock_acquire(LOCK_GRAPH);
    for (size_t i = 0; i < count; i++) drops[i] = assign_locked(r->receivers.at[i], values[i]);
    for (size_t i = 0; i < r->bundles.count; i++) {
        drops[count + i] = drop_sources(r->bundles.at[i]);
        r->bundles.at[i]->op = OP_EMPTY;
    }
    for (size_t i = 0; i < r->undos.count; i++) apply_undo(&r->undos.at[i], values[r->undos.at[i].output]);
    lock_release(LOCK_GRAPH);
    for (size_t i = 0; i < count + r->bundles.count; i++) release_dropped(drops[i]);
    for (size_t i = 0; i < count; i++) buffer_release(values[i]);
    return TY_OK;
}

static bool is_due(const node *n, ty_backend which) { return n->backend == which && !node_value(n); }

/* Visits the roots that are due, and the values that they supersede. */
static int32_t *visit_roots(snapshot *s, const evaluation *request, ty_backend which) {
    int32_t *roots = ARENA_NEW(&s->arena, int32_t, request->count);
    s->graph.lifts_offsets = s->follows_saved = true;
    for (size_t i = 0; i < request->count; i++) s->follows_saved &= !request->roots[i]->from_backward;
    for (size_t i = 0; roots && i < request->count; i++) {
        roots[i] = -1;
        if (!is_due(request->roots[i], which)) continue;
        roots[i] = snapshot_add(s, request->roots[i]);
        if (roots[i] < 0) return NULL;
        node *old = request->superseded_count ? request->superseded[i] : NULL;
        if (old && old->backend == which && node_value(old) && snapshot_add(s, old) < 0) return NULL;
    }
    return roots;
}

static bool reads_claimed_input(const snapshot *s) {
    for (size_t i = 0; i < s->visits.count; i++)
        if (s->visits.at[i].input >= 0 && (atomic_load(&s->visits.at[i].node->hints) & HINT_CLAIMED)) return true;
    return false;
}

/* A copy between backends, and its source as a node that can have a value. Both are in the pool. */
typedef struct crossing {
    node *copy, *source;
} crossing;

/* Evaluates the roots on one backend, unless a crossing has to come first or another thread is in the way. */
static ty_status attempt(const evaluation *request, ty_backend which, crossing *first) {
    snapshot s = {0};
    liveness r = {0};
    lock_acquire(LOCK_GRAPH);
    const int32_t *roots = visit_roots(&s, request, which);
    bool must_wait = roots && reads_claimed_input(&s);
    bool ready = roots && !must_wait && liveness_decide(&r, &s, request, roots);
    if (s.blocker) *first = (crossing){node_retain(s.blocker), node_retain(s.blocker->sources[0])};
    lock_release(LOCK_GRAPH);

    ty_status status = ready ? run_and_commit(&s, &r, which) : must_wait || s.blocker ? TY_OK : error_status();
    liveness_free(&r);
    snapshot_free(&s);
    if (must_wait) nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    return status;
}

static ty_backend due_backend(const evaluation *request) {
    for (size_t i = 0; i < request->count; i++)
        if (request->roots[i]->backend != TY_BACKEND_ANY && !node_value(request->roots[i]))
            return request->roots[i]->backend;
    return TY_BACKEND_ANY;
}

typedef LIST(crossing) crossing_list;

static bool push_crossing(crossing_list *crossings, crossing found) {
    crossing pooled = {node_borrow(found.copy),
                       found.source->op == OP_VIEW ? node_marker(OP_ALIAS, found.source) : node_borrow(found.source)};
    node_release(found.copy);
    node_release(found.source);
    return pooled.copy && pooled.source && LIST_PUSH(crossings, pooled);
}

static ty_status cross(crossing c) {
    TRY(suspended_await(node_value(c.source)));
    buffer *value = pool_copy(node_value(c.source), c.copy->backend);
    if (!value) return error_status();
    evaluate_assign(c.copy, value);
    buffer_release(value);
    return TY_OK;
}

/* A plan has one backend, so each crossing's source is evaluated on its own, innermost first. */
static ty_status evaluate_with(crossing_list *crossings, const evaluation *request) {
    for (;;) {
        crossing *top = crossings->count ? &crossings->at[crossings->count - 1] : NULL, found = {0};
        evaluation next = top ? (evaluation){.roots = &top->source, .count = 1} : *request;
        ty_backend which = due_backend(&next);
        if (which != TY_BACKEND_ANY) {
            TRY(cancel_check());
            TRY(attempt(&next, which, &found));
            if (found.copy && !push_crossing(crossings, found)) return error_status();
        } else if (top) {
            TRY(cross(crossings->at[--crossings->count]));
        } else {
            return TY_OK;
        }
    }
}

static ty_status evaluate_due(const evaluation *request) {
    /* One backend's plan may not overwrite anything while another's can still fail. */
    evaluation safe = *request;
    ty_backend first = due_backend(request);
    if (first == TY_BACKEND_ANY) return TY_OK;
    suspended_collect();
    node_report_graph(request->roots, request->count);
    for (size_t i = 0; i < request->count; i++)
        if (request->roots[i]->backend != first && request->roots[i]->backend != TY_BACKEND_ANY)
            safe.superseded_count = 0;

    size_t mark = node_pool_mark();
    crossing_list crossings = {0};
    ty_status status = evaluate_with(&crossings, &safe);
    LIST_FREE(&crossings);
    node_pool_drain(mark);
    return status;
}

ty_status evaluate(const evaluation *request) {
    TRY(evaluate_due(request));
    for (size_t i = 0; request->superseded_count == 0 && i < request->count; i++)
        TRY(suspended_await(node_value(request->roots[i])));
    return TY_OK;
}

ty_status evaluate_nodes(node *const *roots, size_t count) {
    return evaluate(&(evaluation){.roots = roots, .count = count});
}

typedef struct chain {
    int depth;
    int64_t bytes;
} chain;

/* Measures as node.c does, over what is pending now. If that cannot be done, the node keeps its figures. */
static void measure_again(snapshot *s, node *n) {
    int32_t last = snapshot_add(s, n);
    chain *chains = last < 0 ? NULL : ARENA_NEW(&s->arena, chain, s->visits.count);
    if (!chains) return;
    for (size_t i = 0; i < s->visits.count; i++) {
        const visit *v = &s->visits.at[i];
        int64_t own_bytes = 0;
        for (int32_t k = 0; k < v->links; k++) {
            const int32_t *link = &s->links.at[v->first_link + k];
            const visit *source = &s->visits.at[*link];
            if (source->input >= 0) own_bytes += source->node->count * (int64_t)dtype_size(source->node->dtype);
            if (chains[*link].depth > chains[i].depth) chains[i].depth = chains[*link].depth;
            if (chains[*link].bytes > chains[i].bytes) chains[i].bytes = chains[*link].bytes;
        }
        chains[i].depth += v->input < 0;
        if (chains[i].bytes < SYM_LIMIT) chains[i].bytes += own_bytes;
    }
    /* liveness.c stores values by whether their depth has reached LONG_CHAIN. A depth that fell back below that would
     * change the outputs of a loop's graph, and cost a second plan. */
    n->depth = chains[last].depth > LONG_CHAIN ? chains[last].depth : LONG_CHAIN;
    n->held_bytes = chains[last].bytes;
}

bool evaluate_is_past(node *n, int depth, int64_t bytes) {
    if (n->depth <= depth && n->held_bytes <= bytes) return false;
    snapshot s = {.follows_saved = true};
    lock_acquire(LOCK_GRAPH);
    measure_again(&s, n);
    lock_release(LOCK_GRAPH);
    snapshot_free(&s);
    return n->depth > depth || n->held_bytes > bytes;
}

typedef LIST(node *) node_stack;

/* Lists, with a reference each, the pending nodes behind n that are marked unchecked. */
static bool find_unchecked(node *n, node_stack *found) {
    table seen = {0};
    lock_acquire(LOCK_GRAPH);
    bool ok = LIST_PUSH(found, n) && node_retain(n);
    for (size_t i = 0; ok && i < found->count; i++) {
        const node *user = found->at[i];
        for (int k = 0; ok && !node_value(user) && k < user->source_count; k++) {
            node *source = user->sources[k];
            if (!source->unchecked || table_find(&seen, (const void *)&source, sizeof(node *))) continue;
            ok = table_insert(&seen, (const void *)&source, sizeof(node *), 0) && LIST_PUSH(found, source) &&
                 node_retain(source);
        }
    }
    lock_release(LOCK_GRAPH);
    table_free(&seen);
    return ok;
}

ty_status evaluate_checks(node *n) {
    if (!n->unchecked || n->traced || node_value(n)) return TY_OK;
    node_stack found = {0};
    ty_status status = find_unchecked(n, &found) ? TY_OK : error_status();
    size_t checks = 0;
    for (size_t i = 0; i < found.count; i++) {
        node *check = found.at[i];
        if (check->op != OP_CHECK) continue;
        found.at[i] = found.at[checks];
        found.at[checks++] = check;
    }
    if (status == TY_OK) status = evaluate_nodes(found.at, checks);
    for (size_t i = 0; i < found.count; i++) {
        if (status == TY_OK) found.at[i]->unchecked = false;
        node_release(found.at[i]);
    }
    LIST_FREE(&found);
    return status;
}
