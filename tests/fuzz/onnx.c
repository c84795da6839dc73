/* A model that loads is also traced, described and run, if its inputs are small. */
#include "fuzz.h"

#include <string.h>
#include <tarry/onnx.h>

enum { MOST_ELEMENTS = 2000, MOST_TENSORS = 16, MOST_BYTES = 1 << 20 };

static bool make_inputs(const ty_function *f, int64_t extent, ty_tensor **in) {
    for (size_t i = 0; i < ty_function_count(f, TY_ROLE_INPUT); i++) {
        const ty_tensor_info *info = ty_function_info(f, TY_ROLE_INPUT, i);
        ty_dims shape = info->shape.rank < 0 ? TY_DIMS(extent) : info->shape;
        double elements = 1;
        for (int axis = 0; axis < info->shape.rank; axis++) {
            if (info->dynamic[axis]) shape.at[axis] = extent;
            elements *= (double)shape.at[axis] + 1;
        }
        if (elements > MOST_ELEMENTS) return false;
        in[i] = ty_ones(shape, info->dtype);
    }
    return true;
}

/* A small file can describe any amount of work, so only a plan that moves little is run. */
static bool is_light(ty_function *f) {
    static char text[1 << 16];
    size_t length;
    ty_status status = ty_function_inspect(f, TY_INSPECT_TEXT, text, sizeof text, &length);
    fuzz_require(status != TY_ERROR_INTERNAL);
    for (const char *c = text; status == TY_OK && *c; c++)
        if (strspn(c, "0123456789") > 3) return false;
    return status == TY_OK && length < sizeof text;
}

static void use(ty_function *f, int64_t extent) {
    size_t inputs = ty_function_count(f, TY_ROLE_INPUT), outputs = ty_function_count(f, TY_ROLE_OUTPUT);
    ty_tensor *in[MOST_TENSORS], *out[MOST_TENSORS];
    if (inputs > MOST_TENSORS || outputs > MOST_TENSORS || !make_inputs(f, extent, in)) return;
    ty_status status = ty_function_trace(f, in, inputs);
    if (status == TY_OK && is_light(f)) status = ty_call(f, in, inputs, out, outputs);
    fuzz_require(status != TY_ERROR_INTERNAL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_require(ty_set_memory_limit(MOST_BYTES) == TY_OK);
    ty_onnx_options options = ty_onnx_defaults();
    options.max_computed_extent = 16;
    ty_function *f = ty_onnx_load(fuzz_file(data, size), &options);
    /* External data is looked for beside the file, where there is none. */
    fuzz_require(f || ty_last_status() == TY_ERROR_FORMAT || strstr(ty_last_error(), "external data"));
    ty_scope scope = ty_scope_open();
    if (f) use(f, (int64_t)(size % 3 + 1));
    ty_scope_close(scope);
    ty_function_free(f);
    return 0;
}
