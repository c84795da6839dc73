/* The schedule `contract`: a block for each tile of each batch, and under split-K for each split. */
#include "backends/codegen/gpu/gemm.h"
#include "backends/codegen/gpu/schedules.h"

static int splits_for(const struct gpu_gemm_order *t, const kernel_stage *stage, const gemm_shape *c) {
    int64_t outputs = stage_volume(stage, outer_axes(stage)), depth = stage_volume(stage, inner_axes(stage));
    /* Magnitudes overstate about twofold on each axis, and the table allows for two axes. */
    outputs = greater(outputs >> greater(stage->outer_count - 2, 0), 1);
    /* A side of magnitude 4 still takes a whole tile. */
    for (int side = 0; side < SIDE_COUNT; side++)
        if (outputs < t->split_outputs && stage_volume(stage, c->factors[side]->axes) < GEMM_SMALLEST_TILE)
            outputs *= 4;
    int64_t wanted = greater(t->split_outputs / outputs, depth / t->max_split);
    return gpu_clamp(lesser(wanted, depth / t->min_split), 1, t->max_splits);
}

/* The least tiles that cover M and N, up to the largest. Those are halved if a multiprocessor would be left idle. */
static void choose_tiles(const gpu_builder *b, const kernel_stage *stage, const gemm_shape *c, int splits, int *tiles) {
    double results = most_positions(stage, outer_axes(stage)) * splits;
    int most = b->tuning->gemm.max_tile, largest = stage->contraction.accumulator == TY_F64 ? most / 2 : most;
    for (int side = 0; side < SIDE_COUNT; side++)
        for (tiles[side] = GEMM_SMALLEST_TILE;
             tiles[side] < largest && tiles[side] < most_positions(stage, c->factors[side]->axes);)
            tiles[side] *= 2;
    for (int side = 0; side < SIDE_COUNT; side++)
        if (tiles[side] == most && results / tiles[SIDE_M] / tiles[SIDE_N] < b->device->processors) tiles[side] /= 2;
}

static int threads_for(const gpu_tuning *tuning, const block_gemm *p, const int *tiles) {
    const struct gpu_gemm_tuning *t = &tuning->gemm;
    if (gemm_suits_warpgroups(p, tiles))
        return gpu_clamp(tiles[SIDE_M] * tiles[SIDE_N] / tuning->warpgroup.thread_results, WARPGROUP_THREADS,
                         tiles[SIDE_M] / WARPGROUP_ROWS * WARPGROUP_THREADS);
    int most = gemm_is_direct(p) ? t->direct_threads : t->threads;
    return gpu_clamp(tiles[SIDE_M] * tiles[SIDE_N] / t->thread_results, GPU_WARP, most);
}

/* Takes the numbers of the block's tile from the low digits of *block, in grouped raster order: down `raster` tiles
 * along M, then on along N. */
static void peel_tile(ir_function *f, ir_value *block, const ir_value *counts, int raster, ir_value *tile) {
    ir_value group = gpu_peel(f, block, ir_mul(f, counts[SIDE_M], counts[SIDE_N]));
    tile[SIDE_N] = gpu_peel(f, &group, gpu_times(f, counts[SIDE_N], raster));
    ir_value first = gpu_times(f, group, raster);
    ir_value height = ir_with_int(f, OP_MIN, ir_sub(f, counts[SIDE_M], first), raster);
    tile[SIDE_M] = ir_add(f, first, gpu_peel(f, &tile[SIDE_N], height));
    /* This changes no value, but tells the builder their bounds, so that masks fold away where the tiles divide the
     * sizes. */
    for (int side = 0; side < SIDE_COUNT; side++)
        tile[side] = ir_min(f, tile[side], ir_with_int(f, OP_MAX, gpu_plus(f, counts[side], -1), 0));
}

typedef struct contraction {
    const kernel_stage *stage;
    gemm_shape shape;
    int splits, tiles[SIDE_COUNT];
    /* Of the pass under construction. */
    thread_view view;
    block_gemm gemm;
    split_totals totals;
} contraction;

