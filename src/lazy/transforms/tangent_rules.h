/* The Jacobian-vector product (JVP) of each primitive op. */
#ifndef TARRY_LAZY_TRANSFORMS_TANGENT_RULES_H
#define TARRY_LAZY_TRANSFORMS_TANGENT_RULES_H

#include "lazy/walk.h"

/* Sets *tangent to that of `self`, given those of its sources. NULL stands for zeros, in both. `primal` has listed
 * the node and its sources. */
bool tangent_rule_apply(node *self, node *const *tangents, const node_walk *primal, node **tangent);

#endif
