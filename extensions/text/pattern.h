/* Regular expressions, on PCRE2. */
#ifndef TARRY_TEXT_PATTERN_H
#define TARRY_TEXT_PATTERN_H

#include "classes.h"
#include "support.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

typedef pcre2_code pattern;

/* Each gives NULL on failure, and otherwise something for pcre2_code_free. */
pattern *pattern_of_pcre(job *j, const char *source);
pattern *pattern_of_literal(job *j, span text);
/* From the dialect of tokenizer.json, which is Oniguruma's. */
pattern *pattern_of_oniguruma(job *j, span source);

/* What a search needs of its own, so that threads can share patterns. A zeroed one is ready. */
typedef struct matcher {
    pcre2_match_data *data;
    pcre2_match_context *limits;
} matcher;

void matcher_free(matcher *m);

/* The successive matches in a text. Start with only the first two fields set. */
typedef struct search {
    const pattern *pattern;
    span text;
    size_t start, stop; /* of the latest match */
    bool begun;
} search;

/* False after the last match, or if the job fails. */
bool search_next(job *j, matcher *m, search *s);

#endif
