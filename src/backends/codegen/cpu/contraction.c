/* The loops of a contraction. A work item is a run of blocks of M by a run of blocks of N, in one batch and one split:
 *
 *     for each block of M
 *         for each block of K
 *             pack A, unless it is read in place
 *             for each block of N
 *                 pack B, unless it is kept from an earlier block of M, or the launch has brought it packed
 *                 for each strip of rows
 *                     call the microkernel, which adds to the sums
 *                     after the last block of K, run the epilogue on the sums */
#include "backends/codegen/cpu/contraction.h"

#include "backends/codegen/cpu/band.h"
#include "backends/codegen/cpu/map.h"
#include "backends/codegen/cpu/prefetch.h"
#include "backends/codegen/cpu/prepacked.h"

#include <inttypes.h>

typedef struct gemm {
    lowering *l;
    const gemm_plan *plan;
    point p;
    const region *whole;
    ir_value has_terms; /* whether K is not empty */
    gemm_partition cut;
    tiling k_blocks;
    gemm_prefetch prefetch;
    int64_t a_range; /* the pitch of the ranges, if A is windows */
    band band;       /* of N or K, outside which blocks are skipped; or none */

    /* Of the item: its split, its run of blocks of N, and whether a kept B is still to be packed. */
    ir_value split, first_n_block, end_n_block, packs_kept_b;
} gemm;

/* mc x kc. */
typedef struct a_block {
    region rows, all; /* with the whole of K, and with this block of it */
    ir_value k_index, is_last;
    ir_value skipped; /* the steps of K that come before the band */
    tile_operands operands;
} a_block;

/* kc x nc. Its columns are numbered densely, both in the packed memory and in the sums. */
typedef struct b_block {
    region all;
    ir_value index, own_index; /* among all blocks of N, and among the item's */
    ir_value packed;
    ir_value first_column, end_column; /* those that the band leaves; the first is that of a tile */
    prefetch_list next;                /* what the next block is packed from */
} b_block;

/* A table with an i64 for each of the region's positions along the axes, of which there are at most `most`: its address
 * in the view, or if that has no base its offset. The last entry is repeated `padding` more times. */
static ir_value tabulate(gemm *g, const view *v, const region *r, const axis_list *axes, int64_t most, int padding) {
    ir_function *f = g->p.f;
    point p = g->p;
    ir_value list = lowering_private(g->l, TY_I64, most + padding), offset = ir_int(f, 0);
    view entries = {.base = list};
    region_lay_out(f, r, axes, ir_int(f, 1), &entries);
    region_enter(&p, r, axes);
    for (int i = 0; i < axes->count; i++)
        offset = ir_add(f, offset, ir_mul(f, p.positions[axes->at[i]], v->strides[axes->at[i]]));
    view_store(&p, &entries, v->base ? ir_retype(f, ir_offset(f, v->base, offset), ir_vector(TY_I64, 1)) : offset);
    region_leave(&p, axes);
    if (padding == 0) return list;
    ir_value end = ir_offset(f, list, region_volume(f, r, axes)), last = ir_read(f, end, ir_int(f, -1));
    for (int i = 0; i < padding; i++) ir_write(f, end, ir_int(f, i), last);
    return list;
}

/* Reserves the ranges of a block of A's windows, and lays out its M axes. `range` receives the pitch of the ranges. */
static view lay_out_windows(gemm *g, const region *rows, int64_t *range) {
    const gemm_plan *plan = g->plan;
    const windows *w = &plan->a_windows;
    ir_function *f = g->p.f;
    int64_t counts[KERNEL_MAX_AXES], m_ranges = 1, k_ranges = 1;
    for (int axis = 0; axis < g->p.stage->axis_count; axis++) {
        bool is_cut = axes_set(&g->k_blocks.axes) & axis_bit(axis);
        counts[axis] =
            lesser(ir_highest(f, is_cut ? g->k_blocks.size[axis] : rows->count[axis]), g->l->analysis->size[axis]);
        if (axes_set(&plan->m) & ~w->run & axis_bit(axis)) m_ranges = lesser(m_ranges * counts[axis], plan->mc);
        if (axes_set(&plan->k) & ~w->run & axis_bit(axis)) k_ranges = lesser(k_ranges * counts[axis], plan->kc);
    }
    *range = staggered(windows_span(w, counts), plan->tile.dtype);
    view memory = {.base = lowering_private(g->l, plan->tile.dtype, m_ranges * k_ranges * *range)};
    axis_list others = axes_in(axes_set(&plan->m) & ~w->run);
    region_lay_out(f, rows, &others, ir_int(f, k_ranges * *range), &memory);
    windows_lay_out(f, w, rows, axes_set(&plan->m), &memory);
    return memory;
}

