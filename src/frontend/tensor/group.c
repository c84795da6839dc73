#include "frontend/tensor/group.h"

#include "base/memory.h"
#include "runtime/evaluate.h"

#include <string.h>

static void destroy_transport(attachment *a) {
    transport *t = (transport *)a;
    if (t->table.release) t->table.release(t->table.user);
    memory_free(t);
}

ty_group *group_new(const ty_collectives *collectives) {
    if (collectives->rank < 0 || collectives->rank >= collectives->size)
        return error_null(TY_ERROR_ARGUMENT, "rank %d is out of range for a group of %d", collectives->rank,
                          collectives->size);
    if (collectives->size > 1 && (!collectives->start || !collectives->wait))
        return error_null(TY_ERROR_ARGUMENT, "a table for several ranks needs start and wait");
    ty_group *g = memory_allocate(sizeof *g);
    transport *t = g ? memory_allocate(sizeof *t) : NULL;
    if (!t) {
        memory_free(g);
        return NULL;
    }
    *t = (transport){{1, destroy_transport}, *collectives};
    *g = (ty_group){1, t, NULL};
    return g;
}

ty_group *group_retain(ty_group *g) {
    atomic_fetch_add_explicit(&g->references, 1, memory_order_relaxed);
    return g;
}

void ty_group_free(ty_group *group) {
    if (!group || atomic_fetch_sub_explicit(&group->references, 1, memory_order_acq_rel) != 1) return;
    node_release(group->latest);
    attachment_release(&group->transport->attachment);
    memory_free(group);
}

int ty_group_rank(const ty_group *group) { return group ? group->transport->table.rank : 0; }
int ty_group_size(const ty_group *group) { return group ? group->transport->table.size : 1; }

ty_status group_flush(ty_group *g) {
    if (g->latest) TRY(evaluate_nodes(&g->latest, 1));
    node_release(g->latest);
    g->latest = NULL;
    return TY_OK;
}

ty_status group_compare(ty_group *g, const int64_t *numbers, size_t count, int *other, int64_t *first,
                        int64_t *theirs) {
    const ty_collectives *collectives = &g->transport->table;
    size_t bytes = count * sizeof *numbers;
    *other = -1;
    if (collectives->size == 1) return TY_OK;
    TRY(group_flush(g));
    int64_t *all = memory_zeroed((size_t)collectives->size, bytes);
    if (!all) return error_status();
    memcpy(all + (size_t)collectives->rank * count, numbers, bytes);
    void *request = NULL;
    ty_collective gather = {TY_COLLECTIVE_ALL_GATHER, all, (size_t)collectives->size * count, TY_I64,
                            TY_REDUCE_OP_SUM,         0};
    const char *failure = collectives->start(collectives->user, &gather, &request);
    if (!failure) failure = collectives->wait(collectives->user, request);
    for (int rank = collectives->size - 1; !failure && rank > 0; rank--) {
        if (memcmp(all, all + (size_t)rank * count, bytes) == 0) continue;
        *other = rank;
        memcpy(first, all, bytes);
        memcpy(theirs, all + (size_t)rank * count, bytes);
    }
    memory_free(all);
    return failure ? error_set(TY_ERROR_IO, "a collective failed: %s", failure) : TY_OK;
}
