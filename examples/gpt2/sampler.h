/* Continuing a prompt, token by token. */
#ifndef GPT2_SAMPLER_H
#define GPT2_SAMPLER_H

#include "model.h"
#include "tokenizer.h"

#include <stdio.h>

typedef struct sampling {
    double temperature; /* 0 always takes the likeliest token */
    int64_t top_k;      /* draw among this many likeliest tokens; 0 for all */
    int64_t seed;
    bool ignore_end; /* go on after the end-of-text token */
} sampling;

typedef struct sampler sampler;

/* It follows later changes to the model's weights. */
sampler *sampler_new(const gpt2 *model, tokenizer *t, sampling settings);
void sampler_free(sampler *s);

/* A prompt's tokens; for an empty one, the end-of-text token. Fails if they leave no room in the context. */
tokens sampler_encode_prompt(sampler *s, const char *prompt);

typedef struct sample_report {
    int64_t count;                        /* of the tokens that were drawn */
    bool ended;                           /* the last of them was the end of the text */
    double prompt_seconds, later_seconds; /* up to the first token, and for the others */
} sample_report;

/* Streams up to `count` tokens that follow the prompt, as far as the context allows. `logits`, if given, is a growable
 * that receives the row that each was drawn from. */
sample_report sampler_run(sampler *s, tokens prompt, int64_t count, FILE *stream, ty_tensor *logits);

#endif
