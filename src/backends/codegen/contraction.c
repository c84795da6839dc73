/* The loops of a contraction. An item is a run of panels by a run of row blocks, in one batch and one part:
 *
 *     for each block of rows
 *         for each block of the depth
 *             stage the scalars
 *             for each panel
 *                 pack it, unless it is kept from an earlier block of rows
 *                 for each tile of rows: multiply, and add to the sums
 *                 after the last block of the depth, run the epilogue on the sums */
#include "backends/codegen/contraction.h"

#include "backends/codegen/band.h"
#include "backends/codegen/lookahead.h"

/* Packed panels are kept for all of an item's rows if they take no more than this. */
#define KEPT_BYTES ((int64_t)4 << 20)
/* The multiplications that are worth an item. */
#define LEAST_ITEM ((int64_t)1 << 18)

typedef struct nest {
    lowering *l;
    const contraction *c;
    point p;
    const region *whole;
    ir_value filled; /* whether there is anything to sum */

    tiling row_blocks, depth_blocks, panels;
    int64_t most_panels; /* in an item */
    bool keeps_panels;

    band band; /* the one that is kept to block by block, so that panels can be kept; or none */

    ir_value part, first_panel, end_panel, first_block;
} nest;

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

/* A run of memory that begins on a cache line, and whose repeats do not all fall into the same few sets. */
static int64_t staggered(int64_t elements) { return rounded_up(elements, (int64_t)2 * IR_MAX_LANES) + IR_MAX_LANES; }

static int64_t staged_stride(const contraction *c, bool of_rows) {
    if (of_rows) return c->staging == STAGING_ALONG_DEPTH ? staggered(c->block_depth) : 1;
    return c->staging == STAGING_ALONG_ROWS ? staggered(c->block_rows) : 1;
}

/* Where the scalars of a block of rows are, or will be staged. */
static view locate_rows(nest *n, const region *block, tile_operands *operands) {
    const contraction *c = n->c;
    ir_function *f = n->p.f;
    view memory = {0};
    if (c->staging == STAGING_NONE) {
        memory = point_view(&n->p, &n->p.stage->values[c->scalars].access, axes_set(&c->rows) | axes_set(&c->depth));
    } else {
        memory.base = lowering_private(n->l, c->dtype, staggered(c->block_depth) * staggered(c->block_rows));
        region_lay_out(f, block, &c->rows, ir_int(f, staged_stride(c, true)), &memory);
    }
    operands->rows = list_places(n, &memory, block, &c->rows, c->block_rows, c->height - 1);
    operands->row_count = region_volume(f, block, &c->rows);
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
    map_region(n->l, p, r, axes, factor, into);
    ir_end(p.f);
}

static void locate_depth(nest *n, const region *block, view memory, tile_operands *operands) {
    const contraction *c = n->c;
    ir_function *f = n->p.f;
    ir_value start = ir_int(f, 0);
    if (c->staging != STAGING_NONE) {
        region_lay_out(f, block, &c->depth, ir_int(f, staged_stride(c, false)), &memory);
        axis_list axes = c->staging == STAGING_ALONG_DEPTH ? joined(&c->rows, &c->depth) : joined(&c->depth, &c->rows);
        copy_factor(n, block, &axes, c->scalars, &memory);
        for (int i = 0; i < c->depth.count; i++)
            start = ir_sub(f, start, ir_mul(f, block->first[c->depth.at[i]], memory.strides[c->depth.at[i]]));
    }
    operands->step_count = ir_select(f, n->filled, region_volume(f, block, &c->depth), ir_int(f, 0));
    bool in_place_along =
        c->staging == STAGING_NONE && c->depth.count == 1 && ir_is(f, memory.strides[c->depth.at[0]], 1);
    if (in_place_along || c->staging == STAGING_ALONG_DEPTH) {
        operands->origin = in_place_along ? block->first[c->depth.at[0]] : ir_int(f, 0);
        return;
    }
    memory.base = IR_NONE;
    operands->origin = start;
    operands->steps = list_places(n, &memory, block, &c->depth, c->block_depth, 0);
}

