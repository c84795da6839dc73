/* Rewrites of the graph, ahead of the scheduler's other passes. Each is a small named rule that leaves every value as
 * it is. They are here rather than in the composites so that a saved graph holds no backend's choices. */
#ifndef TARRY_SCHEDULE_REWRITE_H
#define TARRY_SCHEDULE_REWRITE_H

#include "schedule/plan.h"

/* Gives `g` itself if no rule applies, and otherwise fills and gives the empty graph `rewritten`, whose inputs,
 * outputs and slots are numbered as g's. NULL on failure. */
const graph *graph_rewrite(const graph *g, plan_options options, graph *rewritten);

#endif
