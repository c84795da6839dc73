/* Parameters that every rank of a group holds a copy of, and whose gradients a backward pass averages. */
#ifndef TARRY_FRONTEND_TENSOR_REPLICAS_H
#define TARRY_FRONTEND_TENSOR_REPLICAS_H

#include "frontend/tensor/cell.h"
#include "frontend/tensor/group.h"
#include "frontend/tensor/tensor.h"

struct replicas {
    uint64_t id;
    ty_group *group;
    size_t bucket_bytes;
    mode *averaging;
    size_t count;
    cell *cells[]; /* a reference each; their `replicas` point back here */
};

/* Checks that the ranks agree, and gives them rank 0's values. NULL on failure. It drains the call's nodes. */
replicas *replicas_new(call *c, ty_group *g, ty_tensor *const *parameters, size_t count, size_t bucket_bytes);
void replicas_free(replicas *r);
/* Replaces each of the gradients, given by parameter, with its average. Those of frozen parameters are NULL. */
bool replicas_average(const replicas *r, node **gradients);

#endif
