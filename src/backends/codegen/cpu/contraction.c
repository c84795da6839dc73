/* The loops of a contraction. An item is a run of slabs by a run of row blocks, in one batch and one part:
 *
 *     for each block of rows
 *         for each block of the depth
 *             stage the scalars
 *             for each slab
 *                 pack it, unless it is kept from an earlier block of rows
 *                 for each strip of rows
 *                     multiply, and add to the sums
 *                     after the last block of the depth, run the epilogue on the sums */
#include "backends/codegen/cpu/contraction.h"

#include "backends/codegen/cpu/band.h"
#include "backends/codegen/cpu/map.h"

#include <math.h>

/* A kernel of rows keeps its slabs if they take no more than this. */
#define KEPT_BYTES ((int64_t)4 << 20)
/* With less depth than this, listing the epilogue's memory costs more than fetching it saves. */
#define SHALLOW 16
/* With less depth than this and at least these rows, the epilogue does better to prefetch its own later rows. */
#define SELF_FETCHING_DEPTH 48
#define SELF_FETCHING_ROWS 64

typedef struct nest {
    lowering *l;
    const gemm_plan *c;
    point p;
    const region *whole;
    ir_value filled; /* whether there is anything to sum */

    gemm_partition shares;
    tiling k_blocks;
    band band; /* the one that is kept to block by block, so that slabs can be kept; or none */

    ir_value part, first_slab, end_slab, first_block;
} nest;

/* A block of rows by a block of the depth. */
typedef struct block {
    region rows, all; /* with the whole depth, and with this block of it */
    ir_value depth_index, is_last;
    ir_value skipped; /* the steps of the depth that come before the band */
    tile_operands operands;
} block;

/* Its columns lie side by side, in the packed memory and in the sums. */
typedef struct slab {
    region all;
    ir_value index, own_index; /* among all slabs, and among the item's */
    ir_value packed;
    ir_value first_column, end_column; /* those that the band leaves, from the start of a tile */
    prefetch_list next;                /* what the next slab is packed from */
} slab;

/* Lists a value of each position of the region's axes, and then the last one `spare` times more. It is the address in
 * the view, or if that has no base the offset. */
static ir_value list_places(nest *n, const view *v, const region *r, const axis_list *axes, int64_t most, int spare) {
    ir_function *f = n->p.f;
    point p = n->p;
    ir_value list = lowering_private(n->l, TY_I64, most + spare), place = ir_int(f, 0);
    view entries = {.base = list};
    region_lay_out(f, r, axes, ir_int(f, 1), &entries);
    region_enter(&p, r, axes);
    for (int i = 0; i < axes->count; i++)
        place = ir_add(f, place, ir_mul(f, p.positions[axes->at[i]], v->strides[axes->at[i]]));
    view_store(&p, &entries, v->base ? ir_retype(f, ir_offset(f, v->base, place), ir_vector(TY_I64, 1)) : place);
    region_leave(&p, axes);
    if (spare == 0) return list;
    ir_value end = ir_offset(f, list, region_volume(f, r, axes)), last = ir_read(f, end, ir_int(f, -1));
    for (int i = 0; i < spare; i++) ir_write(f, end, ir_int(f, i), last);
    return list;
}

static int64_t block_steps(const nest *n) {
    return clamped(analysis_bound(n->l->analysis, n->l->analysis->inner), 1, BLOCK_DEPTH);
}

/* Where the scalars of a block of rows are, or will be staged. */
static view locate_rows(nest *n, block *b) {
    const gemm_plan *c = n->c;
    ir_function *f = n->p.f;
    view memory = {.has_spare_lanes = true};
    if (c->packs_a) {
        int64_t pitch = staggered(block_steps(n) + c->tile.lanes, c->tile.dtype);
        memory.base = lowering_private(n->l, c->tile.dtype, pitch * c->mc);
        region_lay_out(f, &b->rows, &c->m, ir_int(f, pitch), &memory);
    } else {
        memory = point_view(&n->p, &n->p.stage->values[c->a].access, axes_set(&c->m) | axes_set(&c->k));
    }
    b->operands.rows = list_places(n, &memory, &b->rows, &c->m, c->mc, c->tile.mr - 1);
    b->operands.row_count = region_volume(f, &b->rows, &c->m);
    return memory;
}

static axis_list joined(const axis_list *slower, const axis_list *faster) {
    axis_list axes = *slower;
    for (int i = 0; i < faster->count; i++) axes.at[axes.count++] = faster->at[i];
    return axes;
}

