/* Undoing the writes of a user's body that runs outside a trace, so that a branch or a loop that fails has changed no
 * tensor's values. A journal keeps the value that each cell had before its first write, which so costs one copy. */
#ifndef TARRY_FRONTEND_TENSOR_JOURNAL_H
#define TARRY_FRONTEND_TENSOR_JOURNAL_H

#include "base/table.h"
#include "frontend/tensor/cell.h"

typedef struct journal_entry {
    cell *cell;
    node *before;
    bool was_leaf;
} journal_entry;

/* It holds a reference to each cell and node. */
typedef struct journal {
    struct journal *outer;
    LIST(journal_entry) entries;
    table known; /* a cell that it has no room for is noted again, and the earliest entry is restored last */
} journal;

void journal_begin(journal *j);
/* Takes the writes back unless the body has `succeeded`. */
void journal_end(journal *j, bool succeeded);
/* Drops the cells that only the innermost journal still has, such as an iteration's own. */
void journal_forget_dead(void);

/* Comes before each write. If it fails, the write must not happen. A growable is not noted, since it may move. */
bool journal_note(cell *c);
/* Gives a cell back the node that it had before a write. */
void journal_restore(cell *c, node *before);

#endif
