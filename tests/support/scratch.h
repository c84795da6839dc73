/* Files for tests, in a folder that is removed when the program ends. What is returned lasts until then. */
#ifndef TARRY_TESTS_SCRATCH_H
#define TARRY_TESTS_SCRATCH_H

#include <stddef.h>

/* The path of that name in the folder. */
const char *scratch(const char *name);
/* These make a folder or a file there, and give its path. */
const char *scratch_folder(const char *name);
const char *scratch_file(const char *name, const void *bytes, size_t count);
const char *scratch_text(const char *name, const char *text);
/* The contents of any file, terminated. `count` may be NULL. */
char *contents_of(const char *path, size_t *count);
/* The path of a file under tests/. */
const char *source_path(const char *name);
/* As sprintf. */
char *formatted(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
