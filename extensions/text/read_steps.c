/* The normalisers, pre-tokenisers and decoders of tokenizer.json, each spelt in a few steps or stages. */
#include "read.h"

#include <stdio.h>

#define GPT2_WORDS "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

typedef struct reader {
    section settings;
    ty_tokenizer *tokenizer;
    step_list *steps;
} reader;

static pattern *regex(reader *r, const char *source) { return pattern_of_pcre(r->settings.job, source); }
static pattern *literal(reader *r, span text) { return pattern_of_literal(r->settings.job, text); }
static span kept(reader *r, span text) { return pool_copy(r->settings.job, &r->tokenizer->memory, text); }

/* It takes over the pattern, which it frees if there is no room for the step. */
static bool has_room(reader *r, size_t count, pattern *p) {
    if (count < MAX_STEPS) return true;
    pcre2_code_free(p);
    return REFUSE(r->settings.job, "the %s has more than the limit of %d steps", r->settings.name, MAX_STEPS);
}

static void add(reader *r, step s) {
    if (has_room(r, r->steps->count, s.pattern)) r->steps->at[r->steps->count++] = s;
}

static step replacement(pattern *p, span content) {
    return (step){.kind = STEP_REPLACE, .pattern = p, .content = content};
}

static void add_removal(reader *r, const char *source) { add(r, replacement(regex(r, source), SPAN(""))); }

static void add_split(reader *r, pattern *p, split_behavior behavior, bool invert) {
    add(r, (step){.kind = STEP_SPLIT, .pattern = p, .behavior = behavior, .invert = invert});
}

/* Version 2 names the dialect. It writes another than Oniguruma's only for GPT-2's pattern, which is alike in both. */
static span take_regex(section *choice) {
    if (!json_is_object(json_object_get(choice->object, "Regex"))) return take_text(choice, "Regex", NULL);
    section s = section_open(choice->job, "pattern", take(choice, "Regex"));
    span source = take_text(&s, "pattern", NULL);
    TAKE_CHOICE(&s, "syntax", REQUIRED, "oniguruma", span_equal(source, SPAN(GPT2_WORDS)) ? "fancy_regex" : NULL);
    section_close(&s);
    return source;
}

static pattern *take_pattern(section *s) {
    section choice = section_open(s->job, "pattern", need_of_type(s, "pattern", JSON_OBJECT));
    bool is_regex = json_object_get(choice.object, "Regex");
    span source = is_regex ? take_regex(&choice) : take_text(&choice, "String", NULL);
    section_close(&choice);
    return is_regex ? pattern_of_oniguruma(s->job, source) : pattern_of_literal(s->job, source);
}

static step take_replacement(reader *r) {
    return replacement(take_pattern(&r->settings), kept(r, take_text(&r->settings, "content", NULL)));
}

static void read_each(reader *r, const char *key, void (*read)(job *, ty_tokenizer *, json_t *)) {
    json_t *list = need_of_type(&r->settings, key, JSON_ARRAY);
    for (size_t i = 0; i < json_array_size(list) && job_ok(r->settings.job); i++)
        read(r->settings.job, r->tokenizer, json_array_get(list, i));
}

static void read_bert_normalizer(reader *r) {
    section *s = &r->settings;
    if (take_bool(s, "clean_text", true)) {
        add_removal(r, "[\\p{Co}" BERT_CONTROLS "]");
        add(r, replacement(regex(r, "(?! )" SPACES), SPAN(" ")));
    }
    if (take_bool(s, "handle_chinese_chars", true))
        add(r, (step){.kind = STEP_SURROUND, .pattern = regex(r, "[" BERT_CHINESE "]"), .content = SPAN(" ")});
    bool lowercase = take_bool(s, "lowercase", true);
    if (take_bool(s, "strip_accents", lowercase)) {
        add(r, (step){.kind = STEP_NORMAL_FORM});
        add_removal(r, "[" BERT_ACCENTS "]");
    }
    if (lowercase) add(r, (step){.kind = STEP_LOWERCASE});
}