/* Evaluates a factor into the view, unless the sum is empty. */
static void copy_factor(const nest *n, const region *r, const axis_list *axes, value_id factor, const view *into) {
    point p = n->p;
    ir_if(p.f, n->filled);
    p.anchor = ir_anchor(p.f);
    p.prefetches_rows = lowering_reads_large(n->l, factor);
    map_region(n->l, p, r, axes, factor, into);
    ir_end(p.f);
}

static void locate_depth(nest *n, const region *r, view memory, tile_operands *operands) {
    const gemm_plan *c = n->c;
    ir_function *f = n->p.f;
    operands->step_count = ir_select(f, n->filled, region_volume(f, r, &c->k), ir_int(f, 0));
    operands->origin = ir_int(f, 0);
    if (c->packs_a) {
        axis_list axes = joined(&c->m, &c->k);
        region_lay_out(f, r, &c->k, ir_int(f, 1), &memory);
        copy_factor(n, r, &axes, c->a, &memory);
    } else if (c->k.count == 1 && ir_is(f, memory.strides[c->k.at[0]], 1)) {
        operands->origin = r->first[c->k.at[0]];
    } else {
        memory.base = IR_NONE;
        operands->steps = list_places(n, &memory, r, &c->k, BLOCK_DEPTH, 0);
    }
}

static ir_value packed_at(const nest *n, const slab *s, ir_value step, ir_value column) {
    const gemm_plan *c = n->c;
    ir_function *f = n->p.f;
    ir_value gaps = ir_with_int(f, OP_MUL, ir_with_int(f, OP_DIV, column, c->nr), c->tile.panel_pitch - c->nr);
    ir_value top = ir_offset(f, s->packed, ir_add(f, column, gaps));
    return ir_offset(f, top, ir_with_int(f, OP_MUL, step, c->tile.step_pitch));
}

/* Columns that the last tile lacks are 0: whatever else lay there could be slow to multiply. */
static void pack(const nest *n, const slab *s) {
    const gemm_plan *c = n->c;
    ir_function *f = n->p.f;
    ir_value columns = region_volume(f, &s->all, &c->n), end = ir_round_up(f, columns, c->nr);
    ir_value lacking = ir_sub(f, columns, ir_with_int(f, OP_REM, columns, c->tile.lanes));
    if (lacking != end) {
        ir_value column = ir_loop(f, lacking, end, ir_int(f, c->tile.lanes));
        ir_value step = ir_repeat(f, region_volume(f, &s->all, &c->k));
        ir_store(f, packed_at(n, s, step, column), ir_const(f, ir_vector(c->tile.dtype, c->tile.lanes), 0), IR_NONE);
        ir_end(f);
        ir_end(f);
    }
    panels cut = {.columns.base = ir_int(f, 0), .width = c->nr, .gap = c->tile.panel_pitch - c->nr};
    view packed = {.base = s->packed, .has_spare_lanes = true, .panels = cut.gap ? &cut : NULL};
    region_lay_out(f, &s->all, &c->n, ir_int(f, 1), &cut.columns);
    region_lay_out(f, &s->all, &c->n, ir_int(f, 1), &packed);
    region_lay_out(f, &s->all, &c->k, ir_int(f, c->tile.step_pitch), &packed);
    axis_list axes = joined(&c->k, &c->n);
    copy_factor(n, &s->all, &axes, c->b, &packed);
}

static bool stores_by_rows(const nest *n) {
    axis_list stored = analysis_order(n->l->analysis, STORES, n->l->analysis->outer);
    return n->c->split.max_splits == 1 && axes_last(&stored) == axes_last(&n->c->m);
}

static bool epilogue_fetches_itself(const nest *n) {
    const analysis *s = n->l->analysis;
    bool leaves_cache = analysis_size(s, s->outer) > n->l->target->l2_bytes / 4 / (int64_t)dtype_size(n->c->tile.dtype);
    return lowering_is_parallel(n->l) && leaves_cache && analysis_size(s, s->inner) < SELF_FETCHING_DEPTH &&
           analysis_size(s, axes_set(&n->c->m)) >= SELF_FETCHING_ROWS && !stores_by_rows(n);
}

static void finish(const nest *n, region strip, ir_value sums) {
    const gemm_plan *c = n->c;
    ir_function *f = n->p.f;
    partials results = {.values = {.base = sums, .has_spare_rows = stores_by_rows(n)}};
    region_lay_out(f, &strip, &c->n, ir_int(f, 1), &results.values);
    region_lay_out(f, &strip, &c->m, ir_int(f, c->tile.pitch), &results.values);
    band_clip(f, &n->band, &strip);
    point p = n->p;
    if (c->split.max_splits == 1) {
        p.prefetches_rows = epilogue_fetches_itself(n);
        partials_finish(n->l, p, &strip, &results);
        return;
    }
    partials shared = split_k_results(n->l, &c->split, n->whole, n->part);
    point_substitute(&p, n->l->analysis->fold, IR_NONE, &results.values);
    map_region(n->l, p, &strip, &c->split.outer, n->l->analysis->fold, &shared.values);
}

