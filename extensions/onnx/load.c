/* Making a function of a model: its body is the walk of run.c, and its signature is the main graph's. */
#include "model.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tarry/onnx.h>

#define MAX_EXTENT ((int64_t)1 << 40)

static void free_model(void *user) {
    onnx_model *m = user;
    ty_module_free(m->module);
    onnx_arena_free(&m->arena);
    free(m);
}

static bool check_axes(const char *const *names, const int64_t *values, size_t count, int64_t least, const char *what) {
    for (size_t i = 0; i < count; i++) {
        if (!names || !values || !names[i]) return onnx_refuse(TY_ERROR_ARGUMENT, "an axis or its %s is NULL", what);
        if (values[i] < least || values[i] > MAX_EXTENT)
            return onnx_refuse(TY_ERROR_ARGUMENT,
                               "the %s of the axis %s is %" PRId64 ", but must be from %" PRId64 " to 2^40", what,
                               onnx_quote(names[i]).text, values[i], least);
    }
    return true;
}

static bool check_options(const ty_onnx_options *o) {
    if (o->version == 0)
        return onnx_refuse(TY_ERROR_ARGUMENT, "the options have version 0: start from ty_onnx_defaults()");
    if (o->version > 1)
        return onnx_refuse(TY_ERROR_ARGUMENT, "the options have version %u, but this library knows only 1", o->version);
    if (o->max_computed_extent < 1 || o->max_computed_extent >= MAX_EXTENT / 4)
        return onnx_refuse(TY_ERROR_ARGUMENT, "max_computed_extent is %" PRId64 ", but must be from 1 to below 2^38",
                           o->max_computed_extent);
    if (ty_is_tracing()) return onnx_refuse(TY_ERROR_STATE, "a model cannot be loaded while a function is traced");
    return check_axes(o->fixed_axes, o->extents, o->fixed_count, 0, "extent") &&
           check_axes(o->bounded_axes, o->bounds, o->bounded_count, 1, "bound");
}

/* Names the inputs' dynamic axes that the file leaves unnamed. */
static bool name_axes(onnx_model *m) {
    enum { MAX_DYNAMIC_AXES = 4096 };
    size_t count = 0;
    for (size_t i = 0; i < m->main.graph.input_count; i++) {
        const onnx_port *p = &m->main.graph.inputs[i];
        if (!p->name.text[0] || !p->has_dtype)
            return onnx_refuse(TY_ERROR_FORMAT, "input %zu has no %s", i, p->name.text[0] ? "type" : "name");
        for (int axis = 0; axis < p->rank; axis++) {
            if (p->extents[axis] > MAX_EXTENT)
                return onnx_refuse(TY_ERROR_FORMAT, "the input %s has the extent %" PRId64 ", but the limit is 2^40",
                                   onnx_quote(p->name.text).text, p->extents[axis]);
            if (p->extents[axis] < 0 && ++count > MAX_DYNAMIC_AXES)
                return onnx_refuse(TY_ERROR_FORMAT, "its inputs have more than %d dynamic extents", MAX_DYNAMIC_AXES);
            if (p->extents[axis] >= 0 || p->axes[axis]) continue;
            size_t bytes = strlen(p->name.text) + sizeof ".15";
            char *name = ONNX_NEW(&m->arena, char, bytes);
            if (!name) return false;
            snprintf(name, bytes, "%s.%d", p->name.text, axis);
            p->axes[axis] = name;
        }
    }
    return true;
}

static bool has_axis(const onnx_graph *g, const char *name) {
    for (size_t i = 0; i < g->input_count; i++)
        for (int axis = 0; axis < g->inputs[i].rank; axis++)
            if (g->inputs[i].axes[axis] && strcmp(g->inputs[i].axes[axis], name) == 0) return true;
    return false;
}

