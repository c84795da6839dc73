/* A contraction over a whole grid: a block for each tile of each batch, and for each piece of K if tiles are few. */
#include "backends/codegen/gpu/gemm.h"
#include "backends/codegen/gpu/schedules.h"

#define SMALLEST_TILE 16
#define LARGEST_TILE 128
#define RESULTS_FOR_EACH_THREAD 32
/* Blocks that run at the same time take tiles from this many rows, so that they share both factors in the L2 cache. */
#define BAND_TILES 8

/* In magnitudes. */
#define OUTPUTS_WANTED (1 << 20)
#define SHORTEST_PIECE 512
#define LONGEST_PIECE 65536
#define MOST_PIECES 256

static int splits_for(const kernel_stage *stage, const gemm_shape *c) {
    int64_t outputs = stage_volume(stage, outer_axes(stage)), depth = stage_volume(stage, inner_axes(stage));
    for (int side = 0; side < SIDE_COUNT; side++)
        if (outputs < OUTPUTS_WANTED && stage_volume(stage, c->sides[side]) < SMALLEST_TILE) outputs *= 4;
    int64_t wanted = greater(OUTPUTS_WANTED / outputs, depth / LONGEST_PIECE);
    return gpu_clamp(lesser(wanted, depth / SHORTEST_PIECE), 1, MOST_PIECES);
}

/* The most positions that the axes can have. The tile does not change the order of a sum, so this may be exact. */
static double most_positions(const kernel_stage *stage, axis_set axes) {
    double count = 1;
    for (int axis = 0; axis < stage->axis_count; axis++) {
        const kernel_value *extent = &stage->values[stage->axes[axis].extent];
        if (axes & axis_bit(axis))
            count *= (double)(extent->kind == VALUE_CONST ? (int64_t)extent->bits : stage->axes[axis].magnitude);
    }
    return count;
}

/* The largest tiles, down to 64 x 64, that leave a block for each multiprocessor. */
static void choose_tiles(const gpu_builder *b, const kernel_stage *stage, const gemm_shape *c, int splits, int *tiles) {
    double results = most_positions(stage, outer_axes(stage)) * splits;
    int largest = stage->values[c->sum].dtype == TY_F64 ? LARGEST_TILE / 2 : LARGEST_TILE;
    for (int side = 0; side < SIDE_COUNT; side++)
        for (tiles[side] = SMALLEST_TILE; tiles[side] < largest && tiles[side] < most_positions(stage, c->sides[side]);)
            tiles[side] *= 2;
    for (int side = 0; side < SIDE_COUNT; side++)
        if (tiles[side] == LARGEST_TILE && results / tiles[SIDE_M] / tiles[SIDE_N] < b->device->processors)
            tiles[side] /= 2;
}

/* Tensor cores outrun shared memory unless each fragment serves many products, so where there are registers to spare,
 * four warps share even the largest tile. Two such blocks always fit on a multiprocessor. */
static int threads_for(const block_gemm *p, const int *tiles) {
    int most = gemm_is_direct(p) ? GPU_BLOCK_THREADS / 2 : GPU_BLOCK_THREADS;
    return gpu_clamp(tiles[SIDE_M] * tiles[SIDE_N] / RESULTS_FOR_EACH_THREAD, GPU_WARP, most);
}

/* Takes the numbers of the block's tile from the low digits of *block. */
static void peel_tile(ir_function *f, ir_value *block, const ir_value *counts, ir_value *tile) {
    ir_value band = gpu_peel(f, block, ir_mul(f, counts[SIDE_M], counts[SIDE_N]));
    tile[SIDE_N] = gpu_peel(f, &band, gpu_times(f, counts[SIDE_N], BAND_TILES));
    ir_value first = gpu_times(f, band, BAND_TILES);
    ir_value height = ir_with_int(f, OP_MIN, ir_sub(f, counts[SIDE_M], first), BAND_TILES);
    tile[SIDE_M] = ir_add(f, first, gpu_peel(f, &tile[SIDE_N], height));
    /* This changes nothing, but shows their bounds, so that masks fold away where the tiles divide the sizes. */
    for (int side = 0; side < SIDE_COUNT; side++)
        tile[side] = ir_min(f, tile[side], ir_with_int(f, OP_MAX, gpu_plus(f, counts[side], -1), 0));
}

bool gpu_contract(gpu_builder *b, const kernel_stage *stage) {
    gemm_shape c;
    gemm_shape_find(&c, stage, NO_AXIS);
    int splits = splits_for(stage, &c), tiles[SIDE_COUNT];
    choose_tiles(b, stage, &c, splits, tiles);
    thread_view tv;
    block_gemm p;
    if (!gpu_begin_stage(b, &tv, stage, "contract", GPU_BLOCK_THREADS) ||
        !gemm_plan_operands(&p, &tv, &c, b->device->tf32))
        return false;
    gpu_set_threads(b, threads_for(&p, tiles));
    ir_function *f = b->f;
    split_totals totals;
    if (splits > 1) split_totals_lay_out(&totals, &tv, splits);

    flat_axes batch = flatten_axes(&tv, outer_axes(stage) & ~c.sides[SIDE_M] & ~c.sides[SIDE_N], NO_VECTORS);
    ir_value counts[SIDE_COUNT], tile[SIDE_COUNT], blocks = gpu_times(f, flat_size(&tv, batch), splits);
    for (int side = 0; side < SIDE_COUNT; side++) {
        counts[side] = gpu_tiles(f, flat_size(&tv, p.factors[side].side), tiles[side]);
        blocks = ir_mul(f, blocks, counts[side]);
    }
    ir_value block = gpu_grid(b, blocks);
    peel_tile(f, &block, counts, tile);
    ir_value split = gpu_peel(f, &block, ir_int(f, splits));
    flat_enter(&tv, &tv.point, batch, block, 1);

    gemm_start(&p, tiles[SIDE_M], tiles[SIDE_N]);
    ir_value depth = flat_size(&tv, p.depth);
    ir_value each = gpu_tiles(f, depth, (int64_t)splits * GEMM_DEEPEST_SLICE);
    each = gpu_times(f, each, GEMM_DEEPEST_SLICE / p.slice);
    ir_value first = ir_mul(f, split, each);
    gemm_accumulate(&p, tile, first, ir_min(f, ir_add(f, first, each), gpu_tiles(f, depth, p.slice)));
    gemm_store(&p, tile, splits > 1 ? &totals : NULL, split);
    return gpu_end(b) && (splits == 1 || split_k_combine_pass(b, stage, splits));
}
