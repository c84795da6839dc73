/* Reverse-mode autograd. It lists the nodes that a gradient can flow through in topological order, and then goes back
 * down the list, so that a node's gradient is complete before its rule passes it on. */
#include "lazy/transforms/gradient.h"

#include "lazy/transforms/gradient_rules.h"
#include "lazy/verify.h"
#include "lazy/walk.h"

/* The gradient at one node. */
typedef struct adjoint {
    bool needed; /* one of the xs is the node or among its ancestors */
    gradient_sum sum;
    node *total;
} adjoint;

typedef struct reverse_pass {
    node_walk walk;
    adjoint *adjoints; /* one for each of the walk's entries */
} reverse_pass;

static bool is_leaf(const node *n, void *context) {
    (void)context;
    return n->op == OP_LEAF;
}

/* A composite's own rule stands in for its decomposition, source 0. */
static bool passes_gradient(const node *n, int source) {
    return n->sources[source]->requires_grad && (source > 0 || n->op != OP_COMPOSITE);
}

static bool list_from(node_walk *w, node *y) {
    *w = (node_walk){.is_boundary = is_leaf, .follows = passes_gradient};
    return !y->requires_grad || node_walk_add(w, &y, 1);
}

bool gradient_leaves(node *y, node_list *leaves) {
    node_walk w;
    bool ok = list_from(&w, y);
    for (size_t i = 0; ok && i < w.entries.count; i++)
        if (w.entries.at[i].node->op == OP_LEAF) ok = LIST_PUSH(leaves, w.entries.at[i].node);
    node_walk_free(&w);
    return ok;
}

static adjoint *adjoint_of(const reverse_pass *p, const node *n) {
    const int64_t *position = n->requires_grad ? node_walk_find(&p->walk, n) : NULL;
    return position ? &p->adjoints[*position] : NULL;
}

static adjoint *needed_source(const reverse_pass *p, const node *n, int source) {
    adjoint *a = passes_gradient(n, source) ? adjoint_of(p, n->sources[source]) : NULL;
    return a && a->needed ? a : NULL;
}

static void mark_needed(const reverse_pass *p, node *const *xs, size_t count) {
    for (size_t i = 0; i < count; i++) {
        adjoint *x = adjoint_of(p, xs[i]);
        if (x) x->needed = true;
    }
    for (size_t i = 0; i < p->walk.entries.count; i++) {
        const walk_entry *e = &p->walk.entries.at[i];
        for (int k = 0; !p->adjoints[i].needed && k < e->source_count; k++)
            p->adjoints[i].needed = needed_source(p, e->node, k) != NULL;
    }
}

typedef LIST(gradient_sum *) sum_list;

static bool pass_on(const reverse_pass *p, const walk_entry *e, node *gradient, sum_list *sums) {
    bool any = false;
    sums->count = 0;
    for (int k = 0; k < e->source_count; k++) {
        adjoint *source = needed_source(p, e->node, k);
        if (!LIST_PUSH(sums, source ? &source->sum : NULL)) return false;
        any |= source != NULL;
    }
    return !any || gradient_rule_apply(e->node, gradient, sums->at);
}

static bool propagate(const reverse_pass *p, node *seed) {
    sum_list sums = {0};
    size_t count = p->walk.entries.count;
    bool ok = !count || gradient_sum_add(&p->adjoints[count - 1].sum, seed);
    for (size_t i = count; ok && i-- > 0;) {
        const walk_entry *e = &p->walk.entries.at[i];
        adjoint *a = &p->adjoints[i];
        if (!a->sum.reached) continue;
        a->total = gradient_sum_total(&a->sum, e->node);
        ok = a->total && node_verify_gradient(e->node, a->total) && pass_on(p, e, a->total, &sums);
    }
    LIST_FREE(&sums);
    return ok;
}

static void reverse_pass_free(reverse_pass *p) {
    for (size_t i = 0; p->adjoints && i < p->walk.entries.count; i++) gradient_sum_free(&p->adjoints[i].sum);
    memory_free(p->adjoints);
    node_walk_free(&p->walk);
}

bool gradient_build(node *y, node *seed, node *const *xs, size_t count, node **gradients) {
    reverse_pass p = {0};
    if (y && seed && list_from(&p.walk, y)) p.adjoints = memory_zeroed(p.walk.entries.count, sizeof(adjoint));
    if (p.adjoints) mark_needed(&p, xs, count);
    bool ok = p.adjoints && propagate(&p, seed);
    for (size_t i = 0; i < count; i++) {
        const adjoint *x = ok ? adjoint_of(&p, xs[i]) : NULL;
        gradients[i] = x ? x->total : NULL;
        /* A rule may hand on an older node unchanged, such as the seed. */
        if (!gradients[i] || !gradients[i]->requires_grad || node_grad_mode()) continue;
        gradients[i] = node_marker(OP_DETACH, gradients[i]);
        ok = gradients[i] != NULL;
    }
    reverse_pass_free(&p);
    return ok && node_verify_graph(gradients, count, "autograd");
}
