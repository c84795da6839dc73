/* Specialises a graph to ranges of its dynamic axes. An axis of one extent becomes that constant, and any other a
 * symbol with a tighter bound. The slots, inputs and outputs stay as they are. */
#ifndef TARRY_SCHEDULE_NARROW_H
#define TARRY_SCHEDULE_NARROW_H

#include "schedule/graph.h"

typedef struct extent_range {
    int64_t low, high;
} extent_range;

typedef struct narrowing {
    const extent_range *axes; /* by slot */
    int32_t axis_count;
    table known; /* from sizes to narrowed ones */
    bool failed;
} narrowing;

sym narrow_size(narrowing *n, sym size);
/* Fills a zeroed graph, which is to be freed even on failure. */
bool narrow_graph(narrowing *n, const graph *g, graph *narrowed);
static inline void narrowing_free(narrowing *n) { table_free(&n->known); }

#endif
