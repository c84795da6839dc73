/* Split-K: how a reduction with few results is shared among threads. K is cut into splits, each of which is reduced by
 * work items of its own into the shared workspace. A second phase combines the splits in order and runs the epilogue.
 * The splits follow from the extents alone, so the bits do not depend on the threads. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_SPLIT_K_H
#define TARRY_BACKENDS_CODEGEN_CPU_SPLIT_K_H

#include "backends/codegen/cpu/partials.h"

/* There are clamp(K / min_terms, 1, max_splits) splits at most. */
typedef struct split_k {
    int64_t max_splits; /* 1 if split-K is not used */
    int64_t min_terms;
    axis_list outer, inner;
} split_k;

void split_k_note(ir_function *f, const split_k *s);
tiling split_k_tiling(ir_function *f, const split_k *s, const region *whole);
/* Where the results of one split go. */
partials split_k_results(lowering *l, const split_k *s, const region *whole, ir_value split);
/* Writes the second phase, if split-K is used. */
void split_k_combine(lowering *l, const split_k *s);

#endif
