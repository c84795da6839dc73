/* A tokenizer, as a source such as tokenizer.json fills it in. Encoding goes through its parts in this order:
 *
 *     added tokens -> normaliser -> normalised added tokens -> pre-tokeniser -> model -> truncation, template, padding
 *
 * An added token leaves the line where it is found. */
#ifndef TARRY_TEXT_TOKENIZER_H
#define TARRY_TEXT_TOKENIZER_H

#include "model.h"
#include "steps.h"

#include <tarry/text.h>

enum { MAX_TEMPLATE = 256, MAX_PADDING = 1 << 24 };

typedef struct added_token {
    span content;
    int32_t id;
    bool special;
    bool normalized;     /* it is looked for after the normaliser, in its own normalised form */
    bool single_word;    /* it does not count next to a letter or a digit */
    bool lstrip, rstrip; /* it swallows the white space on that side */
} added_token;

/* How the ids of one text or of two are laid out among special tokens. */
typedef struct template {
    struct template_item {
        int32_t text; /* 0 or 1; or NONE for the token `id` */
        int32_t id, type_id;
    } at[MAX_TEMPLATE];
    size_t count;
}
template;

typedef struct truncation {
    int64_t max_length; /* or TY_END */
    enum { LONGEST_FIRST, ONLY_FIRST, ONLY_SECOND } strategy;
    bool left;
} truncation;

typedef struct padding {
    size_t length, multiple; /* either may be 0 */
    int32_t id, type_id;
    bool left;
} padding;

/* Tokens flow through a decoder's stages, and what leaves the last is the text. */
typedef enum stage_kind {
    STAGE_REWRITE,       /* each token by `step`, or only the first */
    STAGE_SEPARATE,      /* puts a space before all but the first, or takes off the prefix `step.content` instead */
    STAGE_SUFFIX,        /* rewrites each by `step`, but the last by a replacement with nothing */
    STAGE_BYTE_FALLBACK, /* joins runs such as <0xC3><0xA9> */
    STAGE_BYTE_LEVEL,    /* turns spellings into bytes, and joins all tokens into one */
    STAGE_FUSE,          /* joins all tokens into one */
    STAGE_STRIP          /* takes the character `step.content` off the ends of each, at most `start` and `stop` times */
} stage_kind;

typedef struct stage {
    stage_kind kind;
    step step;
    bool only_first;
    size_t start, stop;
} stage;

struct ty_tokenizer {
    pool memory;
    LIST(span) tokens; /* by id; `at` is NULL in a gap */
    bool *special;     /* by id */

    LIST(added_token) added;
    trie added_by_content, added_raw, added_normalized; /* their values index `added` */
    pattern *word_character;

    step_list normalizer, pre_tokenizer;
    model model;
    template templates[2]; /* for one text, and for two */
    truncation truncation;
    padding padding;
    stage decoder[MAX_STEPS];
    size_t stage_count;
};

/* A source calls these in order. Between the second and the third it sets up the model, the steps and the rest. */
ty_tokenizer *tokenizer_begin(job *j);
/* Copies the entries' text. Their values are the ids. */
bool tokenizer_set_vocabulary(job *j, ty_tokenizer *t, trie_entry *entries, size_t count);
/* Gives ids to the added tokens whose id is NONE, and checks the others. If the job fails, it frees t and gives NULL.
 */
ty_tokenizer *tokenizer_finish(job *j, ty_tokenizer *t);

/* Checks what the calls of the API are given. Options may be NULL. */
bool check_tokenizer(job *j, const ty_tokenizer *t, const uint32_t *options_version);

#endif
