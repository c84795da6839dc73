/* A contraction, a tile of outputs at a time. A block copies slices of the two factors into shared memory, while it
 * multiplies the slices before them into registers. The copy evaluates each factor's whole expression, and the results
 * go back through shared memory to a plain map that evaluates the epilogue. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_PRODUCT_H
#define TARRY_BACKENDS_CODEGEN_GPU_PRODUCT_H

#include "backends/codegen/gpu/reduce.h"

enum { SIDE_M, SIDE_N, SIDE_COUNT };

typedef struct contraction {
    value_id sum;
    const kernel_factor *factors[SIDE_COUNT];
    axis_set sides[SIDE_COUNT]; /* the outer axes along which that factor alone varies */
} contraction;

/* Whether the stage is a sum of float products that is wide enough both ways to be worth tiles. If only one factor
 * varies along `m_axis`, it is made that of M; if that is NO_AXIS, the stores are made dense along N. */
bool contraction_find(contraction *c, const kernel_stage *stage, int m_axis);
/* The narrow float that both factors are cast from, or else the dtype of the sum. */
ty_dtype contraction_source_dtype(const contraction *c, const kernel_stage *stage);

typedef enum engine { ENGINE_FMA, ENGINE_HALF, ENGINE_TF32 } engine;

#define PRODUCT_MOST_ACCUMULATORS 32
/* Slices of K begin at multiples of this, whatever the tile. */
#define PRODUCT_DEEPEST_SLICE 32

typedef struct factor {
    value_id value; /* what goes in shared memory */
    span side;
    int tile, warps;
    bool reads_along_k, lies_along_k; /* in its own memory, and in shared memory */
    int lanes, pitch;
    bool is_copied; /* by cp.async */
} factor;

typedef struct product {
    const site *site; /* its free axes are those of M, N and K */
    value_id sum;
    engine engine;
    ty_dtype dtype, staged_dtype;
    factor factors[SIDE_COUNT];
    span depth;
    int slice, buffers;
    int store_lanes;
    ir_value accumulators[PRODUCT_MOST_ACCUMULATORS]; /* variables of four lanes */
    int accumulator_count;
} product;

/* Chooses the engine and the order of the axes. */
bool product_plan(product *p, const site *s, const contraction *c, bool tf32);
/* Whether tensor cores multiply and cp.async brings both factors, so that only fragments pass through registers. */
bool product_is_direct(const product *p);
/* Takes tiles of these sizes, powers of two with at least 16 x 16 for each warp, and clears the accumulators. */
void product_start(product *p, int tile_m, int tile_n);
/* Adds the slices of K from `first` to before `end`, for the tile with these numbers along M and N. */
void product_accumulate(const product *p, const ir_value *tile, ir_value first, ir_value end);
/* Multiplies each row of the accumulators by its element of `factors`. */
void product_scale_rows(const product *p, ir_value factors);
/* Stores the epilogue, or if there are `totals` just the sums, as that piece. */
void product_store(const product *p, const ir_value *tile, const piece_totals *totals, ir_value piece);

/* The engines: what a warp does with one slice in shared memory, and where its accumulators lie in the tile. */
void engine_multiply(const product *p, const ir_value *slices);
/* The place of lane 0, and how many lanes from there are neighbours along N. Any others are 8 rows further on. */
int engine_place(const product *p, int accumulator, ir_value *place);
/* The element of a slice in shared memory. */
ir_value factor_element(ir_function *f, const factor *x, ir_value slice, ir_value across, ir_value k);
ir_value factor_warp(const product *p, int side);

#endif
