#include "lazy/ops/activation.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/elementary.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/operand.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/vjp.h"

#include <math.h>

static node *relu_vjp(node *g, node *x, node *y, axis_set axes) {
    (void)x, (void)axes;
    return arith_drop(arith_compare(OP_LE, y, 0), g);
}

node *activation_relu(node *x) {
    static const vjp_of_output relu = {VJP_OF_OUTPUT("relu"), relu_vjp};
    return vjp_of_output_attach(&relu, node_binary(OP_MAX, literal_const(x, 0), promote_require_number(x)), x, 0);
}

/* Unlike clamp, it has no gradient on a bound. */
node *activation_hardtanh(node *x, double low, double high) {
    if (!x) return NULL;
    node *lowest = promote_fill(literal_number(low), x->dtype), *highest = promote_fill(literal_number(high), x->dtype);
    return arith_where(arith_binary(OP_LE, highest, x), highest,
                       arith_where(arith_binary(OP_LE, x, lowest), lowest, x));
}

/* min(max(x + 3, 0), 6) / 6 */
static node *wide_hardsigmoid(node *x) {
    node *rising = arith_div(arith_offset(x, 3), literal_const(x, 6));
    node *saturated = node_binary(OP_LE, literal_const(x, 3), x);
    return arith_drop(arith_compare(OP_LE, x, -3), arith_where(saturated, literal_const(x, 1), rising));
}

node *activation_hardsigmoid(node *x) {
    x = promote_to_float(x);
    return promote_like(wide_hardsigmoid(promote_widen(x)), x);
}

node *activation_hardswish(node *x) {
    x = promote_to_float(x);
    node *wide = promote_widen(x);
    return promote_like(arith_mul(wide, wide_hardsigmoid(wide)), x);
}

node *activation_glu(node *x, int axis) {
    x = promote_to_float(x);
    if (!x) return NULL;
    sym half;
    if (x->rank == 0 || !assume_divides(2, x->extents[axis], &half)) {
        ty_dims shape = node_shape(x);
        return error_null(TY_ERROR_SHAPE, "axis %d of shape %s must have an even extent, to be cut in halves", axis,
                          shape_name(&shape).text);
    }
    node *gate = elementary_sigmoid(promote_widen(node_slice(x, axis, half, half, 1)));
    return promote_like(arith_mul(promote_widen(node_slice(x, axis, 0, half, 1)), gate), x);
}

static node *normal_distribution(node *x) {
    return arith_scale(arith_offset(node_unary(OP_ERF, arith_scale(x, M_SQRT1_2)), 1), 0.5);
}

static node *gelu_value(node *x) { return arith_mul(x, normal_distribution(x)); }

static node *gelu_derivative(node *x) {
    node *density = arith_scale(node_unary(OP_EXP, arith_scale(arith_square(x), -0.5)), M_2_SQRTPI * M_SQRT1_2 / 2);
    return arith_add(normal_distribution(x), arith_mul(x, density));
}

node *activation_gelu(node *x) {
    static const vjp_of_input gelu = {VJP_OF_INPUT("gelu"), gelu_value, gelu_derivative};
    return vjp_of_input_apply(&gelu, promote_require_float(x));
}

/* The derivative of x * s, where s is the sigmoid of some u, given x * du/dx. */
static node *gated_derivative(node *s, node *x_times_slope) {
    return arith_mul(s, arith_offset(arith_mul(x_times_slope, arith_offset(arith_neg(s), 1)), 1));
}

/* sqrt(8 / pi) (x + weight * 0.044715 x^3). A weight of 3 gives x times the derivative of what a weight of 1 gives. */
static node *gelu_cubic(node *x, double weight) {
    const double linear = M_2_SQRTPI * M_SQRT2;
    return arith_mul(x, arith_offset(arith_scale(arith_square(x), weight * 0.044715 * linear), linear));
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u), which is cheaper, and does not cancel for negative u. */
static node *gelu_tanh_value(node *x) { return arith_mul(x, elementary_sigmoid(gelu_cubic(x, 1))); }

static node *gelu_tanh_derivative(node *x) {
    return gated_derivative(elementary_sigmoid(gelu_cubic(x, 1)), gelu_cubic(x, 3));
}

