#include "lazy/ops/activation.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/elementary.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/operand.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/vjp.h"

#include <math.h>

static node *relu_vjp(node *g, node *x, node *y, axis_set axes) {
    (void)x, (void)axes;
    return arith_drop(arith_compare(OP_LE, y, 0), g);
}

node *activation_relu(node *x) {
    static const vjp_of_output relu = {{"relu", vjp_of_output_rule}, relu_vjp};
    return vjp_of_output_attach(&relu, node_binary(OP_MAX, literal_const(x, 0), promote_require_number(x)), x, 0);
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
    static const vjp_of_input gelu = {{"gelu", vjp_of_input_rule}, gelu_value, gelu_derivative};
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
    static const vjp_of_input gelu_tanh = {{"gelu_tanh", vjp_of_input_rule}, gelu_tanh_value, gelu_tanh_derivative};
    return vjp_of_input_apply(&gelu_tanh, promote_require_float(x));
}

static node *silu_value(node *x) { return arith_mul(x, elementary_sigmoid(x)); }

static node *silu_derivative(node *x) { return gated_derivative(elementary_sigmoid(x), x); }

node *activation_silu(node *x) {
    static const vjp_of_input silu = {{"silu", vjp_of_input_rule}, silu_value, silu_derivative};
    return vjp_of_input_apply(&silu, promote_require_float(x));
}

static node *logsigmoid_value(node *x) {
    node *tail = node_unary(OP_LOG1P, node_unary(OP_EXP, arith_neg(node_unary(OP_ABS, x))));
    return arith_sub(node_binary(OP_MIN, x, literal_const(x, 0)), tail);
}

static node *logsigmoid_derivative(node *x) { return elementary_sigmoid(arith_neg(x)); }

node *activation_logsigmoid(node *x) {
    static const vjp_of_input logsigmoid = {{"logsigmoid", vjp_of_input_rule}, logsigmoid_value, logsigmoid_derivative};
    return vjp_of_input_apply(&logsigmoid, promote_require_float(x));
}

static node *is_positive(node *x) { return node_binary(OP_LT, literal_const(x, 0), x); }

node *activation_leaky_relu(node *x, double negative_slope) {
    node *wide = operand_float(x);
    node *leak = arith_mul(wide, literal_scalar(wide, negative_slope));
    return promote_like(arith_where(is_positive(wide), wide, leak), x);
}

node *activation_elu(node *x, double alpha) {
    node *wide = operand_float(x);
    node *positive = is_positive(wide);
    /* The branch that is not taken sees 0, so its gradient cannot overflow. */
    node *tail = arith_mul(node_unary(OP_EXPM1, arith_drop(positive, wide)), literal_scalar(wide, alpha));
    return promote_like(arith_where(positive, wide, tail), x);
}

node *activation_softplus(node *x, double beta, double threshold) {
    node *wide = operand_float(x);
    node *scaled = arith_mul(wide, literal_scalar(wide, beta));
    node *smooth = arith_div(activation_logsigmoid(arith_neg(scaled)), literal_scalar(wide, -beta));
    return promote_like(arith_where(node_binary(OP_LT, literal_scalar(wide, threshold), scaled), wide, smooth), x);
}
