#include "backends/codegen/gpu/reduction.h"

/* In magnitudes, which overstate sizes about twofold on each axis. */
#define THREADS_WANTED (1 << 18)
/* The vectors that a thread adds up: enough to be worth its start, and few enough for the sum to be accurate. */
#define SHORTEST_RUN 4
#define SHORTEST_RUN_IN_PIECE 16
#define LONGEST_RUN 1024
#define MOST_PIECES 1024

static void form_groups(reduction *r, thread_group within, int size, bool members_adjacent) {
    int across = within.size / size;
    r->group = (thread_group){size, members_adjacent ? within.stride : within.stride * across};
    r->across = (thread_group){across, members_adjacent ? within.stride * size : within.stride};
}

static void describe(reduction *r, const thread_view *tv) {
    *r = (reduction){.view = tv, .id = tv->stage->reduction, .splits = 1};
    r->op = tv->stage->values[r->id].op;
    r->operand = tv->stage->values[r->id].operands[0];
    r->dtype = stage_accumulator(tv->stage);
}

bool reduction_plan(reduction *r, const thread_view *tv, const thread_group *within) {
    describe(r, tv);
    const bool *uses = thread_view_uses(tv, r->operand);
    if (!uses) return false;
    vector_axis along = vector_axis_of_loads(tv->stage, uses, tv->free);
    r->outer = flatten_axes(tv, outer_axes(tv->stage), along);
    r->inner = flatten_axes(tv, inner_axes(tv->stage), along);

    thread_group all = within ? *within : (thread_group){GPU_BLOCK_THREADS, 1};
    int64_t outputs = flat_volume(tv, r->outer) / r->outer.padding,
            inputs = flat_volume(tv, r->inner) / r->inner.padding;
    int64_t most = greater(inputs / (within ? 1 : SHORTEST_RUN), 1);
    int64_t ways = lesser(greater((within ? within->size : THREADS_WANTED) / outputs, inputs / LONGEST_RUN), most);
    if (r->outer.axes & axis_bit(along.axis)) {
        form_groups(r, all, gpu_clamp(ways, 1, all.size / gpu_clamp(outputs, 1, (int)lesser(all.size, GPU_WARP))),
                    false);
    } else {
        form_groups(r, all, gpu_clamp(greater(ways, lesser(inputs / SHORTEST_RUN, GPU_WARP)), 1, all.size), true);
    }
    if (!within) r->splits = gpu_clamp(lesser(ways, inputs / SHORTEST_RUN_IN_PIECE) / r->group.size, 1, MOST_PIECES);
    return true;
}

ir_value reduction_tiles(const reduction *r) {
    return gpu_tiles(r->view->f, flat_size(r->view, r->outer), (int64_t)r->across.size * r->outer.padding);
}

static ir_value enter_vector(const reduction *r, point *p, flat_axes over, thread_group group, ir_value tile) {
    const thread_view *tv = r->view;
    ir_value vector = ir_add(tv->f, gpu_times(tv->f, tile, group.size), group_rank(tv->builder, group));
    return flat_enter(tv, p, over, gpu_times(tv->f, vector, over.padding), over.padding);
}

ir_value reduction_enter_tile(const reduction *r, point *p, ir_value tile) {
    *p = r->view->point;
    return ir_both(p->f, r->view->present, enter_vector(r, p, r->outer, r->across, tile));
}

ir_value reduction_loop(const reduction *r, point *p, ir_value split) {
    ir_function *f = p->f;
    ir_value steps = gpu_tiles(f, flat_size(r->view, r->inner), (int64_t)r->group.size * r->inner.padding);
    ir_value each = gpu_tiles(f, steps, r->splits), first = ir_mul(f, split, each);
    ir_value step = ir_loop(f, first, ir_min(f, ir_add(f, first, each), steps), ir_int(f, 1));
    return enter_vector(r, p, r->inner, r->group, step);
}

