/* From handles to nodes and back. A handle that is passed in has been accepted by a call. Failures are recorded. */
#ifndef TARRY_FRONTEND_TENSOR_VALUE_H
#define TARRY_FRONTEND_TENSOR_VALUE_H

#include "lazy/node.h"

/* The tensor's view of its storage, and the number of elements in that storage. */
layout tensor_layout(const ty_tensor *t);
sym tensor_storage_count(const ty_tensor *t);
node *tensor_value(ty_tensor *t);
/* The history that writes have given a detached tensor, or NULL. */
node *tensor_own_history(const ty_tensor *t);
/* The current value of another view of t's storage. */
node *tensor_view_value(ty_tensor *t, const layout *view);
/* Another handle in the current scope on a view of t's storage, for calls with several results; or NULL. */
ty_tensor *tensor_new_view(ty_tensor *t, const layout *view);

/* The result, in the current scope, where eager_arithmetic applies; otherwise NULL, and the op is built as usual. */
ty_tensor *tensor_quick_arithmetic(op o, const ty_tensor *a, const ty_tensor *b);

/* A handle on a new cell with exactly this value, retained once and in no scope; or NULL. */
ty_tensor *tensor_new_handle(node *value);
/* A handle in no scope, for an object that owns it and ends it with ty_release; or NULL. A value of rank 0 on
 * TY_BACKEND_ANY, such as a node_scalar, stays there: it combines with every backend, arithmetic on it folds on the
 * host, and a compiled function reads and writes it like any captured tensor. That suits counters and rates. */
ty_tensor *tensor_new_retained(node *value);

/* The value of a leaf's gradient, which ty_has_grad has found. */
node *tensor_gradient(ty_tensor *leaf);

/* The value with no history and not in foreign memory, on the backend or, for TY_BACKEND_ANY, on the default one. */
node *tensor_plain_value(node *value, ty_backend which);

#endif
