/* A recursive descent over RFC 8259's grammar. jansson's own parser cannot be used: its lexer ignores a failure to grow
 * its buffer and then reads past the end of it, and the only way to catch that is an allocator for the whole process,
 * which belongs to the host. Its constructors do report failure. */
#include "frontend/formats/document_read.h"

#include "frontend/formats/file.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct reader {
    const char *start, *at, *end;
    const char *what;
    text strings; /* a stack of terminated strings: the keys of the open objects, then the token in hand */
} reader;

bool document_is_utf8(const char *string) {
    json_error_t problem = {0};
    json_t *made = json_pack_ex(&problem, 0, "s", string);
    bool is_valid = made || json_error_code(&problem) != json_error_invalid_utf8;
    json_decref(made);
    return is_valid;
}

static bool invalid(const reader *r, const char *cause) {
    return error_false(TY_ERROR_FORMAT, "%s is not valid JSON at byte %td: %s%s", r->what, r->at - r->start, cause,
                       r->at == r->end ? ", but the text ends" : "");
}

static bool out_of_memory(const reader *r) { return error_false(TY_ERROR_MEMORY, "out of memory for %s", r->what); }

/* Records why jansson would not take the string. */
static bool refused(const reader *r, const char *string) {
    return document_is_utf8(string) ? out_of_memory(r) : invalid(r, "the string before this must be UTF-8");
}

static json_t *allocated(const reader *r, json_t *value) {
    if (!value) out_of_memory(r);
    return value;
}

static bool take(reader *r, const char *word) {
    size_t length = strlen(word);
    if ((size_t)(r->end - r->at) < length || memcmp(r->at, word, length) != 0) return false;
    r->at += length;
    return true;
}

static void skip_space(reader *r) {
    while (r->at < r->end && file_is_space(*r->at)) r->at++;
}

static bool take_token(reader *r, const char *token) {
    skip_space(r);
    return take(r, token);
}

static bool take_digits(reader *r) {
    const char *first = r->at;
    while (r->at < r->end && *r->at >= '0' && *r->at <= '9') r->at++;
    return r->at > first;
}

/* The four hexadecimal digits after \u, or -1. */
static long take_code_unit(reader *r) {
    char digits[5] = "";
    if (r->end - r->at >= 4) memcpy(digits, r->at, 4);
    if (strspn(digits, "0123456789abcdefABCDEF") < 4) return -1;
    r->at += 4;
    return strtol(digits, NULL, 16);
}

static void append_utf8(text *out, long code) {
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned char bytes[4] = {(unsigned char)(leads[following] | code >> 6 * following)};
    for (int i = 1; i <= following; i++) bytes[i] = (unsigned char)(0x80 | (code >> 6 * (following - i) & 0x3f));
    text_append(out, (const char *)bytes, (size_t)following + 1);
}

/* What follows a backslash. */
static bool push_escape(reader *r) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *known = r->at < r->end && *r->at ? strchr(letters, *r->at) : NULL;
    if (known) {
        r->at++;
        text_append(&r->strings, &meanings[known - letters], 1);
        return true;
    }
    long code = take(r, "u") ? take_code_unit(r) : -1;
    if (code < 0) return invalid(r, "an escape is expected");
    if (code == 0) return invalid(r, "a string may not hold \\u0000");
    if (code >= 0xd800 && code < 0xe000) {
        long low = code < 0xdc00 && take(r, "\\u") ? take_code_unit(r) : -1;
        if (low < 0xdc00 || low >= 0xe000) return invalid(r, "a surrogate needs its pair");
        code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
    }
    append_utf8(&r->strings, code);
    return true;
}

/* What follows an opening quote. */
static bool push_string(reader *r) {
    for (;;) {
        const char *plain = r->at;
        while (r->at < r->end && *r->at != '"' && *r->at != '\\' && (unsigned char)*r->at >= ' ') r->at++;
        text_append(&r->strings, plain, (size_t)(r->at - plain));
        if (!take(r, "\\")) break;
        if (!push_escape(r)) return false;
    }
    text_append(&r->strings, "", 1);
    if (r->strings.failed) return out_of_memory(r);
    return take(r, "\"") || invalid(r, "a character or a closing quote is expected");
}

