/* Losses. They take floats, compute narrow ones in f32 and round once. An optional weight is NULL if there is none. */
#ifndef TARRY_LAZY_OPS_LOSS_H
#define TARRY_LAZY_OPS_LOSS_H

#include "lazy/node.h"

/* Only the KL divergence takes the last: the sum over the extent of the first axis of its input. */
typedef enum loss_reduction { LOSS_EACH, LOSS_MEAN, LOSS_SUM, LOSS_BATCH_MEAN } loss_reduction;

/* Scores are (classes) or (batch, classes, ...). */
static inline int loss_class_axis(const node *scores) { return scores->rank > 1 ? 1 : 0; }

typedef struct class_loss {
    node *scores;
    bool normalised; /* the scores are log-probabilities, not logits */
    node *weight;
    double smoothing;
    loss_reduction reduction;
} class_loss;

/* The labels are checked, and only those where the bools `counted` hold add to the loss. */
node *loss_of_labels(const class_loss *loss, node *labels, node *counted);
node *loss_of_distributions(const class_loss *loss, node *target);

node *loss_squared(node *x, node *target, loss_reduction reduction);
node *loss_absolute(node *x, node *target, loss_reduction reduction);
/* Quadratic up to a distance of `delta`, which is positive, and linear beyond it; all divided by `divisor`. */
node *loss_huber(node *x, node *target, loss_reduction reduction, double delta, double divisor);
/* x holds log-probabilities, and with `log_target` so does the target. */
node *loss_kl_divergence(node *x, node *target, loss_reduction reduction, bool log_target);
node *loss_binary(node *probabilities, node *target, node *weight, loss_reduction reduction);
node *loss_binary_logits(node *logits, node *target, node *weight, node *positive_weight, loss_reduction reduction);

#endif
