/* A stage as some threads see it: the positions on some axes are fixed, and the others are theirs to cover.
 *
 * Schedules choose by the axes' magnitudes and by which strides are 1. Those stay the same when a size turns from a
 * constant into a parameter, and so the order of every sum does too. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_THREAD_VIEW_H
#define TARRY_BACKENDS_CODEGEN_GPU_THREAD_VIEW_H

#include "backends/codegen/gpu/thread_group.h"
#include "schedule/kernel/analysis.h"

/* The axis along which most of some accesses are dense, and how many of their elements make the widest access. */
typedef struct vector_axis {
    int axis, lanes;
    int element_bytes;
} vector_axis;

#define NO_VECTORS ((vector_axis){NO_AXIS, 1, 1})

/* Of the loads that are marked in `uses`, or all if it is NULL. Of equally good axes, the longest and then the last. */
vector_axis vector_axis_of_loads(const kernel_stage *stage, const bool *uses, axis_set among);
/* Of the stores, with lanes that suit the loads too. */
vector_axis vector_axis_of_stores(const kernel_stage *stage, axis_set among);

/* Of some axes numbered as one, row-major, only the `size` positions from `origin` are covered. */
typedef struct axis_window {
    axis_set axes;
    ir_value origin;
    int size;
} axis_window;

enum { WINDOW_OF_ROWS, WINDOW_OF_COLUMNS, WINDOW_COUNT };

typedef struct thread_view {
    gpu_builder *builder;
    ir_function *f;
    const kernel_stage *stage;
    point point;
    axis_set free;
    ir_value extents[KERNEL_MAX_AXES];
    axis_window windows[WINDOW_COUNT]; /* a span has all of a window's axes and no others, or none of them */
    ir_value present; /* whether the fixed positions exist; threads without any still come to each barrier */
} thread_view;

/* With every axis free. */
bool thread_view_start(thread_view *tv, gpu_builder *b, const kernel_stage *stage);
/* Begins a pass for one stage, with the kernel's scratches laid out for all rows at the start of the workspace. */
bool gpu_begin_stage(gpu_builder *b, thread_view *tv, const kernel_stage *stage, const char *schedule, int threads);
void thread_view_fix(thread_view *tv, int axis, ir_value position);
/* A new array for stage_mark_uses, with the value's uses marked. NULL when memory runs out. */
bool *thread_view_uses(const thread_view *tv, value_id id);

/* Some free axes, numbered as one. The fastest is padded to a whole number of vectors, so none straddles two rows. */
typedef struct flat_axes {
    axis_set axes;
    int fastest, padding;
} flat_axes;

/* Over those of the axes that are free. The fastest is the grain's axis if it is among them, and else the last. */
flat_axes flatten_axes(const thread_view *tv, axis_set axes, vector_axis along);
/* Whether the span can have vectors along its fastest axis, which takes padding. */
bool flat_can_pad(const thread_view *tv, flat_axes over);
ir_value flat_size(const thread_view *tv, flat_axes over);
int64_t flat_volume(const thread_view *tv, flat_axes over);
/* Moves the point to the `lanes` positions from `index`, which is a multiple of them. Gives whether the first of them
 * exists; the point may be used only if it does. */
ir_value flat_enter(const thread_view *tv, point *p, flat_axes over, ir_value index, int lanes);

#endif
