/* Finding a value's elements in memory. */
#ifndef TARRY_FRONTEND_TENSOR_DATA_H
#define TARRY_FRONTEND_TENSOR_DATA_H

#include "lazy/node.h"

/* The address, on the backend, of the node's elements in row-major order, computing them if need be. It is valid until
 * the pool is drained. A node on no backend is computed on the one given. */
ty_status data_locate(node *n, ty_backend which, const char **address);

#endif