/* Columns that the panel lacks are 0: whatever else lay there could be slow to multiply. */
static void pack(const nest *n, const region *panel, ir_value memory) {
    const contraction *c = n->c;
    ir_function *f = n->p.f;
    ir_value columns = region_volume(f, panel, &c->columns);
    ir_value lacking = ir_sub(f, columns, ir_with_int(f, OP_REM, columns, c->lanes));
    if (!ir_is(f, lacking, c->width)) {
        ir_value column = ir_offset(f, memory, ir_loop(f, lacking, ir_int(f, c->width), ir_int(f, c->lanes)));
        ir_value step = ir_repeat(f, region_volume(f, panel, &c->depth));
        ir_value zeros = ir_const(f, ir_vector(c->dtype, c->lanes), 0);
        ir_store(f, ir_offset(f, column, ir_with_int(f, OP_MUL, step, c->width)), zeros, IR_NONE);
        ir_end(f);
        ir_end(f);
    }
    view packed = {.base = memory};
    region_lay_out(f, panel, &c->columns, ir_int(f, 1), &packed);
    region_lay_out(f, panel, &c->depth, ir_int(f, c->width), &packed);
    axis_list axes = joined(&c->depth, &c->columns);
    copy_factor(n, panel, &axes, c->vectors, &packed);
}

static void finish(const nest *n, region panel, ir_value sums) {
    const contraction *c = n->c;
    ir_function *f = n->p.f;
    partials results = {.values.base = sums};
    region_lay_out(f, &panel, &c->columns, ir_int(f, 1), &results.values);
    region_lay_out(f, &panel, &c->rows, ir_int(f, c->width), &results.values);
    band_clip(f, &n->band, &panel);
    if (c->split.most_parts == 1) {
        partials_finish(n->l, n->p, &panel, &results);
        return;
    }
    point p = n->p;
    partials shared = split_results(n->l, &c->split, n->whole, n->part);
    point_substitute(&p, n->l->survey->fold, IR_NONE, &results.values);
    map_region(n->l, p, &panel, &c->split.outer, n->l->survey->fold, &shared.values);
}

/* One of `count` buffers of `elements` each. */
static ir_value buffer_among(const nest *n, int64_t count, int64_t elements, ir_value which) {
    ir_value memory = lowering_private(n->l, n->c->dtype, count * elements);
    return count == 1 ? memory : ir_offset(n->p.f, memory, ir_with_int(n->p.f, OP_MUL, which, elements));
}

static int64_t panel_elements(const nest *n) {
    const survey *s = n->l->survey;
    return clamped(survey_bound(s, s->inner), 1, n->c->block_depth) * n->c->width;
}

/* A block of rows by a block of the depth. */
typedef struct block {
    region rows, all; /* with the whole depth, and with this block of it */
    ir_value depth_index, is_last;
    ir_value skipped; /* the steps of the depth that come before the band */
    tile_operands operands;
} block;

