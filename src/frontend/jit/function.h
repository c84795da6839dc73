/* A compiled function: a spec, and a compiled trace for each signature that it has been called with. */
#ifndef TARRY_FRONTEND_JIT_FUNCTION_H
#define TARRY_FRONTEND_JIT_FUNCTION_H

#include "frontend/jit/automatic.h"
#include "frontend/jit/declaration.h"

#include <tarry/function.h>

struct ty_function {
    function_spec spec;
    size_t max_traces;
    LIST(compiled_trace *) traces; /* under LOCK_FUNCTIONS; the one used last comes first */
    bool keeps_shapes_fixed;       /* it makes no axes dynamic by itself */
    bool lacks_gradient_rules;     /* its body rebuilds a saved graph, which has lost them */
    atomic_bool fixes_inputs;      /* some trace has read an input's values */
    shape_history history;
    declaration declared;
    void (*release)(void *user); /* if set, the function owns the spec's `user` */
};

/* A reference to the compiled trace that a call on these inputs would replay if there were no automatic axes, or
 * NULL. It becomes the one used last. Nothing runs. The inputs have been accepted. */
compiled_trace *function_prepare(ty_function *f, ty_tensor *const *in);
/* A reference to the one used last of those that can be saved, or NULL, which is no failure. */
compiled_trace *function_last_trace(ty_function *f);

#endif
