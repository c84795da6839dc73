/* Choosing what to recompute for a memory budget. Units that run before the peak are dropped there one by one, the
 * cheapest for their bytes first, and each choice is judged by playing the order through.
 *
 * To drop everything would only move the peak to where it is all computed again. So a cap on the bytes that are
 * recomputed in one go leaves some values as checkpoints. Several caps are tried, and the least work wins. */
#include "base/integers.h"
#include "schedule/recompute.h"

#include <stdlib.h>
#include <string.h>

enum {
    CAPS = 12,          /* each 0.7 of the one before */
    PEAKS = 6,          /* that are worked on in turn */
    GROUPS = 256,       /* in a large graph, units are first tried in so many groups */
    BYTE_WORK = 4,      /* moving a byte, in multiply-adds */
    MAX_STEPS = 1 << 26 /* that are played in all, which bounds the search's time at seconds */
};

typedef struct outcome {
    double peak, work;
    double excess; /* the bytes over the target, summed over the schedule's positions */
    double burst;  /* the most bytes that are recomputed for one of them */
    int32_t peak_position;
} outcome;

typedef struct candidate {
    double work_per_byte;
    int32_t position;
} candidate;

typedef struct search {
    recomputation *choice;
    double target;
    double *bytes; /* by vertex: what it takes of the arena */
    double *work;  /* by unit */
    bool *live;    /* by vertex */
    LIST(candidate) candidates;
    int64_t steps;
} search;

/* Going backwards, a value is live from its last reader up to its writer. Gives the bytes in use during the unit. */
static double step_back(const search *h, const unit *u, double *live_bytes) {
    const schedule *s = h->choice->schedule;
    double in_use = *live_bytes;
    for (const vertex_id *id = u->writes.at; id < u->writes.at + u->writes.count; id++) {
        vertex_id old = s->fates[*id].overwrites;
        if (old != NO_VERTEX && !h->live[old]) in_use -= h->bytes[old];
        if (h->live[*id]) *live_bytes -= h->bytes[*id];
        if (!h->live[*id]) in_use += h->bytes[*id];
        h->live[*id] = false;
    }
    for (const vertex_id *id = u->reads.at; id < u->reads.at + u->reads.count; id++) {
        if (h->live[*id]) continue;
        h->live[*id] = true;
        *live_bytes += h->bytes[*id];
        in_use += h->bytes[*id];
    }
    return in_use;
}

static double bytes_written(const search *h, const unit *u) {
    double bytes = 0;
    for (size_t i = 0; i < u->writes.count; i++) bytes += h->bytes[u->writes.at[i]];
    return bytes;
}

/* Running out of memory is left for the caller to find in the arena. */
static outcome play(search *h) {
    recomputation *r = h->choice;
    const schedule *s = r->schedule;
    outcome o = {0};
    if (!recomputation_expand(r)) return o;
    h->steps += (int64_t)r->order.count;
    memset(h->live, 0, s->graph->vertices.count);
    double live_bytes = 0;
    for (int32_t position = (int32_t)s->order.count - 1; position >= 0; position--) {
        double most = 0, burst = 0;
        for (int32_t i = r->ends[position] - 1; i >= (position ? r->ends[position - 1] : 0); i--) {
            const unit *u = &s->units.at[r->order.at[i]];
            double in_use = step_back(h, u, &live_bytes);
            if (in_use > most) most = in_use;
            if (position >= r->dropped_at[r->order.at[i]]) burst += bytes_written(h, u);
            o.work += h->work[r->order.at[i]];
        }
        if (most > h->target) o.excess += most - h->target;
        if (burst > o.burst) o.burst = burst;
        if (most <= o.peak) continue;
        o.peak = most;
        o.peak_position = position;
    }
    return o;
}

static int32_t *drop_of(const search *h, size_t number) {
    return &h->choice->dropped_at[h->choice->schedule->order.at[h->candidates.at[number].position]];
}

/* Drops the candidates from `first` up to `end` at the peak, unless that does harm. One that only does no good is
 * dropped too: it may be what lets its reader go. */
static bool try_dropping(search *h, size_t first, size_t end, int32_t peak, double cap, outcome *now) {
    if (now->peak <= h->target || h->steps > MAX_STEPS) return true;
    bool any = false;
    for (size_t i = first; i < end; i++) {
        if (h->candidates.at[i].position >= peak || *drop_of(h, i) != NEVER_DROPPED) continue;
        *drop_of(h, i) = peak;
        any = true;
    }
    outcome then = any ? play(h) : *now;
    bool helps = then.excess <= now->excess && then.burst <= cap;
    if (helps) *now = then;
    for (size_t i = first; !helps && i < end; i++)
        if (*drop_of(h, i) == peak) *drop_of(h, i) = NEVER_DROPPED;
    return helps;
}

