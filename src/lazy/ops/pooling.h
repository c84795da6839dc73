/* Pooling, over a window that is fitted to x. */
#ifndef TARRY_LAZY_OPS_POOLING_H
#define TARRY_LAZY_OPS_POOLING_H

#include "lazy/ops/window.h"

/* `positions`, if given, receives each maximum's i64 row-major position among the pooled axes. */
node *pooling_max(node *x, const window *w, node **positions);
/* A divisor of 0 stands for the number of taps that fall on the input, or on its padding too. */
node *pooling_average(node *x, const window *w, bool count_padding, int64_t divisor);

#endif
