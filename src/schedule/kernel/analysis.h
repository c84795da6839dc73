/* The analysis of a stage, which the scheduler and every code generator share: uses, strides, volumes, the reduction
 * and its contraction. It depends on the values alone, and not on whether a size is a CONST or a PARAMETER. */
#ifndef TARRY_SCHEDULE_KERNEL_ANALYSIS_H
#define TARRY_SCHEDULE_KERNEL_ANALYSIS_H

#include "schedule/kernel/kernel.h"

/* Volumes saturate here. */
#define MOST_VOLUME ((int64_t)1 << 60)

/* Derives the stage's `strides`, `reduction` and `contraction`. Gives false when memory runs out. */
bool stage_describe(kernel_stage *stage, int row_axes, arena *a);

/* The axes that the stage reduces or scans, and those of its results. If it `sums_rows`, the last row axis is among the
 * former. */
axis_set stage_reduced_axes(const kernel_stage *stage, int row_axes);
axis_set stage_kept_axes(const kernel_stage *stage, int row_axes);
/* The dtype in which the reduction or scan holds its partial results. A scan of floats keeps f64, since unlike a
 * reduction it cannot add in blocks, and its error would grow with its length. */
ty_dtype stage_accumulator(const kernel_stage *stage);

/* The product of extents[i] over the axes. An extent of 0 counts as 1. */
int64_t axes_volume(const int64_t *extents, axis_set axes);
/* The same for the magnitudes of the stage's axes. */
int64_t stage_volume(const kernel_stage *stage, axis_set axes);

/* The strides of a + b. */
stride_sets strides_of_sum(stride_sets a, stride_sets b);
/* The strides of an address. For a scratch they are those within one row: how rows lie is the backend's choice. */
stride_sets access_strides(const kernel_stage *stage, const kernel_access *access);
/* Whether each step along the axis moves the access to the next element. */
bool access_is_dense(const kernel_stage *stage, const kernel_access *access, int axis);

/* Each of these sets marks[id] for some values, and clears none. The first two mark only direct operands. */
void access_mark_operands(const kernel_access *access, bool *marks);
void value_mark_operands(const kernel_value *v, bool *marks);
/* The values and the addresses that the stage stores. */
void stage_mark_stores(const kernel_stage *stage, bool *marks);
/* All that the marked values are computed from, going back no further than the reduction's result and the values that
 * are `given`, which may be NULL. */
void stage_mark_uses(const kernel_stage *stage, bool *marks, const bool *given);

#endif
