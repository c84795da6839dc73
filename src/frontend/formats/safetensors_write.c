/* Writing a safetensors file. The header keeps the caller's order, while the data runs from the widest dtype to the
 * narrowest, so that every tensor is aligned although the format allows no gaps. */
#include "frontend/formats/safetensors.h"

#include "frontend/formats/document.h"
#include "frontend/formats/file.h"

#include <string.h>

enum { WIDEST = 8, DATA_ALIGNMENT = 64 };

typedef struct writer {
    const safetensors_item *items;
    size_t count;
    text header;
} writer;

static ty_status check_new_key(const json_t *object, const char *key, const char *what) {
    TRY(document_check_string(key, what));
    if (json_object_get(object, key))
        return error_set(TY_ERROR_ARGUMENT, "%s, %s, is given twice", what, file_quote(key).text);
    return TY_OK;
}

static ty_status describe_metadata(json_t *header, const ty_metadata *metadata, size_t count) {
    if (count == 0) return TY_OK;
    if (!metadata) return error_set(TY_ERROR_ARGUMENT, "the metadata is NULL, but its count is %zu", count);
    json_t *object = json_object();
    if (json_object_set_new(header, SAFETENSORS_METADATA_KEY, object) != 0) return document_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        TRY(check_new_key(object, metadata[i].key, "a metadata key"));
        TRY(document_check_string(metadata[i].value, "a metadata value"));
        if (json_object_set_new(object, metadata[i].key, json_string(metadata[i].value)) != 0)
            return document_out_of_memory();
    }
    return TY_OK;
}

static json_t *describe_tensor(const node *n, json_int_t begin, json_int_t end) {
    json_t *shape = json_array();
    for (int axis = 0; axis < n->rank; axis++) {
        if (json_array_append_new(shape, json_integer(n->extents[axis])) == 0) continue;
        json_decref(shape);
        return NULL;
    }
    return json_pack("{s:s,s:o,s:[I,I]}", "dtype", dtype_names_of(n->dtype)->safetensors, "shape", shape,
                     "data_offsets", begin, end);
}

/* Sets starts[w] to the offset of the first tensor whose elements take w bytes. */
static ty_status place_widths(const writer *w, json_int_t starts[WIDEST + 1]) {
    json_int_t total = 0;
    for (size_t width = WIDEST; width > 0; width /= 2) {
        starts[width] = total;
        for (size_t i = 0; i < w->count; i++) {
            const node *n = w->items[i].value;
            if (dtype_size(n->dtype) != width) continue;
            if (!sym_is_constant(n->count)) return error_set(TY_ERROR_STATE, "a dynamic shape cannot be saved");
            if (n->count > (SYM_LIMIT - total) / (json_int_t)width)
                return error_set(TY_ERROR_SHAPE, "the tensors overflow 2^60 bytes");
            total += n->count * (json_int_t)width;
        }
    }
    return TY_OK;
}

static ty_status describe_tensors(json_t *header, const writer *w) {
    json_int_t next[WIDEST + 1] = {0};
    TRY(place_widths(w, next));
    for (size_t i = 0; i < w->count; i++) {
        const safetensors_item *item = &w->items[i];
        if (item->name && strcmp(item->name, SAFETENSORS_METADATA_KEY) == 0)
            return error_set(TY_ERROR_ARGUMENT, "the format reserves the name '%s'", item->name);
        TRY(check_new_key(header, item->name, "a tensor's name"));
        size_t width = dtype_size(item->value->dtype);
        json_int_t begin = next[width];
        next[width] += item->value->count * (json_int_t)width;
        if (json_object_set_new(header, item->name, describe_tensor(item->value, begin, next[width])) != 0)
            return document_out_of_memory();
    }
    return TY_OK;
}

static ty_status print_header(writer *w, json_t *header, const ty_metadata *metadata, size_t metadata_count) {
    if (!header) return document_out_of_memory();
    TRY(describe_metadata(header, metadata, metadata_count));
    TRY(describe_tensors(header, w));
    TRY(document_print(&w->header, header, "its header"));
    /* Readers refuse a header whose padding takes it past the limit. */
    while (!w->header.failed && w->header.length < DOCUMENT_MAX_BYTES &&
           (sizeof(uint64_t) + w->header.length) % DATA_ALIGNMENT != 0)
        text_append(&w->header, " ", 1);
    return w->header.failed ? error_status() : TY_OK;
}

static ty_status write_contents(FILE *stream, const void *context) {
    const writer *w = context;
    uint64_t length = w->header.length;
    TRY(file_write(stream, &length, sizeof length));
    TRY(file_write(stream, w->header.bytes, w->header.length));
    for (size_t width = WIDEST; width > 0; width /= 2)
        for (size_t i = 0; i < w->count; i++)
            if (dtype_size(w->items[i].value->dtype) == width) TRY(file_write_node(stream, w->items[i].value));
    return TY_OK;
}

ty_status safetensors_write(const char *path, const safetensors_item *items, size_t count, const ty_metadata *metadata,
                            size_t metadata_count) {
    if (!path) return error_set(TY_ERROR_ARGUMENT, "the path is NULL");
    writer w = {.items = items, .count = count};
    json_t *header = json_object();
    ty_status status = print_header(&w, header, metadata, metadata_count);
    json_decref(header);
    if (status == TY_OK) status = file_replace(path, write_contents, &w);
    text_free(&w.header);
    return status == TY_OK ? TY_OK : file_blame(path);
}
