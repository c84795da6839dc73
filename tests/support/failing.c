#include "failing.h"

#include <stdlib.h>

static _Atomic int64_t blocks;
_Atomic int64_t until_failure = NEVER;
bool failure_lasts;

bool must_fail(void) {
    int64_t left = until_failure--;
    return left == 0 || (left < 0 && failure_lasts);
}

static void *allocate(size_t bytes, size_t alignment, void *user) {
    (void)user;
    void *block;
    if (must_fail() || posix_memalign(&block, alignment, bytes) != 0) return NULL;
    blocks++;
    return block;
}

static void *resize(void *block, size_t bytes, void *user) {
    (void)user;
    return must_fail() ? NULL : realloc(block, bytes);
}

static void release(void *block, void *user) {
    (void)user;
    blocks--;
    free(block);
}

const ty_allocator failing_allocator = {1, allocate, resize, release, NULL};
ty_status failing_installed;

__attribute__((constructor)) static void install(void) { failing_installed = ty_set_allocator(&failing_allocator); }

int64_t blocks_in_use(void) {
    ty_empty_cache();
    return blocks;
}
