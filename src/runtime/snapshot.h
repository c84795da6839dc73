/* Copies pending nodes into a graph. The caller holds LOCK_GRAPH for as long as it looks at the nodes. */
#ifndef TARRY_RUNTIME_SNAPSHOT_H
#define TARRY_RUNTIME_SNAPSHOT_H

#include "schedule/graph.h"

/* A node that was reached. Visits are in a topological order, sources first. */
typedef struct visit {
    node *node;
    vertex_id vertex;
    int32_t input;              /* the graph input that holds its value, or -1 */
    int32_t first_link, links;  /* the visits of the sources that were followed */
    int32_t references_reached; /* from other visited nodes */
} visit;

typedef struct snapshot {
    graph graph;
    arena arena;
    table visit_of, input_of;
    LIST(visit) visits;
    LIST(int32_t) links;
    LIST(buffer *) inputs; /* a reference for each graph input; NULL for a placeholder */
    bool skips_bodies;     /* only the visits are wanted */
    bool follows_saved;    /* whether to visit what composites save for their gradients, too */
    node *blocker;         /* a pending copy from another backend, at which the walk gave up */
} snapshot;

/* The node's visit, after visiting all that it needs; or -1, with a blocker or else an error. */
int32_t snapshot_add(snapshot *s, node *n);
/* Makes a trace's placeholder a graph input, or the scalar in a slot. */
int32_t snapshot_add_placeholder(snapshot *s, node *n, int32_t slot);
/* Adds a trace's or a body's late sizes, in order, and its guards. They come before the nodes that use them. */
bool snapshot_add_sizes(snapshot *s, const late_size_list *late_sizes, const guard_list *guards);
/* The node's visit, or -1. */
int32_t snapshot_find(const snapshot *s, const node *n);
void snapshot_free(snapshot *s);

#endif
