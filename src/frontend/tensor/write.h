/* Writes. Each gives a cell a new node; runtime/liveness.c decides later whether the old buffer is overwritten. */
#ifndef TARRY_FRONTEND_TENSOR_WRITE_H
#define TARRY_FRONTEND_TENSOR_WRITE_H

#include "lazy/node.h"

struct cell;
struct transaction;

/* Writes `values`, broadcast and cast, through a view of t's storage. */
ty_status tensor_write(ty_tensor *t, const layout *view, node *values);
/* As tensor_write. It drains the pool to the mark once it has the new node, so that the nodes which the call made do
 * not count as readers of the old one. */
ty_status write_view(ty_tensor *t, const layout *view, node *values, size_t pool_mark);
/* Writes to each of the tensors, or to none, unseen by autograd. */
ty_status tensor_write_all(ty_tensor *const *tensors, node *const *values, size_t count);
/* As tensor_commit. */
ty_status write_commit(ty_tensor *const *tensors, node *const *values, size_t count, bool clear_gradients,
                       size_t pool_mark);

/* The cell's node after a write through the view, which autograd sees if it is `tracked`. */
node *written_node(const struct cell *c, const layout *view, node *values, bool tracked);
/* The steps of tensor_write_all: a holdable node for each cell, then the end, which commits if all is `complete`. */
bool write_add(struct transaction *t, struct cell *c, node *value);
ty_status write_finish(struct transaction *t, bool complete, size_t pool_mark);

/* Undoes a write, for an op such as batch norm that updates state and can still fail afterwards. write_settle restores
 * the remembered value if the op has failed. The tensor may be NULL or an error. */
typedef struct earlier_value {
    struct cell *cell;
    node *node;
} earlier_value;

earlier_value write_remember(const ty_tensor *t);
void write_settle(earlier_value earlier, bool succeeded);

#endif
