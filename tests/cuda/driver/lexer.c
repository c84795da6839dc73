#include "lexer.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool in_word(char c) { return isalnum((unsigned char)c) || (c != '\0' && strchr("_$%.", c)); }

static void skip_blanks(lexer *l) {
    for (;; l->rest++) {
        if (l->rest[0] == '/' && l->rest[1] == '/') l->rest += strcspn(l->rest, "\n");
        if (*l->rest == '\n') l->line++;
        if (!isspace((unsigned char)*l->rest)) return;
    }
}

void lexer_advance(lexer *l) {
    skip_blanks(l);
    size_t length = 0;
    while (in_word(l->rest[length])) length += strncmp(&l->rest[length + 1], "::", 2) == 0 ? 3 : 1;
    if (*l->rest == '"') length = strcspn(l->rest + 1, "\"") + 2;
    if (length == 0 && *l->rest) length = 1;
    (void)snprintf(l->token, sizeof l->token, "%.*s", (int)length, l->rest);
    l->rest += length;
}

void lexer_skip_line(lexer *l) {
    l->rest += strcspn(l->rest, "\n");
    lexer_advance(l);
}

bool lexer_at(const lexer *l, const char *token) { return strcmp(l->token, token) == 0; }

bool lexer_accept(lexer *l, const char *token) {
    if (!lexer_at(l, token)) return false;
    lexer_advance(l);
    return true;
}

void lexer_expect(lexer *l, const char *token) {
    if (!lexer_accept(l, token)) lexer_fail(l, "expected", token);
}

void lexer_take(lexer *l, char word[TOKEN_BYTES]) {
    if (!in_word(l->token[0])) lexer_fail(l, "expected", "a word");
    memcpy(word, l->token, TOKEN_BYTES);
    lexer_advance(l);
}

bool lexer_at_number(const lexer *l) { return isdigit((unsigned char)l->token[0]) || lexer_at(l, "-"); }

uint64_t lexer_number(lexer *l) {
    bool negative = lexer_accept(l, "-");
    bool is_float = l->token[0] == '0' && l->token[1] && strchr("fFdD", l->token[1]);
    char *end = NULL;
    uint64_t value = is_float ? strtoull(l->token + 2, &end, 16) : strtoull(l->token, &end, 0);
    if (end == l->token || (*end && strcmp(end, "U") != 0)) lexer_fail(l, "expected", "a number");
    lexer_advance(l);
    return negative ? 0 - value : value;
}

void lexer_fail(const lexer *l, const char *problem, const char *subject) {
    fault(CUDA_ERROR_INVALID_PTX, "PTX line %d: %s %s, at '%s'", l->line, problem, subject, l->token);
}
