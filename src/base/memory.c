/* Linux promises memory that it does not have, and kills the process that touches it. So a request that the machine
 * could never meet is refused here, where it can still be an error. */
#include "base/memory.h"

#include "base/error.h"
#include "base/machine.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define DATA_ALIGNMENT 64
#define HUGE_PAGE ((size_t)2 << 20)
/* Cache colouring: mapping i starts (i % COLOURS) * COLOUR_BYTES into its page. Otherwise a kernel that walks several
 * tensors in step would hit the same few cache sets with all of them. The step is 5 cache lines, and 13 fit in a page.
 */
#define COLOURS 13
#define COLOUR_BYTES 320

/* The bytes of tensor data that have mappings of their own. */
static atomic_size_t mapped_bytes;
/* The program's allocator, if any. It cannot change once memory is in use. */
static memory_source custom;
static atomic_bool in_use;

static size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

static void *refused(size_t bytes) {
    return error_null(TY_ERROR_MEMORY, "out of memory: cannot allocate %zu bytes", bytes);
}

static bool could_fit(size_t bytes) {
    if (bytes < HUGE_PAGE) return true;
    size_t limit = (size_t)machine_memory_bytes(), used = atomic_load_explicit(&mapped_bytes, memory_order_relaxed);
    if (bytes <= limit && used <= limit - bytes) return true;
    return error_false(TY_ERROR_MEMORY,
                       "out of memory: cannot allocate %zu bytes; the machine allows %zu, and tensors use %zu of them",
                       bytes, limit, used);
}

static bool multiply(size_t count, size_t size, size_t *bytes) {
    if (!__builtin_mul_overflow(count, size, bytes) && *bytes <= PTRDIFF_MAX) return true;
    return error_false(TY_ERROR_MEMORY, "out of memory: %zu items of %zu bytes overflow", count, size);
}

bool memory_set_source(memory_source source) {
    if (atomic_exchange(&in_use, true)) return false;
    custom = source;
    return true;
}

static void *allocate_aligned(size_t bytes, size_t alignment) {
    if (!could_fit(bytes)) return NULL;
    if (!atomic_load_explicit(&in_use, memory_order_relaxed)) in_use = true;
    if (bytes == 0) bytes = 1;
    void *block = NULL;
    if (custom.allocate) {
        block = custom.allocate(bytes, alignment, custom.user);
    } else if (alignment == alignof(max_align_t)) {
        block = malloc(bytes);
    } else if (posix_memalign(&block, alignment, bytes) != 0) {
        block = NULL;
    }
    return block ? block : refused(bytes);
}

void *memory_allocate(size_t bytes) { return allocate_aligned(bytes, alignof(max_align_t)); }

void *memory_zeroed(size_t count, size_t size) {
    size_t bytes;
    void *block = multiply(count, size, &bytes) ? memory_allocate(bytes) : NULL;
    return block ? memset(block, 0, bytes) : NULL;
}

void *memory_resize(void *block, size_t bytes) {
    if (!block) return memory_allocate(bytes);
    if (!could_fit(bytes)) return NULL;
    if (bytes == 0) bytes = 1;
    void *moved = custom.resize ? custom.resize(block, bytes, custom.user) : realloc(block, bytes);
    return moved ? moved : refused(bytes);
}

char *memory_copy_string(const char *string) {
    size_t bytes = strlen(string) + 1;
    char *copy = memory_allocate(bytes);
    return copy ? memcpy(copy, string, bytes) : NULL;
}

void memory_free(void *block) {
    if (block && custom.release)
        custom.release(block, custom.user);
    else
        free(block);
}

/* Only an aligned range can get huge pages, so this maps one more than it needs and trims both ends. */
static void *map_on_huge_pages(size_t bytes) {
    static atomic_size_t mappings;
    size_t colour = atomic_fetch_add_explicit(&mappings, 1, memory_order_relaxed) % COLOURS * COLOUR_BYTES;
    size_t length = round_up(colour + bytes, (size_t)sysconf(_SC_PAGESIZE));
    char *mapping = mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return refused(bytes);
    size_t before = round_up((uintptr_t)mapping, HUGE_PAGE) - (uintptr_t)mapping;
    char *data = mapping + before;
    if (before > 0) munmap(mapping, before);
    munmap(data + length, HUGE_PAGE - before);
    madvise(data, length, MADV_HUGEPAGE);
    atomic_fetch_add_explicit(&mapped_bytes, bytes, memory_order_relaxed);
    return data + colour;
}

static bool is_mapped(size_t bytes) { return bytes >= HUGE_PAGE && !custom.allocate; }

void *memory_allocate_data(size_t bytes) {
    if (!is_mapped(bytes)) return allocate_aligned(bytes, DATA_ALIGNMENT);
    in_use = true;
    return could_fit(bytes) ? map_on_huge_pages(bytes) : NULL;
}

void memory_free_data(void *data, size_t bytes) {
    if (!data || !is_mapped(bytes)) {
        memory_free(data);
        return;
    }
    size_t colour = (uintptr_t)data % HUGE_PAGE;
    munmap((char *)data - colour, colour + bytes);
    atomic_fetch_sub_explicit(&mapped_bytes, bytes, memory_order_relaxed);
}

#define FIRST_CHUNK_BYTES 4000
#define LARGEST_CHUNK_BYTES ((size_t)1 << 20)

typedef struct arena_chunk {
    struct arena_chunk *previous;
    size_t bytes;
    max_align_t data[];
} arena_chunk;

static bool arena_add_chunk(arena *a, size_t needed) {
    size_t bytes = a->chunks ? 2 * a->chunks->bytes : FIRST_CHUNK_BYTES;
    if (bytes > LARGEST_CHUNK_BYTES) bytes = LARGEST_CHUNK_BYTES;
    if (bytes < needed) bytes = needed;
    arena_chunk *chunk = memory_allocate(sizeof *chunk + bytes);
    if (!chunk) return false;
    chunk->previous = a->chunks;
    chunk->bytes = bytes;
    a->chunks = chunk;
    a->next = (char *)chunk->data;
    a->end = a->next + bytes;
    return true;
}

static void *arena_take(arena *a, size_t count, size_t size) {
    size_t bytes;
    if (multiply(count, size, &bytes)) {
        bytes = round_up(bytes, alignof(max_align_t));
        if ((a->chunks && bytes <= (size_t)(a->end - a->next)) || arena_add_chunk(a, bytes)) {
            a->next += bytes;
            return a->next - bytes;
        }
    }
    a->failed = true;
    return NULL;
}

void *arena_allocate(arena *a, size_t count, size_t size) {
    void *block = arena_take(a, count, size);
    return block ? memset(block, 0, count * size) : NULL;
}

void *arena_copy(arena *a, const void *items, size_t count, size_t size) {
    void *block = arena_take(a, count, size);
    return block && count > 0 ? memcpy(block, items, count * size) : block;
}

void arena_free(arena *a) {
    /* The arena may live in one of its own chunks. */
    arena_chunk *chunk = a->chunks;
    *a = (arena){0};
    while (chunk) {
        arena_chunk *previous = chunk->previous;
        memory_free(chunk);
        chunk = previous;
    }
}
