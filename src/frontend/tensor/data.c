/* Values into tensors and out of them. */
#include "frontend/tensor/data.h"

#include "frontend/tensor/handle.h"
#include "frontend/tensor/tensor.h"
#include "frontend/tensor/trace.h"
#include "runtime/device.h"
#include "runtime/eager.h"
#include "runtime/evaluate.h"
#include "runtime/pool.h"

#include <inttypes.h>
#include <tarry/tensor.h>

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

ty_tensor *ty_from_data(const void *data, size_t bytes, ty_dims shape, ty_dtype dtype) {
    call c = call_begin("from_data");
    if (!tensor_check_bytes(data, bytes, &shape, dtype)) return call_fail(&c);
    return call_result(&c, tensor_node_from_data(data, &shape, dtype, TY_BACKEND_ANY));
}

static ty_tensor *number(const char *name, scalar bits, ty_dtype dtype) {
    call c = call_begin(name);
    return call_handle(&c, tensor_new_handle(node_number(bits, dtype)));
}

ty_tensor *ty_float(double value) { return number("float", scalar_from_double(value, TY_F64), TY_F64); }
ty_tensor *ty_int(int64_t value) { return number("int", (scalar)value, TY_I64); }
ty_tensor *ty_bool(bool value) { return number("bool", value, TY_BOOL); }

ty_tensor *ty_to_backend(ty_tensor *x, ty_backend which) {
    call c = call_begin("to_backend");
    node *value = call_input(&c, x);
    if (!value || !device_open(which)) return call_fail(&c);
    return value->backend == which ? call_handle(&c, handle_copy(x)) : call_result(&c, node_copy(value, which));
}

ty_status ty_eval(ty_tensor *const *tensors, size_t count) {
    call c = call_begin("eval");
    if (count && !tensors) return call_end(&c, error_set(TY_ERROR_ARGUMENT, "the list of tensors is NULL"));
    node **roots = (node **)memory_zeroed(count, sizeof(node *));
    bool ok = roots != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        ok = call_accept(&c, tensors[i]);
        if (ok) roots[i] = tensors[i]->cell->node;
    }
    ty_status status = !ok ? error_status() : trace_id() ? TY_OK : evaluate_nodes(roots, count);
    memory_free((void *)roots);
    return call_end(&c, status);
}

ty_status data_locate(node *n, ty_backend which, const char **address) {
    const buffer *value = node_value(n);
    if (value && value->backend == which) {
        *address = value->data;
        return TY_OK;
    }
    layout view;
    node *base = node_unview(n, &view);
    /* Of a pending value, a small part is computed alone. */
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

static ty_status refuse_in_trace(void) {
    error_set(TY_ERROR_STATE, "a value cannot be read on the host while a function is traced; return it as an output");
    trace_note_failure();
    return TY_ERROR_STATE;
}

ty_status tensor_read_node(node *n, void *destination) {
    if (!n) return error_status();
    if (trace_id()) return refuse_in_trace();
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

static ty_status read_as(node *n, void *destination, ty_dtype as) {
    if (n->dtype == as) return tensor_read_node(n, destination);
    scalar only;
    void *raw = n->count == 1 ? &only : memory_allocate((size_t)n->count * dtype_size(n->dtype));
    ty_status status = raw ? tensor_read_node(n, raw) : error_status();
    if (status == TY_OK)
        scalar_apply_array(OP_CAST, as, n->dtype, (const void *[]){raw}, destination, (size_t)n->count);
    if (raw != &only) memory_free(raw);
    return status;
}

ty_status ty_read(ty_tensor *t, void *destination, size_t bytes, ty_dtype as) {
    call c = call_begin("read");
    node *value = call_input(&c, t);
    if (!value) return call_end(&c, error_status());
    if (trace_id()) return call_end(&c, refuse_in_trace());
    ty_dims shape = node_shape(value);
    return call_end(&c, tensor_check_bytes(destination, bytes, &shape, as) ? read_as(value, destination, as)
                                                                           : error_status());
}

ty_status ty_item(ty_tensor *t, double *value) {
    call c = call_begin("item");
    node *n = call_input(&c, t);
    if (!n) return call_end(&c, error_status());
    if (trace_id()) return call_end(&c, refuse_in_trace());
    if (!value) return call_end(&c, error_set(TY_ERROR_ARGUMENT, "the place for the value is NULL"));
    if (n->count == 1) return call_end(&c, read_as(n, value, TY_F64));
    ty_dims shape = node_shape(n);
    return call_end(&c, error_set(TY_ERROR_SHAPE, "shape %s has %" PRId64 " elements, but must have 1",
                                  shape_name(&shape).text, n->count));
}
