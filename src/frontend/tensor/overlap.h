/* Cells that hold some of the same elements, so that a write to one must be made to the others too. A view needs none
 * of this, since it has its base's cell. But a cell also carries a leaf and its gradient, so after ty_set_data(p, x), p
 * and x have a cell each. In a trace, so do the shadows of two wraps of one array. */
#ifndef TARRY_FRONTEND_TENSOR_OVERLAP_H
#define TARRY_FRONTEND_TENSOR_OVERLAP_H

#include "frontend/tensor/cell.h"

/* Where the cell lies: in its ring's storage, in the caller's address space, or nowhere. */
storage_range overlap_range(const cell *c);

static inline bool overlap_exists(storage_range a, storage_range b) {
    return a.storage && a.storage == b.storage && a.start < b.end && b.start < a.end && a.start < a.end &&
           b.start < b.end;
}

/* Puts a cell that is in no ring at that range, in the ring of `member` or, if that is NULL, in one of its own. */
bool overlap_join(cell *c, storage_range range, cell *member);
/* Makes all of a new cell the same as the elements of `base` from `first` on. */
bool overlap_share(cell *c, cell *base, int64_t first);

typedef LIST(cell *) cell_list;
/* Lists the others of the cell's ring that overlap it. The list has references, and is to be freed even on failure. */
bool overlap_list(const cell *c, cell_list *found);
void overlap_list_free(cell_list *found);

/* The elements that two overlapping cells have in common, as a view of each. */
bool overlap_find(const cell *a, const cell *b, layout *in_a, layout *in_b);
/* The node of `c` once it has the present elements of `written`, which overlaps it. Autograd does not see that. */
node *overlap_follow(const cell *c, const cell *written);

#endif
