#include "runtime/liveness.h"

enum {
    MAX_UNDO_STEPS = 16,
    UNDO_OVERHEAD = 512 /* the bytes of the nodes of one step */
};

typedef enum keeping { KEEP_NEVER, KEEP_IF_STORED, KEEP_ALWAYS } keeping;

typedef struct standing {
    int32_t released; /* references that the caller gives up */
    bool root, escapes, bundled;
    bool newly_used;      /* by a node that no evaluation has been through */
    bool after_reduction; /* a pending reduction is among its ancestors */
    bool on_gradient_path, needed_by_rule;
    bool recomputes_reduction; /* unless it is kept */
    keeping keeping;
    int32_t replaces, output;
} standing;

typedef struct input_standing {
    int32_t nodes;
    bool escapes, superseded;
} input_standing;

typedef struct judge {
    liveness *liveness;
    snapshot *snapshot;
    standing *standings;
    input_standing *inputs;
    bool overwrites_caller_memory;
} judge;

static unsigned hints_of(const node *n) { return atomic_load_explicit(&n->hints, memory_order_relaxed); }

static int32_t linked(const judge *j, const visit *v, int32_t i) { return j->snapshot->links.at[v->first_link + i]; }

static bool may_hold_value(const judge *j, const visit *v) {
    const node *n = v->node;
    return v->input < 0 && n->op != OP_VIEW && n->backend != TY_BACKEND_ANY && !(hints_of(n) & HINT_BUNDLE) &&
           !graph_vertex(&j->snapshot->graph, v->vertex)->transient;
}

static keeping keeping_of(const judge *j, const visit *v, const standing *st) {
    const node *n = v->node;
    if (st->root) return KEEP_ALWAYS;
    if (!st->escapes || !may_hold_value(j, v)) return KEEP_NEVER;
    if (st->bundled || n->op == OP_EXCHANGE) return KEEP_ALWAYS;
    if (j->overwrites_caller_memory) return KEEP_NEVER; /* no other value may end up in the caller's memory */
    bool current = atomic_load_explicit(&n->cells, memory_order_relaxed) > 0;
    if (current && (hints_of(n) & HINT_STATE)) return KEEP_ALWAYS;
    if (n->recomputed && !current) return KEEP_NEVER;
    /* Left pending, these would keep the whole history that they cut off. */
    if (n->op == OP_DETACH && !n->replacement && n->sources[0]->requires_grad) return KEEP_ALWAYS;
    if ((hints_of(n) & HINT_DETACHED) && !n->requires_grad) return KEEP_ALWAYS;
    if ((hints_of(n) & HINT_COMPUTED) && st->newly_used && !n->requires_grad)
        return st->after_reduction || n->depth >= LONG_CHAIN ? KEEP_ALWAYS : KEEP_IF_STORED;
    return current && (hints_of(n) & HINT_RETAINED) ? KEEP_IF_STORED : KEEP_NEVER;
}

static void find_escapes(judge *j) {
    const snapshot *s = j->snapshot;
    for (size_t i = 0; i < s->visits.count; i++) {
        const visit *v = &s->visits.at[i];
        j->standings[i].after_reduction = v->input < 0 && op_is(v->node->op, OP_CLASS_REDUCE);
        for (int32_t k = 0; k < v->links; k++)
            j->standings[i].after_reduction |= j->standings[linked(j, v, k)].after_reduction;
    }
    for (size_t i = s->visits.count; i-- > 0;) {
        const visit *v = &s->visits.at[i];
        standing *st = &j->standings[i];
        st->escapes |= st->root || atomic_load(&v->node->references) > v->references_reached + st->released;
        st->keeping = v->input < 0 ? keeping_of(j, v, st) : KEEP_NEVER;
        bool bundle = hints_of(v->node) & HINT_BUNDLE, fresh = !(hints_of(v->node) & HINT_COMPUTED);
        bool drops_sources = bundle || (st->keeping == KEEP_ALWAYS && !node_keeps_sources(v->node));
        for (int32_t k = 0; k < v->links; k++) {
            standing *source = &j->standings[linked(j, v, k)];
            source->escapes |= st->escapes && !drops_sources;
            source->newly_used |= fresh;
            source->bundled |= bundle;
        }
        if (v->input >= 0) {
            j->inputs[v->input].nodes++;
            j->inputs[v->input].escapes |= st->escapes;
        }
    }
}

/* A view or a widening costs nothing to make again, so a rule that needs one needs only its source. The same is asked
 * for inside a checkpoint. */
