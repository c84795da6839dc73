/* What lowering finds out about a stage before it writes any code.
 *
 * Results must not change when a size turns from a constant into a parameter. So whatever decides the order of a sum
 * uses `bound` and the facts below, and `size` serves only choices that leave every bit as it is. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_ANALYSIS_H
#define TARRY_BACKENDS_CODEGEN_CPU_ANALYSIS_H

#include "backends/codegen/cpu/tuning.h"
#include "backends/codegen/ir/region.h"
#include "schedule/kernel/analysis.h"

/* As a root: all that the stage stores, with the result of its reduction taken as given. */
#define STORES NO_VALUE

typedef struct analysis {
    const kernel *kernel;
    const kernel_stage *stage;
    const vector_costs *costs;
    bool rows_interleaved; /* in scratches, the elements of neighbouring rows are neighbours */
    const stride_sets *values;
    bool *marks;
    value_id fold; /* the reduction or scan, or NO_VALUE */
    axis_set outer, inner;
    int lanes;
    /* Within one tile of rows: the magnitude of each axis, and the best guess at its extent. */
    int64_t bound[KERNEL_MAX_AXES], size[KERNEL_MAX_AXES];
    int64_t whole_size[KERNEL_MAX_AXES]; /* over all rows */
} analysis;

/* Of the stage as a whole, with rows not interleaved. Gives false when memory runs out. */
bool analyse_stage(analysis *s, arena *a, const target *t, const vector_costs *costs, const kernel *k,
                   const kernel_stage *stage);
/* Of one tile of rows at a time. */
void analysis_narrow(analysis *s, int64_t tile_rows, bool interleaved);

stride_sets analysis_access(const analysis *s, const kernel_access *access);
/* Marks the values that go into the root, and no others. */
void analysis_mark(const analysis *s, value_id root);
/* The same, but not past the values that are given. */
void analysis_mark_until(const analysis *s, value_id root, const bool *given);

/* The root that the innermost loop computes: the operand of the reduction or scan, or else the STORES. */
static inline value_id analysis_inner_root(const analysis *s) {
    return s->fold == NO_VALUE ? STORES : s->stage->values[s->fold].operands[0];
}

static inline bool analysis_is_fixed(const analysis *s, int axis) {
    return s->stage->values[s->stage->axes[axis].extent].kind == VALUE_CONST;
}

/* The axes whose bound is over `bound`. */
axis_set analysis_axes_over(const analysis *s, int64_t bound);
/* Products over a set of axes. They saturate far below overflow. */
int64_t analysis_bound(const analysis *s, axis_set axes);
int64_t analysis_size(const analysis *s, axis_set axes);
int64_t analysis_whole_size(const analysis *s, axis_set axes);
/* The lanes of a vector along the axis. */
int analysis_lanes(const analysis *s, int axis);

/* Roughly the instructions that one vector of the root takes, if every access is contiguous. */
int64_t analysis_work(const analysis *s, value_id root);
/* The same with vectors along this axis. A load that is contiguous along one of `transposable` can be transposed. */
double analysis_vector_cost(const analysis *s, value_id root, int axis, axis_set transposable);
/* The same for each position, by magnitudes. */
double analysis_position_cost(const analysis *s, value_id root, int axis, axis_set transposable);
/* The axes, with the one that is cheapest to take vectors along last. */
axis_list analysis_order(const analysis *s, value_id root, axis_set axes);

#endif
