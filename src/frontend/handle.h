/* A handle is a cell and a view of it, or else an error. It lives while it is in a scope or retained. */
#ifndef TARRY_FRONTEND_HANDLE_H
#define TARRY_FRONTEND_HANDLE_H

#include "frontend/cell.h"

struct ty_tensor {
    atomic_long holds;           /* HOLD_SCOPE, plus HOLD_RETAIN for each ty_retain */
    _Atomic(const void *) owner; /* the scopes of the thread that it is in, or NULL */
    ty_tensor *next_in_scope;

    ty_status status;
    const char *message;

    cell *cell;
    bool whole;       /* the view is the cell's node as it is */
    bool detached;    /* no gradient flows through it */
    int growing_axis; /* -1, or the axis whose extent is the cell's length */
    uint64_t trace;   /* the trace whose symbols the view uses, or 0 */
    layout view;
};

enum { HOLD_SCOPE = 1, HOLD_RETAIN = 2 };

/* Each gives a handle that is retained once and in no scope, or NULL. */
ty_tensor *handle_of_cell(cell *c);
ty_tensor *handle_of_view(const ty_tensor *base, const layout *view);
ty_tensor *handle_copy(const ty_tensor *t);
/* The same for the thread's current failure. */
ty_tensor *handle_of_error(void);
void handle_drop(ty_tensor *t, long hold);

/* An error tensor that needs no scope and is never freed, for when none can be made. */
ty_tensor *handle_permanent_error(ty_status status);

#endif