static bool is_free(const visit *v) {
    const node *n = v->node;
    if (n->recomputed) return true;
    if (n->op != OP_CAST || v->input >= 0 || n->replacement) return n->op == OP_VIEW;
    return dtype_size(n->dtype) > dtype_size(n->sources[0]->dtype);
}

/* Whether the node's gradient rule may read source k. For primitives it errs towards yes, on purpose: saving the input
 * x of where(x > 0, x, exp(x) - 1) takes less than saving the mask and the exponential, which are all that is read. */
static bool rule_reads(const node *n, int32_t k) {
    if (n->op == OP_COMPOSITE) return n->composite->reads & READS_INPUTS;
    return n->op == OP_GATHER ? k == 1 : !op_table[n->op].linear;
}

static void find_needed_by_rules(judge *j) {
    const snapshot *s = j->snapshot;
    for (size_t i = s->visits.count; i-- > 0;) {
        const visit *v = &s->visits.at[i];
        const node *n = v->node;
        standing *st = &j->standings[i];
        st->on_gradient_path = n->requires_grad && st->escapes && (st->on_gradient_path || st->root || n->cells > 0);
        st->needed_by_rule |= st->on_gradient_path && n->op == OP_COMPOSITE && (n->composite->reads & READS_RESULT);
        for (int32_t k = n->op == OP_COMPOSITE; k < v->links; k++) {
            standing *source = &j->standings[linked(j, v, k)];
            source->on_gradient_path |= st->on_gradient_path;
            source->needed_by_rule |= (st->on_gradient_path && rule_reads(n, k)) || (st->needed_by_rule && is_free(v));
        }
    }
}

/* Reading a loss before its backward pass must not make that pass repeat a reduction. */
static void keep_for_gradients(judge *j) {
    const snapshot *s = j->snapshot;
    find_needed_by_rules(j);
    for (size_t i = 0; i < s->visits.count; i++) {
        const visit *v = &s->visits.at[i];
        standing *st = &j->standings[i];
        st->recomputes_reduction =
            v->input < 0 && (op_is(v->node->op, OP_CLASS_REDUCE) || op_is(v->node->op, OP_CLASS_SCAN));
        for (int32_t k = 0; k < (v->node->op == OP_COMPOSITE && v->links ? 1 : v->links); k++)
            st->recomputes_reduction |= j->standings[linked(j, v, k)].recomputes_reduction;
        if (st->needed_by_rule && st->keeping != KEEP_ALWAYS && !is_free(v) && may_hold_value(j, v))
            st->keeping = st->recomputes_reduction ? KEEP_ALWAYS : KEEP_IF_STORED;
        if (st->keeping == KEEP_ALWAYS) st->recomputes_reduction = false;
    }
}

#define HOLD(j, list, n) (LIST_PUSH_IN(&(j)->snapshot->arena, &(j)->liveness->list, n) && node_retain(n))

static bool add_output(judge *j, node *receiver, vertex_id v, bool required, int32_t replaces) {
    graph *g = &j->snapshot->graph;
    const vertex *from = graph_vertex(g, v);
    if (from->op == OP_INPUT && j->snapshot->inputs.at[from->argument]->foreign) v = graph_add_copy(g, v);
    graph_add_output(g, v, required, replaces);
    return HOLD(j, receivers, receiver);
}

/* The snapshot's own reference aside, only the visited nodes hold the buffer. */
static bool is_accounted_for(const judge *j, int32_t input) {
    return atomic_load(&j->snapshot->inputs.at[input]->references) == j->inputs[input].nodes + 1;
}

static bool claim(judge *j, const visit *v) {
    j->snapshot->graph.inputs.at[v->input].donated = true;
    if (!HOLD(j, claimed, v->node)) return false;
    node_hint(v->node, HINT_CLAIMED);
    return true;
}

static bool add_undo(judge *j, const visit *updated, const visit *base, undo made) {
    made.replacement = made.updated;
    for (const visit *v = updated; v != base; v = &j->snapshot->visits.at[linked(j, v, 0)]) {
        layout part = node_layout(v->node);
        node *saved = node_new(OP_BUFFER, v->node->dtype, &part.shape, NULL, 0, NULL);
        if (!saved) return false;
        saved->backend = v->node->backend;
        made.replacement = node_update(made.replacement, &part, saved);
        vertex_id contents = graph_add_view(&j->snapshot->graph, base->vertex, &part);
        if (!made.replacement || j->snapshot->graph.arena.failed || !add_output(j, saved, contents, true, -1))
            return false;
    }
    if (!LIST_PUSH_IN(&j->snapshot->arena, &j->liveness->undos, made)) return false;
    node_retain(made.replacement);
    return claim(j, base);
}

