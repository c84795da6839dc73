/* The public side of mixed precision. A step that is skipped still runs, and selects the old values. */
#include <tarry/amp.h>

#include "frontend/nn/argument.h"
#include "frontend/nn/module.h"
#include "frontend/nn/optimizer.h"
#include "frontend/tensor/autocast.h"
#include "frontend/tensor/handle.h"
#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/operand.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/reduce.h"

#include <float.h>
#include <tarry/autograd.h>
#include <tarry/tensor.h>

ty_status ty_set_autocast(ty_dtype dtype) {
    call c = call_begin("set_autocast");
    if (dtype != TY_BF16 && dtype != TY_F16 && dtype != TY_F32)
        return call_end(&c, error_set(TY_ERROR_DTYPE, "the dtype is %s, but must be bf16, f16 or f32",
                                      dtype_valid(dtype) ? dtype_name(dtype) : "unknown"));
    autocast_set(dtype);
    return call_end(&c, TY_OK);
}

ty_dtype ty_get_autocast(void) { return autocast_dtype(); }

/* The first three change at an update. */
enum { SCALE, GROWTH_TRACKER, FOUND_INF, GROWTH_FACTOR, BACKOFF_FACTOR, GROWTH_INTERVAL, STATE_COUNT };

/* Whether an optimiser's gradients have been unscaled is a mode, so that a compiled function follows it. */
typedef struct progress {
    const ty_optimizer *optimizer; /* only compared */
    mode *unscaled;
} progress;

struct ty_grad_scaler {
    ty_module *state;
    ty_tensor *tensors[STATE_COUNT];
    LIST(progress) optimizers;
};

void ty_grad_scaler_free(ty_grad_scaler *scaler) {
    if (!scaler) return;
    for (int i = 0; i < STATE_COUNT; i++) handle_let_go(scaler->tensors[i]);
    for (size_t i = 0; i < scaler->optimizers.count; i++) mode_release(scaler->optimizers.at[i].unscaled);
    LIST_FREE(&scaler->optimizers);
    ty_module_free(scaler->state);
    memory_free(scaler);
}

static bool check_options(const ty_grad_scaler_options *o) {
    if (!call_options_version(o->version, 1) || !argument_within(o->init_scale, FLT_MIN, FLT_MAX, "init_scale") ||
        !argument_counts(o->growth_interval, 1, INT64_MAX, "growth_interval"))
        return false;
    if (!(o->growth_factor > 1 && o->growth_factor <= FLT_MAX))
        return error_false(TY_ERROR_ARGUMENT, "growth_factor is %s, but must be finite and above 1",
                           number_name(o->growth_factor).text);
    return (o->backoff_factor > 0 && o->backoff_factor < 1) ||
           error_false(TY_ERROR_ARGUMENT, "backoff_factor is %s, but must be between 0 and 1",
                       number_name(o->backoff_factor).text);
}

static bool add_state(ty_grad_scaler *s, int which, const char *name, node *value) {
    s->tensors[which] = s->state && value ? handle_hold(module_add_state(s->state, name, value)) : NULL;
    return s->tensors[which] != NULL;
}

ty_grad_scaler *ty_grad_scaler_new(const ty_grad_scaler_options *options) {
    call c = call_begin("grad_scaler_new");
    ty_grad_scaler_options o = options ? *options : ty_grad_scaler_defaults();
    ty_grad_scaler *s = check_options(&o) ? memory_zeroed(1, sizeof *s) : NULL;
    if (s) s->state = ty_module_new();
    bool ok = s && add_state(s, SCALE, "scale", operand_number(o.init_scale, TY_F32)) &&
              add_state(s, GROWTH_TRACKER, "growth_tracker", node_scalar(0, &TY_SCALAR, TY_I64)) &&
              add_state(s, FOUND_INF, "found_inf", node_scalar(0, &TY_SCALAR, TY_BOOL)) &&
              add_state(s, GROWTH_FACTOR, "growth_factor", operand_number(o.growth_factor, TY_F64)) &&
              add_state(s, BACKOFF_FACTOR, "backoff_factor", operand_number(o.backoff_factor, TY_F64)) &&
              add_state(s, GROWTH_INTERVAL, "growth_interval", node_size(o.growth_interval));
    if (call_end(&c, ok ? TY_OK : error_status()) == TY_OK) return s;
    ty_grad_scaler_free(s);
    return NULL;
}

ty_module *ty_grad_scaler_state(ty_grad_scaler *scaler) {
    call c = call_begin("grad_scaler_state");
    return module_result(&c, argument_present(scaler, "scaler") ? scaler->state : NULL, true);
}

ty_tensor *ty_grad_scaler_scale(ty_grad_scaler *scaler, ty_tensor *loss) {
    call c = call_begin("grad_scaler_scale");
    if (!argument_present(scaler, "scaler")) return call_fail(&c);
    node *wide = promote_widen(promote_require_float(call_input(&c, loss)));
    return call_result(&c, arith_mul(wide, promote_like(call_input(&c, scaler->tensors[SCALE]), wide)));
}

/* NULL on failure. */
static mode *unscaled_mode(ty_grad_scaler *s, const ty_optimizer *optimizer) {
    if (!argument_present(s, "scaler") || !argument_present(optimizer, "optimizer")) return NULL;
    for (size_t i = 0; i < s->optimizers.count; i++)
        if (s->optimizers.at[i].optimizer == optimizer) return s->optimizers.at[i].unscaled;
    mode *made = mode_new(false);
    if (made && LIST_PUSH(&s->optimizers, (progress){optimizer, made})) return made;
    mode_release(made);
    return NULL;
}

