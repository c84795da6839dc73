/* Chooses which factor is B, the tile and the blocks: it tries both factors with every tile that fits the registers,
 * and keeps the plan with the fewest estimated cycles. */
#include "backends/codegen/cpu/contraction.h"

#include "backends/codegen/cpu/prepacked.h"

#include <math.h>

/* The M or N axes of a factor, without those that have one position in a tile of rows. */
static axis_set own_axes(const analysis *s, int side) {
    return s->stage->contraction.factors[side].axes & analysis_axes_over(s, 1);
}

/* Whether a reduction would have to gather, whichever long axis its vectors lay along. */
static bool must_gather(const analysis *s, int64_t thin) {
    axis_set strided = 0;
    analysis_mark(s, analysis_inner_root(s));
    for (value_id id = 0; id < s->stage->value_count; id++) {
        if (!s->marks[id] || s->stage->values[id].kind != VALUE_LOAD) continue;
        stride_sets address = analysis_access(s, &s->stage->values[id].access);
        strided |= address.varies & ~address.unit;
    }
    return !(analysis_axes_over(s, thin) & ~strided);
}

bool contraction_suits(const lowering *l, const analysis *s) {
    const gemm_order *t = &l->order->gemm;
    if (!stage_contracts_floats(s->stage) || !s->inner) return false;
    int64_t m = analysis_bound(s, own_axes(s, 0)), n = analysis_bound(s, own_axes(s, 1));
    if (lesser(m, n) > t->thin) return true;
    bool repays = lesser(m, n) > 1 && greater(m, n) > t->packed_thin && analysis_bound(s, s->inner) > t->packed_thin;
    return repays && must_gather(s, t->thin);
}

static int64_t size_of(const analysis *s, const axis_list *axes) { return analysis_size(s, axes_set(axes)); }

/* How many blocks of at most `block` positions cover the axes. */
static double count_blocks(const analysis *s, const axis_list *axes, int64_t block) {
    return ceil((double)size_of(s, axes) / (double)block);
}

/* The tiles that cover the axes. A block has whole runs of the faster axes that fit it, and ends with a whole tile: in
 * blocks of 96, an N of 9 x 64 takes 27 tiles of 24, and not 24. A `block` of 0 has all the positions. */
static double count_tiles(const analysis *s, const axis_list *axes, int64_t block, int64_t tile) {
    int64_t run = 1, size = size_of(s, axes);
    for (int i = axes->count - 1; i > 0 && s->size[axes->at[i]] <= block / run; i--) run *= s->size[axes->at[i]];
    int64_t both = run;
    while (both % tile != 0) both += run;
    if (both <= block || run == 1 || size <= block) return count_blocks(s, axes, tile);
    int64_t filled = block / run * run;
    return (double)size / (double)filled * ceil((double)filled / (double)tile);
}

/* How many vectors along one of the axes cover them all. */
static double vectors_over(const analysis *s, axis_set axes, int along) {
    return (double)analysis_size(s, axes & ~axis_bit(along)) * ceil((double)s->size[along] / analysis_lanes(s, along));
}

/* Whether K has several blocks, between which unfinished sums wait in memory. */
static bool is_deep(const lowering *l) { return analysis_bound(l->analysis, l->analysis->inner) > l->order->gemm.kc; }

/* Whether the epilogue's vectors lie along another axis than those of the sums. */
static bool transposes_results(const analysis *s, const gemm_plan *plan) {
    axis_list stored = analysis_order(s, STORES, axes_set(&plan->m) | axes_set(&plan->n));
    return axes_last(&stored) != axes_last(&plan->n);
}

/* The layout of a packed block of B. In panels, each tile's kc x nr elements are contiguous, which streams best:
 *
 *     panels    B[k, n] at (n / nr) * panel_pitch + k * nr + n % nr
 *     rows      B[k, n] at k * pitch + n
 *
 * Packing stores whole vectors, and none may straddle two panels. So an N of several axes gets panels only if its last
 * axis is a known number of whole vectors. */
