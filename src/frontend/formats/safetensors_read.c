/* Reading one safetensors file. Nothing in the header is believed until it has been checked against the file. */
#include "frontend/formats/safetensors.h"

#include "frontend/formats/document.h"
#include "frontend/formats/file.h"

#include <stdlib.h>
#include <string.h>

const safetensors_entry *safetensors_find(const ty_safetensors *file, const char *name) {
    const int64_t *number = table_find(&file->entry_numbers, name, strlen(name));
    return number ? &file->entries.at[*number] : NULL;
}

const char *safetensors_metadata(const ty_safetensors *file, const char *key) {
    const int64_t *number = table_find(&file->metadata_numbers, key, strlen(key));
    return number ? file->metadata.at[*number].value : NULL;
}

static const char *keep_string(ty_safetensors *file, const char *string) {
    return arena_copy(&file->strings, string, strlen(string) + 1, 1);
}

/* Of shards that give one key, the first counts. */
static ty_status add_metadata(ty_safetensors *file, json_t *metadata) {
    if (!metadata || json_is_null(metadata)) return TY_OK;
    if (!json_is_object(metadata)) return error_set(TY_ERROR_FORMAT, "its metadata is not a JSON object");
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value) {
        if (!json_is_string(value))
            return error_set(TY_ERROR_FORMAT, "the value of its metadata %s is not a string", file_quote(key).text);
        if (safetensors_metadata(file, key)) continue;
        ty_metadata pair = {keep_string(file, key), keep_string(file, json_string_value(value))};
        int64_t number = (int64_t)file->metadata.count;
        if (file->strings.failed || !LIST_PUSH(&file->metadata, pair) ||
            !table_insert(&file->metadata_numbers, key, strlen(key), number))
            return error_status();
    }
    return TY_OK;
}

static ty_status add_entry(ty_safetensors *file, safetensors_entry entry) {
    entry.name = keep_string(file, entry.name);
    int64_t number = (int64_t)file->entries.count;
    if (!entry.name || !LIST_PUSH(&file->entries, entry) ||
        !table_insert(&file->entry_numbers, entry.name, strlen(entry.name), number))
        return error_status();
    return TY_OK;
}

static ty_status parse_dtype(const json_t *value, ty_dtype *dtype) {
    const char *name = json_string_value(value);
    if (!name) return error_set(TY_ERROR_FORMAT, "it has no dtype");
    for (int candidate = 0; candidate < DTYPE_COUNT; candidate++) {
        *dtype = (ty_dtype)candidate;
        if (strcmp(name, dtype_names_of(*dtype)->safetensors) == 0) return TY_OK;
    }
    return error_set(TY_ERROR_FORMAT,
                     "the dtype %s is unsupported; expected BOOL, I8 to I64, U8 to U64, F16, BF16, F32 or F64",
                     file_quote(name).text);
}

static ty_status parse_shape(const json_t *value, ty_dims *shape) {
    if (!json_is_array(value)) return error_set(TY_ERROR_FORMAT, "it has no shape");
    size_t rank = json_array_size(value);
    if (rank > TY_MAX_RANK)
        return error_set(TY_ERROR_FORMAT, "it has rank %zu, but the limit is %d", rank, TY_MAX_RANK);
    shape->rank = (int)rank;
    for (size_t axis = 0; axis < rank; axis++) {
        const json_t *extent = json_array_get(value, axis);
        if (!json_is_integer(extent)) return error_set(TY_ERROR_FORMAT, "its shape is not a list of integers");
        shape->at[axis] = json_integer_value(extent);
    }
    return TY_OK;
}

/* `data_start` is the position in the file from which the header counts its offsets. */
static ty_status parse_entry(const json_t *value, size_t data_start, safetensors_entry *entry) {
    TRY(parse_dtype(json_object_get(value, "dtype"), &entry->dtype));
    TRY(parse_shape(json_object_get(value, "shape"), &entry->shape));
    if (!file_tensor_bytes(&entry->shape, entry->dtype, &entry->bytes)) return error_status();

    const json_t *offsets = json_object_get(value, "data_offsets");
    const json_t *first = json_array_get(offsets, 0);
    const json_t *second = json_array_get(offsets, 1);
    if (json_array_size(offsets) != 2 || !json_is_integer(first) || !json_is_integer(second))
        return error_set(TY_ERROR_FORMAT, "its data_offsets are not two integers");
    long long begin = json_integer_value(first);
    long long end = json_integer_value(second);
    if (begin < 0 || end < begin || (size_t)(end - begin) != entry->bytes)
        return error_set(TY_ERROR_FORMAT, "its data_offsets are [%lld, %lld], but %s of shape %s takes %zu bytes",
                         begin, end, dtype_names_of(entry->dtype)->safetensors, shape_name(&entry->shape).text,
                         entry->bytes);
    entry->offset = data_start + (size_t)begin;
    return TY_OK;
}

