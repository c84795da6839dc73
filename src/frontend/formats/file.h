/* Files, whatever their format. One is read through a mapping, and written whole or not at all. */
#ifndef TARRY_FRONTEND_FORMATS_FILE_H
#define TARRY_FRONTEND_FORMATS_FILE_H

#include "lazy/node.h"

#include <stdio.h>

/* A regular file's bytes, mapped read-only; `data` is NULL for an empty one. */
buffer *file_map(const char *path);
/* An evaluated node with a copy of the row-major elements at `offset`, which need not be aligned, on the backend or,
 * for TY_BACKEND_ANY, on the default one. */
node *file_copy_node(buffer *mapping, size_t offset, const ty_dims *shape, ty_dtype dtype, ty_backend where);
/* The same on the default backend, but over the mapping itself where that backend and the alignment allow. */
node *file_shared_node(buffer *mapping, size_t offset, const ty_dims *shape, ty_dtype dtype);

static inline bool file_is_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

/* The bytes of a tensor whose shape a file gives. Refuses extents that are negative or that overflow together. */
bool file_tensor_bytes(const ty_dims *shape, ty_dtype dtype, size_t *bytes);
/* Records that the file is not `expected`, such as "a .npy file", and what it seems to be instead. */
ty_status file_refuse_kind(const buffer *mapping, const char *expected);
/* Puts "subject: " before the message of the current error, and gives its status. */
ty_status file_blame(const char *subject);

/* For messages: a name from a file in quotes, cut short and without control characters. `file_quote(name).text` lasts
 * to the end of the statement. */
typedef struct file_label {
    char text[136];
} file_label;
file_label file_quote(const char *name);

/* Gives `path` what `fill` writes, by way of a temporary file beside it that is synchronised and then renamed. So the
 * path always names the whole of the old contents or of the new, and mappings of the old stay as they were. */
ty_status file_replace(const char *path, ty_status (*fill)(FILE *stream, const void *context), const void *context);
ty_status file_write(FILE *stream, const void *bytes, size_t count);
/* Evaluates the node and writes its elements in row-major order. */
ty_status file_write_node(FILE *stream, node *n);

#endif
