/* A loss over classes keeps the class axis, with extent 1, until its last step, so that all its values broadcast. */
#include "lazy/ops/loss.h"

#include "lazy/ops/activation.h"
#include "lazy/ops/arith.h"
#include "lazy/ops/elementary.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/lookup.h"
#include "lazy/ops/move.h"
#include "lazy/ops/operand.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/reduce.h"
#include "lazy/ops/softmax.h"

static node *total(node *x) { return x ? reduce_sum(x, reduce_every_axis(x->rank), false) : NULL; }

static node *reduced(node *losses, loss_reduction reduction) {
    if (!losses || reduction == LOSS_EACH) return losses;
    return reduction == LOSS_SUM ? total(losses) : reduce_mean(losses, reduce_every_axis(losses->rank), false);
}

enum { INPUT_LOGITS, INPUT_LABELS, INPUT_ROW_MAXIMUM, INPUT_ROW_SUM, INPUT_COUNT };

/* d NLL / d logits = softmax(logits) - one_hot(label). */
static bool nll_gradient(node *self, node *gradient, const bool *wanted, node **gradients) {
    (void)wanted;
    node *const *inputs = self->sources + 1;
    node *logits = inputs[INPUT_LOGITS];
    ty_dims shape = node_shape(logits);
    node *exponentials = softmax_exp(arith_sub(logits, inputs[INPUT_ROW_MAXIMUM]));
    node *softmax = arith_mul(exponentials, arith_reciprocal(inputs[INPUT_ROW_SUM]));
    node *is_label = arith_binary(OP_EQ, literal_positions(&shape, loss_class_axis(logits)), inputs[INPUT_LABELS]);
    gradients[INPUT_LOGITS] = arith_mul(arith_where(is_label, arith_offset(softmax, -1), softmax), gradient);
    return gradients[INPUT_LOGITS] != NULL;
}

/* The NLL, -log softmax(logits)[label], without the log-probabilities of the other classes. */
static node *nll(node *logits, node *labels) {
    static const composite kind = {"cross_entropy", nll_gradient, READS_INPUTS};
    int axis = loss_class_axis(logits);
    axis_set classes = (axis_set)1 << axis;
    node *row_maximum = node_marker(OP_DETACH, node_reduce(OP_REDUCE_MAX, logits, classes));
    node *row_sum = node_reduce(OP_SUM, softmax_exp(arith_sub(logits, row_maximum)), classes);
    node *value = arith_sub(node_unary(OP_LOG, row_sum), arith_sub(node_gather(logits, labels, axis), row_maximum));
    node *inputs[INPUT_COUNT] = {logits, labels, row_maximum, row_sum};
    return node_composite(&kind, value, inputs, INPUT_COUNT, NULL, 0, NULL);
}

/* The log-probabilities, each times the weight of its class. */
static node *weighted_logs(const class_loss *loss, node *scores) {
    int axis = loss_class_axis(scores);
    node *logs = loss->normalised ? scores : softmax_log(scores, (axis_set)1 << axis);
    return loss->weight ? arith_mul(logs, operand_along(loss->weight, logs, axis, "weight")) : logs;
}

/* Mixes the losses with those against a target that is uniform over the classes. */
static node *smoothed(const class_loss *loss, node *scores, node *losses) {
    if (!losses || loss->smoothing == 0) return losses;
    node *uniform = reduce_mean(weighted_logs(loss, scores), (axis_set)1 << loss_class_axis(scores), true);
    return arith_sub(arith_mul(losses, literal_scalar(losses, 1 - loss->smoothing)),
                     arith_mul(uniform, literal_scalar(uniform, loss->smoothing)));
}

node *loss_of_labels(const class_loss *loss, node *labels, node *counted) {
    node *scores = operand_float(loss->scores);
    if (!scores || !labels || !counted) return NULL;
    int axis = loss_class_axis(scores);
    ty_dims rows = node_shape(scores);
    shape_remove(&rows, axis);
    if (!operand_has_shape(labels, &rows, "target")) return NULL;
    if (loss->weight && !operand_has_shape(loss->weight, &TY_DIMS(scores->extents[axis]), "weight")) return NULL;

    labels = move_unsqueeze(labels, axis);
    node *losses = loss->normalised ? arith_neg(node_gather(scores, labels, axis)) : nll(scores, labels);
    node *weights = literal_const(losses, 1);
    if (loss->weight) {
        weights = lookup_take(promote_like(loss->weight, scores), 0, labels);
        losses = arith_mul(losses, weights);
    }
    losses = arith_keep(counted, node_reshape(smoothed(loss, scores, losses), &rows));
    if (loss->reduction != LOSS_MEAN) return promote_like(reduced(losses, loss->reduction), loss->scores);
    node *counted_weight = total(arith_keep(counted, node_reshape(weights, &rows)));
    return promote_like(arith_div(total(losses), counted_weight), loss->scores);
}

node *loss_of_distributions(const class_loss *loss, node *target) {
    node *scores = operand_float(loss->scores);
    if (!scores) return NULL;
    ty_dims shape = node_shape(scores);
    if (!operand_has_shape(target, &shape, "target, being probabilities rather than integer labels,")) return NULL;
    axis_set classes = (axis_set)1 << loss_class_axis(scores);
    node *terms = arith_mul(weighted_logs(loss, scores), promote_like(target, scores));
    node *losses = smoothed(loss, scores, arith_neg(reduce_sum(terms, classes, true)));
    return promote_like(reduced(move_squeeze(losses, classes), loss->reduction), loss->scores);
}

