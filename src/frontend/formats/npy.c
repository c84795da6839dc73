/* NumPy's .npy format: a magic string, a version, a header that is a Python dict literal, and one array's bytes. The
 * header is scanned, never evaluated, and only the three keys that the format defines may appear in it. */
#include <tarry/io.h>

#include "base/memory.h"
#include "frontend/formats/file.h"
#include "frontend/tensor/tensor.h"

#include <string.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6, VERSION_BYTES = 2, MAX_HEADER_BYTES = 65535, DATA_ALIGNMENT = 64 };

typedef struct npy_header {
    ty_dtype dtype;
    bool big_endian, fortran_order;
    ty_dims shape;
    size_t data_start, data_bytes;
} npy_header;

typedef struct scanner {
    const char *at, *end;
} scanner;

static void skip_spaces(scanner *s) {
    while (s->at < s->end && file_is_space(*s->at)) s->at++;
}

static bool scan_word(scanner *s, const char *word) {
    skip_spaces(s);
    size_t length = strlen(word);
    if ((size_t)(s->end - s->at) < length || memcmp(s->at, word, length) != 0) return false;
    s->at += length;
    return true;
}

/* A short string of ASCII in either kind of quotes. */
static bool scan_string(scanner *s, char *string, size_t capacity) {
    if (!scan_word(s, "'") && !scan_word(s, "\"")) return false;
    char quote = s->at[-1];
    for (size_t length = 0; s->at < s->end && length < capacity; length++) {
        char c = *s->at++;
        if ((unsigned char)c < ' ' || (unsigned char)c > '~') return false;
        string[length] = (char)(c == quote ? '\0' : c);
        if (c == quote) return true;
    }
    return false;
}

/* Saturates, which leaves the refusal to the check of the whole shape. */
static bool scan_extent(scanner *s, int64_t *extent) {
    skip_spaces(s);
    const char *start = s->at;
    for (*extent = 0; s->at < s->end && *s->at >= '0' && *s->at <= '9'; s->at++)
        *extent = *extent >= INT64_MAX / 10 ? INT64_MAX : *extent * 10 + (*s->at - '0');
    if (s->at == start) return false;
    scan_word(s, "L"); /* as Python 2 wrote it */
    return true;
}

static ty_status damaged(const char *expected) {
    return error_set(TY_ERROR_FORMAT, "its header is damaged: expected %s", expected);
}

static ty_status parse_descr(scanner *s, npy_header *h) {
    if (scan_word(s, "[")) return error_set(TY_ERROR_FORMAT, "its structured dtype is unsupported; save each field");
    char descr[32];
    if (!scan_string(s, descr, sizeof descr)) return damaged("a string for 'descr'");
    const char *code = descr + (descr[0] && strchr("<>|=", descr[0]));
    h->big_endian = descr[0] == '>';
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        h->dtype = (ty_dtype)dtype;
        const char *own = dtype_names_of(h->dtype)->npy;
        if (own && strcmp(code, own) == 0) return TY_OK;
    }
    if (code[0] == 'O')
        return error_set(TY_ERROR_FORMAT, "its object dtype is unsupported: the data is a Python pickle");
    return error_set(TY_ERROR_FORMAT, "the dtype '%s' is unsupported; expected bool, an integer, f16, f32 or f64",
                     descr);
}

static ty_status parse_fortran_order(scanner *s, npy_header *h) {
    h->fortran_order = scan_word(s, "True");
    return h->fortran_order || scan_word(s, "False") ? TY_OK : damaged("True or False for 'fortran_order'");
}

static ty_status parse_shape(scanner *s, npy_header *h) {
    if (!scan_word(s, "(")) return damaged("a tuple for 'shape'");
    int64_t extent;
    for (bool more = true; more && scan_extent(s, &extent); more = scan_word(s, ",")) {
        if (h->shape.rank == TY_MAX_RANK)
            return error_set(TY_ERROR_FORMAT, "its rank is past the limit of %d", TY_MAX_RANK);
        h->shape.at[h->shape.rank++] = extent;
    }
    return scan_word(s, ")") ? TY_OK : damaged("extents of 0 or more in 'shape'");
}

static ty_status parse_dict(scanner *s, npy_header *h) {
    static const struct {
        const char *key;
        ty_status (*parse)(scanner *s, npy_header *h);
    } fields[] = {{"descr", parse_descr}, {"fortran_order", parse_fortran_order}, {"shape", parse_shape}};

    if (!scan_word(s, "{")) return damaged("a dict");
    bool seen[COUNT_OF(fields)] = {false};
    for (size_t count = 0; count < COUNT_OF(fields); count++) {
        char key[16];
        bool scanned = (count == 0 || scan_word(s, ",")) && scan_string(s, key, sizeof key) && scan_word(s, ":");
        size_t field = 0;
        while (scanned && field < COUNT_OF(fields) && strcmp(key, fields[field].key) != 0) field++;
        if (!scanned || field == COUNT_OF(fields) || seen[field])
            return damaged("each of the keys 'descr', 'fortran_order' and 'shape' once");
        seen[field] = true;
        TRY(fields[field].parse(s, h));
    }
    scan_word(s, ",");
    if (!scan_word(s, "}")) return damaged("the dict to end after three keys");
    skip_spaces(s);
    return s->at == s->end ? TY_OK : damaged("only spaces after the dict");
}

static ty_status require_bytes(const buffer *mapping, size_t needed) {
    if (mapping->bytes >= needed) return TY_OK;
    return error_set(TY_ERROR_FORMAT, "it is cut off: it has %zu bytes, but needs at least %zu", mapping->bytes,
                     needed);
}

