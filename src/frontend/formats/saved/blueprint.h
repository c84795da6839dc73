/* A function with no source: the graph of docs/reference/function-format.md, and the tensors that it captures. Saving,
 * loading, exporting and inspecting all go through one, so they agree on what a function means.
 *
 * The graph is kept as the JSON that it came as. Nothing in it is trusted: its steps are checked each time that they
 * are built into nodes. */
#ifndef TARRY_FRONTEND_FORMATS_SAVED_BLUEPRINT_H
#define TARRY_FRONTEND_FORMATS_SAVED_BLUEPRINT_H

#include "frontend/formats/document.h"
#include "frontend/formats/saved/naming.h"
#include "frontend/jit/function.h"

#include <tarry/export.h>

enum {
    BLUEPRINT_MAX_STEPS = 200000,
    BLUEPRINT_MAX_TENSORS = 65536, /* of each role */
    BLUEPRINT_MAX_AXES = 64,
    BLUEPRINT_MAX_AXIS_USES = 4096,
    BLUEPRINT_MAX_NAME = 1024,
    BLUEPRINT_MAX_READS = 1024,
    BLUEPRINT_MAX_GUARDS = 16384,
    BLUEPRINT_MAX_SIZES = 131072,
    ROLE_COUNT = TY_ROLE_CAPTURED + 1
};

typedef struct blueprint_tensor {
    ty_tensor_info info;
    int8_t axes[TY_MAX_RANK]; /* of an input: the dynamic axis that each extent is, or -1 */
    const json_t *value;      /* of an output, or of what is written: the step that gives it */
    ty_tensor *tensor;        /* of a captured one; retained */
} blueprint_tensor;

/* Names point into the graph. */
typedef struct blueprint {
    json_t *graph;
    arena arena;
    size_t axis_count;
    const char *axis_names[BLUEPRINT_MAX_AXES];
    int64_t axis_bounds[BLUEPRINT_MAX_AXES];
    size_t counts[ROLE_COUNT];
    blueprint_tensor *tensors[ROLE_COUNT];
    bool described; /* the outputs have their dtypes and shapes */
} blueprint;

/* The leaves of the graph are its inputs and then its captured tensors. */
static inline size_t blueprint_leaf_count(const blueprint *b) {
    return b->counts[TY_ROLE_INPUT] + b->counts[TY_ROLE_CAPTURED];
}
blueprint_tensor *blueprint_leaf(const blueprint *b, size_t number);

/* Takes over the graph, and reads all of it but the steps. The captured tensors are still to be set. NULL on failure.
 */
blueprint *blueprint_new(json_t *root);
void blueprint_free(blueprint *b);
/* Fills in the dtypes and shapes of the outputs, from the nodes that were built for them. */
bool blueprint_describe_outputs(blueprint *b, node *const *outputs);

/* The trace that f used last. NULL on failure. */
blueprint *blueprint_encode(ty_function *f, const naming_options *names);

/* Builds the steps in the current trace on a handle for each leaf, and makes their writes. When `verifying`, the
 * conditions that calls check are also tried with every dynamic axis at its bound. */
ty_status blueprint_build(const blueprint *from, ty_tensor *const *leaves, ty_tensor **out, bool verifying);

/* The blueprint that a loaded function owns; NULL for any other. */
blueprint *blueprint_of_loaded(const ty_function *f);
/* That, or else a new one of the function's last trace, or NULL; and the end of using either. */
blueprint *blueprint_acquire(ty_function *f, const naming_options *names);
void blueprint_release(const ty_function *f, blueprint *b);

#endif
