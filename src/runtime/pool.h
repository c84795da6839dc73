/* Memory for tensors. Freed buffers wait in a bounded pool, since fresh pages cost more than the arithmetic on them. */
#ifndef TARRY_RUNTIME_POOL_H
#define TARRY_RUNTIME_POOL_H

#include "base/buffer.h"

/* One reference to a buffer of undefined contents on an opened backend. When memory runs out the pool empties itself
 * and tries again, and after that gives NULL. */
buffer *pool_allocate(ty_backend which, size_t bytes);
/* The same for memory that is only worth having if it is to spare: it never makes room. */
buffer *pool_allocate_spare(ty_backend which, size_t bytes);
/* Before pool_allocate gives up, it calls this, which tells whether it has released any buffers. */
void pool_on_shortage(bool (*make_room)(void));
/* A new buffer with the contents of `source`, on any opened backend. */
buffer *pool_copy(const buffer *source, ty_backend which);

/* Hands the memory that no buffer uses back to the backends. */
void pool_empty(void);
/* The most live bytes, on all backends together; 0 for any number. */
void pool_set_limit(int64_t bytes);

int64_t pool_bytes_idle(void);
int64_t pool_bytes_live(void);
int64_t pool_bytes_peak(void);
void pool_reset_peak(void);

#endif
