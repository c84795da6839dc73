/* Sums of products in which both factors are used many times, in the manner of Goto and BLIS.
 *
 * The result's axes are rows, along which only the factor `scalars` varies, columns, along which only `vectors` does,
 * and batch axes; the summed axes are the depth. A slab of `vectors`, which fits the second cache, is packed by
 * evaluating its expression. `scalars` is read in place if it is a plain load, and else staged. Tiles of registers then
 * take the products of a strip of rows with the slab, and the epilogue runs on the strip's sums while they are near.
 *
 * Each result adds up its products in order, a block of the depth at a time, whichever factor is which and whatever the
 * tiles. So all of the plan but the depth's blocks is free to follow exact sizes and the number of threads. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_CONTRACTION_H
#define TARRY_BACKENDS_CODEGEN_CPU_CONTRACTION_H

#include "backends/codegen/cpu/microkernel.h"
#include "backends/codegen/cpu/split_k.h"

/* As many terms as a sum should take in a row. */
#define BLOCK_DEPTH 256
/* With fewer rows than this, there is not enough arithmetic to fetch a slab behind. */
#define FEW_ROWS 16

typedef struct gemm_plan {
    value_id a, b;
    axis_list batch, m, n, k;
    bool packs_a; /* the scalars are copied, along the depth */
    bool keeps_b; /* from one block of rows to the next, for the whole depth */
    tile_shape tile;
    int nr; /* of a tile, in elements */
    int64_t mc, strip_rows, nc, b_elements;
    int64_t item_blocks; /* in an item */
    split_k split;
} gemm_plan;

/* The rows and the columns are cut at launch, when the threads are known, and dealt into runs. */
typedef struct gemm_partition {
    tiling m_blocks, n_blocks;
    ir_value m_items, n_items;
} gemm_partition;

/* A run of memory that is an odd number of cache lines long, so that its repeats fall into all of the cache's sets. */
static inline int64_t staggered(int64_t elements, ty_dtype dtype) {
    int64_t line = CACHE_LINE / (int64_t)dtype_size(dtype);
    return (rounded_up(elements, line) / line | 1) * line;
}

/* Whether the stage is such a sum, with enough rows and columns to repay packing. */
bool contraction_suits(const analysis *s);
gemm_plan contraction_plan(const lowering *l);
/* `others` is the number of batches times that of parts, each of which has this many shares. */
gemm_partition contraction_partition(const lowering *l, const gemm_plan *c, const region *whole, ir_value others);
void lower_contraction(lowering *l, point *p, const region *all);

#endif
