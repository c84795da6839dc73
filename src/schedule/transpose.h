/* Computing an expression over transients again, in another order. */
#ifndef TARRY_SCHEDULE_TRANSPOSE_H
#define TARRY_SCHEDULE_TRANSPOSE_H

#include "schedule/graph.h"

/* From (batch, rows, columns, inner) to (batch, columns, rows, inner). */
typedef struct transposition {
    sym batch, rows, columns;
} transposition;

/* The transpose of `root`, which shares no transient with it: the transposition goes down through elementwise ops and
 * transient dot products, and ends as views of what those read. `done` remembers the vertices that were transposed. */
vertex_id transpose_expression(graph *g, table *done, vertex_id root, transposition t, sym inner);

#endif
