/* The splitting of a long reduction over two phases. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_SPLIT_K_H
#define TARRY_BACKENDS_CODEGEN_CPU_SPLIT_K_H

#include "backends/codegen/cpu/partials.h"

/* How a reduction with few results is shared out: each part of the inner axes is reduced by items of its own, and a
 * second phase combines the parts in order. They follow from the extents alone. */
typedef struct split_k {
    int64_t max_splits; /* 1 if there is no split */
    int64_t min_terms;  /* in positions */
    axis_list outer, inner;
} split_k;

tiling split_k_tiling(ir_function *f, const split_k *s, const region *whole);
/* Where the results of a part go. */
partials split_k_results(lowering *l, const split_k *s, const region *whole, ir_value part);
/* Writes the second phase. */
void split_k_combine(lowering *l, const split_k *s);

#endif
