/* Reductions that read their operand in place, thin contractions among them. Vectors lie along an inner axis, and are
 * folded at the end, or across it, with a result in each lane. The inner axes are cut into chunks that are reduced in
 * registers, and the chunks' results are combined in a tree, so no sum takes many terms in a row. */
#include "backends/codegen/cpu/reduce.h"

#include "backends/codegen/cpu/prefetch.h"
#include "backends/codegen/cpu/split_k.h"

#define MAX_ACCUMULATORS 16
#define MAX_CHAINS 4

typedef struct reducer {
    lowering *l;
    const analysis *s;
    op op;
    ty_dtype dtype;
    value_id operand, factors[2];
    bool is_product;

    axis_list outer, inner; /* one of them ends with the vector axis */
    bool along;
    int vector_axis, lanes, unroll;
    int64_t chunk, capacity; /* the most inner positions in a chunk, and results in a tile */
    /* Several positions of up to two outer axes are reduced at once, and share their loads. */
    int jammed_axes[2], jams[2];
    int chains; /* with vectors across, neighbours on the last inner axis go to this many accumulators in turn */
    ir_value stream_distance;               /* if set, between the unrolled vectors, which are otherwise neighbours */
    ir_value place_values[KERNEL_MAX_AXES]; /* of each inner axis, in the position that ARGMAX gives */
} reducer;

static void choose_vectors(reducer *r) {
    const analysis *s = r->s;
    double least = 0;
    r->vector_axis = NO_AXIS;
    for (int axis = 0; axis < s->stage->axis_count; axis++) {
        double cost = analysis_position_cost(s, r->operand, axis, 0);
        if (s->inner & axis_bit(axis)) cost += s->costs->lane_fold / (double)analysis_bound(s, s->inner);
        if (s->bound[axis] == 1 || (r->vector_axis != NO_AXIS && cost > least)) continue;
        r->vector_axis = axis;
        least = cost;
    }
    r->along = s->inner & axis_bit(r->vector_axis);
    r->lanes = analysis_lanes(s, r->vector_axis);
    r->outer = axes_ending_with(s->outer, r->vector_axis);
    r->inner = axes_ending_with(s->inner, r->vector_axis);
}

/* The fastest outer axis along which one factor varies and the other does not. */
static int sharing_axis(const reducer *r, int side) {
    axis_set own = r->s->values[r->factors[side]].varies & ~r->s->values[r->factors[!side]].varies & r->s->outer;
    for (int axis = r->s->stage->outer_count - 1; axis >= 0; axis--)
        if (own & axis_bit(axis) && axis != r->vector_axis && r->s->bound[axis] > 1) return axis;
    return NO_AXIS;
}

static void choose_registers(reducer *r) {
    const analysis *s = r->s;
    int64_t work = analysis_work(s, r->operand), vectors = analysis_bound(s, axis_bit(r->vector_axis)) / r->lanes;
    int budget = op_gives_positions(r->op) || work > r->l->order->reduction.heaviest_work
                     ? 1
                     : (int)r->l->order->reduction.accumulators / (work > r->l->order->reduction.heavy_work ? 2 : 1);
    for (int side = 0; side < 2; side++) r->jammed_axes[side] = r->is_product ? sharing_axis(r, side) : NO_AXIS;
    bool shares = r->jammed_axes[0] != NO_AXIS || r->jammed_axes[1] != NO_AXIS;
    r->unroll = (r->along && shares) || vectors < (r->along ? r->l->order->reduction.unroll_along
                                                            : r->l->order->reduction.unroll_across)
                    ? 1
                    : budget;
    int room = (int)lesser(r->l->target->vector_registers / r->l->speed->reduction.register_share * budget /
                               r->l->order->reduction.accumulators,
                           MAX_ACCUMULATORS) /
               r->unroll;
    for (int side = 0; side < 2; side++) {
        int axis = r->jammed_axes[side];
        r->jams[side] =
            (int)clamped(axis == NO_AXIS ? 1 : s->size[axis], 1, clamped(room, 1, r->l->speed->reduction.max_jam));
        room /= r->jams[side];
    }
    /* With few vectors across, each would wait for the one before it. */
    bool waits = !r->along && !shares && vectors <= r->l->order->reduction.narrow_vectors &&
                 analysis_bound(s, axis_bit(axes_last(&r->inner))) > r->l->order->reduction.chained_rows;
    r->chains = !waits ? 1 : r->unroll == 1 ? budget : (int)r->l->order->reduction.unrolled_chains;
    r->chunk = r->along ? r->l->order->reduction.fan_in * r->lanes * r->unroll
               : vectors > r->l->order->reduction.narrow_vectors
                   ? r->l->order->reduction.wide_rows
                   : r->l->order->reduction.fan_in * (r->unroll == 1 ? r->chains : 1);
}

