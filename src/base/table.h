/* Hashing, and a hash table from byte strings to integers. */
#ifndef TARRY_BASE_TABLE_H
#define TARRY_BASE_TABLE_H

#include "base/memory.h"

#include <stdint.h>

uint64_t hash_bytes(const void *bytes, size_t count, uint64_t seed);

/* Keys are copied and compared whole, so they must have no padding. A zeroed table is empty. */
typedef struct table {
    struct table_slot *slots;
    size_t count, capacity;
    arena keys;
} table;

/* The key's value, or NULL. The address is valid until the next insertion. */
int64_t *table_find(const table *t, const void *key, size_t bytes);
/* The same, after adding the key with `initial` if it is new. NULL only when memory runs out. */
int64_t *table_insert(table *t, const void *key, size_t bytes, int64_t initial);
/* Empties the table. */
void table_free(table *t);

#endif
