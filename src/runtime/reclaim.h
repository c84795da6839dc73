/* Frees the memory that only unread results keep alive, by evaluating those results. */
#ifndef TARRY_RUNTIME_RECLAIM_H
#define TARRY_RUNTIME_RECLAIM_H

#include "lazy/node.h"

enum { RECLAIM_NODE_BYTES = 256 }; /* about what a node takes */

/* One sweep over the values of some tensors, oldest first, on each of which the caller has one reference. They are
 * pending and need no gradient, or have HINT_DETACHED. What cannot be evaluated stays pending.
 *
 * Returns how many nodes it has walked in vain for at least the third time, for the caller to pace its sweeps by. */
size_t reclaim_sweep(node *const *results, size_t count);

#endif
