/* The public calls that carry a tensor out of its scope. */
#include "frontend/tensor/call.h"
#include "frontend/tensor/captures.h"
#include "frontend/tensor/pending.h"
#include "frontend/tensor/scope.h"
#include "runtime/evaluate.h"

#include <tarry/tensor.h>

ty_tensor *ty_scope_yield(ty_scope scope, ty_tensor *t) {
    bool counted = handle_is_counted(t);
    if (counted) atomic_fetch_add_explicit(&t->holds, HOLD_RETAIN, memory_order_relaxed);
    ty_scope_close(scope);
    ty_tensor *result = t ? scope_share(t) : error_null(TY_ERROR_ARGUMENT, "the tensor is NULL");
    if (counted) handle_drop(t, HOLD_RETAIN);
    if (result) return result;
    call c = call_begin("scope_yield");
    return call_fail(&c);
}

void ty_keep(ty_tensor **slot, ty_tensor *t) {
    if (!slot) return;
    ty_tensor *old = *slot;
    if (trace_id() && !captures_note_keep(old, t)) {
        trace_note_failure();
        return;
    }
    *slot = ty_retain(t);
    bool replaces = old && old->cell && t && t->cell && old->cell != t->cell;
    if (replaces && !t->cell->node->requires_grad) node_hint(t->cell->node, HINT_STATE);
    bool carried = replaces && !node_value(old->cell->node);
    int unread = carried ? old->cell->unread_writes : 0;
    ty_release(old);
    if (carried) pending_count_write(t->cell, unread);
}
