/* Batch norm as its layer needs it, with a count of the batches. */
#ifndef TARRY_FRONTEND_NN_BATCH_NORM_H
#define TARRY_FRONTEND_NN_BATCH_NORM_H

#include <tarry/types.h>

/* Any of the tensors may be NULL. */
typedef struct running_statistics {
    ty_tensor *mean, *variance;
    ty_tensor *batches;
    double momentum;
} running_statistics;

/* A whole call, as ty_batch_norm is. */
ty_tensor *running_batch_norm(ty_tensor *x, const running_statistics *running, ty_tensor *weight, ty_tensor *bias,
                              bool training, double eps);

#endif
