/* Loop fission for long chains of arithmetic. A CPU overlaps iterations only as far as its reorder buffer reaches, so a
 * long loop body runs at its latency. Cut before and after each transcendental, it becomes several short loops that run
 * at their throughput, with their constants in registers. They take turns on a run of positions, and hand values on in
 * buffers that stay in L1. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_FISSION_H
#define TARRY_BACKENDS_CODEGEN_CPU_FISSION_H

#include "backends/codegen/cpu/lowering.h"

#define FISSION_MAX_VALUES 8

/* Loop i stores the values ids[ends[i - 1]] to before ids[ends[i]]. The last loop, which computes the root from them,
 * is the caller's. */
typedef struct fission {
    int along, loop_count, ends[FISSION_MAX_VALUES];
    int64_t run; /* the positions that a buffer holds */
    value_id ids[FISSION_MAX_VALUES];
    view buffers[FISSION_MAX_VALUES];
} fission;

/* Gives whether there is anything to cut. */
bool fission_plan(fission *plan, const lowering *l, int along, value_id root);
/* Writes the loops over one run. The point then finds their values in the plan's buffers. */
void fission_run(fission *plan, const lowering *l, point *p, const region *run, value_id root);

#endif
