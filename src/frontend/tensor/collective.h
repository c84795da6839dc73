/* Collectives, as nodes and as public calls. */
#ifndef TARRY_FRONTEND_TENSOR_COLLECTIVE_H
#define TARRY_FRONTEND_TENSOR_COLLECTIVE_H

#include "frontend/tensor/group.h"

/* Each takes its place in the group's order, and so must be evaluated or flushed. x is on a backend. */
node *group_all_reduce(ty_group *g, node *x, ty_reduce_op reduction);
node *group_broadcast(ty_group *g, node *x, int root);
node *group_all_gather(ty_group *g, node *x);

#endif
