/* A branch or a loop under vmap. */
#ifndef TARRY_LAZY_TRANSFORMS_BATCH_CONTROL_H
#define TARRY_LAZY_TRANSFORMS_BATCH_CONTROL_H

#include "lazy/transforms/batch.h"

/* One run of the rewrite. */
typedef struct batch_pass batch_pass;
struct batch_pass {
    batch batch;
    /* Nodes whose images are given. */
    node *const *known, *const *images;
    size_t known_count;
    /* NULL, or a bool for each sample: whether it has come this way. The others must neither fail nor loop. */
    node *active;
    /* Sets results[i] to the image of roots[i], batched or not. */
    bool (*run)(const batch_pass *p, node *const *roots, size_t count, node **results);
};

/* Given the images of a CONTROL's arguments, gives a TOGETHER of those of its results. */
node *batch_control(const batch_pass *p, const node *call, node *const *arguments);

#endif
