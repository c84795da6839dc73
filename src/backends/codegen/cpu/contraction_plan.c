/* Which factor is packed, and the sizes of tiles and blocks: the cheapest by an estimate in cycles. */
#include "backends/codegen/cpu/contraction.h"

#include <math.h>

/* With no more rows or columns than this, a product is read in place, unless that takes gathers and its other side and
 * its depth are both long enough to repay packing. */
#define THIN 4
#define REPAYS_PACKING 16
#define MOST_SLABS 64
#define SLAB_COLUMNS 256
/* A slab shares the second cache with the next one, the scalars and the sums, and often with another thread. */
#define SLABS_IN_CACHE 6
/* Counting a loop's turns takes issue slots, which a core's other thread competes for. So a turn has about this many
 * vector products, if the contraction has enough in all to repay compiling that. */
#define ITERATION_PRODUCTS 96
#define UNROLLED_WORK ((int64_t)1 << 19)
/* A block has enough rows to repay packing a slab, or fewer if the slab is kept for the next. */
#define BLOCK_ROWS 528
#define KEPT_BLOCK_ROWS 396
/* Of an item, between blocks of the depth. */
#define SUMS_BYTES ((int64_t)1 << 20)
/* A contraction with at most this many results and at least this depth is split. */
#define SPLIT_RESULTS ((int64_t)1 << 18)
#define SPLIT_DEPTH 16384
#define SPLIT_PARTIALS ((int64_t)1 << 22)
#define MOST_PARTS 64
/* For a line from the second cache, and for one from memory. */
#define LINE_WAIT 3.0
#define MEMORY_WAIT 10.0
/* The first cache holds this many lines, whatever their stride is likely to be; and more of a scratch, whose rows are
 * staggered. */
#define FEW_LINES 32
#define SCRATCH_LINES 128

/* The outer axes along which one factor varies and the other does not. */
static uint32_t own_axes(const analysis *s, value_id factor, value_id other) {
    uint32_t axes = s->values[factor].varies & ~s->values[other].varies & s->outer;
    for (int axis = 0; axis < s->stage->outer_count; axis++)
        if (s->bound[axis] == 1) axes &= ~axis_bit(axis);
    return axes;
}

/* Whether vectors along any long axis would have to be gathered. */
static bool is_crossed(const analysis *s, value_id product) {
    uint32_t long_axes = 0, strided = 0;
    for (int axis = 0; axis < s->stage->axis_count; axis++) long_axes |= s->bound[axis] > THIN ? axis_bit(axis) : 0;
    analysis_mark(s, product);
    for (value_id id = 0; id < s->stage->value_count; id++) {
        if (!s->marks[id] || s->stage->values[id].kind != VALUE_LOAD) continue;
        stride_sets address = analysis_access(s, &s->stage->values[id].access);
        strided |= address.varies & ~address.unit;
    }
    return !(long_axes & ~strided);
}

bool contraction_suits(const analysis *s) {
    value_id factors[2];
    if (!analysis_factors(s, factors) || !s->inner) return false;
    int64_t first = analysis_bound(s, own_axes(s, factors[0], factors[1]));
    int64_t second = analysis_bound(s, own_axes(s, factors[1], factors[0]));
    if (first > THIN && second > THIN) return true;
    bool reuses_both = first > 1 && second > 1 && (first > REPAYS_PACKING || second > REPAYS_PACKING);
    return reuses_both && analysis_bound(s, s->inner) > REPAYS_PACKING &&
           is_crossed(s, s->stage->values[s->fold].operands[0]);
}

static double size_of(const analysis *s, const axis_list *axes) { return (double)analysis_size(s, axes_set(axes)); }

/* The vectors that it takes to cover the axes, with vectors along one of them. */
static double vectors_over(const analysis *s, uint32_t axes, int along) {
    return (double)analysis_size(s, axes & ~axis_bit(along)) * ceil((double)s->size[along] / analysis_lanes(s, along));
}

static double slab_count(const analysis *s, const gemm_plan *c) { return ceil(size_of(s, &c->n) / (double)c->nc); }

static double copy_cost(const analysis *s, value_id root, uint32_t axes, int along) {
    return vectors_over(s, axes, along) * (1 + analysis_vector_cost(s, root, along, axes));
}

static bool is_plain_load(const analysis *s, value_id id, uint32_t axes) {
    const kernel_value *v = &s->stage->values[id];
    if (v->kind != VALUE_LOAD || v->operands[0] != NO_VALUE) return false;
    stride_sets address = analysis_access(s, &v->access);
    return !(address.varies & ~address.linear & axes);
}

