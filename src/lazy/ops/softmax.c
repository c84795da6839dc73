#include "lazy/ops/softmax.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/vjp.h"

static node *exp_vjp(node *g, node *x, node *y, axis_set axes) {
    (void)x, (void)axes;
    return arith_mul(g, y);
}

node *softmax_exp(node *x) {
    static const vjp_of_output kind = {VJP_OF_OUTPUT("decay"), exp_vjp};
    return vjp_of_output_attach(&kind, node_unary(OP_EXP, arith_neg(node_unary(OP_ABS, x))), x, 0);
}

static node *below_maximum(node *x, axis_set axes) {
    node *wide = promote_widen(promote_require_float(x));
    return arith_sub(wide, node_reduce(OP_REDUCE_MAX, wide, axes));
}

static node *log_of_sum(node *x, axis_set axes) { return node_unary(OP_LOG, node_reduce(OP_SUM, x, axes)); }

static node *softmax_vjp(node *g, node *x, node *y, axis_set axes) {
    (void)x;
    return arith_mul(y, arith_sub(g, node_reduce(OP_SUM, arith_mul(g, y), axes)));
}

node *softmax_apply(node *x, axis_set axes) {
    static const vjp_of_output softmax = {VJP_OF_OUTPUT("softmax"), softmax_vjp};
    node *exponentials = softmax_exp(below_maximum(x, axes));
    return vjp_of_output_attach(
        &softmax, arith_mul(exponentials, arith_reciprocal(node_reduce(OP_SUM, exponentials, axes))), x, axes);
}

static node *log_softmax_vjp(node *g, node *x, node *y, axis_set axes) {
    (void)x;
    return arith_sub(g, arith_mul(node_unary(OP_EXP, y), node_reduce(OP_SUM, g, axes)));
}

node *softmax_log(node *x, axis_set axes) {
    static const vjp_of_output log_softmax = {VJP_OF_OUTPUT("log_softmax"), log_softmax_vjp};
    node *shifted = below_maximum(x, axes);
    return vjp_of_output_attach(&log_softmax, arith_sub(shifted, log_of_sum(softmax_exp(shifted), axes)), x, axes);
}

static node *logsumexp_vjp(node *g, node *x, node *y, axis_set axes) {
    (void)axes;
    return arith_mul(g, node_unary(OP_EXP, arith_sub(x, y)));
}

node *softmax_logsumexp(node *x, axis_set axes) {
    static const vjp_of_output logsumexp = {VJP_OF_OUTPUT("logsumexp"), logsumexp_vjp};
    x = promote_to_float(x);
    node *wide = promote_widen(x), *maximum = node_reduce(OP_REDUCE_MAX, wide, axes);
    node *shift = arith_drop(arith_isinf(maximum), maximum);
    node *exponentials = node_unary(OP_EXP, arith_sub(wide, shift));
    return vjp_of_output_attach(&logsumexp, arith_add(log_of_sum(exponentials, axes), shift), x, axes);
}
