/* The layers whose weight is a matrix. */
#ifndef TARRY_LAZY_OPS_DENSE_H
#define TARRY_LAZY_OPS_DENSE_H

#include "lazy/node.h"

/* The bias is NULL if there is none. The first leaves narrow floats in f32. */
node *dense_linear_wide(node *x, node *weight, node *bias);
node *dense_linear(node *x, node *weight, node *bias);
/* The weight is a matrix, and the indices are checked. No gradient reaches `frozen_row`, unless that is negative. */
node *dense_embedding(node *indices, node *weight, sym frozen_row);

#endif
