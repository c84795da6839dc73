/* The inner loops of a contraction: tiles of registers, each a few rows of scalars times a few vectors of a slab. They
 * are a microkernel of their own, so the registers are all theirs, and the stages of a kernel with equal tiles share
 * one.
 */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_MICROKERNEL_H
#define TARRY_BACKENDS_CODEGEN_CPU_MICROKERNEL_H

#include "backends/codegen/cpu/prefetch_list.h"

#define TILE_MAX_HEIGHT 8
#define TILE_MAX_VECTORS 4

typedef struct tile_shape {
    ty_dtype dtype;
    int lanes, vectors, mr;
    /* In elements: from one row of the sums to the next; and in the slab, from one step and one tile to the next. */
    int64_t pitch, step_pitch, panel_pitch;
    int unroll; /* that one turn of the inner loop takes */
} tile_shape;

typedef struct tile_operands {
    /* The scalar for a row and a step is `origin` + steps[step] elements past the address rows[row]. Without a list of
     * steps, they are neighbours. The list of rows goes on to a multiple of the height. */
    ir_value rows, row_count, origin, steps, step_count;
    /* Both have the columns up to a multiple of the tile's width. The sums are added to, or if `is_first` replaced. */
    ir_value slab, sums, column_count, is_first;
    prefetch_list ahead; /* to prefetch meanwhile, at this many lines a turn */
    int iteration_lines;
} tile_operands;

void microkernel_call(lowering *l, tile_shape shape, const tile_operands *operands);

#endif
