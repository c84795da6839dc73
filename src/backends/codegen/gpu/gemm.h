/* One block's tile of a contraction, as a software-pipelined GEMM:
 *
 *     for each slice of K:                                                 gemm_pipeline.c
 *         fetch a later slice of both factors into shared memory           gemm_fetch.c
 *         each warp multiplies its part of this slice                      gemm_warp.c
 *     the accumulators go through shared memory to a map that runs the epilogue
 *
 * A fetch evaluates the factor's whole expression, so a convolution is an implicit GEMM. Each result adds its products
 * in the order of K, whatever the tile and the slice.
 *
 * In a contraction of bytes the slices hold the codes, as f16s, which tensor cores multiply and add exactly. The sums
 * of each period of K are then scaled, and added to the accumulators. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_GEMM_H
#define TARRY_BACKENDS_CODEGEN_GPU_GEMM_H

#include "backends/codegen/gpu/split_k.h"
#include "backends/codegen/gpu/warpgroup.h"

enum { SIDE_M, SIDE_N, SIDE_COUNT };

/* The stage's kernel_contraction, with its factors in the order that suits the GPU. */
typedef struct gemm_shape {
    const kernel_factor *factors[SIDE_COUNT];
} gemm_shape;

/* Whether the stage's contraction is of floats, and large enough to be worth tiles. If so, this decides which factor is
 * M: the one that leaves the stores dense along N, unless it has codes with an offset. */
bool gemm_shape_find(gemm_shape *c, const gpu_order *order, const kernel_stage *stage);

/* Scalar fused multiply-adds, or tensor cores on f16 or bf16, or on tf32. */
typedef enum engine { ENGINE_FMA, ENGINE_HALF, ENGINE_TF32 } engine;

/* For factors of the dtype. With `tf32`, those of f32 may be rounded. */
engine engine_for(ty_dtype source, const gpu_device *device, bool tf32);
const char *engine_name(engine e);

#define GEMM_MOST_ACCUMULATORS 32
/* Of a warp's tile, along M and along N: one ldmatrix. */
#define GEMM_SMALLEST_TILE 16
/* Splits of K begin at multiples of this, so that they do not depend on the slice. Only warpgroups go that deep. */
#define GEMM_DEEPEST_SLICE PANEL_WIDTH
/* The deepest slice of mma.sync, and the longest period of a contraction of bytes. */
#define GEMM_DEEP_SLICE 32

typedef struct gemm_operand {
    value_id value;                   /* what goes in shared memory */
    flat_axes side;                   /* its M or N axes */
    int tile, warps;                  /* along that side, in the block */
    bool reads_along_k, lies_along_k; /* whether K is the dense axis in its source, and in shared memory */
    int lanes, pitch;                 /* of a fetch, and of a row in shared memory */
    bool is_copied;                   /* by cp.async */
    bool is_packed;                   /* an earlier pass evaluates it into the workspace; see gemm_pack.c */
    ir_value packed, packed_pitch;    /* there, of the block's batch */
} gemm_operand;

/* In a contraction of bytes. */
enum { SCALE_OF_M, SCALE_OF_N, OFFSET_OF_N, GROUP_NUMBER_COUNT };

typedef struct block_gemm {
    const thread_view *view; /* its free axes are those of M, N and K */
    engine engine;
    ty_dtype dtype, staged_dtype; /* of the accumulators, and of the slices */
    gemm_operand factors[SIDE_COUNT];
    flat_axes depth;    /* the K axes */
    int slice, buffers; /* the depth of a slice, and the pipeline's stages */
    bool by_warpgroups; /* then the slices are in panels */
    int store_lanes;
    int period;                                    /* 16 or 32 for a contraction of bytes, and otherwise 0 */
    value_id group_numbers[GROUP_NUMBER_COUNT];    /* or NO_VALUE */
    ir_value accumulators[GEMM_MOST_ACCUMULATORS]; /* variables of four lanes */
    int accumulator_count;
} block_gemm;

/* Chooses the engine, the order of the axes, and how each factor is fetched. Gives false when memory runs out. */
bool gemm_plan_operands(block_gemm *p, const thread_view *tv, const gemm_shape *c);
/* Whether tensor cores multiply and cp.async brings both factors, so that only fragments pass through registers. */
bool gemm_is_direct(const block_gemm *p);
/* Whether wgmma is to multiply tiles of this size. */
bool gemm_suits_warpgroups(const block_gemm *p, const int *tiles);
/* Sets the tile, whose sides are powers of two with at least 16 x 16 for each warp, and clears the accumulators. Gives
 * false, with the error recorded, if they are too many. */
bool gemm_start(block_gemm *p, const int *tiles);
/* Adds the slices of K from `first` to before `end`, for the tile with these numbers along M and N. */
void gemm_accumulate(const block_gemm *p, const ir_value *tile, ir_value first, ir_value end);
/* Runs the epilogue and stores; or if there are `totals`, stores the sums there as those of the split. */
void gemm_store(const block_gemm *p, const ir_value *tile, const split_totals *totals, ir_value split);

/* gemm_pack.c. The first marks the factors that are worth packing, and gives them their place in the workspace. */
void gemm_plan_packing(block_gemm *p, const int *tiles);
/* Makes the pass that has been begun the one that packs a factor, and ends it. */
bool gemm_packing_pass(const block_gemm *p, int side, int tile);
/* Moves the packed factors on to those of a batch. */
void gemm_enter_packed(block_gemm *p, const int *tiles, ir_value batch);

/* gemm_warp.c: multiplies the warp's part of one slice of each factor into the accumulators. The slice's group numbers
 * are [period][position in the tile], or IR_NONE. */
void warp_multiply(const block_gemm *p, const ir_value *slices, const ir_value *group_numbers);
/* The same by warpgroups, which only start the work, and commit it as a group. */
void warpgroups_multiply(const block_gemm *p, const ir_value *slices);
/* Sets place[SIDE_M] and place[SIDE_N] to the position in the tile of the accumulator's lane 0. Gives how many lanes
 * from there are neighbours along N; the others lie 8 rows further on. */
int warp_place(const block_gemm *p, int accumulator, ir_value *place);
/* The address in a slice in shared memory of the element at `across`, along M or N, and `k`. */
ir_value factor_element(const block_gemm *p, const gemm_operand *x, ir_value slice, ir_value across, ir_value k);
/* The warp's position in the block, along a side. */
ir_value warp_rank(const block_gemm *p, int side);

#endif
