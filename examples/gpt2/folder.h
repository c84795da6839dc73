/* A model's folder as Hugging Face lays it out: config.json, the weights and the tokenizer's files. */
#ifndef GPT2_FOLDER_H
#define GPT2_FOLDER_H

#include "model.h"
#include "tokenizer.h"

/* Fails unless the folder describes a model that gpt2_new can make, with an embedding for each of these tokens. */
gpt2_config folder_read_config(const char *folder, const tokenizer *t);
void folder_load_weights(const char *folder, gpt2 *model);
/* Writes what `gpt2 generate` and transformers need. */
void folder_save(const char *folder, const gpt2 *model, const tokenizer *t);

#endif
