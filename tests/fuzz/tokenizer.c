#include "fuzz.h"

#include <tarry/text.h>

static const char sample[] = "ab  Abc, 12<s> <x>\xc3\xa9"
                             "e\xcc\x81\xe2\x96\x81\xe6\x97\xa5\t\r\n\xf0\x9f\x98\x80 it's ";

/* A tokenizer that loads may still lack a token for the text, or make too much of it. */
static void require_fair(ty_status status) {
    fuzz_require(status == TY_OK || status == TY_ERROR_FORMAT || status == TY_ERROR_ARGUMENT);
}

static void use(const ty_tokenizer *t) {
    ty_encode_options options = ty_encode_defaults();
    options.padding = false;
    require_fair(ty_check(ty_tokenizer_encode(t, sample, sizeof sample - 1, &options)));
    options.split_special_tokens = true;
    const char *firsts[] = {sample, ""}, *seconds[] = {"a", sample};
    require_fair(ty_tokenizer_encode_pairs(t, firsts, seconds, 2, &options, (ty_tensor *[3]){0}));

    int64_t ids[64], size = ty_tokenizer_vocab_size(t);
    size_t count = size > 0 ? 64 : 0;
    for (size_t i = 0; i < count; i++) ids[i] = (int64_t)(i < 32 ? i : i * i) % size;
    char text[32];
    require_fair(ty_tokenizer_decode(t, ids, count, NULL, text, sizeof text, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ty_scope scope = ty_scope_open();
    ty_tokenizer *t = ty_tokenizer_load(fuzz_file(data, size));
    fuzz_require(t || ty_last_status() == TY_ERROR_FORMAT);
    if (t) use(t);
    ty_tokenizer_free(t);
    ty_scope_close(scope);
    return 0;
}
