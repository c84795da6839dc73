/* Split-K */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_SPLIT_K_H
#define TARRY_BACKENDS_CODEGEN_GPU_SPLIT_K_H

#include "backends/codegen/gpu/reduction.h"

/* The totals of pieces, in the workspace. */
typedef struct split_totals {
    view values, positions; /* of piece 0, over the outer axes */
    ir_value stride;
} split_totals;

void split_totals_lay_out(split_totals *t, const thread_view *tv, int splits);
void split_totals_store(const split_totals *t, const point *p, ir_value split, partial total);
/* Reduces the first `count` pieces, with the team's help. */
partial split_totals_combine(const split_totals *t, const reduction *r, const point *p, ir_value exists,
                             ir_value count);
/* Ends the pass that has been begun as one that works out the pieces' totals. */
bool split_k_partial_pass(const reduction *r);
/* Adds a pass that combines them and stores. */
bool split_k_combine_pass(gpu_builder *b, const kernel_stage *stage, int splits);

#endif
