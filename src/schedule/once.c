/* The part of a plan that runs once: loop-invariant code motion, where the loop is the calls of a compiled function.
 *
 * Only cuts move, so the steps are the same whether or not the runtime keeps their results, and so are the bits. */
#include "schedule/schedule.h"

static bool has_fixed_sizes(const vertex *v) {
    bool fixed = sym_is_constant(v->count) && (v->op == OP_CONST || sym_is_constant(v->argument));
    for (const vertex_axis *axis = v->axes; axis < v->axes + v->rank; axis++)
        fixed &= sym_is_constant(axis->extent) && sym_is_constant(axis->stride) && sym_is_constant(axis->before) &&
                 sym_is_constant(axis->length);
    return fixed;
}

/* A transient must never be stored, so it counts as changing. So does all that a body computes, as it may not run. */
static bool is_invariant(const graph *g, const vertex *v, const bool *invariant) {
    if (v->transient || op_is(v->op, OP_CLASS_EFFECT) || !has_fixed_sizes(v)) return false;
    if (v->op == OP_INPUT) return g->inputs.at[v->argument].constant;
    if (g->is_body || op_is(v->op, OP_CLASS_CONTROL)) return false;
    if (v->op == OP_SCALAR) return v->argument >= g->variable_slots;
    for (int i = 0; i < vertex_source_count(v); i++)
        if (!invariant[v->sources[i]]) return false;
    return true;
}

/* What cannot be kept. An output, the base of a write and a carried value need memory of their own at each run. The
 * sources of an invariant output are not kept either: a function of its weights alone is called in order to compute
 * them. */
typedef enum freshness { KEEPABLE, WRITTEN, RETURNED } freshness;

static void mark_fresh(const schedule *s, const bool *invariant, freshness *fresh) {
    for (vertex_id id = (vertex_id)s->graph->vertices.count - 1; id >= 0; id--) {
        const vertex *v = graph_vertex(s->graph, id);
        const fate *f = &s->fates[id];
        if (f->required) fresh[id] = RETURNED;
        if (f->cut && vertex_writes_base(v) && (!invariant[id] || fresh[id]) && !fresh[v->sources[0]])
            fresh[v->sources[0]] = WRITTEN;
        const graph_control *called = f->cut ? graph_control_of(s->graph, v) : NULL;
        for (int32_t i = 0; called && i < called->carried; i++)
            if (!fresh[called->arguments.at[i]]) fresh[called->arguments.at[i]] = WRITTEN;
        for (size_t i = 0; invariant[id] && fresh[id] == RETURNED && i < f->readings.count; i++)
            fresh[f->readings.at[i].vertex] = RETURNED;
    }
}

bool schedule_find_once(schedule *s) {
    const graph *g = s->graph;
    if (!g->runs_again) return true;
    bool *invariant = ARENA_NEW(&s->arena, bool, g->vertices.count);
    freshness *fresh = ARENA_NEW(&s->arena, freshness, g->vertices.count);
    if (s->arena.failed) return false;
    for (size_t id = 0; id < g->vertices.count; id++) invariant[id] = is_invariant(g, &g->vertices.at[id], invariant);
    mark_fresh(s, invariant, fresh);
    for (size_t id = 0; id < g->vertices.count; id++) {
        fate *f = &s->fates[id];
        f->once = f->cut && invariant[id] && (!fresh[id] || g->vertices.at[id].op == OP_INPUT);
        for (size_t i = 0; i < f->readings.count; i++) {
            vertex_id read = f->readings.at[i].vertex;
            f->once &= s->fates[read].once || graph_vertex(g, read)->op == OP_EMPTY;
        }
        for (size_t i = 0; !f->once && i < f->readings.count; i++)
            s->fates[f->readings.at[i].vertex].read_at_each_run = true;
    }
    for (size_t i = 0; i < g->host_checks.count; i++) s->fates[g->host_checks.at[i].vertex].read_at_each_run = true;
    return true;
}

/* Parts are found by union-find over the steps that run once, each of which starts as the part of its own number. */
static int32_t find_root(int32_t *parents, int32_t number) {
    while (parents[number] != number) number = parents[number] = parents[parents[number]];
    return number;
}