/* Gives where a block of M finds A, in place or packed, and tabulates the addresses of its rows. */
static view locate_a_rows(gemm *g, a_block *a) {
    const gemm_plan *plan = g->plan;
    ir_function *f = g->p.f;
    view memory = {.has_spare_lanes = true};
    if (plan->a_windows.run) {
        memory = lay_out_windows(g, &a->rows, &g->a_range);
    } else if (plan->packs_a) {
        int64_t pitch = staggered(plan->kc + plan->tile.lanes, plan->tile.dtype);
        memory.base = lowering_private(g->l, plan->tile.dtype, pitch * plan->mc);
        region_lay_out(f, &a->rows, &plan->m, ir_int(f, pitch), &memory);
    } else {
        memory = point_view(&g->p, &g->p.stage->values[plan->a].access, axes_set(&plan->m) | axes_set(&plan->k));
    }
    a->operands.rows = tabulate(g, &memory, &a->rows, &plan->m, plan->mc, plan->tile.mr - 1);
    a->operands.row_count = region_volume(f, &a->rows, &plan->m);
    return memory;
}

/* Evaluates a factor over the slower and then the faster axes into the view, unless K is empty. */
static void pack(const gemm *g, const region *r, const axis_list *slower, const axis_list *faster, value_id factor,
                 const view *into) {
    point p = g->p;
    axis_list axes = *slower;
    for (int i = 0; i < faster->count; i++) axes.at[axes.count++] = faster->at[i];
    ir_if(p.f, g->has_terms);
    p.anchor = ir_anchor(p.f);
    map_task task = {.root = factor, .into = into, .end_to_end = axes_set(faster)};
    task.prefetches_rows = prefetch_packing(g->l, factor);
    map_region(g->l, p, r, &axes, task);
    ir_end(p.f);
}

/* Lays out the K axes of A's windows, and widens them. Gives how far that moved the base, in elements. */
static ir_value widen_windows(const gemm *g, const region *r, view *memory) {
    const gemm_plan *plan = g->plan;
    ir_function *f = g->p.f;
    ir_type address = ir_vector(TY_I64, 1);
    ir_value before = ir_retype(f, memory->base, address);
    axis_list others = axes_in(axes_set(&plan->k) & ~plan->a_windows.run);
    region_lay_out(f, r, &others, ir_int(f, g->a_range), memory);
    windows_lay_out(f, &plan->a_windows, r, axes_set(&plan->k), memory);
    ir_if(f, g->has_terms);
    windows_widen(&plan->a_windows, g->p, r, axes_set(&plan->m) | axes_set(&plan->k), memory, plan->tile.lanes);
    ir_end(f);
    ir_value bytes = ir_sub(f, ir_retype(f, memory->base, address), before);
    return ir_with_int(f, OP_DIV, bytes, (int64_t)dtype_size(plan->tile.dtype));
}

/* Tells the microkernel where the steps of a block of K lie in A's rows: packed here, contiguous in place, or at
 * tabulated offsets. The last makes a convolution direct, with no im2col: its window is those offsets. */
