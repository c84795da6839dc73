/* The numbers that the GPU's lowering chooses by. This file says what each means, and tuning.c has its value and the
 * reason for it. What stays a constant elsewhere is the capacity of an array, or a fact of the hardware.
 *
 * Every number is a power of two, unless it is in bytes, a cost or a count of pipeline stages. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_TUNING_H
#define TARRY_BACKENDS_CODEGEN_GPU_TUNING_H

#include <stdint.h>

/* The numbers that decide in which order a sum adds its terms, and so the bits of its result. A tuner must leave them
 * alone. Lowering compares them with magnitudes only, never with exact sizes or the number of multiprocessors. */
typedef struct gpu_order {
    int block_threads; /* unless a schedule has a number of its own */
    int max_lanes;     /* of a thread's vector */
    int vector_extent; /* the least that an axis needs to have vectors */

    struct gpu_reduce_order {
        int threads;              /* that the grid aims at */
        int min_terms, max_terms; /* the vectors that one thread adds up */
        int split_terms;          /* the least that it adds under split-K */
        int max_splits;
    } reduce;

    struct gpu_rows_order {
        int threads; /* that the grid aims at */
        /* A thread takes `elements` of a row, or down to `min_elements` if the grid then lacks threads. */
        int elements, min_elements;
        /* A row has at most a block's threads, but `large_group` if it could use more than `large_demand`. */
        int large_group, large_demand;
        int interleaved_rows; /* the least in a block, if it is rows that lie side by side in memory */
        /* Each stage gets passes of its own if there are fewer than `few_rows` of more than `long_row` elements; or if
         * one is a GEMM, and no scratch has more than `scratch_elements` over all the rows. */
        int few_rows, long_row, scratch_elements;
    } rows;

    struct gpu_gemm_order {
        /* A contraction is tiled if min(M, N), max(M, N) and K reach these, and else lowered as a reduction. */
        int min_short_side, min_long_side, min_depth;
        /* Split-K aims at `split_outputs` partial results, in splits of `min_split` to `max_split` terms. */
        int split_outputs, min_split, max_split, max_splits;
    } gemm;

    /* A contraction of bytes that is no GEMM has a warp for each output, if it has this many outputs and terms. */
    struct gpu_dots_order {
        int min_outputs, min_terms;
    } dots;

    struct gpu_flash_order {
        /* The least columns. With fewer rows than this, it is used only with tensor cores or splits. */
        int min_side;
        int max_width; /* the features of a product; halved for f64 */
        /* An online softmax moves its maximum once a step: `max_step` columns, or as many as have `step_bytes`. */
        int max_step, step_bytes;
        /* With up to `split_rows` rows, as in decoding, the columns are split among blocks. That aims at `split_warps`,
         * in splits of `split_columns` or more. */
        int split_rows, split_warps, split_columns, min_splits, max_splits;
    } flash;

    struct gpu_scatter_order {
        /* A thread takes all the stores of an outer position if they are no more than `few_stores`, or if there are
         * `enough_threads` positions. Otherwise they are sorted by destination. */
        int few_stores, enough_threads;
        /* Up to `short_run` terms are added to an element in order. More go in a tree with this `fan_in`, whose top has
         * at most `max_terms`. */
        int short_run, fan_in, max_terms;
    } scatter;
} gpu_order;

/* The other numbers change only the speed, so a tuner may vary them. One that exceeds a capacity gives an error. */
typedef struct gpu_tuning {
    const char *name;
    int oldest_arch; /* that it serves */
    const gpu_order *order;

    struct gpu_map_tuning {
        /* A map has vectors if it has this many elements, and no more than this cost in op_table's units. */
        int vector_elements, vector_cost;
        int f64_cost;       /* how many times over an op on f64 counts */
        int transpose_rows; /* of a block's patch, along the axis that is loaded densely; at least 16 */
        /* If the ops that are the same at every position cost more than this, a grid of bounded size loops. */
        int scalar_cost, blocks_per_processor;
    } map;

    struct gpu_sort_tuning {
        int tile, shared_bytes; /* the most keys that a block sorts, and the most memory for that */
        int threads;            /* the most that share a tile; up to 1,024 */
        int thread_keys;        /* that a thread merges at a time */
    } sort;

    struct gpu_rows_tuning {
        int shared_bytes;         /* the most scratch that a block keeps in shared memory */
        int blocks_per_processor; /* of the grid, if the scratch is in the workspace instead */
    } rows;

    struct gpu_gemm_tuning {
        int max_tile;       /* along M and along N, halved for f64; from 32 to 128 */
        int thread_results; /* the accumulators that a thread aims at; at least 8 */
        /* The most in a block: of a GEMM that is direct (gemm_is_direct), and of any other. Up to 256. */
        int direct_threads, threads;
        /* The pipeline stages of a direct GEMM, at least 2; or 0 not to use cp.async at all. Others have two. */
        int async_stages;
        int raster_tiles; /* consecutive blocks go down this many tiles along M before they move along N */
        /* A slice of K is as shallow as can be if a thread would otherwise fetch more than `max_fetches` vectors of it,
         * or without tensor cores if the tile has more than `large_tile` results. With tensor cores it is as deep as
         * can be if that takes no more than `deep_fetches`. */
        int max_fetches, large_tile, deep_fetches;
        int epilogue_bytes; /* of shared memory, that the results may always take on their way out */
        /* A factor for tensor cores that cp.async cannot fetch is packed first, if the other side has `pack_reuse`
         * positions and the factor no more than `pack_elements`. */
        int pack_reuse, pack_elements;
    } gemm;

    struct gpu_dots_tuning {
        /* A warp takes up to `rows` outputs, at most 8, while that leaves each multiprocessor this many `warps`. */
        int rows, warps;
    } dots;

    /* Each of these is an upper bound, which a kernel lowers to fit its sizes and the device. */
    struct gpu_flash_tuning {
        int warps;     /* of a block; up to 8 */
        int warp_rows; /* 16 or 32 */
        int chunk;     /* the columns that are fetched between two barriers */
        int stages;    /* the chunks that shared memory holds; at least 1 */
        int step;      /* the columns whose scores are in registers, without an online softmax; from 16 to 64 */
        int registers; /* of a thread, for scores and accumulators */
        /* If the elementwise work on a score costs more, as with dropout, it is the limit. A warp then has 16 rows, and
         * no second copy of the code for steps without masks. */
        int score_cost;
    } flash;

    /* Where Hopper's wgmma multiplies, these replace their like above. */
    struct gpu_warpgroup_tuning {
        int enabled;
        int thread_results; /* the most accumulators of a GEMM's thread, unless its tile is wide; 64 or 128 */
        int stages;         /* of a GEMM's pipeline; at least 2. A wide tile has one more. */
        /* A tile is twice as wide as `max_tile` if a block adds this many terms, and no multiprocessor is left idle. */
        int wide_depth;
        int flash_warps, flash_step; /* 4 or 8; and from 16 to 64 */
    } warpgroup;
} gpu_tuning;

/* The table for an architecture, such as 80 for sm_80. */
const gpu_tuning *gpu_tuning_for(int arch);

#endif
