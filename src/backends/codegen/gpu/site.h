/* A stage as some threads see it: the positions on some axes are fixed, and the others are theirs to cover.
 *
 * Schedules choose by the axes' magnitudes and by which strides are 1. Those stay the same when a size turns from a
 * constant into a parameter, and so the order of every sum does too. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_SITE_H
#define TARRY_BACKENDS_CODEGEN_GPU_SITE_H

#include "backends/codegen/cpu/analysis.h"
#include "backends/codegen/gpu/builder.h"

/* Bit i stands for axis i. */
typedef uint32_t axis_mask;

static inline int last_axis(axis_mask axes) { return axes ? 31 - __builtin_clz(axes) : NO_AXIS; }
static inline axis_mask outer_axes(const kernel_stage *stage) { return axes_below(stage->outer_count); }
static inline axis_mask inner_axes(const kernel_stage *stage) {
    return axes_below(stage->axis_count) & ~outer_axes(stage);
}

/* The product of the axes' magnitudes, or 2^60 if it is more. */
int64_t stage_volume(const kernel_stage *stage, axis_mask axes);
/* The stage's reduction or scan, or NO_VALUE. */
value_id stage_reduction(const kernel_stage *stage);
/* Sets uses[v] for the value and for all that it is computed from. */
void stage_mark_uses(const kernel_stage *stage, value_id id, bool *uses);
/* Whether the access moves to the next element with each step along the axis. */
bool access_is_dense(const kernel_stage *stage, const kernel_access *access, int axis);

/* The axis along which most of some accesses are dense, and how many of their elements make the widest access. */
typedef struct grain {
    int axis, lanes;
    int element_bytes;
} grain;

/* Of the loads that are marked in `uses`, or all if it is NULL. Of equally good axes, the longest and then the last. */
grain grain_of_loads(const kernel_stage *stage, const bool *uses, axis_mask among);
/* Of the stores, with lanes that suit the loads too. */
grain grain_of_stores(const kernel_stage *stage, axis_mask among);

/* Of some axes numbered as one, row-major, only the `size` positions from `origin` are covered. */
typedef struct window {
    axis_mask axes;
    ir_value origin;
    int size;
} window;

enum { WINDOW_OF_ROWS, WINDOW_OF_COLUMNS, WINDOW_COUNT };

typedef struct site {
    gpu_builder *builder;
    ir_function *f;
    const kernel_stage *stage;
    point point;
    axis_mask free;
    ir_value extents[KERNEL_MAX_AXES];
    window windows[WINDOW_COUNT]; /* a span has all of a window's axes and no others, or none of them */
    ir_value present; /* whether the fixed positions exist; threads without any still come to each barrier */
} site;

/* With every axis free. */
bool site_start(site *s, gpu_builder *b, const kernel_stage *stage);
void site_fix(site *s, int axis, ir_value position);
/* A new array for stage_mark_uses, with the value's uses marked. NULL when memory runs out. */
bool *site_uses(const site *s, value_id id);

/* Some free axes, numbered as one. The fastest is padded to a whole number of vectors, so none straddles two rows. */
typedef struct span {
    axis_mask axes;
    int fastest, padding;
} span;

/* Over those of the axes that are free. The fastest is the grain's axis if it is among them, and else the last. */
span span_along(const site *s, axis_mask axes, grain g);
/* Whether the span can have vectors along its fastest axis, which takes padding. */
bool span_can_pad(const site *s, span over);
ir_value span_size(const site *s, span over);
int64_t span_volume(const site *s, span over);
/* Moves the point to the `lanes` positions from `index`, which is a multiple of them. Gives whether the first of them
 * exists; the point may be used only if it does. */
ir_value span_enter(const site *s, point *p, span over, ir_value index, int lanes);

#endif
