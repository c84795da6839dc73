/* A CPU overlaps the turns of a loop only as far as it can look ahead, so a long chain of arithmetic runs at its
 * latency. Cut around each transcendental, it becomes short loops that run at their throughput, with their constants in
 * registers. They take a run of positions in turn, and hand values on through the first cache. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_FISSION_H
#define TARRY_BACKENDS_CODEGEN_CPU_FISSION_H

#include "backends/codegen/cpu/analysis.h"

#define FISSION_POSITIONS 256
#define FISSION_MAX_VALUES 8

/* Loop i computes the values from ends[i - 1] to before ends[i]. The rest of the chain is left to the caller. */
typedef struct fission {
    int along, loop_count, ends[FISSION_MAX_VALUES];
    value_id ids[FISSION_MAX_VALUES];
    view memory[FISSION_MAX_VALUES];
} fission;

/* Gives whether there is anything to cut. */
bool fission_plan(fission *r, const analysis *s, const point *p, int along, value_id root);
/* Writes the loops for at most FISSION_POSITIONS along the axis. The point then finds their values in `r`. */
void fission_run(fission *r, const analysis *s, point *p, const region *run, value_id root);

#endif