/* Scalars that lie along neither the depth nor a window take a new cache line at every step, for every slab. */
static double choose_staging(const analysis *s, gemm_plan *c) {
    uint32_t axes = axes_set(&c->m) | s->inner;
    double passes = ceil(slab_count(s, c) / (double)c->item_blocks), in_place = INFINITY;
    double staged = passes * copy_cost(s, c->a, axes, axes_last(&c->k));
    if (is_plain_load(s, c->a, axes)) {
        const kernel_access *access = &s->stage->values[c->a].access;
        bool along = analysis_access(s, access).unit & s->inner;
        double visits = analysis_size(s, s->inner) <= (access->scratch ? SCRATCH_LINES : FEW_LINES)
                            ? slab_count(s, c)
                            : ceil(size_of(s, &c->n) / c->nr);
        in_place = along ? 0 : LINE_WAIT * (double)analysis_size(s, axes) / c->tile.mr * visits;
    }
    c->packs_a = staged < in_place;
    /* Several slabs in an item share the staging, but keep their sums waiting further away. */
    if (!c->packs_a && analysis_bound(s, s->inner) > BLOCK_DEPTH) c->item_blocks = 1;
    return fmin(staged, in_place);
}

/* Alone, a contraction keeps one slab that has all the columns and fits the cache at its whole depth. In a kernel of
 * rows, slabs outlive a tile only if they are the same for the next, and for all of the batch. */
static bool can_keep_slabs(const lowering *l, const gemm_plan *c, int64_t column_bytes) {
    const analysis *s = l->analysis;
    if (lowering_is_parallel(l))
        return c->split.max_splits == 1 && analysis_size(s, axes_set(&c->m)) > BLOCK_ROWS &&
               c->nc >= analysis_size(s, axes_set(&c->n)) && column_bytes <= l->target->l2_bytes / c->nc;
    bool same = !(s->values[c->b].varies & axis_bit(l->kernel->row_axes - 1));
    return same && analysis_bound(s, axes_set(&c->batch)) == 1;
}

static bool transposes_results(const analysis *s, const gemm_plan *c) {
    axis_list stored = analysis_order(s, STORES, axes_set(&c->m) | axes_set(&c->n));
    return axes_last(&stored) != axes_last(&c->n);
}

/* A tile streams best through memory of its own, but a vector that is packed must not lie across two tiles. */
static void choose_panels(const analysis *s, gemm_plan *c) {
    int last = axes_last(&c->n);
    const kernel_value *extent = &s->stage->values[s->stage->axes[last].extent];
    bool whole_vectors =
        extent->kind == VALUE_CONST && extent->bits % c->tile.lanes == 0 && last >= s->kernel->row_axes;
    bool has_panels = c->n.count == 1 || whole_vectors;
    int64_t steps = clamped(analysis_bound(s, s->inner), 1, BLOCK_DEPTH);
    c->tile.step_pitch = has_panels ? c->nr : c->tile.pitch;
    c->tile.panel_pitch = has_panels ? staggered(steps * c->nr, c->tile.dtype) : c->nr;
    c->b_elements = has_panels ? c->nc / c->nr * c->tile.panel_pitch : steps * c->tile.pitch;
}

static int unroll(const analysis *s, const tile_shape *tile) {
    int steps = tile->mr * tile->vectors > ITERATION_PRODUCTS / 8 ? 4 : 8;
    bool repays = analysis_whole_size(s, s->outer | s->inner) >= UNROLLED_WORK;
    return repays && analysis_size(s, s->inner) >= (int64_t)4 * steps ? steps : 1;
}

static void choose_blocks(const lowering *l, gemm_plan *c) {
    const analysis *s = l->analysis;
    int64_t bytes = (int64_t)dtype_size(c->tile.dtype), depth = analysis_size(s, s->inner), height = c->tile.mr;
    int64_t columns = rounded_up(analysis_size(s, axes_set(&c->n)), c->nr);
    int64_t fitting = l->target->l2_bytes / SLABS_IN_CACHE / (clamped(depth, 1, BLOCK_DEPTH) * bytes);
    c->nc = clamped(rounded_up(clamped(fitting, 1, SLAB_COLUMNS), c->nr), 1, columns);
    /* A row of several axes is packed a run at a time, and the last run may spill. */
    c->tile.pitch = staggered(c->nc + (c->n.count > 1 ? c->tile.lanes : 0), c->tile.dtype);
    choose_panels(s, c);
    c->tile.unroll = unroll(s, &c->tile);
    c->keeps_b = can_keep_slabs(l, c, depth * bytes);

    int64_t rows = rounded_up(analysis_size(s, axes_set(&c->m)), height);
    c->mc = clamped(rounded_up(c->keeps_b ? KEPT_BLOCK_ROWS : BLOCK_ROWS, height), 1, rows);
    /* A strip's sums stay in the first cache, but whole squares must be there to be turned. */
    int64_t tiles = clamped(l->target->l1_bytes / 2 / (height * c->nc * bytes), 1, 8);
    if (transposes_results(s, c)) tiles = 8;
    /* Rows of several axes cannot be cut into strips of whole tiles. */
    c->strip_rows = c->m.count > 1 ? c->mc : clamped(tiles * height, 1, c->mc);
    int64_t slabs = clamped((int64_t)slab_count(s, c), 1, c->keeps_b ? 1 : MOST_SLABS);
    bool sums_wait = analysis_bound(s, s->inner) > BLOCK_DEPTH;
    c->item_blocks = sums_wait ? clamped(SUMS_BYTES / (c->mc * c->tile.pitch * bytes), 1, slabs) : slabs;
}

