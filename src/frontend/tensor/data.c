#include "frontend/tensor/data.h"

#include "frontend/tensor/trace.h"
#include "runtime/device.h"
#include "runtime/eager.h"
#include "runtime/evaluate.h"
#include "runtime/pool.h"

#include <inttypes.h>

node *tensor_node_from_data(const void *data, const ty_dims *shape, ty_dtype dtype, ty_backend which) {
    if (which == TY_BACKEND_ANY && device_default(&which) != TY_OK) return NULL;
    sym bytes = sym_mul(shape_count(shape), (int64_t)dtype_size(dtype));
    buffer *value = bytes == SYM_INVALID ? NULL : pool_allocate(which, (size_t)bytes);
    bool filled = value && (bytes == 0 || device_of(which)->copy_in(value->data, data, (size_t)bytes) == TY_OK);
    node *n = filled ? node_buffer(value, shape, dtype) : NULL;
    buffer_release(value);
    return n;
}

bool tensor_check_bytes(const void *data, size_t bytes, const ty_dims *shape, ty_dtype dtype) {
    if (!shape_check(shape) || !dtype_check(dtype)) return false;
    sym needed = sym_mul(shape_count(shape), (int64_t)dtype_size(dtype));
    if (needed == SYM_INVALID) return false;
    if ((uint64_t)needed != bytes)
        return error_false(TY_ERROR_SHAPE, "shape %s of %s needs %" PRId64 " bytes, but %zu were given",
                           shape_name(shape).text, dtype_name(dtype), needed, bytes);
    return data || bytes == 0 || error_false(TY_ERROR_ARGUMENT, "the address of the data is NULL");
}

ty_status data_locate(node *n, ty_backend which, const char **address) {
    const buffer *value = node_value(n);
    if (value && value->backend == which && !value->unfinished) {
        *address = value->data;
        return TY_OK;
    }
    layout view;
    node *base = node_unview(n, &view);
    /* A contiguous view is read in place, unless its base is pending and larger: then only the view is computed. */
    bool in_place = layout_is_contiguous(&view) && (node_value(base) || base->count == n->count);
    if (!in_place || base->op == OP_VIEW || base->backend != which) {
        base = n->backend == which ? node_marker(OP_ALIAS, n) : node_copy(n, which);
        if (!base) return error_status();
        view.offset = 0;
        eager_try(base);
    }
    TRY(evaluate_nodes(&base, 1));
    *address = (const char *)node_value(base)->data + (n->count ? view.offset : 0) * (int64_t)dtype_size(n->dtype);
    return TY_OK;
}

ty_status data_refuse_in_trace(void) {
    error_set(TY_ERROR_STATE, "a value cannot be read on the host while a function is traced; return it as an output");
    trace_note_failure();
    return TY_ERROR_STATE;
}

static ty_status read_node(node *n, void *destination) {
    size_t size = dtype_size(n->dtype);
    if (node_is_uniform(n)) {
        for (int64_t i = 0; i < n->count; i++)
            scalar_store((char *)destination + (size_t)i * size, n->dtype, n->attributes.bits);
        return TY_OK;
    }
    ty_backend which = n->backend;
    if (which == TY_BACKEND_ANY) TRY(device_default(&which));
    const char *address = NULL;
    TRY(data_locate(n, which, &address));
    return n->count ? device_of(which)->copy_out(destination, address, (size_t)n->count * size) : TY_OK;
}

ty_status tensor_read_node(node *n, void *destination) {
    if (!n) return error_status();
    return trace_id() ? data_refuse_in_trace() : read_node(n, destination);
}

ty_status data_read_as(node *n, void *destination, ty_dtype as) {
    if (n->dtype == as) return read_node(n, destination);
    scalar only;
    void *raw = n->count == 1 ? &only : memory_allocate((size_t)n->count * dtype_size(n->dtype));
    ty_status status = raw ? read_node(n, raw) : error_status();
    if (status == TY_OK)
        scalar_apply_array(OP_CAST, as, n->dtype, (const void *[]){raw}, destination, (size_t)n->count);
    if (raw != &only) memory_free(raw);
    return status;
}