/* Lists what follows the multiplying of a panel: its epilogue, and the packing of the next. */
static void look_ahead(nest *n, const block *b, const region *panel, ir_value index, tile_operands *operands) {
    const contraction *c = n->c;
    ir_function *f = n->p.f;
    bool stores = c->split.most_parts == 1 && lookahead_helps(n->l, STORES);
    bool vectors = !n->keeps_panels && lookahead_helps(n->l, c->vectors) &&
                   survey_size(n->l->survey, axes_set(&c->rows)) >= FEW_ROWS;
    if (!stores && !vectors) return;
    lookahead ahead = lookahead_start(n->l);
    if (stores) {
        ir_if(f, b->is_last);
        lookahead_add(n->l, &ahead, n->p, panel, axes_set(&c->rows) | axes_set(&c->columns), STORES);
        ir_end(f);
    }
    if (vectors) {
        ir_value next = ir_with_int(f, OP_ADD, index, 1);
        ir_value wraps = ir_both(f, ir_equal(f, next, n->end_panel), ir_not(f, b->is_last));
        region after = tiling_tile(f, &n->depth_blocks, &b->rows, ir_add(f, b->depth_index, ir_cast(f, wraps, TY_I64)));
        after = tiling_tile(f, &n->panels, &after, ir_select(f, wraps, n->first_panel, next));
        lookahead_add(n->l, &ahead, n->p, &after, axes_set(&c->depth) | axes_set(&c->columns), c->vectors);
    }
    operands->lines = ahead.lines;
    operands->line_count = ir_get(f, ahead.count);
}

static ir_value meets_band(const nest *n, const region *r) {
    ir_function *f = n->p.f;
    int axis = n->band.axis;
    if (axis == NO_AXIS) return ir_bool(f, true);
    ir_value begins_before = ir_less(f, r->first[axis], n->band.end);
    return ir_both(f, begins_before, ir_less(f, n->band.begin, ir_add(f, r->first[axis], r->count[axis])));
}

static void multiply_panels(nest *n, const block *b) {
    const contraction *c = n->c;
    ir_function *f = n->p.f;
    int64_t depth_blocks = ir_highest(f, n->depth_blocks.count);
    ir_value index = ir_loop(f, n->first_panel, n->end_panel, ir_int(f, 1)), own = ir_sub(f, index, n->first_panel);
    region panel = tiling_tile(f, &n->panels, &b->all, index);
    ir_value kept = ir_add(f, ir_with_int(f, OP_MUL, b->depth_index, n->most_panels), own);
    ir_value packed = buffer_among(n, n->keeps_panels ? depth_blocks * n->most_panels : 1, panel_elements(n), kept);
    ir_if(f, n->keeps_panels ? n->first_block : meets_band(n, &panel));
    pack(n, &panel, packed);
    ir_end(f);

    ir_if(f, meets_band(n, &panel));
    tile_operands operands = b->operands;
    operands.panel = ir_offset(f, packed, ir_with_int(f, OP_MUL, b->skipped, c->width));
    operands.sums = buffer_among(n, depth_blocks > 1 ? n->most_panels : 1, c->block_rows * c->width, own);
    look_ahead(n, b, &panel, index, &operands);
    tile_multiply(n->l, (tile_shape){c->dtype, c->lanes, c->width / c->lanes, c->height}, &operands);
    ir_if(f, b->is_last);
    finish(n, panel, operands.sums);
    ir_end(f);
    ir_end(f);
    ir_end(f);
}

static void multiply_depth(nest *n, block *b, const view *scalars) {
    ir_function *f = n->p.f;
    b->depth_index = ir_repeat(f, n->depth_blocks.count);
    b->all = tiling_tile(f, &n->depth_blocks, &b->rows, b->depth_index);
    b->operands.is_first = ir_with_int(f, OP_EQ, b->depth_index, 0);
    b->is_last = ir_equal(f, ir_with_int(f, OP_ADD, b->depth_index, 1), n->depth_blocks.count);
    b->skipped = ir_int(f, 0);
    region used = b->all;
    int axis = n->band.axis;
    if (n->l->survey->inner & axis_bit(axis)) {
        ir_value end = ir_add(f, used.first[axis], used.count[axis]);
        b->operands.is_first = ir_binary(f, OP_LE, used.first[axis], n->band.begin);
        b->is_last = ir_binary(f, OP_LE, n->band.end, end);
        band_clip(f, &n->band, &used);
        /* A block that lies before the band is not multiplied, but its scalars may be staged. */
        used.first[axis] = ir_min(f, used.first[axis], ir_sub(f, end, used.count[axis]));
        b->skipped = ir_sub(f, used.first[axis], b->all.first[axis]);
    }
    locate_depth(n, &used, *scalars, &b->operands);
    multiply_panels(n, b);
    ir_end(f);
}

