#include "backends/codegen/gpu/reduce.h"

/* In magnitudes, which overstate sizes about twofold on each axis. */
#define THREADS_WANTED (1 << 18)
/* The vectors that a thread adds up: enough to be worth its start, and few enough for the sum to be accurate. */
#define SHORTEST_RUN 4
#define SHORTEST_RUN_IN_PIECE 16
#define LONGEST_RUN 1024
#define MOST_PIECES 1024

static void form_teams(reduction *r, gpu_team crew, int size, bool teams_first) {
    int across = crew.size / size;
    r->team = (gpu_team){size, teams_first ? crew.stride : crew.stride * across};
    r->across = (gpu_team){across, teams_first ? crew.stride * size : crew.stride};
}

static void describe(reduction *r, const site *s) {
    *r = (reduction){.site = s, .id = s->stage->reduction, .pieces = 1};
    r->op = s->stage->values[r->id].op;
    r->operand = s->stage->values[r->id].operands[0];
    r->dtype = stage_accumulator(s->stage);
}

bool reduction_plan(reduction *r, const site *s, const gpu_team *crew) {
    describe(r, s);
    const bool *uses = site_uses(s, r->operand);
    if (!uses) return false;
    grain g = grain_of_loads(s->stage, uses, s->free);
    r->outer = span_along(s, outer_axes(s->stage), g);
    r->inner = span_along(s, inner_axes(s->stage), g);

    gpu_team all = crew ? *crew : (gpu_team){GPU_BLOCK_THREADS, 1};
    int64_t outputs = span_volume(s, r->outer) / r->outer.padding, inputs = span_volume(s, r->inner) / r->inner.padding;
    int64_t most = greater(inputs / (crew ? 1 : SHORTEST_RUN), 1);
    int64_t ways = lesser(greater((crew ? crew->size : THREADS_WANTED) / outputs, inputs / LONGEST_RUN), most);
    if (r->outer.axes & axis_bit(g.axis)) {
        form_teams(r, all, gpu_clamp(ways, 1, all.size / gpu_clamp(outputs, 1, (int)lesser(all.size, GPU_WARP))),
                   false);
    } else {
        form_teams(r, all, gpu_clamp(greater(ways, lesser(inputs / SHORTEST_RUN, GPU_WARP)), 1, all.size), true);
    }
    if (!crew) r->pieces = gpu_clamp(lesser(ways, inputs / SHORTEST_RUN_IN_PIECE) / r->team.size, 1, MOST_PIECES);
    return true;
}

ir_value reduction_tiles(const reduction *r) {
    return gpu_tiles(r->site->f, span_size(r->site, r->outer), (int64_t)r->across.size * r->outer.padding);
}

static ir_value enter_vector(const reduction *r, point *p, span over, gpu_team team, ir_value tile) {
    const site *s = r->site;
    ir_value vector = ir_add(s->f, gpu_times(s->f, tile, team.size), gpu_rank(s->builder, team));
    return span_enter(s, p, over, gpu_times(s->f, vector, over.padding), over.padding);
}

ir_value reduction_enter_tile(const reduction *r, point *p, ir_value tile) {
    *p = r->site->point;
    return ir_both(p->f, r->site->present, enter_vector(r, p, r->outer, r->across, tile));
}

ir_value reduction_loop(const reduction *r, point *p, ir_value piece) {
    ir_function *f = p->f;
    ir_value steps = gpu_tiles(f, span_size(r->site, r->inner), (int64_t)r->team.size * r->inner.padding);
    ir_value each = gpu_tiles(f, steps, r->pieces), first = ir_mul(f, piece, each);
    ir_value step = ir_loop(f, first, ir_min(f, ir_add(f, first, each), steps), ir_int(f, 1));
    return enter_vector(r, p, r->inner, r->team, step);
}

partial reduction_start(const reduction *r) {
    int lanes = r->outer.padding * r->inner.padding;
    return partial_variable(r->site->f, arithmetic_identity(r->site->f, r->op, r->dtype, lanes));
}

