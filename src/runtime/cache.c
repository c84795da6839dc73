#include "runtime/cache.h"

#include "base/table.h"

#include <string.h>

static cache_entry **link_to(cache *c, uint64_t hash, const void *key, size_t key_bytes) {
    cache_entry **link = &c->buckets[hash % CACHE_BUCKETS];
    while (*link &&
           ((*link)->hash != hash || (*link)->key_bytes != key_bytes || memcmp((*link)->key, key, key_bytes) != 0))
        link = &(*link)->next_in_bucket;
    return link;
}

static void leave_queue(cache *c, cache_entry *entry) {
    *(entry->newer ? &entry->newer->older : &c->newest) = entry->older;
    *(entry->older ? &entry->older->newer : &c->oldest) = entry->newer;
}

static void join_queue(cache *c, cache_entry *entry) {
    entry->newer = NULL;
    entry->older = c->newest;
    *(c->newest ? &c->newest->newer : &c->oldest) = entry;
    c->newest = entry;
}

void cache_retain(cache_entry *entry) { atomic_fetch_add_explicit(&entry->references, 1, memory_order_relaxed); }

cache_entry *cache_find(cache *c, const void *key, size_t key_bytes) {
    uint64_t hash = hash_bytes(key, key_bytes, 0);
    lock_acquire(c->lock);
    cache_entry *entry = *link_to(c, hash, key, key_bytes);
    if (entry) {
        leave_queue(c, entry);
        join_queue(c, entry);
        cache_retain(entry);
    }
    lock_release(c->lock);
    return entry;
}

/* Moves the entry to a chain of those to release once the lock is free. */
static void evict(cache *c, cache_entry *entry, cache_entry **evicted) {
    *link_to(c, entry->hash, entry->key, entry->key_bytes) = entry->next_in_bucket;
    leave_queue(c, entry);
    c->cost -= entry->cost;
    entry->next_in_bucket = *evicted;
    *evicted = entry;
}

/* Gives a new reference to the entry that kept this one out, or NULL. */
static cache_entry *insert(cache *c, cache_entry *entry, bool replaces) {
    if (entry->cost > c->max_cost) return NULL;
    entry->hash = hash_bytes(entry->key, entry->key_bytes, 0);
    cache_entry *evicted = NULL;
    lock_acquire(c->lock);
    cache_entry *old = *link_to(c, entry->hash, entry->key, entry->key_bytes);
    if (old && !replaces) {
        cache_retain(old);
        lock_release(c->lock);
        return old;
    }
    if (old) evict(c, old, &evicted);
    cache_retain(entry);
    while (c->cost + entry->cost > c->max_cost) evict(c, c->oldest, &evicted);
    entry->next_in_bucket = NULL;
    *link_to(c, entry->hash, entry->key, entry->key_bytes) = entry;
    join_queue(c, entry);
    c->cost += entry->cost;
    lock_release(c->lock);
    while (evicted) {
        cache_entry *next = evicted->next_in_bucket;
        cache_release(evicted);
        evicted = next;
    }
    return NULL;
}

void cache_add(cache *c, cache_entry *entry) { insert(c, entry, true); }

cache_entry *cache_intern(cache *c, cache_entry *entry) {
    cache_entry *old = insert(c, entry, false);
    if (old) cache_release(entry);
    return old ? old : entry;
}

void cache_release(cache_entry *entry) {
    if (entry && atomic_fetch_sub_explicit(&entry->references, 1, memory_order_acq_rel) == 1) entry->destroy(entry);
}
