/* What a loaded function tells of its inputs, its outputs and the tensors that it captures. */
#include "frontend/formats/file.h"
#include "frontend/formats/saved/saved_graph.h"

#include <string.h>
#include <tarry/tensor.h>

enum { MAX_NAME_DEPTH = 32 };

static const saved_graph *loaded(const ty_function *f) {
    if (saved_graph_of_loaded(f)) return saved_graph_of_loaded(f);
    return error_null(TY_ERROR_ARGUMENT,
                      f ? "only a function from ty_function_load, or a declared one, has a fixed signature"
                        : "the function is NULL");
}

size_t ty_function_count(const ty_function *f, ty_role role) {
    if (!f) return 0;
    if (role == TY_ROLE_INPUT) return f->spec.input_count;
    if (role == TY_ROLE_OUTPUT) return f->spec.output_count;
    if (role == TY_ROLE_CAPTURED && f->declared.module) return f->declared.weights.count;
    return role == TY_ROLE_CAPTURED && saved_graph_of_loaded(f) ? saved_graph_of_loaded(f)->counts[role] : 0;
}

static const ty_tensor_info *declared_info(const ty_function *f, ty_role role, size_t index) {
    if (index >= ty_function_count(f, role) || saved_graph_of_loaded(f)) return NULL;
    return role == TY_ROLE_CAPTURED ? &f->declared.weights.at[index] : declaration_of(&f->declared, role, index);
}

const ty_tensor_info *ty_function_info(const ty_function *f, ty_role role, size_t index) {
    if (declared_info(f, role, index)) return declared_info(f, role, index);
    call c = call_begin("function_info");
    const saved_graph *b = loaded(f);
    if ((b || (f && f->declared.module)) && index >= ty_function_count(f, role))
        b = error_null(TY_ERROR_INDEX, "index %zu is out of range: the function has %zu tensors of role %d", index,
                       ty_function_count(f, role), (int)role);
    call_end(&c, b ? TY_OK : error_status());
    return b ? &b->tensors[role][index].info : NULL;
}

static ty_tensor *captured_by_name(const saved_graph *b, const char *name) {
    if (!name) return error_null(TY_ERROR_ARGUMENT, "the name is NULL");
    for (size_t i = 0; i < b->counts[TY_ROLE_CAPTURED]; i++) {
        const saved_graph_tensor *t = &b->tensors[TY_ROLE_CAPTURED][i];
        if (strcmp(t->info.name, name) == 0) return handle_copy(t->tensor);
    }
    return error_null(TY_ERROR_ARGUMENT, "the function captures no tensor named %s", file_quote(name).text);
}

ty_tensor *ty_function_tensor(const ty_function *f, const char *name) {
    if (f && f->declared.module) return ty_module_tensor(f->declared.module, name);
    call c = call_begin("function_tensor");
    const saved_graph *b = loaded(f);
    return call_handle(&c, b ? captured_by_name(b, name) : NULL);
}

static bool register_at_path(ty_module *m, const saved_graph_tensor *t) {
    char path[SAVED_GRAPH_MAX_NAME + 1];
    snprintf(path, sizeof path, "%s", t->info.name);
    char *part = path;
    for (int depth = 0; m && strchr(part, '.'); depth++) {
        if (depth == MAX_NAME_DEPTH) return error_false(TY_ERROR_FORMAT, "it has more than %d dots", MAX_NAME_DEPTH);
        *strchr(part, '.') = '\0';
        m = ty_module_has(m, part) ? ty_module_child(m, part) : ty_module_adopt(m, part, ty_module_new());
        part += strlen(part) + 1;
    }
    ty_tensor *own = m ? handle_copy(t->tensor) : NULL;
    bool registered = own && ty_module_register_buffer(m, part, own) == TY_OK;
    ty_release(own);
    return registered;
}

ty_module *ty_function_module(const ty_function *f) {
    if (f && f->declared.module) return ty_module_retain(f->declared.module);
    call c = call_begin("function_module");
    const saved_graph *b = loaded(f);
    ty_module *m = b ? ty_module_new() : NULL;
    for (size_t i = 0; m && i < b->counts[TY_ROLE_CAPTURED]; i++) {
        const saved_graph_tensor *t = &b->tensors[TY_ROLE_CAPTURED][i];
        if (register_at_path(m, t)) continue;
        file_blame(file_quote(t->info.name).text);
        ty_module_free(m);
        m = NULL;
    }
    call_end(&c, m ? TY_OK : error_status());
    return m;
}