node *activation_gelu_tanh(node *x) {
    static const vjp_of_input gelu_tanh = {VJP_OF_INPUT("gelu_tanh"), gelu_tanh_value, gelu_tanh_derivative};
    return vjp_of_input_apply(&gelu_tanh, promote_require_float(x));
}

static node *silu_value(node *x) { return arith_mul(x, elementary_sigmoid(x)); }

static node *silu_derivative(node *x) { return gated_derivative(elementary_sigmoid(x), x); }

node *activation_silu(node *x) {
    static const vjp_of_input silu = {VJP_OF_INPUT("silu"), silu_value, silu_derivative};
    return vjp_of_input_apply(&silu, promote_require_float(x));
}

static node *logsigmoid_value(node *x) {
    node *tail = node_unary(OP_LOG1P, node_unary(OP_EXP, arith_neg(node_unary(OP_ABS, x))));
    return arith_sub(node_binary(OP_MIN, x, literal_const(x, 0)), tail);
}

static node *logsigmoid_derivative(node *x) { return elementary_sigmoid(arith_neg(x)); }

node *activation_logsigmoid(node *x) {
    static const vjp_of_input logsigmoid = {VJP_OF_INPUT("logsigmoid"), logsigmoid_value, logsigmoid_derivative};
    return vjp_of_input_apply(&logsigmoid, promote_require_float(x));
}

/* tanh(softplus(x)) */
static node *mish_gate(node *x) { return node_unary(OP_TANH, arith_neg(activation_logsigmoid(arith_neg(x)))); }

static node *mish_value(node *x) { return arith_mul(x, mish_gate(x)); }

static node *mish_derivative(node *x) {
    node *gate = mish_gate(x);
    node *of_gate = arith_mul(elementary_sigmoid(x), arith_sub(literal_const(x, 1), arith_square(gate)));
    return arith_add(gate, arith_mul(x, of_gate));
}

node *activation_mish(node *x) {
    static const vjp_of_input mish = {VJP_OF_INPUT("mish"), mish_value, mish_derivative};
    return vjp_of_input_apply(&mish, promote_require_float(x));
}

static node *is_positive(node *x) { return node_binary(OP_LT, literal_const(x, 0), x); }

node *activation_leaky_relu(node *x, double negative_slope) {
    node *wide = operand_float(x);
    node *leak = arith_mul(wide, literal_scalar(wide, negative_slope));
    return promote_like(arith_where(is_positive(wide), wide, leak), x);
}

node *activation_prelu(node *x, node *weight) {
    ty_dtype dtype;
    if (!promote_dtype((node *[]){x, weight}, 2, &dtype)) return NULL;
    bool is_shared = decide_equal(weight->count, 1);
    if (is_shared && dtype_is_float(x->dtype)) dtype = x->dtype;
    node *wide = node_cast(x, promote_wide_dtype(dtype));
    node *slopes = is_shared || x->rank == 0 ? promote_like(node_reshape(weight, &TY_SCALAR), wide)
                                             : operand_along(move_flat(weight), wide, x->rank > 1 ? 1 : 0, "weight");
    return node_cast(arith_where(is_positive(wide), wide, arith_mul(wide, slopes)), dtype);
}

node *activation_elu(node *x, double alpha) {
    node *wide = operand_float(x);
    node *positive = is_positive(wide);
    /* The branch that is not taken sees 0, so its gradient cannot overflow. */
    node *tail = arith_mul(node_unary(OP_EXPM1, arith_drop(positive, wide)), literal_scalar(wide, alpha));
    return promote_like(arith_where(positive, wide, tail), x);
}

node *activation_selu(node *x) {
    const double alpha = 1.6732632423543772, scale = 1.0507009873554805;
    return promote_like(arith_scale(activation_elu(operand_float(x), alpha), scale), x);
}

node *activation_softplus(node *x, double beta, double threshold) {
    node *wide = operand_float(x);
    node *scaled = arith_mul(wide, literal_scalar(wide, beta));
    node *smooth = arith_div(activation_logsigmoid(arith_neg(scaled)), literal_scalar(wide, -beta));
    return promote_like(arith_where(node_binary(OP_LT, literal_scalar(wide, threshold), scaled), wide, smooth), x);
}
