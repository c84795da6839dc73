/* All of the library's own host allocations pass through here. A failure records TY_ERROR_MEMORY and gives NULL. */
#ifndef TARRY_BASE_MEMORY_H
#define TARRY_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The program's replacement for malloc; see ty_allocator. */
typedef struct memory_source {
    void *(*allocate)(size_t bytes, size_t alignment, void *user);
    void *(*resize)(void *block, size_t bytes, void *user);
    void (*release)(void *block, void *user);
    void *user;
} memory_source;

/* Gives false, and records nothing, if it is too late: something has been allocated. */
bool memory_set_source(memory_source source);

void *memory_allocate(size_t bytes);
void *memory_zeroed(size_t count, size_t size);
/* On failure the old block is untouched. */
void *memory_resize(void *block, size_t bytes);
char *memory_copy_string(const char *string);
void memory_free(void *block);

/* Host memory for tensor data: aligned to 64 bytes, and on huge pages when it is large. */
void *memory_allocate_data(size_t bytes);
void memory_free_data(void *data, size_t bytes);

/* Blocks that are freed together. A zeroed arena is empty. `failed` stays set after any allocation fails, so a pass
 * whose builders return harmless values on failure can check once, at its end. */
typedef struct arena {
    struct arena_chunk *chunks;
    char *next, *end;
    bool failed;
} arena;

/* Zeroed and aligned for any type; not NULL for a count of 0. */
void *arena_allocate(arena *a, size_t count, size_t size);
void *arena_copy(arena *a, const void *items, size_t count, size_t size);
void arena_free(arena *a);
#define ARENA_NEW(a, type, count) ((type *)arena_allocate((a), (size_t)(count), sizeof(type)))

#endif
