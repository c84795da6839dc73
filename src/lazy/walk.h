/* A graph's nodes in topological order, sources first, found without recursion and in linear time. The walk holds no
 * references, so the caller holds LOCK_GRAPH until it has finished with the nodes or retained them; unless it
 * crosses only nodes that keep their sources for good, as autograd does. */
#ifndef TARRY_LAZY_WALK_H
#define TARRY_LAZY_WALK_H

#include "base/list.h"
#include "base/table.h"
#include "lazy/node.h"

typedef struct walk_entry {
    node *node;
    int32_t source_count; /* the node's own, or 0 at a boundary */
} walk_entry;

/* Zeroed but for the first four members. */
typedef struct node_walk {
    /* Whether to list a node but not its sources. If this is NULL, the boundary is the nodes that are not pending. */
    bool (*is_boundary)(const node *n, void *context);
    void *context;
    /* Optional: whether to go on to that source. */
    bool (*follows)(const node *n, int source);
    /* Whether a node's replacement counts as its one source. */
    bool follows_replacements;
    LIST(walk_entry) entries;
    table positions;
} node_walk;

/* Lists what the roots reach. NULL roots are skipped. */
bool node_walk_add(node_walk *w, node *const *roots, size_t count);
/* The position of a listed node among the entries. */
size_t node_walk_position(const node_walk *w, const node *n);
/* The same for any node, and NULL if it is not listed. */
const int64_t *node_walk_find(const node_walk *w, const node *n);
void node_walk_free(node_walk *w);

static inline node *node_walk_source(const node *n, int source) {
    return n->replacement ? n->replacement : n->sources[source];
}

/* Whether its value is still to be computed from its sources. */
static inline bool node_is_pending(const node *n) { return !node_value(n) && !n->replacement; }

#endif
