/* A reduction's partial results, in memory. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_PARTIALS_H
#define TARRY_BACKENDS_CODEGEN_CPU_PARTIALS_H

#include "backends/codegen/cpu/lowering.h"

/* The positions have no base unless the reduction is an ARGMAX or an ARGMIN. */
typedef struct partials {
    view values, positions;
} partials;

/* Laid out densely over the region's outer axes, at these addresses. */
partials partials_at(ir_function *f, ir_value values, ir_value positions, const region *r, const axis_list *outer);
/* For the region's outer axes, in private memory that holds `capacity` results. */
partials partials_private(lowering *l, const region *r, const axis_list *outer, int64_t capacity);
partial partials_load(const point *p, const partials *from);
void partials_store(const point *p, const partials *into, partial x);
/* Takes the partials as the finished reduction, and runs the epilogue; or adds them to the lowering's `carried`. */
void partials_finish(const lowering *l, point p, const region *r, const partials *results, bool prefetches_rows);

#endif
