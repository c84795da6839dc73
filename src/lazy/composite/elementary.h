/* Elementary functions that are made of the primitive ones. Bools and integers give f32, and narrow floats are computed
 * in f32 and rounded once. */
#ifndef TARRY_LAZY_COMPOSITE_ELEMENTARY_H
#define TARRY_LAZY_COMPOSITE_ELEMENTARY_H

#include "lazy/node.h"

node *elementary_log10(node *x);
node *elementary_asin(node *x);
node *elementary_acos(node *x);
node *elementary_atan(node *x);
node *elementary_sinh(node *x);
node *elementary_cosh(node *x);

#endif
