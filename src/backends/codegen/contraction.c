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

    ir_value part, first_panel, end_panel, first_block;
} nest;

/* The element of `scalars` for a row and a step of the depth is at base + rows[row] + (steps[step] or step * stride).
 */
typedef struct scalar_source {
    ir_value base, rows, steps, stride;
} scalar_source;

static ir_value offset_in(const point *p, const view *v, const axis_list *axes) {
    ir_value offset = ir_int(p->f, 0);
    for (int i = 0; i < axes->count; i++)
        offset = ir_add(p->f, offset, ir_mul(p->f, p->positions[axes->at[i]], v->strides[axes->at[i]]));
    return offset;
}

/* Lists the view's offsets over the region's axes, and then the last one `spare` times more. */
static ir_value list_offsets(nest *n, const view *v, const region *r, const axis_list *axes, int64_t most, int spare) {
    ir_function *f = n->p.f;
    point p = n->p;
    ir_value list = lowering_private(n->l, TY_I64, most + spare);
    view entries = {.base = list};
    region_lay_out(f, r, axes, ir_int(f, 1), &entries);
    region_enter(&p, r, axes);
    view_store(&p, &entries, offset_in(&p, v, axes));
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

/* What does not depend on the block of the depth. */
static scalar_source locate_rows(nest *n, const region *block, view *memory) {
    const contraction *c = n->c;
    ir_function *f = n->p.f;
    scalar_source source = {0};
    if (c->staging == STAGING_NONE) {
        const kernel_access *access = &n->p.stage->values[c->scalars].access;
        *memory = point_view(&n->p, access, axes_set(&c->rows) | axes_set(&c->depth));
    } else {
        source.base = lowering_private(n->l, c->dtype, staggered(c->block_depth) * staggered(c->block_rows));
        *memory = (view){.base = source.base};
        region_lay_out(f, block, &c->rows, ir_int(f, staged_stride(c, true)), memory);
    }
    source.base = memory->base;
    source.rows = list_offsets(n, memory, block, &c->rows, c->block_rows, c->height - 1);
    return source;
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

static scalar_source locate_depth(nest *n, const region *block, scalar_source source, view memory) {
    const contraction *c = n->c;
    ir_function *f = n->p.f;
    if (c->staging != STAGING_NONE) {
        source.stride = ir_int(f, staged_stride(c, false));
        region_lay_out(f, block, &c->depth, source.stride, &memory);
        axis_list axes = c->staging == STAGING_ALONG_DEPTH ? joined(&c->rows, &c->depth) : joined(&c->depth, &c->rows);
        copy_factor(n, block, &axes, c->scalars, &memory);
    } else if (c->depth.count > 1) {
        source.steps = list_offsets(n, &memory, block, &c->depth, c->block_depth, 0);
    } else {
        source.stride = memory.strides[c->depth.at[0]];
        source.base = ir_offset(f, source.base, ir_mul(f, block->first[c->depth.at[0]], source.stride));
    }
    return source;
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

static ir_value vector_at(ir_function *f, const contraction *c, ir_value memory, int vector) {
    return ir_offset(f, memory, ir_int(f, (int64_t)vector * c->lanes));
}

/* The inner loop: the tile's rows, from `row` on, times the panel. The sums are added to or, if `is_first`, replaced.
 */
static void multiply(const nest *n, const scalar_source *source, ir_value row, ir_value panel, ir_value steps,
                     ir_value sums, ir_value is_first) {
    const contraction *c = n->c;
    ir_function *f = n->p.f;
    int vectors = c->width / c->lanes, count = c->height * vectors;
    ir_value rows[TILE_MAX_HEIGHT], totals[TILE_MAX_HEIGHT * TILE_MAX_VECTORS], columns[TILE_MAX_VECTORS];
    for (int i = 0; i < c->height; i++)
        rows[i] = ir_offset(f, source->base, ir_read(f, source->rows, ir_with_int(f, OP_ADD, row, i)));
    for (int i = 0; i < count; i++) totals[i] = ir_variable(f, ir_const(f, ir_vector(c->dtype, c->lanes), 0));

    ir_value step = ir_repeat(f, steps), line = ir_offset(f, panel, ir_with_int(f, OP_MUL, step, c->width));
    ir_value offset = source->steps ? ir_read(f, source->steps, step) : ir_mul(f, step, source->stride);
    for (int j = 0; j < vectors; j++) columns[j] = ir_load(f, vector_at(f, c, line, j), c->lanes, IR_NONE, IR_NONE);
    for (int i = 0; i < c->height; i++) {
        ir_value factor = ir_read(f, rows[i], offset);
        for (int j = 0; j < vectors; j++) {
            ir_value total = totals[i * vectors + j];
            ir_set(f, total, ir_mulacc(f, factor, columns[j], ir_get(f, total)));
        }
    }
    ir_end(f);

    if (!ir_is(f, is_first, 1)) {
        ir_if(f, ir_not(f, is_first));
        for (int i = 0; i < count; i++) {
            ir_value before = ir_load(f, vector_at(f, c, sums, i), c->lanes, IR_NONE, IR_NONE);
            ir_set(f, totals[i], ir_add(f, before, ir_get(f, totals[i])));
        }
        ir_end(f);
    }
    for (int i = 0; i < count; i++) ir_store(f, vector_at(f, c, sums, i), ir_get(f, totals[i]), IR_NONE);
}

static void finish(const nest *n, const region *panel, ir_value sums) {
    const contraction *c = n->c;
    ir_function *f = n->p.f;
    partials results = {.values.base = sums};
    region_lay_out(f, panel, &c->columns, ir_int(f, 1), &results.values);
    region_lay_out(f, panel, &c->rows, ir_int(f, c->width), &results.values);
    if (c->split.most_parts == 1) {
        partials_finish(n->l, n->p, panel, &results);
        return;
    }
    point p = n->p;
    partials shared = split_results(n->l, &c->split, n->whole, n->part);
    point_substitute(&p, n->l->survey->fold, IR_NONE, &results.values);
    map_region(n->l, p, panel, &c->split.outer, n->l->survey->fold, &shared.values);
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

static void multiply_block(nest *n, const region *block, const scalar_source *source, ir_value depth_index) {
    const contraction *c = n->c;
    ir_function *f = n->p.f;
    int64_t depth_blocks = ir_highest(f, n->depth_blocks.count);
    ir_value index = ir_loop(f, n->first_panel, n->end_panel, ir_int(f, 1)), own = ir_sub(f, index, n->first_panel);
    region panel = tiling_tile(f, &n->panels, block, index);
    ir_value kept = ir_add(f, ir_with_int(f, OP_MUL, depth_index, n->most_panels), own);
    ir_value packed = buffer_among(n, n->keeps_panels ? depth_blocks * n->most_panels : 1, panel_elements(n), kept);
    ir_if(f, n->keeps_panels ? n->first_block : ir_bool(f, true));
    pack(n, &panel, packed);
    ir_end(f);

    ir_value sums = buffer_among(n, depth_blocks > 1 ? n->most_panels : 1, c->block_rows * c->width, own);
    ir_value steps = ir_select(f, n->filled, region_volume(f, block, &c->depth), ir_int(f, 0));
    ir_value row = ir_loop(f, ir_int(f, 0), region_volume(f, block, &c->rows), ir_int(f, c->height));
    ir_value tile_sums = ir_offset(f, sums, ir_with_int(f, OP_MUL, row, c->width));
    multiply(n, source, row, packed, steps, tile_sums, ir_with_int(f, OP_EQ, depth_index, 0));
    ir_end(f);

    ir_if(f, ir_equal(f, ir_with_int(f, OP_ADD, depth_index, 1), n->depth_blocks.count));
    finish(n, &panel, sums);
    ir_end(f);
    ir_end(f);
}

static void multiply_rows(nest *n, const region *item, ir_value first, ir_value end) {
    ir_function *f = n->p.f;
    ir_value index = ir_loop(f, first, end, ir_int(f, 1));
    n->first_block = ir_both(f, n->first_block, ir_equal(f, index, first));
    region rows = tiling_tile(f, &n->row_blocks, item, index);
    view memory;
    scalar_source source = locate_rows(n, &rows, &memory);
    ir_value depth_index = ir_repeat(f, n->depth_blocks.count);
    region block = tiling_tile(f, &n->depth_blocks, &rows, depth_index);
    source = locate_depth(n, &block, source, memory);
    multiply_block(n, &block, &source, depth_index);
    ir_end(f);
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
    n->keeps_panels = same && panels <= KEPT_BYTES / panel_bytes;
    n->first_block = n->l->first_tile;
    if (n->keeps_panels) n->most_panels = panels;
}

void lower_contraction(lowering *l, point *p, const region *whole) {
    ir_function *f = l->f;
    contraction c = contraction_plan(l);
    nest n = {.l = l, .c = &c, .p = *p, .whole = whole, .filled = region_filled(p, l->survey->inner)};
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
