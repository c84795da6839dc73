/* The gradient of each primitive op. */
#ifndef TARRY_LAZY_TRANSFORMS_GRADIENT_RULES_H
#define TARRY_LAZY_TRANSFORMS_GRADIENT_RULES_H

#include "lazy/transforms/gradient_sum.h"
#include "lazy/walk.h"

/* An empty walk that follows the paths along which gradients flow. */
node_walk gradient_walk(void);

/* Given the gradient at `self`, adds that at source i to sums[i], for each of them that is not NULL. */
bool gradient_rule_apply(node *self, node *gradient, gradient_sum *const *sums);

#endif