static void join_steps(plan *p, int32_t *parents) {
    for (int32_t number = 0; number < (int32_t)p->steps.count; number++) {
        const step *s = &p->steps.at[number];
        parents[number] = number;
        for (int32_t i = 0; s->part != EACH_RUN && i < step_place_count(p, s); i++) {
            storage *used = &p->storages.at[s->places[i].storage];
            if (used->kind == STORAGE_INPUT) continue;
            if (used->part == EACH_RUN) used->part = number;
            int32_t earlier = find_root(parents, used->part), own = find_root(parents, number);
            parents[earlier > own ? earlier : own] = earlier > own ? own : earlier;
        }
    }
}

/* A root is the first step of its part. */
static bool number_parts(plan *p, int32_t *parents) {
    for (int32_t number = 0; number < (int32_t)p->steps.count; number++) {
        step *s = &p->steps.at[number];
        if (s->part == EACH_RUN) continue;
        int32_t root = find_root(parents, number);
        s->part = root == number ? (int32_t)p->parts.count : p->steps.at[root].part;
        if (root == number && !LIST_PUSH_IN(&p->arena, &p->parts, (plan_part){0})) return false;
    }
    for (storage *used = p->storages.at; used < p->storages.at + p->storages.count; used++)
        if (used->part != EACH_RUN) used->part = p->steps.at[used->part].part;
    return true;
}

static void note_uses(plan *p, const step *s) {
    for (int32_t i = 0; i < step_place_count(p, s); i++) {
        storage *used = &p->storages.at[s->places[i].storage];
        if (s->part != EACH_RUN && used->kind == STORAGE_INPUT)
            (void)LIST_PUSH_IN(&p->arena, &p->parts.at[s->part].inputs, s->places[i].storage);
        if (s->part != EACH_RUN || used->part == EACH_RUN || used->is_result) continue;
        plan_part *part = &p->parts.at[used->part];
        used->is_result = true;
        used->result_offset = part->bytes;
        part->bytes = sym_add(part->bytes, (used->bytes + PLAN_ALIGNMENT - 1) & -(int64_t)PLAN_ALIGNMENT);
        p->arena.failed |= part->bytes == SYM_INVALID;
    }
}

bool schedule_find_parts(schedule *s, plan *p) {
    if (!s->graph->runs_again) return true;
    int32_t *parents = ARENA_NEW(&s->arena, int32_t, p->steps.count);
    if (!parents) return false;
    join_steps(p, parents);
    if (!number_parts(p, parents)) return false;
    for (size_t i = 0; i < p->steps.count && !p->arena.failed; i++) note_uses(p, &p->steps.at[i]);
    return !p->arena.failed;
}

bool plan_of_parts(const plan *whole, plan *p) {
    int32_t *kernels = ARENA_NEW(&p->arena, int32_t, whole->kernels.count); /* the new number of each, plus 1 */
    p->input_count = whole->input_count;
    p->first_late_slot = INT32_MAX;
    for (size_t i = 0; i < whole->storages.count; i++) {
        storage copy = whole->storages.at[i];
        if (copy.kind != STORAGE_INPUT) {
            copy.kind = copy.is_result ? STORAGE_OUTPUT : STORAGE_ARENA;
            if (copy.part == EACH_RUN) copy.bytes = 0;
            (void)LIST_PUSH_IN(&p->arena, &p->outputs, copy.is_result ? (int32_t)i : -1);
        }
        (void)LIST_PUSH_IN(&p->arena, &p->storages, copy);
    }
    for (size_t i = 0; !p->arena.failed && i < whole->steps.count; i++) {
        step copy = whole->steps.at[i];
        if (copy.part == EACH_RUN) continue;
        if (copy.kind == STEP_KERNEL) {
            if (!kernels[copy.number] && LIST_PUSH_IN(&p->arena, &p->kernels, whole->kernels.at[copy.number]))
                kernels[copy.number] = (int32_t)p->kernels.count;
            copy.number = kernels[copy.number] - 1;
        }
        (void)LIST_PUSH_IN(&p->arena, &p->steps, copy);
    }
    return !p->arena.failed;
}