static ir_value buffer_among(const nest *n, int64_t count, int64_t elements, ir_value which) {
    ir_value memory = lowering_private(n->l, n->c->tile.dtype, count * elements);
    return count == 1 ? memory : ir_offset(n->p.f, memory, ir_with_int(n->p.f, OP_MUL, which, elements));
}

static prefetch_list list_next_slab(nest *n, const block *b, const slab *s) {
    const gemm_plan *c = n->c;
    ir_function *f = n->p.f;
    if (c->keeps_b || !prefetch_list_helps(n->l, c->b) || analysis_size(n->l->analysis, axes_set(&c->m)) < FEW_ROWS)
        return (prefetch_list){0};
    prefetch_list ahead = prefetch_list_start(n->l);
    ir_value next = ir_with_int(f, OP_ADD, s->index, 1);
    ir_value wraps = ir_both(f, ir_equal(f, next, n->end_slab), ir_not(f, b->is_last));
    region after = tiling_tile(f, &n->k_blocks, &b->rows, ir_add(f, b->depth_index, ir_cast(f, wraps, TY_I64)));
    after = tiling_tile(f, &n->shares.n_blocks, &after, ir_select(f, wraps, n->first_slab, next));
    prefetch_list_add(n->l, &ahead, n->p, &after, axes_set(&c->k) | axes_set(&c->n), c->b);
    return ahead;
}

/* The lines that each turn of a tile's loop must fetch, to get through a strip's list. */
static int iteration_lines(const nest *n, bool stores, bool next_slab) {
    const gemm_plan *c = n->c;
    const analysis *s = n->l->analysis;
    double steps = (double)clamped(analysis_size(s, s->inner), 1, BLOCK_DEPTH);
    double rows = (double)clamped(analysis_size(s, axes_set(&c->m)), 1, c->mc);
    double per_product = stores ? prefetch_list_density(n->l, STORES) / steps : 0;
    if (next_slab) per_product += prefetch_list_density(n->l, c->b) / rows;
    return (int)clamped((int64_t)ceil(per_product * c->nr * c->tile.mr * c->tile.unroll), 1, PREFETCH_SPARE);
}

/* Lists what follows the multiplying of a strip: its epilogue, and some of the next slab. */
static void look_ahead(nest *n, const block *b, const slab *s, const region *strip, ir_value first_row,
                       tile_operands *operands) {
    const gemm_plan *c = n->c;
    ir_function *f = n->p.f;
    bool stores = c->split.max_splits == 1 && prefetch_list_helps(n->l, STORES) &&
                  analysis_size(n->l->analysis, n->l->analysis->inner) >= SHALLOW && !epilogue_fetches_itself(n);
    if (!stores && !s->next.lines) return;
    operands->ahead = prefetch_list_start(n->l);
    operands->iteration_lines = iteration_lines(n, stores, s->next.lines);
    if (s->next.lines) {
        ir_value size = ir_int(f, c->strip_rows);
        prefetch_list_add_share(f, &operands->ahead, &s->next, ir_divide_up(f, first_row, size),
                                ir_divide_up(f, b->operands.row_count, size));
    }
    if (stores) {
        ir_if(f, b->is_last);
        prefetch_list_add(n->l, &operands->ahead, n->p, strip, axes_set(&c->m) | axes_set(&c->n), STORES);
        ir_end(f);
    }
}

/* The sums of all the item's strips wait for the next block of the depth, if there can be one. */
static ir_value locate_sums(const nest *n, const slab *s, ir_value first_row) {
    const gemm_plan *c = n->c;
    ir_function *f = n->p.f;
    if (analysis_bound(n->l->analysis, n->l->analysis->inner) <= BLOCK_DEPTH)
        return buffer_among(n, 1, (c->strip_rows + c->tile.lanes) * c->tile.pitch, IR_NONE);
    ir_value sums = buffer_among(n, c->item_blocks, (c->mc + c->tile.lanes) * c->tile.pitch, s->own_index);
    return ir_offset(f, sums, ir_with_int(f, OP_MUL, first_row, c->tile.pitch));
}

