/* Reading the members of a graph's JSON objects. What is missing, or of the wrong type or range, is TY_ERROR_FORMAT. */
#ifndef TARRY_FRONTEND_FORMATS_SAVED_FIELD_H
#define TARRY_FRONTEND_FORMATS_SAVED_FIELD_H

#include "frontend/formats/document.h"

/* Each gives NULL or false on failure. */
const json_t *field_array(const json_t *object, const char *key, size_t max_count);
const char *field_string(const json_t *object, const char *key, size_t max_bytes);
bool field_integer(const json_t *object, const char *key, int64_t low, int64_t high, int64_t *value);
bool field_dtype(const json_t *object, ty_dtype *dtype);
/* A flag that is absent is false. */
bool field_flag(const json_t *object, const char *key, bool *flag);
/* Whether it is an object with no other keys than these, which have spaces between. So a damaged key is not taken for
 * an optional one that is absent. */
bool field_check_keys(const json_t *object, const char *keys);

/* Puts "subject number: " before the current error's message, and makes it a fault of the format. Gives false. */
bool field_blame(const char *subject, size_t number);

#endif