static void read_charsmap(reader *r) {
    step mapping = {.kind = STEP_CHARSMAP};
    span base64 = take_text(&r->settings, "precompiled_charsmap", NULL);
    if (charsmap_read(r->settings.job, &r->tokenizer->memory, base64, &mapping.charsmap)) add(r, mapping);
}

void read_normalizer(job *j, ty_tokenizer *t, json_t *object) {
    enum { SEQUENCE, NFD, NFC, NFKD, NFKC, LOWERCASE, BERT, STRIP, ACCENTS, NMT, PRECOMPILED, REPLACE, PREPEND, BYTES };
    reader *r = &(reader){section_open(j, "normalizer", object), t, &t->normalizer};
    section *s = &r->settings;
    int type = TAKE_CHOICE(s, "type", REQUIRED, "Sequence", "NFD", "NFC", "NFKD", "NFKC", "Lowercase", "BertNormalizer",
                           "Strip", "StripAccents", "Nmt", "Precompiled", "Replace", "Prepend", "ByteLevel");
    switch (type) {
    case SEQUENCE: read_each(r, "normalizers", read_normalizer); break;
    case LOWERCASE: add(r, (step){.kind = STEP_LOWERCASE}); break;
    case BERT: read_bert_normalizer(r); break;
    case STRIP:
        if (take_bool(s, "strip_left", true)) add_removal(r, "\\A" SPACES "+");
        if (take_bool(s, "strip_right", true)) add_removal(r, "(?<!" SPACES ")" SPACES "++\\z");
        break;
    case ACCENTS: add_removal(r, "\\p{M}"); break;
    case NMT:
        add_removal(r, "[\\x01-\\x08\\x0b\\x0e-\\x1f\\x7f\\x8f\\x9f]");
        add(r, replacement(regex(r, "[\\t\\n\\f\\r\\x{1680}\\x{200b}-\\x{200f}\\x{2028}\\x{2029}\\x{2581}\\x{feff}"
                                    "\\x{fffd}]"),
                           SPAN(" ")));
        break;
    case PRECOMPILED: read_charsmap(r); break;
    case REPLACE: add(r, take_replacement(r)); break;
    case PREPEND: add(r, (step){.kind = STEP_PREPEND, .content = kept(r, take_text(s, "prepend", NULL))}); break;
    case BYTES: add(r, (step){.kind = STEP_SPELL_BYTES}); break;
    default:
        add(r, (step){.kind = STEP_NORMAL_FORM, .compatibility = type >= NFKD, .compose = type == NFC || type == NFKC});
    }
    section_close(s);
}

static split_behavior take_behavior(section *s) {
    return (split_behavior)TAKE_CHOICE(s, "behavior", SPLIT_ISOLATED, "Removed", "Isolated", "MergedWithPrevious",
                                       "MergedWithNext", "Contiguous");
}

typedef struct metaspace {
    span mark;
    enum { PREPEND_ALWAYS, PREPEND_FIRST, PREPEND_NEVER } scheme;
    bool split;
} metaspace;

/* Older files have add_prefix_space, and a copy of the mark in str_rep. */
static metaspace take_metaspace(reader *r) {
    section *s = &r->settings;
    metaspace m = {.mark = kept(r, take_character(s, "replacement")), .split = take_bool(s, "split", true)};
    bool prefix = take_bool(s, "add_prefix_space", true);
    m.scheme = TAKE_CHOICE(s, "prepend_scheme", prefix ? PREPEND_ALWAYS : PREPEND_NEVER, "always", "first", "never");
    if (!prefix && m.scheme != PREPEND_NEVER) REFUSE(s->job, "add_prefix_space contradicts prepend_scheme");
    PASS_OVER(s, "str_rep");
    return m;
}