static double estimate(const lowering *l, gemm_plan *c) {
    const analysis *s = l->analysis;
    choose_blocks(l, c);
    double rows = size_of(s, &c->m), depth = size_of(s, &c->k), height = c->tile.mr, vectors = c->tile.vectors;
    /* A step waits for its multiplications, their latency or its loads. Each load and each line delays it a little. */
    double step = fmax(fmax(height * vectors / 2, 4), 0.6 * (height + vectors)) + 0.2 * (height + vectors);
    double lines = vectors * l->target->vector_bytes / CACHE_LINE;
    step += c->tile.step_pitch == c->nr ? 0.25 * lines : 0.5 * ceil(lines);
    double tiles = ceil(rows / height) * ceil(size_of(s, &c->n) / c->nr);
    double cost = tiles * (depth * step + 20 + height * vectors);

    int along = axes_last(&c->n);
    uint32_t columns = axes_set(&c->n);
    double packings = c->keeps_b ? 1 : ceil(rows / (double)c->mc);
    /* Slabs that are kept serve the other tiles of rows too. */
    if (c->keeps_b) packings *= rows / (double)analysis_whole_size(s, axes_set(&c->m));
    cost += packings * copy_cost(s, c->b, columns | s->inner, along);
    if (rows < 3.0 * FEW_ROWS && lowering_reads_large(l, c->b))
        cost += MEMORY_WAIT * vectors_over(s, columns | s->inner, along);
    cost += choose_staging(s, c);
    return cost + (transposes_results(s, c) ? 6 * rows * size_of(s, &c->n) / s->lanes : 0);
}

static split_k choose_split(const lowering *l) {
    const analysis *s = l->analysis;
    split_k parts = {.max_splits = 1, .min_terms = (int64_t)4 * BLOCK_DEPTH, .inner = axes_in(s->inner)};
    parts.outer = analysis_order(s, STORES, s->outer);
    int64_t results = analysis_bound(s, s->outer);
    if (lowering_is_parallel(l) && results <= SPLIT_RESULTS && analysis_bound(s, s->inner) >= SPLIT_DEPTH)
        parts.max_splits = clamped(SPLIT_PARTIALS / results, 1, MOST_PARTS);
    return parts;
}

gemm_plan contraction_plan(const lowering *l) {
    const analysis *s = l->analysis;
    value_id factors[2];
    analysis_factors(s, factors);
    gemm_plan c = {.k = axes_in(s->inner)};
    c.tile = (tile_shape){.dtype = s->stage->values[s->fold].dtype, .lanes = s->lanes};
    c.split = choose_split(l);
    gemm_plan best = c;
    double least = INFINITY;
    for (int side = 0; side < 2; side++) {
        c.a = factors[side];
        c.b = factors[!side];
        uint32_t rows = own_axes(s, c.a, c.b), columns = own_axes(s, c.b, c.a);
        c.m = axes_in(rows);
        c.n = axes_in(columns);
        c.batch = axes_in(s->outer & ~rows & ~columns);
        for (int vectors = TILE_MAX_VECTORS; vectors > 0; vectors--) {
            int spare = l->target->vector_registers - vectors - (l->target->fused_multiply_add ? 1 : 2);
            c.tile.vectors = vectors;
            c.nr = vectors * s->lanes;
            for (c.tile.mr = (int)clamped(spare / vectors, 1, TILE_MAX_HEIGHT); c.tile.mr >= 4; c.tile.mr--) {
                double cost = estimate(l, &c);
                if (cost < least) best = c;
                least = fmin(cost, least);
            }
        }
    }
    return best;
}
