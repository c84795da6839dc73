/* An orphan is a buffer that no tensor holds, and that only the graphs of the results keep alive: the weights of an
 * earlier step, or its batch. It is stale if an earlier sweep has met it too, which spares the step that is under way.
 * Results that share stale orphans form a group, since the memory goes only with the last of them:
 *
 *     accuracy[3], loss[3]  ->  logits  ->  the weights and the batch of step 3
 *
 * A group is evaluated, in one plan, if its results take at most half the bytes of its stale orphans. Each step of a
 * loop makes a group of the same form, so the plan is reused. */
#include "runtime/reclaim.h"

#include "base/lock.h"
#include "lazy/walk.h"
#include "runtime/evaluate.h"

#include <stdlib.h>

/* Past this many nodes, 8 MiB of them, the nodes that no tensor holds count as orphans too. Short of that, a graph of
 * small tensors is better left to be fused. */
enum { MANY_NODES = 1 << 15 };

/* What is known of each node of the walk. The groups are a union-find forest, with their sums at the roots. */
typedef struct member {
    size_t parent;
    int64_t orphan_bytes, result_bytes;
    bool pins;       /* its users would keep a stale orphan alive, even if the results before them were evaluated */
    bool is_due;     /* it is a result that has a stale orphan behind it */
    bool collective; /* it needs a collective, which all ranks must reach at the same point of the program */
} member;

typedef struct sweep {
    node_walk walk;
    table results; /* as a set */
    table holders; /* for each buffer, how many of the nodes that no tensor holds have it */
    member *members;
    size_t in_vain;
} sweep;

/* A result to evaluate, with a reference from the caller. */
typedef struct due_result {
    node *node;
    size_t group, position;
} due_result;

typedef LIST(due_result) due_list;

static bool is_result(const sweep *s, const node *n) {
    return table_find(&s->results, (const void *)&n, sizeof(node *));
}

static bool is_held_elsewhere(const sweep *s, const node *n) { return n->cells > 0 && !is_result(s, n); }

/* What lies behind another tensor's value stays alive whatever becomes of the results. A pending gradient is crossed
 * all the same, as it may need a collective. */
static bool is_boundary(const node *n, void *s) { return is_held_elsewhere(s, n) && !n->from_backward; }

static bool count_holders(sweep *s) {
    for (size_t i = 0; i < s->walk.entries.count; i++) {
        const node *n = s->walk.entries.at[i].node;
        const buffer *value = n->cells == 0 ? node_value(n) : NULL;
        int64_t *holders = value ? table_insert(&s->holders, (const void *)&value, sizeof(buffer *), 0) : NULL;
        if (value && !holders) return false;
        if (value) ++*holders;
    }
    return true;
}

/* The node's share of its buffer, if that is an orphan, and its own memory. */
static int64_t orphan_bytes(const sweep *s, const node *n) {
    const buffer *value = node_value(n);
    const int64_t *holders = value ? table_find(&s->holders, (const void *)&value, sizeof(buffer *)) : NULL;
    int64_t own = n->cells == 0 && s->walk.entries.count > MANY_NODES ? RECLAIM_NODE_BYTES : 0;
    return own + (holders && *holders == value->references ? (int64_t)value->bytes / *holders : 0);
}

static size_t group_of(member *members, size_t i) {
    while (members[i].parent != i) i = members[i].parent = members[members[i].parent].parent;
    return i;
}

static int64_t saturating_sum(int64_t a, int64_t b) { return a + b < SYM_LIMIT ? a + b : SYM_LIMIT; }

/* Merges the group of `other` into the one whose root is `root`. */
static void join(member *members, size_t root, size_t other) {
    other = group_of(members, other);
    if (other == root) return;
    members[other].parent = root;
    members[root].orphan_bytes = saturating_sum(members[root].orphan_bytes, members[other].orphan_bytes);
    members[root].result_bytes = saturating_sum(members[root].result_bytes, members[other].result_bytes);
}

