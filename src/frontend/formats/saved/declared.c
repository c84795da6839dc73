/* Saving a function whose inputs are declared. It needs no call first, since zeros of those types serve to trace it. */
#include "frontend/formats/saved/saved_graph.h"

#include "runtime/device.h"

#include <tarry/creation.h>
#include <tarry/tensor.h>

/* NULL unless all of that role are declared. */
static const char **declared_names(arena *a, const ty_function *f, ty_role role, size_t count) {
    const char **names = count ? ARENA_NEW(a, const char *, count) : NULL;
    for (size_t i = 0; names && i < count; i++) {
        const ty_tensor_info *info = declaration_of(&f->declared, role, i);
        if (!info) return NULL;
        names[i] = info->name;
    }
    return names;
}

static bool needs_own_trace(const ty_function *f, const compiled_trace *last) {
    for (size_t i = 0; i < f->spec.input_count; i++) {
        const ty_tensor_info *info = declaration_of(&f->declared, TY_ROLE_INPUT, i);
        if (!info || info->shape.rank < 0) return false;
    }
    for (size_t i = 0; i < f->spec.dynamic_axes.count; i++)
        if (f->spec.dynamic_axes.at[i].max == TY_UNBOUNDED) return last != NULL;
    return !last && (f->spec.input_count > 0 || f->declared.module);
}

/* An axis with no bound takes its extent in the latest call. The inputs are like that call's, or else at the bounds. */
static bool trace_like(ty_function *bounded, const ty_function *f, const compiled_trace *last, arena *a) {
    size_t count = f->spec.input_count;
    ty_dims *shapes = ARENA_NEW(a, ty_dims, count);
    ty_tensor **in = ARENA_NEW(a, ty_tensor *, count);
    if (a->failed) return false;
    for (size_t i = 0; i < count; i++) shapes[i] = declaration_of(&f->declared, TY_ROLE_INPUT, i)->shape;
    for (size_t i = 0; i < f->spec.dynamic_axes.count; i++) {
        const dynamic_axis *d = &f->spec.dynamic_axes.at[i];
        int64_t extent = last ? last->last_extents[d->slot] : d->max;
        int64_t bound = d->max != TY_UNBOUNDED ? d->max : extent > 0 ? extent : 1;
        if (ty_function_dynamic(bounded, d->input, d->axis, d->name, bound) != TY_OK) return false;
        if (d->axis >= 0) shapes[d->input].at[d->axis] = extent;
    }
    for (size_t i = 0; i < count; i++)
        in[i] = ty_zeros(shapes[i], declaration_of(&f->declared, TY_ROLE_INPUT, i)->dtype);
    for (size_t i = 0; last && i < last->trace.fixed_inputs.count; i++) {
        const fixed_input *fixed = &last->trace.fixed_inputs.at[i];
        in[fixed->input] = ty_from_data(fixed->data, fixed->bytes, shapes[fixed->input], ty_dtype_of(in[fixed->input]));
    }
    for (size_t i = 0; i < count; i++)
        if (ty_check(in[i]) != TY_OK) return false;
    compiled_trace *made = function_prepare(bounded, in);
    bool guessed = made && !last && made->trace.fixed_inputs.count > 0;
    if (guessed)
        error_set(
            TY_ERROR_STATE, "the values of the input \"%s\" decide what the function does, so call it first",
            text_plain(declaration_of(&f->declared, TY_ROLE_INPUT, (size_t)made->trace.fixed_inputs.at[0].input)->name)
                .text);
    compiled_trace_release(made);
    return made && !guessed;
}

static ty_backend backend_of_weights(const ty_function *f) {
    const declaration *d = &f->declared;
    return d->weights.count ? ty_backend_of(ty_module_tensor(d->module, d->weights.at[0].name)) : TY_BACKEND_ANY;
}

static saved_graph *encode_own_trace(const ty_function *f, const compiled_trace *last, const naming_options *names,
                                     arena *a) {
    ty_function *bounded = ty_compile(f->spec.body, f->spec.user, f->spec.input_count, f->spec.output_count, NULL);
    ty_scope scope = ty_scope_open();
    ty_backend outer = device_prefer(last ? last->backend : backend_of_weights(f));
    saved_graph *b = bounded && trace_like(bounded, f, last, a) ? saved_graph_encode(bounded, names) : NULL;
    device_prefer(outer);
    ty_scope_close(scope);
    ty_function_free(bounded);
    return b;
}

saved_graph *saved_graph_encode_declared(ty_function *f, const naming_options *given) {
    arena a = {0};
    naming_options names = *given;
    if (!names.module) names.module = f->declared.module;
    if (!names.inputs && !names.input_count &&
        (names.inputs = declared_names(&a, f, TY_ROLE_INPUT, f->spec.input_count)))
        names.input_count = f->spec.input_count;
    if (!names.outputs && !names.output_count &&
        (names.outputs = declared_names(&a, f, TY_ROLE_OUTPUT, f->spec.output_count)))
        names.output_count = f->spec.output_count;
    compiled_trace *last = function_last_trace(f);
    saved_graph *b = a.failed                   ? NULL
                     : needs_own_trace(f, last) ? encode_own_trace(f, last, &names, &a)
                                                : saved_graph_encode(f, &names);
    compiled_trace_release(last);
    arena_free(&a);
    return b;
}
