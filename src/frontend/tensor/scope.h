/* The thread's scopes. Their handles form one linked list, newest first, and each scope remembers where it began. */
#ifndef TARRY_FRONTEND_TENSOR_SCOPE_H
#define TARRY_FRONTEND_TENSOR_SCOPE_H

#include "frontend/tensor/handle.h"

/* Moves a new handle into the innermost scope. Gives NULL for NULL, and if no scope is open, which frees the handle. */
ty_tensor *scope_adopt(ty_tensor *t);
/* The same for a handle that has other holders, and keeps them. */
ty_tensor *scope_share(ty_tensor *t);
/* An error tensor for the thread's current failure, which stays as it is. */
ty_tensor *scope_error(void);
bool scope_is_open(void);

#endif