static node *loss_of_difference(node *(*penalty)(node *), node *x, node *target, loss_reduction reduction) {
    node *operands[] = {x, target};
    ty_dtype dtype;
    if (!promote_operands_wide(operands, 2, &dtype)) return NULL;
    node *difference = promote_require_float(node_binary(OP_SUB, operands[0], operands[1]));
    return node_cast(reduced(penalty(difference), reduction), dtype);
}

static node *absolute(node *x) { return node_unary(OP_ABS, x); }

node *loss_squared(node *x, node *target, loss_reduction reduction) {
    return loss_of_difference(arith_square, x, target, reduction);
}

node *loss_absolute(node *x, node *target, loss_reduction reduction) {
    return loss_of_difference(absolute, x, target, reduction);
}

/* With d = |x - target| and q = min(d, delta), the loss is q (d - q / 2). */
node *loss_huber(node *x, node *target, loss_reduction reduction, double delta, double divisor) {
    node *operands[] = {x, target};
    ty_dtype dtype;
    if (!promote_operands_wide(operands, 2, &dtype)) return NULL;
    node *distance = absolute(promote_to_float(arith_sub(operands[0], operands[1])));
    node *width = literal_scalar(distance, delta), *quadratic = width ? arith_clamp(distance, NULL, width) : NULL;
    node *losses = reduced(arith_mul(quadratic, arith_sub(distance, arith_scale(quadratic, 0.5))), reduction);
    if (divisor != 1) losses = arith_div(losses, literal_scalar(losses, divisor));
    return node_cast(losses, promote_float_dtype(dtype));
}

node *loss_kl_divergence(node *x, node *target, loss_reduction reduction, bool log_target) {
    node *operands[] = {x, target};
    ty_dtype dtype;
    if (!promote_operands_wide(operands, 2, &dtype)) return NULL;
    node *log_q = operands[0], *p = operands[1];
    node *losses = log_target ? arith_mul(arith_unary(OP_EXP, p), arith_sub(p, log_q))
                              : arith_sub(elementary_xlogy(p, p), arith_mul(p, log_q));
    losses = reduced(losses, reduction == LOSS_BATCH_MEAN ? LOSS_SUM : reduction);
    if (reduction == LOSS_BATCH_MEAN && x->rank > 0) losses = arith_div(losses, literal_size(losses, x->extents[0]));
    return node_cast(losses, promote_float_dtype(dtype));
}

static node *one_minus(node *x) { return arith_offset(arith_neg(x), 1); }

static node *at_least(node *x, double floor) { return node_binary(OP_MAX, x, literal_const(x, floor)); }

/* As in PyTorch, the logarithms stop at -100 and the gradient's divisor at 1e-12, so that 0 and 1 give numbers. */
static node *log_p(node *p) { return at_least(node_unary(OP_LOG, p), -100); }
static node *log_1_minus_p(node *p) { return at_least(node_unary(OP_LOG1P, arith_neg(p)), -100); }

static bool binary_gradient(node *self, node *gradient, const bool *wanted, node **gradients) {
    node *p = self->sources[1], *target = self->sources[2];
    if (wanted[0])
        gradients[0] =
            arith_div(arith_mul(gradient, arith_sub(p, target)), at_least(arith_mul(p, one_minus(p)), 1e-12));
    if (wanted[1]) gradients[1] = arith_mul(gradient, arith_sub(log_1_minus_p(p), log_p(p)));
    return (!wanted[0] || gradients[0]) && (!wanted[1] || gradients[1]);
}

static node *binary_target(node *target, const node *x) {
    if (!x) return NULL;
    ty_dims shape = node_shape(x);
    return operand_has_shape(target, &shape, "target") ? promote_like(target, x) : NULL;
}

static node *weighted(node *x, node *weight, const char *role) {
    if (!x || !weight) return x;
    ty_dims shape = node_shape(x);
    return operand_expands_to(weight, &shape, role) ? arith_mul(x, promote_like(weight, x)) : NULL;
}

node *loss_binary(node *probabilities, node *target, node *weight, loss_reduction reduction) {
    static const composite kind = {"binary_cross_entropy", binary_gradient, READS_INPUTS};
    node *p = operand_probabilities(operand_float(probabilities), "binary_cross_entropy",
                                    "probabilities must lie between 0 and 1");
    target = binary_target(target, p);
    node *value = arith_sub(arith_mul(arith_offset(target, -1), log_1_minus_p(p)), arith_mul(target, log_p(p)));
    node *losses = node_composite(&kind, value, (node *[]){p, target}, 2, NULL, 0, NULL);
    return promote_like(reduced(weighted(losses, weight, "weight"), reduction), probabilities);
}

node *loss_binary_logits(node *logits, node *target, node *weight, node *positive_weight, loss_reduction reduction) {
    node *x = operand_float(logits);
    target = binary_target(target, x);
    node *positive = arith_mul(weighted(target, positive_weight, "pos_weight"), activation_logsigmoid(x));
    node *losses = arith_sub(arith_mul(arith_offset(target, -1), activation_logsigmoid(arith_neg(x))), positive);
    return promote_like(reduced(weighted(losses, weight, "weight"), reduction), logits);
}
