/* What ty_cond, ty_while_loop and ty_scan share: calling a user's body on nodes. */
#ifndef TARRY_FRONTEND_OPS_CONTROL_CALL_H
#define TARRY_FRONTEND_OPS_CONTROL_CALL_H

#include "frontend/tensor/tensor.h"

#include <tarry/control.h>

/* A loop, with its arguments checked. A while_loop is one with a condition and no length. */
typedef struct loop {
    ty_body step, condition;
    void *user;
    size_t carried, scanned;
    size_t stacked;  /* a bound, until the step has run */
    size_t capacity; /* of the step's outputs */
    node **inputs;   /* the initial values, then the xs */
    sym length;      /* or SYM_INVALID */
    bool reverse;
    const char *no_gradient; /* as in a control */
} loop;

typedef struct branch {
    node *predicate; /* a bool of rank 0 */
    ty_body bodies[2];
    void *user;
    ty_tensor *const *operands;
    size_t outputs; /* a bound, until a body has run */
} branch;

/* Calls the body, and sets results[] to its outputs, in the pool. *count is a bound, and becomes the number of those
 * before the last NULLs. */
bool control_call(ty_body body, void *user, ty_tensor *const *in, node **results, size_t *count);
/* The same on new tensors of these values. */
bool control_call_on(ty_body body, void *user, node *const *values, size_t value_count, node **results, size_t *count);

/* A number as a tensor, on the backend or on the default one; and any other node as it is. */
node *control_as_tensor(node *value, ty_backend which);
/* A bool of rank 0, of a value of one element. */
node *control_truth(node *value);
/* The condition's answer for these carried values. */
node *control_ask(const loop *l, node *const *carried);
/* Calls the step. results[] gets the next carried values, in the types of the present ones, and the ys. */
bool control_step(loop *l, node *const *values, node **results);

#endif
