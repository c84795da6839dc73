/* Text is cut at special tokens such as <|endoftext|>, what lies between is cut into words by a regular expression, and
 * each word's bytes are merged by BPE. The files spell a token with one printable character for each of its bytes. */
#include "tokenizer.h"

#include "bpe.h"
#include "support.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define END_OF_TEXT "<|endoftext|>"
#define MAX_TOKENS (1 << 24)

/* Unicode's white space; PCRE2's own \s has U+180E too. */
#define SPACE "\\t-\\r\\x{85}\\p{Z}"
#define WORD_PATTERN                                                                                                   \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^" SPACE "\\p{L}\\p{N}]+|[" SPACE "]+(?![^" SPACE "])|[" SPACE "]" \
    "+"

/* The characters that stand for bytes are all below this. */
enum { SYMBOL_LIMIT = 324 };

typedef struct piece {
    char *bytes;
    size_t length;
} piece;

struct tokenizer {
    json_t *vocabulary; /* from spellings to tokens */
    json_t *special;    /* from plain text to tokens */
    json_t *merges;     /* strings of two spellings with a space between */
    int32_t size, byte_tokens[256];
    piece *pieces; /* for each token */
    bpe *rules;
    pcre2_code *word_pattern;
    pcre2_match_data *match;
};

/* The printable characters of Latin-1 stand for themselves, and those from U+0100 on for the other bytes, in order. */
static int symbol_of(int byte) {
    if (byte <= ' ') return 256 + byte;
    if (byte >= 0x7f && byte <= 0xa0) return 256 + 33 + (byte - 0x7f);
    return byte == 0xad ? SYMBOL_LIMIT - 1 : byte;
}

typedef struct spelling {
    char text[3];
} spelling;

static spelling spell_byte(int byte) {
    int symbol = symbol_of(byte);
    if (symbol < 0x80) return (spelling){{(char)symbol}};
    return (spelling){{(char)(0xc0 | symbol >> 6), (char)(0x80 | (symbol & 0x3f))}};
}

static piece plain_piece(const char *text) {
    size_t length = strlen(text);
    return (piece){memcpy(allocate(length + 1, 1), text, length + 1), length};
}

/* `byte_of` inverts symbol_of, with -1 for the other characters. A token that has one of those is plain text. */
static piece spelled_piece(const char *text, const int *byte_of) {
    piece p = {allocate(strlen(text), 1), 0};
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        int symbol = *c < 0xe0 ? *c : SYMBOL_LIMIT;
        if (*c >= 0x80 && *c < 0xe0) symbol = (symbol & 0x1f) << 6 | (*++c & 0x3f);
        if (symbol >= SYMBOL_LIMIT || byte_of[symbol] < 0) {
            free(p.bytes);
            return plain_piece(text);
        }
        p.bytes[p.length++] = (char)byte_of[symbol];
    }
    return p;
}

static void count_tokens(tokenizer *t, json_t *table, const char *folder) {
    const char *text;
    json_t *value;
    json_object_foreach(table, text, value) {
        json_int_t token = json_integer_value(value);
        if (!text[0] || !json_is_integer(value) || token < 0 || token >= MAX_TOKENS)
            fail("%s: the token \"%s\" must have text, and a number from 0 to %d", folder, text, MAX_TOKENS - 1);
        if (token >= t->size) t->size = (int32_t)token + 1;
    }
}

static void set_piece(tokenizer *t, const json_t *token, piece p) {
    piece *slot = &t->pieces[json_integer_value(token)];
    free(slot->bytes);
    *slot = p;
}

static void make_pieces(tokenizer *t) {
    int byte_of[SYMBOL_LIMIT];
    memset(byte_of, -1, sizeof byte_of);
    for (int byte = 0; byte < 256; byte++) byte_of[symbol_of(byte)] = byte;
    t->pieces = allocate((size_t)t->size, sizeof *t->pieces);
    const char *text;
    json_t *token;
    json_object_foreach(t->vocabulary, text, token) set_piece(t, token, spelled_piece(text, byte_of));
    json_object_foreach(t->special, text, token) set_piece(t, token, plain_piece(text));
}

static int32_t token_of(const tokenizer *t, const char *text, const char *folder) {
    const json_t *token = json_object_get(t->vocabulary, text);
    if (!token) fail("%s: the tokenizer needs the token \"%s\", which its vocabulary lacks", folder, text);
    return (int32_t)json_integer_value(token);
}

