/* Hopper's wgmma, by which the four warps of a warpgroup multiply 64 x 16 by 16 x N, in f16 or bf16. Each warp gets 16
 * rows of the result, in blocks of 16 x 8 that are laid out as those of mma.sync.
 *
 * The tensor cores read the factors from shared memory by themselves, while the threads go on:
 *
 *     warpgroup_begin(sums); warpgroup_multiply(a, b, sums) ...; warpgroup_commit()
 *     other work, which touches neither the sums nor those factors
 *     warpgroup_wait(sums)
 *
 * They take a tile in panels of 64 columns, each of which is [row][column]. Against bank conflicts, vector v of row r
 * lies in place v ^ (r % 8). K may go along the rows or down the columns. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_WARPGROUP_H
#define TARRY_BACKENDS_CODEGEN_GPU_WARPGROUP_H

#include "backends/codegen/gpu/builder.h"

#define WARPGROUP_WARPS 4
#define WARPGROUP_THREADS (WARPGROUP_WARPS * GPU_WARP)
#define WARPGROUP_ROWS 64
#define WARPGROUP_DEPTH 16
#define PANEL_WIDTH 64

static inline bool gpu_has_warpgroups(const gpu_builder *b) {
    return gpu_arch_has_wgmma(b->device->arch) && b->tuning->warpgroup.enabled && gpu_copies_async(b);
}

/* Of the thread's warpgroup, among the rows that the block's warpgroups take together. */
static inline ir_value warpgroup_first_row(const gpu_builder *b) {
    return gpu_times(b->f, ir_with_int(b->f, OP_DIV, b->thread, WARPGROUP_THREADS), WARPGROUP_ROWS);
}

/* A tile in panels, or its rows from some multiple of 8. */
typedef struct panel_tile {
    ir_value start;
    int rows; /* of each whole panel */
} panel_tile;

/* Shared memory for panels. The elements are whole rows, in eights. */
ir_value gpu_shared_panels(gpu_builder *b, ty_dtype dtype, int64_t elements);
ir_value panel_element(ir_function *f, panel_tile t, ir_value row, ir_value column);
/* The barrier between the writes of panels and the products that read them. */
void warpgroup_barrier(gpu_builder *b);

/* 16 terms of a factor. For the first factor, `value` may instead be a warp's fragment, as mma.sync takes it. */
typedef struct warpgroup_factor {
    ir_value value;
    int panel_rows;
    bool transposed; /* K goes down the columns */
} warpgroup_factor;

/* The terms from `k`, for the positions along M or N from `across`: a multiple of 8, or if transposed of 64. */
warpgroup_factor warpgroup_factor_at(ir_function *f, panel_tile t, bool transposed, ir_value across, int k);

/* Joins variables of four f32s, one for each block, into the `sums` that the functions below take. */
ir_value warpgroup_sums(ir_function *f, const ir_value *blocks, int count);
void warpgroup_begin(gpu_builder *b, ir_value sums);
/* Adds the product to the sums, or else replaces them. */
void warpgroup_multiply(gpu_builder *b, warpgroup_factor first, warpgroup_factor second, ir_value sums, bool adds);
void warpgroup_commit(gpu_builder *b);
/* Until at most `groups_left` of the committed groups are unfinished. The sums may be read if theirs is not one. */
void warpgroup_wait(gpu_builder *b, ir_value sums, int groups_left);

#endif
