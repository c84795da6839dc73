/* Products and distances beyond matmul and einsum. They check their shapes, and round narrow floats once. */
#ifndef TARRY_LAZY_OPS_LINALG_H
#define TARRY_LAZY_OPS_LINALG_H

#include "lazy/node.h"

/* beta * x + alpha * (a @ b), for a and b of the given ranks and one batch size. x broadcasts to the product. A factor
 * that is NULL is 1, so check them before the call. If beta is the number 0, not even x's NaNs come through. */
node *linalg_add_product(node *x, node *a, node *b, const int ranks[2], node *beta, node *alpha);
/* These take a user's axes. */
node *linalg_tensordot(node *a, node *b, const ty_dims *axes_a, const ty_dims *axes_b);
node *linalg_cross(node *a, node *b, int axis);
node *linalg_inner(node *a, node *b);
node *linalg_kron(node *a, node *b);
node *linalg_trace(node *x);

/* The p-norm of a - b; and of the difference of each row of a and each row of b. */
node *linalg_dist(node *a, node *b, double p);
node *linalg_cdist(node *a, node *b, double p);
/* x / max(|x|, eps), for the p-norm along the axes. */
node *linalg_normalize(node *x, double p, axis_set axes, double eps);
/* Along a user's axis of the shape that a and b broadcast to. */
node *linalg_cosine_similarity(node *a, node *b, int axis, double eps);

#endif
