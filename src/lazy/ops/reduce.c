#include "lazy/ops/reduce.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/promote.h"

#include <math.h>

sym reduce_count(const node *x, axis_set axes) {
    sym count = 1;
    for (int i = 0; x && i < x->rank; i++)
        if (axes >> i & 1) count = sym_mul(count, x->extents[i]);
    return count;
}

node *reduce_finish(node *reduced, axis_set axes, bool keepdim) {
    return keepdim ? reduced : move_squeeze(reduced, axes);
}

node *reduce_to_shape(node *x, const ty_dims *shape) {
    if (!x) return NULL;
    int added = x->rank - shape->rank;
    axis_set axes = 0;
    for (int i = 0; i < x->rank; i++)
        if (x->extents[i] != (i < added ? 1 : shape->at[i - added])) axes |= (axis_set)1 << i;
    return node_reshape(axes ? node_reduce(OP_SUM, x, axes) : x, shape);
}

static node *reduce(op o, node *x, axis_set axes, bool keepdim) {
    return reduce_finish(node_reduce(o, x, axes), axes, keepdim);
}

static node *as_total(node *x) { return x && !dtype_is_float(x->dtype) ? node_cast(x, TY_I64) : x; }

node *reduce_sum(node *x, axis_set axes, bool keepdim) { return reduce(OP_SUM, as_total(x), axes, keepdim); }
node *reduce_prod(node *x, axis_set axes, bool keepdim) { return reduce(OP_PROD, as_total(x), axes, keepdim); }

node *reduce_count_nonzero(node *x, axis_set axes, bool keepdim) {
    return reduce_sum(node_cast(x, TY_BOOL), axes, keepdim);
}

node *reduce_scan(op o, node *x, int axis) {
    return move_reshape_as(node_scan(o, move_at_least_1d(as_total(x)), axis), x);
}

node *reduce_diff(node *x, int64_t order, int axis) {
    node *y = promote_widen(x);
    for (; y && order > 0 && sym_high(y->extents[axis]) > 0; order--) {
        sym count = sym_max(sym_sub(y->extents[axis], 1), 0);
        node *later = node_slice(y, axis, sym_sub(y->extents[axis], count), count, 1);
        y = node_binary(y->dtype == TY_BOOL ? OP_XOR : OP_SUB, later, node_slice(y, axis, 0, count, 1));
    }
    return promote_like(y, x);
}

node *reduce_any(node *x, axis_set axes, bool keepdim) {
    return reduce(OP_REDUCE_MAX, node_cast(x, TY_BOOL), axes, keepdim);
}
node *reduce_all(node *x, axis_set axes, bool keepdim) {
    return reduce(OP_REDUCE_MIN, node_cast(x, TY_BOOL), axes, keepdim);
}

node *reduce_require_elements(node *x, axis_set axes) {
    if (assume_at_most_as(1, reduce_count(x, axes), "the least number of elements that have an extreme")) return x;
    ty_dims shape = node_shape(x);
    return error_null(TY_ERROR_SHAPE, "shape %s is empty along the reduced axes, so there is no extreme",
                      shape_name(&shape).text);
}

node *reduce_max(node *x, axis_set axes, bool keepdim) {
    return reduce(OP_REDUCE_MAX, reduce_require_elements(x, axes), axes, keepdim);
}

node *reduce_min(node *x, axis_set axes, bool keepdim) {
    return reduce(OP_REDUCE_MIN, reduce_require_elements(x, axes), axes, keepdim);
}

static node *wide_float(node *x) { return promote_widen(promote_require_float(x)); }

static node *finish_like(node *wide, const node *x, axis_set axes, bool keepdim) {
    return reduce_finish(promote_like(wide, x), axes, keepdim);
}

static node *wide_mean(node *wide, axis_set axes) {
    node *sum = node_reduce(OP_SUM, wide, axes);
    return node_binary(OP_DIV, sum, literal_size(sum, reduce_count(wide, axes)));
}

node *reduce_mean(node *x, axis_set axes, bool keepdim) {
    return finish_like(wide_mean(wide_float(x), axes), x, axes, keepdim);
}

node *reduce_nansum(node *x, axis_set axes, bool keepdim) {
    return reduce_sum(arith_drop(arith_isnan(x), x), axes, keepdim);
}

node *reduce_nanmean(node *x, axis_set axes, bool keepdim) {
    node *sum = promote_to_float(reduce_nansum(promote_widen(x), axes, keepdim));
    node *count = reduce_sum(node_binary(OP_EQ, x, x), axes, keepdim);
    return promote_like(arith_div(sum, promote_like(count, sum)), promote_to_float(x));
}

static node *wide_variance(node *wide, axis_set axes, double correction) {
    node *squares = node_reduce(OP_SUM, arith_square(arith_sub(wide, wide_mean(wide, axes))), axes);
    node *count = node_cast(node_size(reduce_count(wide, axes)), TY_F64);
    node *freedom = node_binary(OP_MAX, arith_sub(count, literal_scalar(count, correction)), literal_const(count, 0));
    return arith_div(squares, promote_like(freedom, squares));
}

node *reduce_var(node *x, axis_set axes, double correction, bool keepdim) {
    return finish_like(wide_variance(wide_float(x), axes, correction), x, axes, keepdim);
}

/* x^p for x >= 0. At 0 the derivative may be infinite, and as in PyTorch the gradient there is 0. */
static node *power_of_magnitude(node *x, double p) {
    node *zero = arith_compare(OP_EQ, x, 0);
    node *power = arith_pow(arith_where(zero, literal_const(x, 1), x), literal_number(p));
    return arith_where(zero, literal_const(x, p < 0 ? INFINITY : 0), power);
}

node *reduce_std(node *x, axis_set axes, double correction, bool keepdim) {
    return finish_like(power_of_magnitude(wide_variance(wide_float(x), axes, correction), 0.5), x, axes, keepdim);
}

static node *wide_norm(node *wide, double p, axis_set axes) {
    if (p == 2) return power_of_magnitude(node_reduce(OP_SUM, arith_square(wide), axes), 0.5);
    node *magnitudes = node_unary(OP_ABS, p < 0 ? reduce_require_elements(wide, axes) : wide);
    if (p == 1) return node_reduce(OP_SUM, magnitudes, axes);
    if (p == 0) return promote_like(reduce_count_nonzero(wide, axes, true), wide);
    if (isinf(p)) return p > 0 ? reduce_max(magnitudes, axes, true) : reduce_min(magnitudes, axes, true);
    return power_of_magnitude(node_reduce(OP_SUM, power_of_magnitude(magnitudes, p), axes), 1 / p);
}

node *reduce_norm(node *x, double p, axis_set axes, bool keepdim) {
    if (isnan(p)) return error_null(TY_ERROR_ARGUMENT, "the order p is NaN");
    return finish_like(wide_norm(wide_float(x), p, axes), x, axes, keepdim);
}
