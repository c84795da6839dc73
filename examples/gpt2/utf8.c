/* PCRE2 checks that a subject is well-formed UTF-8 before it matches, so the empty pattern serves as the check. */
#include "utf8.h"

#include "support.h"

#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

size_t utf8_valid_length(const char *bytes, size_t length) {
    static pcre2_code *empty;
    static pcre2_match_data *match;
    if (!empty) empty = pcre2_compile((PCRE2_SPTR) "", 0, PCRE2_UTF, &(int){0}, &(PCRE2_SIZE){0}, NULL);
    if (!match) match = pcre2_match_data_create(1, NULL);
    int result = length ? pcre2_match(empty, (PCRE2_SPTR)bytes, length, 0, 0, match, NULL) : 0;
    if (result >= 0) return length;
    if (result > PCRE2_ERROR_UTF8_ERR1 || result < PCRE2_ERROR_UTF8_ERR21) fail("out of memory");
    return pcre2_get_startchar(match);
}

/* Whether more bytes could make a character of these. If any can, either the lowest or the highest continuation can. */
static bool may_be_completed(const char *bytes, size_t count) {
    char lowest[] = "\x80\x80\x80\x80", highest[] = "\xbf\xbf\xbf\xbf";
    return utf8_valid_length(memcpy(lowest, bytes, count), UTF8_MAX_BYTES) >= count ||
           utf8_valid_length(memcpy(highest, bytes, count), UTF8_MAX_BYTES) >= count;
}

void utf8_finish(utf8_printer *printer) {
    if (printer->count > 0) fputs(REPLACEMENT_CHARACTER, printer->stream);
    printer->count = 0;
}

void utf8_print(utf8_printer *printer, const char *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) {
        printer->waiting[printer->count] = bytes[i];
        if (!may_be_completed(printer->waiting, printer->count + 1)) utf8_finish(printer);
        printer->waiting[printer->count++] = bytes[i];
        if (utf8_valid_length(printer->waiting, printer->count) == printer->count) {
            fwrite(printer->waiting, 1, printer->count, printer->stream);
            printer->count = 0;
        } else if (!may_be_completed(printer->waiting, printer->count)) {
            utf8_finish(printer);
        }
    }
    fflush(printer->stream);
}