static void add_member(sweep *s, size_t i) {
    const walk_entry *entry = &s->walk.entries.at[i];
    node *n = entry->node;
    unsigned hints = n->hints;
    node_hint(n, hints & HINT_SWEPT ? HINT_SWEPT_AGAIN : HINT_SWEPT);
    s->in_vain += (hints & HINT_SWEPT_AGAIN) != 0;

    member *m = &s->members[i];
    bool pending = !node_value(n);
    *m = (member){.parent = i, .orphan_bytes = hints & HINT_SWEPT ? orphan_bytes(s, n) : 0};
    m->pins = m->orphan_bytes > 0;
    m->collective = pending && n->op == OP_EXCHANGE;
    for (int k = 0; k < entry->source_count; k++) {
        size_t source = node_walk_position(&s->walk, node_walk_source(n, k));
        m->collective |= pending && s->members[source].collective;
        if (!s->members[source].pins) continue;
        m->pins = true;
        join(s->members, i, source);
    }
    m->pins &= !is_held_elsewhere(s, n);
    if (!m->pins || !is_result(s, n)) return;
    m->is_due = pending && !m->collective;
    if (pending) m->result_bytes = saturating_sum(m->result_bytes, n->count * (int64_t)dtype_size(n->dtype));
    m->pins = n->requires_grad; /* it keeps its history until its users have gone */
}

static bool find_due(sweep *s, node *const *results, size_t count, due_list *due) {
    if (!node_walk_add(&s->walk, results, count) || !count_holders(s)) return false;
    s->members = memory_zeroed(s->walk.entries.count, sizeof(member));
    if (!s->members) return false;
    for (size_t i = 0; i < s->walk.entries.count; i++) add_member(s, i);
    for (size_t i = 0; i < s->walk.entries.count; i++) {
        size_t group = group_of(s->members, i);
        bool pays = 2 * s->members[group].result_bytes <= s->members[group].orphan_bytes;
        if (s->members[i].is_due && pays && !LIST_PUSH(due, (due_result){s->walk.entries.at[i].node, group, i}))
            return false;
    }
    return true;
}

static int by_group(const void *first, const void *second) {
    const due_result *a = first, *b = second;
    if (a->group != b->group) return a->group < b->group ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static void evaluate_groups(const due_list *due) {
    node **roots = (node **)memory_zeroed(due->count, sizeof(node *));
    qsort(due->at, due->count, sizeof(due_result), by_group);
    for (size_t i = 0, first = 0; roots && i < due->count; i++) {
        roots[i] = due->at[i].node;
        if (i + 1 < due->count && due->at[i + 1].group == due->at[i].group) continue;
        /* One result with a bad index must not keep the others pending. */
        if (evaluate_nodes(roots + first, i + 1 - first) == TY_ERROR_INDEX)
            for (size_t k = first; k <= i; k++) (void)evaluate_nodes(roots + k, 1);
        first = i + 1;
    }
    memory_free((void *)roots);
}

/* Newest first, as a result may be the last user of an older one. */
static void drop_histories(node *const *results, size_t count) {
    for (size_t i = count; i-- > 0;)
        if (results[i]->requires_grad) evaluate_drop_history(results[i]);
}

size_t reclaim_sweep(node *const *results, size_t count) {
    sweep s = {.walk = {.is_boundary = is_boundary, .context = &s, .follows_replacements = true}};
    due_list due = {0};
    drop_histories(results, count);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = table_insert(&s.results, (const void *)&results[i], sizeof(node *), 0);
    lock_acquire(LOCK_GRAPH);
    ok = ok && find_due(&s, results, count, &due);
    lock_release(LOCK_GRAPH);
    node_walk_free(&s.walk);
    table_free(&s.results);
    table_free(&s.holders);
    memory_free(s.members);
    if (ok && due.count) {
        evaluate_groups(&due);
        drop_histories(results, count);
    }
    LIST_FREE(&due);
    return s.in_vain;
}
