#include "frontend/nn/builder.h"

#include "base/memory.h"

#include <string.h>
#include <tarry/autograd.h>

layer_builder layer_begin(const char *name, ty_forward_function forward, const void *settings, size_t bytes) {
    layer_builder b = {.c = call_begin(name), .scope = ty_scope_open(), .layer = ty_module_new()};
    void *copy = b.layer && settings ? memory_allocate(bytes) : NULL;
    b.failed = !b.layer || (settings && !copy);
    if (copy) memcpy(copy, settings, bytes);
    if (!b.failed) b.failed = ty_module_set_forward(b.layer, forward, memory_free, copy) != TY_OK;
    return b;
}

ty_module *layer_end(layer_builder *b) {
    ty_scope_close(b->scope);
    return module_result(&b->c, b->layer, !b->failed);
}

void layer_add_parameter(layer_builder *b, const char *name, ty_tensor *initial) {
    b->failed = b->failed || ty_module_register_parameter(b->layer, name, ty_parameter(initial)) != TY_OK;
}

void layer_add_buffer(layer_builder *b, const char *name, ty_tensor *initial) {
    b->failed = b->failed || ty_module_register_buffer(b->layer, name, initial) != TY_OK;
}