static void multiply_rows(nest *n, const region *item, ir_value first, ir_value end) {
    ir_function *f = n->p.f;
    ir_value index = ir_loop(f, first, end, ir_int(f, 1));
    n->first_block = ir_both(f, n->first_block, ir_equal(f, index, first));
    block b = {.rows = tiling_tile(f, &n->row_blocks, item, index)};
    view scalars = locate_rows(n, &b.rows, &b.operands);
    multiply_depth(n, &b, &scalars);
    ir_end(f);
}

/* Where share `index` begins, when `total` things are dealt into `shares` even runs. */
static ir_value share_start(ir_function *f, ir_value index, ir_value total, ir_value shares) {
    return ir_div(f, ir_mul(f, index, total), ir_with_int(f, OP_MAX, shares, 1));
}

typedef struct shares {
    ir_value of_panels, of_rows;
} shares;

/* Sharing out the panels costs least, unless the scalars are staged, as they are for each share. */
static shares share_out(nest *n, ir_value others) {
    const contraction *c = n->c;
    ir_function *f = n->p.f;
    ir_value one = ir_int(f, 1);
    shares s = {ir_divide_up(f, n->panels.count, ir_int(f, n->most_panels)), one};
    if (!lowering_is_parallel(n->l)) return s;
    axis_list all = axes_in(axes_below(n->p.stage->axis_count));
    ir_value threads = ir_input(f, IR_INPUT_THREADS);
    ir_value worth = ir_with_int(f, OP_MAX, ir_with_int(f, OP_DIV, region_volume(f, n->whole, &all), LEAST_ITEM), 1);
    ir_value plenty = ir_select(f, ir_less(f, one, threads), ir_with_int(f, OP_MUL, threads, 8), one);
    ir_value wanted = ir_divide_up(f, ir_min(f, plenty, worth), others);
    ir_value needed = ir_divide_up(f, ir_min(f, threads, worth), others);

    s.of_rows = ir_min(f, n->row_blocks.count, wanted);
    ir_value per_panel_share = ir_divide_up(f, c->staging == STAGING_NONE ? wanted : needed, s.of_rows);
    s.of_panels = ir_max(f, s.of_panels, per_panel_share);
    ir_value even = ir_mul(f, ir_divide_up(f, s.of_panels, needed), needed);
    ir_value few = ir_less(f, ir_mul(f, s.of_panels, s.of_rows), wanted);
    s.of_panels = ir_min(f, ir_select(f, few, even, s.of_panels), n->panels.count);
    return s;
}

/* Blocks of rows shrink where there would not otherwise be an item for each thread. */
static void cut_rows(nest *n, ir_value others) {
    const contraction *c = n->c;
    ir_function *f = n->p.f;
    ir_value budget = ir_int(f, c->block_rows);
    if (lowering_is_parallel(n->l)) {
        ir_value blocks = ir_divide_up(f, ir_input(f, IR_INPUT_THREADS), ir_mul(f, others, n->panels.count));
        ir_value even = ir_divide_up(f, region_volume(f, n->whole, &c->rows), blocks);
        budget = ir_min(f, ir_with_int(f, OP_MAX, ir_round_up(f, even, c->height), (int64_t)4 * c->height), budget);
    }
    n->row_blocks = tiling_start(f);
    tiling_fit_value(f, &n->row_blocks, n->whole, &c->rows, budget, c->height);
}

