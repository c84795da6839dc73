/* The source tokenizer.json. */
#ifndef TARRY_TEXT_READ_H
#define TARRY_TEXT_READ_H

#include "json.h"
#include "tokenizer.h"

/* NULL on failure. */
ty_tokenizer *read_tokenizer(job *j, json_t *root);

/* Each takes its part of the file, and recurses into a Sequence, as deep as the JSON may nest. */
void read_normalizer(job *j, ty_tokenizer *t, json_t *object);
void read_pre_tokenizer(job *j, ty_tokenizer *t, json_t *object);
void read_decoder(job *j, ty_tokenizer *t, json_t *object);
void read_model(job *j, ty_tokenizer *t, json_t *object);

#endif
