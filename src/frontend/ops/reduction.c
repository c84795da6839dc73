/* Reductions and scans. */
#include <tarry/reduction.h>

#include "frontend/ops/operands.h"
#include "frontend/tensor/size.h"
#include "lazy/ops/reduce.h"
#include "lazy/ops/softmax.h"

#include <inttypes.h>

typedef node *(*reducer)(node *x, axis_set axes, bool keepdim);

static ty_tensor *reduced(const char *name, reducer f, ty_tensor *x, const ty_dims *axes, bool keepdim) {
    call c = call_begin(name);
    axis_set set;
    node *value = operand_with_axes(&c, x, axes, &set);
    return call_result(&c, operands_name_blocker(&c, f(value, set, keepdim), &value, 1));
}

static node *logsumexp(node *x, axis_set axes, bool keepdim) {
    return reduce_finish(softmax_logsumexp(x, axes), axes, keepdim);
}

ty_tensor *ty_sum(ty_tensor *x, ty_dims axes, bool keepdim) { return reduced("sum", reduce_sum, x, &axes, keepdim); }
ty_tensor *ty_prod(ty_tensor *x, ty_dims axes, bool keepdim) { return reduced("prod", reduce_prod, x, &axes, keepdim); }
ty_tensor *ty_mean(ty_tensor *x, ty_dims axes, bool keepdim) { return reduced("mean", reduce_mean, x, &axes, keepdim); }
ty_tensor *ty_amax(ty_tensor *x, ty_dims axes, bool keepdim) { return reduced("amax", reduce_max, x, &axes, keepdim); }
ty_tensor *ty_amin(ty_tensor *x, ty_dims axes, bool keepdim) { return reduced("amin", reduce_min, x, &axes, keepdim); }
ty_tensor *ty_any(ty_tensor *x, ty_dims axes, bool keepdim) { return reduced("any", reduce_any, x, &axes, keepdim); }
ty_tensor *ty_all(ty_tensor *x, ty_dims axes, bool keepdim) { return reduced("all", reduce_all, x, &axes, keepdim); }

ty_tensor *ty_count_nonzero(ty_tensor *x, ty_dims axes, bool keepdim) {
    return reduced("count_nonzero", reduce_count_nonzero, x, &axes, keepdim);
}

ty_tensor *ty_nansum(ty_tensor *x, ty_dims axes, bool keepdim) {
    return reduced("nansum", reduce_nansum, x, &axes, keepdim);
}

ty_tensor *ty_nanmean(ty_tensor *x, ty_dims axes, bool keepdim) {
    return reduced("nanmean", reduce_nanmean, x, &axes, keepdim);
}

ty_tensor *ty_logsumexp(ty_tensor *x, ty_dims axes, bool keepdim) {
    return reduced("logsumexp", logsumexp, x, &axes, keepdim);
}

ty_tensor *ty_var(ty_tensor *x, ty_dims axes, double correction, bool keepdim) {
    call c = call_begin("var");
    axis_set set;
    node *value = operand_with_axes(&c, x, &axes, &set);
    return call_result(&c, reduce_var(value, set, correction, keepdim));
}

ty_tensor *ty_std(ty_tensor *x, ty_dims axes, double correction, bool keepdim) {
    call c = call_begin("std");
    axis_set set;
    node *value = operand_with_axes(&c, x, &axes, &set);
    return call_result(&c, reduce_std(value, set, correction, keepdim));
}

static ty_status spread_and_mean(bool root, ty_tensor *x, const ty_dims *axes, double correction, bool keepdim,
                                 ty_tensor *out[2]) {
    call c = call_begin(root ? "std_mean" : "var_mean");
    axis_set set;
    node *value = operand_with_axes(&c, x, axes, &set);
    node *results[] = {(root ? reduce_std : reduce_var)(value, set, correction, keepdim),
                       reduce_mean(value, set, keepdim)};
    return call_results(&c, results, out, 2);
}

ty_status ty_var_mean(ty_tensor *x, ty_dims axes, double correction, bool keepdim, ty_tensor *out[2]) {
    return spread_and_mean(false, x, &axes, correction, keepdim, out);
}

ty_status ty_std_mean(ty_tensor *x, ty_dims axes, double correction, bool keepdim, ty_tensor *out[2]) {
    return spread_and_mean(true, x, &axes, correction, keepdim, out);
}

ty_status ty_aminmax(ty_tensor *x, ty_dims axes, bool keepdim, ty_tensor *out[2]) {
    call c = call_begin("aminmax");
    axis_set set;
    node *value = operand_with_axes(&c, x, &axes, &set);
    return call_results(&c, (node *[]){reduce_min(value, set, keepdim), reduce_max(value, set, keepdim)}, out, 2);
}

ty_tensor *ty_norm(ty_tensor *x, double p, ty_dims axes, bool keepdim) {
    call c = call_begin("norm");
    axis_set set;
    node *value = operand_with_axes(&c, x, &axes, &set);
    return call_result(&c, operands_name_blocker(&c, reduce_norm(value, p, set, keepdim), &value, 1));
}

static ty_tensor *normalised(const char *name, node *(*f)(node *, axis_set), ty_tensor *x, int axis) {
    call c = call_begin(name);
    axis_set set;
    node *value = operand_with_axes(&c, x, &TY_DIMS(axis), &set);
    return call_result(&c, f(value, set));
}

ty_tensor *ty_softmax(ty_tensor *x, int axis) { return normalised("softmax", softmax_apply, x, axis); }
ty_tensor *ty_log_softmax(ty_tensor *x, int axis) { return normalised("log_softmax", softmax_log, x, axis); }

static ty_tensor *scanned(const char *name, op o, ty_tensor *x, int axis) {
    call c = call_begin(name);
    node *value = operand_with_axis(&c, x, &axis);
    return call_result(&c, reduce_scan(o, value, axis));
}

ty_tensor *ty_cumsum(ty_tensor *x, int axis) { return scanned("cumsum", OP_CUMSUM, x, axis); }
ty_tensor *ty_cumprod(ty_tensor *x, int axis) { return scanned("cumprod", OP_CUMPROD, x, axis); }

ty_tensor *ty_diff(ty_tensor *x, int64_t n, int axis) {
    call c = call_begin("diff");
    node *value = operand_with_axis(&c, x, &axis);
    if (value && value->rank == 0) value = error_null(TY_ERROR_INDEX, "a tensor of rank 0 has no axis to go along");
    if (!size_accept_fixed(&n)) value = NULL;
    if (value && n < 0) value = error_null(TY_ERROR_ARGUMENT, "n is %" PRId64 ", but must not be negative", n);
    return call_result(&c, reduce_diff(value, n, axis));
}
