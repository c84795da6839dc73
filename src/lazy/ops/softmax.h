/* Softmax and its logarithms. They subtract the row maximum first, so nothing overflows, and their VJPs read their
 * outputs, where those of the decompositions would lose digits or meet 0 * inf. Narrow floats are rounded once. */
#ifndef TARRY_LAZY_OPS_SOFTMAX_H
#define TARRY_LAZY_OPS_SOFTMAX_H

#include "lazy/node.h"

/* exp(x) of an x that is not positive, such as a score less its row maximum. It is spelt exp(-|x|), from which range
 * analysis can tell that it cannot overflow. */
node *softmax_exp(node *x);
node *softmax_apply(node *x, axis_set axes);
node *softmax_log(node *x, axis_set axes);
/* The axes are kept, with extent 1. */
node *softmax_logsumexp(node *x, axis_set axes);

#endif