/* x * 0 is NaN unless x is finite, and so then is the sum. */
static node *has_overflowed(node *x) {
    return x ? arith_isnan(reduce_sum(arith_mul(x, literal_const(x, 0)), reduce_every_axis(x->rank), false)) : NULL;
}

/* The writes are lazy, so the division fuses into the step. */
static bool unscale(call *c, ty_grad_scaler *s, ty_optimizer *optimizer) {
    ty_scope scope = ty_scope_open();
    ty_set_grad_enabled(false);
    tensor_list tensors = {0};
    LIST(node *) values = {0};
    node *inverse = arith_reciprocal(call_input(c, s->tensors[SCALE])), *found = call_input(c, s->tensors[FOUND_INF]);
    size_t count;
    ty_tensor *const *parameters = optimizer_parameters(optimizer, &count);
    bool ok = inverse && found;
    for (size_t i = 0; ok && i < count; i++) {
        if (!ty_has_grad(parameters[i])) continue;
        ty_tensor *gradient = ty_grad(parameters[i]);
        node *scaled = ty_check(gradient) == TY_OK ? call_input(c, gradient) : NULL;
        if (scaled && scaled->dtype == TY_F16)
            scaled = error_null(TY_ERROR_DTYPE,
                                "parameter %zu is f16, where its unscaled gradient would vanish; keep "
                                "it in f32, and use autocast",
                                i);
        node *value = scaled ? descent_scaled(scaled, inverse) : NULL;
        found = value ? arith_logical(OP_OR, found, has_overflowed(value)) : NULL;
        ok = found && LIST_PUSH(&tensors, gradient) && LIST_PUSH(&values, value);
    }
    ok = ok && LIST_PUSH(&tensors, s->tensors[FOUND_INF]) && LIST_PUSH(&values, found) &&
         tensor_write_all(tensors.at, values.at, tensors.count) == TY_OK;
    LIST_FREE(&tensors);
    LIST_FREE(&values);
    ty_scope_close(scope);
    return ok;
}

ty_status ty_grad_scaler_unscale_(ty_grad_scaler *scaler, ty_optimizer *optimizer) {
    call c = call_begin("grad_scaler_unscale_");
    mode *unscaled = unscaled_mode(scaler, optimizer);
    if (unscaled && mode_get(unscaled))
        return call_end(&c, error_set(TY_ERROR_STATE, "the optimizer's gradients have been unscaled already"));
    if (!unscaled || !unscale(&c, scaler, optimizer)) return call_end(&c, error_status());
    mode_set(unscaled, true);
    return call_end(&c, TY_OK);
}

static ty_status step(const char *name, ty_grad_scaler *s, ty_optimizer *optimizer, bool clear_gradients) {
    call c = call_begin(name);
    mode *unscaled = unscaled_mode(s, optimizer);
    if (call_end(&c, unscaled && (mode_get(unscaled) || unscale(&c, s, optimizer)) ? TY_OK : error_status()) != TY_OK)
        return error_status();
    ty_status status = optimizer_step(name, optimizer, clear_gradients, s->tensors[FOUND_INF]);
    mode_set(unscaled, status != TY_OK); /* a step that fails leaves the gradients */
    return status;
}

ty_status ty_grad_scaler_step(ty_grad_scaler *scaler, ty_optimizer *optimizer) {
    return step("grad_scaler_step", scaler, optimizer, true);
}

ty_status ty_grad_scaler_step_keeping_grad(ty_grad_scaler *scaler, ty_optimizer *optimizer) {
    return step("grad_scaler_step_keeping_grad", scaler, optimizer, false);
}

/* Turns the state into that after an update. A scale that would become infinite stays as it is. */
static bool update(node **state) {
    node *scale = state[SCALE], *found = state[FOUND_INF], *good_steps = arith_offset(state[GROWTH_TRACKER], 1);
    node *is_due = arith_binary(OP_LE, state[GROWTH_INTERVAL], good_steps);
    node *grown = promote_like(arith_mul(node_cast(scale, TY_F64), state[GROWTH_FACTOR]), scale);
    node *shrunk = promote_like(arith_mul(node_cast(scale, TY_F64), state[BACKOFF_FACTOR]), scale);
    node *if_good = arith_where(is_due, arith_where(arith_isinf(grown), scale, grown), scale);
    state[SCALE] = arith_where(found, shrunk, if_good);
    state[GROWTH_TRACKER] = arith_drop(arith_logical(OP_OR, found, is_due), good_steps);
    state[FOUND_INF] = node_copy(node_scalar(0, &TY_SCALAR, TY_BOOL), found->backend);
    return state[SCALE] && state[GROWTH_TRACKER] && state[FOUND_INF];
}

ty_status ty_grad_scaler_update(ty_grad_scaler *scaler) {
    call c = call_begin("grad_scaler_update");
    if (!argument_present(scaler, "scaler")) return call_end(&c, error_status());
    node *state[STATE_COUNT];
    for (int i = 0; i < STATE_COUNT; i++) state[i] = call_input(&c, scaler->tensors[i]);
    ty_status status =
        !c.failed && update(state) ? tensor_commit(&c, scaler->tensors, state, FOUND_INF + 1, false) : error_status();
    for (size_t i = 0; status == TY_OK && i < scaler->optimizers.count; i++)
        if (mode_get(scaler->optimizers.at[i].unscaled)) mode_set(scaler->optimizers.at[i].unscaled, false);
    return call_end(&c, status);
}