static int compare_positions(const void *left, const void *right) {
    const safetensors_entry *a = left;
    const safetensors_entry *b = right;
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

/* The format has the tensors cover the data exactly, so that a file cannot also be something else. */
static ty_status check_coverage(const safetensors_entry *by_position, size_t count, size_t data_start, size_t size) {
    size_t end = data_start;
    for (size_t i = 0; i < count; i++) {
        const safetensors_entry *entry = &by_position[i];
        if (entry->offset != end)
            return error_set(TY_ERROR_FORMAT, "tensor %s %s", file_quote(entry->name).text,
                             entry->offset < end ? "overlaps another" : "follows bytes that belong to no tensor");
        end += entry->bytes;
    }
    if (end > size)
        return error_set(TY_ERROR_FORMAT, "it is cut off: it has %zu bytes, but its header describes %zu", size, end);
    if (end < size) return error_set(TY_ERROR_FORMAT, "it has %zu bytes after its last tensor", size - end);
    return TY_OK;
}

typedef struct reader {
    ty_safetensors *file;
    buffer *mapping;
    size_t data_start;
    safetensors_filter wanted;
    const void *context;
    LIST(safetensors_entry) entries; /* all of this file's, wanted or not */
} reader;

static ty_status read_entries(reader *r, json_t *header) {
    const char *name;
    json_t *value;
    json_object_foreach(header, name, value) {
        if (strcmp(name, SAFETENSORS_METADATA_KEY) == 0) continue;
        safetensors_entry entry = {.name = name, .mapping = r->mapping};
        if (parse_entry(value, r->data_start, &entry) != TY_OK) {
            char subject[sizeof(file_label) + 8];
            snprintf(subject, sizeof subject, "tensor %s", file_quote(name).text);
            return file_blame(subject);
        }
        if (!LIST_PUSH(&r->entries, entry)) return error_status();
        if (!r->wanted || r->wanted(name, r->context)) TRY(add_entry(r->file, entry));
    }
    if (r->entries.count > 0) qsort(r->entries.at, r->entries.count, sizeof *r->entries.at, compare_positions);
    return check_coverage(r->entries.at, r->entries.count, r->data_start, r->mapping->bytes);
}

/* Parses the header, and finds where the data starts. */
static json_t *read_header(reader *r) {
    const char *bytes = r->mapping->data;
    size_t size = r->mapping->bytes;
    uint64_t length = UINT64_MAX;
    if (size > sizeof length) memcpy(&length, bytes, sizeof length);
    /* Other formats fill the upper half of the length with their magic numbers or their text. */
    if (length > UINT32_MAX || !document_may_begin(bytes[sizeof length])) {
        file_refuse_kind(r->mapping, "a safetensors file");
        return NULL;
    }
    if (length > DOCUMENT_MAX_BYTES)
        return error_null(TY_ERROR_FORMAT, "its header has %zu bytes, but the limit is %d", (size_t)length,
                          DOCUMENT_MAX_BYTES);
    r->data_start = sizeof length + length;
    if (r->data_start > size)
        return error_null(TY_ERROR_FORMAT, "it is cut off: it has %zu bytes, but its header alone takes %zu", size,
                          r->data_start);
    return document_parse(bytes + sizeof length, length, "its header");
}

ty_status safetensors_add_file(ty_safetensors *file, const char *path, safetensors_filter wanted, const void *context) {
    if (!LIST_RESERVE(&file->mappings, file->mappings.count + 1)) return error_status();
    reader r = {.file = file, .mapping = file_map(path), .wanted = wanted, .context = context};
    if (!r.mapping) return file_blame(path);
    file->mappings.at[file->mappings.count++] = r.mapping;

    json_t *header = read_header(&r);
    ty_status status = header ? read_entries(&r, header) : error_status();
    if (status == TY_OK) status = add_metadata(file, json_object_get(header, SAFETENSORS_METADATA_KEY));
    json_decref(header);
    LIST_FREE(&r.entries);
    return status == TY_OK ? TY_OK : file_blame(path);
}
