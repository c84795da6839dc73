/* Growing arrays of any element type. A zeroed list is empty. */
#ifndef TARRY_BASE_LIST_H
#define TARRY_BASE_LIST_H

#include "base/memory.h"

#define LIST(type)                                                                                                     \
    struct {                                                                                                           \
        type *at;                                                                                                      \
        size_t count, capacity;                                                                                        \
    }

/* Makes *items (the address of a list's `at`) hold `needed` elements, in the arena or, if it is NULL, on the heap. */
bool list_grow(arena *a, void *items, size_t *capacity, size_t needed, size_t size);

/* These give false when memory runs out. Lists in an arena are freed with it, and the others by LIST_FREE. */
#define LIST_RESERVE_IN(a, list, needed)                                                                               \
    ((needed) <= (list)->capacity || list_grow((a), &(list)->at, &(list)->capacity, (needed), sizeof *(list)->at))
#define LIST_PUSH_IN(a, list, ...)                                                                                     \
    (LIST_RESERVE_IN(a, list, (list)->count + 1) ? ((list)->at[(list)->count] = (__VA_ARGS__), (list)->count++, true)  \
                                                 : false)
#define LIST_RESERVE(list, needed) LIST_RESERVE_IN(NULL, list, needed)
#define LIST_PUSH(list, ...) LIST_PUSH_IN(NULL, list, __VA_ARGS__)
#define LIST_FREE(list) (memory_free((list)->at), (list)->at = NULL, (list)->count = (list)->capacity = 0)

#endif