static void locate_a_steps(gemm *g, const region *r, view memory, tile_operands *operands) {
    const gemm_plan *plan = g->plan;
    ir_function *f = g->p.f;
    operands->step_count = ir_select(f, g->has_terms, region_volume(f, r, &plan->k), ir_int(f, 0));
    bool is_windows = plan->a_windows.run;
    operands->origin = is_windows ? widen_windows(g, r, &memory) : ir_int(f, 0);
    if (plan->packs_a && !is_windows) {
        region_lay_out(f, r, &plan->k, ir_int(f, 1), &memory);
        pack(g, r, &plan->m, &plan->k, plan->a, &memory);
    } else if (!is_windows && plan->k.count == 1 && ir_is(f, memory.strides[plan->k.at[0]], 1)) {
        operands->origin = r->first[plan->k.at[0]];
    } else {
        memory.base = IR_NONE;
        operands->steps = tabulate(g, &memory, r, &plan->k, g->l->order->gemm.kc, 0);
    }
}

/* The address of B[step, column] in a packed block. */
static ir_value packed_at(const gemm *g, const b_block *b, ir_value step, ir_value column) {
    const tile_shape *tile = &g->plan->tile;
    ir_function *f = g->p.f;
    ir_value gaps = ir_with_int(f, OP_MUL, ir_with_int(f, OP_DIV, column, tile->nr), tile->panel_pitch - tile->nr);
    ir_value top = ir_offset(f, b->packed, ir_add(f, column, gaps));
    return ir_offset(f, top, ir_with_int(f, OP_MUL, step, tile->step_pitch));
}

/* The columns that the last tile lacks are set to 0, since stale subnormals there would be slow to multiply. */
static void pack_b(const gemm *g, const b_block *b) {
    const gemm_plan *plan = g->plan;
    const tile_shape *tile = &plan->tile;
    ir_function *f = g->p.f;
    ir_value columns = region_volume(f, &b->all, &plan->n), end = ir_round_up(f, columns, tile->nr);
    ir_value whole_vectors = ir_sub(f, columns, ir_with_int(f, OP_REM, columns, tile->lanes));
    if (whole_vectors != end) {
        ir_value column = ir_loop(f, whole_vectors, end, ir_int(f, tile->lanes));
        ir_value step = ir_repeat(f, region_volume(f, &b->all, &plan->k));
        ir_store(f, packed_at(g, b, step, column), ir_const(f, ir_vector(tile->b_dtype, tile->lanes), 0), IR_NONE);
        ir_end(f);
        ir_end(f);
    }
    panels cut = {.columns.base = ir_int(f, 0), .width = tile->nr, .gap = tile->panel_pitch - tile->nr};
    view packed = {.base = b->packed, .has_spare_lanes = true, .panels = cut.gap ? &cut : NULL};
    region_lay_out(f, &b->all, &plan->n, ir_int(f, 1), &cut.columns);
    region_lay_out(f, &b->all, &plan->n, ir_int(f, 1), &packed);
    region_lay_out(f, &b->all, &plan->k, ir_int(f, tile->step_pitch), &packed);
    pack(g, &b->all, &plan->k, &plan->n, plan->b, &packed);
}

/* Runs the epilogue on a box of finished sums, or with split-K copies them to the split's results. */
static void finish_box(const gemm *g, region box, ir_value sums) {
    const gemm_plan *plan = g->plan;
    const analysis *s = g->l->analysis;
    ir_function *f = g->p.f;
    partials results = {.values = {.base = sums, .has_spare_rows = gemm_stores_along_m(plan)}};
    region_lay_out(f, &box, &plan->n, ir_int(f, 1), &results.values);
    region_lay_out(f, &box, &plan->m, ir_int(f, plan->tile.pitch), &results.values);
    band_clip(f, &g->band, &box);
    point p = g->p;
    if (plan->split.max_splits == 1) {
        partials_finish(g->l, p, &box, &results, g->prefetch.epilogue_rows);
        return;
    }
    partials shared = split_k_results(g->l, &plan->split, g->whole, g->split);
    point_substitute(&p, s->fold, IR_NONE, &results.values);
    map_region(g->l, p, &box, &plan->split.outer, (map_task){.root = s->fold, .into = &shared.values});
}

