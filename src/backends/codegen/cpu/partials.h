/* A reduction's results so far, in memory, and the splitting of a long reduction over two phases. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_PARTIALS_H
#define TARRY_BACKENDS_CODEGEN_CPU_PARTIALS_H

#include "backends/codegen/cpu/lowering.h"

/* The positions have no base unless the reduction gives them. */
typedef struct partials {
    view values, positions;
} partials;

/* For the region's outer axes, in private memory that holds `capacity` results. */
partials partials_private(lowering *l, const region *r, const axis_list *outer, int64_t capacity);
partial partials_load(const point *p, const partials *from);
void partials_store(const point *p, const partials *into, partial x);
/* Takes the partials as the finished reduction, and makes the stage's stores. */
void partials_finish(const lowering *l, point p, const region *r, const partials *results);

/* How a reduction with few results is shared out: each part of the inner axes is reduced by items of its own, and a
 * second phase combines the parts in order. They follow from the extents alone. */
typedef struct split {
    int64_t most_parts; /* 1 if there is no split */
    int64_t least_part; /* in positions */
    axis_list outer, inner;
} split;

tiling split_parts(ir_function *f, const split *s, const region *whole);
/* Where the results of a part go. */
partials split_results(lowering *l, const split *s, const region *whole, ir_value part);
/* Writes the second phase. */
void split_combine(lowering *l, const split *s);

#endif
