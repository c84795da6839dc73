/* The schedule `scan`. */
#include "backends/codegen/gpu/schedules.h"
#include "backends/codegen/gpu/split_k.h"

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

/* Each thread scans its own lanes, and the group scans the threads' totals. `before` is the total of earlier splits. */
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
    return gpu_begin_stage(b, tv, stage, "scan", b->order->block_threads) && reduction_plan(r, tv, NULL);
}

/* With several splits it is reduce-then-scan: a first pass reduces each, and the second scans each from the total of
 * those before it. */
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
