/* Memory that the caller shares with a tensor. The tensor's value is always evaluated and always there. */
#ifndef TARRY_FRONTEND_TENSOR_PINNED_H
#define TARRY_FRONTEND_TENSOR_PINNED_H

#include "frontend/tensor/cell.h"

/* A reference to the node's buffer if that is pinned, or NULL. */
buffer *pinned_buffer(const node *n);
/* Brings the cell's new, evaluated value into the memory. Any other holder of `memory` is left with a copy of what
 * was there. */
bool pinned_write_back(cell *c, buffer *memory);

#endif
