/* Scaled dot-product attention whose scores are never stored, forwards or backwards. */
#ifndef TARRY_LAZY_OPS_ATTENTION_H
#define TARRY_LAZY_OPS_ATTENTION_H

#include "lazy/ops/random.h"

typedef struct attention_settings {
    node *mask;   /* NULL if there is none */
    double scale; /* NAN for 1 / sqrt(features) */
    bool causal;
    bool queries_at_end; /* for causality, the last query lines up with the last key, not the first with the first */
    bool grouped;        /* keys and values may have fewer heads */
    bool plain_softmax;  /* a query that sees no key gives NaN */
    double dropout_p;
    random_stream *stream; /* used only for dropout */
} attention_settings;

node *attention_apply(node *query, node *key, node *value, const attention_settings *settings);

#endif