static void multiply_strips(nest *n, const block *b, const slab *s) {
    const gemm_plan *c = n->c;
    ir_function *f = n->p.f;
    tile_operands operands = b->operands;
    region strip = s->all;
    ir_value first_row = ir_int(f, 0);
    if (c->strip_rows < c->mc) {
        int axis = c->m.at[0];
        first_row = ir_loop(f, first_row, operands.row_count, ir_int(f, c->strip_rows));
        operands.row_count = ir_with_int(f, OP_MIN, ir_sub(f, operands.row_count, first_row), c->strip_rows);
        strip.first[axis] = ir_add(f, strip.first[axis], first_row);
        strip.count[axis] = region_positive(f, operands.row_count);
    }
    ir_value sums = locate_sums(n, s, first_row);
    operands.rows = ir_offset(f, operands.rows, first_row);
    operands.slab = packed_at(n, s, b->skipped, s->first_column);
    operands.sums = ir_offset(f, sums, s->first_column);
    operands.column_count = ir_sub(f, s->end_column, s->first_column);
    look_ahead(n, b, s, &strip, first_row, &operands);
    microkernel_call(n->l, c->tile, &operands);
    ir_if(f, b->is_last);
    finish(n, strip, sums);
    ir_end(f);
    if (c->strip_rows < c->mc) ir_end(f);
}

static ir_value meets_band(const nest *n, const region *r) {
    ir_function *f = n->p.f;
    int axis = n->band.axis;
    if (axis == NO_AXIS) return ir_bool(f, true);
    ir_value begins_before = ir_less(f, r->first[axis], n->band.end);
    return ir_both(f, begins_before, ir_less(f, n->band.begin, ir_add(f, r->first[axis], r->count[axis])));
}

static void find_columns(const nest *n, slab *s) {
    ir_function *f = n->p.f;
    int axis = n->band.axis;
    s->first_column = ir_int(f, 0);
    s->end_column = region_volume(f, &s->all, &n->c->n);
    if (axis_bit(axis) != axes_set(&n->c->n)) return;
    region seen = s->all;
    band_clip(f, &n->band, &seen);
    ir_value first = ir_sub(f, seen.first[axis], s->all.first[axis]);
    s->first_column = ir_sub(f, first, ir_with_int(f, OP_REM, first, n->c->nr));
    s->end_column = ir_add(f, first, seen.count[axis]);
}

static void multiply_slabs(nest *n, const block *b) {
    const gemm_plan *c = n->c;
    ir_function *f = n->p.f;
    slab s = {.index = ir_loop(f, n->first_slab, n->end_slab, ir_int(f, 1))};
    s.own_index = ir_sub(f, s.index, n->first_slab);
    s.all = tiling_tile(f, &n->shares.n_blocks, &b->all, s.index);
    int64_t buffers = c->keeps_b ? ir_highest(f, n->k_blocks.count) * c->item_blocks : 1;
    ir_value kept = ir_add(f, ir_with_int(f, OP_MUL, b->depth_index, c->item_blocks), s.own_index);
    s.packed = buffer_among(n, buffers, c->b_elements, kept);
    ir_if(f, c->keeps_b ? n->first_block : meets_band(n, &s.all));
    pack(n, &s);
    ir_end(f);

    ir_if(f, meets_band(n, &s.all));
    find_columns(n, &s);
    s.next = list_next_slab(n, b, &s);
    multiply_strips(n, b, &s);
    ir_end(f);
    ir_end(f);
}

static void multiply_depth(nest *n, block *b, const view *scalars) {
    ir_function *f = n->p.f;
    b->depth_index = ir_repeat(f, n->k_blocks.count);
    b->all = tiling_tile(f, &n->k_blocks, &b->rows, b->depth_index);
    b->operands.is_first = ir_with_int(f, OP_EQ, b->depth_index, 0);
    b->is_last = ir_equal(f, ir_with_int(f, OP_ADD, b->depth_index, 1), n->k_blocks.count);
    b->skipped = ir_int(f, 0);
    region used = b->all;
    int axis = n->band.axis;
    if (n->l->analysis->inner & axis_bit(axis)) {
        ir_value end = ir_add(f, used.first[axis], used.count[axis]);
        b->operands.is_first = ir_binary(f, OP_LE, used.first[axis], n->band.begin);
        b->is_last = ir_binary(f, OP_LE, n->band.end, end);
        band_clip(f, &n->band, &used);
        /* A block that lies before the band is not multiplied, but its scalars may be staged. */
        used.first[axis] = ir_min(f, used.first[axis], ir_sub(f, end, used.count[axis]));
        b->skipped = ir_sub(f, used.first[axis], b->all.first[axis]);
    }
    locate_depth(n, &used, *scalars, &b->operands);
    multiply_slabs(n, b);
    ir_end(f);
}

