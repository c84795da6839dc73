/* Stages that run along an axis: scans and sorts. */
#include "backends/codegen/gpu/reduction.h"

static partial combined(const reduction *r, partial a, partial b) {
    return arithmetic_combine(r->view->f, r->op, a, b);
}

/* The operand where it exists, and elsewhere the identity. */
static partial padded_operand(const reduction *r, const point *p, ir_value exists) {
    ir_function *f = p->f;
    int axis = p->stage->outer_count;
    partial identity = arithmetic_identity(f, r->op, r->dtype, p->lanes), operand = partial_variable(f, identity);
    ir_if(f, exists);
    partial term = {ir_cast(f, point_value(p, r->operand), r->dtype), IR_NONE};
    if (identity.position) {
        term.position = ir_splat(f, p->positions[axis], p->lanes);
        if (axis == p->vector_axis) term.position = ir_add(f, term.position, ir_lane_numbers(f, TY_I64, p->lanes));
    }
    partial_set(f, operand, p->active ? partial_select(f, point_mask(p), term, identity) : term);
    ir_end(f);
    return partial_get(f, operand);
}

static partial extract(ir_function *f, partial vector, int lane) {
    ir_value value = ir_extract(f, vector.value, lane);
    return (partial){value, vector.position ? ir_extract(f, vector.position, lane) : IR_NONE};
}

static partial insert(ir_function *f, partial vector, partial element, int lane) {
    ir_value value = ir_insert(f, vector.value, element.value, lane);
    return (partial){value, vector.position ? ir_insert(f, vector.position, element.position, lane) : IR_NONE};
}

/* Each thread scans its own lanes, and the team scans the threads' totals. `before` is the total of earlier pieces. */
static void scan_split(const reduction *r, point p, ir_value exists, ir_value split, partial before) {
    ir_function *f = p.f;
    partial carry = partial_variable(f, before);
    exists = ir_both(f, exists, reduction_loop(r, &p, split));
    partial values = padded_operand(r, &p, exists);
    partial mine = r->inner.padding > 1 ? extract(f, values, 0) : values;
    for (int lane = 1; lane < r->inner.padding; lane++) {
        mine = combined(r, mine, extract(f, values, lane));
        values = insert(f, values, mine, lane);
    }
    partial total, lower = group_exclusive_scan(r->view->builder, r->group, r->op, mine, &total);
    before = partial_get(f, carry);
    partial_set(f, carry, combined(r, before, total));
    ir_if(f, exists);
    values = combined(r, combined(r, before, lower), values);
    ir_value result = values.position ? values.position : ir_cast(f, values.value, p.stage->values[r->id].dtype);
    point_substitute(&p, r->id, result, NULL);
    point_store_all(&p);
    ir_end(f);
    ir_end(f);
}

static bool begin_scan(gpu_builder *b, const kernel_stage *stage, thread_view *tv, reduction *r) {
    return gpu_begin_stage(b, tv, stage, "scan", GPU_BLOCK_THREADS) && reduction_plan(r, tv, NULL);
}

/* In pieces, it first reduces each, and then scans each from the total of those before it. */
bool gpu_scan(gpu_builder *b, const kernel_stage *stage) {
    thread_view tv;
    reduction r;
    if (!begin_scan(b, stage, &tv, &r)) return false;
    if (r.splits > 1 && !(split_k_partial_pass(&r) && begin_scan(b, stage, &tv, &r))) return false;
    ir_function *f = b->f;
    ir_value tile = gpu_grid(b, gpu_times(f, reduction_tiles(&r), r.splits));
    ir_value split = gpu_peel(f, &tile, ir_int(f, r.splits));
    point p;
    ir_value exists = reduction_enter_tile(&r, &p, tile);
    partial before = arithmetic_identity(f, r.op, r.dtype, p.lanes);
    if (r.splits > 1) {
        split_totals totals;
        split_totals_lay_out(&totals, &tv, r.splits);
        before = split_totals_combine(&totals, &r, &p, exists, split);
    }
    scan_split(&r, p, exists, split, before);
    return gpu_end(b);
}

/* A merge sort with a thread for each element. The workspace has two copies of all the keys and their positions, and
 * each round merges runs from one into runs twice as long in the other. */
typedef struct sorting {
    thread_view view;
    point point;
    value_id id;
    ty_dtype dtype; /* of the keys */
    ir_value keys, positions;
    ir_value count, index; /* of all rows' elements, and this thread's among them */
} sorting;

