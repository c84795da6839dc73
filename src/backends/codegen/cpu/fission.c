/* Throughout, `given` marks the values that an earlier loop computes. */
#include "backends/codegen/cpu/fission.h"

#include "backends/codegen/cpu/prefetch.h"

#include <inttypes.h>

/* Loads, indices and what is the same in every lane are cheaper to compute again than to hand on. */
static bool can_hand_on(const analysis *s, value_id id, int along) {
    const kernel_value *v = &s->stage->values[id];
    return v->kind == VALUE_OP && id != s->fold && (v->dtype == TY_F32 || v->dtype == TY_F64) &&
           s->values[id].varies & axis_bit(along);
}

/* The cost of computing the root from the given values. It leaves marked what that takes. */
static int64_t cost_from(const analysis *s, value_id root, const bool *given, int along) {
    analysis_mark_until(s, root, given);
    int64_t cost = 0;
    for (value_id id = 0; id < s->stage->value_count; id++)
        if (s->marks[id] && !given[id] && can_hand_on(s, id, along)) cost += op_table[s->stage->values[id].op].cost;
    return cost;
}

/* Adds a loop that computes `cut`, and stores whichever of its values the root still needs. Gives false, and adds none,
 * if too little would be left for the last loop or there are too many buffers. */
static bool add_loop(fission *plan, const lowering *l, bool *given, value_id cut, value_id root) {
    const analysis *s = l->analysis;
    analysis_mark(s, cut);
    for (value_id id = 0; id <= cut; id++) given[id] |= s->marks[id] && can_hand_on(s, id, plan->along);
    if (cost_from(s, root, given, plan->along) < l->speed->fission.rest) return false;
    if (plan->loop_count == FISSION_MAX_VALUES) return false;
    int count = plan->loop_count ? plan->ends[plan->loop_count - 1] : 0;
    for (value_id id = 0; id <= cut; id++) {
        bool is_new = s->marks[id] && given[id];
        for (int i = 0; i < count; i++) is_new &= plan->ids[i] != id;
        if (is_new && count == FISSION_MAX_VALUES) return false;
        if (is_new) plan->ids[count++] = id;
    }
    plan->ends[plan->loop_count++] = count;
    return true;
}

/* Where to cut before an op. A NEG or an ABS stays with it, since maths.c has shorter code for a known sign. */
static value_id cut_before(const analysis *s, value_id id) {
    const kernel_value *values = s->stage->values;
    do id = values[id].operands[0];
    while (value_is_op(&values[id], OP_NEG) || value_is_op(&values[id], OP_ABS));
    return id;
}

bool fission_plan(fission *plan, const lowering *l, int along, value_id root) {
    const analysis *s = l->analysis;
    const fission_tuning *t = &l->speed->fission;
    plan->loop_count = 0;
    plan->along = along;
    plan->run = rounded_up(t->run, IR_MAX_LANES);
    if (along == NO_AXIS || s->size[along] < t->min_positions) return false;
    bool *given = ARENA_NEW(&l->f->memory, bool, s->stage->value_count);
    analysis_mark(s, root);
    for (value_id id = 0; given && id < s->stage->value_count; id++) {
        if (!s->marks[id] || !can_hand_on(s, id, along) || op_table[s->stage->values[id].op].cost < t->long_op)
            continue;
        value_id before = cut_before(s, id);
        if (cost_from(s, before, given, along) >= t->lead_in && !add_loop(plan, l, given, before, root)) break;
        if (!add_loop(plan, l, given, id, root)) break;
    }
    return plan->loop_count > 0;
}

void fission_run(fission *plan, const lowering *l, point *p, const region *run, value_id root) {
    ir_function *f = p->f;
    axis_list axis = axes_in(axis_bit(plan->along));
    load_hook prefetch = p->before_load;
    p->before_load = (load_hook){0};
    ir_note(f, "loop fission: %d loops over %" PRId64 " positions", plan->loop_count + 1, plan->run);
    for (int loop = 0, first = 0; loop < plan->loop_count; first = plan->ends[loop++]) {
        int end = plan->ends[loop];
        for (int i = first; i < end; i++) {
            plan->buffers[i] = (view){.base = ir_array(f, p->stage->values[plan->ids[i]].dtype, plan->run)};
            plan->buffers[i].has_spare_lanes = true;
            region_lay_out(f, run, &axis, ir_int(f, 1), &plan->buffers[i]);
        }
        for (sweep v = sweep_start(p, run, plan->along, lowering_paired_lanes(l, plan->along), 1); sweep_next(&v);) {
            prefetch_share(l, p, prefetch, root, loop, plan->loop_count);
            for (int i = first; i < end; i++) view_store(p, &plan->buffers[i], point_value(p, plan->ids[i]));
        }
        for (int i = first; i < end; i++) point_substitute(p, plan->ids[i], IR_NONE, &plan->buffers[i]);
    }
}
