#include "frontend/formats/saved/field.h"

#include "base/dtype.h"
#include "frontend/formats/file.h"

#include <inttypes.h>
#include <string.h>

const json_t *field_array(const json_t *object, const char *key, size_t max_count) {
    const json_t *array = json_object_get(object, key);
    if (!json_is_array(array)) return error_null(TY_ERROR_FORMAT, "'%s' is missing or is no array", key);
    if (json_array_size(array) > max_count)
        return error_null(TY_ERROR_FORMAT, "'%s' has %zu entries, but the limit is %zu", key, json_array_size(array),
                          max_count);
    return array;
}

const char *field_string(const json_t *object, const char *key, size_t max_bytes) {
    const json_t *string = json_object_get(object, key);
    if (!json_is_string(string)) return error_null(TY_ERROR_FORMAT, "'%s' is missing or is no string", key);
    if (json_string_length(string) > max_bytes)
        return error_null(TY_ERROR_FORMAT, "'%s' has %zu bytes, but the limit is %zu", key, json_string_length(string),
                          max_bytes);
    return json_string_value(string);
}

bool field_integer(const json_t *object, const char *key, int64_t low, int64_t high, int64_t *value) {
    const json_t *integer = json_object_get(object, key);
    if (!json_is_integer(integer)) return error_false(TY_ERROR_FORMAT, "'%s' is missing or is no integer", key);
    *value = json_integer_value(integer);
    return (*value >= low && *value <= high) ||
           error_false(TY_ERROR_FORMAT, "'%s' is %" PRId64 ", but must be from %" PRId64 " to %" PRId64, key, *value,
                       low, high);
}

bool field_dtype(const json_t *object, ty_dtype *dtype) {
    const char *name = field_string(object, "dtype", SIZE_MAX);
    if (!name) return false;
    for (*dtype = TY_BOOL; dtype_valid(*dtype); ++*dtype)
        if (strcmp(name, dtype_name(*dtype)) == 0) return true;
    return error_false(TY_ERROR_FORMAT, "unknown dtype %s", file_quote(name).text);
}

bool field_flag(const json_t *object, const char *key, bool *flag) {
    const json_t *value = json_object_get(object, key);
    *flag = json_is_true(value);
    return !value || json_is_boolean(value) || error_false(TY_ERROR_FORMAT, "'%s' is neither true nor false", key);
}

static bool is_among(const char *key, const char *keys) {
    for (size_t length; *keys; keys += length + (keys[length] == ' ')) {
        length = strcspn(keys, " ");
        if (strncmp(key, keys, length) == 0 && !key[length]) return true;
    }
    return false;
}

bool field_check_keys(const json_t *object, const char *keys) {
    if (!json_is_object(object)) return error_false(TY_ERROR_FORMAT, "it is no object");
    for (void *at = json_object_iter((json_t *)object); at; at = json_object_iter_next((json_t *)object, at))
        if (!is_among(json_object_iter_key(at), keys))
            return error_false(TY_ERROR_FORMAT, "unknown member %s", file_quote(json_object_iter_key(at)).text);
    return true;
}

bool field_blame(const char *subject, size_t number) {
    error cause = *error_current();
    return error_false(cause.status == TY_ERROR_MEMORY ? TY_ERROR_MEMORY : TY_ERROR_FORMAT, "%s %zu: %s", subject,
                       number, cause.message);
}
