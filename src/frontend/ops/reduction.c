#include <tarry/reduction.h>

#include "base/memory.h"
#include "frontend/ops/operands.h"
#include "lazy/ops/move.h"
#include "lazy/ops/order.h"
#include "lazy/ops/product.h"
#include "lazy/ops/reduce.h"
#include "lazy/ops/softmax.h"

#include <inttypes.h>

typedef node *(*reducer)(node *x, axis_set axes, bool keepdim);

static ty_tensor *reduced(const char *name, reducer f, ty_tensor *x, const ty_dims *axes, bool keepdim) {
    call c = call_begin(name);
    axis_set set;
    node *value = operand_with_axes(&c, x, axes, &set);
    return call_result(&c, operands_name_cut(&c, f(value, set, keepdim), &value, 1));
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

ty_tensor *ty_norm(ty_tensor *x, double p, ty_dims axes, bool keepdim) {
    call c = call_begin("norm");
    axis_set set;
    node *value = operand_with_axes(&c, x, &axes, &set);
    return call_result(&c, operands_name_cut(&c, reduce_norm(value, p, set, keepdim), &value, 1));
}

static ty_tensor *normalised(const char *name, node *(*f)(node *, axis_set), ty_tensor *x, int axis) {
    call c = call_begin(name);
    axis_set set;
    node *value = operand_with_axes(&c, x, &TY_DIMS(axis), &set);
    return call_result(&c, f(value, set));
}

ty_tensor *ty_softmax(ty_tensor *x, int axis) { return normalised("softmax", softmax_apply, x, axis); }
ty_tensor *ty_log_softmax(ty_tensor *x, int axis) { return normalised("log_softmax", softmax_log, x, axis); }

static ty_tensor *running(const char *name, op o, ty_tensor *x, int axis) {
    call c = call_begin(name);
    node *value = operand_with_axis(&c, x, &axis);
    return call_result(&c, reduce_scan(o, value, axis));
}

ty_tensor *ty_cumsum(ty_tensor *x, int axis) { return running("cumsum", OP_CUMSUM, x, axis); }
ty_tensor *ty_cumprod(ty_tensor *x, int axis) { return running("cumprod", OP_CUMPROD, x, axis); }

static ty_tensor *extreme_position(bool largest, ty_tensor *x, const ty_dims *axes, bool keepdim, ty_dtype dtype) {
    call c = call_begin(largest ? "argmax" : "argmin");
    axis_set set;
    node *value = operand_with_axes(&c, x, axes, &set);
    node *positions = order_positions_as(order_extreme(value, set, largest), reduce_count(value, set), dtype);
    return call_result(&c, reduce_finish(positions, set, keepdim));
}

ty_tensor *ty_argmax(ty_tensor *x, ty_dims axes, bool keepdim, ty_dtype dtype) {
    return extreme_position(true, x, &axes, keepdim, dtype);
}

ty_tensor *ty_argmin(ty_tensor *x, ty_dims axes, bool keepdim, ty_dtype dtype) {
    return extreme_position(false, x, &axes, keepdim, dtype);
}

/* Ends a call with the elements of x at the positions, and the positions, both without the axes in `dropped`. */
static ty_status with_values(call *c, node *x, int axis, node *positions, axis_set dropped, ty_tensor *out[2]) {
    positions = operands_name_cut(c, positions, &x, 1);
    node *results[] = {move_squeeze(order_values(x, axis, positions), dropped), move_squeeze(positions, dropped)};
    return call_results(c, results, out, 2);
}

static ty_status extreme(bool largest, ty_tensor *x, int axis, bool keepdim, ty_tensor *out[2]) {
    call c = call_begin(largest ? "max" : "min");
    node *value = operand_with_axis(&c, x, &axis);
    axis_set line = value && value->rank ? (axis_set)1 << axis : 0;
    return with_values(&c, value, axis, order_extreme(value, line, largest), keepdim ? 0 : line, out);
}

ty_status ty_max(ty_tensor *x, int axis, bool keepdim, ty_tensor *out[2]) {
    return extreme(true, x, axis, keepdim, out);
}
ty_status ty_min(ty_tensor *x, int axis, bool keepdim, ty_tensor *out[2]) {
    return extreme(false, x, axis, keepdim, out);
}

static sym line_length(const node *x, int axis) { return x && x->rank ? x->extents[axis] : 1; }

ty_status ty_sort(ty_tensor *x, int axis, bool descending, ty_tensor *out[2]) {
    call c = call_begin("sort");
    node *value = operand_with_axis(&c, x, &axis);
    return with_values(&c, value, axis, order_sort(value, axis, descending), 0, out);
}

ty_tensor *ty_argsort(ty_tensor *x, int axis, bool descending, ty_dtype dtype) {
    call c = call_begin("argsort");
    node *value = operand_with_axis(&c, x, &axis);
    return call_result(&c, order_positions_as(order_sort(value, axis, descending), line_length(value, axis), dtype));
}

static bool check_k(const call *c, int64_t k, sym extent) {
    if (k < 0) return error_false(TY_ERROR_ARGUMENT, "k is %" PRId64 ", but must not be negative", k);
    return sym_constant(k) != SYM_INVALID && tensor_require_le(c, k, extent, "k");
}

ty_status ty_topk(ty_tensor *x, int64_t k, int axis, bool largest, ty_tensor *out[2]) {
    call c = call_begin("topk");
    node *value = operand_with_axis(&c, x, &axis);
    node *positions = value && check_k(&c, k, line_length(value, axis)) ? order_top(value, axis, k, largest) : NULL;
    return with_values(&c, value, axis, positions, 0, out);
}

ty_tensor *ty_matmul(ty_tensor *a, ty_tensor *b) {
    call c = call_begin("matmul");
    node *left = call_input(&c, a), *right = call_input(&c, b);
    return call_result(&c, product_matmul(left, right));
}

ty_tensor *ty_einsum(const char *equation, ty_tensor *const *operands, size_t count) {
    call c = call_begin("einsum");
    node **values = operands_from_list(&c, operands, count);
    node *result = values ? product_einsum(equation, values, count) : NULL;
    memory_free((void *)values);
    return call_result(&c, result);
}
