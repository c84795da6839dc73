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

/* The growth of memory that is worth a sweep. Nodes that are walked in vain add to it, so that the sweeps over any
 * number of results that cannot be reclaimed take time in proportion to the growth. */
enum { SWEEP_BYTES = 256 << 10, SWEEP_BYTES_PER_NODE = 256 };

/* A sweep is due when memory is SWEEP_BYTES + `growth` above `level`. The level is that after the last sweep, so a loop
 * whose memory is flat soon stops sweeping. It is kept within an eighth of the memory in use, or one early peak would
 * hide later growth. */
static _Thread_local struct sweep_pace { int64_t level, growth; } pace;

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
    int64_t bytes = bytes_in_use();
    struct sweep_pace *p = &pace;
    if (p->level > bytes + bytes / 8) p->level = bytes + bytes / 8;
    if (bytes < p->level + SWEEP_BYTES + p->growth || trace_id()) return;
    *p = (struct sweep_pace){bytes, 0}; /* a release callback may come back here */

    watched_values values = {0};
    cell_list_watched(&values);
    size_t in_vain = values.count ? reclaim_sweep(values.at, values.count) : 0;
    for (size_t i = 0; i < values.count; i++) node_release(values.at[i]);
    LIST_FREE(&values);
    *p = (struct sweep_pace){bytes_in_use(), (int64_t)in_vain * SWEEP_BYTES_PER_NODE};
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
