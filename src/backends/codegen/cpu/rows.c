/* A kernel of several stages. A tile is a run of rows along the last row axis, and goes through all the stages while
 * its scratch is in the cache. Its size follows from magnitudes and extents, never from the threads. An item is one or
 * more tiles, dealt out in turn, so that where rows differ in cost the items do not. If a stage sums over the rows, an
 * item is a whole line of tiles, and carries the sums from one to the next. */
#include "backends/codegen/cpu/rows.h"

#include "backends/codegen/cpu/band.h"
#include "backends/codegen/cpu/contraction.h"
#include "backends/codegen/cpu/map.h"
#include "backends/codegen/cpu/stage.h"

/* Rows in a tile that a contraction takes: a multiple of every register tile's height and of every vector's lanes. */
#define CONTRACTION_ROWS 48
#define MOST_ROWS 256

typedef struct row_plan {
    analysis *analyses;
    int64_t tile_rows, row_work;
    int busiest; /* of the stages that stream through an argument; it prefetches the next tile */
    bool interleaved, contracts, sums_rows;
    partials *carried; /* for each stage that sums over the rows */
} row_plan;

/* Whether more of the arguments' long accesses run across the rows than along them. */
static bool runs_across(const lowering *l, const analysis *analyses) {
    int votes = 0;
    uint32_t rows = axes_below(l->kernel->row_axes), last = axis_bit(l->kernel->row_axes - 1);
    for (const analysis *s = analyses; s < analyses + l->kernel->stage_count; s++) {
        for (value_id id = 0; id < s->stage->value_count; id++) {
            const kernel_value *v = &s->stage->values[id];
            if (v->kind != VALUE_LOAD || v->access.scratch) continue;
            stride_sets address = analysis_access(s, &v->access);
            if (address.varies & ~rows && address.varies & last) votes += address.unit & last ? 1 : -1;
        }
    }
    return votes > 0;
}

static bool plan_rows(lowering *l, row_plan *plan) {
    const kernel *k = l->kernel;
    *plan = (row_plan){.analyses = ARENA_NEW(&l->memory, analysis, k->stage_count), .row_work = 1};
    plan->carried = ARENA_NEW(&l->memory, partials, k->stage_count);
    if (!plan->carried) return false;
    int64_t longest = 1;
    for (int i = 0; i < k->stage_count; i++) {
        analysis *s = plan->analyses ? &plan->analyses[i] : NULL;
        if (!s || !analyse_stage(s, &l->memory, l->target, k, &k->stages[i])) return false;
        uint32_t within = (s->outer | s->inner) & ~axes_below(k->row_axes);
        value_id root = s->fold == NO_VALUE ? STORES : s->stage->values[s->fold].operands[0];
        plan->row_work += analysis_size(s, within) * analysis_work(s, root);
        longest = clamped(analysis_bound(s, within), longest, INT64_MAX);
        analysis tile = *s;
        analysis_narrow(&tile, CONTRACTION_ROWS, false);
        plan->contracts |= contraction_suits(&tile) || s->stage->sums_rows;
        plan->sums_rows |= s->stage->sums_rows;
    }
    plan->interleaved = k->row_axes > 0 && !plan->contracts && runs_across(l, plan->analyses);
    int lanes = plan->analyses[0].lanes;
    plan->tile_rows = clamped(4096 / longest, plan->interleaved ? 4 * (int64_t)lanes : 1, MOST_ROWS);
    if (plan->interleaved && longest > 4096) plan->tile_rows = lanes;
    if (plan->contracts) plan->tile_rows = CONTRACTION_ROWS;
    plan->tile_rows = k->row_axes > 0 ? clamped(plan->tile_rows, 1, plan->analyses[0].bound[k->row_axes - 1]) : 1;
    for (int i = 0; i < k->stage_count; i++) analysis_narrow(&plan->analyses[i], plan->tile_rows, plan->interleaved);
    return true;
}

/* Rows begin on cache lines, and do not all fall into the same few sets. */
static int64_t padded(int64_t elements) {
    if (elements < IR_MAX_LANES) return clamped(elements, 1, IR_MAX_LANES);
    elements = rounded_up(elements, IR_MAX_LANES);
    return elements % 256 == 0 ? elements + IR_MAX_LANES : elements;
}

static void lay_out_scratches(lowering *l, const row_plan *plan, const region *tile) {
    ir_function *f = l->f;
    axis_list last = axes_in(axis_bit(l->kernel->row_axes - 1));
    for (int i = 0; i < l->kernel->scratch_count; i++) {
        const kernel_scratch *scratch = &l->kernel->scratches[i];
        int64_t row = padded(scratch->row_elements);
        scratch_view *v = &l->scratches[i];
        v->rows.base = lowering_private(l, scratch->dtype, row * plan->tile_rows);
        v->stride = ir_int(f, plan->interleaved ? plan->tile_rows : 1);
        region_lay_out(f, tile, &last, ir_int(f, plan->interleaved ? 1 : row), &v->rows);
    }
}

/* If the rows lie one after another, this is how far the next tile is. */
static int64_t next_tile_bytes(const lowering *l, const row_plan *plan) {
    const analysis *s = l->analysis;
    int64_t bytes = analysis_size(s, s->outer | s->inner) * (int64_t)sizeof(float);
    return plan->contracts || plan->interleaved ? 0 : clamped(bytes, STREAM_PREFETCH_DISTANCE, l->target->l2_bytes / 8);
}