/* Saves what a chain of updates overwrites, where that is cheaper than copying a base that escapes. Once the saved
 * parts outweigh the base it is copied after all, which ends the chain that a stale reader keeps alive. */
static bool consider_undo(judge *j, size_t position) {
    const snapshot *s = j->snapshot;
    const visit *updated = &s->visits.at[position], *base = updated;
    int64_t bytes = 0;
    for (int steps = 0; base->input < 0; steps++) {
        const node *n = base->node;
        bool kept = base != updated && j->standings[base - s->visits.at].keeping != KEEP_NEVER;
        if (n->op != OP_UPDATE || n->replacement || n->requires_grad || kept || steps == MAX_UNDO_STEPS) return true;
        bytes += n->sources[1]->count * (int64_t)dtype_size(n->dtype) + UNDO_OVERHEAD;
        base = &s->visits.at[linked(j, base, 0)];
    }
    node *old = base->node;
    const buffer *value = s->inputs.at[base->input];
    undo made = {old, updated->node, NULL, j->standings[position].output, old->debt + bytes};
    if (bytes > (int64_t)value->bytes / 8 || made.debt > (int64_t)value->bytes) return true;
    if (old->cells > 0 || old->requires_grad || value->foreign || (hints_of(old) & HINT_CLAIMED)) return true;
    return j->inputs[base->input].nodes > 1 || !is_accounted_for(j, base->input) || add_undo(j, updated, base, made);
}

static bool apply_decisions(judge *j) {
    snapshot *s = j->snapshot;
    for (size_t i = 0; i < s->visits.count; i++) {
        const visit *v = &s->visits.at[i];
        standing *st = &j->standings[i];
        if (v->input >= 0) {
            const input_standing *input = &j->inputs[v->input];
            const buffer *value = s->inputs.at[v->input];
            bool ours = !value->foreign || (value->shared_with_caller && input->superseded);
            if (!input->escapes && ours && is_accounted_for(j, v->input) && !claim(j, v)) return false;
            continue;
        }
        node_hint(v->node, HINT_COMPUTED);
        if ((hints_of(v->node) & HINT_BUNDLE) && !HOLD(j, bundles, v->node)) return false;
        st->output = (int32_t)s->graph.outputs.count;
        if (st->keeping != KEEP_NEVER &&
            !add_output(j, v->node, v->vertex, st->keeping == KEEP_ALWAYS, st->replaces - 1))
            return false;
    }
    for (size_t i = 0; i < s->visits.count; i++)
        if (j->standings[i].keeping == KEEP_ALWAYS && !consider_undo(j, i)) return false;
    return !s->graph.arena.failed;
}

static bool is_overlapped(const snapshot *s, int32_t input) {
    const buffer *own = s->inputs.at[input];
    for (size_t i = 0; own->foreign && i < s->inputs.count; i++)
        if (buffers_overlap(own, s->inputs.at[i])) return true;
    return false;
}

bool liveness_decide(liveness *r, snapshot *s, const evaluation *request, const int32_t *roots) {
    judge j = {r, s, ARENA_NEW(&s->arena, standing, s->visits.count),
               ARENA_NEW(&s->arena, input_standing, s->inputs.count), false};
    if (s->arena.failed) return false;
    for (size_t i = 0; i < request->count; i++)
        if (roots[i] >= 0) j.standings[roots[i]].root = true;
    for (size_t i = 0; i < request->superseded_count; i++) {
        int32_t old = snapshot_find(s, request->superseded[i]);
        if (old < 0) continue;
        j.standings[old].released++;
        int32_t input = s->visits.at[old].input;
        if (i >= request->count || roots[i] < 0 || input < 0) continue;
        j.standings[roots[i]].replaces = input + 1;
        /* With other roots about, one of them might take the caller's memory. */
        j.inputs[input].superseded = request->count == 1 && !is_overlapped(s, input);
        j.overwrites_caller_memory |= request->count == 1 && s->inputs.at[input]->shared_with_caller;
    }
    find_escapes(&j);
    if (s->follows_saved && !j.overwrites_caller_memory) keep_for_gradients(&j);
    return apply_decisions(&j);
}

void liveness_free(liveness *r) {
    for (size_t i = 0; i < r->claimed.count; i++) {
        atomic_fetch_and(&r->claimed.at[i]->hints, ~(unsigned)HINT_CLAIMED);
        node_release(r->claimed.at[i]);
    }
    for (size_t i = 0; i < r->receivers.count; i++) node_release(r->receivers.at[i]);
    for (size_t i = 0; i < r->bundles.count; i++) node_release(r->bundles.at[i]);
    for (size_t i = 0; i < r->undos.count; i++) node_release(r->undos.at[i].replacement);
}
