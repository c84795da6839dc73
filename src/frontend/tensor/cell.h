/* Mutation ends here. A cell is a tensor's storage: its current value, as a node that is never a VIEW. A write through
 * any handle gives the cell a new node, and earlier readers keep the old one. */
#ifndef TARRY_FRONTEND_TENSOR_CELL_H
#define TARRY_FRONTEND_TENSOR_CELL_H

#include "lazy/node.h"

typedef struct cell cell;
typedef struct replicas replicas;

/* Ties every LEAF that a parameter has been to its cell. It does not keep the cell alive, as the cell's gradient may
 * keep the LEAF alive. */
typedef struct leaf_link {
    attachment attachment;
    cell *cell; /* under LOCK_GRAPH */
    uint64_t serial;
} leaf_link;

/* A growable's storage has the growing axis outermost, so that strides and offsets outlast its moves. */
typedef struct growth {
    sym length, capacity;
    int64_t row_elements;
    int64_t rows_seen; /* no node has ever read a row from here on */
} growth;

struct cell {
    atomic_long references;
    node *node;
    leaf_link *leaf;
    cell *gradient;
    const char *gradient_blocked_by; /* the op that kept the last backward pass from reaching it */
    const replicas *replicas;        /* if other processes have a copy of this parameter */
    int unread_writes;
    uint64_t trace;  /* the trace that it belongs to, or 0 */
    int32_t binding; /* in that trace, if it stands for a cell outside; or -1 */
    bool growable;
    growth growth;
};

/* One reference to a new cell, or NULL. */
cell *cell_new(node *value);
cell *cell_retain(cell *c);
void cell_release(cell *c);

/* The value as a node that a cell may hold. */
node *cell_holdable(node *value);
/* Takes a reference to a holdable node, and hands the caller the reference to the old one. */
node *cell_exchange(cell *c, node *value);
/* Moves the cell's value to a buffer with the same contents, leaving earlier readers with the old one. */
bool cell_move(cell *c, buffer *value);
/* Whether nothing but the cell can see its evaluated value. */
bool cell_is_exclusive(const cell *c);

bool cell_become_leaf(cell *c);
void cell_stop_being_leaf(cell *c);
/* A reference to the cell of a LEAF, or NULL if there is none any more. */
cell *cell_of_leaf(const node *n);

#endif
