/* ONNX models as functions: cc run.c $(pkg-config --cflags --libs tarry-onnx) */
#ifndef TARRY_ONNX_H
#define TARRY_ONNX_H

#include <tarry/export.h>

TY_BEGIN_DECLS

/* An axis goes by its name in the file. One that has none is called "INPUT.N", for axis N of that input. */
typedef struct ty_onnx_options {
    uint32_t version;
    /* Dynamic axes that are to have one extent each. */
    const char *const *fixed_axes;
    const int64_t *extents;
    size_t fixed_count;
    /* Dynamic axes that are to have a bound each, as a saved or exported function's do. */
    const char *const *bounded_axes;
    const int64_t *bounds;
    size_t bounded_count;
    /* The bound of an extent that the model computes from its data, such as the frames of synthesised speech. Memory is
     * set aside for it, and a call that exceeds it fails. */
    int64_t max_computed_extent;
    /* As in ty_safetensors_options. */
    bool copy;
} ty_onnx_options;

/* The file's dynamic axes have no bounds, and its weights lie in its mapping. */
static inline ty_onnx_options ty_onnx_defaults(void) {
    ty_onnx_options options = {1, NULL, NULL, 0, NULL, NULL, 0, 4096, false};
    return options;
}

/* Reads a model and puts its weights on the default backend; or gives NULL. The function has the file's names for its
 * inputs, outputs and axes, and ty_function_module has its weights, which are frozen. Gradients pass through it. */
TY_API ty_function *ty_onnx_load(const char *path, const ty_onnx_options *options);

/* The name of each supported operator, such as "Conv" or "com.microsoft.Gelu", and NULL past the last. `since`, if
 * given, receives the oldest opset in which it is supported. */
TY_API const char *ty_onnx_operator(size_t index, int *since);

TY_END_DECLS

#endif