/* Reserves `count` private buffers of one size, and gives the one of this index. */
static ir_value buffer_among(const gemm *g, ty_dtype dtype, int64_t count, int64_t elements, ir_value index) {
    ir_value memory = lowering_private(g->l, dtype, count * elements);
    return count == 1 ? memory : ir_offset(g->p.f, memory, ir_with_int(g->p.f, OP_MUL, index, elements));
}

/* With `batches_on`, the block that lies so many positions of the batch further on. */
static void list_prepacked(const gemm *g, const prefetch_list *list, const region *block, ir_value batches_on) {
    const gemm_plan *plan = g->plan;
    const packed_layout *layout = &plan->prepacking.layout;
    ir_function *f = g->p.f;
    ir_value corner = prepacked_address(g->l, plan->b_side, &plan->prepacking, block);
    corner =
        ir_offset(f, corner, ir_with_int(f, OP_MUL, batches_on, packed_panels(layout) * packed_panel_elements(layout)));
    ir_value bytes = ir_with_int(f, OP_MUL, region_volume(f, block, &plan->k), layout->width * layout->element_bytes);
    ir_value panel = ir_repeat(f, ir_divide_up(f, region_volume(f, block, &plan->n), ir_int(f, layout->width)));
    prefetch_list_add_run(g->l, list,
                          ir_offset(f, corner, ir_with_int(f, OP_MUL, panel, packed_panel_elements(layout))), bytes);
    ir_end(f);
}

/* The next block of B is the item's next along N, or after the last of those its first in the next block of K. A
 * packed copy goes on into the next position of the batch. */
static prefetch_list list_next_b(gemm *g, const a_block *a, const b_block *b) {
    const gemm_plan *plan = g->plan;
    ir_function *f = g->p.f;
    prefetch_list list = prefetch_list_start(g->l);
    ir_value next = ir_with_int(f, OP_ADD, b->index, 1);
    ir_value wraps = ir_both(f, ir_equal(f, next, g->end_n_block), ir_not(f, a->is_last));
    region after = tiling_tile(f, &g->k_blocks, &a->rows, ir_add(f, a->k_index, ir_cast(f, wraps, TY_I64)));
    after = tiling_tile(f, &g->cut.n_blocks, &after, ir_select(f, wraps, g->first_n_block, next));
    if (gemm_is_prepacked(plan)) {
        ir_if(f, prepacked_is_given(g->l));
        ir_value ends = ir_both(f, a->is_last, ir_equal(f, next, g->cut.n_blocks.count));
        if (plan->prepacking.layout.batch_rank == 0) ends = ir_bool(f, false);
        region in_copy = after;
        for (const int *axis = plan->k.at; axis < plan->k.at + plan->k.count; axis++)
            in_copy.first[*axis] = ir_select(f, ends, a->rows.first[*axis], after.first[*axis]);
        list_prepacked(g, &list, &in_copy, ir_cast(f, ends, TY_I64));
        ir_else(f);
    }
    prefetch_list_add(g->l, &list, g->p, &after, axes_set(&plan->k) | axes_set(&plan->n), plan->b);
    if (gemm_is_prepacked(plan)) ir_end(f);
    return list;
}

/* Some rows of a block, in the order of its M axes. */
typedef struct strip {
    ir_value first_row, row_count;
} strip;

/* Opens a loop over the boxes that make up a strip: one for each line of the last M axis that it touches, unless it is
 * the whole block. `skipped` receives the strip's rows before the box. */
