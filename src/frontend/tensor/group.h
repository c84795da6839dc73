/* A group of processes: its transport, and the order of its exchanges. */
#ifndef TARRY_FRONTEND_TENSOR_GROUP_H
#define TARRY_FRONTEND_TENSOR_GROUP_H

#include "lazy/exchange.h"

#include <tarry/distributed.h>

struct ty_group {
    atomic_long references;
    transport *transport;
    node *latest; /* the last exchange outside a trace, while it may be pending */
};

/* NULL on failure. The table's version has been checked. */
ty_group *group_new(const ty_collectives *collectives);
ty_group *group_retain(ty_group *g);

/* Runs the pending exchanges. */
ty_status group_flush(ty_group *g);

/* Compares a few numbers between the ranks, now. Sets *other to the first rank whose numbers are not rank 0's, or to
 * -1, and then `first` and `theirs` to the numbers of the two. */
ty_status group_compare(ty_group *g, const int64_t *numbers, size_t count, int *other, int64_t *first, int64_t *theirs);

#endif
