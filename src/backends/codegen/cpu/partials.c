/* In the shared workspace, each part has a slot of results, laid out densely, and all the positions follow them. */
#include "backends/codegen/cpu/partials.h"

#define COMBINED_PER_ITEM 16384

static const kernel_value *reduction_of(const lowering *l) { return &l->analysis->stage->values[l->analysis->fold]; }
static ty_dtype reduced_dtype(const lowering *l) {
    return l->analysis->stage->values[reduction_of(l)->operands[0]].dtype;
}

static partials laid_out(ir_function *f, ir_value values, ir_value positions, const region *r, const axis_list *outer) {
    partials result = {.values.base = values, .positions.base = positions};
    region_lay_out(f, r, outer, ir_int(f, 1), &result.values);
    if (positions) region_lay_out(f, r, outer, ir_int(f, 1), &result.positions);
    return result;
}

partials partials_private(lowering *l, const region *r, const axis_list *outer, int64_t capacity) {
    ir_value values = lowering_private(l, reduced_dtype(l), capacity);
    ir_value positions = op_gives_positions(reduction_of(l)->op) ? lowering_private(l, TY_I64, capacity) : IR_NONE;
    return laid_out(l->f, values, positions, r, outer);
}

partial partials_load(const point *p, const partials *from) {
    ir_value value = view_load(p, &from->values);
    return (partial){value, from->positions.base ? view_load(p, &from->positions) : IR_NONE};
}

void partials_store(const point *p, const partials *into, partial x) {
    view_store(p, &into->values, x.value);
    if (into->positions.base) view_store(p, &into->positions, x.position);
}

void partials_finish(const lowering *l, point p, const region *r, const partials *results) {
    point_substitute(&p, l->analysis->fold, IR_NONE, results->positions.base ? &results->positions : &results->values);
    axis_list axes = analysis_order(l->analysis, STORES, l->analysis->outer);
    map_region(l, p, r, &axes, l->carried ? l->analysis->fold : STORES, l->carried);
}

tiling split_parts(ir_function *f, const split *s, const region *whole) {
    tiling t = tiling_start(f);
    if (s->most_parts == 1) return t;
    ir_value parts = ir_with_int(f, OP_DIV, region_volume(f, whole, &s->inner), s->least_part);
    tiling_split(f, &t, whole, &s->inner, ir_with_int(f, OP_MAX, ir_with_int(f, OP_MIN, parts, s->most_parts), 1));
    return t;
}

/* Parts share no cache line. */
static ir_value slot_elements(ir_function *f, const split *s, const region *whole) {
    return ir_round_up(f, region_volume(f, whole, &s->outer), WORKSPACE_ALIGNMENT);
}

partials split_results(lowering *l, const split *s, const region *whole, ir_value part) {
    ir_function *f = l->f;
    ir_value slot = slot_elements(f, s, whole), start = ir_mul(f, part, slot);
    int64_t elements = ir_highest(f, slot) * s->most_parts, bytes = elements * (int64_t)dtype_size(reduced_dtype(l));
    ir_value shared = ir_input(f, IR_INPUT_WORKSPACE), positions = IR_NONE;
    ir_value values = ir_offset(f, ir_retype(f, shared, ir_pointer(reduced_dtype(l))), start);
    if (op_gives_positions(reduction_of(l)->op)) {
        positions = ir_offset(f, ir_retype(f, ir_offset(f, shared, ir_int(f, bytes)), ir_pointer(TY_I64)), start);
        bytes += elements * (int64_t)sizeof(int64_t);
    }
    l->result->workspace.shared_bytes = bytes;
    return laid_out(f, values, positions, whole, &s->outer);
}

/* The results of a tile, which are neighbours in every slot, as one axis: the stage's first. */
static view flat_view(const point *corner, const view *v) {
    return (view){.base = v->base ? view_address(corner, v) : IR_NONE, .strides = {ir_int(corner->f, 1)}};
}

static partials flattened(const point *corner, const partials *slot) {
    return (partials){flat_view(corner, &slot->values), flat_view(corner, &slot->positions)};
}

void split_combine(lowering *l, const split *s) {
    point p;
    if (s->most_parts == 1 || !lowering_next_phase(l) || !lowering_point(l, &p)) return;
    ir_function *f = l->f;
    region whole = region_whole(&p), tile = lowering_tiles(l, &p, &whole, &s->outer, COMBINED_PER_ITEM / s->most_parts);
    point corner = p, flat = p;
    for (int axis = 0; axis < p.stage->outer_count; axis++) corner.positions[axis] = tile.first[axis];
    region line = {.first = {ir_int(f, 0)}, .count = {region_volume(f, &tile, &s->outer)}};
    partials totals = split_results(l, s, &whole, ir_int(f, 0)), sums = flattened(&corner, &totals);

    ir_value parts = split_parts(f, s, &whole).count;
    partials part = split_results(l, s, &whole, ir_loop(f, ir_int(f, 1), parts, ir_int(f, 1)));
    part = flattened(&corner, &part);
    for (sweep v = sweep_start(&flat, &line, 0, l->analysis->lanes, 1); sweep_next(&v);) {
        partial so_far = partials_load(&flat, &sums);
        partials_store(&flat, &sums, arithmetic_combine(f, reduction_of(l)->op, so_far, partials_load(&flat, &part)));
    }
    ir_end(f);
    partials_finish(l, p, &tile, &totals);
    ir_end(f);
}