static bool check_axes_exist(const onnx_graph *g, const char *const *names, size_t count) {
    while (count > 0 && has_axis(g, names[count - 1])) count--;
    if (count == 0) return true;
    char known[ONNX_MESSAGE_BYTES / 4] = "";
    for (size_t i = 0; i < g->input_count; i++) {
        for (int axis = 0; axis < g->inputs[i].rank; axis++) {
            const char *name = g->inputs[i].axes[axis];
            size_t used = strlen(known);
            if (name && !strstr(known, onnx_quote(name).text))
                snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", onnx_quote(name).text);
        }
    }
    return onnx_refuse(TY_ERROR_ARGUMENT, "its inputs have no dynamic axis %s; they have %s",
                       onnx_quote(names[count - 1]).text, known[0] ? known : "none");
}

static int64_t value_for(const char *axis, const char *const *names, const int64_t *values, size_t count,
                         int64_t otherwise) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(names[i], axis) == 0) otherwise = values[i];
    return otherwise;
}

static bool declare_ports(ty_function *f, ty_role role, const onnx_port *ports, size_t count,
                          const ty_onnx_options *o) {
    for (size_t i = 0; i < count; i++) {
        const onnx_port *p = &ports[i];
        ty_tensor_info info = {
            .name = p->name.text, .dtype = p->has_dtype ? p->dtype : TY_F32, .shape = {p->rank, {0}}};
        for (int axis = 0; axis < p->rank; axis++) {
            const char *name = p->axes[axis] ? p->axes[axis] : "?";
            info.shape.at[axis] = value_for(name, o->fixed_axes, o->extents, o->fixed_count, p->extents[axis]);
            if (info.shape.at[axis] >= 0) continue;
            info.shape.at[axis] = value_for(name, o->bounded_axes, o->bounds, o->bounded_count, TY_UNBOUNDED);
            info.dynamic[axis] = name;
        }
        if (ty_function_declare(f, role, i, &info) != TY_OK) return false;
    }
    return true;
}

/* Takes over the model if it succeeds. */
static ty_function *make_function(onnx_model *m, const ty_onnx_options *o) {
    const onnx_graph *g = &m->main.graph;
    if (!name_axes(m) || !check_axes_exist(g, o->fixed_axes, o->fixed_count) ||
        !check_axes_exist(g, o->bounded_axes, o->bounded_count))
        return NULL;
    ty_function *f = ty_compile(onnx_run_model, m, g->input_count, g->output_count, NULL);
    if (f && declare_ports(f, TY_ROLE_INPUT, g->inputs, g->input_count, o) &&
        declare_ports(f, TY_ROLE_OUTPUT, g->outputs, g->output_count, o) &&
        ty_function_set_module(f, m->module) == TY_OK && ty_function_set_release(f, free_model) == TY_OK)
        return f;
    ty_function_free(f);
    return NULL;
}

static ty_function *load(const char *path, const ty_mapping *file, const ty_onnx_options *o) {
    onnx_model *m = calloc(1, sizeof *m);
    if (!m) {
        onnx_refuse(TY_ERROR_MEMORY, "out of memory");
        return NULL;
    }
    m->max_computed_extent = o->max_computed_extent;
    ty_scope scope = ty_scope_open();
    bool ok = onnx_read(m, path, file, o->copy) && onnx_link(m) && onnx_gather_weights(m);
    ty_function *f = ok ? make_function(m, o) : NULL;
    ty_scope_close(scope);
    if (!f) free_model(m);
    return f;
}

ty_function *ty_onnx_load(const char *path, const ty_onnx_options *options) {
    ty_onnx_options chosen = options ? *options : ty_onnx_defaults();
    ty_mapping *file = check_options(&chosen) ? ty_mapping_open(path) : NULL;
    ty_function *f = file ? load(path, file, &chosen) : NULL;
    if (file && !f) onnx_blame("%s", path);
    if (!f) onnx_blame("onnx_load");
    ty_mapping_free(file);
    return f;
}
