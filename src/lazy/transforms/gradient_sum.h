/* The contributions to one node's gradient. Those that touch only a part of it are kept as parts until the end, so
 * that none of them costs time in the size of the whole. Each function passes a NULL gradient on as a failure. */
#ifndef TARRY_LAZY_TRANSFORMS_GRADIENT_SUM_H
#define TARRY_LAZY_TRANSFORMS_GRADIENT_SUM_H

#include "base/list.h"
#include "lazy/node.h"

/* A zeroed sum is empty. */
typedef struct gradient_sum {
    bool reached;
    node *dense;
    int reductions; /* among the terms of `dense` */
    LIST(struct gradient_slice) slices;
    LIST(struct gradient_scatter) scatters;
} gradient_sum;

/* A gradient for the whole node. */
bool gradient_sum_add(gradient_sum *sum, node *gradient);
/* The gradient of a view of the node `x`. */
bool gradient_sum_add_view(gradient_sum *sum, const node *x, const layout *view, node *gradient);
/* The gradient of a GATHER from the node. */
bool gradient_sum_add_gathered(gradient_sum *sum, node *index, int axis, node *gradient);

/* Everything added so far, in the shape of x. Empties the sum. */
node *gradient_sum_total(gradient_sum *sum, const node *x);
void gradient_sum_free(gradient_sum *sum);

#endif
