#include "frontend/tensor/cell.h"

#include "base/lock.h"
#include "base/memory.h"
#include "runtime/evaluate.h"

#include <string.h>

node *cell_holdable(node *value) { return value && value->op == OP_VIEW ? node_marker(OP_ALIAS, value) : value; }

node *cell_exchange(cell *c, node *value) {
    node *old = c->node;
    c->node = node_retain(value);
    if (atomic_load_explicit(&c->version, memory_order_relaxed)) version_end(atomic_exchange(&c->version, NO_VERSION));
    if (value) atomic_fetch_add_explicit(&value->cells, 1, memory_order_relaxed);
    if (old) atomic_fetch_sub_explicit(&old->cells, 1, memory_order_relaxed);
    return old;
}

cell *cell_new(node *value) {
    value = cell_holdable(value);
    cell *c = value ? memory_allocate(sizeof *c) : NULL;
    if (!c) return NULL;
    static const cell blank = {.references = 1, .binding = -1};
    memcpy(c, &blank, sizeof blank);
    cell_exchange(c, value);
    return c;
}

cell *cell_retain(cell *c) {
    if (c) atomic_fetch_add_explicit(&c->references, 1, memory_order_relaxed);
    return c;
}

/* Whether that was the last reference. The sole holder skips the atomic write, unless cell_of_leaf could race with it.
 */
static bool drop(cell *c) {
    bool alone = atomic_load_explicit(&c->references, memory_order_acquire) == 1 && !c->leaf;
    return alone || atomic_fetch_sub_explicit(&c->references, 1, memory_order_acq_rel) == 1;
}

void cell_release(cell *c) {
    while (c && drop(c)) {
        cell *gradient = c->gradient;
        cell_stop_being_leaf(c);
        node_release(cell_exchange(c, NULL));
        memory_free(c);
        c = gradient;
    }
}

bool cell_move(cell *c, buffer *value) {
    node *moved = node_buffer_like(value, c->node);
    if (c->leaf) {
        moved = node_leaf(moved, &c->leaf->attachment);
    } else if (moved && c->node->requires_grad) {
        bool mode = node_set_grad_mode(true);
        moved = node_marker(OP_ALIAS, c->node);
        node_set_grad_mode(mode);
    }
    if (!moved) return false;
    evaluate_assign(moved, value);
    node_release(cell_exchange(c, moved));
    return true;
}

value_version cell_version(cell *c) {
    const buffer *value = node_value(c->node);
    if (value->foreign && !value->mapped) return NO_VERSION;
    value_version known = c->version;
    if (known == NO_VERSION) atomic_compare_exchange_strong(&c->version, &known, version_new());
    return c->version;
}

bool cell_is_exclusive(const cell *c) {
    const buffer *value = node_value(c->node);
    return value && !value->foreign && c->node->references == 1 && value->references == 1;
}

static void destroy_leaf(attachment *a) { memory_free(a); }

bool cell_become_leaf(cell *c) {
    static _Atomic uint64_t serials;
    leaf_link *link = memory_allocate(sizeof *link);
    if (!link) return false;
    *link = (leaf_link){{1, destroy_leaf}, c, ++serials};
    buffer *value = node_value(c->node);
    node *marked = node_leaf(c->node, &link->attachment);
    if (!marked) {
        attachment_release(&link->attachment);
        return false;
    }
    evaluate_assign(marked, value);
    node_hint(marked, HINT_STATE);
    c->leaf = link;
    node_release(cell_exchange(c, marked));
    return true;
}

void cell_stop_being_leaf(cell *c) {
    if (!c->leaf) return;
    lock_acquire(LOCK_GRAPH);
    c->leaf->cell = NULL;
    lock_release(LOCK_GRAPH);
    attachment_release(&c->leaf->attachment);
    c->leaf = NULL;
}

cell *cell_of_leaf(const node *n) {
    if (!n->attachment) return NULL;
    lock_acquire(LOCK_GRAPH);
    cell *c = ((const leaf_link *)n->attachment)->cell;
    long references = c ? atomic_load(&c->references) : 0;
    while (references > 0 && !atomic_compare_exchange_weak(&c->references, &references, references + 1)) continue;
    lock_release(LOCK_GRAPH);
    return references > 0 ? c : NULL;
}
