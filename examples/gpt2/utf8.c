/* Well-formed UTF-8 is that of the Unicode standard: no overlong forms, no surrogates and nothing past U+10FFFF. */
#include "utf8.h"

#include <stdbool.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

/* The bytes of the character that begins with this one, or 0 if none does. */
static size_t character_length(unsigned char first) {
    if (first < 0x80) return 1;
    if (first < 0xc2 || first > 0xf4) return 0;
    return 2U + (first >= 0xe0) + (first >= 0xf0);
}

static bool may_follow(unsigned char first, size_t position, unsigned char next) {
    if (position == 1 && first == 0xe0) return next >= 0xa0 && next <= 0xbf;
    if (position == 1 && first == 0xed) return next >= 0x80 && next <= 0x9f;
    if (position == 1 && first == 0xf0) return next >= 0x90 && next <= 0xbf;
    if (position == 1 && first == 0xf4) return next >= 0x80 && next <= 0x8f;
    return next >= 0x80 && next <= 0xbf;
}

size_t utf8_valid_length(const char *bytes, size_t length) {
    size_t valid = 0;
    while (valid < length) {
        const unsigned char *character = (const unsigned char *)bytes + valid;
        size_t needed = character_length(character[0]);
        if (needed == 0 || needed > length - valid) return valid;
        for (size_t i = 1; i < needed; i++)
            if (!may_follow(character[0], i, character[i])) return valid;
        valid += needed;
    }
    return valid;
}

void utf8_finish(utf8_printer *printer) {
    if (printer->count > 0) fputs(REPLACEMENT_CHARACTER, printer->stream);
    printer->count = 0;
}

void utf8_print(utf8_printer *printer, const char *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) {
        unsigned char next = (unsigned char)bytes[i];
        if (printer->count > 0 && !may_follow(printer->waiting[0], printer->count, next)) utf8_finish(printer);
        printer->waiting[printer->count++] = next;
        size_t needed = character_length(printer->waiting[0]);
        if (needed == 0) {
            utf8_finish(printer);
        } else if (printer->count == needed) {
            fwrite(printer->waiting, 1, needed, printer->stream);
            printer->count = 0;
        }
    }
    fflush(printer->stream);
}
