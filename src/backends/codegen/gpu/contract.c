/* A contraction over a whole grid: a block for each tile of each batch, and for each piece of K if tiles are few. */
#include "backends/codegen/gpu/product.h"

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

static int pieces_for(const kernel_stage *stage, const contraction *c) {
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
static void choose_tiles(const gpu_builder *b, const kernel_stage *stage, const contraction *c, int pieces,
                         int *tiles) {
    double results = most_positions(stage, outer_axes(stage)) * pieces;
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
static int threads_for(const product *p, const int *tiles) {
    int most = product_is_direct(p) ? GPU_BLOCK_THREADS / 2 : GPU_BLOCK_THREADS;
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
    contraction c;
    contraction_find(&c, stage, NO_AXIS);
    int pieces = pieces_for(stage, &c), tiles[SIDE_COUNT];
    choose_tiles(b, stage, &c, pieces, tiles);
    site s;
    product p;
    if (!gpu_begin_stage(b, &s, stage, "contract", GPU_BLOCK_THREADS) || !product_plan(&p, &s, &c, b->device->tf32))
        return false;
    gpu_set_threads(b, threads_for(&p, tiles));
    ir_function *f = b->f;
    piece_totals totals;
    if (pieces > 1) pieces_lay_out(&totals, &s, pieces);

    span batch = span_along(&s, outer_axes(stage) & ~c.sides[SIDE_M] & ~c.sides[SIDE_N], (grain){NO_AXIS, 1, 1});
    ir_value counts[SIDE_COUNT], tile[SIDE_COUNT], blocks = gpu_times(f, span_size(&s, batch), pieces);
    for (int side = 0; side < SIDE_COUNT; side++) {
        counts[side] = gpu_tiles(f, span_size(&s, p.factors[side].side), tiles[side]);
        blocks = ir_mul(f, blocks, counts[side]);
    }
    ir_value block = gpu_grid(b, blocks);
    peel_tile(f, &block, counts, tile);
    ir_value piece = gpu_peel(f, &block, ir_int(f, pieces));
    span_enter(&s, &s.point, batch, block, 1);

    product_start(&p, tiles[SIDE_M], tiles[SIDE_N]);
    ir_value depth = span_size(&s, p.depth);
    ir_value each = gpu_tiles(f, depth, (int64_t)pieces * PRODUCT_DEEPEST_SLICE);
    each = gpu_times(f, each, PRODUCT_DEEPEST_SLICE / p.slice);
    ir_value first = ir_mul(f, piece, each);
    product_accumulate(&p, tile, first, ir_min(f, ir_add(f, first, each), gpu_tiles(f, depth, p.slice)));
    product_store(&p, tile, pieces > 1 ? &totals : NULL, piece);
    return gpu_end(b) && (pieces == 1 || pieces_finish(b, stage, pieces));
}
