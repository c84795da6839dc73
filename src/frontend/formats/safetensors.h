/* The safetensors format: eight bytes that give a JSON header's length, the header, and the tensors' bytes. */
#ifndef TARRY_FRONTEND_FORMATS_SAFETENSORS_H
#define TARRY_FRONTEND_FORMATS_SAFETENSORS_H

#include "base/list.h"
#include "base/table.h"
#include "lazy/node.h"

#include <tarry/io.h>

#define SAFETENSORS_METADATA_KEY "__metadata__"
#define SAFETENSORS_MAX_SHARDS 4096

/* A tensor in an open file. Its bytes lie within the mapping, and are as many as its shape and dtype need. */
typedef struct safetensors_entry {
    const char *name;
    ty_dtype dtype;
    ty_dims shape;
    buffer *mapping;
    size_t offset, bytes;
} safetensors_entry;

/* It does not change once it is open. A zeroed one is empty. */
struct ty_safetensors {
    arena strings;
    const char *path;
    LIST(safetensors_entry) entries;
    LIST(ty_metadata) metadata;
    table entry_numbers, metadata_numbers; /* by name and by key */
    LIST(buffer *) mappings;
    bool copy; /* see ty_safetensors_options */
};

/* "F32" and the like. */

/* Opens a file, an index of shards or a folder with either, and checks all but the tensors' bytes; or gives NULL. */
ty_safetensors *safetensors_open(const char *path);
void safetensors_free(ty_safetensors *file);
/* These give NULL if there is none, and record no error. */
const safetensors_entry *safetensors_find(const ty_safetensors *file, const char *name);
const char *safetensors_metadata(const ty_safetensors *file, const char *key);

/* Adds one file's metadata, and those of its tensors that `wanted` accepts; all of them if it is NULL. */
typedef bool (*safetensors_filter)(const char *name, const void *context);
ty_status safetensors_add_file(ty_safetensors *file, const char *path, safetensors_filter wanted, const void *context);

typedef struct safetensors_item {
    const char *name;
    node *value;
} safetensors_item;

/* Replaces the file with one of these tensors, which it evaluates one by one, and this metadata. */
ty_status safetensors_write(const char *path, const safetensors_item *items, size_t count, const ty_metadata *metadata,
                            size_t metadata_count);

#endif
