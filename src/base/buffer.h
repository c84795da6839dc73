/* Counted memory on one backend. Whoever holds the only reference may write to it. */
#ifndef TARRY_BASE_BUFFER_H
#define TARRY_BASE_BUFFER_H

#include "base/count.h"

#include <tarry/types.h>

typedef struct buffer {
    atomic_long references;
    void *data;
    size_t bytes;
    ty_backend backend;
    bool foreign;            /* someone outside the library knows this memory, so no plan may take it over */
    bool shared_with_caller; /* foreign, and the caller may write to it, and sees one tensor's writes there */
    bool mapped;             /* foreign, but only a file's, so its contents stay as they are */
    atomic_bool unfinished;  /* a cancelled run has yet to write it: see runtime/suspended.h */
    /* Frees the memory and this struct, which may be the first member of a larger one. */
    void (*destroy)(struct buffer *b);
} buffer;

static inline buffer *buffer_retain(buffer *b) {
    if (b) atomic_fetch_add_explicit(&b->references, 1, memory_order_relaxed);
    return b;
}

static inline void buffer_release(buffer *b) {
    if (b && count_drop(&b->references, 1)) b->destroy(b);
}

/* Whether they are two buffers over the same memory, as two wraps of one array are. */
static inline bool buffers_overlap(const buffer *a, const buffer *b) {
    uintptr_t first = (uintptr_t)a->data, second = (uintptr_t)b->data;
    return a != b && first < second + b->bytes && second < first + a->bytes;
}

#endif