static void choose_b_layout(const analysis *s, gemm_plan *plan) {
    tile_shape *tile = &plan->tile;
    int last = axes_last(&plan->n);
    const kernel_value *extent = &s->stage->values[s->stage->axes[last].extent];
    bool whole_vectors = extent->kind == VALUE_CONST && extent->bits % tile->lanes == 0 && last >= s->kernel->row_axes;
    bool has_panels = plan->n.count == 1 || whole_vectors;
    /* With several axes, the last vector of a row may reach past nc. */
    tile->pitch = staggered(plan->nc + (plan->n.count > 1 ? tile->lanes : 0), tile->dtype);
    tile->step_pitch = has_panels ? tile->nr : tile->pitch;
    tile->panel_pitch = has_panels ? staggered(plan->kc * tile->nr, tile->dtype) : tile->nr;
    plan->b_elements = has_panels ? plan->nc / tile->nr * tile->panel_pitch : plan->kc * tile->pitch;
}

/* A power of two. */
static int choose_unroll(const lowering *l, const tile_shape *tile) {
    const analysis *s = l->analysis;
    const gemm_tuning *t = &l->speed->gemm;
    int steps = 1;
    while (2 * steps <= t->unroll) steps *= 2;
    if (steps > 1 && steps * tile->mr * tile->vectors > t->unrolled_fmas) steps /= 2;
    bool repays = analysis_whole_size(s, s->outer | s->inner) >= t->unrolled_work;
    return repays && analysis_size(s, s->inner) >= t->unrolled_iterations * steps ? steps : 1;
}

/* A contraction that is alone in its kernel keeps B if there are several blocks of M, and all of B is one block of N
 * that fits L2. In a kernel of rows, it keeps B if that is the same for the next tile of rows, and has no batch. */
static bool can_keep_b(const lowering *l, const gemm_plan *plan) {
    const analysis *s = l->analysis;
    if (gemm_is_prepacked(plan)) return false;
    int64_t column_bytes = size_of(s, &plan->k) * (int64_t)dtype_size(plan->tile.dtype);
    if (lowering_is_parallel(l))
        return plan->split.max_splits == 1 && size_of(s, &plan->m) > l->speed->gemm.mc &&
               plan->nc >= size_of(s, &plan->n) && column_bytes <= l->target->l2_bytes / plan->nc;
    bool same = !(s->values[plan->b].varies & axis_bit(l->kernel->row_axes - 1));
    return same && analysis_bound(s, axes_set(&plan->batch)) == 1;
}

static int64_t choose_strip(const lowering *l, const gemm_plan *plan) {
    const gemm_tuning *t = &l->speed->gemm;
    /* The epilogue takes a strip a line at a time, which would leave vectors along M short. */
    if (plan->m.count > 1 && transposes_results(l->analysis, plan)) return plan->mc;
    int64_t tile_row_bytes = plan->tile.mr * plan->nc * (int64_t)dtype_size(plan->tile.dtype);
    int64_t tiles = clamped(l->target->l1_bytes / t->strips_in_l1 / tile_row_bytes, 1, t->strip_tiles);
    /* A transposing epilogue takes squares of lanes x lanes, which a low strip would leave partly empty. */
    if (transposes_results(l->analysis, plan)) tiles = t->strip_tiles;
    return lesser(tiles * plan->tile.mr, plan->mc);
}

/* All that follows from the tile. */
static void choose_blocks(const lowering *l, gemm_plan *plan) {
    const analysis *s = l->analysis;
    const gemm_tuning *t = &l->speed->gemm;
    int64_t bytes = (int64_t)dtype_size(plan->tile.dtype), depth = lesser(size_of(s, &plan->k), plan->kc);
    int64_t blocks = gemm_is_prepacked(plan) ? t->prepacked_in_l2 : t->b_blocks_in_l2;
    int64_t fitting = clamped(l->target->l2_bytes / blocks / (depth * bytes), 1, t->nc);
    plan->nc = rounded_up(lesser(fitting, size_of(s, &plan->n)), plan->tile.nr);
    choose_b_layout(s, plan);
    plan->tile.unroll = choose_unroll(l, &plan->tile);
    plan->keeps_b = can_keep_b(l, plan);
    int64_t rows = gemm_is_prepacked(plan) ? t->mc_prepacked : plan->keeps_b ? t->mc_kept : t->mc;
    plan->mc = rounded_up(lesser(rows, size_of(s, &plan->m)), plan->tile.mr);
    plan->strip_rows = choose_strip(l, plan);
    plan->item_blocks = plan->keeps_b ? 1 : lesser((int64_t)count_blocks(s, &plan->n, plan->nc), t->item_blocks);
    if (is_deep(l))
        plan->item_blocks = clamped(t->sums_bytes / (plan->mc * plan->tile.pitch * bytes), 1, plan->item_blocks);
}

