/* The model's module. It has every tensor that is too large to be known, and every weight, under the file's dotted
 * names. Floats among the initializers are parameters, but for running statistics and for lone numbers, such as an
 * epsilon, that no layer takes as a weight. */
#include "model.h"

#include <stdio.h>
#include <string.h>

enum { MAX_PATH_BYTES = 512, MAX_PATH_DEPTH = 24 };

static bool is_among(const char *type, const char *const *types) {
    while (*types && strcmp(*types, type) != 0) types++;
    return *types != NULL;
}

void onnx_note_use(onnx_tensor *t, const onnx_node *n, size_t input) {
    static const char *const layers[] = {"Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu", NULL};
    static const char *const with_settings[] = {"Resize", "Upsample", "OneHot", NULL};
    t->is_weight |= is_among(n->type, layers) || strstr(n->type, "Normalization");
    t->is_statistic |= strcmp(n->type, "BatchNormalization") == 0 && input >= 3;
    t->is_setting |= is_among(n->type, with_settings) && input >= 1;
}

static bool is_trainable(const onnx_tensor *t) {
    if (!t->is_initializer || !onnx_is_float(t->dtype) || t->is_setting) return false;
    bool is_lone = true;
    for (int axis = 0; axis < t->shape.rank; axis++) is_lone &= t->shape.at[axis] <= 1;
    return !is_lone || t->is_weight || strstr(t->name, "bias") || strstr(t->name, "weight");
}

static bool is_dotted_path(const char *name) {
    size_t length = strlen(name), dots = 0;
    for (size_t i = 0; i < length; i++) dots += name[i] == '.';
    return length > 0 && length <= MAX_PATH_BYTES && dots < MAX_PATH_DEPTH && name[0] != '.' &&
           name[length - 1] != '.' && !strstr(name, "..");
}

/* The module that is to hold the tensor, and in `leaf` its name there; or NULL if some tensor is in the way. */
static ty_module *holder_of(ty_module *m, char *path, const char **leaf) {
    for (char *dot; m && (dot = strchr(path, '.')); path = dot + 1) {
        *dot = '\0';
        m = ty_module_has(m, path) ? ty_module_child(m, path) : ty_module_adopt(m, path, ty_module_new());
    }
    *leaf = path;
    return m && !ty_module_has(m, path) ? m : NULL;
}

/* For a name that is no path, or is taken: its dots become underscores, and a number makes it new. */
static void flatten_name(const ty_module *m, const char *name, size_t *number, char *flat, size_t capacity) {
    size_t length = strnlen(name, MAX_PATH_BYTES);
    while (length > 0 && ((unsigned char)name[length] & 0xc0) == 0x80) length--; /* to the start of a character */
    do {
        snprintf(flat, capacity, "%.*s_%zu", (int)length, name, ++*number);
        for (char *dot = flat; (dot = strchr(dot, '.'));) *dot = '_';
    } while (ty_module_has(m, flat));
}

static bool add_tensor(onnx_model *m, onnx_tensor *t, size_t *renamed) {
    char path[MAX_PATH_BYTES + 32];
    const char *leaf = path;
    snprintf(path, sizeof path, "%s", t->name);
    ty_module *holder = is_dotted_path(t->name) ? holder_of(m->module, path, &leaf) : NULL;
    t->path = t->name;
    if (!holder) {
        flatten_name(m->module, t->name, renamed, path, sizeof path);
        char *kept = ONNX_NEW(&m->arena, char, strlen(path) + 1);
        if (!kept) return false;
        holder = m->module;
        leaf = t->path = memcpy(kept, path, strlen(path) + 1);
    }
    ty_tensor *value = t->tensor ? t->tensor : onnx_tensor_from_elements(t->elements, t->shape, t->dtype);
    t->tensor = NULL;
    if (ty_eval(&value, 1) != TY_OK) return false;
    bool is_parameter = is_trainable(t) && !t->is_statistic;
    return (is_parameter ? ty_module_register_parameter : ty_module_register_buffer)(holder, leaf, value) == TY_OK;
}

bool onnx_gather_weights(onnx_model *m) {
    size_t renamed = 0;
    m->module = ty_module_new();
    if (!m->module) return false;
    for (onnx_tensor *t = m->tensors; t; t = t->next)
        if ((t->tensor || is_trainable(t)) && !add_tensor(m, t, &renamed)) return false;
    return true;
}