static region enter_strip(const gemm *g, const region *block, strip rows, ir_value *skipped) {
    const axis_list *m = &g->plan->m;
    ir_function *f = g->p.f;
    region box = *block;
    *skipped = ir_int(f, 0);
    if (g->plan->strip_rows >= g->plan->mc) {
        ir_repeat(f, ir_int(f, 1));
        return box;
    }
    int last = axes_last(m);
    ir_value length = block->count[last], end = ir_add(f, rows.first_row, rows.row_count);
    ir_value line = m->count == 1
                        ? ir_repeat(f, ir_int(f, 1))
                        : ir_loop(f, ir_div(f, rows.first_row, length), ir_divide_up(f, end, length), ir_int(f, 1));
    ir_value start = ir_mul(f, line, length), first = m->count == 1 ? rows.first_row : ir_max(f, start, rows.first_row);
    ir_value count = m->count == 1 ? rows.row_count : ir_sub(f, ir_min(f, ir_add(f, start, length), end), first);
    if (m->count > 1) *skipped = ir_sub(f, first, rows.first_row);
    box.first[last] = ir_add(f, box.first[last], ir_sub(f, first, start));
    box.count[last] = region_positive(f, count);
    for (int i = m->count - 2; i >= 0; i--) {
        box.first[m->at[i]] = ir_add(f, box.first[m->at[i]], index_digit(f, &line, block->count[m->at[i]]));
        box.count[m->at[i]] = ir_int(f, 1);
    }
    return box;
}

/* What the microkernel fetches while it multiplies a strip: the strip's share of the next B, and what its epilogue
 * loads and stores. */
static prefetch_list list_for_strip(gemm *g, const a_block *a, const b_block *b, strip rows) {
    const gemm_plan *plan = g->plan;
    ir_function *f = g->p.f;
    prefetch_list list = prefetch_list_start(g->l);
    if (g->prefetch.next_b) {
        ir_value height = ir_int(f, plan->strip_rows), strips = ir_divide_up(f, a->operands.row_count, height);
        prefetch_list_add_share(g->l, &list, &b->next, ir_divide_up(f, rows.first_row, height), strips);
    }
    if (g->prefetch.epilogue) {
        ir_if(f, a->is_last);
        region box = enter_strip(g, &b->all, rows, &(ir_value){0});
        prefetch_list_add(g->l, &list, g->p, &box, axes_set(&plan->m) | axes_set(&plan->n), STORES);
        ir_end(f);
        ir_end(f);
    }
    return list;
}

/* With one block of K, every strip uses the same memory. With more, the sums of all the item's strips wait for the
 * next. A transposing epilogue may read up to `lanes` spare rows. */
static ir_value locate_sums(const gemm *g, const b_block *b, ir_value first_row) {
    const gemm_plan *plan = g->plan;
    const tile_shape *tile = &plan->tile;
    ir_function *f = g->p.f;
    if (analysis_bound(g->l->analysis, g->l->analysis->inner) <= plan->kc)
        return lowering_private(g->l, tile->dtype, (plan->strip_rows + tile->lanes) * tile->pitch);
    ir_value sums =
        buffer_among(g, tile->dtype, plan->item_blocks, (plan->mc + tile->lanes) * tile->pitch, b->own_index);
    return ir_offset(f, sums, ir_with_int(f, OP_MUL, first_row, tile->pitch));
}

/* Turns the microkernel from the private block of B to the packed copy, if the launch has one. */
static void prefer_prepacked(const gemm *g, const b_block *b, tile_operands *operands) {
    const gemm_plan *plan = g->plan;
    ir_function *f = g->p.f;
    ir_value given = prepacked_is_given(g->l), copy = prepacked_address(g->l, plan->b_side, &plan->prepacking, &b->all);
    ir_type address = ir_vector(TY_I64, 1);
    operands->b = ir_select(f, given, ir_retype(f, copy, address), ir_retype(f, operands->b, address));
    operands->panel_pitch = ir_select(f, given, ir_int(f, packed_panel_elements(&plan->prepacking.layout)),
                                      ir_int(f, plan->tile.panel_pitch));
}

