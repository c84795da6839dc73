#include "fence.h"

#include "runner.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Wider than a page, so that an access that strays by whole rows faults too. */
#define FENCE_BYTES ((size_t)1 << 20)

fenced fence(size_t bytes, bool at_end) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), inside = (bytes + page - 1) / page * page;
    fenced f = {.length = inside + 2 * FENCE_BYTES};
    f.mapping = mmap(NULL, f.length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(f.mapping != MAP_FAILED && mprotect(f.mapping + FENCE_BYTES, inside, PROT_READ | PROT_WRITE) == 0);
    f.data = memset(f.mapping + FENCE_BYTES + (at_end ? inside - bytes : 0), 0xff, bytes);
    return f;
}

void fence_seal(fenced f) {
    assert_int_equal(mprotect(f.mapping + FENCE_BYTES, f.length - 2 * FENCE_BYTES, PROT_READ), 0);
}

void fence_free(fenced f) { munmap(f.mapping, f.length); }
