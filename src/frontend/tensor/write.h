/* Writes. Each gives a cell a new node; runtime/liveness.c decides later whether the old buffer is overwritten. */
#ifndef TARRY_FRONTEND_TENSOR_WRITE_H
#define TARRY_FRONTEND_TENSOR_WRITE_H

#include "lazy/node.h"

struct cell;

/* Writes `values`, broadcast and cast, through a view of t's storage. */
ty_status tensor_write(ty_tensor *t, const layout *view, node *values);
/* As tensor_write. It drains the pool to the mark once it has the new node, so that the nodes which the call made do
 * not count as readers of the old one. */
ty_status write_view(ty_tensor *t, const layout *view, node *values, size_t pool_mark);
/* Gives the cell a node from cell_holdable, of its shape, dtype and backend. It drains the pool in the same way. */
ty_status write_cell(struct cell *c, node *value, size_t pool_mark);
/* As tensor_commit. */
ty_status write_commit(ty_tensor *const *tensors, node *const *values, size_t count, bool clear_gradients,
                       size_t pool_mark);

/* Undoes a write, for an op such as batch norm that updates state and can still fail afterwards. write_settle restores
 * the remembered value if the op's result is an error. The tensor may be NULL or an error. */
typedef struct earlier_value {
    struct cell *cell;
    node *node;
} earlier_value;

earlier_value write_remember(const ty_tensor *t);
void write_settle(earlier_value earlier, const ty_tensor *result);

#endif
