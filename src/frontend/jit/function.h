/* A compiled function: a recipe, and a recording for each signature that it has been called with. */
#ifndef TARRY_FRONTEND_JIT_FUNCTION_H
#define TARRY_FRONTEND_JIT_FUNCTION_H

#include "frontend/jit/recording.h"

#include <tarry/function.h>

struct ty_function {
    recipe recipe;
    size_t max_recordings;
    LIST(recording *) recordings; /* under LOCK_FUNCTIONS; the one used last comes first */
    void (*release)(void *user);  /* if set, the function owns the recipe's `user` */
};

/* A reference to the recording that a call on these inputs would replay, which becomes the one used last; or NULL.
 * Nothing runs. The inputs have been accepted. */
recording *function_prepare(ty_function *f, ty_tensor *const *in);

#endif
