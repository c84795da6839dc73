/* The lanes may lie along an outer axis or along the last inner one. Either way the inner positions are visited in
 * row-major order, so the choice changes the speed alone. */
#include "backends/interpreter/stage.h"

#include <math.h>

/* The overheads of a block and of a strided access, in units of about one op on one lane. */
#define BLOCK_COST 100.0
#define STRIDED_ACCESS_COST 6.0

static void mark_access(const kernel_access *access, bool *needed) {
    for (int i = 0; i < access->term_count; i++)
        needed[access->terms[i].index] = needed[access->terms[i].stride] = true;
}

/* Lists the `needed` values and their operands, transitively, but stops at `given`. It clears `needed`. */
static bool list_steps(arena *a, const kernel_stage *stage, bool *needed, value_id given, value_list *steps) {
    for (value_id id = stage->value_count - 1; id >= 0; id--) {
        const kernel_value *v = &stage->values[id];
        if (id == given) needed[id] = false;
        if (!needed[id]) continue;
        int arity = v->kind == VALUE_OP ? op_table[v->op].arity : 0;
        if (v->kind == VALUE_LOAD) {
            mark_access(&v->access, needed);
            arity = v->operands[0] != NO_VALUE;
        }
        for (int i = 0; i < arity; i++) needed[v->operands[i]] = true;
    }
    steps->ids = ARENA_NEW(a, value_id, stage->value_count);
    if (!steps->ids) return false;
    for (value_id id = 0; id < stage->value_count; id++) {
        if (needed[id]) steps->ids[steps->count++] = id;
        needed[id] = false;
    }
    return true;
}

bool prepare_stage(arena *a, const kernel_stage *stage, prepared_stage *prepared) {
    *prepared = (prepared_stage){.stage = stage, .folded = NO_VALUE};
    bool *needed = ARENA_NEW(a, bool, stage->value_count);
    if (!needed) return false;
    for (value_id id = 0; id < stage->value_count; id++)
        if (stage->values[id].kind == VALUE_OP && !op_is(stage->values[id].op, OP_CLASS_ELEMENTWISE))
            prepared->folded = id;
    for (int i = 0; i < stage->store_count; i++) {
        needed[stage->stores[i].value] = true;
        mark_access(&stage->stores[i].access, needed);
    }
    if (prepared->folded != NO_VALUE) {
        if (!list_steps(a, stage, needed, prepared->folded, &prepared->epilogue)) return false;
        needed[stage->values[prepared->folded].operands[0]] = true;
    }
    return list_steps(a, stage, needed, NO_VALUE, &prepared->body);
}

static int64_t size_of(const kernel_stage *stage, value_id id, const scalar *parameters) {
    const kernel_value *v = &stage->values[id];
    return (int64_t)(v->kind == VALUE_PARAMETER ? parameters[v->number] : v->bits);
}

static bool is_strided(const kernel_stage *stage, const kernel_access *access, const scalar *parameters, int axis) {
    for (int i = 0; i < access->term_count; i++) {
        const kernel_value *index = &stage->values[access->terms[i].index];
        if (!(index->axes >> axis & 1)) continue;
        if (index->kind != VALUE_AXIS || size_of(stage, access->terms[i].stride, parameters) != 1) return true;
    }
    return false;
}

/* Roughly the time for one position of the body, with the lanes on this axis. */
static double lane_cost(const prepared_stage *s, const scalar *parameters, int axis, int64_t extent) {
    const kernel_stage *stage = s->stage;
    int strided = 0;
    for (int i = 0; i < s->body.count; i++) {
        const kernel_value *v = &stage->values[s->body.ids[i]];
        strided += v->kind == VALUE_LOAD && is_strided(stage, &v->access, parameters, axis);
    }
    for (int i = 0; s->folded == NO_VALUE && i < stage->store_count; i++)
        strided += is_strided(stage, &stage->stores[i].access, parameters, axis);
    return STRIDED_ACCESS_COST * strided +
           BLOCK_COST * sqrt(s->body.count) / fmax(1, fmin((double)extent, INTERPRETER_LANES));
}

stage_loops prepared_stage_loops(const prepared_stage *s, const scalar *parameters, int first_axis) {
    const kernel_stage *stage = s->stage;
    stage_loops loops = {.lane_axis = NO_AXIS};
    double least = INFINITY;
    for (int axis = 0; axis < stage->axis_count; axis++) {
        loops.extents[axis] = size_of(stage, stage->axes[axis].extent, parameters);
        bool outer = axis < stage->outer_count && stage->kind != STAGE_SCAN;
        if (axis < first_axis || !(outer || axis == stage->axis_count - 1)) continue;
        double cost = lane_cost(s, parameters, axis, loops.extents[axis]);
        if (cost > least) continue;
        least = cost;
        loops.lane_axis = axis;
    }
    return loops;
}

