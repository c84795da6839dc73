/* A list of cache lines, which is made at run time before a long stretch of arithmetic. The microkernel's inner loop
 * then prefetches them. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_PREFETCH_LIST_H
#define TARRY_BACKENDS_CODEGEN_CPU_PREFETCH_LIST_H

#include "backends/codegen/cpu/lowering.h"

/* Entries are written this many at a time, as one vector. So many can be read even from a list that is shorter. */
#define PREFETCH_GROUP 4

typedef struct prefetch_list {
    ir_value lines, count; /* a pointer to the addresses, and a variable */
} prefetch_list;

/* The lines that prefetch_list_add lists for each position; 0 if the root has no access that it would list. */
double prefetch_list_density(const lowering *l, value_id root);
prefetch_list prefetch_list_start(lowering *l);
/* Lists the root's large, contiguous accesses, for the region's positions along the axes. The point has the others. */
void prefetch_list_add(const lowering *l, const prefetch_list *list, point p, const region *r, axis_set axes,
                       value_id root);
/* Lists `bytes` from an address that begins a line. */
void prefetch_list_add_run(const lowering *l, const prefetch_list *list, ir_value address, ir_value bytes);
/* Lists one of `shares` even parts of another list. */
void prefetch_list_add_share(const lowering *l, const prefetch_list *list, const prefetch_list *from, ir_value share,
                             ir_value shares);

#endif
