/* Turns ordered units into a plan's steps, giving each vertex in memory a storage. */
#include "schedule/checks.h"
#include "schedule/lower.h"

typedef struct emitter {
    schedule *schedule;
    plan *plan;
    int32_t *storage_of; /* by vertex */
    int32_t *last_read;  /* by vertex: a position in the order */
    table kernels;
    bool once; /* of the unit in hand */
} emitter;

static const vertex *vertex_of(const emitter *e, vertex_id id) { return graph_vertex(e->schedule->graph, id); }

static sym bytes_of(const vertex *v) { return sym_mul(v->count, (int64_t)dtype_size(v->dtype)); }

static bool size_is_known_late(const emitter *e, sym count) {
    const graph *g = e->schedule->graph;
    if (sym_last_slot(count) < e->plan->first_late_slot) return false;
    for (size_t i = 0; i < g->inputs.count; i++)
        if (graph_vertex(g, g->inputs.at[i].vertex)->count == count) return false;
    return true;
}

static int32_t add_storage(emitter *e, vertex_id id, storage_kind kind) {
    plan *p = e->plan;
    sym bytes = bytes_of(vertex_of(e, id));
    if (size_is_known_late(e, vertex_of(e, id)->count)) bytes = size_before_run(bytes, p->first_late_slot);
    int32_t now = (int32_t)p->steps.count;
    if (bytes == SYM_INVALID ||
        !LIST_PUSH_IN(&p->arena, &p->storages,
                      (storage){.kind = kind, .bytes = bytes, .first = now, .last = now, .part = EACH_RUN}))
        p->arena.failed = true;
    return (int32_t)p->storages.count - 1;
}

/* Where the next step finds a vertex. */
static place place_of(emitter *e, vertex_id id, sym offset) {
    if (e->storage_of[id] < 0) e->storage_of[id] = add_storage(e, id, STORAGE_ARENA); /* an EMPTY */
    if (!e->plan->arena.failed) e->plan->storages.at[e->storage_of[id]].last = (int32_t)e->plan->steps.count;
    return (place){e->storage_of[id], (int32_t)dtype_size(vertex_of(e, id)->dtype), offset};
}

static bool add_step(emitter *e, step made, const place *places, size_t place_count) {
    plan *p = e->plan;
    made.part = e->once ? 0 : EACH_RUN; /* until the parts are numbered */
    made.places = arena_copy(&p->arena, places, place_count, sizeof(place));
    return !p->arena.failed && LIST_PUSH_IN(&p->arena, &p->steps, made);
}

static bool may_take_over(const emitter *e, const unit *u, int32_t position, vertex_id old) {
    const vertex *v = vertex_of(e, old);
    const fate *f = &e->schedule->fates[old];
    if (v->op == OP_EMPTY || f->kept || (f->once && f->read_at_each_run) || e->last_read[old] > position) return false;
    return v->op != OP_INPUT || (u->may_overwrite_inputs && e->schedule->graph->inputs.at[v->argument].donated);
}

static bool assign_storage(emitter *e, const unit *u, int32_t position, vertex_id id) {
    const fate *f = &e->schedule->fates[id];
    bool in_place = f->overwrites != NO_VERTEX && may_take_over(e, u, position, f->overwrites);
    e->storage_of[id] = in_place ? e->storage_of[f->overwrites] : add_storage(e, id, STORAGE_ARENA);
    if (e->plan->arena.failed) return false;
    e->plan->storages.at[e->storage_of[id]].written = true;

    const vertex *v = vertex_of(e, id);
    if (in_place || !vertex_writes_base(v) || vertex_of(e, v->sources[0])->op == OP_EMPTY) return true;
    place places[2];
    places[0] = place_of(e, id, 0);
    places[1] = place_of(e, v->sources[0], 0);
    return add_step(e, (step){.kind = STEP_COPY, .bytes = bytes_of(v)}, places, 2);
}

/* The number of the plan's kernel that equals this one, or -1 on failure. */
static int32_t intern_kernel(emitter *e, const kernel *k) {
    plan *p = e->plan;
    text t = {0};
    kernel_print(&t, k);
    int64_t *number = t.failed ? NULL : table_insert(&e->kernels, t.bytes, t.length, (int64_t)p->kernels.count);
    if (number && *number == (int64_t)p->kernels.count) {
        plan_kernel made = {kernel_copy(&p->arena, k), arena_copy(&p->arena, t.bytes, t.length + 1, 1), t.length};
        (void)LIST_PUSH_IN(&p->arena, &p->kernels, made);
    }
    text_free(&t);
    return number && !p->arena.failed ? (int32_t)*number : -1;
}

static void mark_constant_factors(const emitter *e, const lowered_unit *lowered) {
    const kernel *k = &lowered->kernel;
    if (!e->schedule->options.packs || e->once || k->stage_count > 1 || !k->stages->contracts) return;
    for (int side = 0; side < 2; side++) {
        const kernel_value *v = &k->stages->values[k->stages->contraction.factors[side].stored];
        if (v->kind != VALUE_LOAD) continue;
        const unit_argument *read = &lowered->arguments[v->access.number];
        k->arguments[v->access.number].constant =
            e->schedule->fates[read->vertex].once && sym_is_constant(read->offset);
    }
}

