/* A text as tokens to train on, with its end held back for validation. */
#ifndef GPT2_CORPUS_H
#define GPT2_CORPUS_H

#include "tokenizer.h"

#include <tarry/tarry.h>

/* A sequence is `length` tokens and the one after them. */
typedef struct corpus_part {
    const int32_t *tokens;
    int64_t count, length;
} corpus_part;

typedef struct corpus {
    tokens all;
    corpus_part training, validation; /* the second has no tokens, or enough for a sequence of its own length */
    uint64_t fingerprint;
} corpus;

/* Fails unless there is enough to train on sequences of that length. */
corpus corpus_load(const char *file, tokenizer *t, int64_t length, double validation_share);
void corpus_free(corpus *c);

/* Sequences `first` to `first + count - 1` of the endless random stream that the seed picks, as (count, length + 1).
 * Each depends only on the seed and its number, so a run can resume, or be shared out, without further state. */
ty_tensor *corpus_training_batch(const corpus *c, uint64_t seed, int64_t first, int64_t count);
/* The same out of `total` sequences that are evenly spread over the validation tokens. */
ty_tensor *corpus_validation_batch(const corpus *c, int64_t total, int64_t first, int64_t count);

#endif
