/* A text encoder such as MiniLM, which makes one vector of a sentence. */
#ifndef EXAMPLES_ONNX_SENTENCES_H
#define EXAMPLES_ONNX_SENTENCES_H

#include "common.h"

#include <tarry/onnx.h>
#include <tarry/text.h>

/* The tensors of a batch, each (sentences, tokens), and the names that models give them. */
enum { IDS, MASK, TYPES, FIELDS };
extern const char *const field_names[FIELDS];

enum { MAX_TOKENS = 256 };

/* Cuts a sentence to MAX_TOKENS, and pads only to the longest. */
void tokenize(const ty_tokenizer *tokenizer, const char *const *sentences, size_t count, ty_tensor *batch[FIELDS]);
/* (sentences, width): the mean of each sentence's token vectors, scaled to length 1. */
ty_tensor *embed(ty_function *encoder, ty_tensor *const batch[FIELDS]);

#endif