static bool emit_kernel(emitter *e, const unit *u, arena *temporary) {
    lowered_unit lowered;
    if (!lower_unit(e->schedule, u, temporary, &lowered)) return false;
    mark_constant_factors(e, &lowered);
    const kernel *k = &lowered.kernel;
    place *places = ARENA_NEW(temporary, place, k->argument_count);
    step made = {.kind = STEP_KERNEL, .number = intern_kernel(e, k)};
    if (!places || made.number < 0) return false;
    for (int32_t i = 0; i < k->argument_count; i++)
        places[i] = place_of(e, lowered.arguments[i].vertex, lowered.arguments[i].offset);
    made.parameters = arena_copy(&e->plan->arena, lowered.parameters, (size_t)k->parameter_count, sizeof(parameter));
    return add_step(e, made, places, (size_t)k->argument_count);
}

static bool emit_unit(emitter *e, const unit *u, int32_t position) {
    plan *p = e->plan;
    e->once = u->writes.count && e->schedule->fates[u->writes.at[0]].once;
    if (u->host_check >= 0) {
        const graph_host_check *host_check = &e->schedule->graph->host_checks.at[u->host_check];
        place read = place_of(e, host_check->vertex, 0);
        return add_step(e, (step){.kind = STEP_HOST_CHECK, .number = (int32_t)p->host_checks.count}, &read, 1) &&
               LIST_PUSH_IN(&p->arena, &p->host_checks,
                            (plan_host_check){*host_check, vertex_of(e, host_check->vertex)->dtype});
    }
    for (size_t i = 0; i < u->writes.count; i++)
        if (!assign_storage(e, u, position, u->writes.at[i])) return false;
    const vertex *effect = schedule_effect(e->schedule, u);
    if (effect) {
        place data = place_of(e, u->writes.at[0], 0);
        step_kind kind = effect->op == OP_AWAIT ? STEP_AWAIT : STEP_EXCHANGE;
        return add_step(e, (step){.kind = kind, .number = (int32_t)effect->argument, .bytes = bytes_of(effect)}, &data,
                        1);
    }
    arena temporary = {0};
    bool ok = emit_kernel(e, u, &temporary);
    arena_free(&temporary);
    return ok;
}

static bool emit_outputs(emitter *e) {
    const graph *g = e->schedule->graph;
    plan *p = e->plan;
    for (size_t i = 0; i < g->outputs.count; i++) {
        vertex_id id = g->outputs.at[i].vertex;
        int32_t number = e->schedule->fates[id].kept ? place_of(e, id, 0).storage : -1;
        if (p->arena.failed || !LIST_PUSH_IN(&p->arena, &p->outputs, number)) return false;
        if (number >= 0 && p->storages.at[number].kind == STORAGE_ARENA) p->storages.at[number].kind = STORAGE_OUTPUT;
    }
    return true;
}

bool schedule_emit(schedule *s, plan *p) {
    const graph *g = s->graph;
    emitter e = {.schedule = s, .plan = p};
    e.storage_of = ARENA_NEW(&s->arena, int32_t, g->vertices.count);
    e.last_read = ARENA_NEW(&s->arena, int32_t, g->vertices.count);
    if (s->arena.failed) return false;
    p->input_count = g->inputs.count;
    p->first_late_slot = INT32_MAX;
    for (size_t i = 0; i < g->host_checks.count; i++)
        if (g->host_checks.at[i].slot >= 0 && g->host_checks.at[i].slot < p->first_late_slot)
            p->first_late_slot = g->host_checks.at[i].slot;
    for (size_t i = 0; i < g->guards.count; i++) (void)LIST_PUSH_IN(&p->arena, &p->guards, g->guards.at[i]);
    for (size_t i = 0; i < g->exchanges.count; i++) (void)LIST_PUSH_IN(&p->arena, &p->exchanges, g->exchanges.at[i]);

    for (size_t i = 0; i < g->vertices.count; i++) e.storage_of[i] = -1;
    for (size_t i = 0; i < g->inputs.count; i++)
        e.storage_of[g->inputs.at[i].vertex] = add_storage(&e, g->inputs.at[i].vertex, STORAGE_INPUT);
    for (size_t i = 0; i < s->order.count; i++) {
        const id_list *reads = &s->units.at[s->order.at[i]].reads;
        for (size_t j = 0; j < reads->count; j++) e.last_read[reads->at[j]] = (int32_t)i;
    }

    bool ok = !p->arena.failed;
    for (size_t i = 0; ok && i < s->order.count; i++) ok = emit_unit(&e, &s->units.at[s->order.at[i]], (int32_t)i);
    table_free(&e.kernels);
    return ok && emit_outputs(&e);
}
