#include "frontend/tensor/caller_memory.h"

#include "runtime/device.h"
#include "runtime/evaluate.h"
#include "runtime/pool.h"
#include "runtime/suspended.h"

#include <string.h>

/* A buffer over memory that is the caller's, or else another buffer's. */
typedef struct wrapper {
    buffer buffer;
    buffer *owner;
    void (*release)(void *user);
    void *user;
} wrapper;

static _Atomic int64_t wrapped_bytes;

int64_t caller_memory_bytes(void) { return atomic_load_explicit(&wrapped_bytes, memory_order_relaxed); }

static void destroy_wrapper(buffer *b) {
    wrapper *w = (wrapper *)b;
    if (!w->owner) wrapped_bytes -= (int64_t)b->bytes;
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

buffer *caller_memory_of(const node *n) { return caller_memory_holds(n) ? buffer_retain(node_value(n)) : NULL; }

/* Gives a new wrapper of the memory. The old one keeps its contents, in a private copy, for those who still read it. */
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
    if (suspended_finish(value) != TY_OK) return false;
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

buffer *caller_memory_wrap(void *data, size_t bytes, ty_backend which, bool writable) {
    wrapper *w = check_host(which) ? new_wrapper(data, bytes, which, writable) : NULL;
    if (w) wrapped_bytes += (int64_t)bytes;
    return w ? &w->buffer : NULL;
}

void caller_memory_on_release(buffer *wrapped, void (*release)(void *user), void *user) {
    ((wrapper *)wrapped)->release = release;
    ((wrapper *)wrapped)->user = user;
}

ty_status caller_memory_share(cell *c) {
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