static double packing_cycles(const lowering *l, value_id factor, axis_set axes, int along) {
    const analysis *s = l->analysis;
    return vectors_over(s, axes, along) * (l->speed->cycles.store + analysis_vector_cost(s, factor, along, axes));
}

/* An A that is contiguous along K costs nothing to read in place. Otherwise each step of K takes a new cache line,
 * which mr rows share. It does so once for each block of N if the lines stay in L1, and else for each tile across. */
static double in_place_cycles(const lowering *l, const gemm_plan *plan, axis_set axes) {
    const analysis *s = l->analysis;
    const kernel_value *a = &s->stage->values[plan->a];
    if (a->kind != VALUE_LOAD || a->operands[0] != NO_VALUE) return INFINITY;
    stride_sets address = analysis_access(s, &a->access);
    if (address.varies & ~address.linear & axes) return INFINITY;
    if (address.unit & s->inner) return 0;
    int64_t lines = a->access.scratch ? l->speed->gemm.scratch_lines : l->speed->gemm.argument_lines;
    double visits = count_blocks(s, &plan->n, size_of(s, &plan->k) <= lines ? plan->nc : plan->tile.nr);
    return l->speed->cycles.l2_wait * (double)analysis_size(s, axes) / plan->tile.mr * visits;
}

/* A block of M has whole runs of its faster axes, and widens a range for each position of the axes outside the run. */
static double widening_cycles(const lowering *l, const gemm_plan *plan, const windows *w, axis_set axes) {
    const analysis *s = l->analysis;
    int64_t counts[KERNEL_MAX_AXES], rows = plan->mc;
    double ranges = (double)analysis_size(s, axes & ~w->run);
    for (int axis = s->stage->axis_count - 1; axis >= 0; axis--) {
        counts[axis] = axis < s->stage->outer_count ? clamped(rows, 1, s->size[axis]) : s->size[axis];
        if (!(axes_set(&plan->m) & axis_bit(axis))) continue;
        rows /= counts[axis];
        if (w->run & axis_bit(axis)) ranges *= ceil((double)s->size[axis] / (double)counts[axis]);
    }
    return ranges * (double)windows_span(w, counts) / s->lanes * (l->speed->cycles.load + l->speed->cycles.store);
}

/* Decides whether A is packed, which happens once for each item across N. Gives the cycles of the cheaper way. */
static double choose_a_packing(const lowering *l, gemm_plan *plan) {
    const analysis *s = l->analysis;
    axis_set axes = axes_set(&plan->m) | s->inner;
    double packings = ceil(count_blocks(s, &plan->n, plan->nc) / (double)plan->item_blocks);
    double packed = packings * packing_cycles(l, plan->a, axes, axes_last(&plan->k));
    double in_place = in_place_cycles(l, plan, axes);
    windows w = windows_find(s, !plan->b_side, axes);
    double widened = w.run && lowering_is_parallel(l) ? packings * widening_cycles(l, plan, &w, axes) : INFINITY;
    plan->a_windows = widened < packed ? w : (windows){0};
    packed = fmin(packed, widened);
    plan->packs_a = packed < in_place;
    /* Several blocks of N in an item share A's packing, but keep their unfinished sums further from the core. */
    if (!plan->packs_a && is_deep(l)) plan->item_blocks = 1;
    return fmin(packed, in_place);
}