static int jam_count(const reducer *r) { return r->jams[0] * r->jams[1]; }

/* Jammed positions lie this far apart, so that each reads a long stream of its own. */
static ir_value jam_distance(const reducer *r, const region *tile, int axis) {
    int jams = axis == r->jammed_axes[0] ? r->jams[0] : axis == r->jammed_axes[1] ? r->jams[1] : 1;
    return ir_divide_up(r->l->f, tile->count[axis], ir_int(r->l->f, jams));
}

/* The point for one of the jammed positions. Those past the tile's end repeat the first. */
static point jammed(const reducer *r, const point *p, const region *tile, const ir_value *offsets, int which) {
    point q = *p;
    for (int side = 0; side < 2; side++) {
        int axis = r->jammed_axes[side], step = side ? which / r->jams[0] : which % r->jams[0];
        if (axis == NO_AXIS || step == 0) continue;
        ir_value offset = ir_add(p->f, offsets[axis], ir_with_int(p->f, OP_MUL, jam_distance(r, tile, axis), step));
        offset = ir_select(p->f, ir_less(p->f, offset, tile->count[axis]), offset, offsets[axis]);
        q.positions[axis] = ir_add(p->f, tile->first[axis], offset);
    }
    return q;
}

static ir_value flat_position(const reducer *r, const point *p) {
    ir_function *f = p->f;
    ir_value position = ir_int(f, 0);
    for (int i = 0; i < r->inner.count; i++)
        position = ir_add(f, position, ir_mul(f, p->positions[r->inner.at[i]], r->place_values[r->inner.at[i]]));
    if (!r->along) return ir_splat(f, position, p->lanes);
    return ir_add(f, ir_mul(f, ir_lane_numbers(f, TY_I64, p->lanes), r->place_values[r->vector_axis]), position);
}

static void take_in(const reducer *r, const point *p, partial accumulator) {
    ir_function *f = p->f;
    partial before = partial_get(f, accumulator), after = {0};
    if (r->is_product) {
        ir_value left = point_value(p, r->factors[0]);
        after.value = ir_mulacc(f, left, point_value(p, r->factors[1]), before.value);
    } else {
        partial term = {point_value(p, r->operand), IR_NONE};
        if (before.position) term.position = flat_position(r, p);
        after = arithmetic_combine(f, r->op, before, term);
    }
    if (r->along && p->active) {
        after.value = ir_select(f, point_mask(p), after.value, before.value);
        if (after.position) after.position = ir_select(f, point_mask(p), after.position, before.position);
    }
    partial_set(f, accumulator, after);
}

static partial fold_lanes(const reducer *r, const partial *accumulators) {
    ir_function *f = r->l->f;
    partial x = partial_get(f, accumulators[0]);
    for (int i = 1; i < r->unroll; i++) x = arithmetic_combine(f, r->op, x, partial_get(f, accumulators[i]));
    for (int lanes = r->lanes; lanes > 1; lanes /= 2) {
        partial halves[2];
        for (int i = 0; i < 2; i++) {
            halves[i].value = ir_half(f, x.value, i);
            halves[i].position = x.position ? ir_half(f, x.position, i) : IR_NONE;
        }
        x = arithmetic_combine(f, r->op, halves[0], halves[1]);
    }
    return x;
}

