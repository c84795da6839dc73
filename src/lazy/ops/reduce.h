/* Reductions with the meaning that users see. The axes are resolved; without `keepdim` they are dropped. */
#ifndef TARRY_LAZY_OPS_REDUCE_H
#define TARRY_LAZY_OPS_REDUCE_H

#include "lazy/node.h"

static inline axis_set reduce_every_axis(int rank) { return ((axis_set)1 << rank) - 1; }
/* The number of elements that go into each result. */
sym reduce_count(const node *x, axis_set axes);
/* Drops the axes, which have extent 1, unless `keepdim`. */
node *reduce_finish(node *reduced, axis_set axes, bool keepdim);
/* The reverse of broadcasting: sums x down to a shape that expands to its own. */
node *reduce_to_shape(node *x, const ty_dims *shape);

/* Bools and integers give i64. */
node *reduce_sum(node *x, axis_set axes, bool keepdim);
node *reduce_prod(node *x, axis_set axes, bool keepdim);
node *reduce_count_nonzero(node *x, axis_set axes, bool keepdim);
/* These leave out NaNs. The mean of bools and integers is f32. */
node *reduce_nansum(node *x, axis_set axes, bool keepdim);
node *reduce_nanmean(node *x, axis_set axes, bool keepdim);
/* CUMSUM or CUMPROD. */
node *reduce_scan(op o, node *x, int axis);
/* x[i + 1] - x[i] along the axis, `order` times over; for bools, their XOR. */
node *reduce_diff(node *x, int64_t order, int axis);

node *reduce_any(node *x, axis_set axes, bool keepdim);
node *reduce_all(node *x, axis_set axes, bool keepdim);
/* x, or an error if one of the axes is known to be empty, so that it has no extreme. The next two check that. */
node *reduce_require_elements(node *x, axis_set axes);
node *reduce_max(node *x, axis_set axes, bool keepdim);
node *reduce_min(node *x, axis_set axes, bool keepdim);

/* These take floats. */
node *reduce_mean(node *x, axis_set axes, bool keepdim);
node *reduce_var(node *x, axis_set axes, double correction, bool keepdim);
node *reduce_std(node *x, axis_set axes, double correction, bool keepdim);
node *reduce_norm(node *x, double p, axis_set axes, bool keepdim);

#endif
