#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef FUZZING
#include <sanitizer/asan_interface.h>

/* The readers map their files, and AddressSanitizer knows nothing of the gap between a file's end and its page's. */
void *__real_mmap64(void *at, size_t bytes, int protection, int flags, int file, off_t offset);
int __real_munmap(void *at, size_t bytes);
void *__wrap_mmap64(void *at, size_t bytes, int protection, int flags, int file, off_t offset);
int __wrap_munmap(void *at, size_t bytes);

static size_t gap_after(size_t bytes) { return -bytes % (size_t)sysconf(_SC_PAGESIZE); }

void *__wrap_mmap64(void *at, size_t bytes, int protection, int flags, int file, off_t offset) {
    char *mapped = __real_mmap64(at, bytes, protection, flags, file, offset);
    if (mapped != MAP_FAILED && file >= 0) ASAN_POISON_MEMORY_REGION(mapped + bytes, gap_after(bytes));
    return mapped;
}

int __wrap_munmap(void *at, size_t bytes) {
    ASAN_UNPOISON_MEMORY_REGION((char *)at + bytes, gap_after(bytes));
    return __real_munmap(at, bytes);
}
#endif

void fuzz_require(bool condition) {
    if (condition) return;
    fprintf(stderr, "unexpected; the last error is %d: %s\n", (int)ty_last_status(), ty_last_error());
    abort();
}

const char *fuzz_file(const uint8_t *data, size_t size) {
    static int file = -1;
    static char path[32];
    if (file >= 0) close(file);
    file = memfd_create("input", MFD_CLOEXEC);
    fuzz_require(file >= 0 && write(file, data, size) == (ssize_t)size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return path;
}

void fuzz_read(ty_tensor *t) {
    fuzz_require(ty_check(t) == TY_OK);
    size_t bytes = (size_t)ty_numel(t) * ty_dtype_size(ty_dtype_of(t));
    void *elements = malloc(bytes + 1);
    fuzz_require(elements && ty_read(t, elements, bytes, ty_dtype_of(t)) == TY_OK);
    free(elements);
}