static json_t *read_string(reader *r) {
    size_t base = r->strings.length;
    if (!push_string(r)) return NULL;
    json_t *value = json_string(r->strings.bytes + base);
    if (!value) refused(r, r->strings.bytes + base);
    r->strings.length = base;
    return value;
}

static bool skip_number(reader *r, bool *is_integer) {
    take(r, "-");
    if (!take(r, "0") && !take_digits(r)) return invalid(r, "a value is expected");
    const char *after_integer = r->at;
    if (take(r, ".") && !take_digits(r)) return invalid(r, "a digit is expected");
    if (take(r, "e") || take(r, "E")) {
        if (!take(r, "+")) take(r, "-");
        if (!take_digits(r)) return invalid(r, "a digit is expected");
    }
    *is_integer = r->at == after_integer;
    return true;
}

static json_t *read_number(reader *r) {
    const char *first = r->at;
    size_t base = r->strings.length;
    bool is_integer = false;
    if (!skip_number(r, &is_integer)) return NULL;
    text_append(&r->strings, first, (size_t)(r->at - first));
    if (r->strings.failed) return allocated(r, NULL);
    r->strings.length = base;
    errno = 0;
    long long integer = is_integer ? strtoll(r->strings.bytes + base, NULL, 10) : 0;
    double real = is_integer ? 0 : strtod(r->strings.bytes + base, NULL);
    if (is_integer ? errno != ERANGE : isfinite(real))
        return allocated(r, is_integer ? json_integer(integer) : json_real(real));
    invalid(r, "the number before this is too big");
    return NULL;
}

static json_t *read_value(reader *r);

static bool read_element(reader *r, json_t *array) {
    json_t *value = read_value(r);
    return value && (json_array_append_new(array, value) == 0 || out_of_memory(r));
}

static bool read_member(reader *r, json_t *object) {
    size_t base = r->strings.length;
    if (!take_token(r, "\"")) return invalid(r, "a key is expected");
    if (!push_string(r)) return false;
    if (json_object_get(object, r->strings.bytes + base))
        return error_false(TY_ERROR_FORMAT, "%s is not valid JSON at byte %td: duplicate key %s", r->what,
                           r->at - r->start, file_quote(r->strings.bytes + base).text);
    if (!take_token(r, ":")) return invalid(r, "':' is expected");
    json_t *value = read_value(r);
    const char *key = r->strings.bytes + base;
    r->strings.length = base;
    return value && (json_object_set_new(object, key, value) == 0 || refused(r, key));
}

/* What follows an opening bracket. */
static json_t *read_items(reader *r, json_t *container, bool (*read_item)(reader *, json_t *), const char *closing) {
    if (!allocated(r, container) || take_token(r, closing)) return container;
    bool ok;
    do ok = read_item(r, container);
    while (ok && take_token(r, ","));
    if (ok &&
        (take_token(r, closing) || invalid(r, *closing == '}' ? "',' or '}' is expected" : "',' or ']' is expected")))
        return container;
    json_decref(container);
    return NULL;
}

static json_t *read_value(reader *r) {
    skip_space(r);
    if (take(r, "\"")) return read_string(r);
    if (take(r, "{")) return read_items(r, json_object(), read_member, "}");
    if (take(r, "[")) return read_items(r, json_array(), read_element, "]");
    if (take(r, "true")) return json_true();
    if (take(r, "false")) return json_false();
    return take(r, "null") ? json_null() : read_number(r);
}

json_t *document_read(const char *bytes, size_t count, const char *what) {
    reader r = {.start = bytes, .at = bytes, .end = bytes + count, .what = what};
    json_t *root = read_value(&r);
    text_free(&r.strings);
    skip_space(&r);
    if (!root || r.at == r.end) return root;
    json_decref(root);
    invalid(&r, "the end is expected");
    return NULL;
}