/* One block of registers: the jammed positions times the vectors of a sweep. */
typedef struct block {
    const region *tile;
    ir_value offsets[KERNEL_MAX_AXES];
    partial accumulators[MAX_ACCUMULATORS];
    const partials *into;
    bool adds;
} block;

static void clear_block(const reducer *r, block *b, int vectors) {
    partial identity = arithmetic_identity(r->l->f, r->op, r->dtype, r->lanes);
    for (int i = 0; i < jam_count(r) * r->unroll; i++)
        if (i % r->unroll < vectors) b->accumulators[i] = partial_variable(r->l->f, identity);
}

static void feed_block(const reducer *r, const block *b, const sweep *s) {
    for (int i = 0; i < jam_count(r) * r->unroll; i++) {
        if (i % r->unroll >= s->vectors) continue;
        sweep_select(s, i % r->unroll);
        point q = jammed(r, s->p, b->tile, b->offsets, i / r->unroll);
        take_in(r, &q, b->accumulators[i]);
    }
}

/* Repeated positions all read what was there before any of them writes. */
static void write_results(const reducer *r, const block *b, const point *p, partial *results) {
    for (int j = 0; b->adds && j < jam_count(r); j++) {
        point q = jammed(r, p, b->tile, b->offsets, j);
        results[j] = arithmetic_combine(p->f, r->op, partials_load(&q, b->into), results[j]);
    }
    for (int j = 0; j < jam_count(r); j++) {
        point q = jammed(r, p, b->tile, b->offsets, j);
        partials_store(&q, b->into, results[j]);
    }
}

static void feed_streams(const reducer *r, const block *b, const point *p) {
    point q = *p;
    for (int i = 0; i < r->unroll; i++) {
        take_in(r, &q, b->accumulators[i]);
        q.positions[r->vector_axis] = ir_add(q.f, q.positions[r->vector_axis], r->stream_distance);
    }
}

static void reduce_along(const reducer *r, point *p, block *b) {
    axis_list others = r->inner;
    others.count--;
    clear_block(r, b, r->unroll);
    region_enter(p, b->tile, &others);
    for (sweep s = sweep_start(p, b->tile, r->vector_axis, r->lanes, r->stream_distance ? 1 : r->unroll);
         sweep_next(&s);) {
        if (r->stream_distance)
            feed_streams(r, b, p);
        else
            feed_block(r, b, &s);
    }
    region_leave(p, &others);
    partial results[MAX_ACCUMULATORS];
    for (int j = 0; j < jam_count(r); j++) results[j] = fold_lanes(r, b->accumulators + (ptrdiff_t)j * r->unroll);
    write_results(r, b, p, results);
}

/* Each chain has a block of its own, and at the end they all join the first. */
static void feed_chains(const reducer *r, const block *b, const sweep *s) {
    point *p = s->p;
    ir_function *f = p->f;
    axis_list others = r->inner;
    int axis = others.at[--others.count];
    prefetch_narrow_rows(r->l, p, r->operand, r->vector_axis, r->unroll);
    block chains[MAX_CHAINS];
    for (int i = 0; i < r->chains; i++) chains[i] = *b;
    for (int i = 1; i < r->chains; i++) clear_block(r, &chains[i], s->vectors);

    region_enter(p, b->tile, &others);
    ir_value rest = ir_with_int(f, OP_REM, b->tile->count[axis], r->chains),
             whole = ir_sub(f, b->tile->count[axis], rest);
    ir_value first = ir_add(f, b->tile->first[axis], ir_loop(f, ir_int(f, 0), whole, ir_int(f, r->chains)));
    for (int i = 0; i < r->chains; i++) {
        p->positions[axis] = ir_with_int(f, OP_ADD, first, i);
        feed_block(r, &chains[i], s);
    }
    ir_end(f);
    if (!ir_is(f, rest, 0)) {
        p->positions[axis] = ir_add(f, ir_add(f, b->tile->first[axis], whole), ir_repeat(f, rest));
        feed_block(r, b, s);
        ir_end(f);
    }
    region_leave(p, &others);

    for (int vector = 0; vector < s->vectors; vector++) {
        partial total = partial_get(f, b->accumulators[vector]);
        for (int i = 1; i < r->chains; i++)
            total = arithmetic_combine(f, r->op, total, partial_get(f, chains[i].accumulators[vector]));
        partial_set(f, b->accumulators[vector], total);
    }
}

