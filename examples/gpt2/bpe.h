/* Byte-pair encoding: rules that each merge two neighbouring tokens into one, applied in the order they were added. */
#ifndef GPT2_BPE_H
#define GPT2_BPE_H

#include <stddef.h>
#include <stdint.h>

typedef struct bpe bpe;

/* With room for that many rules. */
bpe *bpe_new(size_t rules);
void bpe_free(bpe *b);
void bpe_add_rule(bpe *b, int32_t left, int32_t right, int32_t merged);
/* Merges a word's tokens in place, in O(count log count) time, and gives the number that are left. */
size_t bpe_merge(bpe *b, int32_t *tokens, size_t count);

#endif
