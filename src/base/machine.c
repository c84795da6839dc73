/* A container sees all of its host's CPUs and memory, so the limits of its cgroup are read too. */
#include "base/machine.h"

#include "base/integers.h"

#include <fenv.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#define MEMBERSHIP "/proc/self/cgroup"
#define CGROUP_ROOT "/sys/fs/cgroup"
#define NO_LIMIT INT64_MAX
#define FOLDER_BYTES 1024

/* The number at a position on a file's first line. 0 stands for a missing file, and for "max" and -1. */
static int64_t read_number(const char *folder, const char *name, int position) {
    char path[FOLDER_BYTES + 32], line[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    char *next = fgets(line, sizeof line, file);
    fclose(file);
    long long number = 0;
    for (int i = 0; next && i <= position; i++) number = strtoll(next, &next, 10);
    return number > 0 ? number : 0;
}

static int64_t cpu_limit(const char *folder) {
    int64_t quota = read_number(folder, "cpu.max", 0), period = read_number(folder, "cpu.max", 1);
    if (quota == 0) {
        quota = read_number(folder, "cpu.cfs_quota_us", 0);
        period = read_number(folder, "cpu.cfs_period_us", 0);
    }
    return quota > 0 && period > 0 ? (quota - 1) / period + 1 : NO_LIMIT;
}

static int64_t memory_limit(const char *folder) {
    int64_t bytes = read_number(folder, "memory.max", 0);
    if (bytes == 0) bytes = read_number(folder, "memory.limit_in_bytes", 0);
    return bytes > 0 ? bytes : NO_LIMIT;
}

/* Each line of `membership` is "id:controllers:/path". The one hierarchy of version 2 lists no controllers. */
static int64_t cgroup_limit(const char *membership, const char *root, int64_t (*limit_in)(const char *folder)) {
    FILE *file = fopen(membership, "re");
    if (!file) return NO_LIMIT;
    int64_t limit = NO_LIMIT;
    char line[FOLDER_BYTES], folder[FOLDER_BYTES];
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *path = controllers ? strchr(++controllers, ':') : NULL;
        if (!path) continue;
        *path++ = '\0';
        for (bool more = true; more;) {
            int length = snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, path);
            if (length < FOLDER_BYTES) limit = lesser(limit, limit_in(folder));
            char *last = strrchr(path, '/');
            more = last != NULL;
            if (more) *last = '\0';
        }
    }
    fclose(file);
    return limit;
}

int64_t cgroup_cpus(const char *membership, const char *root) { return cgroup_limit(membership, root, cpu_limit); }

int64_t cgroup_memory_bytes(const char *membership, const char *root) {
    return cgroup_limit(membership, root, memory_limit);
}

int machine_cpus(void) {
    cpu_set_t mask;
    int64_t cpus = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
    cpus = lesser(cpus, cgroup_cpus(MEMBERSHIP, CGROUP_ROOT));
    return cpus < 1 ? 1 : (int)cpus;
}

int64_t machine_memory_bytes(void) {
    static _Atomic int64_t known;
    int64_t bytes = atomic_load_explicit(&known, memory_order_relaxed);
    if (bytes > 0) return bytes;
    struct sysinfo info;
    if (sysinfo(&info) != 0) return NO_LIMIT;
    bytes = lesser((int64_t)info.totalram * info.mem_unit, cgroup_memory_bytes(MEMBERSHIP, CGROUP_ROOT));
    bytes += (int64_t)info.totalswap * info.mem_unit;
    atomic_store_explicit(&known, bytes, memory_order_relaxed);
    return bytes;
}

int64_t machine_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Far quicker than fegetenv, which also saves the state of units that kernels do not use. */
#if defined(__x86_64__)
#define RAISED_FLAGS 0x3fU
uint64_t machine_float_mode(void) { return _mm_getcsr() & ~RAISED_FLAGS; }
void machine_set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
uint64_t machine_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
void machine_set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
uint64_t machine_float_mode(void) { return (uint64_t)fegetround(); }
void machine_set_float_mode(uint64_t mode) { fesetround((int)mode); }
#endif
