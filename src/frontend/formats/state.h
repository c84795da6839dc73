/* Named tensors on their way to or from a safetensors file. The names are those in the file. */
#ifndef TARRY_FRONTEND_FORMATS_STATE_H
#define TARRY_FRONTEND_FORMATS_STATE_H

#include "frontend/formats/safetensors.h"
#include "frontend/tensor/call.h"

typedef struct state_item {
    const char *name;
    ty_tensor *tensor; /* retained; a tied one is in several items */
} state_item;

/* A zeroed state is empty. */
typedef struct state {
    arena memory;
    LIST(state_item) items;
} state;

/* Adds a tensor, or the parameters and buffers under a module, with `prefix` before each name. */
ty_status state_add(state *s, const char *prefix, const char *name, ty_tensor *tensor);
ty_status state_add_module(state *s, const char *prefix, ty_module *m);
/* The two strings joined, until the state is freed; or NULL. */
const char *state_join(state *s, const char *first, const char *second);
void state_free(state *s);

/* Evaluates the tensors together and writes them. `ours`, if given, goes before the caller's metadata. */
ty_status state_save(call *c, state *s, const char *path, const ty_metadata *ours, const ty_metadata *metadata,
                     size_t metadata_count);

/* What state_load lets pass. */
typedef struct state_policy {
    const char *section;       /* names in the file without this prefix are ignored */
    const char *const *ignore; /* patterns for what follows the section in names that the state lacks */
    size_t ignore_count;
    bool allow_missing, allow_unexpected;
} state_policy;

/* Overwrites all of the tensors or none. It drains the call's nodes, as tensor_commit does. */
ty_status state_load(call *c, state *s, const ty_safetensors *file, const state_policy *policy);

#endif
