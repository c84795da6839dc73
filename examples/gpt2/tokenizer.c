#include "tokenizer.h"

#include "support.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

#define END_OF_TEXT "<|endoftext|>"

static const char *const file_names[] = {
    "vocab.json",     "merges.txt", "added_tokens.json", "special_tokens_map.json", "tokenizer_config.json",
    "tokenizer.json",
};
enum { VOCABULARY, MERGES, FILES = COUNT_OF(file_names) };

struct tokenizer {
    ty_tokenizer *native;
    int32_t end_of_text;
    char *files[FILES]; /* their contents, or NULL */
};

static tokenizer *tokenizer_new(ty_tokenizer *native, const char *folder) {
    tokenizer *t = allocate(1, sizeof *t);
    t->native = need(native);
    t->end_of_text = (int32_t)ty_tokenizer_token_to_id(native, END_OF_TEXT, strlen(END_OF_TEXT));
    if (t->end_of_text < 0) fail("%s: the tokenizer lacks the token " END_OF_TEXT, folder);
    return t;
}

tokenizer *tokenizer_load(const char *folder) {
    if (!folder_has(folder, ".")) fail("%s is not a folder; scripts/fetch-gpt2 downloads a model into one", folder);
    tokenizer *t = tokenizer_new(ty_tokenizer_load(folder), folder);
    for (size_t i = 0; i < FILES; i++)
        if (folder_has(folder, file_names[i]))
            t->files[i] = read_text(path_in(folder, file_names[i]).text, &(size_t){0});
    return t;
}

static char *dump(const json_t *value) {
    char *text = json_dumps(value, JSON_INDENT(2));
    if (!text) fail("out of memory");
    return text;
}

/* A vocabulary spells the printable bytes of Latin-1 as themselves, and the others as the characters from U+0100 on. */
static json_t *vocabulary_of_bytes(void) {
    json_t *vocabulary = json_object();
    for (int byte = 0, spare = 0x100; byte < 256; byte++) {
        bool printable = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
        char spelling[5] = "";
        utf8proc_encode_char(printable ? byte : spare++, (uint8_t *)spelling);
        json_object_set_new(vocabulary, spelling, json_integer(byte));
    }
    json_object_set_new(vocabulary, END_OF_TEXT, json_integer(256));
    return vocabulary;
}

tokenizer *tokenizer_of_bytes(void) {
    json_t *vocabulary = vocabulary_of_bytes();
    json_t *root = json_pack("{s:[{s:s, s:b}], s:{s:s, s:b}, s:{s:s}, s:{s:o, s:[]}}", "added_tokens", "content",
                             END_OF_TEXT, "special", true, "pre_tokenizer", "type", "ByteLevel", "add_prefix_space",
                             false, "decoder", "type", "ByteLevel", "model", "vocab", vocabulary, "merges");
    char *text = dump(root);
    tokenizer *t = tokenizer_new(ty_tokenizer_new(text, strlen(text)), "bytes");
    t->files[VOCABULARY] = dump(vocabulary);
    t->files[MERGES] = strdup("#version: 0.2\n");
    if (!t->files[MERGES]) fail("out of memory");
    free(text);
    json_decref(root);
    return t;
}

/* A file that an earlier model left in the folder could be preferred to this one's. */
void tokenizer_save(const tokenizer *t, const char *folder) {
    for (size_t i = 0; i < FILES; i++) {
        if (t->files[i])
            write_text(path_in(folder, file_names[i]).text, t->files[i]);
        else
            unlink(path_in(folder, file_names[i]).text);
    }
}

void tokenizer_free(tokenizer *t) {
    for (size_t i = 0; i < FILES; i++) free(t->files[i]);
    ty_tokenizer_free(t->native);
    free(t);
}

int32_t tokenizer_size(const tokenizer *t) { return (int32_t)ty_tokenizer_vocab_size(t->native); }

int32_t tokenizer_end_of_text(const tokenizer *t) { return t->end_of_text; }

tokens tokenizer_encode(tokenizer *t, const char *text, size_t length) {
    ty_encode_options options = ty_encode_defaults();
    options.padding = false;
    options.max_length = TY_END;
    ty_scope scope = ty_scope_open();
    ty_tensor *ids = ty_tokenizer_encode(t->native, text, length, &options);
    check(ty_check(ids));
    tokens out = {.count = (size_t)ty_numel(ids)};
    out.at = allocate(out.count + 1, sizeof *out.at);
    int64_t *wide = allocate(out.count, sizeof *wide); /* read as i32, they would need a kernel */
    check(ty_read(ids, wide, out.count * sizeof *wide, TY_I64));
    for (size_t i = 0; i < out.count; i++) out.at[i] = (int32_t)wide[i];
    free(wide);
    ty_scope_close(scope);
    return out;
}

ty_decode_stream *tokenizer_stream(const tokenizer *t, tokens prompt) {
    ty_decode_options options = ty_decode_defaults();
    options.skip_special_tokens = false;
    ty_decode_stream *stream = need(ty_decode_stream_new(t->native, &options));
    for (size_t i = 0; i < prompt.count; i++)
        if (!ty_decode_stream_step(stream, prompt.at[i], NULL)) fail("%s", ty_last_error());
    return stream;
}
