/* Clipping gradients. It only rewrites them lazily, so the scaling fuses into the optimiser's step. */
#include <tarry/optim.h>

#include "frontend/nn/argument.h"
#include "frontend/nn/module.h"
#include "lazy/ops/descent.h"
#include "lazy/ops/literal.h"

#include <tarry/autograd.h>
#include <tarry/tensor.h>

/* The gradients that some parameters have. The grad mode is off from gather to overwrite. */
typedef struct gradient_set {
    ty_scope scope;
    tensor_list tensors;
    LIST(node *) values;
} gradient_set;

static bool gather(gradient_set *set, call *c, ty_tensor *const *parameters, size_t count) {
    *set = (gradient_set){.scope = ty_scope_open()};
    ty_set_grad_enabled(false);
    if (count > 0 && !argument_present(parameters, "list of parameters")) return false;
    for (size_t i = 0; i < count; i++) {
        if (!call_accept(c, parameters[i])) return false;
        if (!ty_has_grad(parameters[i])) continue;
        ty_tensor *gradient = ty_grad(parameters[i]);
        /* A call must not refuse a tensor that will be gone before the call ends. */
        node *value = ty_check(gradient) == TY_OK ? call_input(c, gradient) : NULL;
        if (!value || !LIST_PUSH(&set->tensors, gradient) || !LIST_PUSH(&set->values, value)) return false;
    }
    return true;
}

/* Writes the values back if they are all `ready`, and frees the set. */
static bool overwrite(gradient_set *set, bool ready) {
    ready = ready && tensor_write_all(set->tensors.at, set->values.at, set->tensors.count) == TY_OK;
    LIST_FREE(&set->tensors);
    LIST_FREE(&set->values);
    ty_scope_close(set->scope);
    return ready;
}

/* Gives the norm before clipping, or NULL. */
static node *clip_norm(call *c, ty_tensor *const *parameters, size_t count, double max_norm, double norm_type) {
    if (!argument_within(max_norm, 0, INFINITY, "max_norm")) return NULL;
    if (!(norm_type > 0))
        return error_null(TY_ERROR_ARGUMENT, "norm_type is %s, but must be positive", number_name(norm_type).text);
    gradient_set set;
    node *norm =
        gather(&set, c, parameters, count) ? descent_joint_norm(set.values.at, set.values.count, norm_type) : NULL;
    node *factor = descent_clip_factor(norm, max_norm);
    bool ready = factor != NULL;
    for (size_t i = 0; ready && i < set.values.count; i++) {
        set.values.at[i] = descent_scaled(set.values.at[i], factor);
        ready = set.values.at[i] != NULL;
    }
    return overwrite(&set, ready) ? norm : NULL;
}

static ty_status end_with_norm(call *c, node *value, ty_tensor **norm) {
    return norm ? call_results(c, &value, norm, 1) : call_end(c, value ? TY_OK : error_status());
}

ty_status ty_clip_grad_norm_(ty_tensor *const *parameters, size_t count, double max_norm, double norm_type,
                             ty_tensor **norm) {
    call c = call_begin("clip_grad_norm_");
    return end_with_norm(&c, clip_norm(&c, parameters, count, max_norm, norm_type), norm);
}

ty_status ty_module_clip_grad_norm_(ty_module *m, double max_norm, double norm_type, ty_tensor **norm) {
    call c = call_begin("module_clip_grad_norm_");
    tensor_list parameters = {0};
    bool found = module_collect(m, TY_ENTRY_PARAMETER, &parameters) == TY_OK;
    node *value = found ? clip_norm(&c, parameters.at, parameters.count, max_norm, norm_type) : NULL;
    LIST_FREE(&parameters);
    return end_with_norm(&c, value, norm);
}

ty_status ty_clip_grad_value_(ty_tensor *const *parameters, size_t count, double limit) {
    call c = call_begin("clip_grad_value_");
    if (!argument_within(limit, 0, INFINITY, "the limit")) return call_end(&c, error_status());
    gradient_set set;
    bool ready = gather(&set, &c, parameters, count);
    for (size_t i = 0; ready && i < set.values.count; i++) {
        node *value = set.values.at[i];
        value = node_binary(OP_MAX, value, literal_scalar(value, -limit));
        set.values.at[i] = node_binary(OP_MIN, value, literal_scalar(value, limit));
        ready = set.values.at[i] != NULL;
    }
    return call_end(&c, overwrite(&set, ready) ? TY_OK : error_status());
}
