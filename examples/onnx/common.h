/* What the examples in this folder share. On failure these say why, and end the program. */
#ifndef EXAMPLES_ONNX_COMMON_H
#define EXAMPLES_ONNX_COMMON_H

#include <tarry/tarry.h>

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* For a status, and for an object that may be NULL. */
void check(ty_status status);
void *need(void *object);

/* A zeroed list is empty. */
typedef struct lines {
    const char **at;
    size_t count;
} lines;

/* Adds a file's lines that are not blank, without their ends or a byte order mark. */
void lines_read(lines *list, const char *file);
void lines_free(lines *list);

/* A model's first output. */
ty_tensor *first_output(ty_function *model, ty_tensor *const *in, size_t inputs);
/* Prints the names with the highest scores, at most five. */
void print_best(ty_tensor *scores, const lines *names);

#endif
