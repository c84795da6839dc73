/* A bounded cache of counted entries, which forgets the one unused for longest. An entry that is in use outlives its
 * place in the cache. */
#ifndef TARRY_RUNTIME_CACHE_H
#define TARRY_RUNTIME_CACHE_H

#include "base/lock.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* The first member of what is cached. Its maker sets the fields down to `destroy`, with one reference. */
typedef struct cache_entry {
    atomic_long references;
    const void *key;
    size_t key_bytes;
    size_t cost;
    void (*destroy)(struct cache_entry *entry);

    uint64_t hash;
    struct cache_entry *next_in_bucket, *newer, *older;
} cache_entry;

#define CACHE_BUCKETS 2048

typedef struct cache {
    lock_name lock;
    size_t max_cost, cost;
    cache_entry *newest, *oldest, **buckets;
} cache;

/* Initialises a cache at file scope. Its buckets are apart from it, so that they take no room in the library's file. */
#define EMPTY_CACHE(name, most)                                                                                        \
    {                                                                                                                  \
        .lock = (name), .max_cost = (most), .buckets = (cache_entry *[CACHE_BUCKETS]) { 0 }                            \
    }

/* A new reference to the key's entry, or NULL. */
cache_entry *cache_find(cache *c, const void *key, size_t key_bytes);
/* Replaces any entry of the same key. The caller keeps its reference. */
void cache_add(cache *c, cache_entry *entry);
/* Adds the entry unless its key has one. Exchanges the caller's reference for one to the entry that is in the cache. */
cache_entry *cache_intern(cache *c, cache_entry *entry);
void cache_retain(cache_entry *entry);
void cache_release(cache_entry *entry);

#endif
