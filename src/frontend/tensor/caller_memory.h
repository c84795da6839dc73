/* Memory that the caller shares with a tensor. The tensor's value is always evaluated and always there. */
#ifndef TARRY_FRONTEND_TENSOR_CALLER_MEMORY_H
#define TARRY_FRONTEND_TENSOR_CALLER_MEMORY_H

#include "frontend/tensor/cell.h"

/* A reference to the node's buffer if that is shared with the caller, or NULL. */
buffer *caller_memory_of(const node *n);
/* Brings the cell's new, evaluated value into the memory. Any other holder of `memory` is left with a copy of what
 * was there. */
bool caller_memory_write_back(cell *c, buffer *memory);

#endif