/* Begins a pass, and in it the part for threads that have an element. */
static bool begin_sorting(sorting *sort, gpu_builder *b, const kernel_stage *stage) {
    if (!gpu_begin_stage(b, &sort->view, stage, "sort", GPU_BLOCK_THREADS)) return false;
    ir_function *f = b->f;
    flat_axes all = flatten_axes(&sort->view, sort->view.free, NO_VECTORS);
    sort->id = stage->reduction;
    sort->dtype = stage->values[stage->values[sort->id].operands[0]].dtype;
    if (sort->dtype == TY_BOOL || dtype_is_narrow_float(sort->dtype)) sort->dtype = TY_F32;
    sort->count = flat_size(&sort->view, all);
    sort->keys = gpu_workspace(b, sort->dtype, gpu_times(f, sort->count, 2));
    sort->positions = gpu_workspace(b, TY_I64, gpu_times(f, sort->count, 2));
    ir_value block = gpu_grid(b, gpu_tiles(f, sort->count, GPU_BLOCK_THREADS));
    sort->index = ir_add(f, gpu_times(f, block, GPU_BLOCK_THREADS), b->thread);
    sort->point = sort->view.point;
    ir_if(f, flat_enter(&sort->view, &sort->point, all, sort->index, 1));
    return true;
}

static bool end_sorting(gpu_builder *b) {
    ir_end(b->f);
    return gpu_end(b);
}

static ir_value sorts_before(ir_function *f, ir_value a, ir_value b) {
    if (!dtype_is_float(ir_dtype(f, a))) return ir_less(f, a, b);
    ir_value only_b_is_nan = ir_equal(f, a, a);
    only_b_is_nan = ir_both(f, only_b_is_nan, ir_binary(f, OP_NE, b, b));
    return ir_binary(f, OP_OR, ir_less(f, a, b), only_b_is_nan);
}

/* How many of a sorted run of at most 2^round keys go before this one. Equal keys do if their run is the earlier. */
static ir_value count_before(ir_function *f, ir_value run, ir_value length, ir_value round, ir_value key,
                             ir_value run_is_earlier) {
    ir_value count = ir_variable(f, ir_int(f, 0));
    ir_value bit = ir_sub(f, round, ir_repeat(f, gpu_plus(f, round, 1)));
    ir_value step = ir_binary(f, OP_SHL, ir_int(f, 1), bit);
    ir_value more = ir_add(f, ir_get(f, count), step);
    ir_if(f, ir_binary(f, OP_LE, more, length));
    ir_value other = ir_read(f, run, gpu_plus(f, more, -1));
    ir_value not_after = ir_not(f, sorts_before(f, key, other));
    ir_if(f, ir_select(f, run_is_earlier, not_after, sorts_before(f, other, key)));
    ir_set(f, count, more);
    ir_end(f);
    ir_end(f);
    ir_end(f);
    return ir_get(f, count);
}

static void merge(const sorting *sort, int axis) {
    ir_function *f = sort->view.f;
    ir_value round = ir_input(f, IR_INPUT_ROUND), width = ir_binary(f, OP_SHL, ir_int(f, 1), round);
    ir_value at = sort->point.positions[axis], row = ir_sub(f, sort->index, at);
    ir_value from = ir_mul(f, ir_with_int(f, OP_REM, round, 2), sort->count);
    ir_value to = ir_add(f, ir_sub(f, sort->count, from), row);
    from = ir_add(f, from, row);

    ir_value within = ir_binary(f, OP_AND, at, gpu_plus(f, width, -1));
    ir_value own = ir_sub(f, at, within), other = ir_binary(f, OP_XOR, own, width);
    ir_value length = ir_min(f, ir_sub(f, sort->view.extents[axis], other), width);
    ir_value key = ir_read(f, sort->keys, ir_add(f, from, at));
    ir_value other_keys = ir_offset(f, sort->keys, ir_add(f, from, other));
    ir_value before = count_before(f, other_keys, length, round, key, ir_less(f, other, own));
    to = ir_add(f, to, ir_add(f, ir_add(f, within, before), ir_min(f, own, other)));
    ir_write(f, sort->keys, to, key);
    ir_write(f, sort->positions, to, ir_read(f, sort->positions, ir_add(f, from, at)));
}

bool gpu_sort(gpu_builder *b, const kernel_stage *stage) {
    sorting sort;
    int axis = stage->outer_count;
    if (!begin_sorting(&sort, b, stage)) return false;
    ir_value key = point_value(&sort.point, stage->values[sort.id].operands[0]);
    ir_write(b->f, sort.keys, sort.index, arithmetic_cast(b->f, &b->target, key, sort.dtype));
    ir_write(b->f, sort.positions, sort.index, sort.point.positions[axis]);
    if (!end_sorting(b) || !begin_sorting(&sort, b, stage)) return false;

    /* A magnitude is a power of four, so the rounds are even and end in the copy that they began in. */
    b->shape->rounds = __builtin_ctzll((uint64_t)stage_volume(stage, axis_bit(axis)));
    merge(&sort, axis);
    if (!end_sorting(b) || !begin_sorting(&sort, b, stage)) return false;

    point_substitute(&sort.point, sort.id, ir_read(b->f, sort.positions, sort.index), NULL);
    point_store_all(&sort.point);
    return end_sorting(b);
}