/* Row-major over the inner axes. */
static ir_value inner_position(const point *p) {
    ir_function *f = p->f;
    ir_value position = ir_int(f, 0);
    for (int axis = p->stage->outer_count; axis < p->stage->axis_count; axis++) {
        position = ir_add(f, ir_mul(f, position, point_extent(p, axis)), p->positions[axis]);
        if (axis == p->vector_axis) position = ir_add(f, position, ir_lane_numbers(f, TY_I64, p->lanes));
    }
    return position;
}

static partial with_point(const reduction *r, const point *p, partial so_far) {
    if (stage_contracts_floats(p->stage)) {
        const kernel_factor *factors = p->stage->contraction.factors;
        ir_value first = point_value(p, factors[0].value);
        return (partial){ir_mulacc(p->f, first, point_value(p, factors[1].value), so_far.value), IR_NONE};
    }
    ir_value value = ir_cast(p->f, point_value(p, r->operand), r->dtype);
    return arithmetic_combine(p->f, r->op, so_far, (partial){value, so_far.position ? inner_position(p) : IR_NONE});
}

void reduction_accumulate(const reduction *r, point at_output, ir_value exists, ir_value piece, partial share) {
    point *p = &at_output;
    ir_function *f = p->f;
    ir_if(f, exists);
    ir_if(f, reduction_loop(r, p, piece));
    partial old = partial_get(f, share), next = with_point(r, p, old);
    ir_value mask = r->inner.padding > 1 ? point_mask(p) : IR_NONE;
    if (mask) next.value = ir_select(f, mask, next.value, old.value);
    if (mask && next.position) next.position = ir_select(f, mask, next.position, old.position);
    partial_set(f, share, next);
    ir_end(f);
    ir_end(f);
    ir_end(f);
}

static partial lane_of(ir_function *f, partial vector, int lane) {
    ir_value value = ir_extract(f, vector.value, lane);
    return (partial){value, vector.position ? ir_extract(f, vector.position, lane) : IR_NONE};
}

partial reduction_total(const reduction *r, partial share) {
    ir_function *f = r->site->f;
    partial vector = partial_get(f, share), mine = r->inner.padding > 1 ? lane_of(f, vector, 0) : vector;
    for (int lane = 1; lane < r->inner.padding; lane++)
        mine = arithmetic_combine(f, r->op, mine, lane_of(f, vector, lane));
    return gpu_combine(r->site->builder, r->team, r->op, mine);
}

static ir_value leads(const reduction *r, ir_value exists) {
    return ir_both(r->site->f, exists, ir_with_int(r->site->f, OP_EQ, gpu_rank(r->site->builder, r->team), 0));
}

void reduction_store(const reduction *r, point at_output, ir_value exists, partial total) {
    ir_if(at_output.f, leads(r, exists));
    point_substitute(&at_output, r->id, total.position ? total.position : total.value, NULL);
    point_store_all(&at_output);
    ir_end(at_output.f);
}

static partial total_of_piece(const reduction *r, const point *at_output, ir_value exists, ir_value piece) {
    partial share = reduction_start(r);
    reduction_accumulate(r, *at_output, exists, piece, share);
    return reduction_total(r, share);
}

static void reduce_tile(const reduction *r, ir_value tile) {
    point p;
    ir_value exists = reduction_enter_tile(r, &p, tile);
    reduction_store(r, p, exists, total_of_piece(r, &p, exists, ir_int(p.f, 0)));
}

bool gpu_reduce_by_crew(const site *s, gpu_team crew) {
    reduction r;
    if (!reduction_plan(&r, s, &crew)) return false;
    reduce_tile(&r, ir_repeat(s->f, reduction_tiles(&r)));
    ir_end(s->f);
    return true;
}