/* Each pass plans alike, and so finds the same places in the workspace. */
static bool begin_pass(contraction *c, gpu_builder *b, const char *schedule) {
    if (!gpu_begin_stage(b, &c->view, c->stage, schedule, b->order->block_threads) ||
        !gemm_plan_operands(&c->gemm, &c->view, &c->shape))
        return false;
    if (c->splits > 1) split_totals_lay_out(&c->totals, &c->view, c->splits);
    gemm_plan_packing(&c->gemm, c->tiles);
    return true;
}

/* A wide tile fetches less for each product, but has a multiprocessor to itself, so nothing hides its start and end. */
static bool widen_tile(contraction *c, gpu_builder *b) {
    const struct gpu_warpgroup_tuning *t = &b->tuning->warpgroup;
    const kernel_stage *stage = c->stage;
    int most = b->tuning->gemm.max_tile;
    double blocks = most_positions(stage, outer_axes(stage)) * c->splits / (2.0 * most * most);
    if (!gpu_has_warpgroups(b) || c->tiles[SIDE_M] < most ||
        most_positions(stage, c->shape.factors[SIDE_N]->axes) < 2 * most ||
        most_positions(stage, inner_axes(stage)) < (double)t->wide_depth * c->splits || blocks < b->device->processors)
        return true;
    if (!begin_pass(c, b, "contract")) return false;
    if (gemm_suits_warpgroups(&c->gemm, c->tiles)) c->tiles[SIDE_N] = 2 * most;
    gpu_discard(b);
    return true;
}

static bool multiplying_pass(contraction *c, gpu_builder *b) {
    if (!begin_pass(c, b, "contract")) return false;
    const kernel_stage *stage = c->stage;
    const int splits = c->splits, *tiles = c->tiles;
    thread_view *tv = &c->view;
    block_gemm *p = &c->gemm;
    ir_function *f = b->f;
    gpu_set_threads(b, threads_for(b->tuning, p, tiles));

    flat_axes batch = flatten_axes(tv, stage->contraction.batch, NO_VECTORS);
    ir_value counts[SIDE_COUNT], tile[SIDE_COUNT], blocks = gpu_times(f, flat_size(tv, batch), splits);
    for (int side = 0; side < SIDE_COUNT; side++) {
        counts[side] = gpu_tiles(f, flat_size(tv, p->factors[side].side), tiles[side]);
        blocks = ir_mul(f, blocks, counts[side]);
    }
    ir_value block = gpu_grid(b, blocks);
    peel_tile(f, &block, counts, b->tuning->gemm.raster_tiles, tile);
    ir_value split = gpu_peel(f, &block, ir_int(f, splits));
    flat_enter(tv, &tv->point, batch, block, 1);
    gemm_enter_packed(p, tiles, block);

    if (splits > 1) ir_note(f, "split-K: %d splits", splits);
    if (!gemm_start(p, tiles)) return false;
    ir_value depth = flat_size(tv, p->depth);
    ir_value each = gpu_tiles(f, depth, (int64_t)splits * GEMM_DEEPEST_SLICE);
    each = gpu_times(f, each, GEMM_DEEPEST_SLICE / p->slice);
    ir_value first = ir_mul(f, split, each);
    gemm_accumulate(p, tile, first, ir_min(f, ir_add(f, first, each), gpu_tiles(f, depth, p->slice)));
    gemm_store(p, tile, splits > 1 ? &c->totals : NULL, split);
    return gpu_end(b);
}

bool gpu_contract(gpu_builder *b, const kernel_stage *stage) {
    contraction c = {.stage = stage};
    gemm_shape_find(&c.shape, b->order, stage);
    c.splits = splits_for(&b->order->gemm, stage, &c.shape);
    choose_tiles(b, stage, &c.shape, c.splits, c.tiles);
    if (!widen_tile(&c, b)) return false;
    for (int side = 0; side < SIDE_COUNT; side++) {
        if (!begin_pass(&c, b, "pack")) return false;
        if (!c.gemm.factors[side].is_packed)
            gpu_discard(b);
        else if (!gemm_packing_pass(&c.gemm, side, c.tiles[side]))
            return false;
    }
    return multiplying_pass(&c, b) && (c.splits == 1 || split_k_combine_pass(b, stage, c.splits));
}
