#include "encoder.h"

#include <utf8proc.h>

typedef struct encoder {
    const ty_tokenizer *tokenizer;
    rewriter rewriter;
    walk normalizer, pre_tokenizer;
    segmenter segmenter;
} encoder;

static bool is_space_at(span text, size_t position) {
    int32_t c = utf8_next(text, &position);
    utf8proc_category_t category = utf8proc_category(c);
    return (c >= '\t' && c <= '\r') || c == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

static bool is_word_at(encoder *e, span text, size_t position) {
    search s = {.pattern = e->tokenizer->word_character, .text = {text.at + position, utf8_size(text.at[position])}};
    return search_next(e->rewriter.job, &e->rewriter.matcher, &s);
}

/* The longest added token at `start`, or NULL. */
static const added_token *match_at(const encoder *e, const trie *among, span text, size_t start, size_t *stop) {
    const added_token *longest = NULL;
    for (int32_t node = TRIE_ROOT; start < text.length && (node = trie_child(among, node, text.at[start++])) != NONE;) {
        if (among->values[node] == NONE) continue;
        longest = &e->tokenizer->added.at[among->values[node]];
        *stop = start;
    }
    return longest;
}

static bool counts(encoder *e, const added_token *token, span text, size_t start, size_t stop) {
    if (usable(&e->segmenter, token->id) == NONE) return false;
    return !token->single_word || ((start == 0 || !is_word_at(e, text, utf8_floor(text, start - 1))) &&
                                   (stop == text.length || !is_word_at(e, text, stop)));
}

/* Emits the added tokens of a piece, leftmost and longest first, and walks what lies between them. */
static bool split_at_added_tokens(encoder *e, const trie *among, piece p, walk *between) {
    span text = p.text;
    size_t done = 0, spaces_end = 0;
    for (size_t start = 0, stop = 0; start < text.length; start = stop) {
        stop = start + 1;
        const added_token *token = match_at(e, among, text, start, &stop);
        if (!token || !counts(e, token, text, start, stop)) continue;
        while (token->lstrip && start > done && is_space_at(text, utf8_floor(text, start - 1)))
            start = utf8_floor(text, start - 1);
        if (start > done && !walk_run(between, (piece){span_slice(text, done, start), p.first && done == 0}))
            return false;
        /* A token of white space can lie within what the last one swallowed, which is not scanned again. */
        if (spaces_end < stop) spaces_end = stop;
        while (token->rstrip && spaces_end < text.length && is_space_at(text, spaces_end))
            spaces_end += utf8_size(text.at[spaces_end]);
        size_t end = token->rstrip ? spaces_end : stop;
        bool swallowed = token->lstrip && end <= done;
        if (!swallowed && !PUSH(e->rewriter.job, e->segmenter.out, token->id)) return false;
        done = end;
    }
    return job_ok(e->rewriter.job) && walk_run(between, (piece){span_from(text, done), p.first && done == 0});
}

static bool take_normalized(void *user, piece p) {
    encoder *e = user;
    return split_at_added_tokens(e, &e->tokenizer->added_normalized, p, &e->pre_tokenizer);
}

static bool take_word(void *user, piece p) { return segment(user, p.text); }

bool encode_text(job *j, const ty_tokenizer *t, span text, bool split_special_tokens, id_list *out) {
    encoder e = {
        .tokenizer = t,
        .rewriter = {.job = j},
        .normalizer = {.rewriter = &e.rewriter, .steps = &t->normalizer, .sink = take_normalized, .user = &e},
        .pre_tokenizer = {.rewriter = &e.rewriter, .steps = &t->pre_tokenizer, .sink = take_word, .user = &e.segmenter},
        .segmenter = {.job = j, .model = &t->model, .forbidden = split_special_tokens ? t->special : NULL, .out = out},
    };
    rewriter_allow(&e.rewriter, text.length);
    split_at_added_tokens(&e, &t->added_raw, (piece){text, true}, &e.normalizer);
    segmenter_free(&e.segmenter);
    walk_free(&e.pre_tokenizer);
    walk_free(&e.normalizer);
    matcher_free(&e.rewriter.matcher);
    return job_ok(j);
}
