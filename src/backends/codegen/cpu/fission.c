#include "backends/codegen/cpu/fission.h"

#define LEAST_POSITIONS 32
/* In the op table's costs: an op that is long by itself, and what before it and after it is worth a loop of its own. */
#define LONG_OP 16
#define LONG_LEAD 4
#define LONG_REST 8

static bool can_wait(const analysis *s, value_id id, int along) {
    const kernel_value *v = &s->stage->values[id];
    return v->kind == VALUE_OP && id != s->fold && (v->dtype == TY_F32 || v->dtype == TY_F64) &&
           s->values[id].varies & axis_bit(along);
}

/* The cost of the root, short of the values that are given. */
static int64_t cost_until(const analysis *s, value_id root, const bool *given, int along) {
    analysis_mark_until(s, root, given);
    int64_t cost = 0;
    for (value_id id = 0; id < s->stage->value_count; id++)
        if (s->marks[id] && !given[id] && can_wait(s, id, along)) cost += op_table[s->stage->values[id].op].cost;
    return cost;
}

/* Adds a loop for the value, which also hands on whatever else it computes that the rest needs. */
static bool add_loop(fission *r, const analysis *s, bool *given, value_id cut, value_id root) {
    analysis_mark(s, cut);
    for (value_id id = 0; id <= cut; id++) given[id] |= s->marks[id] && can_wait(s, id, r->along);
    if (cost_until(s, root, given, r->along) < LONG_REST || r->loop_count == FISSION_MAX_VALUES) return false;
    int count = r->loop_count ? r->ends[r->loop_count - 1] : 0;
    for (value_id id = 0; id <= cut; id++) {
        bool is_new = s->marks[id] && given[id];
        for (int i = 0; i < count; i++) is_new &= r->ids[i] != id;
        if (is_new && count == FISSION_MAX_VALUES) return false;
        if (is_new) r->ids[count++] = id;
    }
    r->ends[r->loop_count++] = count;
    return true;
}

/* Signs stay with the op, since its code may depend on them. */
static value_id lead_in(const analysis *s, value_id id) {
    const kernel_value *values = s->stage->values;
    do id = values[id].operands[0];
    while (values[id].kind == VALUE_OP && (values[id].op == OP_NEG || values[id].op == OP_ABS));
    return id;
}

bool fission_plan(fission *r, const analysis *s, const point *p, int along, value_id root) {
    r->loop_count = 0;
    r->along = along;
    if (along == NO_AXIS || s->size[along] < LEAST_POSITIONS) return false;
    bool *given = ARENA_NEW(&p->f->memory, bool, s->stage->value_count);
    analysis_mark(s, root);
    for (value_id id = 0; given && id < s->stage->value_count; id++) {
        if (!s->marks[id] || !can_wait(s, id, along) || op_table[s->stage->values[id].op].cost < LONG_OP) continue;
        value_id before = lead_in(s, id);
        if (cost_until(s, before, given, along) >= LONG_LEAD && !add_loop(r, s, given, before, root)) break;
        if (!add_loop(r, s, given, id, root)) break;
    }
    return r->loop_count > 0;
}

/* The loops take turns with the loads, so that memory is kept busy throughout. */
static void prefetch_ahead(const fission *r, const analysis *s, point p, int64_t prefetch_distance, int loop) {
    p.prefetch_distance = prefetch_distance;
    int turn = 0;
    for (value_id id = 0; prefetch_distance > 0 && id < s->stage->value_count; id++) {
        const kernel_value *v = &s->stage->values[id];
        bool streams = v->kind == VALUE_LOAD && analysis_access(s, &v->access).unit & axis_bit(r->along);
        if (s->marks[id] && streams && turn++ % r->loop_count == r->loop_count - 1 - loop)
            point_prefetch(&p, &v->access);
    }
}

void fission_run(fission *r, const analysis *s, point *p, const region *run, value_id root) {
    ir_function *f = p->f;
    axis_list axis = axes_in(axis_bit(r->along));
    int64_t prefetch_distance = p->prefetch_distance;
    p->prefetch_distance = 0;
    analysis_mark(s, root);
    for (int loop = 0, first = 0; loop < r->loop_count; first = r->ends[loop++]) {
        for (int i = first; i < r->ends[loop]; i++) {
            r->memory[i] = (view){.base = ir_array(f, s->stage->values[r->ids[i]].dtype, FISSION_POSITIONS),
                                  .has_spare_lanes = true};
            region_lay_out(f, run, &axis, ir_int(f, 1), &r->memory[i]);
        }
        for (sweep v = sweep_start(p, run, r->along, analysis_paired_lanes(s, r->along), 1); sweep_next(&v);) {
            prefetch_ahead(r, s, *p, prefetch_distance, loop);
            for (int i = first; i < r->ends[loop]; i++) view_store(p, &r->memory[i], point_value(p, r->ids[i]));
        }
        for (int i = first; i < r->ends[loop]; i++) point_substitute(p, r->ids[i], IR_NONE, &r->memory[i]);
    }
}
