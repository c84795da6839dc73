/* Ops that rearrange elements. A view shares the storage of its base, so a write to either shows in both. */
#ifndef TARRY_VIEWS_H
#define TARRY_VIEWS_H

#include <tarry/types.h>

TY_BEGIN_DECLS

/* The same elements in another shape, where one extent may be -1 for whatever is left. Where x's strides allow no
 * view, ty_view is an error, and ty_reshape and ty_flatten copy. */
TY_API ty_tensor *ty_view(ty_tensor *x, ty_dims shape);
TY_API ty_tensor *ty_reshape(ty_tensor *x, ty_dims shape);
/* Merges the axes from `first` to `last`, both included. */
TY_API ty_tensor *ty_flatten(ty_tensor *x, int first, int last);
/* Splits one axis into several, of which one may be -1. The other axes may be dynamic. */
TY_API ty_tensor *ty_unflatten(ty_tensor *x, int axis, ty_dims extents);
/* ty_reshape to the shape of `other`, which may be dynamic. */
TY_API ty_tensor *ty_reshape_as(ty_tensor *x, ty_tensor *other);

/* The calls from here to ty_as_strided always give views. */

/* Drops those of the axes whose extent is 1; and inserts such an axis. */
TY_API ty_tensor *ty_squeeze(ty_tensor *x, ty_dims axes);
TY_API ty_tensor *ty_unsqueeze(ty_tensor *x, int axis);
/* Axis i of the result is axis order.at[i] of x. */
TY_API ty_tensor *ty_permute(ty_tensor *x, ty_dims order);
/* Swaps two axes. */
TY_API ty_tensor *ty_transpose(ty_tensor *x, int axis0, int axis1);
/* Moves one axis, and keeps the order of the others. */
TY_API ty_tensor *ty_movedim(ty_tensor *x, int source, int destination);
/* Repeats axes of extent 1, and adds axes in front. An extent of -1 keeps the axis as it is. */
TY_API ty_tensor *ty_expand(ty_tensor *x, ty_dims shape);
/* ty_expand to the shape of `other`, which may be dynamic. */
TY_API ty_tensor *ty_expand_as(ty_tensor *x, ty_tensor *other);
/* The shape that two shapes broadcast to; and `count` tensors, each expanded to the shape that all broadcast to. */
TY_API TY_CHECKED ty_status ty_broadcast_shapes(ty_dims a, ty_dims b, ty_dims *result);
TY_API TY_CHECKED ty_status ty_broadcast_tensors(ty_tensor *const *tensors, size_t count, ty_tensor **out);
/* `count` grids from as many vectors, where grid i runs through vector i along axis i. With `xy`, the first two axes
 * change places. A tensor of rank 0 is a vector of one element. */
TY_API TY_CHECKED ty_status ty_meshgrid(ty_tensor *const *tensors, size_t count, bool xy, ty_tensor **out);

/* x[start:stop:step] along the axis, as in Python: negative positions count from the end, those beyond an end are
 * clamped to it, and the step may be negative. A stop of TY_END runs to whichever end the step leads to,
 * so (TY_END, TY_END, -1) reverses the axis. */
TY_API ty_tensor *ty_slice(ty_tensor *x, int axis, int64_t start, int64_t stop, int64_t step);
/* One position of the axis, which is dropped. */
TY_API ty_tensor *ty_select(ty_tensor *x, int axis, int64_t index);
/* `length` positions from `start` on, which must lie within the axis. */
TY_API ty_tensor *ty_narrow(ty_tensor *x, int axis, int64_t start, int64_t length);
/* The same for integer tensors of one element, neither negative. In a compiled function the view moves with them. */
TY_API ty_tensor *ty_narrow_at(ty_tensor *x, int axis, ty_tensor *start, ty_tensor *length);

/* Cuts the axis into parts of `size`, of which the last may be shorter. `count` must be their number. */
TY_API TY_CHECKED ty_status ty_split(ty_tensor *x, int64_t size, int axis, ty_tensor **out, size_t count);
/* Cuts it into `count` parts of the given sizes, which must add up to its extent. */
TY_API TY_CHECKED ty_status ty_split_with_sizes(ty_tensor *x, const int64_t *sizes, int axis, ty_tensor **out,
                                                size_t count);
