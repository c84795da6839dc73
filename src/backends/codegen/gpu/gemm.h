/* A contraction, a tile of outputs at a time. A block copies slices of the two factors into shared memory, while it
 * multiplies the slices before them into registers. The copy evaluates each factor's whole expression, and the results
 * go back through shared memory to a plain map that evaluates the epilogue. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_GEMM_H
#define TARRY_BACKENDS_CODEGEN_GPU_GEMM_H

#include "backends/codegen/gpu/split_k.h"

enum { SIDE_M, SIDE_N, SIDE_COUNT };

typedef struct gemm_shape {
    value_id sum;
    const kernel_factor *factors[SIDE_COUNT];
    axis_set sides[SIDE_COUNT]; /* the outer axes along which that factor alone varies */
} gemm_shape;

/* Whether the stage is a sum of float products that is wide enough both ways to be worth tiles. If only one factor
 * varies along `m_axis`, it is made that of M; if that is NO_AXIS, the stores are made dense along N. */
bool gemm_shape_find(gemm_shape *c, const kernel_stage *stage, int m_axis);
/* The narrow float that both factors are cast from, or else the dtype of the sum. */
ty_dtype gemm_source_dtype(const gemm_shape *c, const kernel_stage *stage);

typedef enum engine { ENGINE_FMA, ENGINE_HALF, ENGINE_TF32 } engine;

#define GEMM_MOST_ACCUMULATORS 32
/* Slices of K begin at multiples of this, whatever the tile. */
#define GEMM_DEEPEST_SLICE 32

typedef struct gemm_operand {
    value_id value; /* what goes in shared memory */
    flat_axes side;
    int tile, warps;
    bool reads_along_k, lies_along_k; /* in its own memory, and in shared memory */
    int lanes, pitch;
    bool is_copied; /* by cp.async */
} gemm_operand;

typedef struct block_gemm {
    const thread_view *view; /* its free axes are those of M, N and K */
    value_id sum;
    engine engine;
    ty_dtype dtype, staged_dtype;
    gemm_operand factors[SIDE_COUNT];
    flat_axes depth;
    int slice, buffers;
    int store_lanes;
    ir_value accumulators[GEMM_MOST_ACCUMULATORS]; /* variables of four lanes */
    int accumulator_count;
} block_gemm;

/* Chooses the engine and the order of the axes. */
bool gemm_plan_operands(block_gemm *p, const thread_view *tv, const gemm_shape *c, bool tf32);
/* Whether tensor cores multiply and cp.async brings both factors, so that only fragments pass through registers. */
bool gemm_is_direct(const block_gemm *p);
/* Takes tiles of these sizes, powers of two with at least 16 x 16 for each warp, and clears the accumulators. */
void gemm_start(block_gemm *p, int tile_m, int tile_n);
/* Adds the slices of K from `first` to before `end`, for the tile with these numbers along M and N. */
void gemm_accumulate(const block_gemm *p, const ir_value *tile, ir_value first, ir_value end);
/* Multiplies each row of the accumulators by its element of `factors`. */
void gemm_scale_rows(const block_gemm *p, ir_value factors);
/* Stores the epilogue, or if there are `totals` just the sums, as that piece. */
void gemm_store(const block_gemm *p, const ir_value *tile, const split_totals *totals, ir_value split);

/* The engines: what a warp does with one slice in shared memory, and where its accumulators lie in the tile. */
void warp_multiply(const block_gemm *p, const ir_value *slices);
/* The place of lane 0, and how many lanes from there are neighbours along N. Any others are 8 rows further on. */
int warp_place(const block_gemm *p, int accumulator, ir_value *place);
/* The element of a slice in shared memory. */
ir_value factor_element(ir_function *f, const gemm_operand *x, ir_value slice, ir_value across, ir_value k);
ir_value warp_rank(const block_gemm *p, int side);

#endif
