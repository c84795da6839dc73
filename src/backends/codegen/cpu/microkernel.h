/* The inner loops of a contraction: they multiply a strip of A by a packed block of B, one tile of registers at a time.
 * They are a function of their own, so that the registers are all theirs and stages with equal tiles share the code. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_MICROKERNEL_H
#define TARRY_BACKENDS_CODEGEN_CPU_MICROKERNEL_H

#include "backends/codegen/cpu/prefetch_list.h"

#define TILE_MAX_MR 8
#define TILE_MAX_VECTORS 4

/* With pitches in elements, sums[m, n] is at m * pitch + n, and B[k, n] at
 * (n / nr) * panel_pitch + k * step_pitch + n % nr. */
typedef struct tile_shape {
    ty_dtype dtype, b_dtype;    /* B is widened as it is loaded */
    int mr, nr, vectors, lanes; /* nr = vectors * lanes */
    int low_mr;                 /* of a second tile, for a strip's last rows where that is enough; or 0 */
    int64_t pitch, step_pitch, panel_pitch;
    int unroll; /* the steps of K in one iteration; a power of two */
} tile_shape;

typedef struct tile_operands {
    /* A[m, k] is origin + steps[k] elements past the address rows[m]; without a table of steps, origin + k. The table
     * of rows is padded to a multiple of mr. */
    ir_value rows, row_count, origin, steps, step_count;
    /* B and the sums are padded to a multiple of nr columns. The sums are added to, or if `is_first` replaced. */
    ir_value b, sums, column_count, is_first;
    ir_value panel_pitch; /* in place of the shape's; or IR_NONE */
    /* Fetched meanwhile, at up to `iteration_lines` in each iteration. With 0 there is no list. */
    prefetch_list prefetches;
    int iteration_lines;
} tile_operands;

/* Writes the call, and the microkernel too unless the kernel has an equal one. */
void microkernel_call(lowering *l, tile_shape shape, const tile_operands *operands);

#endif
