/* Phases, their parallel loops and their memory. */
#include "backends/codegen/cpu/lowering.h"

void lowering_end_phase(lowering *l) {
    if (l->needs_fence) ir_barrier(l->f);
    ir_return(l->f, l->items);
    workspace_needs *needs = &l->result->workspace;
    if (l->private_used > needs->private_bytes) needs->private_bytes = l->private_used;
}

bool lowering_next_phase(lowering *l) {
    if (l->f && !ir_fits(l->f, l->result->phase_count + 1, LOWER_MAX_PHASES, "phases")) return false;
    if (l->f) lowering_end_phase(l);
    ir_function *f = &l->result->phases[l->result->phase_count];
    if (!ir_start(f, IR_CPU, "phase")) {
        l->memory.failed = true;
        return false;
    }
    l->result->phase_count++;
    l->f = f;
    l->items = IR_NONE;
    l->needs_fence = false;
    l->private_used = l->sort_bytes;
    const workspace_needs *needs = &l->result->workspace;
    ir_value grown = ir_int(f, 0);
    for (int i = 0; i < needs->parameter_count; i++)
        if (needs->growth[i])
            grown = ir_add(f, grown, ir_with_int(f, OP_MUL, ir_parameter(f, i, TY_I64), needs->growth[i]));
    l->private_memory = ir_offset(f, ir_input(f, IR_INPUT_PRIVATE), ir_round_up(f, grown, WORKSPACE_ALIGNMENT));
    return true;
}

int lowering_microkernel(lowering *l, const void *key, size_t key_bytes, ir_function **fresh) {
    int count = (int)l->result->microkernels.count;
    const int64_t *number = table_insert(&l->microkernels, key, key_bytes, count);
    *fresh = NULL;
    if (number && *number < count) return (int)*number;
    if (number && LIST_RESERVE(&l->result->microkernels, (size_t)count + 1) &&
        ir_start(&l->result->microkernels.at[count], IR_CPU, "microkernel"))
        *fresh = &l->result->microkernels.at[l->result->microkernels.count++];
    l->memory.failed |= !*fresh;
    return count;
}

bool lowering_analyse(lowering *l, const kernel_stage *stage, analysis *s) {
    return analyse_stage(s, &l->memory, l->target, &l->order->costs, l->kernel, stage);
}

bool lowering_point(lowering *l, point *p) {
    if (!point_start(p, l->f, l->target, l->kernel, l->analysis->stage)) return false;
    p->scratches = l->scratches;
    return true;
}

ir_value lowering_items(lowering *l, point *p, ir_value count, axis_set axes) {
    ir_function *f = l->f;
    ir_value begin = ir_int(f, 0), end = count = ir_select(f, region_filled(p, axes), count, begin);
    if (!l->items) {
        l->items = count;
        begin = ir_input(f, IR_INPUT_BEGIN);
        end = ir_input(f, IR_INPUT_END);
    }
    ir_value item = ir_loop(f, begin, end, ir_int(f, 1));
    p->anchor = ir_anchor(f);
    return ir_is(f, count, 1) ? ir_int(f, 0) : ir_assume(f, item, 0, clamped(ir_highest(f, count), 2, INT64_MAX) - 1);
}

region lowering_tiles(lowering *l, point *p, const region *r, const axis_list *axes, int64_t budget) {
    int lanes = budget >= IR_MAX_LANES ? IR_MAX_LANES : 1;
    tiling t = tiling_start(l->f);
    tiling_fit(l->f, &t, r, axes, clamped(budget / lanes, 1, INT64_MAX) * lanes, lanes);
    return tiling_tile(l->f, &t, r, lowering_items(l, p, t.count, axes_set(axes)));
}

int lowering_paired_lanes(const lowering *l, int axis) {
    int lanes = analysis_lanes(l->analysis, axis);
    bool is_long = axis != NO_AXIS && l->analysis->size[axis] >= l->speed->map.paired_vectors * lanes;
    return is_long && 2 * lanes <= IR_MAX_LANES ? 2 * lanes : lanes;
}

/* Terms of equal stride overlap, as h and y do in a convolution's x[h + y], so only the longest of them counts. */
int64_t lowering_footprint(const lowering *l, const kernel_access *access) {
    if (access->scratch) return 0;
    const analysis *s = l->analysis;
    axis_set axes = analysis_access(s, access).varies;
    for (int i = 0; i < access->term_count; i++) {
        for (int j = 0; j < access->term_count; j++) {
            const kernel_value *a = &s->stage->values[access->terms[i].stride],
                               *b = &s->stage->values[access->terms[j].stride];
            axis_set first = s->values[access->terms[i].index].varies,
                     second = s->values[access->terms[j].index].varies;
            bool overlap = a->kind == VALUE_CONST && b->kind == VALUE_CONST && a->bits == b->bits;
            if (overlap && analysis_whole_size(s, first) < analysis_whole_size(s, second)) axes &= ~first;
        }
    }
    return analysis_whole_size(s, axes) * (int64_t)dtype_size(l->kernel->arguments[access->number].dtype);
}

bool lowering_reads_large(const lowering *l, value_id root) {
    const kernel_stage *stage = l->analysis->stage;
    analysis_mark(l->analysis, root);
    for (value_id id = 0; id < stage->value_count; id++)
        if (l->analysis->marks[id] && stage->values[id].kind == VALUE_LOAD &&
            lowering_is_large(l, &stage->values[id].access))
            return true;
    return false;
}

ir_value lowering_private(lowering *l, ty_dtype dtype, int64_t elements) {
    ir_value memory = ir_offset(l->f, l->private_memory, ir_int(l->f, l->private_used));
    l->private_used += rounded_up(elements * (int64_t)dtype_size(dtype), WORKSPACE_ALIGNMENT);
    return ir_retype(l->f, memory, ir_pointer(dtype));
}
