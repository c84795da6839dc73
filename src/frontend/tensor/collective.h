/* Collectives, as nodes and as public calls. */
#ifndef TARRY_FRONTEND_TENSOR_COLLECTIVE_H
#define TARRY_FRONTEND_TENSOR_COLLECTIVE_H

#include "frontend/tensor/group.h"

/* Each node is ordered after the group's earlier exchanges, and every rank must evaluate or flush it. x is on a
 * backend. */
node *group_all_reduce(ty_group *g, node *x, ty_reduce_op reduction);
node *group_broadcast(ty_group *g, node *x, int root);
node *group_all_gather(ty_group *g, node *x);

#endif
