/* From one text to its ids, before any special tokens are put around them. */
#ifndef TARRY_TEXT_ENCODER_H
#define TARRY_TEXT_ENCODER_H

#include "tokenizer.h"

/* Appends to `out`. The text must be valid UTF-8. */
bool encode_text(job *j, const ty_tokenizer *t, span text, bool split_special_tokens, id_list *out);

#endif
