/* A layer is a module whose forward function reads its tensors by name at each call, so that they may be replaced or
 * tied, and keeps the rest of its constructor's arguments in a copy that the module frees. */
#ifndef TARRY_FRONTEND_NN_BUILDER_H
#define TARRY_FRONTEND_NN_BUILDER_H

#include "frontend/nn/module.h"

#include <tarry/tensor.h>

/* A layer being made, inside a call and a scope. Once a step has failed, the later ones do nothing. */
typedef struct layer_builder {
    call c;
    ty_scope scope;
    ty_module *layer;
    bool failed;
} layer_builder;

layer_builder layer_begin(const char *name, ty_forward_function forward, const void *settings, size_t bytes);
/* The layer, or NULL. */
ty_module *layer_end(layer_builder *b);
void layer_add_parameter(layer_builder *b, const char *name, ty_tensor *initial);
void layer_add_buffer(layer_builder *b, const char *name, ty_tensor *initial);

#endif
