/* Normalisations. They take floats, compute narrow ones in f32 and round once. */
#ifndef TARRY_LAZY_OPS_NORM_H
#define TARRY_LAZY_OPS_NORM_H

#include "lazy/node.h"

/* What follows the normalisation proper. The weight and the bias are NULL if there is none. */
typedef struct norm_settings {
    node *weight, *bias;
    double eps;
} norm_settings;

/* Over x's last axes, which must have the shape. A layer norm is centred, and an RMS norm is not. */
node *norm_trailing(node *x, const ty_dims *shape, bool centred, const norm_settings *settings);
node *norm_group(node *x, sym groups, const norm_settings *settings);

/* One value for each channel. */
typedef struct norm_statistics {
    node *mean, *variance;
} norm_statistics;

/* Batch norm with the given statistics. */
node *norm_by_statistics(node *x, const norm_statistics *statistics, const norm_settings *settings);
/* Batch norm with the batch's own. Unless `running` is NULL, it is replaced by values that are `momentum`, a float of
 * rank 0, of the way towards them. */
node *norm_by_batch(node *x, norm_statistics *running, node *momentum, const norm_settings *settings);

#endif
