/* Giving a handle other storage, as ty_set_data does. The handle gets a new cell, and takes along what makes it the
 * same tensor to autograd: its leaf and its gradient, or its history. Its views stay behind with the old cell. */
#ifndef TARRY_FRONTEND_TENSOR_REBIND_H
#define TARRY_FRONTEND_TENSOR_REBIND_H

#include "frontend/tensor/handle.h"

typedef struct rebinding {
    ty_tensor *handle;
    ty_tensor *next; /* retained: what the handle is to show */
    cell *old;
    node *frozen;   /* in the pool: the old cell's node once it is no leaf, or NULL */
    bool same_type; /* the handle is all of the old cell, and keeps its shape, dtype and backend */
} rebinding;

/* Makes all that the change needs, and changes nothing. `value` has no history. It is to be freed even on failure. */
bool rebind_prepare(rebinding *r, ty_tensor *t, node *value);
void rebind_apply(rebinding *r);
void rebind_free(rebinding *r);

#endif
