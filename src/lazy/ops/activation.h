/* Named composites whose gradients come from their outputs, where those of their decompositions would lose digits or
 * meet 0 * inf. All compute narrow floats in f32 and round once. */
#ifndef TARRY_LAZY_OPS_ACTIVATION_H
#define TARRY_LAZY_OPS_ACTIVATION_H

#include "lazy/node.h"

node *activation_relu(node *x);
node *activation_sigmoid(node *x);
/* exp(x), of an x that is not positive, in a form that lets a backend see so. */
node *activation_decay(node *x);
node *activation_softmax(node *x, axis_set axes);
node *activation_log_softmax(node *x, axis_set axes);
/* The axes are kept, with extent 1. */
node *activation_logsumexp(node *x, axis_set axes);

#endif
