/* Mapped files, for readers of formats that the library does not know. */
#include "frontend/formats/file.h"
#include "frontend/tensor/tensor.h"

#include <tarry/io.h>

static buffer *buffer_of(const ty_mapping *mapping) { return (buffer *)mapping; }

ty_mapping *ty_mapping_open(const char *path) {
    call c = call_begin("mapping_open");
    buffer *mapped = path ? file_map(path) : error_null(TY_ERROR_ARGUMENT, "the path is NULL");
    if (!mapped && path) file_blame(path);
    call_end(&c, mapped ? TY_OK : error_status());
    return (ty_mapping *)mapped;
}

void ty_mapping_free(ty_mapping *mapping) { buffer_release(buffer_of(mapping)); }

const void *ty_mapping_data(const ty_mapping *mapping, size_t *bytes) {
    if (bytes) *bytes = mapping ? buffer_of(mapping)->bytes : 0;
    return mapping ? buffer_of(mapping)->data : NULL;
}

static node *mapped_node(buffer *mapped, size_t offset, const ty_dims *shape, ty_dtype dtype, bool copy) {
    size_t bytes;
    if (!mapped) return error_null(TY_ERROR_ARGUMENT, "the mapping is NULL");
    if (!shape_check(shape) || !dtype_check(dtype) || !file_tensor_bytes(shape, dtype, &bytes)) return NULL;
    if (offset > mapped->bytes || bytes > mapped->bytes - offset)
        return error_null(TY_ERROR_FORMAT, "%zu bytes at offset %zu lie beyond the end of the file, which has %zu",
                          bytes, offset, mapped->bytes);
    if (bytes == 0) return tensor_node_from_data(NULL, shape, dtype, TY_BACKEND_ANY);
    return copy ? file_copy_node(mapped, offset, shape, dtype, TY_BACKEND_ANY)
                : file_shared_node(mapped, offset, shape, dtype);
}

ty_tensor *ty_mapping_tensor(const ty_mapping *mapping, size_t offset, ty_dims shape, ty_dtype dtype, bool copy) {
    call c = call_begin("mapping_tensor");
    return call_result(&c, mapped_node(buffer_of(mapping), offset, &shape, dtype, copy));
}
