#include "common.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    verrx(EXIT_FAILURE, format, arguments);
}

void check(ty_status status) {
    if (status != TY_OK) fail("%s", ty_last_error());
}

void *need(void *object) {
    if (!object) fail("%s", ty_last_error());
    return object;
}

static void *allocated(void *block) {
    if (!block) fail("out of memory");
    return block;
}

void lines_read(lines *list, const char *file) {
    FILE *stream = fopen(file, "r");
    if (!stream) err(EXIT_FAILURE, "%s", file);
    size_t before = list->count;
    char *text = NULL, *rest;
    ssize_t length = getdelim(&text, &(size_t){0}, '\0', stream);
    if (ferror(stream)) err(EXIT_FAILURE, "%s", file);
    if (!feof(stream)) fail("%s has a NUL in it, as UTF-16 does, but must be UTF-8 text", file);
    if (length <= 0) fail("%s is empty", file);
    char *start = text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    for (char *line = strtok_r(start, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        if (!line[strspn(line, " \t")]) continue;
        list->at = (const char **)allocated(reallocarray((void *)list->at, list->count + 1, sizeof *list->at));
        list->at[list->count++] = allocated(strdup(line));
    }
    free(text);
    fclose(stream);
    if (list->count == before) fail("%s is blank", file);
}

void lines_free(lines *list) {
    for (size_t i = 0; i < list->count; i++) free((void *)list->at[i]);
    free((void *)list->at);
}

ty_tensor *first_output(ty_function *model, ty_tensor *const *in, size_t inputs) {
    ty_tensor *out[16];
    size_t outputs = ty_function_count(model, TY_ROLE_OUTPUT);
    if (outputs < 1 || outputs > sizeof out / sizeof *out) fail("the model has %zu outputs", outputs);
    check(ty_call(model, in, inputs, out, outputs));
    return out[0];
}

void print_best(ty_tensor *scores, const lines *names) {
    enum { MOST = 5 };
    size_t count = names->count < MOST ? names->count : MOST;
    float values[MOST];
    int64_t places[MOST];
    ty_tensor *best[2];
    check(ty_check(scores));
    if (ty_numel(scores) != (int64_t)names->count)
        fail("there are %zu names for %lld scores", names->count, (long long)ty_numel(scores));
    check(ty_topk(scores, (int64_t)count, 0, true, best));
    check(ty_read(best[0], values, count * sizeof *values, TY_F32));
    check(ty_read(best[1], places, count * sizeof *places, TY_I64));
    for (size_t i = 0; i < count; i++) printf("  %.3f  %s\n", values[i], names->at[places[i]]);
}