partial reduction_start(const reduction *r) {
    int lanes = r->outer.padding * r->inner.padding;
    return partial_variable(r->view->f, arithmetic_identity(r->view->f, r->op, r->dtype, lanes));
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

void reduction_accumulate(const reduction *r, point at_output, ir_value exists, ir_value split, partial share) {
    point *p = &at_output;
    ir_function *f = p->f;
    ir_if(f, exists);
    ir_if(f, reduction_loop(r, p, split));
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
    ir_function *f = r->view->f;
    partial vector = partial_get(f, share), mine = r->inner.padding > 1 ? lane_of(f, vector, 0) : vector;
    for (int lane = 1; lane < r->inner.padding; lane++)
        mine = arithmetic_combine(f, r->op, mine, lane_of(f, vector, lane));
    return group_reduce(r->view->builder, r->group, r->op, mine);
}

static ir_value leads(const reduction *r, ir_value exists) {
    return ir_both(r->view->f, exists, ir_with_int(r->view->f, OP_EQ, group_rank(r->view->builder, r->group), 0));
}

void reduction_store(const reduction *r, point at_output, ir_value exists, partial total) {
    ir_if(at_output.f, leads(r, exists));
    point_substitute(&at_output, r->id, total.position ? total.position : total.value, NULL);
    point_store_all(&at_output);
    ir_end(at_output.f);
}

static partial reduction_of_split(const reduction *r, const point *at_output, ir_value exists, ir_value split) {
    partial share = reduction_start(r);
    reduction_accumulate(r, *at_output, exists, split, share);
    return reduction_total(r, share);
}

static void reduce_tile(const reduction *r, ir_value tile) {
    point p;
    ir_value exists = reduction_enter_tile(r, &p, tile);
    reduction_store(r, p, exists, reduction_of_split(r, &p, exists, ir_int(p.f, 0)));
}

bool gpu_reduce_in_group(const thread_view *tv, thread_group within) {
    reduction r;
    if (!reduction_plan(&r, tv, &within)) return false;
    reduce_tile(&r, ir_repeat(tv->f, reduction_tiles(&r)));
    ir_end(tv->f);
    return true;
}

void split_totals_lay_out(split_totals *t, const thread_view *tv, int splits) {
    reduction r;
    describe(&r, tv);
    *t = (split_totals){.stride = ir_int(tv->f, 1)};
    for (int axis = tv->stage->outer_count - 1; axis >= 0; axis--) {
        t->values.strides[axis] = t->positions.strides[axis] = t->stride;
        t->stride = ir_mul(tv->f, t->stride, tv->extents[axis]);
    }
    ir_value elements = gpu_times(tv->f, t->stride, splits);
    t->values.base = gpu_workspace(tv->builder, r.dtype, elements);
    if (op_gives_positions(r.op)) t->positions.base = gpu_workspace(tv->builder, TY_I64, elements);
}

static view of_split(const split_totals *t, view first, ir_function *f, ir_value split) {
    first.base = ir_offset(f, first.base, ir_mul(f, split, t->stride));
    return first;
}

void split_totals_store(const split_totals *t, const point *p, ir_value split, partial total) {
    view v = of_split(t, t->values, p->f, split);
    view_store(p, &v, total.value);
    if (!total.position) return;
    v = of_split(t, t->positions, p->f, split);
    view_store(p, &v, total.position);
}

partial split_totals_combine(const split_totals *t, const reduction *r, const point *p, ir_value exists,
                             ir_value count) {
    ir_function *f = p->f;
    partial share = partial_variable(f, arithmetic_identity(f, r->op, r->dtype, p->lanes));
    ir_if(f, exists);
    ir_value split = ir_loop(f, group_rank(r->view->builder, r->group), count, ir_int(f, r->group.size));
    view v = of_split(t, t->values, f, split);
    partial next = {view_load(p, &v), IR_NONE};
    if (share.position) {
        v = of_split(t, t->positions, f, split);
        next.position = view_load(p, &v);
    }
    partial_set(f, share, arithmetic_combine(f, r->op, partial_get(f, share), next));
    ir_end(f);
    ir_end(f);
    return group_reduce(r->view->builder, r->group, r->op, partial_get(f, share));
}

bool split_k_partial_pass(const reduction *r) {
    gpu_builder *b = r->view->builder;
    split_totals totals;
    split_totals_lay_out(&totals, r->view, r->splits);
    ir_value split = gpu_grid(b, gpu_times(b->f, reduction_tiles(r), r->splits));
    point p;
    ir_value exists = reduction_enter_tile(r, &p, gpu_peel(b->f, &split, reduction_tiles(r)));
    partial total = reduction_of_split(r, &p, exists, split);
    ir_if(b->f, leads(r, exists));
    split_totals_store(&totals, &p, split, total);
    ir_end(b->f);
    return gpu_end(b);
}

bool split_k_combine_pass(gpu_builder *b, const kernel_stage *stage, int splits) {
    thread_view tv;
    if (!gpu_begin_stage(b, &tv, stage, "combine", GPU_BLOCK_THREADS)) return false;
    reduction r;
    describe(&r, &tv);
    r.outer = flatten_axes(&tv, outer_axes(stage), NO_VECTORS);
    int side_by_side = gpu_clamp(flat_volume(&tv, r.outer), 1, GPU_WARP);
    form_groups(&r, (thread_group){GPU_BLOCK_THREADS, 1},
                gpu_clamp(splits / SHORTEST_RUN, 1, GPU_BLOCK_THREADS / side_by_side), false);
    split_totals totals;
    split_totals_lay_out(&totals, &tv, splits);
    point p;
    ir_value exists = reduction_enter_tile(&r, &p, gpu_grid(b, reduction_tiles(&r)));
    reduction_store(&r, p, exists, split_totals_combine(&totals, &r, &p, exists, ir_int(b->f, splits)));
    return gpu_end(b);
}

bool gpu_reduce(gpu_builder *b, const kernel_stage *stage) {
    thread_view tv;
    reduction r;
    if (!gpu_begin_stage(b, &tv, stage, "reduce", GPU_BLOCK_THREADS) || !reduction_plan(&r, &tv, NULL)) return false;
    if (r.splits > 1) return split_k_partial_pass(&r) && split_k_combine_pass(b, stage, r.splits);
    reduce_tile(&r, gpu_grid(b, reduction_tiles(&r)));
    return gpu_end(b);
}
