/* Complaints and host memory. The driver's lock is held throughout. */
#include "fault.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

standin_counts counts;

static char complaint[1024];
static jmp_buf *catcher;
static CUresult caught;

standin_counts standin_count(void) { return counts; }
const char *standin_complaint(void) { return complaint; }
void complaint_clear(void) { complaint[0] = '\0'; }

static void record(const char *format, va_list arguments) {
    (void)vsnprintf(complaint, sizeof complaint, format, arguments);
    (void)fprintf(stderr, "stand-in driver: %s\n", complaint);
}

CUresult complain(CUresult code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(format, arguments);
    va_end(arguments);
    return code;
}

CUresult fault_catch(void (*work)(void *), void *context) {
    jmp_buf here;
    catcher = &here;
    caught = CUDA_SUCCESS;
    if (setjmp(here) == 0) work(context);
    catcher = NULL;
    return caught;
}

void fault(CUresult code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(format, arguments);
    va_end(arguments);
    caught = code;
    longjmp(*catcher, 1);
}

static void *present(void *block) {
    if (block) return block;
    (void)fputs("stand-in driver: the host is out of memory\n", stderr);
    abort();
}

void *host_allocate(size_t count, size_t size) { return present(calloc(count ? count : 1, size)); }

void *host_grow(void *array, size_t count, size_t size) {
    bool full = (count & (count - 1)) == 0;
    if (full) array = present(realloc(array, (count ? 2 * count : 1) * size));
    memset((char *)array + count * size, 0, size);
    return array;
}
