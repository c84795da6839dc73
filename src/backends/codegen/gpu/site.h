/* A stage as some threads see it: the positions on some axes are fixed, and the others are theirs to cover.
 *
 * Schedules choose by the axes' magnitudes and by which strides are 1. Those stay the same when a size turns from a
 * constant into a parameter, and so the order of every sum does too. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_SITE_H
#define TARRY_BACKENDS_CODEGEN_GPU_SITE_H

#include "backends/codegen/gpu/builder.h"
#include "schedule/kernel/analysis.h"

/* The axis along which most of some accesses are dense, and how many of their elements make the widest access. */
typedef struct grain {
    int axis, lanes;
    int element_bytes;
} grain;

/* Of the loads that are marked in `uses`, or all if it is NULL. Of equally good axes, the longest and then the last. */
grain grain_of_loads(const kernel_stage *stage, const bool *uses, axis_set among);
/* Of the stores, with lanes that suit the loads too. */
grain grain_of_stores(const kernel_stage *stage, axis_set among);

/* Of some axes numbered as one, row-major, only the `size` positions from `origin` are covered. */
typedef struct window {
    axis_set axes;
    ir_value origin;
    int size;
} window;

enum { WINDOW_OF_ROWS, WINDOW_OF_COLUMNS, WINDOW_COUNT };

typedef struct site {
    gpu_builder *builder;
    ir_function *f;
    const kernel_stage *stage;
    point point;
    axis_set free;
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
    axis_set axes;
    int fastest, padding;
} span;

/* Over those of the axes that are free. The fastest is the grain's axis if it is among them, and else the last. */
span span_along(const site *s, axis_set axes, grain g);
/* Whether the span can have vectors along its fastest axis, which takes padding. */
bool span_can_pad(const site *s, span over);
ir_value span_size(const site *s, span over);
int64_t span_volume(const site *s, span over);
/* Moves the point to the `lanes` positions from `index`, which is a multiple of them. Gives whether the first of them
 * exists; the point may be used only if it does. */
ir_value span_enter(const site *s, point *p, span over, ir_value index, int lanes);

#endif
