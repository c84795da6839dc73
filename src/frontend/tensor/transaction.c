#include "frontend/tensor/transaction.h"

#include "backends/accelerator.h"
#include "frontend/tensor/caller_memory.h"
#include "frontend/tensor/journal.h"
#include "frontend/tensor/pending.h"
#include "frontend/tensor/trace.h"
#include "frontend/tensor/transform_frame.h"
#include "runtime/device.h"
#include "runtime/eager.h"
#include "runtime/suspended.h"

#include <string.h>

bool transaction_write(transaction *t, cell *c, node *value) {
    if (!value || !transform_allows_write(c, value) || !LIST_RESERVE(&t->writes, t->writes.count + 1) ||
        !journal_note(c))
        return false;
    if (caller_memory_holds(c->node) && !caller_memory_isolate(c)) return false;
    t->writes.at[t->writes.count++] = (cell_write){cell_retain(c), cell_exchange(c, value), NULL};
    return true;
}

bool transaction_patch(transaction *t, memory_patch patch) {
    if (!journal_note(patch.cell) || !caller_memory_isolate(patch.cell) || !LIST_PUSH(&t->patches, patch)) return false;
    cell_retain(patch.cell);
    node_retain(patch.source);
    return true;
}

bool transaction_prepare(transaction *t) {
    size_t mark = node_pool_mark();
    bool ok = true;
    for (size_t i = 0; ok && i < t->writes.count; i++) {
        cell_write *w = &t->writes.at[i];
        if (!caller_memory_holds(w->old)) continue;
        w->home = node_retain(cell_node_in(w->cell, node_value(w->old)));
        ok = w->home != NULL;
    }
    node_pool_drain(mark);
    return ok;
}

/* Nothing can fail in the rest of a suspended run. */
static const char *contents_of(const node *n) {
    (void)suspended_finish(node_value(n));
    return node_value(n)->data;
}

static void apply_patch(memory_patch *p) {
    int64_t size = (int64_t)dtype_size(p->source->dtype), position[TY_MAX_RANK] = {0};
    const char *from = contents_of(p->source) + p->first * size;
    char *to = node_value(p->cell->node)->data;
    layout cursor = layout_coalesced(&p->view);
    if (shape_count(&cursor.shape) == 0) return;
    const accelerator *queued = device_of(p->cell->node->backend)->accelerator;
    if (queued) {
        (void)queued->copy_to_view(to, &cursor, from, (size_t)size);
        return;
    }
    int64_t span = 1;
    if (cursor.shape.rank > 0 && cursor.strides[cursor.shape.rank - 1] == 1)
        span = cursor.shape.at[--cursor.shape.rank];
    do {
        memcpy(to + cursor.offset * size, from, (size_t)(span * size));
        from += span * size;
    } while (layout_advance(&cursor, position));
}

static void bring_home(const cell_write *w) {
    size_t bytes = (size_t)w->home->count * dtype_size(w->home->dtype);
    const buffer *home = node_value(w->home);
    if (bytes && node_value(w->cell->node) != home) caller_memory_fill(home, contents_of(w->cell->node), bytes);
    node_release(cell_exchange(w->cell, w->home));
}

static void transaction_free(transaction *t) {
    for (size_t i = 0; i < t->writes.count; i++) {
        node_release(t->writes.at[i].old);
        node_release(t->writes.at[i].home);
        cell_release(t->writes.at[i].cell);
    }
    for (size_t i = 0; i < t->patches.count; i++) {
        node_release(t->patches.at[i].source);
        cell_release(t->patches.at[i].cell);
    }
    LIST_FREE(&t->writes);
    LIST_FREE(&t->patches);
}

void transaction_commit(transaction *t) {
    for (size_t i = 0; i < t->patches.count; i++) apply_patch(&t->patches.at[i]);
    for (size_t i = 0; i < t->writes.count; i++) {
        cell_write *w = &t->writes.at[i];
        if (w->home) bring_home(w);
        if (node_value(w->old)) w->cell->unread_writes = 0;
        node_release(w->old);
        w->old = NULL;
    }
    for (size_t i = 0; i < t->writes.count && !trace_id(); i++) {
        cell *c = t->writes.at[i].cell;
        eager_try(c->node);
        pending_count_write(c, c->unread_writes);
    }
    transaction_free(t);
}

void transaction_undo(transaction *t) {
    for (size_t i = t->writes.count; i-- > 0;) node_release(cell_exchange(t->writes.at[i].cell, t->writes.at[i].old));
    transaction_free(t);
}
