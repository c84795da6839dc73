/* A stage as some threads see it: their positions on some axes are fixed, and they cover the free axes between them.
 *
 * Schedules choose by the axes' magnitudes and by which strides are 1. Those stay the same when a size turns from a
 * constant into a parameter, and so the order of every sum does too. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_THREAD_VIEW_H
#define TARRY_BACKENDS_CODEGEN_GPU_THREAD_VIEW_H

#include "backends/codegen/gpu/thread_group.h"
#include "schedule/kernel/analysis.h"

/* The axis along which most of some accesses have stride 1, and the lanes that make a 16-byte access along it. Loads
 * and stores coalesce when neighbouring threads, and a thread's lanes, follow this axis. */
typedef struct vector_axis {
    int axis, lanes;
    int element_bytes;
} vector_axis;

#define NO_VECTORS ((vector_axis){NO_AXIS, 1, 1})

/* For the loads that are marked in `uses`, or all if it is NULL. Ties go to the longest axis, and then to the last. */
vector_axis vector_axis_of_loads(const gpu_order *order, const kernel_stage *stage, const bool *uses, axis_set among);
/* For the stores, with no more lanes than suit the loads too. */
vector_axis vector_axis_of_stores(const gpu_order *order, const kernel_stage *stage, axis_set among);

/* The most positions that the axes can have. It is exact for constant sizes, so no order of a sum may depend on it. */
double most_positions(const kernel_stage *stage, axis_set axes);

typedef struct thread_view {
    gpu_builder *builder;
    ir_function *f;
    const kernel_stage *stage;
    point point;
    axis_set free;
    ir_value extents[KERNEL_MAX_AXES];
    ir_value present; /* whether the fixed positions are in range. If not, the thread still comes to each barrier. */
} thread_view;

/* With every axis free. */
bool thread_view_start(thread_view *tv, gpu_builder *b, const kernel_stage *stage);
/* Begins a pass that has one stage to itself, and a view of that stage. The kernel's scratches lie at the start of the
 * workspace, for all rows. */
bool gpu_begin_stage(gpu_builder *b, thread_view *tv, const kernel_stage *stage, const char *schedule, int threads);
void thread_view_fix(thread_view *tv, int axis, ir_value position);
/* Loads the stage's single elements now, into a point that is about to enter a loop. What is computed from those alone,
 * such as the powers in Adam's corrections, then leaves the loop too. */
void point_load_scalars(point *p);
/* A new array in which the value and all that it is computed from are marked. NULL when memory runs out. */
bool *thread_view_uses(const thread_view *tv, value_id id);

/* Some free axes under one flat index, in which `fastest` changes fastest. Its extent is rounded up to a multiple of
 * `padding`, so that no vector of that many lanes crosses from one of its rows into the next. */
typedef struct flat_axes {
    axis_set axes;
    int fastest, padding;
} flat_axes;

/* Flattens those of the axes that are free. The fastest is the vector axis if that is among them, and else the last. */
flat_axes flatten_axes(const thread_view *tv, axis_set axes, vector_axis along);
/* The number of flat indices, padding included; and the magnitude of that, without the padding. */
ir_value flat_size(const thread_view *tv, flat_axes over);
int64_t flat_volume(const thread_view *tv, flat_axes over);
/* Moves the point to the `lanes` positions from `index`, which is a multiple of `lanes`. Gives whether the first of
 * them is in range; the point may be used only if it is. */
ir_value flat_enter(const thread_view *tv, point *p, flat_axes over, ir_value index, int lanes);
/* The value at the point, cast to the dtype; but 0 where the point does not exist, and in its inactive lanes. */
ir_value value_or_zeros(const point *p, value_id id, ty_dtype dtype, ir_value exists);

#endif
