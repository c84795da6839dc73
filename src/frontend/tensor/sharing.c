/* The public calls by which a tensor and its caller share memory. */
#include "frontend/tensor/caller_memory.h"
#include "frontend/tensor/handle.h"
#include "frontend/tensor/tensor.h"
#include "frontend/tensor/trace.h"
#include "runtime/device.h"

#include <tarry/tensor.h>

static bool wrapped_view(const void *data, size_t bytes, const ty_dims *shape, ty_dtype dtype,
                         const ty_wrap_options *options, layout *view) {
    if (!call_options_version(options->version, 1) || !shape_check(shape) || !dtype_check(dtype)) return false;
    if ((uintptr_t)data % dtype_size(dtype))
        return error_false(TY_ERROR_ARGUMENT, "the data is not aligned to the %zu bytes of %s", dtype_size(dtype),
                           dtype_name(dtype));
    *view = layout_dense(shape);
    if (options->strides.rank == -1 && options->offset == 0) return tensor_check_bytes(data, bytes, shape, dtype);
    if (options->strides.rank != -1 && options->strides.rank != shape->rank)
        return error_false(TY_ERROR_SHAPE, "there are %d strides for shape %s", options->strides.rank,
                           shape_name(shape).text);
    for (int i = 0; i < options->strides.rank; i++) view->strides[i] = sym_constant(options->strides.at[i]);
    view->offset = sym_constant(options->offset);
    ty_dims storage = {1, {(int64_t)(bytes / dtype_size(dtype))}};
    return tensor_check_bytes(data, bytes, &storage, dtype);
}

ty_tensor *ty_wrap_data(void *data, size_t bytes, ty_dims shape, ty_dtype dtype, ty_release_callback release,
                        void *user, const ty_wrap_options *options) {
    call c = call_begin("wrap_data");
    ty_wrap_options chosen = options ? *options : ty_wrap_defaults();
    ty_backend which;
    layout view;
    if (!wrapped_view(data, bytes, &shape, dtype, &chosen, &view) || device_default(&which) != TY_OK)
        return call_fail(&c);
    ty_dims storage = {1, {(int64_t)(bytes / dtype_size(dtype))}};
    bool whole = view.offset == 0 && layout_is_contiguous(&view) && shape_count(&shape) == storage.at[0];
    buffer *memory = caller_memory_wrap(data, bytes, which, !chosen.read_only);
    if (!memory) return call_fail(&c);

    node *value = node_buffer(memory, whole ? &shape : &storage, dtype);
    ty_tensor *t = node_view(value, &view) ? tensor_new_handle(value) : NULL;
    if (t) {
        t->cell->trace = 0; /* a trace must read the memory afresh at each call */
        t->whole = whole;
        t->view = view;
    }
    t = call_handle(&c, t);
    if (t->status == TY_OK) caller_memory_on_release(memory, release, user);
    buffer_release(memory);
    return t;
}

ty_status ty_data(ty_tensor *t, void **data) {
    call c = call_begin("data");
    if (!call_accept(&c, t)) return call_end(&c, error_status());
    if (!data) return call_end(&c, error_set(TY_ERROR_ARGUMENT, "the place for the address is NULL"));
    if (trace_id()) return call_end(&c, error_set(TY_ERROR_STATE, "a tensor has no memory while a function is traced"));
    ty_status status = caller_memory_share(t->cell);
    if (status == TY_OK)
        *data = (char *)node_value(t->cell->node)->data + tensor_layout(t).offset * (int64_t)dtype_size(ty_dtype_of(t));
    return call_end(&c, status);
}

bool ty_is_shared(const ty_tensor *t) { return t && t->status == TY_OK && caller_memory_holds(t->cell->node); }
