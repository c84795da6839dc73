/* What ops, layers and files may do with a handle, inside a call that has accepted it. Failures are recorded. */
#ifndef TARRY_FRONTEND_TENSOR_TENSOR_H
#define TARRY_FRONTEND_TENSOR_TENSOR_H

#include "frontend/tensor/call.h"

/* The tensor's view of its storage, and the number of elements in that storage. */
layout tensor_layout(const ty_tensor *t);
sym tensor_storage_count(const ty_tensor *t);
node *tensor_value(ty_tensor *t);
/* The history that writes have given a detached tensor, or NULL. */
node *tensor_own_history(const ty_tensor *t);
/* The current value of another view of t's storage. */
node *tensor_view_value(ty_tensor *t, const layout *view);
/* Writes `values`, broadcast and cast, through a view of t's storage. */
ty_status tensor_write(ty_tensor *t, const layout *view, node *values);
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

/* Gives each tensor the new value of its own shape and dtype, without gradients, computing them in one schedule and in
 * place where nothing else needs the old ones. It changes all or nothing. It drains the call's nodes, `values` among
 * them, so end the call next. In a trace it only records the writes. Gradients that it clears need never be stored. */
ty_status tensor_commit(call *c, ty_tensor *const *tensors, node *const *values, size_t count, bool clear_gradients);
/* The value of a leaf's gradient, which ty_has_grad has found. */
node *tensor_gradient(ty_tensor *leaf);

/* Evaluates a node and copies its elements out in row-major order. In a trace this fails, and fails the trace. */
ty_status tensor_read_node(node *n, void *destination);
/* Whether a user's shape, dtype, address and byte count describe row-major data. */
bool tensor_check_bytes(const void *data, size_t bytes, const ty_dims *shape, ty_dtype dtype);
/* An evaluated node with a copy of row-major host data, on the backend or, for TY_BACKEND_ANY, on the default one. */
node *tensor_node_from_data(const void *data, const ty_dims *shape, ty_dtype dtype, ty_backend which);
/* Integer indices as i64, checked against low <= index < extent: now if they are on the host, else when they run. */
node *tensor_checked_index(const call *c, node *index, sym low, sym extent);
/* The value of an integer tensor of one element as a size. Outside a trace it is read now. */
bool tensor_node_as_size(node *n, sym *size);
/* Whether low <= high. In a trace, where that depends on symbols, each call of the function checks it instead. The
 * error is TY_ERROR_INDEX: "<what> is <low>, but must be at most <high>". `what` is a literal. */
bool tensor_require_le(const call *c, sym low, sym high, const char *what);

/* A bool that a trace's signature includes if the body reads it, such as a module's training mode. */
typedef struct mode mode;
mode *mode_new(bool value);
bool mode_get(mode *m);
void mode_set(mode *m, bool value);
void mode_release(mode *m);

#endif
