/* Sums of products, built in the one form that the scheduler takes for a contraction. */
#ifndef TARRY_LAZY_OPS_PRODUCT_H
#define TARRY_LAZY_OPS_PRODUCT_H

#include "lazy/node.h"

/* The sum of a * b, broadcast, over axes of their common shape, which are dropped. The operands have one dtype. Narrow
 * floats give f32, so that a bias may be added before the one rounding; widen an operand before expanding it. */
node *product_sum(node *a, node *b, axis_set axes);
/* promote_widen for an operand of product_sum. */
node *product_widen(node *x);
/* ty_matmul; the first leaves narrow floats in f32, like product_sum. */
node *product_matmul_wide(node *a, node *b);
node *product_matmul(node *a, node *b);
node *product_einsum(const char *equation, node *const *operands, size_t count);

#endif
