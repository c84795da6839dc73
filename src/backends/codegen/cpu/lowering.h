/* What the parts of the CPU lowering share. Each kind of stage is lowered by one function, which does a region of the
 * stage's outer axes: all of them, in parallel, if the stage is alone in its kernel, and else one tile of rows. */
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
    ir_value items; /* its count of them, once its parallel loop has begun */
    ir_value private_memory;
    int64_t private_used, sort_bytes;
    bool needs_fence;

    const analysis *analysis; /* of the stage that is being lowered */
    band band;                /* that the stage keeps to */
    scratch_view *scratches;
    const view *carried; /* if set, the stage's results are only one tile's, and are added to this */
    /* In a kernel of several stages: whether this is the item's first tile. Its tiles differ in the last row axis only.
     */
    ir_value first_tile;
} lowering;

/* Ends the phase, if there is one, and begins another. Like lowering_point, it gives false when memory runs out. */
bool lowering_next_phase(lowering *l);
void lowering_end_phase(lowering *l);
/* The number of the microkernel with this key. If it is new, *fresh is the function to write it in, and otherwise NULL.
 */
int lowering_microkernel(lowering *l, const void *key, size_t key_bytes, ir_function **fresh);
/* Analyses a stage, as a whole. */
bool lowering_analyse(lowering *l, const kernel_stage *stage, analysis *s);
/* A point of the analysed stage. */
bool lowering_point(lowering *l, point *p);
static inline op lowering_reduction(const lowering *l) { return l->analysis->stage->values[l->analysis->fold].op; }
/* Whether the stage has the phase to itself. */
static inline bool lowering_is_parallel(const lowering *l) { return !l->first_tile; }
/* Opens a loop over `count` items, which is the phase's parallel one if that is still to come, and anchors the point
 * in it. There are no items if one of the `axes` has extent 0. */
ir_value lowering_items(lowering *l, point *p, ir_value count, axis_set axes);
/* The same over tiles of about `budget` positions, of which it gives the current one. */
region lowering_tiles(lowering *l, point *p, const region *r, const axis_list *axes, int64_t budget);
/* The lanes for a long chain of arithmetic: if the axis is long, those of two vectors, which hide each other's latency.
 */
int lowering_paired_lanes(const lowering *l, int axis);
/* About how much of an argument an access covers, over all of the kernel's rows; 0 for a scratch. */
int64_t lowering_footprint(const lowering *l, const kernel_access *access);
/* Whether that is too much to be found in a core's own caches. */
static inline bool lowering_is_large(const lowering *l, const kernel_access *access) {
    return lowering_footprint(l, access) > l->target->l2_bytes;
}
bool lowering_reads_large(const lowering *l, value_id root);
/* Aligned memory of this worker's own. */
ir_value lowering_private(lowering *l, ty_dtype dtype, int64_t elements);

#endif
