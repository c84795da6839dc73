/* The public settings, counters and facts that need no tensor. */
#include "base/settings.h"
#include "backends/disk_cache.h"
#include "base/cancel.h"
#include "base/workers.h"
#include "config.h"
#include "frontend/tensor/call.h"
#include "runtime/device.h"
#include "runtime/kept.h"
#include "runtime/plans.h"
#include "runtime/pool.h"
#include "runtime/programs.h"
#include "runtime/run.h"
#include "runtime/suspended.h"

#include <inttypes.h>
#include <limits.h>
#include <tarry/cancel.h>
#include <tarry/settings.h>
#include <tarry/tensor.h>

static ty_status missing(const char *what) { return error_set(TY_ERROR_ARGUMENT, "%s is NULL", what); }

const char *ty_version(void) { return TARRY_VERSION; }

ty_status ty_set_backend(ty_backend which) {
    call c = call_begin("set_backend");
    return call_end(&c, device_set_default(which));
}

ty_status ty_get_backend(ty_backend *which) {
    call c = call_begin("get_backend");
    return call_end(&c, which ? device_default(which) : missing("the place for the backend"));
}

const char *ty_backend_fallback_reason(void) { return device_fallback_reason(); }

ty_status ty_backend_check(ty_backend which) {
    call c = call_begin("backend_check");
    return call_end(&c, device_probe(which, NULL));
}

ty_status ty_backend_describe(ty_backend which, char *destination, size_t capacity, size_t *length) {
    call c = call_begin("backend_describe");
    text words = {0};
    ty_status status = device_probe(which, &words);
    return call_text(&c, status, &words, destination, capacity, length);
}

const char *ty_backend_name(ty_backend which) { return backends_name(which); }

ty_status ty_backend_parse(const char *name, ty_backend *which) {
    call c = call_begin("backend_parse");
    if (!name || !which) return call_end(&c, missing(name ? "the place for the backend" : "the name"));
    return call_end(&c, device_parse(name, which));
}

ty_status ty_set_threads(int count) {
    call c = call_begin("set_threads");
    return call_end(&c, settings_set_threads(count));
}

int ty_get_threads(void) { return settings_threads(); }
void ty_set_task_runner(ty_task_runner runner, void *user) { workers_set_runner(runner, user); }

ty_status ty_set_cache_dir(const char *path) {
    call c = call_begin("set_cache_dir");
    return call_end(&c, settings_set_cache_dir(path));
}

ty_status ty_get_cache_dir(char *destination, size_t capacity, size_t *length) {
    call c = call_begin("get_cache_dir");
    text path = {0};
    (void)settings_cache_dir(&path);
    return call_text(&c, TY_OK, &path, destination, capacity, length);
}

void ty_cache_dir_usage(int64_t *kernels, int64_t *bytes) {
    disk_cache_usage usage = disk_cache_measure(false);
    if (kernels) *kernels = usage.entries;
    if (bytes) *bytes = usage.bytes;
}

ty_status ty_cache_dir_clear(void) {
    call c = call_begin("cache_dir_clear");
    int64_t left = disk_cache_measure(true).entries;
    return call_end(&c, left ? error_set(TY_ERROR_IO, "%" PRId64 " kernels could not be removed", left) : TY_OK);
}

ty_status ty_set_debug(const char *topics) {
    call c = call_begin("set_debug");
    return call_end(&c, settings_set_debug(topics));
}

bool ty_set_eager(bool enabled) { return settings_set_eager(enabled); }

bool ty_set_fuse(bool enabled) { return settings_set_fuse(enabled); }

ty_status ty_set_cuda_device(int number) {
    call c = call_begin("set_cuda_device");
    return call_end(&c, device_choose_gpu(number));
}

int ty_get_cuda_device(void) { return settings_cuda_device(); }

bool ty_set_tune(bool enabled) { return settings_set_tune(enabled); }

bool ty_set_tf32(bool enabled) { return settings_set_tf32(enabled); }

bool ty_set_winograd(bool enabled) { return settings_set_winograd(enabled); }

ty_status ty_synchronize(void) {
    call c = call_begin("synchronize");
    return call_end(&c, device_synchronise_all());
}

void ty_cancel(void) { cancel_set_for_all(true); }
void ty_cancel_clear(void) { cancel_set_for_all(false); }
bool ty_is_cancelled(void) { return cancel_is_set_for_all(); }
void ty_set_cancel_callback(bool (*should_stop)(void *user), void *user) { cancel_set_callback(should_stop, user); }

int64_t ty_stat(ty_stat_kind kind) {
    switch (kind) {
    case TY_STAT_KERNELS_RUN: return run_kernel_count();
    case TY_STAT_KERNELS_COMPILED: return programs_compiled();
    case TY_STAT_BYTES_LIVE: suspended_collect(); return pool_bytes_live();
    case TY_STAT_BYTES_PEAK: return pool_bytes_peak();
    case TY_STAT_PLANS_BUILT: return plans_built();
    case TY_STAT_BYTES_CACHED: return pool_bytes_idle();
    case TY_STAT_BYTES_KEPT: return kept_bytes();
    }
    return -1;
}

void ty_reset_peak(void) { pool_reset_peak(); }

void ty_empty_cache(void) {
    suspended_collect();
    kept_drop_all();
    pool_empty();
}

void ty_set_kept_limit(int64_t bytes) { kept_set_limit(bytes); }
int64_t ty_get_kept_limit(void) { return kept_limit(); }

ty_status ty_set_memory_limit(int64_t bytes) {
    call c = call_begin("set_memory_limit");
    if (bytes < 0)
        return call_end(&c,
                        error_set(TY_ERROR_ARGUMENT, "the limit is %" PRId64 ": expected bytes, or 0 for none", bytes));
    pool_set_limit(bytes);
    return call_end(&c, TY_OK);
}

static ty_status set_allocator(const ty_allocator *a) {
    if (!a) return missing("the allocator");
    if (!call_options_version(a->version, 1)) return error_status();
    if (!a->allocate || !a->resize || !a->release) return missing("one of allocate, resize and release");
    if (memory_set_source((memory_source){a->allocate, a->resize, a->release, a->user})) return TY_OK;
    return error_set(TY_ERROR_STATE, "memory is in use already: this must be the first call to Tarry");
}

ty_status ty_set_allocator(const ty_allocator *allocator) {
    call c = call_begin("set_allocator");
    return call_end(&c, set_allocator(allocator));
}

static void *allocated(call *c, void *block) {
    call_end(c, block ? TY_OK : error_status());
    return block;
}

void *ty_allocate(size_t count, size_t size) {
    call c = call_begin("allocate");
    return allocated(&c, memory_zeroed(count, size));
}

void *ty_reallocate(void *block, size_t count, size_t size) {
    call c = call_begin("reallocate");
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
    return allocated(&c, memory_resize(block, bytes));
}

void ty_deallocate(void *block) { memory_free(block); }

/* A rank beyond TY_MAX_RANK is kept, so that the call which refuses the dims can report it. */
ty_dims ty_dims_from(const int64_t *values, size_t count) {
    if (!values && count > 0) return (ty_dims){.rank = -2};
    ty_dims dims = {.rank = count < INT_MAX ? (int)count : INT_MAX};
    for (size_t i = 0; i < count && i < TY_MAX_RANK; i++) dims.at[i] = values[i];
    return dims;
}

const char *ty_dtype_name(ty_dtype dtype) { return dtype_valid(dtype) ? dtype_name(dtype) : NULL; }

size_t ty_dtype_size(ty_dtype dtype) { return dtype_valid(dtype) ? dtype_size(dtype) : 0; }
