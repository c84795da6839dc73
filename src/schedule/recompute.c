#include "schedule/recompute.h"

#include <string.h>

/* A value that was computed again is kept for as long as it is read, so no unit runs more than three times. */
enum { ABSENT, UNTIL_DROPPED, FOR_GOOD };

/* A control or an exchange does more than fill memory. An output that is computed again is thrown away, so it may be
 * only a small part of the unit's work, as a batch norm's running statistics are. */
bool unit_may_run_again(const schedule *s, const unit *u) {
    if (!u->writes.count || schedule_control(s, u) || schedule_is_result(s, u) || schedule_effect(s, u)) return false;
    double outputs = 0, others = 0;
    for (const vertex_id *id = u->writes.at; id < u->writes.at + u->writes.count; id++) {
        const fate *f = &s->fates[*id];
        if (f->once || (f->kept && vertex_writes_base(graph_vertex(s->graph, *id)))) return false;
        *(f->kept ? &outputs : &others) += (double)schedule_bytes(s, *id);
    }
    return 8 * outputs <= others;
}

/* What a checkpoint gives or writes to, and so does not drop. */
static bool leaves_checkpoint(const schedule *s, vertex_id id) {
    region where = graph_vertex(s->graph, id)->region;
    return where == REGION_RESULT || (where == REGION_INSIDE && s->fates[id].kept);
}

static bool stays_inside(const schedule *s, vertex_id id) {
    return graph_vertex(s->graph, id)->region == REGION_INSIDE && !s->fates[id].kept;
}

static size_t count_writes(const schedule *s, const unit *u, bool (*test)(const schedule *s, vertex_id id)) {
    size_t count = 0;
    for (size_t i = 0; i < u->writes.count; i++) count += test(s, u->writes.at[i]);
    return count;
}

static void find_forward(const recomputation *r) {
    const schedule *s = r->schedule;
    for (size_t i = s->order.count; i-- > 0;) {
        const unit *u = &s->units.at[s->order.at[i]];
        r->forward[s->order.at[i]] |= u->host_check >= 0 || count_writes(s, u, leaves_checkpoint) > 0;
        for (size_t j = 0; r->forward[s->order.at[i]] && j < u->reads.count; j++) {
            int32_t writer = schedule_writer(s, u->reads.at[j]);
            if (writer >= 0 && graph_vertex(s->graph, u->reads.at[j])->region == REGION_INSIDE)
                r->forward[writer] = true;
        }
    }
}

bool recomputation_begin(recomputation *r, schedule *s) {
    *r = (recomputation){.schedule = s,
                         .dropped_at = ARENA_NEW(&s->arena, int32_t, s->units.count),
                         .ends = ARENA_NEW(&s->arena, int32_t, s->order.count),
                         .forward = ARENA_NEW(&s->arena, bool, s->units.count),
                         .presence = ARENA_NEW(&s->arena, uint8_t, s->graph->vertices.count)};
    if (s->arena.failed) return false;
    for (size_t i = 0; i < s->units.count; i++) r->dropped_at[i] = NEVER_DROPPED;
    find_forward(r);
    return true;
}

/* Whether the value's first computation is of no use to the unit at that position of the schedule's order. */
static bool is_dropped(const recomputation *r, vertex_id id, int32_t position) {
    const schedule *s = r->schedule;
    int32_t writer = schedule_writer(s, id);
    if (position >= r->dropped_at[writer]) return !s->fates[id].kept;
    return stays_inside(s, id) && !r->forward[s->order.at[position]] && unit_may_run_again(s, &s->units.at[writer]);
}

/* A unit that must run before u can, or -1. */
static int32_t missing_writer(const recomputation *r, const unit *u, int32_t position) {
    for (size_t i = 0; i < u->reads.count; i++) {
        vertex_id id = u->reads.at[i];
        int32_t writer = schedule_writer(r->schedule, id);
        if (writer < 0 || r->presence[id] == FOR_GOOD) continue;
        if (r->presence[id] == ABSENT || is_dropped(r, id, position)) return writer;
    }
    return -1;
}

static bool run_with_sources(recomputation *r, int32_t position) {
    schedule *s = r->schedule;
    bool ok = LIST_PUSH_IN(&s->arena, &r->stack, s->order.at[position]);
    while (ok && r->stack.count) {
        int32_t number = r->stack.at[r->stack.count - 1];
        const unit *u = &s->units.at[number];
        int32_t missing = missing_writer(r, u, position);
        ok = missing >= 0 ? LIST_PUSH_IN(&s->arena, &r->stack, missing) : LIST_PUSH_IN(&s->arena, &r->order, number);
        if (missing >= 0) continue;
        r->stack.count--;
        for (size_t i = 0; i < u->writes.count; i++)
            r->presence[u->writes.at[i]] = is_dropped(r, u->writes.at[i], position) ? FOR_GOOD : UNTIL_DROPPED;
    }
    return ok;
}

/* The inside of a checkpoint runs only on demand: its result may have been computed by an earlier plan. */
bool recomputation_expand(recomputation *r) {
    const schedule *s = r->schedule;
    r->order.count = 0;
    memset(r->presence, ABSENT, s->graph->vertices.count);
    for (int32_t i = 0; i < (int32_t)s->order.count; i++) {
        const unit *u = &s->units.at[s->order.at[i]];
        bool on_demand = count_writes(s, u, stays_inside) == u->writes.count && unit_may_run_again(s, u);
        if (!on_demand && !run_with_sources(r, i)) return false;
        r->ends[i] = (int32_t)r->order.count;
    }
    return true;
}