void pieces_lay_out(piece_totals *t, const site *s, int pieces) {
    reduction r;
    describe(&r, s);
    *t = (piece_totals){.stride = ir_int(s->f, 1)};
    for (int axis = s->stage->outer_count - 1; axis >= 0; axis--) {
        t->values.strides[axis] = t->positions.strides[axis] = t->stride;
        t->stride = ir_mul(s->f, t->stride, s->extents[axis]);
    }
    ir_value elements = gpu_times(s->f, t->stride, pieces);
    t->values.base = gpu_workspace(s->builder, r.dtype, elements);
    if (op_gives_positions(r.op)) t->positions.base = gpu_workspace(s->builder, TY_I64, elements);
}

static view of_piece(const piece_totals *t, view first, ir_function *f, ir_value piece) {
    first.base = ir_offset(f, first.base, ir_mul(f, piece, t->stride));
    return first;
}

void pieces_store(const piece_totals *t, const point *p, ir_value piece, partial total) {
    view v = of_piece(t, t->values, p->f, piece);
    view_store(p, &v, total.value);
    if (!total.position) return;
    v = of_piece(t, t->positions, p->f, piece);
    view_store(p, &v, total.position);
}

partial pieces_combine(const piece_totals *t, const reduction *r, const point *p, ir_value exists, ir_value count) {
    ir_function *f = p->f;
    partial share = partial_variable(f, arithmetic_identity(f, r->op, r->dtype, p->lanes));
    ir_if(f, exists);
    ir_value piece = ir_loop(f, gpu_rank(r->site->builder, r->team), count, ir_int(f, r->team.size));
    view v = of_piece(t, t->values, f, piece);
    partial next = {view_load(p, &v), IR_NONE};
    if (share.position) {
        v = of_piece(t, t->positions, f, piece);
        next.position = view_load(p, &v);
    }
    partial_set(f, share, arithmetic_combine(f, r->op, partial_get(f, share), next));
    ir_end(f);
    ir_end(f);
    return gpu_combine(r->site->builder, r->team, r->op, partial_get(f, share));
}

bool pieces_reduce(const reduction *r) {
    gpu_builder *b = r->site->builder;
    piece_totals totals;
    pieces_lay_out(&totals, r->site, r->pieces);
    ir_value piece = gpu_grid(b, gpu_times(b->f, reduction_tiles(r), r->pieces));
    point p;
    ir_value exists = reduction_enter_tile(r, &p, gpu_peel(b->f, &piece, reduction_tiles(r)));
    partial total = total_of_piece(r, &p, exists, piece);
    ir_if(b->f, leads(r, exists));
    pieces_store(&totals, &p, piece, total);
    ir_end(b->f);
    return gpu_end(b);
}

bool pieces_finish(gpu_builder *b, const kernel_stage *stage, int pieces) {
    site s;
    if (!gpu_begin_stage(b, &s, stage, "combine", GPU_BLOCK_THREADS)) return false;
    reduction r;
    describe(&r, &s);
    r.outer = span_along(&s, outer_axes(stage), (grain){NO_AXIS, 1, 1});
    int side_by_side = gpu_clamp(span_volume(&s, r.outer), 1, GPU_WARP);
    form_teams(&r, (gpu_team){GPU_BLOCK_THREADS, 1},
               gpu_clamp(pieces / SHORTEST_RUN, 1, GPU_BLOCK_THREADS / side_by_side), false);
    piece_totals totals;
    pieces_lay_out(&totals, &s, pieces);
    point p;
    ir_value exists = reduction_enter_tile(&r, &p, gpu_grid(b, reduction_tiles(&r)));
    reduction_store(&r, p, exists, pieces_combine(&totals, &r, &p, exists, ir_int(b->f, pieces)));
    return gpu_end(b);
}

bool gpu_reduce(gpu_builder *b, const kernel_stage *stage) {
    site s;
    reduction r;
    if (!gpu_begin_stage(b, &s, stage, "reduce", GPU_BLOCK_THREADS) || !reduction_plan(&r, &s, NULL)) return false;
    if (r.pieces > 1) return pieces_reduce(&r) && pieces_finish(b, stage, r.pieces);
    reduce_tile(&r, gpu_grid(b, reduction_tiles(&r)));
    return gpu_end(b);
}
