/* The inner loops of a contraction: tiles of registers, each a few rows of scalars times a panel of vectors. They are a
 * routine of their own, so the registers are all theirs, and the stages of a kernel that have equal tiles share one. */
#ifndef TARRY_BACKENDS_CODEGEN_TILE_H
#define TARRY_BACKENDS_CODEGEN_TILE_H

#include "backends/codegen/lowering.h"

#define TILE_MAX_HEIGHT 8
#define TILE_MAX_VECTORS 4

typedef struct tile_shape {
    ty_dtype dtype;
    int lanes, vectors, height;
} tile_shape;

typedef struct tile_operands {
    /* The scalar for a row and a step is `origin` + steps[step] elements past the address rows[row]. Without a list of
     * steps, they are neighbours. The rows are listed up to a multiple of the height. */
    ir_value rows, row_count, origin, steps, step_count;
    ir_value panel; /* for each step, a tile's width of elements */
    ir_value sums;  /* for each row, the same: added to, or if `is_first` replaced */
    ir_value is_first;
    /* Addresses to prefetch meanwhile, or IR_NONE. */
    ir_value lines, line_count;
} tile_operands;

void tile_multiply(lowering *l, tile_shape shape, const tile_operands *operands);

#endif
