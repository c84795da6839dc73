/* Shapes, axes and strided layouts, over symbolic integers. Checks record an error and give false. */
#ifndef TARRY_LAZY_SHAPE_H
#define TARRY_LAZY_SHAPE_H

#include "lazy/assume.h"

/* Bit i stands for axis i. */
typedef uint32_t axis_set;

/* For messages alone: `shape_name(&shape).text` is "(2, 3)", or "?" if memory has run out. It lasts to the end of the
 * statement. A size with a hint shows as that, so a message reads as it would for fixed shapes. */
typedef struct shape_label {
    char text[400];
} shape_label;
shape_label shape_name(const ty_dims *shape);
shape_label extent_name(sym extent);

/* For a shape that a user wrote: its rank, its signs and its number of elements. */
bool shape_check(const ty_dims *shape);
/* The same, where an extent may be a sym that is not negative. */
bool shape_check_symbolic(const ty_dims *shape);
sym shape_count(const ty_dims *shape);
/* Whether they are spelt alike; and whether they are equal, as assume_equal has it. */
bool shape_equal(const ty_dims *a, const ty_dims *b);
bool shape_assume_equal(const ty_dims *a, const ty_dims *b);
/* Whether an extent is 1, and so is repeated where it meets `other`. Otherwise the two must be equal. */
static inline bool extent_stretches(sym extent, sym other) {
    if (sym_is_constant(extent)) return extent == 1;
    return size_hint(extent) == 1 && size_hint(other) != 1 && assume_equal(extent, 1);
}
/* The extent that two broadcast to. If there is none, gives false and records no error. */
bool extent_broadcast(sym a, sym b, sym *result);
bool shape_is_static(const ty_dims *shape);
bool shape_broadcast(const ty_dims *a, const ty_dims *b, ty_dims *result);
/* Inserts an extent before `axis`, which fails past TY_MAX_RANK; and removes one. */
bool shape_insert(ty_dims *shape, int axis, sym extent);
void shape_remove(ty_dims *shape, int axis);

/* Resolves a user's axis, which may be negative. As in PyTorch, rank 0 accepts 0 and -1, and gives 0. */
bool axis_resolve(int64_t axis, int rank, int *result);
/* The same for a list, which may be TY_ALL and may not repeat an axis. Rank 0 gives the empty set. */
bool axes_resolve(const ty_dims *axes, int rank, axis_set *result);

/* Where a view's elements are among the row-major elements of what it views: offset + sum of index * stride. */
typedef struct layout {
    ty_dims shape;
    sym strides[TY_MAX_RANK];
    sym offset;
} layout;

/* Whether a > b, for strides that are not negative. A dynamic extent may be 0, so this compares their bounds. */
bool stride_is_outer(sym a, sym b);

layout layout_dense(const ty_dims *shape);
/* Whether the elements follow each other in row-major order, from any offset. */
bool layout_is_contiguous(const layout *l);
/* Whether it is all of `count` elements, in their order. */
bool layout_is_whole(const layout *l, sym count);
/* Whether two positions may name one element. False is a proof. */
bool layout_may_overlap(const layout *l);
/* The lowest and the highest element that a non-empty layout names. */
void layout_span(const layout *l, sym *first, sym *last);
/* The same elements in the same order, on the fewest axes. */
layout layout_coalesced(const layout *l);

/* Steps `position` through a constant layout in row-major order, moving its offset along. False past the end. */
bool layout_advance(layout *l, int64_t *position);

/* These take resolved axes and ranges that are in bounds. Axis i of the result is axis order[i]. */
void layout_permute(layout *l, const int *order);
void layout_slice(layout *l, int axis, sym start, sym count, int64_t step);
bool layout_insert_axis(layout *l, int axis, sym extent, sym stride);
void layout_remove_axis(layout *l, int axis);
/* Broadcasts, as NumPy does. */
bool layout_expand(layout *l, const ty_dims *shape);
/* To a shape of as many elements. If the strides do not allow it, gives false and records no error. */
bool layout_reshape(layout *l, const ty_dims *shape);
/* The same, but it succeeds whenever it would on the hints, and records what it had to assume. */
bool layout_reshape_assuming(layout *l, const ty_dims *shape);
/* Each replaces every size by size_specialise of it. If one has no hint, they give false and record no error. */
bool shape_specialise(ty_dims *shape);
bool layout_specialise(layout *l);

#endif
