/* The public losses. */
#include <tarry/functional.h>

#include "frontend/nn/argument.h"
#include "frontend/tensor/tensor.h"
#include "lazy/ops/arith.h"
#include "lazy/ops/loss.h"

static bool reduction_of(ty_reduction reduction, loss_reduction *how) {
    *how = reduction == TY_REDUCE_MEAN ? LOSS_MEAN : reduction == TY_REDUCE_SUM ? LOSS_SUM : LOSS_EACH;
    return argument_counts(reduction, TY_REDUCE_NONE, TY_REDUCE_SUM, "reduction");
}

/* Labels that are ignored need not be classes, so they are checked as 0. */
static node *labelled_loss(const call *c, const class_loss *loss, node *labels, int64_t ignore_index) {
    if (!dtype_is_integer(labels->dtype))
        return error_null(TY_ERROR_DTYPE, "the labels are %s, but must be integers", dtype_name(labels->dtype));
    labels = node_cast(labels, TY_I64);
    node *counted = arith_binary(OP_NE, labels, node_number((scalar)ignore_index, TY_I64));
    sym classes = loss->scores->extents[loss_class_axis(loss->scores)];
    return loss_of_labels(loss, tensor_checked_index(c, arith_keep(counted, labels), 0, classes), counted);
}

static ty_tensor *classification_loss(const char *name, ty_tensor *scores, bool normalised, ty_tensor *target,
                                      const ty_cross_entropy_options *options) {
    call c = call_begin(name);
    ty_cross_entropy_options o = options ? *options : ty_cross_entropy_defaults();
    class_loss loss = {.scores = call_input(&c, scores), .normalised = normalised, .smoothing = o.label_smoothing};
    node *truth = call_input(&c, target);
    if (c.failed || !call_options_version(o.version, 1) || !reduction_of(o.reduction, &loss.reduction))
        return call_fail(&c);
    loss.weight = call_optional(&c, o.weight);
    if (c.failed || !argument_within(o.label_smoothing, 0, 1, "label_smoothing")) return call_fail(&c);
    if (loss.scores->rank == 0) {
        error_set(TY_ERROR_SHAPE, "the input has shape (); expected (classes) or (batch, classes, ...)");
        return call_fail(&c);
    }
    if (!normalised && dtype_is_float(truth->dtype)) return call_result(&c, loss_of_distributions(&loss, truth));
    return call_result(&c, labelled_loss(&c, &loss, truth, o.ignore_index));
}

ty_tensor *ty_cross_entropy(ty_tensor *logits, ty_tensor *target, const ty_cross_entropy_options *options) {
    return classification_loss("cross_entropy", logits, false, target, options);
}

ty_tensor *ty_nll_loss(ty_tensor *log_probabilities, ty_tensor *labels, const ty_cross_entropy_options *options) {
    return classification_loss("nll_loss", log_probabilities, true, labels, options);
}

ty_tensor *ty_mse_loss(ty_tensor *x, ty_tensor *target, ty_reduction reduction) {
    call c = call_begin("mse_loss");
    loss_reduction how;
    if (!reduction_of(reduction, &how)) return call_fail(&c);
    node *input = call_input(&c, x);
    return call_result(&c, loss_squared(input, call_input(&c, target), how));
}

ty_tensor *ty_l1_loss(ty_tensor *x, ty_tensor *target, ty_reduction reduction) {
    call c = call_begin("l1_loss");
    loss_reduction how;
    if (!reduction_of(reduction, &how)) return call_fail(&c);
    node *input = call_input(&c, x);
    return call_result(&c, loss_absolute(input, call_input(&c, target), how));
}

ty_tensor *ty_huber_loss(ty_tensor *x, ty_tensor *target, ty_reduction reduction, double delta) {
    call c = call_begin("huber_loss");
    loss_reduction how;
    if (!reduction_of(reduction, &how)) return call_fail(&c);
    node *input = call_input(&c, x);
    if (input && !(delta > 0))
        input = error_null(TY_ERROR_ARGUMENT, "delta is %s, but must be positive", number_name(delta).text);
    return call_result(&c, loss_huber(input, call_input(&c, target), how, delta, 1));
}

ty_tensor *ty_smooth_l1_loss(ty_tensor *x, ty_tensor *target, ty_reduction reduction, double beta) {
    call c = call_begin("smooth_l1_loss");
    loss_reduction how;
    if (!reduction_of(reduction, &how) || !argument_within(beta, 0, INFINITY, "beta")) return call_fail(&c);
    node *input = call_input(&c, x), *truth = call_input(&c, target);
    return call_result(&c, beta == 0 ? loss_absolute(input, truth, how) : loss_huber(input, truth, how, beta, beta));
}

ty_tensor *ty_kl_div(ty_tensor *x, ty_tensor *target, ty_reduction reduction, bool log_target) {
    call c = call_begin("kl_div");
    loss_reduction how = LOSS_BATCH_MEAN;
    if (reduction != TY_REDUCE_BATCHMEAN && !reduction_of(reduction, &how)) return call_fail(&c);
    node *input = call_input(&c, x);
    return call_result(&c, loss_kl_divergence(input, call_input(&c, target), how, log_target));
}

ty_tensor *ty_binary_cross_entropy(ty_tensor *probabilities, ty_tensor *target, ty_tensor *weight,
                                   ty_reduction reduction) {
    call c = call_begin("binary_cross_entropy");
    loss_reduction how;
    if (!reduction_of(reduction, &how)) return call_fail(&c);
    node *input = call_input(&c, probabilities);
    node *truth = call_input(&c, target);
    return call_result(&c, loss_binary(input, truth, call_optional(&c, weight), how));
}

ty_tensor *ty_binary_cross_entropy_with_logits(ty_tensor *logits, ty_tensor *target, ty_tensor *weight,
                                               ty_reduction reduction, ty_tensor *pos_weight) {
    call c = call_begin("binary_cross_entropy_with_logits");
    loss_reduction how;
    if (!reduction_of(reduction, &how)) return call_fail(&c);
    node *input = call_input(&c, logits);
    node *truth = call_input(&c, target);
    node *weights = call_optional(&c, weight);
    return call_result(&c, loss_binary_logits(input, truth, weights, call_optional(&c, pos_weight), how));
}
