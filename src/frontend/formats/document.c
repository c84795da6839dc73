/* jansson reads and writes reals by the thread's locale, so it always runs under the C locale here. */
#include "frontend/formats/document.h"

#include "frontend/formats/document_read.h"
#include "frontend/formats/file.h"

#include <locale.h>

ty_status document_out_of_memory(void) { return error_set(TY_ERROR_MEMORY, "out of memory for JSON"); }

ty_status document_check_string(const char *string, const char *what) {
    if (!string) return error_set(TY_ERROR_ARGUMENT, "%s is NULL", what);
    json_error_t problem = {0};
    json_t *made = json_pack_ex(&problem, 0, "s", string);
    bool is_valid = made || json_error_code(&problem) != json_error_invalid_utf8;
    json_decref(made);
    return is_valid ? TY_OK : error_set(TY_ERROR_ARGUMENT, "%s is not valid UTF-8", what);
}

bool document_may_begin(char c) { return c == '{' || file_is_space(c); }

/* One pass that allocates nothing. It need not be right about text that is not JSON, which the parser refuses. */
static ty_status check_limits(const char *bytes, size_t count, const char *what) {
    if (count > DOCUMENT_MAX_BYTES)
        return error_set(TY_ERROR_FORMAT, "%s has %zu bytes, but the limit is %d", what, count, DOCUMENT_MAX_BYTES);
    long depth = 0;
    long values = 0;
    bool in_string = false;
    for (size_t i = 0; i < count; i++) {
        char c = bytes[i];
        if (c == '"') in_string = !in_string;
        if (in_string) {
            i += c == '\\';
            continue;
        }
        bool opens = c == '[' || c == '{';
        depth += opens - (c == ']' || c == '}');
        values += opens || c == ',';
        if (depth > DOCUMENT_MAX_DEPTH)
            return error_set(TY_ERROR_FORMAT, "%s nests deeper than the limit of %d", what, DOCUMENT_MAX_DEPTH);
        if (values > DOCUMENT_MAX_VALUES)
            return error_set(TY_ERROR_FORMAT, "%s has more values than the limit of %d", what, DOCUMENT_MAX_VALUES);
    }
    return TY_OK;
}

/* Gives the locale to pass to leave_c_locale, or 0. */
static locale_t enter_c_locale(void) {
    locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return c ? uselocale(c) : c;
}

static void leave_c_locale(locale_t previous) { freelocale(uselocale(previous)); }

json_t *document_parse(const char *bytes, size_t count, const char *what) {
    if (count == 0) return error_null(TY_ERROR_FORMAT, "%s is empty", what);
    if (check_limits(bytes, count, what) != TY_OK) return NULL;
    locale_t previous = enter_c_locale();
    if (!previous) return error_null(TY_ERROR_MEMORY, "out of memory for the C locale");
    json_error_t problem;
    json_t *root;
    bool had_memory = document_read(bytes, count, &root, &problem);
    leave_c_locale(previous);

    if (!had_memory) return error_null(TY_ERROR_MEMORY, "out of memory for %s", what);
    if (json_is_object(root)) return root;
    if (root) {
        json_decref(root);
        return error_null(TY_ERROR_FORMAT, "%s is a JSON array, but must be an object", what);
    }
    return error_null(TY_ERROR_FORMAT, "%s is not valid JSON at byte %d: %s", what, problem.position,
                      file_quote(problem.text).text);
}

static int append(const char *bytes, size_t count, void *out) {
    text_append(out, bytes, count);
    return ((text *)out)->failed ? -1 : 0;
}

ty_status document_print(text *out, const json_t *value, const char *what) {
    size_t start = out->length;
    locale_t previous = enter_c_locale();
    if (!previous) return document_out_of_memory();
    int failed = json_dump_callback(value, append, out, JSON_COMPACT);
    leave_c_locale(previous);
    if (failed || out->failed) return document_out_of_memory();
    return check_limits(out->bytes + start, out->length - start, what);
}
