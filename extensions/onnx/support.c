#include "support.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 1 << 16 };

struct onnx_chunk {
    struct onnx_chunk *older;
    max_align_t bytes[];
};

void *onnx_allocate(onnx_arena *a, size_t count, size_t size) {
    size_t bytes = count <= SIZE_MAX / 2 / size ? (count * size | (alignof(max_align_t) - 1)) + 1 : SIZE_MAX / 2;
    if (a->next && bytes <= (size_t)(a->end - a->next)) return (a->next += bytes) - bytes;

    bool is_large = bytes > CHUNK_BYTES / 4;
    struct onnx_chunk *chunk = calloc(1, sizeof *chunk + (is_large ? bytes : CHUNK_BYTES));
    if (!chunk) {
        onnx_refuse(TY_ERROR_MEMORY, "out of memory");
        return NULL;
    }
    chunk->older = a->chunks;
    a->chunks = chunk;
    if (!is_large) a->next = (char *)chunk->bytes + bytes, a->end = (char *)chunk->bytes + CHUNK_BYTES;
    return chunk->bytes;
}

void onnx_arena_free(onnx_arena *a) {
    for (struct onnx_chunk *chunk = a->chunks, *older; chunk; chunk = older) {
        older = chunk->older;
        free(chunk);
    }
    *a = (onnx_arena){0};
}

bool onnx_refuse(ty_status status, const char *format, ...) {
    char message[ONNX_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ty_set_error(status, message);
    return false;
}

bool onnx_blame(const char *format, ...) {
    char subject[ONNX_MESSAGE_BYTES / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(subject, sizeof subject, format, arguments);
    va_end(arguments);
    /* The cause matters most, so the outer subjects of a deep failure are left out. */
    if (strlen(subject) + strlen(ty_last_error()) + sizeof ": " > ONNX_MESSAGE_BYTES) return false;
    return onnx_refuse(ty_last_status(), "%s: %s", subject, ty_last_error());
}

onnx_label onnx_quote(const char *name) {
    onnx_label label;
    size_t length = strnlen(name, sizeof label.text - sizeof "'...'");
    while (length > 0 && ((unsigned char)name[length] & 0xc0) == 0x80) length--; /* to the start of a character */
    snprintf(label.text, sizeof label.text, "'%.*s%s'", (int)length, name, name[length] ? "..." : "");
    for (unsigned char *c = (unsigned char *)label.text; *c; c++) {
        if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0) c[0] = c[1] = '?';
        if (*c < ' ' || *c == 0x7f) *c = '?';
    }
    return label;
}
