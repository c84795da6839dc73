/* Gives pending nodes their values. */
#ifndef TARRY_RUNTIME_EVALUATE_H
#define TARRY_RUNTIME_EVALUATE_H

#include "lazy/node.h"

/* Bits of node.hints, which steer what an evaluation keeps beyond what it was asked for. */
enum {
    HINT_STATE = 1, /* a tensor was written, is carried or is a parameter: store the value as soon as it is computed */
    HINT_RETAINED = 2,  /* the user holds on to it: keep the value if it is stored anyway */
    HINT_COMPUTED = 4,  /* an evaluation has been through it without keeping it */
    HINT_BUNDLE = 8,    /* an ALIAS of a loss and its gradients, which are computed together */
    HINT_CLAIMED = 16,  /* a running plan is overwriting its buffer */
    HINT_DETACHED = 32, /* it had a history, but its tensor is left with detached handles only */
    HINT_SWEPT = 64,    /* a sweep has met it; see reclaim.c */
    HINT_SWEPT_AGAIN = 128
};

static inline void node_hint(node *n, unsigned hint) {
    atomic_fetch_or_explicit(&n->hints, hint, memory_order_relaxed);
}

typedef struct evaluation {
    node *const *roots; /* none is a VIEW */
    size_t count;
    /* Nodes that the caller will release once each if this succeeds, so that their buffers may be overwritten. There
     * are none, or one for each root, which is to take over its buffer, and then any number of others. */
    node *const *superseded;
    size_t superseded_count;
} evaluation;

/* Roots on TY_BACKEND_ANY are passed over. On failure, every node still has the value that it stood for.
 * If any are superseded, a cancelled evaluation may succeed with values that are unfinished: see suspended.h. */
ty_status evaluate(const evaluation *request);
ty_status evaluate_nodes(node *const *roots, size_t count);
/* Runs just the index checks that the node depends on. */
ty_status evaluate_checks(node *n);

/* Whether a pending node ends a chain that is deeper than this, or holds more bytes. */
bool evaluate_is_past(node *n, int depth, int64_t bytes);

/* Gives a node its value, unless it has one, and drops the sources that it no longer needs. */
void evaluate_assign(node *n, buffer *value);
/* Makes a node with HINT_DETACHED require no gradient, if only its tensor and the caller refer to it. */
void evaluate_drop_history(node *n);
/* Whether the node needs its sources even once it has a value. */
static inline bool node_keeps_sources(const node *n) {
    return n->op == OP_VIEW || (n->requires_grad && n->op != OP_LEAF);
}

#endif
