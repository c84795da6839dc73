/* Autograd: a rewrite from a graph to the graph of its gradients. */
#ifndef TARRY_LAZY_TRANSFORMS_GRADIENT_H
#define TARRY_LAZY_TRANSFORMS_GRADIENT_H

#include "lazy/control.h"
#include "lazy/walk.h"

/* Appends the LEAF nodes that a gradient reaches from y, each once, in an order that depends only on the graph. */
bool gradient_leaves(node *y, node_list *leaves);

/* Sets gradients[i] to the gradient at xs[i], given `seed` at y, or to NULL if none arrives there. The results are
 * in the pool, and require gradients themselves only if the grad mode is on. */
bool gradient_build(node *y, node *seed, node *const *xs, size_t count, node **gradients);

/* The same for several ys at once, each with its seed. An x may be NULL. */
typedef struct gradient_request {
    node *const *ys, *const *seeds;
    size_t y_count;
    node *const *xs;
    size_t x_count;
    const node_walk *older; /* NULL, or a walk of nodes that depend on no x, at which the pass need not go on */
} gradient_request;

bool gradient_build_all(const gradient_request *request, node **gradients);

#endif
