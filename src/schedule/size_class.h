/* The scheduler and the code generators choose by the bounds of sizes, so a plan for "at most 1024 rows" is a poor one
 * for a single row. A graph with dynamic axes therefore has a plan for each of a few classes of their extents.
 *
 * A class is a box: a range of extents for each axis. The classes follow from the graph alone, and a call belongs to
 * the first that contains it. So its bits depend on nothing that ran before, and are the same in an export. */
#ifndef TARRY_SCHEDULE_SIZE_CLASS_H
#define TARRY_SCHEDULE_SIZE_CLASS_H

#include "schedule/narrow.h"

/* The top of a range that leaves an axis its own bound. */
#define ANY_EXTENT SYM_LIMIT

typedef struct size_class {
    const extent_range *axes; /* by slot; NULL in the last class, which is the graph as it is and contains every call */
    int64_t floor;            /* it is not needed until some extent exceeds this */
} size_class;

typedef struct size_classes {
    int32_t axis_count;
    LIST(size_class) list; /* narrowest first */
} size_classes;

/* The graph's first `axis_count` slots are its axes. The classes lie in the arena. */
bool size_classes_find(arena *a, const graph *g, int32_t axis_count, size_classes *classes);
size_t size_class_of(const size_classes *classes, const int64_t *extents);
/* The graph for one class: `g` itself, or `narrowed`, which starts zeroed and is to be freed. NULL on failure. */
const graph *size_class_graph(const size_classes *classes, size_t number, const graph *g, graph *narrowed);

#endif