static void add_merge(tokenizer *t, const char *merge, const char *folder) {
    const char *space = merge ? strchr(merge, ' ') : NULL;
    if (!space) fail("%s: the merge \"%s\" must be two tokens with a space between", folder, merge ? merge : "");
    piece text = plain_piece(merge);
    char *gap = text.bytes + (space - merge);
    *gap = '\0';
    int32_t left = token_of(t, text.bytes, folder);
    int32_t right = token_of(t, space + 1, folder);
    memcpy(gap, space + 1, strlen(space));
    bpe_add_rule(t->rules, left, right, token_of(t, text.bytes, folder));
    free(text.bytes);
}

static void compile_word_pattern(tokenizer *t) {
    int problem;
    PCRE2_SIZE offset;
    t->word_pattern =
        pcre2_compile((PCRE2_SPTR)WORD_PATTERN, PCRE2_ZERO_TERMINATED, PCRE2_UTF | PCRE2_UCP, &problem, &offset, NULL);
    t->match = pcre2_match_data_create(1, NULL);
    if (!t->word_pattern || !t->match) fail("PCRE2 lacks memory or Unicode support (error %d)", problem);
    pcre2_jit_compile(t->word_pattern, PCRE2_JIT_COMPLETE); /* where it cannot, matching is only slower */
}

/* Takes over the three references. `folder` is for messages. */
static tokenizer *tokenizer_new(json_t *vocabulary, json_t *special, json_t *merges, const char *folder) {
    tokenizer *t = allocate(1, sizeof *t);
    *t = (tokenizer){.vocabulary = vocabulary, .special = special, .merges = merges};
    count_tokens(t, vocabulary, folder);
    count_tokens(t, special, folder);
    if (!json_object_get(special, END_OF_TEXT))
        json_object_set_new(special, END_OF_TEXT, json_integer(token_of(t, END_OF_TEXT, folder)));
    make_pieces(t);
    for (int byte = 0; byte < 256; byte++) t->byte_tokens[byte] = token_of(t, spell_byte(byte).text, folder);
    t->rules = bpe_new(json_array_size(merges));
    for (size_t i = 0; i < json_array_size(merges); i++)
        add_merge(t, json_string_value(json_array_get(merges, i)), folder);
    compile_word_pattern(t);
    return t;
}

tokenizer *tokenizer_of_bytes(void) {
    json_t *vocabulary = json_object();
    for (int byte = 0; byte < 256; byte++) json_object_set_new(vocabulary, spell_byte(byte).text, json_integer(byte));
    json_object_set_new(vocabulary, END_OF_TEXT, json_integer(256));
    return tokenizer_new(vocabulary, json_object(), json_array(), "bytes");
}

static tokenizer *load_separate_files(const char *folder) {
    json_t *vocabulary = read_json(path_in(folder, "vocab.json").text);
    bool has_added = folder_has(folder, "added_tokens.json");
    json_t *special = has_added ? read_json(path_in(folder, "added_tokens.json").text) : json_object();
    json_t *merges = json_array();
    size_t length;
    char *text = read_text(path_in(folder, "merges.txt").text, &length);
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if (strncmp(line, "#version", 8) != 0) json_array_append_new(merges, json_string(line));
    free(text);
    return tokenizer_new(vocabulary, special, merges, folder);
}

/* Newer files give a merge as a pair, and older ones as a string. */
static json_t *merge_as_string(json_t *merge) {
    const char *left;
    const char *right;
    return json_unpack(merge, "[ss!]", &left, &right) == 0 ? json_sprintf("%s %s", left, right) : json_incref(merge);
}

static tokenizer *load_single_file(const char *folder) {
    path file = path_in(folder, "tokenizer.json");
    json_t *root = read_json(file.text);
    json_t *vocabulary;
    json_t *listed;
    const char *splitter;
    int prefix_space = 0;
    if (json_unpack(root, "{s?n, s:{s:s, s?b}, s:{s:o, s:o}}", "normalizer", "pre_tokenizer", "type", &splitter,
                    "add_prefix_space", &prefix_space, "model", "vocab", &vocabulary, "merges", &listed) != 0 ||
        strcmp(splitter, "ByteLevel") != 0 || prefix_space)
        fail("%s is not like GPT-2's: byte-level BPE with no normalizer and no prefix space", file.text);

    json_t *merges = json_array();
    json_t *special = json_object();
    size_t i;
    json_t *item;
    json_array_foreach(listed, i, item) json_array_append_new(merges, merge_as_string(item));
    json_array_foreach(json_object_get(root, "added_tokens"), i, item) {
        if (json_object_set(special, json_string_value(json_object_get(item, "content")), json_object_get(item, "id")))
            fail("%s: added token %zu lacks its content or its id", file.text, i);
    }
    tokenizer *t = tokenizer_new(json_incref(vocabulary), special, merges, folder);
    json_decref(root);
    return t;
}