/* Cuts it into `count` parts whose sizes differ by at most 1, the longer ones first. */
TY_API TY_CHECKED ty_status ty_tensor_split(ty_tensor *x, int axis, ty_tensor **out, size_t count);
/* ty_select at each position of the axis. `count` must be its extent. */
TY_API TY_CHECKED ty_status ty_unbind(ty_tensor *x, int axis, ty_tensor **out, size_t count);

/* The diagonal of two axes, as a new last axis; a positive offset is above the main one. */
TY_API ty_tensor *ty_diagonal(ty_tensor *x, int64_t offset, int axis0, int axis1);
/* Windows of `size` along the axis, `step` apart. The axis counts the windows, and a new last axis runs along each. */
TY_API ty_tensor *ty_unfold(ty_tensor *x, int axis, int64_t size, int64_t step);
/* Any view that lies within x's storage. The strides and the offset are in elements, the offset from the start of the
 * storage; ty_storage_offset gives x's own, or -1 on failure. */
TY_API ty_tensor *ty_as_strided(ty_tensor *x, ty_dims shape, ty_dims strides, int64_t offset);
TY_API int64_t ty_storage_offset(const ty_tensor *t);
/* A detached view of all of t's storage, row-major in the shape that it was made with. t must not be growable. */
TY_API ty_tensor *ty_storage(ty_tensor *t);
/* A number that two live tensors have in common just if they are views of one storage; 0 for an error tensor. */
TY_API uint64_t ty_storage_id(const ty_tensor *t);

/* The calls from here on give tensors with storage of their own. */

/* A copy, through which gradients flow. */
TY_API ty_tensor *ty_clone(ty_tensor *x);
/* A row-major copy; but a view of x if it is row-major already. */
TY_API ty_tensor *ty_contiguous(ty_tensor *x);
/* Reverses the order of the elements along the axes. */
TY_API ty_tensor *ty_flip(ty_tensor *x, ty_dims axes);
/* Moves the elements shifts.at[i] places along axes.at[i], wrapping around. With TY_ALL, one shift moves them in
 * row-major order. */
TY_API ty_tensor *ty_roll(ty_tensor *x, ty_dims shifts, ty_dims axes);
/* Turns the plane of two axes by k quarter turns, from the first axis towards the second. */
TY_API ty_tensor *ty_rot90(ty_tensor *x, int64_t k, int axis0, int axis1);
/* Tiles x counts.at[i] times along each axis. Extra counts add axes in front. */
TY_API ty_tensor *ty_repeat(ty_tensor *x, ty_dims counts);
/* Repeats each position of the axis `count` times in a row. */
TY_API ty_tensor *ty_repeat_interleave(ty_tensor *x, int64_t count, int axis);
/* The same with an integer count for each position. It evaluates their sum; in a trace they need a bound. */
TY_API ty_tensor *ty_repeat_interleave_by(ty_tensor *x, ty_tensor *counts, int axis);

/* `padding` is pairs of (before, after), from the last axis backwards as in PyTorch; a negative one crops. `value` is
 * for TY_PAD_CONSTANT: a tensor of rank 0, or NULL for zero. */
TY_API ty_tensor *ty_pad(ty_tensor *x, ty_dims padding, ty_pad_mode pad_mode, ty_tensor *value);

/* Joins tensors along an axis that they have, or along a new one. Their dtypes promote. */
TY_API ty_tensor *ty_cat(ty_tensor *const *tensors, size_t count, int axis);
TY_API ty_tensor *ty_stack(ty_tensor *const *tensors, size_t count, int axis);
/* ty_cat along axis 1, or along the only axis of vectors; along axis 0, where a vector is a row; and along axis 1,
 * where a vector is a column. */
TY_API ty_tensor *ty_hstack(ty_tensor *const *tensors, size_t count);
TY_API ty_tensor *ty_vstack(ty_tensor *const *tensors, size_t count);
TY_API ty_tensor *ty_column_stack(ty_tensor *const *tensors, size_t count);

/* Zeroes what is above, or below, a diagonal of the last two axes; a positive one is above the main one. */
TY_API ty_tensor *ty_tril(ty_tensor *x, int64_t diagonal);
TY_API ty_tensor *ty_triu(ty_tensor *x, int64_t diagonal);
/* Square matrices that have x's last axis on such a diagonal, and zeros elsewhere. */
TY_API ty_tensor *ty_diag_embed(ty_tensor *x, int64_t diagonal);
/* That for a vector; and for a matrix, a copy of the diagonal. */
TY_API ty_tensor *ty_diag(ty_tensor *x, int64_t diagonal);

TY_END_DECLS

#endif
