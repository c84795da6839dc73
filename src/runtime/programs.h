/* The kernel cache in memory: each distinct kernel is compiled once for a backend, however many threads need it. */
#ifndef TARRY_RUNTIME_PROGRAMS_H
#define TARRY_RUNTIME_PROGRAMS_H

#include "backends/backend.h"
#include "runtime/cache.h"
#include "schedule/plan.h"

typedef struct loaded_program {
    cache_entry entry;
    arena arena;
    const backend *backend;
    const kernel *kernel;
    program program;
    atomic_int state; /* see programs.c */
} loaded_program;

/* Sets programs[i], which start as NULL, to a reference for each of the plan's kernels, compiling the new ones
 * together. The caller releases them with cache_release, on failure too. */
ty_status programs_load(const plan *p, ty_backend which, loaded_program **programs, size_t *new_count);
int64_t programs_compiled(void);
/* Whether kernels are now compiled with tf32, which makes them other programs. */
bool programs_use_tf32(ty_backend which);

#endif
