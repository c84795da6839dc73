/* A CPU overlaps the turns of a loop only as far as it can look ahead, so a long chain of arithmetic runs at its
 * latency. Cut around each transcendental, it becomes short loops that run at their throughput, with their constants in
 * registers. They take a run of positions in turn, and hand values on through the first cache. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_RELAY_H
#define TARRY_BACKENDS_CODEGEN_CPU_RELAY_H

#include "backends/codegen/cpu/survey.h"

#define RELAY_POSITIONS 256
#define RELAY_MAX_VALUES 8

/* Loop i computes the values from ends[i - 1] to before ends[i]. The rest of the chain is left to the caller. */
typedef struct relay {
    int along, loop_count, ends[RELAY_MAX_VALUES];
    value_id ids[RELAY_MAX_VALUES];
    view memory[RELAY_MAX_VALUES];
} relay;

/* Gives whether there is anything to cut. */
bool relay_plan(relay *r, const survey *s, const point *p, int along, value_id root);
/* Writes the loops for at most RELAY_POSITIONS along the axis. The point then finds their values in `r`. */
void relay_run(relay *r, const survey *s, point *p, const region *run, value_id root);

#endif