static void multiply_rows(nest *n, const region *item, ir_value first, ir_value end) {
    ir_function *f = n->p.f;
    ir_value index = ir_loop(f, first, end, ir_int(f, 1));
    n->first_block = ir_both(f, n->first_block, ir_equal(f, index, first));
    block b = {.rows = tiling_tile(f, &n->shares.m_blocks, item, index)};
    view scalars = locate_rows(n, &b);
    multiply_depth(n, &b, &scalars);
    ir_end(f);
}

/* Where share `index` begins, when `total` things are dealt into `shares` even runs. */
static ir_value share_start(ir_function *f, ir_value index, ir_value total, ir_value shares) {
    return ir_div(f, ir_mul(f, index, total), ir_with_int(f, OP_MAX, shares, 1));
}

/* A kernel of rows keeps all of the slabs or none, since it has one item. */
static void keep_for_next_tile(nest *n, gemm_plan *c) {
    ir_function *f = n->p.f;
    int64_t slabs = ir_highest(f, n->shares.n_blocks.count),
            k_blocks = clamped(ir_highest(f, n->k_blocks.count), 1, INT32_MAX);
    int64_t slab_bytes = k_blocks * c->b_elements * (int64_t)dtype_size(c->tile.dtype);
    c->keeps_b &= n->band.axis == n->l->band.axis && slabs <= KEPT_BYTES / slab_bytes;
    n->first_block = n->l->first_tile;
    if (!c->keeps_b) return;
    c->item_blocks = slabs;
    n->shares.n_items = ir_int(f, 1);
}

/* A band of the only column axis or the only summed one leaves the blocks as they are. Any other narrows the region. */
static void take_band(nest *n, region *r) {
    const band *b = &n->l->band;
    bool by_blocks = axis_bit(b->axis) == axes_set(&n->c->n) || axis_bit(b->axis) == axes_set(&n->c->k);
    n->band = by_blocks ? *b : (band){.axis = NO_AXIS};
    if (!by_blocks) band_clip(n->p.f, b, r);
}

static void cut_depth(nest *n, const region *r) {
    const gemm_plan *c = n->c;
    n->k_blocks = tiling_start(n->p.f);
    tiling_fit(n->p.f, &n->k_blocks, r, &c->k, BLOCK_DEPTH, c->k.count > 1 ? 1 : c->tile.lanes);
}

void lower_contraction(lowering *l, point *p, const region *all) {
    ir_function *f = l->f;
    gemm_plan c = contraction_plan(l);
    region narrowed = *all, *whole = &narrowed;
    nest n = {.l = l, .c = &c, .p = *p, .whole = whole, .filled = region_filled(p, l->analysis->inner)};
    take_band(&n, whole);
    tiling batches = tiling_start(f), parts = split_k_tiling(f, &c.split, whole);
    tiling_fit(f, &batches, whole, &c.batch, 1, 1);
    cut_depth(&n, whole);
    ir_value others = ir_mul(f, batches.count, parts.count);
    n.shares = contraction_partition(l, &c, whole, others);
    if (!lowering_is_parallel(l)) keep_for_next_tile(&n, &c);

    const gemm_partition s = n.shares;
    ir_value index = lowering_items(l, &n.p, ir_mul(f, others, ir_mul(f, s.n_items, s.m_items)), l->analysis->outer);
    ir_value slab_share = index_digit(f, &index, s.n_items), row_share = index_digit(f, &index, s.m_items);
    n.part = index_digit(f, &index, parts.count);
    region item = tiling_tile(f, &batches, whole, index);
    for (int i = 0; i < c.batch.count; i++) n.p.positions[c.batch.at[i]] = item.first[c.batch.at[i]];
    if (c.split.max_splits > 1) {
        item = tiling_tile(f, &parts, &item, n.part);
        cut_depth(&n, &item);
    }
    n.first_slab = share_start(f, slab_share, s.n_blocks.count, s.n_items);
    n.end_slab = share_start(f, ir_with_int(f, OP_ADD, slab_share, 1), s.n_blocks.count, s.n_items);
    ir_value first = share_start(f, row_share, s.m_blocks.count, s.m_items);
    multiply_rows(&n, &item, first, share_start(f, ir_with_int(f, OP_ADD, row_share, 1), s.m_blocks.count, s.m_items));
    ir_end(f);
    split_k_combine(l, &c.split);
}
