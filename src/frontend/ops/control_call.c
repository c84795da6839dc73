#include "frontend/ops/control_call.h"

#include "base/memory.h"
#include "frontend/tensor/scope.h"
#include "runtime/device.h"

#include <tarry/tensor.h>

static bool read_outputs(ty_tensor *const *out, node **results, size_t *count) {
    call reader = {.name = "call"};
    while (*count > 0 && !out[*count - 1]) --*count;
    for (size_t i = 0; i < *count; i++) {
        if (!out[i]) return error_false(TY_ERROR_ARGUMENT, "the body left output %zu NULL", i);
        results[i] = call_input(&reader, out[i]);
        if (!results[i]) return false;
    }
    return true;
}

/* A body that fails has usually been told why by one of its own calls. */
static bool call_in_scope(ty_body body, void *user, ty_tensor *const *in, node **results, size_t *count) {
    ty_tensor **out = (ty_tensor **)memory_zeroed(*count + 1, sizeof(ty_tensor *));
    if (!out) return false;
    bool grad_mode = node_grad_mode();
    error_current()->status = TY_OK;
    ty_status status = body(in, out, user);
    node_set_grad_mode(grad_mode);
    if (status != TY_OK && error_status() != status) error_set(status, "the body failed, with status %d", (int)status);
    bool ok = status == TY_OK && read_outputs(out, results, count);
    memory_free((void *)out);
    return ok;
}

/* Closing may run a user's release callback, which may overwrite the error. */
static bool close_scope(ty_scope scope, bool ok) {
    if (ok) {
        ty_scope_close(scope);
        return true;
    }
    error failure = *error_current();
    ty_scope_close(scope);
    *error_current() = failure;
    return false;
}

bool control_call(ty_body body, void *user, ty_tensor *const *in, node **results, size_t *count) {
    ty_scope scope = ty_scope_open();
    return close_scope(scope, call_in_scope(body, user, in, results, count));
}

/* As for the result of any call, a new tensor shares neither foreign memory nor a node of the gradient graph. */
static ty_tensor *new_tensor(node *value) {
    bool is_borrowed = value && value->cells > 0 && (value->requires_grad || node_is_foreign(value));
    return scope_adopt(tensor_new_handle(is_borrowed ? node_marker(OP_ALIAS, value) : value));
}

bool control_call_on(ty_body body, void *user, node *const *values, size_t value_count, node **results, size_t *count) {
    ty_tensor **in = (ty_tensor **)memory_zeroed(value_count + 1, sizeof(ty_tensor *));
    ty_scope scope = ty_scope_open();
    bool ok = in != NULL;
    for (size_t i = 0; ok && i < value_count; i++) {
        in[i] = new_tensor(values[i]);
        ok = in[i] != NULL;
    }
    ok = close_scope(scope, ok && call_in_scope(body, user, in, results, count));
    memory_free((void *)in);
    return ok;
}

node *control_as_tensor(node *value, ty_backend which) {
    if (!value || value->backend != TY_BACKEND_ANY) return value;
    if (which == TY_BACKEND_ANY && device_default(&which) != TY_OK) return NULL;
    return node_copy(node_cast(value, value->weak && value->dtype == TY_F64 ? TY_F32 : value->dtype), which);
}

node *control_truth(node *value) {
    if (!value) return NULL;
    ty_dims shape = node_shape(value);
    if (assume_equal(value->count, 1)) return node_cast(node_reshape(value, &TY_SCALAR), TY_BOOL);
    return error_null(TY_ERROR_SHAPE, "the condition has shape %s, but must have one element", shape_name(&shape).text);
}

node *control_ask(const loop *l, node *const *carried) {
    node *answer;
    size_t count = 1;
    if (!control_call_on(l->condition, l->user, carried, l->carried, &answer, &count)) return NULL;
    return count ? control_truth(answer) : error_null(TY_ERROR_ARGUMENT, "the condition left its output NULL");
}

/* A number takes the carried value's dtype, if that is of its own kind or a wider one. */
static node *in_type_of(node *next, const node *present, size_t number) {
    bool takes_dtype = dtype_is_float(present->dtype) || (!dtype_is_float(next->dtype) && present->dtype != TY_BOOL);
    if (next->weak) next = node_cast(next, takes_dtype ? present->dtype : next->dtype);
    next = control_as_tensor(next, present->backend);
    if (!next) return NULL;
    ty_dims shape = node_shape(present), given = node_shape(next);
    if (next->dtype == present->dtype && shape_assume_equal(&shape, &given)) return node_conform(next, &shape);
    return error_null(next->dtype == present->dtype ? TY_ERROR_SHAPE : TY_ERROR_DTYPE,
                      "carried value %zu is %s %s, but the body makes it %s %s", number, dtype_name(present->dtype),
                      shape_name(&shape).text, dtype_name(next->dtype), shape_name(&given).text);
}

bool control_step(loop *l, node *const *values, node **results) {
    size_t count = l->capacity;
    if (!control_call_on(l->step, l->user, values, l->carried + l->scanned, results, &count)) return false;
    if (count < l->carried) return error_false(TY_ERROR_ARGUMENT, "the body left output %zu NULL", count);
    l->stacked = count - l->carried;
    ty_backend which = l->carried + l->scanned ? values[0]->backend : TY_BACKEND_ANY;
    for (size_t i = 0; i < count; i++) {
        results[i] = i < l->carried ? in_type_of(results[i], values[i], i) : control_as_tensor(results[i], which);
        if (!results[i]) return false;
    }
    return true;
}
