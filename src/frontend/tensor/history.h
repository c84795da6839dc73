/* A tensor's history is the graph through which its gradient flows. After a write that autograd does not see, that is
 * no longer the graph of its value: as in PyTorch, the gradient goes on flowing where it did. */
#ifndef TARRY_FRONTEND_TENSOR_HISTORY_H
#define TARRY_FRONTEND_TENSOR_HISTORY_H

#include "frontend/tensor/cell.h"

/* `value`, with its gradient sent to `history`. */
node *history_attach(node *history, node *value);
/* The node that n's gradient is sent to, past all such writes; n itself if there was none. */
node *history_of(node *n);
/* The cell's node after such a write of `value`, which is holdable and has no history. */
node *history_keep(const cell *c, node *value);

#endif
