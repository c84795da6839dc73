/* Writes to several cells that are made together or not at all. The cells take their new nodes at once, so that later
 * writes build on them, and get the old ones back if the transaction is undone. Whatever can fail comes before the
 * commit, which only copies into the caller's memory and moves pointers:
 *
 *     transaction_write ...;  transaction_prepare;  compute the values;  transaction_commit or transaction_undo */
#ifndef TARRY_FRONTEND_TENSOR_TRANSACTION_H
#define TARRY_FRONTEND_TENSOR_TRANSACTION_H

#include "frontend/tensor/cell.h"

typedef struct cell_write {
    cell *cell;
    node *old;
    node *home; /* if `old` is in the caller's memory: the node over that memory which the cell ends with */
} cell_write;

/* Elements of `source`, from `first` on, that go straight to a view of the caller's memory. */
typedef struct memory_patch {
    cell *cell;
    layout view;
    node *source;
    int64_t first;
} memory_patch;

/* Zeroed at first. It holds a reference to each cell and node that it names. */
typedef struct transaction {
    LIST(cell_write) writes;
    LIST(memory_patch) patches;
} transaction;

/* Gives the cell a holdable node of its shape, dtype and backend. A NULL node is a failure. */
bool transaction_write(transaction *t, cell *c, node *value);
/* For a part of a cell that is in the caller's memory, when no plan is going to compute the whole. */
bool transaction_patch(transaction *t, memory_patch patch);
/* Comes after the last write. */
bool transaction_prepare(transaction *t);
/* What goes to the caller's memory must have been evaluated. The other values may stay pending. */
void transaction_commit(transaction *t);
void transaction_undo(transaction *t);

#endif
