/* What a function's maker says of it: the names and types of its inputs and outputs, and its module of weights. */
#ifndef TARRY_FRONTEND_JIT_DECLARATION_H
#define TARRY_FRONTEND_JIT_DECLARATION_H

#include "frontend/tensor/tensor.h"

#include <tarry/export.h>

/* Zeroed for a function of which nothing is declared. */
typedef struct declaration {
    arena arena;
    /* By role, for inputs and outputs: NULL, or an entry for each, which is NULL until it is declared. */
    const ty_tensor_info **tensors[TY_ROLE_CAPTURED];
    ty_module *module;
    LIST(ty_tensor_info) weights; /* the module's tensors, as they were when it was set */
} declaration;

/* Copies the description of one of `count` inputs or outputs. */
bool declaration_add(declaration *d, ty_role role, size_t index, size_t count, const ty_tensor_info *info);
bool declaration_set_module(declaration *d, ty_module *m);
/* NULL if it has not been declared. */
static inline const ty_tensor_info *declaration_of(const declaration *d, ty_role role, size_t index) {
    return d->tensors[role] ? d->tensors[role][index] : NULL;
}
/* Whether the inputs have the declared dtypes, ranks and fixed extents. */
bool declaration_admits(const declaration *d, ty_tensor *const *in, size_t count);
/* Whether a call on these inputs is to give outputs with gradients. */
bool declaration_needs_gradients(const declaration *d, ty_tensor *const *in, size_t count);
void declaration_free(declaration *d);

#endif
