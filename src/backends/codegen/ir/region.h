/* Boxes of a stage's positions: cutting them into tiles and looping over them. All sizes are IR values, so a tiling is
 * the same function of the extents whether they are constants or parameters. */
#ifndef TARRY_BACKENDS_CODEGEN_IR_REGION_H
#define TARRY_BACKENDS_CODEGEN_IR_REGION_H

#include "backends/codegen/ir/point.h"

/* An order of axes, slowest first. */
typedef struct axis_list {
    int count;
    int at[KERNEL_MAX_AXES];
} axis_list;

static inline int axes_last(const axis_list *axes) { return axes->count > 0 ? axes->at[axes->count - 1] : NO_AXIS; }
/* The axes of the set in their own order, but for `last`, if it is among them. */
axis_list axes_ending_with(axis_set set, int last);
static inline axis_list axes_in(axis_set set) { return axes_ending_with(set, NO_AXIS); }
axis_set axes_set(const axis_list *axes);

/* For notes, as a kernel prints them: "[i0 i2]". */
typedef struct axes_text {
    char text[4 * KERNEL_MAX_AXES + 2];
} axes_text;
axes_text axes_name(const axis_list *axes);

/* A region is never empty. An extent of 0 counts as 1, and region_filled tells the two apart. */
typedef struct region {
    ir_value first[KERNEL_MAX_AXES], count[KERNEL_MAX_AXES];
} region;

region region_whole(const point *p);
/* Whether none of these axes has extent 0. */
ir_value region_filled(const point *p, axis_set axes);
ir_value region_volume(ir_function *f, const region *r, const axis_list *axes);
/* max(count, 1) for a count that is positive wherever it is used, so that its range says so and keeps its alignment. */
ir_value region_positive(ir_function *f, ir_value count);
/* Lays the region out densely along the axes, with `unit` elements between neighbours. Its first position comes to lie
 * at the view's base as it was. */
void region_lay_out(ir_function *f, const region *r, const axis_list *axes, ir_value unit, view *v);

/* Opens a loop for each axis, and sets the point's positions. */
void region_enter(point *p, const region *r, const axis_list *axes);
void region_leave(const point *p, const axis_list *axes);

/* Tiles are numbered with the axis that was cut first changing fastest. An axis that is not cut stays whole. */
typedef struct tiling {
    axis_list axes;
    ir_value size[KERNEL_MAX_AXES], tiles[KERNEL_MAX_AXES];
    ir_value count;
    int64_t dealt; /* for tiling_deal: its `multiple`, and otherwise 0 */
} tiling;

tiling tiling_start(ir_function *f);
/* Cuts the axes into even tiles of at most `budget` positions. Along the last axis they begin at multiples of
 * `multiple`, which divides the budget. */
void tiling_fit(ir_function *f, tiling *t, const region *r, const axis_list *axes, int64_t budget, int64_t multiple);
void tiling_fit_value(ir_function *f, tiling *t, const region *r, const axis_list *axes, ir_value budget,
                      int64_t multiple);
/* Cuts one axis into `parts` tiles, or fewer if it is short, that differ by at most `multiple` positions: 100 positions
 * in 3 parts, by multiples of 8, are 32, 32 and 36. The caller sees to it that none has more than `most`. */
tiling tiling_deal(ir_function *f, const region *r, int axis, ir_value parts, int64_t most, int64_t multiple);
/* Cuts the axes, the slowest first, into at most `parts` tiles. */
void tiling_split(ir_function *f, tiling *t, const region *r, const axis_list *axes, ir_value parts);
region tiling_tile(ir_function *f, const tiling *t, const region *r, ir_value index);
/* Gives *index % radix and leaves *index / radix, for an index that is not negative. */
ir_value index_digit(ir_function *f, ir_value *index, ir_value radix);

/* A vectorised loop along one axis. `for (sweep s = sweep_start(...); sweep_next(&s);) body` writes the body twice: in
 * a main loop over groups of `unroll` whole vectors, and in a remainder loop over single vectors that may be partial. A
 * loop that is known to be empty is left out. The point is at the group's first vector. */
typedef struct sweep {
    point *p;
    int axis, lanes, unroll, part;
    ir_value first, count, position;
    int vectors; /* in the body that is being written */
} sweep;

/* With NO_AXIS, the body is written once, for a single point. */
sweep sweep_start(point *p, const region *r, int axis, int lanes, int unroll);
bool sweep_next(sweep *s);

#endif
