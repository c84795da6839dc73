#include "frontend/tensor/pending.h"

#include "frontend/tensor/caller_memory.h"
#include "frontend/tensor/trace.h"
#include "runtime/evaluate.h"
#include "runtime/pool.h"
#include "runtime/reclaim.h"

#define MAX_PENDING_DEPTH 4096
#define MAX_PENDING_BYTES ((int64_t)1 << 30)

/* A tensor that has been written 4 times without a read is taken for a loop's state, and is evaluated when its pending
 * graph passes either bound. That happens at the same point of the loop each time, so the plan is reused. */
enum { MIN_UNREAD_WRITES = 4, MAX_UNREAD_DEPTH = 256, MAX_UNREAD_BYTES = 16 << 20 };

/* The growth that is worth a sweep: of memory, or of the number of watched values, whose nodes take memory too. Nodes
 * that were walked in vain add to it, so that sweeps take time in proportion to the growth, however many results cannot
 * be reclaimed. */
enum { SWEEP_BYTES = 256 << 10, SWEEP_VALUES = 256, NODES_PER_VALUE = 16 };

/* Growth is measured from the state after the last sweep, so a loop whose memory is flat soon stops sweeping. `bytes`
 * stays within an eighth of those in use, or one early peak would hide later growth. */
static _Thread_local struct sweep_pace { int64_t bytes, values, in_vain; } pace;

static int64_t bytes_in_use(void) { return pool_bytes_live() + caller_memory_bytes(); }

bool pending_is_over_budget(node *n) {
    return !n->requires_grad && evaluate_is_past(n, MAX_PENDING_DEPTH, MAX_PENDING_BYTES);
}

/* A leaf's gradient, which is a TOGETHER, waits for the optimiser's step, to be fused with it. */
void pending_watch(cell *c) {
    const node *n = c->node;
    bool is_gradient = n->op == OP_TOGETHER && n->from_backward;
    if (!node_value(n) && !n->requires_grad && !n->traced && !is_gradient && n->backend != TY_BACKEND_ANY)
        cell_watch(c);
}

void pending_sweep_if_due(void) {
    int64_t bytes = bytes_in_use(), count = cell_watched_count();
    struct sweep_pace *p = &pace;
    if (p->bytes > bytes + bytes / 8) p->bytes = bytes + bytes / 8;
    if (count < p->values / 2) p->in_vain = 0; /* those results have gone */
    bool has_grown = bytes - p->bytes >= SWEEP_BYTES + p->in_vain * RECLAIM_NODE_BYTES ||
                     count - p->values >= SWEEP_VALUES + p->in_vain / NODES_PER_VALUE;
    if (!has_grown || trace_id()) return;
    *p = (struct sweep_pace){bytes, count, 0}; /* a release callback may come back here */

    watched_values values = {0};
    cell_list_watched(&values);
    size_t in_vain = values.count ? reclaim_sweep(values.at, values.count) : 0;
    for (size_t i = 0; i < values.count; i++) node_release(values.at[i]);
    LIST_FREE(&values);
    *p = (struct sweep_pace){bytes_in_use(), cell_watched_count(), (int64_t)in_vain};
}

void pending_count_write(cell *c, int earlier) {
    const node *n = c->node;
    if (node_value(n) || node_is_uniform(n) || trace_id() || n->traced || (n->requires_grad && n->op != OP_LEAF))
        return;
    c->unread_writes = earlier < MIN_UNREAD_WRITES ? earlier + 1 : earlier;
    if (c->unread_writes >= MIN_UNREAD_WRITES && evaluate_is_past(c->node, MAX_UNREAD_DEPTH, MAX_UNREAD_BYTES))
        (void)evaluate_nodes(&c->node, 1);
    pending_watch(c);
    pending_sweep_if_due();
}
