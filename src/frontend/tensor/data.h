/* Moving a node's elements between the host and a backend. */
#ifndef TARRY_FRONTEND_TENSOR_DATA_H
#define TARRY_FRONTEND_TENSOR_DATA_H

#include "lazy/node.h"

/* The address, on the backend, of the node's elements in row-major order, computing them if need be. It is valid until
 * the pool is drained. A node on no backend is computed on the one given. */
ty_status data_locate(node *n, ty_backend which, const char **address);
/* Evaluates a node and copies its elements out in row-major order. In a trace this fails, and fails the trace. */
ty_status tensor_read_node(node *n, void *destination);
/* Whether a user's shape, dtype, address and byte count describe row-major data. */
bool tensor_check_bytes(const void *data, size_t bytes, const ty_dims *shape, ty_dtype dtype);
/* An evaluated node with a copy of row-major host data, on the backend or, for TY_BACKEND_ANY, on the default one. */
node *tensor_node_from_data(const void *data, const ty_dims *shape, ty_dtype dtype, ty_backend which);
/* As tensor_read_node, converting each element. It works in a trace too, on a node that is not traced. */
ty_status data_read_as(node *n, void *destination, ty_dtype as);
/* Records the error for a read inside a trace, and fails the trace. */
ty_status data_refuse_in_trace(void);

#endif
