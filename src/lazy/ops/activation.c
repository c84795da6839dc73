#include "lazy/ops/activation.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/promote.h"

/* `slope` takes the gradient at the result, the input and the result, all widened, and gives that at the input. */
typedef struct activation {
    composite kind;
    node *(*slope)(node *g, node *x, node *y, axis_set axes);
} activation;

static bool activation_gradient(node *self, node *gradient, const bool *wanted, node **gradients) {
    (void)wanted;
    const activation *f = (const activation *)self->composite;
    node *x = self->sources[1];
    node *wide = f->slope(promote_widen(gradient), promote_widen(x), promote_widen(self), (axis_set)self->arguments[0]);
    gradients[0] = promote_like(wide, x);
    return gradients[0] != NULL;
}

static node *finish(const activation *f, node *y, node *x, axis_set axes) {
    return node_composite(&f->kind, promote_like(y, x), &x, 1, &(int64_t){axes}, 1, NULL);
}

static node *relu_slope(node *g, node *x, node *y, axis_set axes) {
    (void)x, (void)axes;
    return arith_drop(arith_compare(OP_LE, y, 0), g);
}

node *activation_relu(node *x) {
    static const activation relu = {{"relu", activation_gradient}, relu_slope};
    return finish(&relu, node_binary(OP_MAX, literal_const(x, 0), promote_require_number(x)), x, 0);
}

static node *sigmoid_slope(node *g, node *x, node *y, axis_set axes) {
    (void)x, (void)axes;
    return arith_mul(arith_mul(g, arith_sub(literal_const(y, 1), y)), y);
}

/* The composite keeps the gradient of a narrow float from rounding at every step. */
node *activation_sigmoid(node *x) {
    static const activation sigmoid = {{"sigmoid", activation_gradient}, sigmoid_slope};
    x = promote_to_float(x);
    return finish(&sigmoid, node_unary(OP_SIGMOID, promote_widen(x)), x, 0);
}

static node *exp_slope(node *g, node *x, node *y, axis_set axes) {
    (void)x, (void)axes;
    return arith_mul(g, y);
}

node *activation_decay(node *x) {
    static const activation decay = {{"decay", activation_gradient}, exp_slope};
    return finish(&decay, node_unary(OP_EXP, arith_neg(node_unary(OP_ABS, x))), x, 0);
}

static node *below_maximum(node *x, axis_set axes) {
    node *wide = promote_widen(promote_require_float(x));
    return arith_sub(wide, node_reduce(OP_REDUCE_MAX, wide, axes));
}

static node *log_of_sum(node *x, axis_set axes) { return node_unary(OP_LOG, node_reduce(OP_SUM, x, axes)); }

static node *softmax_slope(node *g, node *x, node *y, axis_set axes) {
    (void)x;
    return arith_mul(y, arith_sub(g, node_reduce(OP_SUM, arith_mul(g, y), axes)));
}

node *activation_softmax(node *x, axis_set axes) {
    static const activation softmax = {{"softmax", activation_gradient}, softmax_slope};
    node *weights = activation_decay(below_maximum(x, axes));
    return finish(&softmax, arith_mul(weights, arith_reciprocal(node_reduce(OP_SUM, weights, axes))), x, axes);
}

static node *log_softmax_slope(node *g, node *x, node *y, axis_set axes) {
    (void)x;
    return arith_sub(g, arith_mul(node_unary(OP_EXP, y), node_reduce(OP_SUM, g, axes)));
}

node *activation_log_softmax(node *x, axis_set axes) {
    static const activation log_softmax = {{"log_softmax", activation_gradient}, log_softmax_slope};
    node *shifted = below_maximum(x, axes);
    return finish(&log_softmax, arith_sub(shifted, log_of_sum(activation_decay(shifted), axes)), x, axes);
}

static node *logsumexp_slope(node *g, node *x, node *y, axis_set axes) {
    (void)axes;
    return arith_mul(g, node_unary(OP_EXP, arith_sub(x, y)));
}

node *activation_logsumexp(node *x, axis_set axes) {
    static const activation logsumexp = {{"logsumexp", activation_gradient}, logsumexp_slope};
    x = promote_to_float(x);
    node *wide = promote_widen(x), *maximum = node_reduce(OP_REDUCE_MAX, wide, axes);
    node *shift = arith_drop(arith_isinf(maximum), maximum);
    node *odds = node_unary(OP_EXP, arith_sub(wide, shift));
    return finish(&logsumexp, arith_add(log_of_sum(odds, axes), shift), x, axes);
}
