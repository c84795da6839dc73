#include "frontend/ops/transform_call.h"

#include "frontend/tensor/handle.h"
#include "frontend/tensor/scope.h"

#include <tarry/tensor.h>

enum { MAX_TENSORS = 1 << 20 };

bool transform_check_list(const void *list, size_t count, const char *what) {
    if (count && !list) return error_false(TY_ERROR_ARGUMENT, "the list of %s is NULL", what);
    return count <= MAX_TENSORS ||
           error_false(TY_ERROR_ARGUMENT, "%zu %s exceed the limit of %d", count, what, MAX_TENSORS);
}

typedef struct watched_body {
    ty_body body;
    void *user;
    size_t inputs;
} watched_body;

/* A write to an input would not reach the caller's tensor. */
static ty_status run_watched(ty_tensor *const *in, ty_tensor **out, void *user) {
    const watched_body *w = user;
    node **before = (node **)memory_zeroed(w->inputs + 1, sizeof(node *));
    if (!before) return error_status();
    for (size_t i = 0; i < w->inputs; i++) before[i] = node_retain(in[i]->cell->node);
    ty_status status = w->body(in, out, w->user);
    for (size_t i = 0; i < w->inputs; i++) {
        if (status == TY_OK && in[i]->cell->node != before[i])
            status = error_set(TY_ERROR_STATE, "the body wrote to its input %zu; write to a clone, and return that", i);
        node_release(before[i]);
    }
    memory_free((void *)before);
    return status;
}

bool transform_call(transform_frame *f, ty_body body, void *user, node *const *values, size_t value_count,
                    node **results, size_t *count) {
    if (!body) return error_false(TY_ERROR_ARGUMENT, "the body is NULL");
    watched_body w = {body, user, value_count};
    bool ok = transform_begin(f) && control_call_on(run_watched, &w, values, value_count, results, count);
    transform_end(f);
    for (size_t i = 0; ok && i < *count; i++) {
        results[i] = control_as_tensor(results[i], value_count ? values[0]->backend : TY_BACKEND_ANY);
        ok = results[i] != NULL;
    }
    return ok;
}

ty_status transform_results(call *c, node *const *results, const result_list *lists, size_t list_count) {
    size_t total = 0;
    for (size_t i = 0; i < list_count; i++) total += lists[i].count;
    ty_tensor **made = results ? (ty_tensor **)memory_zeroed(total + 1, sizeof(ty_tensor *)) : NULL;
    ty_status status = made ? call_results(c, results, made, total) : call_fail_all(c, NULL, 0);
    ty_tensor *failure = status == TY_OK ? NULL : scope_error();
    for (size_t i = 0, next = 0; i < list_count; i++)
        for (size_t k = 0; lists[i].out && k < lists[i].capacity; k++)
            lists[i].out[k] = status == TY_OK && k < lists[i].count ? made[next++] : failure;
    memory_free((void *)made);
    return status;
}
