#include "schedule/dag.h"

/* Bounds each search, so that fusion takes linear time. */
enum { SEARCH_EDGES = 256 };

bool dag_begin(dag *d, arena *a, size_t count) {
    *d = (dag){.arena = a, .items = ARENA_NEW(a, dag_item, count), .count = count};
    for (size_t i = 0; d->items && i < count; i++) d->items[i] = (dag_item){(int32_t)i, -1, -1, -1, 0};
    return d->items != NULL;
}

bool dag_add_edge(dag *d, int32_t from, int32_t to, sym label) {
    dag_edge edge = {from, to, d->items[to].first_in, d->items[from].first_out, label};
    if (!LIST_PUSH_IN(d->arena, &d->edges, edge)) return false;
    d->items[to].first_in = d->items[from].first_out = (int32_t)d->edges.count - 1;
    return true;
}

static bool may_reach_indirectly(dag *d, int32_t start, int32_t goal) {
    int32_t pending[SEARCH_EDGES + 1] = {start};
    int pending_count = 1, budget = SEARCH_EDGES;
    d->items[start].visit = ++d->visit;
    while (pending_count) {
        int32_t cluster = pending[--pending_count];
        for (int32_t member = cluster; member >= 0; member = d->items[member].next_member) {
            for (int32_t e = d->items[member].first_out; e >= 0; e = d->edges.at[e].next_out) {
                int32_t next = dag_cluster(d, d->edges.at[e].to);
                if (next == cluster) continue;
                if (budget-- == 0 || (next == goal && cluster != start)) return true;
                if (next == goal || d->items[next].visit == d->visit) continue;
                d->items[next].visit = d->visit;
                pending[pending_count++] = next;
            }
        }
    }
    return false;
}

bool dag_may_merge(dag *d, int32_t a, int32_t b) {
    return !may_reach_indirectly(d, a, b) && !may_reach_indirectly(d, b, a);
}

static sym fold_incoming(const dag *d, int32_t from, int32_t to, sym result, sym (*fold)(sym, sym)) {
    for (int32_t member = to; member >= 0; member = d->items[member].next_member)
        for (int32_t e = d->items[member].first_in; e >= 0; e = d->edges.at[e].next_in)
            if (dag_cluster(d, d->edges.at[e].from) == from) result = fold(result, d->edges.at[e].label);
    return result;
}

sym dag_fold_labels(const dag *d, int32_t a, int32_t b, sym start, sym (*fold)(sym, sym)) {
    return fold_incoming(d, a, b, fold_incoming(d, b, a, start, fold), fold);
}

int32_t dag_merge(dag *d, int32_t a, int32_t b) {
    int32_t name = a > b ? a : b, head;
    for (int32_t *link = &head; a >= 0 || b >= 0;) {
        int32_t *higher = a > b ? &a : &b, member = *higher;
        *higher = d->items[member].next_member;
        d->items[member].cluster = name;
        d->items[member].next_member = -1;
        *link = member;
        link = &d->items[member].next_member;
    }
    return name;
}

/* A depth-first walk. On the stack, a cluster stands for its dependencies and its complement for itself. */
bool dag_order(dag *d, id_list *order) {
    id_list stack = {0};
    d->visit++;
    for (int32_t item = 0; item < (int32_t)d->count; item++) {
        if (dag_cluster(d, item) == item && !LIST_PUSH_IN(d->arena, &stack, item)) return false;
        while (stack.count) {
            int32_t cluster = stack.at[--stack.count];
            if (cluster < 0 && !LIST_PUSH_IN(d->arena, order, ~cluster)) return false;
            if (cluster < 0 || d->items[cluster].visit == d->visit) continue;
            d->items[cluster].visit = d->visit;
            if (!LIST_PUSH_IN(d->arena, &stack, ~cluster)) return false;
            for (int32_t member = cluster; member >= 0; member = d->items[member].next_member)
                for (int32_t e = d->items[member].first_in; e >= 0; e = d->edges.at[e].next_in)
                    if (!LIST_PUSH_IN(d->arena, &stack, dag_cluster(d, d->edges.at[e].from))) return false;
        }
    }
    return true;
}

bool dag_members(const dag *d, int32_t cluster, id_list *members) {
    size_t count = 0;
    for (int32_t member = cluster; member >= 0; member = d->items[member].next_member) count++;
    *members = (id_list){ARENA_NEW(d->arena, int32_t, count), count, count};
    if (!members->at) return false;
    for (int32_t member = cluster; member >= 0; member = d->items[member].next_member) members->at[--count] = member;
    return true;
}
