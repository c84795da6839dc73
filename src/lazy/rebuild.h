/* Making a node from a description of it, for code that serves every op: graph transforms, and loading a function. It
 * goes through the constructors of node.h, with their checks, their folding and their casts around narrow floats. */
#ifndef TARRY_LAZY_REBUILD_H
#define TARRY_LAZY_REBUILD_H

#include "lazy/node.h"

/* All of a node but its sources. Only the attributes in the op's row of ops.def are read. */
typedef struct operation {
    op op;
    ty_dtype dtype;
    ty_backend backend;
    ty_dims shape;
    attributes attributes;
    const composite *composite;
    attachment *attachment;
} operation;

/* Its lists point into n. A transform that changes shapes edits the result, such as its axis, and applies that. */
operation node_operation(const node *n);

/* The view that a VIEW takes of its source, or an UPDATE of its base. */
layout operation_layout(const operation *what, node *const *sources);

/* BUFFER, EMPTY, PARAMETER and AWAIT are no operations, and cannot be applied. */
node *node_apply(const operation *what, node *const *sources, size_t count);

/* n's operation on other sources. With none, that is n itself: a leaf, or a value that has dropped its sources. */
node *node_rebuild(node *n, node *const *sources, size_t count);

#endif
