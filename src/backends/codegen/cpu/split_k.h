/* The splitting of a long reduction over two phases. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_SPLIT_K_H
#define TARRY_BACKENDS_CODEGEN_CPU_SPLIT_K_H

#include "backends/codegen/cpu/partials.h"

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
