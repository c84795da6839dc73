#include "frontend/tensor/caller_memory.h"

#include "frontend/tensor/handle.h"
#include "frontend/tensor/tensor.h"
#include "frontend/tensor/trace.h"
#include "runtime/device.h"
#include "runtime/evaluate.h"
#include "runtime/pool.h"

#include <inttypes.h>
#include <string.h>
#include <tarry/tensor.h>

/* A buffer over memory that is the caller's, or else another buffer's. */
typedef struct wrapper {
    buffer buffer;
    buffer *owner;
    ty_release_callback release;
    void *user;
} wrapper;

static void destroy_wrapper(buffer *b) {
    wrapper *w = (wrapper *)b;
    if (w->release) w->release(w->user);
    buffer_release(w->owner);
    memory_free(w);
}

static wrapper *new_wrapper(void *data, size_t bytes, ty_backend which, bool shared_with_caller) {
    wrapper *w = memory_allocate(sizeof *w);
    if (!w) return NULL;
    *w = (wrapper){.buffer = {.references = 1,
                              .data = data,
                              .bytes = bytes,
                              .backend = which,
                              .foreign = true,
                              .shared_with_caller = shared_with_caller,
                              .destroy = destroy_wrapper}};
    return w;
}

buffer *caller_memory_of(const node *n) {
    buffer *value = node_value(n);
    return value && value->shared_with_caller ? buffer_retain(value) : NULL;
}

/* A new buffer takes the memory over, and the old one becomes an ordinary buffer with a copy of it. */
static buffer *evict(wrapper *old) {
    buffer *copy = pool_copy(&old->buffer, old->buffer.backend);
    wrapper *heir = copy ? new_wrapper(old->buffer.data, old->buffer.bytes, old->buffer.backend, true) : NULL;
    if (!heir) {
        buffer_release(copy);
        return NULL;
    }
    heir->owner = old->owner;
    heir->release = old->release;
    heir->user = old->user;
    old->owner = copy;
    old->release = NULL;
    old->buffer.data = copy->data;
    old->buffer.shared_with_caller = old->buffer.foreign = false;
    return &heir->buffer;
}

bool caller_memory_write_back(cell *c, buffer *memory) {
    const buffer *value = node_value(c->node);
    if (value == memory) return true;
    buffer *target = memory->references > 1 ? evict((wrapper *)memory) : buffer_retain(memory);
    size_t bytes = (size_t)c->node->count * dtype_size(c->node->dtype);
    if (target && bytes) memcpy(target->data, value->data, bytes);
    bool ok = target && cell_move(c, target);
    buffer_release(target);
    return ok;
}

static bool check_host(ty_backend which) {
    return device_of(which)->host_memory ||
           error_false(TY_ERROR_BACKEND, "the %s backend cannot share host memory; ty_from_data and ty_read copy it",
                       backends_name(which));
}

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
    if (!wrapped_view(data, bytes, &shape, dtype, &chosen, &view) || device_default(&which) != TY_OK ||
        !check_host(which))
        return call_fail(&c);
    ty_dims storage = {1, {(int64_t)(bytes / dtype_size(dtype))}};
    bool whole = view.offset == 0 && layout_is_contiguous(&view) && shape_count(&shape) == storage.at[0];
    wrapper *w = new_wrapper(data, bytes, which, !chosen.read_only);
    if (!w) return call_fail(&c);

    node *value = node_buffer(&w->buffer, whole ? &shape : &storage, dtype);
    ty_tensor *t = node_view(value, &view) ? tensor_new_handle(value) : NULL;
    if (t) {
        t->cell->trace = 0; /* a trace must read the memory afresh at each call */
        t->whole = whole;
        t->view = view;
    }
    t = call_handle(&c, t);
    w->release = t->status == TY_OK ? release : NULL;
    w->user = user;
    buffer_release(&w->buffer);
    return t;
}

static ty_status pin(cell *c) {
    if (trace_id()) return error_set(TY_ERROR_STATE, "a tensor has no memory while a function is traced");
    if (c->growable) return error_set(TY_ERROR_STATE, "a growable tensor's memory moves; ty_read copies it");
    if (c->node->backend == TY_BACKEND_ANY) return error_set(TY_ERROR_BACKEND, "a number has no memory");
    if (!check_host(c->node->backend)) return error_status();
    TRY(evaluate_nodes(&c->node, 1));
    buffer *value = node_value(c->node);
    if (value->shared_with_caller) return TY_OK;
    buffer *own = cell_is_exclusive(c) ? buffer_retain(value) : pool_copy(value, value->backend);
    wrapper *w = own ? new_wrapper(own->data, own->bytes, own->backend, true) : NULL;
    if (!w) {
        buffer_release(own);
        return error_status();
    }
    w->owner = own;
    bool moved = cell_move(c, &w->buffer);
    buffer_release(&w->buffer);
    return moved ? TY_OK : error_status();
}

ty_status ty_data(ty_tensor *t, void **data) {
    call c = call_begin("data");
    if (!call_accept(&c, t)) return call_end(&c, error_status());
    ty_status status = data ? pin(t->cell) : error_set(TY_ERROR_ARGUMENT, "the place for the address is NULL");
    if (status == TY_OK)
        *data = (char *)node_value(t->cell->node)->data + tensor_layout(t).offset * (int64_t)dtype_size(ty_dtype_of(t));
    return call_end(&c, status);
}

bool ty_is_shared(const ty_tensor *t) {
    const buffer *value = t && t->status == TY_OK ? node_value(t->cell->node) : NULL;
    return value && value->shared_with_caller;
}
