/* The JSON reader, with jansson's parser as its oracle. */
#include "frontend/formats/document.h"
#include "runner.h"

#include <string.h>

static void expect_as_jansson(const char *bytes, size_t count) {
    json_t *ours = document_parse(bytes, count, "the text");
    json_t *theirs = json_loadb(bytes, count, JSON_REJECT_DUPLICATES, NULL);
    bool same = json_is_object(theirs) ? json_equal(ours, theirs) : !ours && error_status() == TY_ERROR_FORMAT;
    json_decref(ours);
    json_decref(theirs);
    if (!same) fail_msg("the two differ on %.*s", (int)count, bytes);
}

static const char *const samples[] = {
    " {\"a\" : [1, -0, 2.5e+3, 1E-400, -9223372036854775808, 9223372036854775807], \"b\": {\"a\": {}, \"\": []}}\n",
    "{\"t\":true,\"f\":false,\"n\":null,\"u\":1e308,\"s\":\"\\\"\\\\\\/\\b\\f\\n\\r\\t\"}",
    "{\"\\u0061\\u00e9\\u20AC\":\"\\ud83d\\ude00\\u0001\\u07ff\\u0800\\uffff\",\"a\\u00e9\":0}",
    "{\"\xc3\xa9\":\"\xf0\x9f\x98\x80\xed\x9f\xbf\"}",
};

UNIT_TEST(every_prefix_deletion_and_replacement_is_read_as_jansson_reads_it) {
    for (size_t i = 0; i < LENGTH_OF(samples); i++) {
        char changed[200];
        size_t length = strlen(samples[i]);
        json_t *whole = document_parse(samples[i], length, "the text");
        assert_non_null(whole);
        json_decref(whole);
        for (size_t at = 0; at < length; at++) {
            expect_as_jansson(samples[i], at + 1);
            memcpy(changed, samples[i], length + 1);
            /* Not NUL, which jansson skips after a number. */
            for (int byte = 1; byte < 256; byte++) {
                changed[at] = (char)byte;
                expect_as_jansson(changed, length);
            }
            memmove(changed + at, changed + at + 1, length - at);
            expect_as_jansson(changed, length - 1);
        }
    }
}

UNIT_TEST(a_message_gives_the_place_and_the_cause) {
    assert_null(document_parse("{\"a\":1 2}", 9, "the text"));
    assert_string_equal(error_current()->message, "the text is not valid JSON at byte 7: ',' or '}' is expected");
    assert_null(document_parse("{\"a\":\"\0\"}", 9, "the text"));
    assert_non_null(strstr(error_current()->message, "at byte 6"));
}