static outcome drop_under_cap(search *h, double cap) {
    size_t count = h->candidates.count, group = 1 + count / GROUPS;
    for (size_t i = 0; i < count; i++) *drop_of(h, i) = NEVER_DROPPED;
    outcome now = play(h);
    for (int round = 0, peak = -1; round < PEAKS && now.peak > h->target && now.peak_position != peak; round++) {
        peak = now.peak_position;
        for (size_t first = 0; first < count; first += group) {
            size_t end = first + group < count ? first + group : count;
            if (group > 1 && try_dropping(h, first, end, peak, cap, &now)) continue;
            for (size_t i = first; i < end; i++) try_dropping(h, i, i + 1, peak, cap, &now);
        }
        now = play(h);
    }
    return now;
}

/* Takes back the drops that turn out not to be needed, the dearest first. */
static void keep_what_fits(search *h, double limit) {
    h->steps = 0;
    for (size_t i = h->candidates.count; i-- > 0 && h->steps <= MAX_STEPS / CAPS;) {
        int32_t dropped_at = *drop_of(h, i);
        *drop_of(h, i) = NEVER_DROPPED;
        if (dropped_at != NEVER_DROPPED && play(h).peak > limit) *drop_of(h, i) = dropped_at;
    }
}

static double work_of_unit(const schedule *s, const unit *u) {
    double work = 0;
    for (size_t i = 0; i < u->stages.count; i++) {
        vertex_id core = s->stages.at[u->stages.at[i]].core;
        const vertex *v = core == NO_VERTEX ? NULL : graph_vertex(s->graph, core);
        if (v && op_is(v->op, OP_CLASS_REDUCE)) work += (double)sym_high(graph_vertex(s->graph, v->sources[0])->count);
    }
    for (size_t i = 0; i < u->writes.count; i++) work += BYTE_WORK * (double)schedule_bytes(s, u->writes.at[i]);
    return work;
}

static int cheapest_first(const void *a, const void *b) {
    const candidate *x = a, *y = b;
    if (x->work_per_byte != y->work_per_byte) return x->work_per_byte < y->work_per_byte ? -1 : 1;
    return x->position - y->position;
}

static bool list_candidates(search *h) {
    schedule *s = h->choice->schedule;
    h->bytes = ARENA_NEW(&s->arena, double, s->graph->vertices.count);
    h->live = ARENA_NEW(&s->arena, bool, s->graph->vertices.count);
    h->work = ARENA_NEW(&s->arena, double, s->units.count);
    for (int32_t i = 0; !s->arena.failed && i < (int32_t)s->order.count; i++) {
        const unit *u = &s->units.at[s->order.at[i]];
        for (const vertex_id *id = u->writes.at; id < u->writes.at + u->writes.count; id++)
            h->bytes[*id] = s->fates[*id].kept ? 0 : (double)schedule_bytes(s, *id);
        double work = h->work[s->order.at[i]] = work_of_unit(s, u), bytes = bytes_written(h, u);
        if (bytes > PLAN_ALIGNMENT && unit_may_run_again(s, u))
            (void)LIST_PUSH_IN(&s->arena, &h->candidates, (candidate){work / bytes, i});
    }
    if (h->candidates.count) qsort(h->candidates.at, h->candidates.count, sizeof(candidate), cheapest_first);
    return !s->arena.failed;
}

/* Where nothing fits, it makes the choice with the lowest peak. */
static bool choose_drops(recomputation *r, double target) {
    schedule *s = r->schedule;
    search h = {.choice = r, .target = target};
    int32_t *chosen = ARENA_NEW(&s->arena, int32_t, s->units.count);
    if (!chosen || !list_candidates(&h)) return false;
    outcome best = {0};
    double cap = play(&h).peak;
    for (int i = 0; i < CAPS; i++) {
        outcome o = drop_under_cap(&h, cap);
        cap = 0.7 * (o.burst < cap ? o.burst : cap);
        if (i > 0 && (best.peak <= target ? o.peak > target || o.work >= best.work : o.peak >= best.peak)) continue;
        best = o;
        memcpy(chosen, r->dropped_at, s->units.count * sizeof *chosen);
    }
    memcpy(r->dropped_at, chosen, s->units.count * sizeof *chosen);
    keep_what_fits(&h, best.peak > target ? best.peak : target);
    return !s->arena.failed;
}

bool schedule_recompute(schedule *s) {
    if (!schedule_saves_memory(s)) return true;
    recomputation r;
    if (!recomputation_begin(&r, s)) return false;
    bool has_target = s->options.memory_target && !s->graph->is_body;
    if ((has_target && !choose_drops(&r, (double)s->options.memory_target)) || !recomputation_expand(&r)) return false;
    s->order = r.order;
    return true;
}
