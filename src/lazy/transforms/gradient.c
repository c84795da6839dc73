/* The walk of autograd. It lists the nodes that a gradient can flow through, each after its sources, and then goes
 * back down the list, so that a node's gradient is complete before it is passed on. */
#include "lazy/transforms/gradient.h"

#include "base/table.h"
#include "lazy/transforms/gradient_rules.h"
#include "lazy/verify.h"

typedef struct visit {
    node *node;
    bool needed; /* one of the xs is among it and its ancestors */
    gradient_sum sum;
    node *gradient;
} visit;

typedef struct walk {
    LIST(visit) visits;
    table positions; /* from a node to its place among the visits */
} walk;

typedef struct frame {
    node *node;
    int next_source;
} frame;

static int first_input(const node *n) { return n->op == OP_COMPOSITE; }
static int input_end(const node *n) { return n->op == OP_LEAF ? 0 : n->source_count; }

static visit *walk_find(const walk *w, const node *n) {
    const int64_t *position = n->requires_grad ? table_find(&w->positions, (const void *)&n, sizeof(node *)) : NULL;
    return position ? &w->visits.at[*position] : NULL;
}

static bool walk_append(walk *w, node *n) {
    return LIST_PUSH(&w->visits, (visit){.node = n}) &&
           table_insert(&w->positions, (const void *)&n, sizeof(node *), (int64_t)w->visits.count - 1);
}

/* The graph has no cycles, so a node on the stack is never reached again before it is appended. */
static bool walk_from(walk *w, node *y) {
    LIST(frame) stack = {0};
    bool ok = !y->requires_grad || LIST_PUSH(&stack, (frame){y, first_input(y)});
    while (ok && stack.count) {
        frame *top = &stack.at[stack.count - 1];
        if (top->next_source >= input_end(top->node)) {
            ok = walk_append(w, top->node);
            stack.count--;
            continue;
        }
        node *source = top->node->sources[top->next_source++];
        if (source->requires_grad && !walk_find(w, source))
            ok = LIST_PUSH(&stack, (frame){source, first_input(source)});
    }
    LIST_FREE(&stack);
    return ok;
}

static void walk_free(walk *w) {
    for (size_t i = 0; i < w->visits.count; i++) gradient_sum_free(&w->visits.at[i].sum);
    LIST_FREE(&w->visits);
    table_free(&w->positions);
}

bool gradient_leaves(node *y, node_list *leaves) {
    walk w = {0};
    bool ok = walk_from(&w, y);
    for (size_t i = 0; ok && i < w.visits.count; i++)
        if (w.visits.at[i].node->op == OP_LEAF) ok = LIST_PUSH(leaves, w.visits.at[i].node);
    walk_free(&w);
    return ok;
}

static void mark_needed(const walk *w, node *const *xs, size_t count) {
    for (size_t i = 0; i < count; i++) {
        visit *x = walk_find(w, xs[i]);
        if (x) x->needed = true;
    }
    for (size_t i = 0; i < w->visits.count; i++) {
        visit *v = &w->visits.at[i];
        for (int j = first_input(v->node); !v->needed && j < input_end(v->node); j++) {
            const visit *source = walk_find(w, v->node->sources[j]);
            v->needed = source && source->needed;
        }
    }
}

typedef LIST(gradient_sum *) sum_list;

static bool pass_on(const walk *w, const visit *v, sum_list *sums) {
    bool any = false;
    sums->count = 0;
    for (int i = 0; i < input_end(v->node); i++) {
        visit *source = i >= first_input(v->node) ? walk_find(w, v->node->sources[i]) : NULL;
        bool wanted = source && source->needed;
        if (!LIST_PUSH(sums, wanted ? &source->sum : NULL)) return false;
        any |= wanted;
    }
    return !any || gradient_rule_apply(v->node, v->gradient, sums->at);
}

static bool propagate(const walk *w, node *seed) {
    sum_list sums = {0};
    bool ok = !w->visits.count || gradient_sum_add(&w->visits.at[w->visits.count - 1].sum, seed);
    for (size_t i = w->visits.count; ok && i-- > 0;) {
        visit *v = &w->visits.at[i];
        if (!v->sum.reached) continue;
        v->gradient = gradient_sum_total(&v->sum, v->node);
        ok = v->gradient && node_verify_gradient(v->node, v->gradient) && pass_on(w, v, &sums);
    }
    LIST_FREE(&sums);
    return ok;
}

bool gradient_build(node *y, node *seed, node *const *xs, size_t count, node **gradients) {
    walk w = {0};
    bool ok = y && seed && walk_from(&w, y);
    if (ok) mark_needed(&w, xs, count);
    ok = ok && propagate(&w, seed);
    for (size_t i = 0; i < count; i++) {
        const visit *x = ok ? walk_find(&w, xs[i]) : NULL;
        gradients[i] = x ? x->gradient : NULL;
        /* A rule may hand on an older node unchanged, such as the seed. */
        if (!gradients[i] || !gradients[i]->requires_grad || node_grad_mode()) continue;
        gradients[i] = node_marker(OP_DETACH, gradients[i]);
        ok = gradients[i] != NULL;
    }
    walk_free(&w);
    return ok && node_verify_graph(gradients, count, "autograd");
}
