#include "backends/codegen/gpu/reduction.h"

void reduction_form_groups(reduction *r, thread_group within, int size, bool members_adjacent) {
    int across = within.size / size;
    r->group = (thread_group){size, members_adjacent ? within.stride : within.stride * across};
    r->across = (thread_group){across, members_adjacent ? within.stride * size : within.stride};
}

void reduction_describe(reduction *r, const thread_view *tv) {
    *r = (reduction){.view = tv, .id = tv->stage->reduction, .splits = 1};
    r->op = tv->stage->values[r->id].op;
    r->operand = tv->stage->values[r->id].operands[0];
    r->dtype = stage_accumulator(tv->stage);
}

bool reduction_plan(reduction *r, const thread_view *tv, const thread_group *within) {
    reduction_describe(r, tv);
    const bool *uses = thread_view_uses(tv, r->operand);
    if (!uses) return false;
    const gpu_order *order = tv->builder->order;
    vector_axis along = vector_axis_of_loads(order, tv->stage, uses, tv->free);
    r->outer = flatten_axes(tv, outer_axes(tv->stage), along);
    r->inner = flatten_axes(tv, inner_axes(tv->stage), along);

    const struct gpu_reduce_order *t = &order->reduce;
    thread_group all = within ? *within : (thread_group){order->block_threads, 1};
    /* In vectors. */
    int64_t outputs = flat_volume(tv, r->outer) / r->outer.padding;
    int64_t terms = flat_volume(tv, r->inner) / r->inner.padding;
    /* The threads for each output: enough to fill the machine and to keep their sums short, if each has work. */
    int64_t threads = greater((within ? within->size : t->threads) / outputs, terms / t->max_terms);
    threads = lesser(threads, greater(terms / (within ? 1 : t->min_terms), 1));
    if (r->outer.axes & axis_bit(along.axis)) {
        int side_by_side = gpu_clamp(outputs, 1, (int)lesser(all.size, GPU_WARP));
        reduction_form_groups(r, all, gpu_clamp(threads, 1, all.size / side_by_side), false);
    } else {
        int64_t to_coalesce = lesser(terms / t->min_terms, GPU_WARP);
        reduction_form_groups(r, all, gpu_clamp(greater(threads, to_coalesce), 1, all.size), true);
    }
    if (!within) r->splits = gpu_clamp(lesser(threads, terms / t->split_terms) / r->group.size, 1, t->max_splits);
    ir_note(tv->f, "%s in %s: threads per output %d, outputs side by side %d, lanes %d, splits %d",
            op_table[r->op].name, dtype_name(r->dtype), r->group.size, r->across.size,
            r->outer.padding * r->inner.padding, r->splits);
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

/* The position that ARGMAX gives: row-major over the inner axes. */
static ir_value inner_position(const point *p) {
    ir_function *f = p->f;
    ir_value position = ir_int(f, 0);
    for (int axis = p->stage->outer_count; axis < p->stage->axis_count; axis++) {
        position = ir_add(f, ir_mul(f, position, point_extent(p, axis)), p->positions[axis]);
        if (axis == p->vector_axis) position = ir_add(f, position, ir_lane_numbers(f, TY_I64, p->lanes));
    }
    return position;
}

static partial with_term(const reduction *r, const point *p, partial so_far) {
    if (stage_contracts_floats(p->stage)) {
        const kernel_factor *factors = p->stage->contraction.factors;
        ir_value first = point_value(p, factors[0].value);
        return (partial){ir_mulacc(p->f, first, point_value(p, factors[1].value), so_far.value), IR_NONE};
    }
    ir_value value = ir_cast(p->f, point_value(p, r->operand), r->dtype);
    return arithmetic_combine(p->f, r->op, so_far, (partial){value, so_far.position ? inner_position(p) : IR_NONE});
}

void reduction_accumulate(const reduction *r, point at_output, ir_value exists, ir_value split, partial accumulator) {
    point *p = &at_output;
    ir_function *f = p->f;
    ir_if(f, exists);
    ir_if(f, reduction_loop(r, p, split));
    partial old = partial_get(f, accumulator), next = with_term(r, p, old);
    ir_value mask = r->inner.padding > 1 ? point_mask(p) : IR_NONE;
    if (mask) next.value = ir_select(f, mask, next.value, old.value);
    if (mask && next.position) next.position = ir_select(f, mask, next.position, old.position);
    partial_set(f, accumulator, next);
    ir_end(f);
    ir_end(f);
    ir_end(f);
}

static partial lane_of(ir_function *f, partial vector, int lane) {
    ir_value value = ir_extract(f, vector.value, lane);
    return (partial){value, vector.position ? ir_extract(f, vector.position, lane) : IR_NONE};
}

partial reduction_total(const reduction *r, partial accumulator) {
    ir_function *f = r->view->f;
    partial vector = partial_get(f, accumulator), mine = r->inner.padding > 1 ? lane_of(f, vector, 0) : vector;
    for (int lane = 1; lane < r->inner.padding; lane++)
        mine = arithmetic_combine(f, r->op, mine, lane_of(f, vector, lane));
    return group_reduce(r->view->builder, r->group, r->op, mine);
}

ir_value reduction_leads(const reduction *r, ir_value exists) {
    return ir_both(r->view->f, exists, ir_with_int(r->view->f, OP_EQ, group_rank(r->view->builder, r->group), 0));
}

void reduction_store(const reduction *r, point at_output, ir_value exists, partial total) {
    ir_if(at_output.f, reduction_leads(r, exists));
    point_substitute(&at_output, r->id, total.position ? total.position : total.value, NULL);
    point_store_all(&at_output);
    ir_end(at_output.f);
}

partial reduction_of_split(const reduction *r, const point *at_output, ir_value exists, ir_value split) {
    partial accumulator = reduction_start(r);
    reduction_accumulate(r, *at_output, exists, split, accumulator);
    return reduction_total(r, accumulator);
}