static void reduce_across(const reducer *r, point *p, block *b) {
    for (sweep s = sweep_start(p, b->tile, r->vector_axis, r->lanes, r->unroll); sweep_next(&s);) {
        clear_block(r, b, s.vectors);
        if (r->chains > 1) {
            feed_chains(r, b, &s);
        } else {
            region_enter(p, b->tile, &r->inner);
            feed_block(r, b, &s);
            region_leave(p, &r->inner);
        }
        for (int vector = 0; vector < s.vectors; vector++) {
            partial results[MAX_ACCUMULATORS];
            for (int j = 0; j < jam_count(r); j++)
                results[j] = partial_get(p->f, b->accumulators[j * r->unroll + vector]);
            sweep_select(&s, vector);
            write_results(r, b, p, results);
        }
    }
}

static void reduce_chunk(const reducer *r, point p, const region *tile, const partials *into, bool adds) {
    ir_function *f = p.f;
    block b = {.tile = tile, .into = into, .adds = adds};
    axis_list loops = axes_in(r->s->outer & ~axis_bit(r->vector_axis));
    for (int i = 0; i < loops.count; i++) {
        int axis = loops.at[i];
        b.offsets[axis] = ir_repeat(f, jam_distance(r, tile, axis));
        p.positions[axis] = ir_add(f, tile->first[axis], b.offsets[axis]);
    }
    if (r->along)
        reduce_along(r, &p, &b);
    else
        reduce_across(r, &p, &b);
    region_leave(&p, &loops);
}

/* Sets `into` to the identity, or with `from` combines that into it. */
static void merge(const reducer *r, point p, const region *tile, const partials *from, const partials *into) {
    int along = axes_last(&r->outer);
    axis_list others = axes_in(r->s->outer & ~axis_bit(along));
    region_enter(&p, tile, &others);
    for (sweep s = sweep_start(&p, tile, along, analysis_lanes(r->s, along), 1); sweep_next(&s);) {
        partial x = from ? partials_load(&p, into) : arithmetic_identity(p.f, r->op, r->dtype, 1);
        partials_store(&p, into, from ? arithmetic_combine(p.f, r->op, x, partials_load(&p, from)) : x);
    }
    region_leave(&p, &others);
}

/* Combines the tile's inner positions, of which there are at most `bound`, into results that are there already. */
static void reduce_tree(const reducer *r, const point *p, const region *tile, int64_t bound, const partials *into) {
    ir_function *f = p->f;
    int64_t branch = r->chunk;
    while (branch * r->l->order->reduction.fan_in * r->l->order->reduction.fan_in_slack < bound)
        branch *= r->l->order->reduction.fan_in;
    tiling t = tiling_start(f);
    tiling_fit(f, &t, tile, &r->inner, branch, r->along ? r->lanes * r->unroll : 1);
    region part = tiling_tile(f, &t, tile, ir_repeat(f, t.count));
    if (branch == r->chunk) {
        reduce_chunk(r, *p, &part, into, true);
    } else {
        partials sums = partials_private(r->l, tile, &r->outer, r->capacity);
        merge(r, *p, tile, NULL, &sums);
        reduce_tree(r, p, &part, branch, &sums);
        merge(r, *p, tile, &sums, into);
    }
    ir_end(f);
}

