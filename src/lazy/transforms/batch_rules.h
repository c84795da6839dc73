/* The batching rule of each primitive op. */
#ifndef TARRY_LAZY_TRANSFORMS_BATCH_RULES_H
#define TARRY_LAZY_TRANSFORMS_BATCH_RULES_H

#include "lazy/node.h"

static inline bool is_batched(const node *image, const node *n) { return image->rank > n->rank; }
/* The image of n with the batch axis, along which it repeats if it had none. */
node *batch_spread(node *image, const node *n, sym size);
/* For each sample, a where its bool holds and b elsewhere. All three are batched. */
node *batch_select(node *holds, node *a, node *b);

/* The image of n, given those of its sources, of which some are batched. */
node *batch_rule_apply(node *n, node *const *images, size_t count, sym size);

#endif