static int find_busiest(lowering *l, const analysis *analyses) {
    int busiest = -1;
    int64_t most = 0;
    for (int i = 0; i < l->kernel->stage_count; i++) {
        const analysis *s = l->analysis = &analyses[i];
        value_id root = s->fold == NO_VALUE ? STORES : s->stage->values[s->fold].operands[0];
        int64_t work = analysis_size(s, s->outer | s->inner) * analysis_work(s, root);
        if (work <= most || !lowering_reads_large(l, root)) continue;
        busiest = i;
        most = work;
    }
    return busiest;
}

/* The stage's positions in these rows. */
static region region_in_rows(const point *p, const region *rows) {
    region r = region_whole(p);
    for (int axis = 0; axis < p->kernel->row_axes; axis++) {
        r.first[axis] = rows->first[axis];
        r.count[axis] = rows->count[axis];
    }
    return r;
}

static void clear_carried(lowering *l, point p, const region *r, partials *carried) {
    axis_list axes = axes_in(l->analysis->outer);
    int64_t capacity = ir_highest(l->f, region_volume(l->f, r, &axes));
    *carried = partials_private(l, r, &axes, clamped(capacity, 1, analysis_bound(l->analysis, l->analysis->outer)));
    point_substitute(&p, l->analysis->fold, ir_const(l->f, ir_vector(ir_dtype(l->f, carried->values.base), 1), 0),
                     NULL);
    map_region(l, p, r, &axes, l->analysis->fold, &carried->values);
    carried->values.adds = true;
}

/* Clears the sums that are carried along a line, or runs their epilogues. */
static void end_of_line(lowering *l, const row_plan *plan, const region *line, bool is_start) {
    l->carried = NULL;
    for (int i = 0; i < l->kernel->stage_count; i++) {
        point p;
        l->analysis = &plan->analyses[i];
        if (!l->analysis->stage->sums_rows || !lowering_point(l, &p)) continue;
        region r = region_in_rows(&p, line);
        lowering_items(l, &p, ir_int(l->f, 1), l->analysis->outer);
        if (is_start)
            clear_carried(l, p, &r, &plan->carried[i]);
        else
            partials_finish(l, p, &r, &plan->carried[i]);
        ir_end(l->f);
    }
}

static void lower_tile(lowering *l, const row_plan *plan, const region *tile) {
    band *bands = ARENA_NEW(&l->memory, band, l->kernel->stage_count);
    lay_out_scratches(l, plan, tile);
    if (!bands || !band_find(l, plan->analyses, tile, bands)) return;
    for (int i = 0; i < l->kernel->stage_count; i++) {
        point p;
        l->analysis = &plan->analyses[i];
        l->band = bands[i];
        if (!lowering_point(l, &p)) return;
        l->carried = l->analysis->stage->sums_rows ? &plan->carried[i].values : NULL;
        region r = region_in_rows(&p, tile);
        p.prefetch_distance = i == plan->busiest ? next_tile_bytes(l, plan) : 0;
        lower_stage(l, &p, &r);
    }
}

/* A contraction packs once for each item, so it wants few of them: only enough to keep every thread busy. */
static ir_value items_along_rows(const lowering *l, const row_plan *plan, ir_value tiles, ir_value others) {
    ir_function *f = l->f;
    if (plan->sums_rows) return ir_int(f, 1);
    int64_t tiles_per_item = clamped(ITEM_WORK / plan->row_work / plan->tile_rows, 1, ITEM_WORK);
    ir_value items = ir_divide_up(f, tiles, ir_int(f, tiles_per_item));
    if (!plan->contracts) return items;
    return ir_min(f, items, ir_divide_up(f, ir_with_int(f, OP_MUL, ir_input(f, IR_INPUT_THREADS), 4), others));
}

void lower_rows(lowering *l) {
    ir_function *f = l->f;
    row_plan plan;
    point p;
    l->scratches = ARENA_NEW(&l->memory, scratch_view, l->kernel->scratch_count);
    if (!l->scratches || !plan_rows(l, &plan)) return;
    plan.busiest = find_busiest(l, plan.analyses);
    l->analysis = plan.analyses;
    if (!lowering_point(l, &p)) return;
    uint32_t rows = axes_below(l->kernel->row_axes), last = axis_bit(l->kernel->row_axes - 1);
    axis_list along = axes_in(last), others = axes_in(rows & ~last);
    region whole = region_whole(&p);
    tiling tiles = tiling_start(f), lines = tiling_start(f);
    tiling_fit(f, &tiles, &whole, &along, plan.tile_rows, plan.tile_rows);
    tiling_fit(f, &lines, &whole, &others, 1, 1);

    ir_value shares = ir_with_int(f, OP_MAX, items_along_rows(l, &plan, tiles.count, lines.count), 1);
    uint32_t summed = plan.sums_rows ? last : 0;
    ir_value item = lowering_items(l, &p, ir_mul(f, shares, lines.count), rows & ~summed);
    ir_value share = index_digit(f, &item, shares);
    region line = tiling_tile(f, &lines, &whole, item);
    ir_value first = share, end = ir_select(f, region_filled(&p, summed), tiles.count, share), step = shares;
    if (!plan.contracts) {
        ir_value run = ir_divide_up(f, tiles.count, shares);
        first = ir_mul(f, share, run);
        end = ir_min(f, ir_add(f, first, run), end);
        step = ir_int(f, 1);
    }
    end_of_line(l, &plan, &line, true);
    ir_value index = ir_loop(f, first, end, step);
    l->first_tile = ir_equal(f, index, first);
    region tile = tiling_tile(f, &tiles, &line, index);
    lower_tile(l, &plan, &tile);
    ir_end(f);
    end_of_line(l, &plan, &line, false);
    ir_end(f);
}