/* A step of K has mr x vectors FMAs and mr + vectors loads. It takes the longest of the FMAs' throughput, an FMA's
 * latency and the loads' throughput, and a little more for each load and for each line of B. */
static double microkernel_cycles(const lowering *l, const gemm_plan *plan) {
    const analysis *s = l->analysis;
    const gemm_cycles *c = &l->speed->cycles;
    const tile_shape *tile = &plan->tile;
    double fmas = tile->mr * tile->vectors, loads = tile->mr + tile->vectors;
    double lines = (double)tile->vectors * l->target->vector_bytes / CACHE_LINE;
    double widenings = tile->b_dtype == tile->dtype ? 0 : tile->vectors; /* which compete with the FMAs */
    double step =
        fmax(fmax((fmas + widenings) / c->fma_ports, c->fma_latency), c->load * loads) + c->load_delay * loads;
    step += tile->step_pitch == tile->nr ? c->panel_line * lines : c->row_line * ceil(lines);
    double tiles = count_blocks(s, &plan->m, tile->mr) * count_tiles(s, &plan->n, plan->nc, tile->nr);
    return tiles * ((double)size_of(s, &plan->k) * step + c->tile + c->store * fmas);
}

/* Completes a plan that has its factors and its tile, and gives its cycles for one batch. */
static double complete(const lowering *l, gemm_plan *plan) {
    const analysis *s = l->analysis;
    const gemm_cycles *c = &l->speed->cycles;
    choose_blocks(l, plan);
    double cycles = microkernel_cycles(l, plan), m = (double)size_of(s, &plan->m), n = (double)size_of(s, &plan->n);

    /* A kept B is packed once for all the tiles of a kernel of rows, of which this one pays its share. */
    double packings =
        plan->keeps_b ? m / (double)analysis_whole_size(s, axes_set(&plan->m)) : count_blocks(s, &plan->m, plan->mc);
    axis_set b_axes = axes_set(&plan->n) | s->inner;
    if (!gemm_is_prepacked(plan)) cycles += packings * packing_cycles(l, plan->b, b_axes, axes_last(&plan->n));
    if (!gemm_is_prepacked(plan) && size_of(s, &plan->m) < l->speed->gemm.exposed_rows &&
        lowering_reads_large(l, plan->b))
        cycles += c->memory_wait * vectors_over(s, b_axes, axes_last(&plan->n));

    cycles += choose_a_packing(l, plan);
    return cycles + (transposes_results(s, plan) ? c->transposed_result * m * n / s->lanes : 0);
}

static split_k choose_split_k(const lowering *l) {
    const analysis *s = l->analysis;
    const gemm_order *t = &l->order->gemm;
    split_k split = {.max_splits = 1, .min_terms = t->split_terms, .inner = axes_in(s->inner)};
    split.outer = analysis_order(s, STORES, s->outer);
    int64_t results = analysis_bound(s, s->outer);
    if (lowering_is_parallel(l) && results <= t->split_results && analysis_bound(s, s->inner) >= t->split_depth)
        split.max_splits = clamped(t->split_partials / results, 1, t->max_splits);
    return split;
}

static void assign_factors(const analysis *s, gemm_plan *plan, int a_side) {
    axis_set m = own_axes(s, a_side), n = own_axes(s, !a_side);
    plan->a = s->stage->contraction.factors[a_side].value;
    plan->b = s->stage->contraction.factors[!a_side].value;
    plan->b_side = !a_side;
    plan->tile.b_dtype = plan->tile.dtype;
    plan->prepacking = (packing){0};
    plan->m = axes_in(m);
    plan->n = axes_in(n);
    plan->batch = axes_in(s->outer & ~m & ~n);
}

/* The registers hold mr x vectors sums, the vectors of B, a scalar of A, without FMA a product, and a vector of B
 * that is being widened. */
static int highest_tile(const lowering *l, const tile_shape *tile, int vectors) {
    int sums = l->target->vector_registers - vectors - (l->target->fused_multiply_add ? 1 : 2) -
               (tile->b_dtype != tile->dtype);
    return (int)clamped(sums / vectors, 1, lesser(l->speed->gemm.max_mr, TILE_MAX_MR));
}

