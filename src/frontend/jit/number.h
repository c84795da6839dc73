/* The new value of a number that a compiled function writes, such as a count of steps. A number lives on the host, so
 * unlike a tensor it cannot be left unfinished by a cancelled plan. */
#ifndef TARRY_FRONTEND_JIT_NUMBER_H
#define TARRY_FRONTEND_JIT_NUMBER_H

#include "frontend/tensor/trace.h"

/* `value` is the plan's output for the traced node, and `slots` are those of the run. */
ty_status number_read(const trace *t, const node *traced, const int64_t *slots, const buffer *value, scalar *bits);

#endif
