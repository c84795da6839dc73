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

node *reduce_any(node *x, axis_set axes, bool keepdim) {
    return reduce(OP_REDUCE_MAX, node_cast(x, TY_BOOL), axes, keepdim);
}
node *reduce_all(node *x, axis_set axes, bool keepdim) {
    return reduce(OP_REDUCE_MIN, node_cast(x, TY_BOOL), axes, keepdim);
}

node *reduce_require_elements(node *x, axis_set axes) {
    if (reduce_count(x, axes) != 0) return x;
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

static node *wide_variance(node *wide, axis_set axes, double correction) {
    node *squares = node_reduce(OP_SUM, arith_square(arith_sub(wide, wide_mean(wide, axes))), axes);
    node *count = node_cast(node_size(reduce_count(wide, axes)), TY_F64);
    node *freedom = node_binary(OP_MAX, arith_sub(count, literal_scalar(count, correction)), literal_const(count, 0));
    return arith_div(squares, promote_like(freedom, squares));
}

node *reduce_var(node *x, axis_set axes, double correction, bool keepdim) {
    return finish_like(wide_variance(wide_float(x), axes, correction), x, axes, keepdim);
}

/* x^p for x >= 0. At 0 the slope may be infinite, and as in PyTorch the gradient there is 0. */
static node *power_of_size(node *x, double p) {
    node *zero = arith_compare(OP_EQ, x, 0);
    node *power =
        arith_pow(arith_where(zero, literal_const(x, 1), x), node_number(scalar_from_double(p, TY_F64), TY_F64));
    return arith_where(zero, literal_const(x, p < 0 ? INFINITY : 0), power);
}

node *reduce_std(node *x, axis_set axes, double correction, bool keepdim) {
    return finish_like(power_of_size(wide_variance(wide_float(x), axes, correction), 0.5), x, axes, keepdim);
}

static node *wide_norm(node *wide, double p, axis_set axes) {
    if (p == 2) return power_of_size(node_reduce(OP_SUM, arith_square(wide), axes), 0.5);
    node *sizes = node_unary(OP_ABS, p < 0 ? reduce_require_elements(wide, axes) : wide);
    if (p == 1) return node_reduce(OP_SUM, sizes, axes);
    if (p == 0) return promote_like(reduce_count_nonzero(wide, axes, true), wide);
    if (isinf(p)) return p > 0 ? reduce_max(sizes, axes, true) : reduce_min(sizes, axes, true);
    return power_of_size(node_reduce(OP_SUM, power_of_size(sizes, p), axes), 1 / p);
}

node *reduce_norm(node *x, double p, axis_set axes, bool keepdim) {
    if (isnan(p)) return error_null(TY_ERROR_ARGUMENT, "the order p is NaN");
    return finish_like(wide_norm(wide_float(x), p, axes), x, axes, keepdim);
}
