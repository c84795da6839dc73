/* Fetches memory while a contraction multiplies. Before a long stretch of arithmetic, the cache lines that come after
 * it are listed; the inner loop of microkernel.h then prefetches them. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_PREFETCH_LIST_H
#define TARRY_BACKENDS_CODEGEN_CPU_PREFETCH_LIST_H

#include "backends/codegen/cpu/lowering.h"

/* A zeroed one lists nothing, and costs nothing. */
/* This many entries of a list can be fetched, even if it is shorter. */
#define PREFETCH_SPARE 4

typedef struct prefetch_list {
    ir_value lines, count; /* the list, and a variable */
} prefetch_list;

/* Whether the root reads or writes memory that is too large to be found in the cache. */
bool prefetch_list_helps(const lowering *l, value_id root);
/* The lines that it lists for each position. */
double prefetch_list_density(const lowering *l, value_id root);
prefetch_list prefetch_list_start(lowering *l);
/* Lists such memory for the region's positions along the axes. The point has the other positions. */
void prefetch_list_add(const lowering *l, const prefetch_list *ahead, point p, const region *r, uint32_t axes,
                       value_id root);
/* Lists one of `shares` even parts of another list. */
void prefetch_list_add_share(ir_function *f, const prefetch_list *ahead, const prefetch_list *from, ir_value share,
                             ir_value shares);

#endif