static void add_metaspace(reader *r, metaspace m) {
    add(r, replacement(literal(r, SPAN(" ")), m.mark));
    if (m.scheme != PREPEND_NEVER)
        add(r,
            (step){STEP_PREPEND, .content = m.mark, .unless_present = true, .only_first = m.scheme == PREPEND_FIRST});
    if (m.split) add_split(r, literal(r, m.mark), SPLIT_MERGED_WITH_NEXT, false);
}

static void add_prefix_space(reader *r) {
    add(r, (step){.kind = STEP_PREPEND, .content = SPAN(" "), .unless_present = true});
}

/* Leaves one mark between words, which may be the next word's own. */
static void add_word_marks(reader *r, span mark) {
    char needless[128];
    snprintf(needless, sizeof needless, "\\A" SPACES "+|(?<!" SPACES ")" SPACES "++(?=\\z|\\x{%x})",
             (unsigned)(mark.length ? utf8_next(mark, &(size_t){0}) : ' '));
    add(r, (step){.kind = STEP_REPLACE, .pattern = regex(r, needless), .keeps_first = true});
    add(r, replacement(regex(r, SPACES "+"), mark));
}

void read_piece_normalizer(job *j, ty_tokenizer *t, json_t *object) {
    reader *r = &(reader){section_open(j, "piece_normalizer", object), t, &t->pre_tokenizer};
    section *s = &r->settings;
    if (TAKE_CHOICE(s, "type", REQUIRED, "PrefixSpace", "Metaspace") == 0) {
        add_prefix_space(r);
    } else {
        metaspace m = {.mark = kept(r, take_character(s, "replacement"))};
        m.scheme = TAKE_CHOICE(s, "prepend", PREPEND_ALWAYS, "always", "first", "never");
        if (TAKE_CHOICE(s, "whitespace_match", 0, "only_space", "any_unicode") == 1) add_word_marks(r, m.mark);
        add_metaspace(r, m);
    }
    section_close(s);
}

static void read_byte_level(reader *r) {
    section *s = &r->settings;
    if (take_bool(s, "add_prefix_space", true)) add_prefix_space(r);
    if (take_bool(s, "use_regex", true))
        add_split(r, pattern_of_oniguruma(s->job, SPAN(GPT2_WORDS)), SPLIT_ISOLATED, false);
    add(r, (step){.kind = STEP_SPELL_BYTES});
    PASS_OVER(s, "trim_offsets");
}

void read_pre_tokenizer(job *j, ty_tokenizer *t, json_t *object) {
    enum { SEQUENCE, BYTE_LEVEL, METASPACE, BERT, WHITESPACE, AT_SPACES, AT_PUNCTUATION, DIGITS, DELIMITER, SPLIT };
    reader *r = &(reader){section_open(j, "pre_tokenizer", object), t, &t->pre_tokenizer};
    section *s = &r->settings;
    switch (TAKE_CHOICE(s, "type", REQUIRED, "Sequence", "ByteLevel", "Metaspace", "BertPreTokenizer", "Whitespace",
                        "WhitespaceSplit", "Punctuation", "Digits", "CharDelimiterSplit", "Split")) {
    case SEQUENCE: read_each(r, "pretokenizers", read_pre_tokenizer); break;
    case BYTE_LEVEL: read_byte_level(r); break;
    case METASPACE: add_metaspace(r, take_metaspace(r)); break;
    case BERT:
        add_split(r, regex(r, SPACES), SPLIT_REMOVED, false);
        add_split(r, regex(r, "[" BERT_PUNCTUATION "]"), SPLIT_ISOLATED, false);
        break;
    case WHITESPACE:
        add_split(r, regex(r, "[" WORD_CHARACTERS JOINERS "]+|[^" WORD_CHARACTERS JOINERS SPACES "]+"), SPLIT_REMOVED,
                  true);
        break;
    case AT_SPACES: add_split(r, regex(r, SPACES), SPLIT_REMOVED, false); break;
    case AT_PUNCTUATION: add_split(r, regex(r, "[" BERT_PUNCTUATION "]"), take_behavior(s), false); break;
    case DIGITS:
        add_split(r, regex(r, "[\\p{N}" NEW_NUMBERS NEWEST_NUMBERS "]"),
                  take_bool(s, "individual_digits", false) ? SPLIT_ISOLATED : SPLIT_CONTIGUOUS, false);
        break;
    case DELIMITER: add_split(r, literal(r, take_character(s, "delimiter")), SPLIT_REMOVED, false); break;
    default: add_split(r, take_pattern(s), take_behavior(s), take_bool(s, "invert", false));
    }
    section_close(s);
}

