/* The frame of a graph transform: it maps every node to a new one, sources first. Nodes are immutable, so the old graph
 * stays as it is, and the new one shares whatever did not change. This replaces `from` by `to`:
 *
 *     static node *substitute(node *n, node *const *sources, size_t count, void *context) {
 *         return n == from ? to : rewrite_default(n, sources, count);
 *     }
 *
 * A pending node that requires no gradient gives up its sources when it is evaluated, and a write may then take over
 * their memory. So no other thread may be evaluating such a node while a rewrite crosses it. */
#ifndef TARRY_LAZY_REWRITE_H
#define TARRY_LAZY_REWRITE_H

#include "lazy/rebuild.h"

typedef struct rewrite {
    /* What n becomes, given what its sources have become; NULL for a failure. It is called once for each node, with no
     * lock held. At a boundary the count is 0. */
    node *(*rule)(node *n, node *const *sources, size_t count, void *context);
    /* Optional, as in node_walk. It is called under LOCK_GRAPH. */
    bool (*is_boundary)(const node *n, void *context);
    void *context;
} rewrite;

/* Sets results[i], in the pool, to what roots[i] becomes. */
bool rewrite_graph(const rewrite *how, node *const *roots, size_t count, node **results);

/* For a rule that has nothing to say of n: n itself if no source has changed, and else n rebuilt on the new ones. */
node *rewrite_default(node *n, node *const *sources, size_t count);

#endif
