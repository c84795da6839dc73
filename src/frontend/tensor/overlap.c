#include "frontend/tensor/overlap.h"

#include "base/integers.h"
#include "base/lock.h"
#include "frontend/tensor/caller_memory.h"
#include "frontend/tensor/history.h"

enum { CALLER_STORAGE = 1 };

storage_range overlap_range(const cell *c) {
    if (c->sharer) return c->sharer->range;
    if (!caller_memory_holds(c->node)) return (storage_range){0};
    const buffer *memory = node_value(c->node);
    int64_t address = (int64_t)(uintptr_t)memory->data;
    return (storage_range){CALLER_STORAGE, address, address + (int64_t)memory->bytes};
}

bool overlap_join(cell *c, storage_range range, cell *member) {
    sharer *s = memory_allocate(sizeof *s);
    if (!s) return false;
    *s = (sharer){range, c, s, s};
    c->sharer = s;
    if (!member) return true;
    lock_acquire(LOCK_CELLS);
    s->previous = member->sharer->previous;
    s->next = member->sharer;
    s->previous->next = s->next->previous = s;
    lock_release(LOCK_CELLS);
    return true;
}

bool overlap_share(cell *c, cell *base, int64_t first) {
    static _Atomic uint64_t last_storage = CALLER_STORAGE;
    int64_t size = (int64_t)dtype_size(base->node->dtype);
    if (!base->sharer && !overlap_join(base, (storage_range){++last_storage, 0, base->node->count * size}, NULL))
        return false;
    int64_t start = base->sharer->range.start + first * size;
    return overlap_join(c, (storage_range){base->sharer->range.storage, start, start + c->node->count * size}, base);
}

bool overlap_list(const cell *c, cell_list *found) {
    if (!c->sharer) return true;
    bool ok = true;
    lock_acquire(LOCK_CELLS);
    for (const sharer *s = c->sharer->next; ok && s != c->sharer; s = s->next) {
        if (!overlap_exists(s->range, c->sharer->range)) continue;
        ok = LIST_RESERVE(found, found->count + 1);
        if (ok && cell_retain_weak(s->cell)) found->at[found->count++] = s->cell;
    }
    lock_release(LOCK_CELLS);
    return ok;
}

void overlap_list_free(cell_list *found) {
    for (size_t i = 0; i < found->count; i++) cell_release(found->at[i]);
    LIST_FREE(found);
}

bool overlap_find(const cell *a, const cell *b, layout *in_a, layout *in_b) {
    if (a->node->dtype != b->node->dtype || !sym_is_constant(a->node->count) || !sym_is_constant(b->node->count))
        return error_false(TY_ERROR_STATE, "the body writes to a tensor that shares its memory with another, and they "
                                           "differ in dtype or have a dynamic axis; pass a clone of one of them");
    storage_range first = a->sharer->range, second = b->sharer->range;
    int64_t size = (int64_t)dtype_size(a->node->dtype), start = greater(first.start, second.start);
    *in_a = *in_b = layout_dense(&(ty_dims){1, {(lesser(first.end, second.end) - start) / size}});
    in_a->offset = (start - first.start) / size;
    in_b->offset = (start - second.start) / size;
    return true;
}

node *overlap_follow(const cell *c, const cell *written) {
    layout place, part;
    if (!overlap_find(c, written, &place, &part)) return NULL;
    bool grad_mode = node_set_grad_mode(false);
    ty_dims shape = node_shape(c->node);
    bool whole = layout_is_whole(&place, c->node->count);
    if (whole) layout_reshape(&part, &shape);
    node *value = node_view(written->node, &part);
    if (!whole) value = node_update(c->node, &place, value);
    if (value && (value->requires_grad || node_is_foreign(value))) value = node_marker(OP_DETACH, value);
    value = cell_holdable(value);
    node_set_grad_mode(grad_mode);
    return history_keep(c, value);
}