static void loop_over_strips(gemm *g, const a_block *a, const b_block *b) {
    const gemm_plan *plan = g->plan;
    ir_function *f = g->p.f;
    tile_operands operands = a->operands;
    ir_value first_row = ir_int(f, 0);
    if (plan->strip_rows < plan->mc) {
        first_row = ir_loop(f, first_row, operands.row_count, ir_int(f, plan->strip_rows));
        operands.row_count = ir_with_int(f, OP_MIN, ir_sub(f, operands.row_count, first_row), plan->strip_rows);
    }
    strip rows = {first_row, operands.row_count};
    ir_value sums = locate_sums(g, b, first_row);
    operands.rows = ir_offset(f, operands.rows, first_row);
    operands.b = packed_at(g, b, a->skipped, b->first_column);
    if (gemm_is_prepacked(plan)) prefer_prepacked(g, b, &operands);
    operands.sums = ir_offset(f, sums, b->first_column);
    operands.column_count = ir_sub(f, b->end_column, b->first_column);
    operands.iteration_lines = g->prefetch.iteration_lines;
    if (operands.iteration_lines > 0) operands.prefetches = list_for_strip(g, a, b, rows);
    microkernel_call(g->l, plan->tile, &operands);
    ir_if(f, a->is_last);
    ir_note(f, "epilogue");
    ir_value skipped;
    region box = enter_strip(g, &b->all, rows, &skipped);
    finish_box(g, box, ir_offset(f, sums, ir_with_int(f, OP_MUL, skipped, plan->tile.pitch)));
    ir_end(f);
    ir_end(f);
    if (plan->strip_rows < plan->mc) ir_end(f);
}

static ir_value meets_band(const gemm *g, const region *r) {
    ir_function *f = g->p.f;
    int axis = g->band.axis;
    if (axis == NO_AXIS) return ir_bool(f, true);
    ir_value begins_before = ir_less(f, r->first[axis], g->band.end);
    return ir_both(f, begins_before, ir_less(f, g->band.begin, ir_add(f, r->first[axis], r->count[axis])));
}

static void find_columns(const gemm *g, b_block *b) {
    ir_function *f = g->p.f;
    int axis = g->band.axis;
    b->first_column = ir_int(f, 0);
    b->end_column = region_volume(f, &b->all, &g->plan->n);
    if (axis_bit(axis) != axes_set(&g->plan->n)) return;
    region seen = b->all;
    band_clip(f, &g->band, &seen);
    ir_value first = ir_sub(f, seen.first[axis], b->all.first[axis]);
    b->first_column = ir_sub(f, first, ir_with_int(f, OP_REM, first, g->plan->tile.nr));
    b->end_column = ir_add(f, first, seen.count[axis]);
}

static void loop_over_n(gemm *g, const a_block *a) {
    const gemm_plan *plan = g->plan;
    ir_function *f = g->p.f;
    b_block b = {.index = ir_loop(f, g->first_n_block, g->end_n_block, ir_int(f, 1))};
    ir_note(f, "a block of N");
    b.own_index = ir_sub(f, b.index, g->first_n_block);
    b.all = tiling_tile(f, &g->cut.n_blocks, &a->all, b.index);
    int64_t buffers = plan->keeps_b ? ir_highest(f, g->k_blocks.count) * plan->item_blocks : 1;
    ir_value kept = ir_add(f, ir_with_int(f, OP_MUL, a->k_index, plan->item_blocks), b.own_index);
    b.packed = buffer_among(g, plan->tile.b_dtype, buffers, plan->b_elements, kept);
    /* A kept block is packed even outside the band, since a later tile of rows has another band. */
    ir_value packs = plan->keeps_b ? g->packs_kept_b : meets_band(g, &b.all);
    ir_if(f, gemm_is_prepacked(plan) ? ir_not(f, prepacked_is_given(g->l)) : packs);
    ir_note(f, "pack B");
    pack_b(g, &b);
    ir_end(f);

    ir_if(f, meets_band(g, &b.all));
    find_columns(g, &b);
    if (g->prefetch.next_b) b.next = list_next_b(g, a, &b);
    loop_over_strips(g, a, &b);
    ir_end(f);
    ir_end(f);
}

