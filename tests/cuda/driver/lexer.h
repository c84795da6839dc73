/* PTX as tokens. A token is a word (a name, a mnemonic, a directive or a number), a string, or one other character. */
#ifndef STANDIN_LEXER_H
#define STANDIN_LEXER_H

#include "fault.h"

#define TOKEN_BYTES 128

typedef struct lexer {
    const char *rest;
    int line;
    char token[TOKEN_BYTES]; /* empty at the end */
} lexer;

void lexer_advance(lexer *l);
void lexer_skip_line(lexer *l);
bool lexer_at(const lexer *l, const char *token);
bool lexer_accept(lexer *l, const char *token);
void lexer_expect(lexer *l, const char *token);
/* Copies the token and goes past it. */
void lexer_take(lexer *l, char word[TOKEN_BYTES]);
bool lexer_at_number(const lexer *l);
/* An integer with its sign, or the bits of a float. */
uint64_t lexer_number(lexer *l);
_Noreturn void lexer_fail(const lexer *l, const char *problem, const char *subject);

#endif
