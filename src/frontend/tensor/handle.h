/* A handle is a cell and a view of it, or else an error. It lives while it is in a scope, retained or held. */
#ifndef TARRY_FRONTEND_TENSOR_HANDLE_H
#define TARRY_FRONTEND_TENSOR_HANDLE_H

#include "frontend/tensor/cell.h"

/* The autograd state that d = ty_detach(x) shares with its views. d has x's cell, but after ty_copy_(d, y) for a y that
 * requires a gradient, d has a history and x does not. */
typedef struct detachment {
    atomic_long references;
    node *history;  /* of the whole storage, or NULL; only its gradient's path is used, as its values may be stale */
    uint64_t trace; /* the trace in which the history was made, or 0 */
} detachment;

struct ty_tensor {
    atomic_long holds;           /* a sum of the HOLD_ values */
    _Atomic(const void *) owner; /* the scope stack of the thread whose scope it is in, or NULL */
    ty_tensor *next_in_scope;

    ty_status status;
    bool dead; /* it has been freed as far as the user can tell, and is kept as an error for TARRY_DEBUG=handles */
    const char *message;

    cell *cell;
    bool whole;             /* it shows all of the cell in the cell's shape, and `view` is unused */
    bool detached;          /* no gradient flows through it to the cell's node */
    detachment *detachment; /* or NULL */
    int growing_axis;       /* -1, or the axis whose extent is the cell's length */
    uint64_t trace;         /* the trace whose symbols the view uses, or 0 */
    layout view;
};

/* Each kind of hold is counted apart, so a ty_release too many takes nothing from a scope or an object. */
#define HOLD_SCOPE 1L
#define HOLD_OBJECT 2L
#define HOLD_RETAIN (1L << 32)

/* False for NULL, and for the errors that nobody holds: the permanent ones, and dead handles. */
static inline bool handle_is_counted(const ty_tensor *t) {
    return t && atomic_load_explicit(&t->holds, memory_order_relaxed) != 0;
}

/* Each gives a handle that is retained once and in no scope, or NULL. */
ty_tensor *handle_of_cell(cell *c);
ty_tensor *handle_of_new_cell(cell *c); /* takes over the reference, even on failure */
ty_tensor *handle_of_view(const ty_tensor *base, const layout *view);
ty_tensor *handle_copy(const ty_tensor *t);
/* The same for the thread's current failure. */
ty_tensor *handle_of_error(void);
void handle_drop(ty_tensor *t, long hold);
/* Puts the handle, with its view, on another cell. */
void handle_move(ty_tensor *t, cell *c);
/* Swaps what two handles show: the members from `cell` to `view`. Each keeps its holders. */
void handle_swap(ty_tensor *a, ty_tensor *b);
/* Sets `detached`, of which the cell keeps a count. */
void handle_mark_detached(ty_tensor *t);
/* Marks the handle as detached, with a new detachment; false if memory runs out. */
bool handle_detach(ty_tensor *t);
/* Drops the handle's detachment, if it has one. */
void handle_leave_detachment(ty_tensor *t);
/* As ty_retain and ty_release, for an object that keeps a handle which the user has too. */
ty_tensor *handle_hold(ty_tensor *t);
void handle_let_go(ty_tensor *t);

/* An error tensor that needs no scope and is never freed, for when none can be made. */
ty_tensor *handle_permanent_error(ty_status status);

#endif