/* With a band of K, the first and the last block are those at the band's ends. Gives the steps that are multiplied. */
static region keep_to_band_of_k(const gemm *g, a_block *a) {
    ir_function *f = g->p.f;
    int axis = g->band.axis;
    region used = a->all;
    ir_value end = ir_add(f, used.first[axis], used.count[axis]);
    a->operands.is_first = ir_binary(f, OP_LE, used.first[axis], g->band.begin);
    a->is_last = ir_binary(f, OP_LE, g->band.end, end);
    band_clip(f, &g->band, &used);
    /* A block before the band is not multiplied, but its A may be packed, and so must stay within the block. */
    used.first[axis] = ir_min(f, used.first[axis], ir_sub(f, end, used.count[axis]));
    a->skipped = ir_sub(f, used.first[axis], a->all.first[axis]);
    return used;
}

static void loop_over_k(gemm *g, a_block *a, const view *memory) {
    ir_function *f = g->p.f;
    a->k_index = ir_repeat(f, g->k_blocks.count);
    ir_note(f, "a block of K");
    a->all = tiling_tile(f, &g->k_blocks, &a->rows, a->k_index);
    a->operands.is_first = ir_with_int(f, OP_EQ, a->k_index, 0);
    a->is_last = ir_equal(f, ir_with_int(f, OP_ADD, a->k_index, 1), g->k_blocks.count);
    a->skipped = ir_int(f, 0);
    region used = g->l->analysis->inner & axis_bit(g->band.axis) ? keep_to_band_of_k(g, a) : a->all;
    locate_a_steps(g, &used, *memory, &a->operands);
    loop_over_n(g, a);
    ir_end(f);
}

static void loop_over_m(gemm *g, const region *item, ir_value first, ir_value end) {
    ir_function *f = g->p.f;
    ir_value index = ir_loop(f, first, end, ir_int(f, 1));
    ir_note(f, "a block of M");
    g->packs_kept_b = ir_both(f, g->packs_kept_b, ir_equal(f, index, first));
    a_block a = {.rows = tiling_tile(f, &g->cut.m_blocks, item, index)};
    view memory = locate_a_rows(g, &a);
    loop_over_k(g, &a, &memory);
    ir_end(f);
}

/* The first block of item `index`, when the blocks are dealt into `items` even runs. */
static ir_value first_block_of(ir_function *f, ir_value index, const tiling *blocks, ir_value items) {
    items = ir_with_int(f, OP_MAX, items, 1);
    return ir_div(f, ir_mul(f, index, blocks->count), items);
}

/* In a kernel of rows, B is kept from one tile to the next either whole or not at all. */
static void keep_b_for_next_tile(gemm *g, gemm_plan *plan) {
    ir_function *f = g->p.f;
    int64_t n_blocks = ir_highest(f, g->cut.n_blocks.count);
    int64_t k_blocks = clamped(ir_highest(f, g->k_blocks.count), 1, INT32_MAX);
    int64_t bytes = k_blocks * plan->b_elements * (int64_t)dtype_size(plan->tile.dtype);
    plan->keeps_b &= g->band.axis == g->l->band.axis && n_blocks <= g->l->speed->gemm.kept_bytes / bytes;
    g->packs_kept_b = g->l->first_tile;
    if (!plan->keeps_b) return;
    plan->item_blocks = n_blocks;
    g->cut.n_items = ir_int(f, 1);
}

/* A band of the only axis of N or of K leaves the blocks where they are, so that B can be kept. Any other band narrows
 * the region. */
static void take_band(gemm *g, region *r) {
    const band *b = &g->l->band;
    bool by_blocks = axis_bit(b->axis) == axes_set(&g->plan->n) || axis_bit(b->axis) == axes_set(&g->plan->k);
    g->band = by_blocks ? *b : (band){.axis = NO_AXIS};
    if (!by_blocks) band_clip(g->p.f, b, r);
}

static void cut_k(gemm *g, const region *r) {
    const gemm_plan *plan = g->plan;
    g->k_blocks = tiling_start(g->p.f);
    tiling_fit(g->p.f, &g->k_blocks, r, &plan->k, g->l->order->gemm.kc, plan->k.count > 1 ? 1 : plan->tile.lanes);
}