/* Memory serves several streams faster than one. So a long row is cut into equal runs that are read side by side, and
 * a short rest. */
static void reduce_streams(const reducer *r, point p, const region *tile, int64_t bound, const partials *into) {
    ir_function *f = p.f;
    int axis = r->vector_axis;
    reducer streamed = *r, single = *r;
    ir_value vectors = ir_with_int(f, OP_DIV, tile->count[axis], (int64_t)r->lanes * r->unroll);
    streamed.stream_distance = ir_with_int(f, OP_MUL, vectors, r->lanes);
    streamed.chunk = r->chunk / r->unroll;
    region run = *tile, rest = *tile;
    run.count[axis] = region_positive(f, streamed.stream_distance);
    ir_if(f, ir_with_int(f, OP_NE, vectors, 0));
    p.anchor = ir_anchor(f);
    reduce_tree(&streamed, &p, &run, bound / r->unroll, into);
    ir_end(f);

    ir_value covered = ir_with_int(f, OP_MUL, streamed.stream_distance, r->unroll);
    ir_value left = ir_sub(f, tile->count[axis], covered);
    rest.first[axis] = ir_add(f, tile->first[axis], covered);
    rest.count[axis] = region_positive(f, left);
    single.unroll = 1;
    ir_if(f, ir_with_int(f, OP_NE, left, 0));
    p.anchor = ir_anchor(f);
    reduce_chunk(&single, p, &rest, into, true);
    ir_end(f);
}

static bool has_long_row(const reducer *r) {
    return r->along && r->unroll > 1 && r->inner.count == 1 &&
           r->s->bound[r->vector_axis] >= r->l->order->reduction.stream_bytes / (int64_t)dtype_size(r->dtype);
}

static void reduce_tile(const reducer *r, point p, const region *tile, int64_t bound, const partials *into) {
    ir_function *f = p.f;
    ir_value filled = region_filled(&p, r->s->inner);
    bool is_short = bound <= r->l->order->reduction.fan_in_slack * r->chunk;
    if (!is_short || !ir_is(f, filled, 1)) merge(r, p, tile, NULL, into);
    ir_repeat(f, ir_select(f, filled, ir_int(f, 1), ir_int(f, 0)));
    p.anchor = ir_anchor(f);
    if (is_short)
        reduce_chunk(r, p, tile, into, false);
    else if (has_long_row(r))
        reduce_streams(r, p, tile, bound, into);
    else
        reduce_tree(r, &p, tile, bound, into);
    ir_end(f);
}

/* The results that one row gives, with vectors across. A tile takes no more than its work needs, or each of its chunks
 * would read a little from many places. */
static int64_t row_results(const reducer *r) {
    axis_set axes = axis_bit(r->vector_axis) | axis_bit(r->jammed_axes[0]) | axis_bit(r->jammed_axes[1]);
    return clamped(analysis_bound(r->s, axes), 1, r->l->order->reduction.split_tile_across);
}

static split_k choose_split(const reducer *r) {
    int64_t results = analysis_bound(r->s, r->s->outer), terms = analysis_bound(r->s, r->s->inner);
    int64_t tile = clamped(results, 1, r->along ? r->l->order->reduction.split_tile_along : row_results(r)),
            tiles = (results + tile - 1) / tile;
    split_k s = {.max_splits = 1, .outer = r->outer, .inner = r->inner};
    s.min_terms = clamped(r->l->order->reduction.split_work / tile, r->l->order->reduction.split_terms, INT64_MAX);
    if (lowering_is_parallel(r->l) && terms >= r->l->order->reduction.split_room * s.min_terms)
        s.max_splits = clamped(r->l->order->reduction.split_items / tiles, 1, r->l->order->reduction.split_items);
    if (s.max_splits < r->l->order->reduction.min_splits) s.max_splits = 1;
    return s;
}

