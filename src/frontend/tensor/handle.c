#include "frontend/tensor/handle.h"

#include "base/lock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "runtime/evaluate.h"

#include <stdio.h>
#include <string.h>
#include <tarry/tensor.h>

static ty_tensor no_scope = {.status = TY_ERROR_STATE,
                             .message = "no scope is open to own the result: call ty_scope_open first"};
static ty_tensor no_memory = {.status = TY_ERROR_MEMORY, .message = "out of memory"};

ty_tensor *handle_permanent_error(ty_status status) { return status == TY_ERROR_MEMORY ? &no_memory : &no_scope; }

static ty_tensor *allocate(cell *c, size_t extra_bytes) {
    ty_tensor *t = memory_allocate(sizeof *t + extra_bytes);
    if (!t) return NULL;
    memset(t, 0, offsetof(ty_tensor, view));
    atomic_init(&t->holds, HOLD_RETAIN);
    t->cell = cell_retain(c);
    t->growing_axis = -1;
    return t;
}

ty_tensor *handle_of_new_cell(cell *c) {
    ty_tensor *t = c ? allocate(NULL, 0) : NULL;
    if (!t) {
        cell_release(c);
        return NULL;
    }
    t->cell = c;
    t->whole = true;
    return t;
}

ty_tensor *handle_of_cell(cell *c) { return handle_of_new_cell(cell_retain(c)); }

void handle_mark_detached(ty_tensor *t) {
    if (!t->detached) t->cell->references += CELL_DETACHED;
    t->detached = true;
}

static void join_detachment(ty_tensor *t, const ty_tensor *base) {
    if (base->detached) handle_mark_detached(t);
    t->detachment = base->detachment;
    if (t->detachment) atomic_fetch_add_explicit(&t->detachment->references, 1, memory_order_relaxed);
}

void handle_leave_detachment(ty_tensor *t) {
    detachment *d = t->detachment;
    t->detachment = NULL;
    if (!d || !count_drop(&d->references, 1)) return;
    node_release(d->history);
    memory_free(d);
}

bool handle_detach(ty_tensor *t) {
    handle_leave_detachment(t);
    handle_mark_detached(t);
    t->detachment = memory_allocate(sizeof *t->detachment);
    if (t->detachment) *t->detachment = (detachment){.references = 1};
    return t->detachment != NULL;
}

ty_tensor *handle_of_view(const ty_tensor *base, const layout *view) {
    ty_tensor *t = allocate(base->cell, 0);
    if (!t) return NULL;
    join_detachment(t, base);
    t->view = *view;
    return t;
}

static ty_tensor *error_handle(ty_status status, const char *message) {
    size_t bytes = strlen(message) + 1;
    ty_tensor *t = allocate(NULL, bytes);
    if (!t) return NULL;
    t->status = status;
    t->message = memcpy(t + 1, message, bytes);
    return t;
}

ty_tensor *handle_of_error(void) { return error_handle(error_status(), error_current()->message); }

ty_tensor *handle_copy(const ty_tensor *t) {
    if (!t->cell) return error_handle(t->status, t->message);
    ty_tensor *copy = t->whole ? handle_of_cell(t->cell) : handle_of_view(t, &t->view);
    if (!copy) return NULL;
    if (t->whole) join_detachment(copy, t);
    copy->growing_axis = t->growing_axis;
    copy->trace = t->trace;
    return copy;
}

/* With TARRY_DEBUG=handles, a handle that dies is not freed at once: it becomes an error tensor, and waits in a queue
 * until this many more have died. That is some tens of megabytes. */
enum { MAX_QUARANTINED = 1 << 16 };

static struct {
    ty_tensor *oldest, *newest; /* linked by next_in_scope */
    size_t count;
} quarantined; /* under LOCK_HANDLES */

static void describe_death(const ty_tensor *t, long hold, char *message, size_t capacity) {
    ty_dims shape = !t->cell ? TY_SCALAR : t->whole ? node_shape(t->cell->node) : t->view.shape;
    const char *cause = hold == HOLD_SCOPE    ? "its scope closed; ty_retain, ty_keep and ty_scope_yield carry one out"
                        : hold == HOLD_RETAIN ? "its last ty_release or ty_keep"
                                              : "the module, optimizer or function that held it let go";
    if (t->cell)
        snprintf(message, capacity, "a tensor, %s %.60s, was used after %s", dtype_name(t->cell->node->dtype),
                 shape_name(&shape).text, cause);
    else
        snprintf(message, capacity, "an error tensor was used after %s", cause);
}

/* The message takes the place of the view. */
static void quarantine(ty_tensor *t, long hold) {
    char message[sizeof t->view];
    describe_death(t, hold, message, sizeof message);
    handle_leave_detachment(t);
    cell *c = t->cell;
    *t = (ty_tensor){.status = TY_ERROR_STATE, .dead = true, .growing_axis = -1};
    t->message = memcpy(&t->view, message, sizeof message);
    cell_release(c);

    lock_acquire(LOCK_HANDLES);
    *(quarantined.count++ ? &quarantined.newest->next_in_scope : &quarantined.oldest) = t;
    quarantined.newest = t;
    ty_tensor *expired = quarantined.count > MAX_QUARANTINED ? quarantined.oldest : NULL;
    if (expired) quarantined.oldest = expired->next_in_scope, quarantined.count--;
    lock_release(LOCK_HANDLES);
    memory_free(expired);
}

void handle_move(ty_tensor *t, cell *c) {
    cell *old = t->cell;
    t->cell = cell_retain(c);
    if (t->detached) {
        c->references += CELL_DETACHED;
        old->references -= CELL_DETACHED;
    }
    cell_release(old);
}

void handle_swap(ty_tensor *a, ty_tensor *b) {
    enum { START = offsetof(ty_tensor, cell), BYTES = offsetof(ty_tensor, view) + sizeof(layout) - START };
    char held[BYTES];
    memcpy(held, (char *)a + START, BYTES);
    memcpy((char *)a + START, (char *)b + START, BYTES);
    memcpy((char *)b + START, held, BYTES);
}

void handle_drop(ty_tensor *t, long hold) {
    if (!count_drop(&t->holds, hold)) return;
    if (t->detached) t->cell->references -= CELL_DETACHED;
    if (settings_debug(DEBUG_HANDLES)) {
        quarantine(t, hold);
        return;
    }
    handle_leave_detachment(t);
    cell_release(t->cell);
    memory_free(t);
}

static ty_tensor *add_hold(ty_tensor *t, long hold) {
    if (!handle_is_counted(t)) return t;
    atomic_fetch_add_explicit(&t->holds, hold, memory_order_relaxed);
    if (t->cell) node_hint(t->cell->node, HINT_RETAINED);
    return t;
}

ty_tensor *handle_hold(ty_tensor *t) { return add_hold(t, HOLD_OBJECT); }

void handle_let_go(ty_tensor *t) {
    if (handle_is_counted(t)) handle_drop(t, HOLD_OBJECT);
}

/* These two have no status to fail with, and only a mode that prints has dead handles. */
static void report_if_dead(const ty_tensor *t, const char *name) {
    if (t && t->dead) (void)fprintf(stderr, "tarry: %s: %s\n", name, t->message);
}

ty_tensor *ty_retain(ty_tensor *t) {
    report_if_dead(t, "retain");
    return add_hold(t, HOLD_RETAIN);
}

void ty_release(ty_tensor *t) {
    report_if_dead(t, "release");
    if (t && atomic_load_explicit(&t->holds, memory_order_relaxed) >= HOLD_RETAIN) handle_drop(t, HOLD_RETAIN);
}
