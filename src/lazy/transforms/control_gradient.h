/* The gradient of a branch or a loop. */
#ifndef TARRY_LAZY_TRANSFORMS_CONTROL_GRADIENT_H
#define TARRY_LAZY_TRANSFORMS_CONTROL_GRADIENT_H

#include "lazy/transforms/gradient.h"
#include "lazy/transforms/gradient_sum.h"

/* Given the gradient at each result of a CONTROL node, or NULL, adds that at source i to sums[i], for each of them that
 * is not NULL. `differentiate` is gradient_build_all, whose own pass is the caller. */
bool control_gradient(node *call, node *const *arriving, gradient_sum *const *sums,
                      bool (*differentiate)(const gradient_request *request, node **gradients));

/* For a loop on the host: `value`, through which a gradient is refused in the name of `what`, a literal. A tangent
 * comes from `history`, which has the same elements. */
node *control_without_gradient(node *value, node *history, const char *what);
bool control_is_refusal(const node *n);

#endif
