/* The FILE of a subcommand, which is a saved function or an ONNX model, and the inputs that go with it. */
#include "tool.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

/* An ONNX file begins with its version, as field 1. A safetensors file has its JSON after 8 bytes. */
bool is_onnx(const char *path) {
    const char *extension = strrchr(path, '.');
    if (extension && strcasecmp(extension, ".onnx") == 0) return true;
    size_t size = 0;
    ty_mapping *file = ty_mapping_open(path);
    const char *bytes = file ? ty_mapping_data(file, &size) : NULL;
    bool found = size > 8 && bytes[0] == 0x08 && bytes[8] != '{';
    ty_mapping_free(file);
    return found;
}

static ty_status replace_weights(ty_function *f, const char *path) {
    ty_module_load_options settings = ty_module_load_defaults();
    settings.allow_missing = true;
    ty_module *weights = ty_function_module(f);
    ty_status status = weights ? ty_module_load(weights, path, &settings) : ty_last_status();
    ty_module_free(weights);
    return status;
}

ty_function *load_onnx(const options *o, const axis_list *bounded) {
    ty_onnx_options settings = ty_onnx_defaults();
    settings.fixed_axes = o->fixed.names;
    settings.extents = o->fixed.values;
    settings.fixed_count = o->fixed.count;
    settings.bounded_axes = bounded->names;
    settings.bounds = bounded->values;
    settings.bounded_count = bounded->count;
    if (o->max_computed) settings.max_computed_extent = o->max_computed;
    ty_function *f = ty_onnx_load(o->operands[0], &settings);
    if (!f || !o->weights || replace_weights(f, o->weights) == TY_OK) return f;
    ty_function_free(f);
    return NULL;
}

ty_function *load_operand(const options *o) {
    if (is_onnx(o->operands[0])) return load_onnx(o, &o->bounded);
    ty_load_options settings = ty_load_defaults();
    settings.weights = o->weights;
    ty_function *f = ty_function_load(o->operands[0], &settings);
    if (!f || !(o->fixed.count || o->bounded.count || o->max_computed)) return f;
    ty_function_free(f);
    ty_set_error(TY_ERROR_ARGUMENT,
                 "--fix, --bound and --max-computed are for ONNX models; a saved function's axes are settled");
    return NULL;
}

/* NumPy has no bf16, so that is read from any floats. */
ty_status read_inputs(const options *o, ty_function *f, ty_tensor **in) {
    for (size_t i = 0; i < ty_function_count(f, TY_ROLE_INPUT); i++) {
        in[i] = ty_npy_load(o->operands[1 + i]);
        bool narrows = ty_function_info(f, TY_ROLE_INPUT, i)->dtype == TY_BF16;
        ty_dtype dtype = ty_dtype_of(in[i]);
        if (narrows && (dtype == TY_F16 || dtype == TY_F32 || dtype == TY_F64)) in[i] = ty_cast(in[i], TY_BF16);
        if (ty_check(in[i]) != TY_OK) return ty_last_status();
    }
    return TY_OK;
}

void print_name(FILE *stream, const char *name) {
    for (; *name; name++) fputc(isprint((unsigned char)*name) ? *name : '?', stream);
}

void print_heading(FILE *stream, const ty_tensor_info *info) {
    print_name(stream, info->name);
    fprintf(stream, ": %s %s", ty_dtype_name(info->dtype), info->shape.rank < 0 ? "(..." : "(");
    for (int i = 0; i < info->shape.rank; i++) {
        if (i) fputs(", ", stream);
        if (info->dynamic[i])
            print_name(stream, info->dynamic[i]);
        else
            fprintf(stream, "%" PRId64, info->shape.at[i]);
    }
    fputs(")\n", stream);
}

void print_signature(FILE *stream, const ty_function *f, ty_role role) {
    for (size_t i = 0; i < ty_function_count(f, role); i++) {
        fputs("  ", stream);
        print_heading(stream, ty_function_info(f, role, i));
    }
}

int refuse_inputs(const options *o, const ty_function *f) {
    failure("expected %zu .npy files, one for each input, but got %zu", ty_function_count(f, TY_ROLE_INPUT),
            o->operand_count - 1);
    print_signature(stderr, f, TY_ROLE_INPUT);
    return EXIT_USAGE;
}
