/* Process-wide settings and counters. A setting's default comes from the environment variable named beside it. */
#ifndef TARRY_SETTINGS_H
#define TARRY_SETTINGS_H

#include <tarry/types.h>

TY_BEGIN_DECLS

/* The library's version, such as "0.1.0". */
TY_API const char *ty_version(void);

/* BACKEND: where new tensors live. An unusable backend is an error that says what is missing. */
TY_API TY_CHECKED ty_status ty_set_backend(ty_backend backend);
TY_API TY_CHECKED ty_status ty_get_backend(ty_backend *backend);
/* If no backend had been chosen at the first use and llvm was unusable, so that cpu was taken, why; otherwise NULL. */
TY_API const char *ty_backend_fallback_reason(void);
/* TY_OK if the backend can run here; otherwise ty_last_error() says why not. */
TY_API TY_CHECKED ty_status ty_backend_check(ty_backend backend);
/* What a usable backend runs on, such as the CPU and its features; it may be empty. Delivered as by ty_format. */
TY_API TY_CHECKED ty_status ty_backend_describe(ty_backend backend, char *destination, size_t capacity, size_t *length);
/* "cpu", "llvm", "cuda" or "any"; NULL for a value that is no backend. */
TY_API const char *ty_backend_name(ty_backend backend);
/* The backend of that name, in any letter case. */
TY_API TY_CHECKED ty_status ty_backend_parse(const char *name, ty_backend *backend);

/* TARRY_THREADS: the threads that run a kernel, the caller's among them. 0 restores the default. */
TY_API TY_CHECKED ty_status ty_set_threads(int count);
TY_API int ty_get_threads(void);
/* Calls task(context, i) once for each i below `count`, and returns when all have. The tasks share the work as they go,
 * so it does not matter how many run at once. */
typedef void (*ty_task_runner)(void (*task)(void *context, int i), void *context, int count, void *user);
/* Has the calling thread's kernels run on a thread pool of yours, rather than on Tarry's workers; NULL undoes it. */
TY_API void ty_set_task_runner(ty_task_runner runner, void *user);
/* TARRY_CACHE_DIR: the folder of compiled kernels. NULL restores the default, and "" turns the cache off. */
TY_API TY_CHECKED ty_status ty_set_cache_dir(const char *path);
/* That folder, or "" if the cache is off. Delivered as by ty_format. */
TY_API TY_CHECKED ty_status ty_get_cache_dir(char *destination, size_t capacity, size_t *length);
/* The kernels in that folder, and the bytes that they take. Either pointer may be NULL. */
TY_API void ty_cache_dir_usage(int64_t *kernels, int64_t *bytes);
/* Removes the kernels from that folder, and nothing else. */
TY_API TY_CHECKED ty_status ty_cache_dir_clear(void);
/* TARRY_DEBUG: a comma-separated list out of nodes, graph, schedule, loops, source and time, which are printed to
 * stderr; and handles, which makes it an error to use a tensor after its scope has closed or after its release. */
TY_API TY_CHECKED ty_status ty_set_debug(const char *topics);
/* TARRY_EAGER: whether tiny elementwise ops run at once. Returns the old setting. */
TY_API bool ty_set_eager(bool enabled);
/* TARRY_FUSE: whether ops share kernels. Returns the old setting. */
TY_API bool ty_set_fuse(bool enabled);
/* TARRY_TUNE: whether a compiled function's next call first times other ways to compile its kernels, which all give the
 * same bits. That takes as long as a few hundred calls. The winners go to the cache, where later processes and exports
 * find them whatever this setting is. Off by default. Returns the old setting. */
TY_API bool ty_set_tune(bool enabled);
/* TARRY_CUDA_DEVICE: the GPU that the cuda backend uses, from 0. A process uses one, so choose before the first use. */
TY_API TY_CHECKED ty_status ty_set_cuda_device(int number);
TY_API int ty_get_cuda_device(void);
/* TARRY_TF32: whether a GPU may round the factors of f32 matrix products and convolutions to 10 bits of fraction, for
 * its tensor cores. Off by default. A compiled function keeps the setting that it was traced with. Change it only while
 * no other thread evaluates. Returns the old setting. */