typedef struct search {
    gemm_plan best;
    double cycles;
} search;

/* The width in vectors with the fewest cycles for each row, which does not depend on M. */
static int width_for_any_rows(const lowering *l, gemm_plan plan) {
    int best = 1;
    double least = INFINITY;
    plan.m = axes_in(0);
    for (int vectors = (int)lesser(l->speed->gemm.max_vectors, TILE_MAX_VECTORS); vectors > 0; vectors--) {
        plan.tile.vectors = vectors;
        plan.tile.step_pitch = plan.tile.nr = vectors * l->analysis->lanes;
        plan.tile.mr = highest_tile(l, &plan.tile, vectors);
        double cycles = microkernel_cycles(l, &plan) / plan.tile.mr;
        if (cycles >= least || plan.tile.mr < lesser(l->speed->gemm.min_mr, highest_tile(l, &plan.tile, 1))) continue;
        best = vectors;
        least = cycles;
    }
    return best;
}

static bool has_fixed_rows(const analysis *s, const gemm_plan *plan) {
    for (int i = 0; i < plan->m.count; i++)
        if (!analysis_is_fixed(s, plan->m.at[i])) return false;
    return true;
}

/* The variants of a dynamic function differ in the bound of M. They all take one width, and so share a packed B.
 * Their tile cannot be fitted to M, so it comes in a lower height too, for the last rows. */
static void try_tiles(const lowering *l, gemm_plan plan, bool prepacked, search *found) {
    int64_t min_mr = lesser(l->speed->gemm.min_mr, highest_tile(l, &plan.tile, 1));
    int only = prepacked && !has_fixed_rows(l->analysis, &plan) ? width_for_any_rows(l, plan) : 0;
    for (int vectors = (int)lesser(l->speed->gemm.max_vectors, TILE_MAX_VECTORS); vectors > 0; vectors--) {
        if (only && vectors != only) continue;
        plan.tile.vectors = vectors;
        plan.tile.nr = vectors * l->analysis->lanes;
        plan.prepacking.layout.width = prepacked ? plan.tile.nr : 0;
        for (plan.tile.mr = highest_tile(l, &plan.tile, vectors); plan.tile.mr >= min_mr; plan.tile.mr--) {
            plan.tile.low_mr = !only ? 0 : plan.tile.mr > min_mr ? (int)min_mr : plan.tile.mr / 2;
            double cycles = complete(l, &plan);
            if (cycles < found->cycles) *found = (search){plan, cycles};
        }
    }
}

/* Threads that share out N each read all of A, most of which another core has just written. Those that share out M each
 * read all of B, which if it comes packed costs nothing else. */
static bool prefers_rows(const lowering *l, const gemm_plan *plan) {
    const analysis *s = l->analysis;
    double m = (double)size_of(s, &plan->m), n = (double)size_of(s, &plan->n), k = (double)size_of(s, &plan->k);
    return gemm_is_prepacked(plan) && (double)l->speed->gemm.crossing_cost * m * (n + k) >= n * k;
}

gemm_plan contraction_plan(const lowering *l) {
    const analysis *s = l->analysis;
    gemm_plan plan = {.k = axes_in(s->inner), .kc = lesser(analysis_bound(s, s->inner), l->order->gemm.kc)};
    plan.tile = (tile_shape){.dtype = s->stage->contraction.accumulator, .lanes = s->lanes};
    plan.split = choose_split_k(l);
    search found = {plan, INFINITY};
    for (int a_side = 0; a_side < 2; a_side++) {
        assign_factors(s, &plan, a_side);
        try_tiles(l, plan, false, &found);
        if (!prepacked_suits(s, plan.b_side, axes_set(&plan.n), &plan.prepacking)) continue;
        plan.b = s->stage->contraction.factors[plan.b_side].stored;
        plan.tile.b_dtype = s->stage->values[plan.b].dtype;
        try_tiles(l, plan, true, &found);
    }
    found.best.shares_rows = prefers_rows(l, &found.best);
    return found.best;
}
