#include "sentences.h"

#include <string.h>

const char *const field_names[FIELDS] = {"input_ids", "attention_mask", "token_type_ids"};

void tokenize(const ty_tokenizer *tokenizer, const char *const *sentences, size_t count, ty_tensor *batch[FIELDS]) {
    ty_encode_options options = ty_encode_defaults();
    options.split_special_tokens = true;
    options.padding = false;
    options.max_length = MAX_TOKENS;
    check(ty_tokenizer_encode_batch(tokenizer, sentences, count, &options, batch));
}

static int field_named(const char *name) {
    for (int field = 0; field < FIELDS; field++)
        if (strcmp(name, field_names[field]) == 0) return field;
    fail("the model is no text encoder: its inputs must be among input_ids, attention_mask and token_type_ids");
}

ty_tensor *embed(ty_function *encoder, ty_tensor *const batch[FIELDS]) {
    ty_tensor *in[FIELDS];
    size_t inputs = ty_function_count(encoder, TY_ROLE_INPUT);
    for (size_t i = 0; i < inputs; i++) {
        int field = field_named(ty_function_info(encoder, TY_ROLE_INPUT, i)->name);
        in[i] = batch[field];
    }
    ty_tensor *vectors = first_output(encoder, in, inputs); /* (sentences, tokens, width) */
    ty_tensor *sums = ty_sum(ty_mul(vectors, ty_unsqueeze(batch[MASK], -1)), TY_DIMS(1), false);
    return ty_normalize(sums, 2, TY_DIMS(1), 1e-12);
}
