/* Fetches memory while a contraction multiplies. Before a long stretch of arithmetic, the cache lines that come after
 * it are listed; the inner loop of tile.h then prefetches them. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_LOOKAHEAD_H
#define TARRY_BACKENDS_CODEGEN_CPU_LOOKAHEAD_H

#include "backends/codegen/cpu/lowering.h"

/* A zeroed one lists nothing, and costs nothing. */
/* This many entries of a list can be fetched, even if it is shorter. */
#define LOOKAHEAD_SPARE 4

typedef struct lookahead {
    ir_value lines, count; /* the list, and a variable */
} lookahead;

/* Whether the root reads or writes memory that is too large to be found in the cache. */
bool lookahead_helps(const lowering *l, value_id root);
/* The lines that it lists for each position. */
double lookahead_density(const lowering *l, value_id root);
lookahead lookahead_start(lowering *l);
/* Lists such memory for the region's positions along the axes. The point has the other positions. */
void lookahead_add(const lowering *l, const lookahead *ahead, point p, const region *r, uint32_t axes, value_id root);
/* Lists one of `shares` even parts of another list. */
void lookahead_add_share(ir_function *f, const lookahead *ahead, const lookahead *from, ir_value share,
                         ir_value shares);

#endif
