/* Checking UTF-8, and printing it as it arrives in pieces. */
#ifndef GPT2_UTF8_H
#define GPT2_UTF8_H

#include <stdio.h>

enum { UTF8_MAX_BYTES = 4 };

/* The length of the longest start of the bytes that is whole, valid characters. */
size_t utf8_valid_length(const char *bytes, size_t length);

/* A token may end in the middle of a character, whose first bytes then wait here. Start with only `stream` set. */
typedef struct utf8_printer {
    FILE *stream;
    char waiting[UTF8_MAX_BYTES];
    size_t count;
} utf8_printer;

/* Prints and flushes whole characters only. Bytes that can be part of none become U+FFFD. */
void utf8_print(utf8_printer *printer, const char *bytes, size_t length);
/* Prints U+FFFD for a character that was left unfinished. */
void utf8_finish(utf8_printer *printer);

#endif
