/* Scaled dot-product attention whose scores are never stored, forwards or backwards. */
#ifndef TARRY_LAZY_LAYERS_ATTENTION_H
#define TARRY_LAZY_LAYERS_ATTENTION_H

#include "lazy/layers/random.h"

#include <tarry/functional.h>

/* `mask` stands for the options' own, and is NULL if there is none. Dropout draws from the stream. */
node *attention_apply(node *query, node *key, node *value, node *mask, const ty_attention_options *options,
                      random_stream *stream);

#endif
