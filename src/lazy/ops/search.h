/* Binary search in sorted lines, and what is built on it. The order is that of order_sort, with NaN last. */
#ifndef TARRY_LAZY_OPS_SEARCH_H
#define TARRY_LAZY_OPS_SEARCH_H

#include "lazy/node.h"

/* For each value, the i64 number of elements that are less than it, or with `right` not greater. A sequence of rank 1
 * serves values of any shape; otherwise the two have the same extents before their last axes. They promote. */
node *search_sorted(node *sequence, node *values, bool right);
/* Bools in the shape of x: whether each element equals one of `set`. It takes O((n + m) log m) for a set of m. */
node *search_isin(node *x, node *set);

#endif
