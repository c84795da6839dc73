#include "frontend/tensor/captures.h"

#include <tarry/tensor.h>

bool captures_note_rebinding(ty_tensor *t) {
    trace *now = trace_current();
    if (body_has_lifted(trace_resolve(t->cell)) && body_forbids("rebind a tensor from outside it")) return false;
    for (size_t i = 0; i < now->assignments.count; i++)
        if (now->assignments.at[i].handle == t) return true;
    int32_t input = (int32_t)now->inputs.count - 1;
    while (input >= 0 && now->inputs.at[input] != t) input--;
    if (input < 0 && t->cell->trace == now->id) return true;
    const cell *shadow = trace_resolve(t->cell);
    ty_tensor *before = shadow ? handle_copy(t) : NULL;
    if (!before ||
        !LIST_PUSH_IN(&now->arena, &now->assignments, (assignment){t, input, shadow->binding, before, NULL})) {
        ty_release(before);
        return false;
    }
    if (input >= 0) handle_hold(t); /* a captured one is among the trace's handles */
    return true;
}

bool captures_note_keep(const ty_tensor *old, ty_tensor *t) {
    trace *now = trace_current();
    if (t && t->status != TY_OK) return error_false(t->status, "%s", t->message);
    for (size_t i = 0; old && i < now->kept_slots.count; i++) {
        kept_slot *slot = &now->kept_slots.at[i];
        if (slot->latest != old) continue;
        handle_let_go(slot->latest);
        slot->latest = handle_hold(t);
        return true;
    }
    if (!old || !old->cell || old->cell->trace == now->id) return true;
    ty_tensor *before = handle_copy(old);
    if (!before || !LIST_PUSH_IN(&now->arena, &now->kept_slots, (kept_slot){before, t})) {
        ty_release(before);
        return false;
    }
    handle_hold(t);
    return true;
}

/* Whether anyone but this trace holds the handle. One that the body made for itself, such as a view, has no other. */
static bool is_the_users(const ty_tensor *handle) { return handle->holds != HOLD_OBJECT; }

/* The slot may have been a local variable, so it is the handle in it that takes the old tensor's place. */
static bool restore_slots(trace *t) {
    bool replaced = false;
    for (size_t i = 0; i < t->kept_slots.count; i++) {
        const kept_slot *slot = &t->kept_slots.at[i];
        ty_tensor *kept = slot->latest;
        if (kept && kept->holds >= HOLD_RETAIN && kept->cell->trace == t->id) {
            handle_swap(kept, slot->before);
            replaced = true;
        }
        handle_let_go(kept);
        ty_release(slot->before);
    }
    return !replaced;
}

/* A binding's effects are read off its shadow, so the gradient goes back there. */
static void restore_rebound(trace *t) {
    size_t count = 0;
    for (size_t i = 0; i < t->assignments.count; i++) {
        assignment a = t->assignments.at[i];
        cell *last = a.handle->cell, *shadow = t->bindings.at[a.binding].shadow;
        if (last->binding == a.binding && last != shadow) {
            shadow->gradient = last->gradient;
            last->gradient = NULL;
        }
        bool lasts = a.input >= 0 || is_the_users(a.handle);
        node *value = lasts ? node_retain(last->node) : NULL;
        handle_swap(a.handle, a.before);
        ty_release(a.before);
        if (a.input >= 0) handle_let_go(a.handle);
        if (lasts)
            t->assignments.at[count++] = (assignment){a.input < 0 ? a.handle : NULL, a.input, a.binding, NULL, value};
    }
    t->assignments.count = count;
}

/* Gives each of the user's handles an origin. The first of a cell takes over the origin that held the cell itself, so
 * that a tensor's old storage goes when it is rebound; for the same reason the body's own views are let go. */
static bool follow_handles(trace *t) {
    size_t *origin_of = ARENA_NEW(&t->arena, size_t, t->bindings.count), count = 0;
    if (!origin_of) return false;
    for (size_t i = 0; i < t->origins.count; i++)
        if (t->origins.at[i].kind == ORIGIN_CAPTURED) origin_of[t->origins.at[i].binding] = i;
    for (size_t i = 0; i < t->handles.count; i++) {
        const ty_tensor *handle = t->handles.at[i];
        const int64_t *number = table_find(&t->captured, (const void *)&handle->cell, sizeof(cell *));
        if (!number || !is_the_users(handle)) continue;
        origin followed = {ORIGIN_CAPTURED, (int32_t)*number, 0, NULL, handle, handle->whole, handle->detached};
        origin *first = &t->origins.at[origin_of[*number]];
        cell_release(first->captured);
        if (!first->handle)
            *first = followed;
        else if (!LIST_PUSH_IN(&t->arena, &t->origins, followed))
            return false;
    }
    for (size_t i = 0; i < t->handles.count; i++) {
        ty_tensor *handle = t->handles.at[i];
        const int64_t *number = table_find(&t->captured, (const void *)&handle->cell, sizeof(cell *));
        if (number && t->origins.at[origin_of[*number]].handle && !is_the_users(handle))
            handle_let_go(handle);
        else
            t->handles.at[count++] = handle;
    }
    t->handles.count = count;
    return true;
}

static void find_survivors(trace *t) {
    for (size_t i = 0; i < t->made.count; i++) {
        t->leaves_tensors |= t->made.at[i]->trace == t->id && t->made.at[i]->references > 1;
        cell_release(t->made.at[i]);
    }
    for (size_t i = 0; i < t->origins.count; i++)
        if (t->origins.at[i].kind == ORIGIN_INPUT)
            t->leaves_tensors |= t->bindings.at[t->origins.at[i].binding].shadow->references > 1;
}

bool captures_settle(trace *t) {
    restore_rebound(t);
    bool slots_are_whole = restore_slots(t);
    bool ok = t->failed || follow_handles(t);
    find_survivors(t);
    table_free(&t->captured);
    t->inputs.count = t->kept_slots.count = t->made.count = 0;
    if (!ok || slots_are_whole || t->failed) return ok;
    return error_false(TY_ERROR_STATE,
                       "the body carries a tensor with ty_keep, which later calls would not repeat; write "
                       "to the kept tensor with ty_copy_, or rebind it with ty_set_data");
}
