/* Multi-head attention with its projections, in the layouts of PyTorch's module. */
#ifndef TARRY_LAZY_OPS_MULTIHEAD_H
#define TARRY_LAZY_OPS_MULTIHEAD_H

#include "lazy/ops/random.h"

/* Every node but `in_weight` is NULL if there is none. In both masks, true marks a key that may not be seen. */
typedef struct multihead_settings {
    sym heads;
    node *in_weight, *in_bias, *out_weight, *out_bias;
    node *key_padding_mask, *attention_mask;
    bool batch_first, causal, average_weights;
    double dropout_p;
    random_stream *stream; /* used only for dropout */
} multihead_settings;

/* `weights`, if given, receives the attention weights. Otherwise this is attention_apply, and stores no scores. */
node *multihead_apply(node *query, node *key, node *value, const multihead_settings *settings, node **weights);

#endif