static void note_plan(const gemm *g) {
    const gemm_plan *plan = g->plan;
    const tile_shape *tile = &plan->tile;
    ir_function *f = g->p.f;
    ir_note(f, "GEMM with batch %s, M %s, N %s, K %s", axes_name(&plan->batch).text, axes_name(&plan->m).text,
            axes_name(&plan->n).text, axes_name(&plan->k).text);
    ir_note(f, "A is t%d, %s; B is t%d, packed in %s%s", plan->a,
            plan->a_windows.run ? "widened as it lies"
            : plan->packs_a     ? "packed"
                                : "read in place",
            plan->b, tile->step_pitch == tile->nr ? "panels" : "rows", plan->keeps_b ? " and kept" : "");
    if (gemm_is_prepacked(plan)) ir_note(f, "B is constant, and may come packed as %s", dtype_name(tile->b_dtype));
    ir_note(f, "tile %d x %d; mc %" PRId64 ", nc %" PRId64 ", kc %" PRId64 "; strips of %" PRId64 " rows", tile->mr,
            tile->nr, plan->mc, plan->nc, plan->kc, plan->strip_rows);
    if (g->prefetch.next_b) ir_note(f, "the microkernel prefetches the next block of B");
    if (g->prefetch.epilogue) ir_note(f, "the microkernel prefetches for the epilogue");
    split_k_note(f, &plan->split);
}

/* Opens the loop over the items, whose numbers have the digits (batch, split, run of M, run of N). If the
 * threads share out rows, the run of M comes first. */
static void loop_over_items(gemm *g, const tiling *batches, const tiling *splits, ir_value gemms) {
    const gemm_plan *plan = g->plan;
    const gemm_partition *cut = &g->cut;
    ir_function *f = g->p.f;
    ir_value count = ir_mul(f, gemms, ir_mul(f, cut->n_items, cut->m_items));
    ir_value index = lowering_items(g->l, &g->p, count, g->l->analysis->outer);
    ir_value n_run = index_digit(f, &index, cut->n_items), m_run = IR_NONE;
    if (!plan->shares_rows) m_run = index_digit(f, &index, cut->m_items);
    g->split = index_digit(f, &index, splits->count);
    if (plan->shares_rows) m_run = ir_div(f, index, batches->count);
    region item = tiling_tile(f, batches, g->whole, index);
    for (int i = 0; i < plan->batch.count; i++) g->p.positions[plan->batch.at[i]] = item.first[plan->batch.at[i]];
    if (plan->split.max_splits > 1) {
        item = tiling_tile(f, splits, &item, g->split);
        cut_k(g, &item);
    }
    g->first_n_block = first_block_of(f, n_run, &cut->n_blocks, cut->n_items);
    g->end_n_block = first_block_of(f, ir_with_int(f, OP_ADD, n_run, 1), &cut->n_blocks, cut->n_items);
    ir_value first = first_block_of(f, m_run, &cut->m_blocks, cut->m_items);
    loop_over_m(g, &item, first, first_block_of(f, ir_with_int(f, OP_ADD, m_run, 1), &cut->m_blocks, cut->m_items));
    ir_end(f);
}

void lower_contraction(lowering *l, point *p, const region *all) {
    ir_function *f = l->f;
    gemm_plan plan = contraction_plan(l);
    if (gemm_is_prepacked(&plan)) l->result->packing = plan.prepacking;
    region whole = *all;
    gemm g = {.l = l, .plan = &plan, .p = *p, .whole = &whole, .has_terms = region_filled(p, l->analysis->inner)};
    take_band(&g, &whole);
    tiling batches = tiling_start(f), splits = split_k_tiling(f, &plan.split, &whole);
    tiling_fit(f, &batches, &whole, &plan.batch, 1, 1);
    cut_k(&g, &whole);
    ir_value gemms = ir_mul(f, batches.count, splits.count);
    g.cut = contraction_partition(l, &plan, &whole, gemms);
    if (!lowering_is_parallel(l)) keep_b_for_next_tile(&g, &plan);
    g.prefetch = prefetch_gemm(l, &plan);
    note_plan(&g);
    loop_over_items(&g, &batches, &splits, gemms);
    split_k_combine(l, &plan.split);
}