/* As in NumPy, bytes may follow the array: several can be saved to one file. */
static ty_status read_header(const buffer *mapping, npy_header *h) {
    const char *bytes = mapping->data;
    if (mapping->bytes < MAGIC_BYTES || memcmp(bytes, MAGIC, MAGIC_BYTES) != 0)
        return file_refuse_kind(mapping, "a .npy file");
    size_t at = MAGIC_BYTES + VERSION_BYTES;
    TRY(require_bytes(mapping, at));
    int major = (unsigned char)bytes[MAGIC_BYTES];
    int minor = (unsigned char)bytes[MAGIC_BYTES + 1];
    if (major < 1 || major > 3 || minor != 0)
        return error_set(TY_ERROR_FORMAT, "its version is %d.%d, but must be 1.0, 2.0 or 3.0", major, minor);

    uint32_t length = 0;
    size_t length_bytes = major == 1 ? 2 : 4;
    TRY(require_bytes(mapping, at + length_bytes));
    memcpy(&length, bytes + at, length_bytes);
    at += length_bytes;
    if (length > MAX_HEADER_BYTES)
        return error_set(TY_ERROR_FORMAT, "its header has %u bytes, but the limit is %d", length, MAX_HEADER_BYTES);
    h->data_start = at + length;
    TRY(require_bytes(mapping, h->data_start));
    TRY(parse_dict(&(scanner){bytes + at, bytes + h->data_start}, h));
    if (!file_tensor_bytes(&h->shape, h->dtype, &h->data_bytes)) return error_status();
    return require_bytes(mapping, h->data_start + h->data_bytes);
}

static node *copy_big_endian(const buffer *mapping, const npy_header *h, const ty_dims *shape) {
    char *swapped = memory_allocate(h->data_bytes);
    if (!swapped) return NULL;
    const char *data = (const char *)mapping->data + h->data_start;
    size_t mirror = dtype_size(h->dtype) - 1; /* sizes are powers of two */
    for (size_t i = 0; i < h->data_bytes; i++) swapped[i] = data[i ^ mirror];
    node *copy = tensor_node_from_data(swapped, shape, h->dtype, TY_BACKEND_ANY);
    memory_free(swapped);
    return copy;
}

/* An array in Fortran order is the transpose of a row-major one with the reverse shape. */
static node *read_array(buffer *mapping) {
    npy_header h = {0};
    if (read_header(mapping, &h) != TY_OK) return NULL;
    ty_dims stored = h.shape;
    int order[TY_MAX_RANK];
    for (int axis = 0; axis < stored.rank; axis++) {
        order[axis] = h.fortran_order ? stored.rank - 1 - axis : axis;
        stored.at[axis] = h.shape.at[order[axis]];
    }
    node *array = h.big_endian && h.data_bytes > 0
                      ? copy_big_endian(mapping, &h, &stored)
                      : file_copy_node(mapping, h.data_start, &stored, h.dtype, TY_BACKEND_ANY);
    return h.fortran_order ? node_permute(array, order) : array;
}

ty_tensor *ty_npy_load(const char *path) {
    call c = call_begin("npy_load");
    if (!path) return call_result(&c, error_null(TY_ERROR_ARGUMENT, "the path is NULL"));
    buffer *mapping = file_map(path);
    node *array = mapping ? read_array(mapping) : NULL;
    buffer_release(mapping);
    if (!array) file_blame(path);
    return call_result(&c, array);
}

/* Version 1.0, which holds any header of ours. */
static ty_status write_header(FILE *stream, const node *array) {
    ty_dims shape = node_shape(array);
    text dict = {0};
    text_printf(&dict, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                dtype_size(array->dtype) == 1 ? '|' : '<', dtype_names_of(array->dtype)->npy);
    for (int axis = 0; axis < shape.rank; axis++)
        text_printf(&dict, "%s%lld", axis ? ", " : "", (long long)shape.at[axis]);
    text_printf(&dict, "%s), }", shape.rank == 1 ? "," : "");

    char start[] = MAGIC "\x01\x00..";
    size_t start_bytes = sizeof start - 1;
    text_printf(&dict, "%*s\n", (int)(DATA_ALIGNMENT - 1 - (start_bytes + dict.length) % DATA_ALIGNMENT), "");
    uint16_t length = (uint16_t)dict.length;
    memcpy(start + MAGIC_BYTES + VERSION_BYTES, &length, sizeof length);

    ty_status status = dict.failed ? error_status() : file_write(stream, start, start_bytes);
    if (status == TY_OK) status = file_write(stream, dict.bytes, dict.length);
    text_free(&dict);
    return status;
}

static ty_status write_array(FILE *stream, const void *context) {
    node *const *array = context;
    TRY(write_header(stream, *array));
    return file_write_node(stream, *array);
}

static ty_status save_array(node *array, const char *path) {
    if (!array) return error_status();
    if (!path) return error_set(TY_ERROR_ARGUMENT, "the path is NULL");
    if (!dtype_names_of(array->dtype)->npy)
        return error_set(TY_ERROR_DTYPE, "NumPy has no %s; cast to f32, or save as safetensors",
                         dtype_name(array->dtype));
    return file_replace(path, write_array, &array) == TY_OK ? TY_OK : file_blame(path);
}

ty_status ty_npy_save(ty_tensor *t, const char *path) {
    call c = call_begin("npy_save");
    return call_end(&c, save_array(call_input(&c, t), path));
}
