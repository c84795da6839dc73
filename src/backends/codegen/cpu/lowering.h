/* The state of lowering one kernel for a CPU, and the helpers that every kind of stage uses. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_LOWERING_H
#define TARRY_BACKENDS_CODEGEN_CPU_LOWERING_H

#include "backends/codegen/cpu/analysis.h"
#include "backends/codegen/cpu/lower.h"
#include "base/integers.h"

/* The positions from `begin` to before `end` on one axis; see band.h. */
typedef struct band {
    int axis; /* or NO_AXIS for all positions */
    ir_value begin, end;
} band;

typedef struct lowering {
    const kernel *kernel;
    const target *target;
    const order_tuning *order;
    const speed_tuning *speed;
    lowered *result;
    arena memory;
    table microkernels;

    ir_function *f; /* the phase that is being written */
    ir_value items; /* the phase's number of work items, once its parallel loop has begun */
    ir_value private_memory;
    int64_t private_used, sort_bytes;
    bool needs_fence; /* the phase makes non-temporal stores */

    const analysis *analysis; /* of the stage that is being lowered */
    band band;                /* that the stage keeps to */
    scratch_view *scratches;
    const view *carried; /* for a stage that sums over the rows: the totals that each tile's results are added to */
    /* In a kernel of rows, a bool: whether this is the item's first tile. Otherwise IR_NONE. */
    ir_value first_tile;
} lowering;

/* Ends the phase, if there is one, and begins another. Like lowering_point, it gives false when memory runs out. */
bool lowering_next_phase(lowering *l);
void lowering_end_phase(lowering *l);
/* The number of the microkernel with this key. *fresh is the function to write it in if it is new, or else NULL. */
int lowering_microkernel(lowering *l, const void *key, size_t key_bytes, ir_function **fresh);
/* Analyses a stage, as a whole. */
bool lowering_analyse(lowering *l, const kernel_stage *stage, analysis *s);
/* A point of the analysed stage. */
bool lowering_point(lowering *l, point *p);
static inline op lowering_reduction(const lowering *l) { return l->analysis->stage->values[l->analysis->fold].op; }
/* Whether the stage is alone in its kernel, and so shares out its own work among the threads. */
static inline bool lowering_is_parallel(const lowering *l) { return !l->first_tile; }
/* Opens a loop over `count` items, which is the phase's parallel one if that is still to come, and anchors the point
 * in it. There are no items if one of the `axes` has extent 0. */
ir_value lowering_items(lowering *l, point *p, ir_value count, axis_set axes);
/* The same over tiles of about `budget` positions, of which it gives the current one. */
region lowering_tiles(lowering *l, point *p, const region *r, const axis_list *axes, int64_t budget);
/* The lanes for a long chain of arithmetic: on a long axis, those of two vectors, which hide each other's latency. */
int lowering_paired_lanes(const lowering *l, int axis);
/* About how many bytes of an argument an access covers, over all of the kernel's rows; 0 for a scratch. */
int64_t lowering_footprint(const lowering *l, const kernel_access *access);
/* Whether the footprint is too large to be found in L2; and whether that of any load of the root is. */
static inline bool lowering_is_large(const lowering *l, const kernel_access *access) {
    return lowering_footprint(l, access) > l->target->l2_bytes;
}
bool lowering_reads_large(const lowering *l, value_id root);
/* Aligned memory of this worker's own. */
ir_value lowering_private(lowering *l, ty_dtype dtype, int64_t elements);

#endif
