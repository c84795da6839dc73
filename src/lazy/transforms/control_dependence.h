/* What vmap and jvp share in transforming a control: which of its values the transform reaches. */
#ifndef TARRY_LAZY_TRANSFORMS_CONTROL_DEPENDENCE_H
#define TARRY_LAZY_TRANSFORMS_CONTROL_DEPENDENCE_H

#include "lazy/control.h"

typedef struct control_dependence {
    bool *inputs, *results;
} control_dependence;

/* With nothing marked. Look at the arena for a failure. */
control_dependence control_dependence_new(arena *a, const control *c);
/* Marks the results that may depend on a marked input, in any number of iterations, and the inputs that carry them.
 * With `by_gradient`, only the paths that a gradient takes count. */
bool control_dependence_spread(const control_dependence *d, const control *c, bool by_gradient);

/* A control of the same kind, length and direction, with no inputs or results yet. */
control *control_new_like(const control *model);

#endif
