/* Elementwise loops: map stages, epilogues and the packing of a contraction's factors. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_MAP_H
#define TARRY_BACKENDS_CODEGEN_CPU_MAP_H

#include "backends/codegen/cpu/lowering.h"

/* What happens at each position: the root's value goes into the view, or if the root is STORES the stage stores. */
typedef struct map_task {
    value_id root;
    const view *into;
    axis_set end_to_end;   /* the view's axes that have no padding between their positions */
    bool prefetches_rows;  /* see prefetch.h */
    ir_value non_temporal; /* whether the stage's stores go past the caches; IR_NONE for never */
} map_task;

/* Loops over the region along the axes, with vectors along the last. The point has the other positions. */
void map_region(const lowering *l, point p, const region *r, const axis_list *axes, map_task task);
void lower_map(lowering *l, point *p, const region *r);

#endif