static bool sorts(const prepared_stage *s) {
    return s->folded != NO_VALUE && s->stage->values[s->folded].op == OP_ARGSORT;
}

int64_t prepared_stage_sort_items(const prepared_stage *s, const scalar *parameters) {
    return sorts(s) ? 2 * size_of(s->stage, s->stage->axes[s->stage->outer_count].extent, parameters) : 0;
}

/* The loop over the inner axes. Without any, it has one iteration. */
static bool inner_first(cursor *c) {
    cursor_seek(c, c->stage->outer_count, c->stage->axis_count, 0);
    return stage_loops_block_count(c->loops, c->stage->outer_count, c->stage->axis_count) > 0;
}

static bool inner_next(cursor *c) { return cursor_advance(c, c->stage->outer_count, c->stage->axis_count); }

static int64_t last_position(const cursor *c) {
    return c->stage->axis_count > c->stage->outer_count ? c->position[c->stage->axis_count - 1] : 0;
}

static const void *folded_elements(cursor *c, const prepared_stage *s) {
    cursor_update(c, &s->body);
    return cursor_lanes(c, s->stage->values[s->folded].operands[0]);
}

static ty_dtype folded_dtype(const prepared_stage *s) {
    return s->stage->values[s->stage->values[s->folded].operands[0]].dtype;
}

static void run_epilogue(cursor *c, const prepared_stage *s) {
    cursor_compute(c, &s->epilogue);
    cursor_store(c);
}

static void run_stores(interpreter_thread *t, const prepared_stage *s) {
    cursor *c = &t->cursor;
    for (bool more = inner_first(c); more; more = inner_next(c)) {
        cursor_update(c, &s->body);
        cursor_store(c);
    }
}

static void run_reduction(interpreter_thread *t, const prepared_stage *s) {
    cursor *c = &t->cursor;
    const kernel_value *reduction = &s->stage->values[s->folded];
    bool along = c->loops->lane_axis >= s->stage->outer_count;
    fold_begin(t->fold, reduction->op, folded_dtype(s), along ? 1 : c->lane_count);
    for (bool more = inner_first(c); more; more = inner_next(c)) {
        if (along)
            fold_along(t->fold, folded_elements(c, s), c->lane_count);
        else
            fold_across(t->fold, folded_elements(c, s), last_position(c));
    }
    c->lane_count = t->fold->width;
    fold_finish(t->fold, cursor_define(c, s->folded), reduction->dtype);
    run_epilogue(c, s);
}

static void run_scan(interpreter_thread *t, const prepared_stage *s) {
    cursor *c = &t->cursor;
    fold_begin(t->fold, s->stage->values[s->folded].op, folded_dtype(s), 1);
    for (bool more = inner_first(c); more; more = inner_next(c)) {
        fold_scan(t->fold, folded_elements(c, s), cursor_define(c, s->folded), c->lane_count);
        run_epilogue(c, s);
    }
}

static void run_sort(interpreter_thread *t, const prepared_stage *s) {
    cursor *c = &t->cursor;
    for (bool more = inner_first(c); more; more = inner_next(c))
        argsort_fill(t->sort_items, last_position(c), folded_elements(c, s), folded_dtype(s), c->lane_count);
    const sort_item *sorted = argsort_run(t->sort_items, c->loops->extents[s->stage->outer_count]);
    for (bool more = inner_first(c); more; more = inner_next(c)) {
        int64_t *positions = cursor_define(c, s->folded);
        for (int i = 0; i < c->lane_count; i++) positions[i] = sorted[last_position(c) + i].position;
        run_epilogue(c, s);
    }
}

void prepared_stage_run(interpreter_thread *t, const prepared_stage *s, const stage_loops *loops, int first_axis,
                        int64_t begin, int64_t end) {
    void (*run_block)(interpreter_thread *, const prepared_stage *) = run_stores;
    if (s->stage->kind == STAGE_REDUCE) run_block = run_reduction;
    if (s->stage->kind == STAGE_SCAN) run_block = sorts(s) ? run_sort : run_scan;
    cursor_enter(&t->cursor, s->stage, loops);
    cursor_seek(&t->cursor, first_axis, s->stage->outer_count, begin);
    for (int64_t block = begin; block < end; block++) {
        run_block(t, s);
        cursor_advance(&t->cursor, first_axis, s->stage->outer_count);
    }
}
