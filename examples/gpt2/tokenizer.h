/* GPT-2's byte-level BPE tokenizer. */
#ifndef GPT2_TOKENIZER_H
#define GPT2_TOKENIZER_H

#include <stddef.h>
#include <stdint.h>

typedef struct tokenizer tokenizer;

typedef struct tokens {
    int32_t *at; /* for the caller to free; it has room for one more */
    size_t count;
} tokens;

/* From a folder's vocab.json, merges.txt and any added_tokens.json; or else from its tokenizer.json. */
tokenizer *tokenizer_load(const char *folder);
/* One that has a token for each byte, one for the end of a text, and no merges. */
tokenizer *tokenizer_of_bytes(void);
void tokenizer_save(const tokenizer *t, const char *folder);
void tokenizer_free(tokenizer *t);

/* One more than the largest token. */
int32_t tokenizer_size(const tokenizer *t);
int32_t tokenizer_end_of_text(const tokenizer *t);

/* The text must be valid UTF-8. */
tokens tokenizer_encode(tokenizer *t, const char *text, size_t length);
/* A token's bytes, which need not be whole characters. */
const char *tokenizer_decode(const tokenizer *t, int32_t token, size_t *length);

#endif
