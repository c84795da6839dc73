/* Open addressing with linear probing, in a power of two of slots that is at most half full. */
#include "base/table.h"

#include <string.h>

#define FIRST_CAPACITY 16
/* 2^64 over the golden ratio: odd, so multiplying by it loses nothing. */
#define MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

typedef struct table_slot {
    uint64_t hash;
    const void *key; /* NULL in an empty slot */
    size_t bytes;
    int64_t value;
} table_slot;

/* A bijection that carries low bits up and high bits down. */
static uint64_t scramble(uint64_t x) {
    x *= MULTIPLIER;
    return x ^ (x >> 32);
}

uint64_t hash_bytes(const void *bytes, size_t count, uint64_t seed) {
    const unsigned char *next = bytes;
    uint64_t hash = scramble(seed + MULTIPLIER) + count, word;
    for (; count >= sizeof word; count -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = scramble(hash ^ scramble(scramble(word)));
    }
    word = 0;
    for (size_t i = 0; i < count; i++) word |= (uint64_t)next[i] << (8 * i);
    return scramble(scramble(hash ^ scramble(word)));
}

/* The key's slot, or the empty one where it belongs. */
static table_slot *probe(const table *t, uint64_t hash, const void *key, size_t bytes) {
    for (size_t i = hash;; i++) {
        table_slot *slot = &t->slots[i & (t->capacity - 1)];
        if (!slot->key) return slot;
        if (slot->hash == hash && slot->bytes == bytes && (bytes == 0 || memcmp(slot->key, key, bytes) == 0))
            return slot;
    }
}

static bool grow(table *t) {
    table grown = *t;
    grown.capacity = t->capacity > 0 ? 2 * t->capacity : FIRST_CAPACITY;
    grown.slots = memory_zeroed(grown.capacity, sizeof *grown.slots);
    if (!grown.slots) return false;
    for (size_t i = 0; i < t->capacity; i++) {
        const table_slot *slot = &t->slots[i];
        if (slot->key) *probe(&grown, slot->hash, slot->key, slot->bytes) = *slot;
    }
    memory_free(t->slots);
    *t = grown;
    return true;
}

int64_t *table_find(const table *t, const void *key, size_t bytes) {
    if (t->count == 0) return NULL;
    table_slot *slot = probe(t, hash_bytes(key, bytes, 0), key, bytes);
    return slot->key ? &slot->value : NULL;
}

int64_t *table_insert(table *t, const void *key, size_t bytes, int64_t initial) {
    if (2 * t->count >= t->capacity && !grow(t)) return NULL;
    uint64_t hash = hash_bytes(key, bytes, 0);
    table_slot *slot = probe(t, hash, key, bytes);
    if (slot->key) return &slot->value;
    const void *copy = arena_copy(&t->keys, key, bytes, 1);
    if (!copy) return NULL;
    *slot = (table_slot){.hash = hash, .key = copy, .bytes = bytes, .value = initial};
    t->count++;
    return &slot->value;
}

void table_free(table *t) {
    memory_free(t->slots);
    arena_free(&t->keys);
    *t = (table){0};
}
