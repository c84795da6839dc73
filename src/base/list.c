/* Capacities at least double, so a push takes amortised constant time. */
#include "base/list.h"

#include "base/error.h"

#include <string.h>

#define FIRST_CAPACITY 8

bool list_grow(arena *a, void *items, size_t *capacity, size_t needed, size_t size) {
    if (needed <= *capacity) return true;
    if (needed > SIZE_MAX / 2 / size) {
        if (a) a->failed = true;
        return error_false(TY_ERROR_MEMORY, "out of memory: a list of %zu items of %zu bytes overflows", needed, size);
    }
    size_t grown = *capacity == 0 ? FIRST_CAPACITY : 2 * *capacity;
    if (grown < needed) grown = needed;

    /* `items` is the address of a pointer to any type, so it is read and written as bytes. */
    void *old;
    memcpy(&old, items, sizeof old);
    void *moved = a ? arena_allocate(a, grown, size) : memory_resize(old, grown * size);
    if (!moved) return false;
    if (a && *capacity > 0) memcpy(moved, old, *capacity * size);
    memcpy(items, &moved, sizeof moved);
    *capacity = grown;
    return true;
}
