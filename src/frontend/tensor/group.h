/* Groups of processes, and the collectives on them as nodes. */
#ifndef TARRY_FRONTEND_TENSOR_GROUP_H
#define TARRY_FRONTEND_TENSOR_GROUP_H

#include "lazy/exchange.h"

#include <tarry/distributed.h>

struct ty_group {
    atomic_long references;
    transport *transport;
    node *latest; /* the last exchange outside a trace, while it may be pending */
};

ty_group *group_retain(ty_group *g);

/* Each takes its place in the group's order, and so must be evaluated or flushed. x is on a backend. */
node *group_all_reduce(ty_group *g, node *x, ty_reduce_op reduction);
node *group_broadcast(ty_group *g, node *x, int root);
node *group_all_gather(ty_group *g, node *x);
/* Runs the pending exchanges. */
ty_status group_flush(ty_group *g);

/* Compares a few numbers between the ranks, now. Sets *other to the first rank whose numbers are not rank 0's, or to
 * -1, and then `first` and `theirs` to the numbers of the two. */
ty_status group_compare(ty_group *g, const int64_t *numbers, size_t count, int *other, int64_t *first, int64_t *theirs);

#endif
