/* Weights in files beside the model's. A model may come from anyone, so it can name only files inside its folder. */
#include "reader.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TENSOR_EXTERNAL_DATA = 13, ENTRY_KEY = 1, ENTRY_VALUE = 2 };

/* Tensors may share bytes, but each may need a copy, so a small file could otherwise fill the memory. */
enum { MAX_REUSE = 16 };

static bool is_inside(const char *path, const char *folder) {
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && path[length] == '/';
}

static bool climbs(const char *location) {
    for (const char *part = location; part; part = strchr(part, '/') ? strchr(part, '/') + 1 : NULL)
        if (strncmp(part, "..", 2) == 0 && (part[2] == '/' || part[2] == '\0')) return true;
    return false;
}

/* Where the model's file is itself a link, as in Hugging Face's cache, the folder that it leads to counts too. */
static bool resolve(const char *model, const char *location, char *resolved) {
    char copy[PATH_MAX], joined[PATH_MAX], folder[PATH_MAX], target[PATH_MAX];
    if (location[0] == '/' || climbs(location))
        return onnx_refuse(TY_ERROR_FORMAT, "its external data %s lies outside the model's folder",
                           onnx_quote(location).text);
    snprintf(copy, sizeof copy, "%s", model);
    errno = ENAMETOOLONG;
    if (!realpath(dirname(copy), folder) || !realpath(model, target) ||
        snprintf(joined, sizeof joined, "%s/%s", folder, location) >= PATH_MAX || !realpath(joined, resolved))
        return onnx_refuse(errno == ENOMEM ? TY_ERROR_MEMORY : TY_ERROR_IO, "cannot open its external data %s: %s",
                           onnx_quote(location).text, strerror(errno));
    return is_inside(resolved, folder) || is_inside(resolved, dirname(target)) ||
           onnx_refuse(TY_ERROR_FORMAT, "its external data %s is a link that leads outside the model's folder",
                       onnx_quote(location).text);
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(((const onnx_file *)a)->path, ((const onnx_file *)b)->path);
}

static onnx_file *open_file(onnx_reader *r, const char *location) {
    char resolved[PATH_MAX];
    if (!resolve(r->file.path, location, resolved)) return NULL;
    onnx_file *const *known = tfind(&(onnx_file){.path = resolved}, &r->external_index, compare_paths);
    if (known) return *known;

    onnx_file *file = ONNX_NEW(&r->model->arena, onnx_file, 1);
    char *path = file ? ONNX_NEW(&r->model->arena, char, strlen(resolved) + 1) : NULL;
    ty_mapping *mapping = path ? ty_mapping_open(resolved) : NULL;
    if (!mapping) return NULL;
    *file = (onnx_file){memcpy(path, resolved, strlen(resolved) + 1), mapping, 0, r->external_files};
    r->external_files = file;
    return tsearch(file, &r->external_index, compare_paths) || onnx_refuse(TY_ERROR_MEMORY, "out of memory") ? file
                                                                                                             : NULL;
}

static bool parse_count(const char *key, const char *text, size_t *count) {
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 18 || text[digits])
        return onnx_refuse(TY_ERROR_FORMAT, "the %s of its external data is %s, not a count of bytes", key,
                           onnx_quote(text).text);
    *count = strtoumax(text, NULL, 10);
    return true;
}

static bool take_range(onnx_file *file, const char *location, size_t offset, size_t bytes) {
    size_t size;
    ty_mapping_data(file->mapping, &size);
    if (offset > size || bytes > size - offset)
        return onnx_refuse(TY_ERROR_FORMAT, "its %zu bytes at offset %zu lie beyond the end of %s, which has %zu",
                           bytes, offset, onnx_quote(location).text, size);
    file->bytes_taken += bytes;
    return file->bytes_taken / MAX_REUSE <= size ||
           onnx_refuse(TY_ERROR_FORMAT, "the tensors in %s overlap, and come to more than %d times its size",
                       onnx_quote(location).text, MAX_REUSE);
}

const onnx_file *onnx_find_external(onnx_reader *r, wire_span message, size_t bytes, size_t *offset) {
    const char *location = "";
    size_t length = bytes;
    *offset = 0;
    for (wire_span entry; onnx_wire_next(&r->wire, &message, TENSOR_EXTERNAL_DATA, &entry);) {
        const char *key = onnx_read_string(r, entry, ENTRY_KEY), *value = onnx_read_string(r, entry, ENTRY_VALUE);
        if (r->wire.failed) break;
        if (strcmp(key, "location") == 0) location = value;
        if (strcmp(key, "offset") == 0) onnx_reader_ok(r, parse_count(key, value, offset));
        if (strcmp(key, "length") == 0) onnx_reader_ok(r, parse_count(key, value, &length));
    }
    if (r->wire.failed) return NULL;
    bool described =
        (location[0] || onnx_refuse(TY_ERROR_FORMAT, "its external data has no location")) &&
        (length == bytes ||
         onnx_refuse(TY_ERROR_FORMAT, "its external data has %zu bytes, but its shape needs %zu", length, bytes));
    onnx_file *file = described ? open_file(r, location) : NULL;
    return file && take_range(file, location, *offset, bytes) ? file : NULL;
}

void onnx_close_external(onnx_reader *r) {
    for (const onnx_file *file = r->external_files; file; file = file->next) {
        tdelete(file, &r->external_index, compare_paths);
        ty_mapping_free(file->mapping);
    }
}
