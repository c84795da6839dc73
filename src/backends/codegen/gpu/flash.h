/* The schedule `flash`: FlashAttention-2, forward and backward, for any kernel of rows that columns.h accepts.
 *
 *     for each tile of rows, one to a block:                                      flash.c
 *         fetch the factors that go by rows (the queries) into shared memory      flash_tiles.c
 *         for each chunk of columns that the masks do not hide:                   flash_masks.c
 *             fetch a later chunk of the factors that go by columns (keys, values)
 *             for each step of the chunk, each warp on its own rows:              flash_step.c
 *                 scores = row factor x column factor                             flash_warp.c, flash_warpgroup.c
 *                 weights = the stages' elementwise work on the scores
 *                 sums += weights x column factor
 *         the reducers run their epilogues                                        flash_results.c
 *
 * Scores, weights and sums stay in registers, in blocks of 16 x 8 that are laid out as the result of an mma: with
 * g = lane / 4 and t = lane % 4, a thread has columns 2t and 2t + 1 of rows g and g + 8. Two such blocks are an mma's
 * first factor as they stand. The four threads that share a row are a quad. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_FLASH_H
#define TARRY_BACKENDS_CODEGEN_GPU_FLASH_H

#include "backends/codegen/gpu/columns.h"
#include "backends/codegen/gpu/gemm.h"

#define FLASH_QUAD ((thread_group){4, 1})
/* Of a warp: its bands of 16 rows, and the blocks in one band. */
#define FLASH_MOST_BANDS 2
#define FLASH_MOST_BLOCKS 32
/* Splits begin at multiples of this, so that they do not depend on the step. */
#define FLASH_LONGEST_STEP 64

/* Variables of four lanes: (g, 2t), (g, 2t + 1), (g + 8, 2t) and (g + 8, 2t + 1). */
typedef ir_value flash_blocks[FLASH_MOST_BANDS][FLASH_MOST_BLOCKS];

/* A factor is value * scale. The value goes in a tile of shared memory, [row or column][feature]. The scale, if there
 * is one, is the same for all features, and is applied to the scores or the weights instead. */
typedef struct flash_factor {
    value_id value, scale;
    ir_value tiles; /* one for each pipeline stage; for warpgroups, in panels that have the rows of them all */
    bool borrows;   /* an earlier factor has the same elements, and fetches them */
} flash_factor;

typedef struct flash_stage {
    thread_view view;
    column_role role;
    flat_axes rows, columns, features;
    /* A GEMM either makes scores, by summing over the features, or is a reducer with a result for each feature. Then
     * its factor `of_rows` is the weights, and has no tile. */
    bool is_gemm;
    int width; /* the most features, rounded up to 16 */
    flash_factor of_rows, of_columns;
    flash_blocks scores; /* or a reducer's weights */
    flash_blocks sums;
    ir_value totals[2 * FLASH_MOST_BANDS]; /* of a reducer that is no GEMM: a variable for each of the thread's rows */
    split_totals splits;
} flash_stage;

typedef struct flash {
    gpu_builder *builder;
    column_plan columns;
    flash_stage stages[KERNEL_MAX_STAGES];
    target target;
    engine engine;
    ty_dtype dtype, staged_dtype; /* of the scores and sums, and of the tiles */
    axis_set row_axes;            /* those that the column factors do not vary along; the others are the batch */
    int splits;
    bool is_online, separates_gemms; /* with the latter, each reducer that is a GEMM has a loop of its own */
    bool is_costly;                  /* see gpu_flash_tuning.score_cost */
    bool by_warpgroups;              /* which then decide together whether to skip a step */
    int warps, bands, thread_rows, chunk, step, buffers;

    /* Of the pass under construction. */
    ir_value row_count, first_row, warp_row; /* the last is the warp's first row in the tile */
    ir_value split;
    chunk_loop loop;
} flash;

static inline bool flash_makes_scores(const flash_stage *p) { return p->is_gemm && p->role != ROLE_REDUCER; }
static inline bool flash_takes_weights(const flash_stage *p) { return p->is_gemm && p->role == ROLE_REDUCER; }
static inline int flash_rows(const flash *x) { return 16 * x->bands * x->warps; }
static inline bool flash_in_loop(const flash *x, const flash_stage *p) {
    return x->loop.stages & stage_bit((int)(p - x->stages));
}

#define FOR_EACH_STAGE_IN_LOOP(p, x)                                                                                   \
    for (flash_stage *p = (x)->stages; p < (x)->stages + (x)->builder->kernel->stage_count; p++)                       \
        if (flash_in_loop(x, p))

/* flash_plan.c. Sets *suits, and if so all that is not of a pass. Gives false when memory runs out. */
bool flash_plan(flash *x, bool *suits);
/* Makes one choice smaller, if `bytes` of shared memory are too many. Gives whether it did. */
bool flash_shrink(flash *x, int bytes);
/* Whether it is a comparison of linear positions, which the corners of a patch can decide. */
bool flash_is_linear_comparison(const flash_stage *p, value_id id);

/* flash_tiles.c. The first gives the loop's factors their shared memory. */
void flash_lay_out_tiles(flash *x);
int flash_pitch(const flash *x, const flash_stage *p);
void flash_fetch_rows(flash *x);
void flash_fetch_columns(flash *x, ir_value first, ir_value buffer);

/* flash_masks.c. A patch has at least one row, and one column of some stage. */
typedef struct flash_patch {
    ir_value first_row, first_column;
    int rows, columns;
} flash_patch;

/* Whether any of the loop's masks may let a row of the patch see one of its columns. */
ir_value flash_is_visible(flash *x, flash_patch patch);
/* Whether all the patch's columns exist, and all the loop's linear comparisons hold throughout it. */
ir_value flash_is_interior(flash *x, flash_patch patch);

/* flash_warp.c. The step's columns begin at row `offset` of the column factor's tiles. */
void flash_make_scores(flash *x, ir_value offset);
void flash_add_weighted(flash *x, ir_value offset);
/* flash_warpgroup.c does the same. */
void flash_make_scores_by_warpgroups(flash *x, ir_value offset);
void flash_add_weighted_by_warpgroups(flash *x, ir_value offset);
/* Two blocks of a reducer's weights from this one, rounded, as the first factor of a product in halves. */
ir_value flash_weights(const flash *x, const flash_stage *p, int band, int block);
/* The row in the block's tile of the thread's row number `r`, and the feature in lane 0 of a block of sums. */
ir_value flash_row(const flash *x, ir_value r);
ir_value flash_feature(const flash *x, int block);
/* Moves the point to the thread's row number `r`, or if there is no such row to the last. Gives whether there is. */
ir_value flash_enter_row(const flash *x, const flash_stage *p, point *at, int r);

/* flash_step.c */
void flash_start_reducers(flash *x);
void flash_run_step(flash *x, ir_value first_column, ir_value offset);
/* These multiply the online softmax's reducers by a factor for each of the thread's rows: its GEMMs, and the others. */
void flash_rescale_sums(flash *x, const ir_value *factors);
void flash_rescale_totals(flash *x, const ir_value *factors);

/* flash_results.c. The first runs a reducer's epilogue, or with splits stores its totals. */
void flash_store(flash *x, flash_stage *p);
bool flash_run_plain(const flash *x, const flash_stage *p);
bool flash_combine_pass(flash *x);

#endif