static void add_stage(reader *r, stage g) {
    ty_tokenizer *t = r->tokenizer;
    if (has_room(r, t->stage_count, g.step.pattern)) t->decoder[t->stage_count++] = g;
}

static void add_rewrite(reader *r, span old, span content, bool only_first) {
    add_stage(r, (stage){STAGE_REWRITE, replacement(literal(r, old), content), .only_first = only_first});
}

static void read_wordpiece_decoder(reader *r) {
    static const char *const cleanups[][2] = {
        {" .", "."},   {" ?", "?"},           {" !", "!"},   {" ,", ","},     {" ' ", "'"},    {" n't", "n't"},
        {" 'm", "'m"}, {" do not", " don't"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
    };
    add_stage(r, (stage){.kind = STAGE_SEPARATE, .step.content = kept(r, take_text(&r->settings, "prefix", "##"))});
    if (!take_bool(&r->settings, "cleanup", true)) return;
    for (size_t i = 0; i < COUNT_OF(cleanups); i++)
        add_rewrite(r, span_of(cleanups[i][0]), span_of(cleanups[i][1]), false);
}

static void read_metaspace_decoder(reader *r) {
    metaspace m = take_metaspace(r);
    if (m.scheme != PREPEND_NEVER) add_rewrite(r, m.mark, SPAN(""), true);
    add_rewrite(r, m.mark, SPAN(" "), false);
}

void read_decoder(job *j, ty_tokenizer *t, json_t *object) {
    enum { SEQUENCE, BYTE_LEVEL, METASPACE, WORDPIECE, BPE, REPLACE, BYTE_FALLBACK, FUSE, STRIP };
    reader *r = &(reader){section_open(j, "decoder", object), t, NULL};
    section *s = &r->settings;
    switch (TAKE_CHOICE(s, "type", REQUIRED, "Sequence", "ByteLevel", "Metaspace", "WordPiece", "BPEDecoder", "Replace",
                        "ByteFallback", "Fuse", "Strip")) {
    case SEQUENCE: read_each(r, "decoders", read_decoder); break;
    case BYTE_LEVEL:
        PASS_OVER(s, "add_prefix_space", "trim_offsets", "use_regex");
        add_stage(r, (stage){.kind = STAGE_BYTE_LEVEL});
        break;
    case METASPACE: read_metaspace_decoder(r); break;
    case WORDPIECE: read_wordpiece_decoder(r); break;
    case BPE:
        add_stage(r, (stage){STAGE_SUFFIX, .step = replacement(literal(r, take_text(s, "suffix", "</w>")), SPAN(" "))});
        break;
    case REPLACE: add_stage(r, (stage){STAGE_REWRITE, .step = take_replacement(r)}); break;
    case BYTE_FALLBACK: add_stage(r, (stage){.kind = STAGE_BYTE_FALLBACK}); break;
    case FUSE: add_stage(r, (stage){.kind = STAGE_FUSE}); break;
    default:
        add_stage(r, (stage){.kind = STAGE_STRIP,
                             .step.content = kept(r, take_character(s, "content")),
                             .start = (size_t)take_count(s, "start", 0, INT64_MAX),
                             .stop = (size_t)take_count(s, "stop", 0, INT64_MAX)});
    }
    section_close(s);
}
