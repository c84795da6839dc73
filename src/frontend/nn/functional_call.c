/* Running a module on other tensors than its own, which take their places in its slots for a while. */
#include "frontend/nn/module.h"
#include "frontend/ops/transform_call.h"
#include "frontend/tensor/handle.h"

#include <tarry/tensor.h>

typedef struct swap {
    ty_module *module;
    size_t slot;
    ty_tensor *own;
} swap;

/* It holds a reference to the module of each swap. */
typedef struct substitution {
    table values; /* from the identity of one of the module's tensors to a position among the values */
    LIST(swap) swaps;
} substitution;

static bool find_tensors(substitution *s, call *c, ty_module *m, const char *const *paths, ty_tensor *const *values,
                         size_t count) {
    for (size_t i = 0; i < count; i++) {
        ty_tensor *own = ty_module_tensor(m, paths[i]);
        if (!call_accept(c, own) || !call_accept(c, values[i])) return false;
        const void *identity = module_identity(own);
        const int64_t *first = table_insert(&s->values, (const void *)&identity, sizeof identity, (int64_t)i);
        if (!first) return false;
        if (values[*first] != values[i])
            return error_false(TY_ERROR_ARGUMENT, "paths %zu and %zu name one tensor, but give it different values",
                               (size_t)*first, i);
    }
    return true;
}

static bool swap_in(substitution *s, ty_module *root, ty_tensor *const *values) {
    LIST(ty_module *) modules = {0};
    table seen = {0};
    bool ok = LIST_PUSH(&modules, root);
    for (size_t i = 0; ok && i < modules.count; i++) {
        ty_module *m = modules.at[i];
        for (module_slot *slot = m->slots.at; ok && slot < m->slots.at + m->slots.count; slot++) {
            if (slot->child && !table_find(&seen, (const void *)&slot->child, sizeof(ty_module *)))
                ok = table_insert(&seen, (const void *)&slot->child, sizeof(ty_module *), 0) &&
                     LIST_PUSH(&modules, slot->child);
            const void *identity = module_identity(slot->tensor);
            const int64_t *value = identity ? table_find(&s->values, (const void *)&identity, sizeof identity) : NULL;
            if (!value) continue;
            ok = LIST_PUSH(&s->swaps, (swap){m, (size_t)(slot - m->slots.at), slot->tensor});
            if (!ok) break;
            ty_module_retain(m);
            slot->tensor = handle_hold(values[*value]);
        }
    }
    LIST_FREE(&modules);
    table_free(&seen);
    return ok;
}

/* The body may have removed entries, against the rules. */
static void swap_back(substitution *s) {
    for (const swap *w = s->swaps.at; w < s->swaps.at + s->swaps.count; w++) {
        module_slot *slot = w->slot < w->module->slots.count ? &w->module->slots.at[w->slot] : NULL;
        bool remains = slot && slot->tensor;
        handle_let_go(remains ? slot->tensor : w->own);
        if (remains) slot->tensor = w->own;
        ty_module_free(w->module);
    }
    LIST_FREE(&s->swaps);
    table_free(&s->values);
}

ty_status ty_functional_call(ty_module *m, const char *const *paths, ty_tensor *const *values, size_t count,
                             ty_body body, void *user, ty_tensor *const *in, ty_tensor **out, size_t outputs) {
    call c = call_begin("functional_call");
    if (!transform_check_list((const void *)out, outputs, "outputs")) return call_fail_all(&c, NULL, 0);
    result_list list = {out, outputs, outputs};
    substitution s = {0};
    bool ok = call_has_module(m, "module") && (body || error_false(TY_ERROR_ARGUMENT, "the body is NULL")) &&
              transform_check_list((const void *)paths, count, "paths") &&
              transform_check_list((const void *)values, count, "values");
    node **results = ok ? (node **)memory_zeroed(outputs + 1, sizeof(node *)) : NULL;
    ok = results && find_tensors(&s, &c, m, paths, values, count) && swap_in(&s, m, values) &&
         control_call(body, user, in, results, &list.count);
    swap_back(&s);
    ty_status status = transform_results(&c, ok ? results : NULL, &list, 1);
    memory_free((void *)results);
    return status;
}
