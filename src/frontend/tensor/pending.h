/* The bounds on pending work, which keep a loop that reads nothing in bounded memory. None applies in a trace. If an
 * evaluation here fails, the value stays pending, and the error recurs when it is read. */
#ifndef TARRY_FRONTEND_TENSOR_PENDING_H
#define TARRY_FRONTEND_TENSOR_PENDING_H

#include "frontend/tensor/cell.h"

/* Whether a new result ends so long a chain that it is to be evaluated at once. */
bool pending_is_over_budget(node *n);
/* Has the sweeps look at the cell's new value, if that is pending and needs no gradient. */
void pending_watch(cell *c);
/* Sweeps the thread's watched values (see runtime/reclaim.c) if memory has grown since it last did. */
void pending_sweep_if_due(void);
/* All of that for a write that leaves the cell pending, and follows `earlier` unread ones. */
void pending_count_write(cell *c, int earlier);

#endif
