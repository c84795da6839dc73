/* The thread's current failure. A function that fails records it here and returns a status, false or NULL; its callers
 * only pass that on. Users see it once the frontend publishes it, so a failure that is handled leaves no trace. */
#ifndef TARRY_BASE_ERROR_H
#define TARRY_BASE_ERROR_H

#include <tarry/types.h>

#define ERROR_MESSAGE_BYTES 2048
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

typedef struct error {
    ty_status status;
    bool named; /* the message already starts with the op that failed */
    char message[ERROR_MESSAGE_BYTES];
} error;

/* Each records a failure without allocating. They differ in what they return: the status, NULL and false. */
ty_status error_set(ty_status status, const char *format, ...) PRINTF_LIKE(2, 3);
void *error_null(ty_status status, const char *format, ...) PRINTF_LIKE(2, 3);
bool error_false(ty_status status, const char *format, ...) PRINTF_LIKE(2, 3);

/* Starts the current failure's message with the op's name, unless it has one. Gives its status. */
ty_status error_name(const char *op_name);

error *error_current(void);
static inline ty_status error_status(void) { return error_current()->status; }

/* Returns from a function of type ty_status if the call fails. */
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        ty_status try_status = (call);                                                                                 \
        if (try_status != TY_OK) return try_status;                                                                    \
    } while (0)

#endif
