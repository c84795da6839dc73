/* Memory and messages, for the whole extension. A failure is recorded with ty_set_error. */
#ifndef TARRY_ONNX_SUPPORT_H
#define TARRY_ONNX_SUPPORT_H

#include <tarry/tarry.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

enum { ONNX_MESSAGE_BYTES = 2048 };

/* Blocks that are freed together. A zeroed arena is empty. */
typedef struct onnx_arena {
    struct onnx_chunk *chunks;
    char *next, *end;
} onnx_arena;

/* Zeroed, and not NULL for a count of 0. */
void *onnx_allocate(onnx_arena *a, size_t count, size_t size);
void onnx_arena_free(onnx_arena *a);
#define ONNX_NEW(a, type, count) ((type *)onnx_allocate((a), (size_t)(count), sizeof(type)))

/* These give false. The second puts its words, and a colon, before the thread's latest failure. */
bool onnx_refuse(ty_status status, const char *format, ...) PRINTF_LIKE(2, 3);
bool onnx_blame(const char *format, ...) PRINTF_LIKE(1, 2);

typedef struct onnx_label {
    char text[104];
} onnx_label;

/* A name from a file as it may appear in a message: in quotes, cut short, and without control characters. */
onnx_label onnx_quote(const char *name);

#endif