TY_API bool ty_set_tf32(bool enabled);
/* TARRY_WINOGRAD: whether larger f32 convolutions of stride 1 use Winograd's algorithm, which takes down to a quarter
 * of the multiplications and rounds differently; see ty_conv2d. On by default. It is read when the convolution is
 * called, so a compiled or saved function keeps the setting that it was traced with. Returns the old setting. */
TY_API bool ty_set_winograd(bool enabled);
/* A GPU works while the caller goes on, and only a read waits for it. This waits for all that it has been given, as a
 * timing must. */
TY_API TY_CHECKED ty_status ty_synchronize(void);

typedef enum ty_stat_kind {
    TY_STAT_KERNELS_RUN = 0,
    TY_STAT_KERNELS_COMPILED = 1, /* new to this process, from the disk cache or not */
    TY_STAT_BYTES_LIVE = 2,       /* in tensors and running plans, and kept by compiled functions */
    TY_STAT_BYTES_PEAK = 3,
    TY_STAT_PLANS_BUILT = 4,  /* graphs that were scheduled rather than found in the plan cache */
    TY_STAT_BYTES_CACHED = 5, /* freed by tensors, and kept for the next ones */
    TY_STAT_BYTES_KEPT = 6    /* of the live bytes, what compiled functions have made once from unchanging tensors */
} ty_stat_kind;

/* A counter's present value; -1 for a value that is no ty_stat_kind. */
TY_API int64_t ty_stat(ty_stat_kind kind);
/* Starts TY_STAT_BYTES_PEAK again from the bytes that are live now. */
TY_API void ty_reset_peak(void);
/* Hands the TY_STAT_BYTES_CACHED and the TY_STAT_BYTES_KEPT back to the system. */
TY_API void ty_empty_cache(void);
/* Bounds TY_STAT_BYTES_KEPT; what has no room is made again at each call, with the same results. 0 keeps nothing, and a
 * negative number is the default, a quarter of the machine's memory. */
TY_API void ty_set_kept_limit(int64_t bytes);
TY_API int64_t ty_get_kept_limit(void);
/* Makes whatever would take TY_STAT_BYTES_LIVE above `bytes` fail with TY_ERROR_MEMORY. 0, the default, is no limit. */
TY_API TY_CHECKED ty_status ty_set_memory_limit(int64_t bytes);

/* Any thread may call these, and they may not call Tarry. The first two return NULL if there is no room. */
typedef struct ty_allocator {
    uint32_t version;
    /* `bytes` is not 0, and `alignment` is a power of two from malloc's up to 64. */
    void *(*allocate)(size_t bytes, size_t alignment, void *user);
    /* As realloc, for a block that has malloc's alignment. Here and below the block is never NULL. */
    void *(*resize)(void *block, size_t bytes, void *user);
    void (*release)(void *block, void *user);
    void *user;
} ty_allocator;

/* An allocator whose functions are yet to be filled in. */
static inline ty_allocator ty_allocator_defaults(void) {
    ty_allocator allocator = {1, NULL, NULL, NULL, NULL};
    return allocator;
}

/* Takes all of Tarry's own host memory from these functions, tensors included; the libraries that it uses keep theirs.
 * It must be the process's first call to Tarry: once something is allocated it is TY_ERROR_STATE. */
TY_API TY_CHECKED ty_status ty_set_allocator(const ty_allocator *allocator);

/* calloc, realloc and free on that memory, for a library on top of Tarry. The first two give NULL, with
 * TY_ERROR_MEMORY, if there is no room, and never for a size of 0. The last two accept NULL. */
TY_API void *ty_allocate(size_t count, size_t size);
TY_API void *ty_reallocate(void *block, size_t count, size_t size);
TY_API void ty_deallocate(void *block);

TY_END_DECLS

#endif