static int64_t choose_tile(const reducer *r, const split_k *parts) {
    const analysis *s = r->s;
    int64_t most = r->along ? r->l->speed->reduction.tile_along : r->l->speed->reduction.tile_across;
    if (!lowering_is_parallel(r->l)) return most;
    if (parts->max_splits > 1 && !r->along) return rounded_up(row_results(r), r->l->speed->reduction.tile_multiple);
    int64_t work = analysis_size(s, s->inner) * analysis_work(s, r->operand) + analysis_work(s, STORES);
    int64_t rows = clamped(r->l->speed->reduction.stream_terms / analysis_size(s, s->inner), 1,
                           r->l->speed->reduction.stream_rows);
    int64_t least = r->along ? (jam_count(r) > 1 ? rows * jam_count(r) : r->l->speed->reduction.tile_multiple)
                             : clamped(row_results(r), 1, r->l->speed->reduction.whole_row);
    return rounded_up(clamped(r->l->speed->threads.item_work / work, least, most),
                      r->l->speed->reduction.tile_multiple);
}

/* A jammed axis that is not the fastest is cut by itself, or a tile might hold only one position of it. */
static tiling cut_outer(reducer *r, const region *whole, int64_t budget) {
    ir_function *f = r->l->f;
    tiling t = tiling_start(f);
    axis_set rest = r->s->outer;
    r->capacity = budget;
    for (int side = 0; side < 2; side++) {
        if (r->jams[side] == 1 || r->jammed_axes[side] == axes_last(&r->outer)) continue;
        axis_list alone = axes_in(axis_bit(r->jammed_axes[side]));
        tiling_fit(f, &t, whole, &alone, r->jams[side], 1);
        rest &= ~axis_bit(r->jammed_axes[side]);
        budget = clamped(budget / r->jams[side], 1, budget);
    }
    int multiple = budget >= r->s->lanes                            ? r->s->lanes
                   : budget >= r->l->speed->reduction.tile_multiple ? (int)r->l->speed->reduction.tile_multiple
                                                                    : 1;
    axis_list axes = axes_ending_with(rest, axes_last(&r->outer));
    tiling_fit(f, &t, whole, &axes, budget / multiple * multiple, multiple);
    return t;
}

static reducer start_reducer(lowering *l, const region *whole) {
    const analysis *s = l->analysis;
    const kernel_value *fold = &s->stage->values[s->fold];
    reducer r = {.l = l, .s = s, .op = fold->op, .operand = fold->operands[0]};
    r.dtype = s->stage->values[r.operand].dtype;
    r.is_product = stage_contracts_floats(s->stage);
    for (int i = 0; i < 2; i++) r.factors[i] = s->stage->contraction.factors[i].value;
    choose_vectors(&r);
    choose_registers(&r);
    ir_value place_value = ir_int(l->f, 1);
    for (int axis = s->stage->axis_count - 1; axis >= 0; axis--) {
        if (!(s->inner & axis_bit(axis))) continue;
        r.place_values[axis] = place_value;
        place_value = ir_mul(l->f, place_value, whole->count[axis]);
    }
    return r;
}

void lower_reduction(lowering *l, point *p, const region *whole) {
    ir_function *f = l->f;
    reducer r = start_reducer(l, whole);
    split_k s = choose_split(&r);
    tiling parts = split_k_tiling(f, &s, whole), tiles = cut_outer(&r, whole, choose_tile(&r, &s));
    ir_value item = lowering_items(l, p, ir_mul(f, tiles.count, parts.count), r.s->outer);
    region tile = tiling_tile(f, &tiles, whole, index_digit(f, &item, tiles.count));
    tile = tiling_tile(f, &parts, &tile, item);
    bool is_split = s.max_splits > 1;
    partials results =
        is_split ? split_k_results(l, &s, whole, item) : partials_private(l, &tile, &r.outer, r.capacity);
    reduce_tile(&r, *p, &tile, analysis_bound(r.s, r.s->inner), &results);
    if (!is_split) partials_finish(l, *p, &tile, &results, false);
    ir_end(f);
    split_k_combine(l, &s);
}
