/* Each thread has one failure record, so that reporting a failure never allocates. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local error current;

error *error_current(void) { return &current; }

/* The arguments may point into the current message, so the new one is formatted aside. */
PRINTF_LIKE(2, 0) static void error_record(ty_status status, const char *format, va_list arguments) {
    static const char cut[] = "...";
    char message[ERROR_MESSAGE_BYTES];
    int length = vsnprintf(message, sizeof message, format, arguments);
    if (length < 0) message[0] = '\0';
    if (length >= ERROR_MESSAGE_BYTES) memcpy(message + sizeof message - sizeof cut, cut, sizeof cut);
    memcpy(current.message, message, strlen(message) + 1);
    current.status = status;
    current.named = false;
}

ty_status error_set(ty_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_record(status, format, arguments);
    va_end(arguments);
    return status;
}

void *error_null(ty_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_record(status, format, arguments);
    va_end(arguments);
    return NULL;
}

bool error_false(ty_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_record(status, format, arguments);
    va_end(arguments);
    return false;
}

ty_status error_name(const char *op_name) {
    error *e = error_current();
    size_t prefix = strlen(op_name) + 2, length = strlen(e->message);
    if (e->named || prefix >= sizeof e->message) return e->status;
    if (prefix + length >= sizeof e->message) length = sizeof e->message - prefix - 1;
    memmove(e->message + prefix, e->message, length);
    memcpy(e->message, op_name, prefix - 2); // NOLINT(bugprone-not-null-terminated-result)
    e->message[prefix - 2] = ':';
    e->message[prefix - 1] = ' ';
    e->message[prefix + length] = 0;
    e->named = true;
    return e->status;
}
