/* In the shared workspace, each split has a dense slot of values. For ARGMAX and ARGMIN, a slot of positions for each
 * split follows those. The second phase combines the others into the first split's slot. */
#include "backends/codegen/cpu/split_k.h"

#include <inttypes.h>

void split_k_note(ir_function *f, const split_k *s) {
    if (s->max_splits == 1) return;
    ir_note(f, "split-K: up to %" PRId64 " splits of %" PRId64 " terms or more", s->max_splits, s->min_terms);
}

tiling split_k_tiling(ir_function *f, const split_k *s, const region *whole) {
    tiling t = tiling_start(f);
    if (s->max_splits == 1) return t;
    ir_value splits = ir_with_int(f, OP_DIV, region_volume(f, whole, &s->inner), s->min_terms);
    tiling_split(f, &t, whole, &s->inner, ir_with_int(f, OP_MAX, ir_with_int(f, OP_MIN, splits, s->max_splits), 1));
    return t;
}

/* Splits share no cache line. */
static ir_value slot_elements(ir_function *f, const split_k *s, const region *whole) {
    return ir_round_up(f, region_volume(f, whole, &s->outer), WORKSPACE_ALIGNMENT);
}

partials split_k_results(lowering *l, const split_k *s, const region *whole, ir_value split) {
    ir_function *f = l->f;
    ir_value slot = slot_elements(f, s, whole), start = ir_mul(f, split, slot);
    int64_t elements = ir_highest(f, slot) * s->max_splits,
            bytes = elements * (int64_t)dtype_size(stage_accumulator(l->analysis->stage));
    ir_value shared = ir_input(f, IR_INPUT_WORKSPACE), positions = IR_NONE;
    ir_value values = ir_offset(f, ir_retype(f, shared, ir_pointer(stage_accumulator(l->analysis->stage))), start);
    if (op_gives_positions(lowering_reduction(l))) {
        positions = ir_offset(f, ir_retype(f, ir_offset(f, shared, ir_int(f, bytes)), ir_pointer(TY_I64)), start);
        bytes += elements * (int64_t)sizeof(int64_t);
    }
    l->result->workspace.shared_bytes = bytes;
    return partials_at(f, values, positions, whole, &s->outer);
}

/* A tile's results are contiguous in every slot, so they are swept as one axis, which takes the number 0. */
static view flat_view(const point *corner, const view *v) {
    return (view){.base = v->base ? view_address(corner, v) : IR_NONE, .strides = {ir_int(corner->f, 1)}};
}

static partials flattened(const point *corner, const partials *slot) {
    return (partials){flat_view(corner, &slot->values), flat_view(corner, &slot->positions)};
}

void split_k_combine(lowering *l, const split_k *s) {
    point p;
    if (s->max_splits == 1 || !lowering_next_phase(l) || !lowering_point(l, &p)) return;
    ir_function *f = l->f;
    ir_note(f, "split-K: combine the splits");
    region whole = region_whole(&p),
           tile = lowering_tiles(l, &p, &whole, &s->outer, l->speed->threads.combined / s->max_splits);
    point corner = p, flat = p;
    for (int axis = 0; axis < p.stage->outer_count; axis++) corner.positions[axis] = tile.first[axis];
    region line = {.first = {ir_int(f, 0)}, .count = {region_volume(f, &tile, &s->outer)}};
    partials totals = split_k_results(l, s, &whole, ir_int(f, 0)), sums = flattened(&corner, &totals);

    ir_value splits = split_k_tiling(f, s, &whole).count;
    partials split = split_k_results(l, s, &whole, ir_loop(f, ir_int(f, 1), splits, ir_int(f, 1)));
    split = flattened(&corner, &split);
    for (sweep v = sweep_start(&flat, &line, 0, l->analysis->lanes, 1); sweep_next(&v);) {
        partial so_far = partials_load(&flat, &sums);
        partials_store(&flat, &sums,
                       arithmetic_combine(f, lowering_reduction(l), so_far, partials_load(&flat, &split)));
    }
    ir_end(f);
    partials_finish(l, p, &tile, &totals, false);
    ir_end(f);
}
