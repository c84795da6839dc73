/* vmap: a rewrite from the graph of one sample to the graph of a batch.
 *
 * A *sample* is a placeholder for one row of a node. What is computed from it is rebuilt with one more axis, in front,
 * and all else is shared. So a node's image is batched exactly if its rank is the greater. */
#ifndef TARRY_LAZY_TRANSFORMS_BATCH_H
#define TARRY_LAZY_TRANSFORMS_BATCH_H

#include "lazy/node.h"

#define BATCH_ESCAPE_MESSAGE                                                                                           \
    "under vmap, a value that differs between samples cannot be read on the host, used as a size, or kept outside "    \
    "the body; return it"

/* Batches nest, and each rewrites only its own samples. */
typedef struct batch {
    uint64_t id;
    sym size;
} batch;

batch batch_new(sym size);
/* Axis 0 of `rows` has the batch's size. The sample keeps them alive, but they are no source of it. */
node *batch_sample(const batch *b, node *rows);
static inline bool batch_is_sample(const node *n) { return n->op == OP_PARAMETER && n->attachment; }

/* Sets results[i] to the values of roots[i] for all the samples, stacked. They may be one array. */
bool batch_build(const batch *b, node *const *roots, size_t count, node **results);

#endif
