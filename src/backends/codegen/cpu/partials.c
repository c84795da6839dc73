#include "backends/codegen/cpu/partials.h"

#include "backends/codegen/cpu/map.h"

partials partials_at(ir_function *f, ir_value values, ir_value positions, const region *r, const axis_list *outer) {
    partials result = {.values.base = values, .positions.base = positions};
    region_lay_out(f, r, outer, ir_int(f, 1), &result.values);
    if (positions) region_lay_out(f, r, outer, ir_int(f, 1), &result.positions);
    return result;
}

partials partials_private(lowering *l, const region *r, const axis_list *outer, int64_t capacity) {
    ir_value values = lowering_private(l, stage_accumulator(l->analysis->stage), capacity);
    ir_value positions = op_gives_positions(lowering_reduction(l)) ? lowering_private(l, TY_I64, capacity) : IR_NONE;
    return partials_at(l->f, values, positions, r, outer);
}

partial partials_load(const point *p, const partials *from) {
    ir_value value = view_load(p, &from->values);
    return (partial){value, from->positions.base ? view_load(p, &from->positions) : IR_NONE};
}

void partials_store(const point *p, const partials *into, partial x) {
    view_store(p, &into->values, x.value);
    if (into->positions.base) view_store(p, &into->positions, x.position);
}

void partials_finish(const lowering *l, point p, const region *r, const partials *results, bool prefetches_rows) {
    point_substitute(&p, l->analysis->fold, IR_NONE, results->positions.base ? &results->positions : &results->values);
    axis_list axes = analysis_order(l->analysis, STORES, l->analysis->outer);
    map_task task = {.root = l->carried ? l->analysis->fold : STORES, .into = l->carried};
    task.prefetches_rows = prefetches_rows;
    map_region(l, p, r, &axes, task);
}
