/* Forward mode: a rewrite from a graph to the graph of its tangents. They take the paths that gradients do. */
#ifndef TARRY_LAZY_TRANSFORMS_TANGENT_H
#define TARRY_LAZY_TRANSFORMS_TANGENT_H

#include "lazy/node.h"

/* The xs require gradients. One whose tangent is NULL is a constant. */
typedef struct tangent_request {
    node *const *xs, *const *tangents;
    size_t x_count;
    node *const *ys;
    size_t y_count;
} tangent_request;

/* Sets tangents[i] to the tangent of ys[i], in the pool, which is zeros if none arrives there. */
bool tangent_build(const tangent_request *request, node **tangents);

#endif
