/* The frame of every public call. It turns handles into nodes and back, drains the node pool, and publishes a failure
 * under the op's name:
 *
 *     ty_tensor *ty_relu(ty_tensor *x) {
 *         call c = call_begin("relu");
 *         return call_result(&c, activation_relu(call_input(&c, x)));
 *     }
 *
 * Each call_begin is matched by exactly one of the functions that end a call. Calls may nest. */
#ifndef TARRY_FRONTEND_TENSOR_CALL_H
#define TARRY_FRONTEND_TENSOR_CALL_H

#include "lazy/node.h"

typedef struct call {
    const char *name; /* a literal: the op as the API names it, without ty_ */
    size_t pool_mark;
    ty_backend backend; /* of the first input that has one */
    bool failed;        /* an input was refused; the call ends in that error, whatever result it is given */
    const ty_tensor *culprit;
} call;

call call_begin(const char *name);

/* Whether t is a tensor, rather than NULL or an error. */
bool call_accept(call *c, const ty_tensor *t);
/* The tensor's current value, after autocast; or NULL, and then c->failed is set. */
node *call_input(call *c, ty_tensor *t);
/* The same, but t may be absent. Look at c->failed to tell the two NULLs apart. */
node *call_optional(call *c, ty_tensor *t);
/* A call that gives a module fails with NULL, which cannot carry a message as an error tensor does, and such calls are
 * often nested. So the first notes the failure just published, and the second refuses NULL with that as its reason. */
void call_note_null_module(void);
bool call_has_module(const void *module, const char *what);
/* Whether an options struct's version is between 1 and `latest`. */
bool call_options_version(uint32_t version, uint32_t latest);

/* Gives each tensor the new value of its own shape and dtype, without gradients, computing them in one schedule and in
 * place where nothing else needs the old ones. It changes all or nothing. It drains the call's nodes, `values` among
 * them, so end the call next. In a trace it only records the writes. Gradients that it clears need never be stored. */
ty_status tensor_commit(call *c, ty_tensor *const *tensors, node *const *values, size_t count, bool clear_gradients);

/* These end the call. A NULL node, or a status other than TY_OK, ends it in the thread's current error. A result that
 * is on no backend and is not weak goes to the call's backend, or else to the default one. */
ty_tensor *call_result(call *c, node *result);
ty_status call_results(call *c, node *const *results, ty_tensor **out, size_t count);
/* A tensor that shares the storage of `base`, with `view` as from tensor_layout; NULL for a failure. */
ty_tensor *call_view(call *c, ty_tensor *base, const layout *view);
/* Writes `values`, broadcast and cast, through the destination. */
ty_status call_write(call *c, ty_tensor *destination, node *values);
/* A new handle from frontend/tensor/handle.h, which moves into the scope; NULL for a failure. */
ty_tensor *call_handle(call *c, ty_tensor *made);
ty_tensor *call_fail(call *c);
ty_status call_fail_all(call *c, ty_tensor **out, size_t count);
/* Delivers the text as ty_format does, if the status is TY_OK, and frees it. */
ty_status call_text(call *c, ty_status status, text *made, char *destination, size_t capacity, size_t *length);
ty_status call_end(call *c, ty_status status);

#endif
