/* What the machine gives this process. Nothing here fails: what cannot be read sets no limit. */
#ifndef TARRY_BASE_MACHINE_H
#define TARRY_BASE_MACHINE_H

#include <stdint.h>

#define CACHE_LINE 64

/* The CPUs that the affinity mask and the cgroup's quota allow; at least 1. */
int machine_cpus(void);
/* The memory that the process could ever touch: RAM, or its cgroup's limit, and swap. */
int64_t machine_memory_bytes(void);
/* A monotonic clock. */
int64_t machine_nanoseconds(void);

/* How this thread's arithmetic rounds, and whether it flushes tiny values to zero. */
uint64_t machine_float_mode(void);
void machine_set_float_mode(uint64_t mode);

/* The tightest limits on a cgroup and on its ancestors, or INT64_MAX. `membership` is a file like /proc/self/cgroup,
 * and `root` a folder like /sys/fs/cgroup, of version 1 or 2. */
int64_t cgroup_cpus(const char *membership, const char *root);
int64_t cgroup_memory_bytes(const char *membership, const char *root);

/* The address of a thread's own variable. In a shared library, finding it is a call, which the compiler would make
 * again at each use if it knew where the pointer came from. */
static inline void *machine_local(void *variable) {
    __asm__("" : "+r"(variable));
    return variable;
}

#endif
