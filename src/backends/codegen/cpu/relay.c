#include "backends/codegen/cpu/relay.h"

#define LEAST_POSITIONS 32
/* In the op table's costs: an op that is long by itself, and what before it and after it is worth a loop of its own. */
#define LONG_OP 16
#define LONG_LEAD 4
#define LONG_REST 8

static bool can_wait(const survey *s, value_id id, int along) {
    const kernel_value *v = &s->stage->values[id];
    return v->kind == VALUE_OP && id != s->fold && (v->dtype == TY_F32 || v->dtype == TY_F64) &&
           s->values[id].varies & axis_bit(along);
}

/* The cost of the root, short of the values that are given. */
static int64_t cost_until(const survey *s, value_id root, const bool *given, int along) {
    survey_mark_until(s, root, given);
    int64_t cost = 0;
    for (value_id id = 0; id < s->stage->value_count; id++)
        if (s->marks[id] && !given[id] && can_wait(s, id, along)) cost += op_table[s->stage->values[id].op].cost;
    return cost;
}

/* Adds a loop for the value, which also hands on whatever else it computes that the rest needs. */
static bool add_loop(relay *r, const survey *s, bool *given, value_id cut, value_id root) {
    survey_mark(s, cut);
    for (value_id id = 0; id <= cut; id++) given[id] |= s->marks[id] && can_wait(s, id, r->along);
    if (cost_until(s, root, given, r->along) < LONG_REST || r->loop_count == RELAY_MAX_VALUES) return false;
    int count = r->loop_count ? r->ends[r->loop_count - 1] : 0;
    for (value_id id = 0; id <= cut; id++) {
        bool is_new = s->marks[id] && given[id];
        for (int i = 0; i < count; i++) is_new &= r->ids[i] != id;
        if (is_new && count == RELAY_MAX_VALUES) return false;
        if (is_new) r->ids[count++] = id;
    }
    r->ends[r->loop_count++] = count;
    return true;
}

/* Signs stay with the op, since its code may depend on them. */
static value_id lead_in(const survey *s, value_id id) {
    const kernel_value *values = s->stage->values;
    do id = values[id].operands[0];
    while (values[id].kind == VALUE_OP && (values[id].op == OP_NEG || values[id].op == OP_ABS));
    return id;
}

bool relay_plan(relay *r, const survey *s, const point *p, int along, value_id root) {
    r->loop_count = 0;
    r->along = along;
    if (along == NO_AXIS || s->size[along] < LEAST_POSITIONS) return false;
    bool *given = ARENA_NEW(&p->f->memory, bool, s->stage->value_count);
    survey_mark(s, root);
    for (value_id id = 0; given && id < s->stage->value_count; id++) {
        if (!s->marks[id] || !can_wait(s, id, along) || op_table[s->stage->values[id].op].cost < LONG_OP) continue;
        value_id before = lead_in(s, id);
        if (cost_until(s, before, given, along) >= LONG_LEAD && !add_loop(r, s, given, before, root)) break;
        if (!add_loop(r, s, given, id, root)) break;
    }
    return r->loop_count > 0;
}

/* The loops take turns with the loads, so that memory is kept busy throughout. */
static void reach_ahead(const relay *r, const survey *s, point p, int64_t reach, int loop) {
    p.reach = reach;
    int turn = 0;
    for (value_id id = 0; reach > 0 && id < s->stage->value_count; id++) {
        const kernel_value *v = &s->stage->values[id];
        bool streams = v->kind == VALUE_LOAD && survey_access(s, &v->access).unit & axis_bit(r->along);
        if (s->marks[id] && streams && turn++ % r->loop_count == r->loop_count - 1 - loop) point_reach(&p, &v->access);
    }
}

void relay_run(relay *r, const survey *s, point *p, const region *run, value_id root) {
    ir_function *f = p->f;
    axis_list axis = axes_in(axis_bit(r->along));
    int64_t reach = p->reach;
    p->reach = 0;
    survey_mark(s, root);
    for (int loop = 0, first = 0; loop < r->loop_count; first = r->ends[loop++]) {
        for (int i = first; i < r->ends[loop]; i++) {
            r->memory[i] =
                (view){.base = ir_array(f, s->stage->values[r->ids[i]].dtype, RELAY_POSITIONS), .spills = true};
            region_lay_out(f, run, &axis, ir_int(f, 1), &r->memory[i]);
        }
        for (sweep v = sweep_start(p, run, r->along, survey_paired_lanes(s, r->along), 1); sweep_next(&v);) {
            reach_ahead(r, s, *p, reach, loop);
            for (int i = first; i < r->ends[loop]; i++) view_store(p, &r->memory[i], point_value(p, r->ids[i]));
        }
        for (int i = first; i < r->ends[loop]; i++) point_substitute(p, r->ids[i], IR_NONE, &r->memory[i]);
    }
}