/* In a kernel of rows, panels outlive a tile only if they are the same for the next, and for all of the batch. */
static void choose_keeping(nest *n, ir_value batches) {
    const contraction *c = n->c;
    const survey *s = n->l->survey;
    ir_function *f = n->p.f;
    int64_t depth_blocks = clamped(ir_highest(f, n->depth_blocks.count), 1, INT32_MAX);
    int64_t panel_bytes = depth_blocks * panel_elements(n) * (int64_t)dtype_size(c->dtype);
    int64_t panels = ir_highest(f, n->panels.count);
    n->most_panels = clamped(panels, 1, c->block_panels);
    if (lowering_is_parallel(n->l)) {
        bool many_rows = survey_size(s, axes_set(&c->rows)) > 4 * c->block_rows;
        n->keeps_panels =
            many_rows && c->split.most_parts == 1 && n->most_panels <= n->l->target->l2_bytes / 2 / panel_bytes;
        return;
    }
    bool same = !(s->values[c->vectors].varies & axis_bit(n->l->kernel->row_axes - 1)) && ir_is(f, batches, 1);
    same &= n->band.axis == n->l->band.axis;
    n->keeps_panels = same && panels <= KEPT_BYTES / panel_bytes;
    n->first_block = n->l->first_tile;
    if (n->keeps_panels) n->most_panels = panels;
}

/* A band of the only column axis or the only summed one leaves the blocks as they are. Any other narrows the region. */
static void take_band(nest *n, region *r) {
    const band *b = &n->l->band;
    bool by_blocks = axis_bit(b->axis) == axes_set(&n->c->columns) || axis_bit(b->axis) == axes_set(&n->c->depth);
    n->band = by_blocks ? *b : (band){.axis = NO_AXIS};
    if (!by_blocks) band_clip(n->p.f, b, r);
}

void lower_contraction(lowering *l, point *p, const region *all) {
    ir_function *f = l->f;
    contraction c = contraction_plan(l);
    region narrowed = *all, *whole = &narrowed;
    nest n = {.l = l, .c = &c, .p = *p, .whole = whole, .filled = region_filled(p, l->survey->inner)};
    take_band(&n, whole);
    tiling batches = tiling_start(f), parts = split_parts(f, &c.split, whole);
    n.panels = n.depth_blocks = batches;
    tiling_fit(f, &batches, whole, &c.batch, 1, 1);
    tiling_fit(f, &n.panels, whole, &c.columns, c.width, c.lanes);
    tiling_fit(f, &n.depth_blocks, whole, &c.depth, c.block_depth, c.depth.count > 1 ? 1 : c.lanes);
    ir_value others = ir_mul(f, batches.count, parts.count);
    cut_rows(&n, others);
    choose_keeping(&n, batches.count);
    shares s = share_out(&n, others);

    ir_value index = lowering_items(l, &n.p, ir_mul(f, others, ir_mul(f, s.of_panels, s.of_rows)), l->survey->outer);
    ir_value panel_share = index_digit(f, &index, s.of_panels), row_share = index_digit(f, &index, s.of_rows);
    n.part = index_digit(f, &index, parts.count);
    region item = tiling_tile(f, &batches, whole, index);
    for (int i = 0; i < c.batch.count; i++) n.p.positions[c.batch.at[i]] = item.first[c.batch.at[i]];
    if (c.split.most_parts > 1) {
        item = tiling_tile(f, &parts, &item, n.part);
        n.depth_blocks = tiling_start(f);
        tiling_fit(f, &n.depth_blocks, &item, &c.depth, c.block_depth, c.depth.count > 1 ? 1 : c.lanes);
    }
    n.first_panel = share_start(f, panel_share, n.panels.count, s.of_panels);
    n.end_panel = share_start(f, ir_with_int(f, OP_ADD, panel_share, 1), n.panels.count, s.of_panels);
    ir_value first = share_start(f, row_share, n.row_blocks.count, s.of_rows);
    multiply_rows(&n, &item, first,
                  share_start(f, ir_with_int(f, OP_ADD, row_share, 1), n.row_blocks.count, s.of_rows));
    ir_end(f);
    split_combine(l, &c.split);
}