tokenizer *tokenizer_load(const char *folder) {
    if (!folder_has(folder, ".")) fail("%s is not a folder; scripts/fetch-gpt2 downloads a model into one", folder);
    if (folder_has(folder, "vocab.json") && folder_has(folder, "merges.txt")) return load_separate_files(folder);
    if (folder_has(folder, "tokenizer.json")) return load_single_file(folder);
    fail("%s has no tokenizer: it needs vocab.json and merges.txt, or tokenizer.json", folder);
}

void tokenizer_save(const tokenizer *t, const char *folder) {
    char *text = NULL;
    size_t length;
    FILE *merges = open_memstream(&text, &length);
    if (!merges) fail("out of memory");
    fputs("#version: 0.2\n", merges);
    for (size_t i = 0; i < json_array_size(t->merges); i++)
        fprintf(merges, "%s\n", json_string_value(json_array_get(t->merges, i)));
    if (fclose(merges) != 0) fail("out of memory");
    write_text(path_in(folder, "merges.txt").text, text);
    free(text);
    write_json(path_in(folder, "vocab.json").text, json_incref(t->vocabulary));
    write_json(path_in(folder, "added_tokens.json").text, json_incref(t->special));
    /* transformers would prefer one that an earlier model left in the folder. */
    unlink(path_in(folder, "tokenizer.json").text);
}

void tokenizer_free(tokenizer *t) {
    for (int32_t token = 0; token < t->size; token++) free(t->pieces[token].bytes);
    free(t->pieces);
    bpe_free(t->rules);
    pcre2_match_data_free(t->match);
    pcre2_code_free(t->word_pattern);
    json_decref(t->vocabulary);
    json_decref(t->special);
    json_decref(t->merges);
    free(t);
}

int32_t tokenizer_size(const tokenizer *t) { return t->size; }

int32_t tokenizer_end_of_text(const tokenizer *t) {
    return (int32_t)json_integer_value(json_object_get(t->special, END_OF_TEXT));
}

const char *tokenizer_decode(const tokenizer *t, int32_t token, size_t *length) {
    *length = t->pieces[token].length;
    return t->pieces[token].bytes;
}

/* The pattern matches at every character, so each word starts where the last one ended. */
static void encode_words(tokenizer *t, const char *text, size_t length, tokens *out) {
    for (size_t start = 0; start < length;) {
        int result = pcre2_match(t->word_pattern, (PCRE2_SPTR)text, length, start, PCRE2_NO_UTF_CHECK, t->match, NULL);
        if (result < 0) fail("PCRE2 cannot split the text into words (error %d)", result);
        size_t end = pcre2_get_ovector_pointer(t->match)[1];
        int32_t *word = out->at + out->count;
        for (size_t i = start; i < end; i++) word[i - start] = t->byte_tokens[(unsigned char)text[i]];
        out->count += bpe_merge(t->rules, word, end - start);
        start = end;
    }
}

/* The length of the longest special token that the text starts with, or 0. */
static size_t match_special(const tokenizer *t, const char *text, size_t length, int32_t *token) {
    size_t longest = 0;
    const char *candidate;
    json_t *value;
    json_object_foreach(t->special, candidate, value) {
        size_t size = strlen(candidate);
        if (size <= longest || size > length || memcmp(text, candidate, size) != 0) continue;
        longest = size;
        *token = (int32_t)json_integer_value(value);
    }
    return longest;
}

tokens tokenizer_encode(tokenizer *t, const char *text, size_t length) {
    tokens out = {allocate(length + 1, sizeof *out.at), 0};
    size_t start = 0;
    for (size_t at = 0; at < length;) {
        int32_t token = 0;
        size_t matched = match_special(t, text + at, length - at, &token);
        if (matched == 0) {
            at++;
            continue;
        }
        encode_words(t, text + start, at - start, &out);
        out.at[out.count++] = token;
        at += matched;
        start = at;
    }
    encode_words(t, text + start, length - start, &out);
    return out;
}
