/* Elementary functions that are made of the primitive ones. Bools and integers give f32, and narrow floats are computed
 * in f32 and rounded once. */
#ifndef TARRY_LAZY_OPS_ELEMENTARY_H
#define TARRY_LAZY_OPS_ELEMENTARY_H

#include "lazy/node.h"

node *elementary_sigmoid(node *x);
/* Its inverse, of x clamped to [eps, 1 - eps] unless eps is NaN. */
node *elementary_logit(node *x, double eps);
node *elementary_log10(node *x);
node *elementary_asin(node *x);
node *elementary_acos(node *x);
node *elementary_atan(node *x);
node *elementary_sinh(node *x);
node *elementary_cosh(node *x);
node *elementary_asinh(node *x);
node *elementary_acosh(node *x);
node *elementary_atanh(node *x);

/* Their operands promote and broadcast. */
node *elementary_logaddexp(node *a, node *b);
node *elementary_hypot(node *a, node *b);
node *elementary_xlogy(node *x, node *y);
node *elementary_copysign(node *x, node *sign);

/* Bools: whether the sign bit is set, as it is in -0. */
node *elementary_signbit(node *x);

#endif
