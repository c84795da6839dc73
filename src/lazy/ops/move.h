/* Rearrangements of values. Axes are resolved, and ranges are in bounds unless a comment says that they are checked. */
#ifndef TARRY_LAZY_OPS_MOVE_H
#define TARRY_LAZY_OPS_MOVE_H

#include "lazy/node.h"

node *move_unsqueeze(node *x, int axis);
/* Gives rank 0 an axis of extent 1. */
node *move_at_least_1d(node *x);
/* The axes have extent 1. */
node *move_squeeze(node *x, axis_set axes);
/* Merges the axes from `first` to `last`, both included. */
node *move_flatten(node *x, int first, int last);
node *move_transpose(node *x, int axis0, int axis1);
node *move_axis(node *x, int source, int destination);
node *move_flip(node *x, axis_set axes);
/* x broadcast to the shape of `like`, and reshaped to it. */
node *move_expand_as(node *x, const node *like);
node *move_reshape_as(node *x, const node *like);

/* These check their arguments. */
node *move_roll(node *x, int axis, int64_t shift);
node *move_repeat(node *x, const ty_dims *counts);
node *move_repeat_interleave(node *x, int axis, int64_t count);
/* The parts promote. These two take a user's axis. */
node *move_cat(node *const *parts, size_t count, int axis);
node *move_stack(node *const *parts, size_t count, int axis);
/* Keeps the lower or the upper triangle of the last two axes. */
node *move_triangle(node *x, int64_t diagonal, bool lower);

#endif
