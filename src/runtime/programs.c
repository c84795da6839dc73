/* A program enters the cache before it is compiled. A thread claims those of its plan that nobody has, compiles them,
 * and only then waits for the other threads' claims, so no two wait for each other. A claim that ends in failure is
 * given up, and the next thread tries for itself. */
#include "runtime/programs.h"

#include "base/cancel.h"
#include "base/machine.h"
#include "base/settings.h"
#include "runtime/device.h"

#include <time.h>

enum { MAX_PROGRAMS = 2048 };
/* A program's state. Any other value is a claim: the lock_generation of the thread that is compiling it. */
enum { UNCLAIMED = 0, COMPILED = -1 };

#define BACKEND_CACHE(id, name) [TY_BACKEND_##id] = EMPTY_CACHE(LOCK_PROGRAMS, MAX_PROGRAMS),
static cache loaded[BACKEND_COUNT] = {BACKENDS(BACKEND_CACHE)};
static cache loaded_with_tf32 = EMPTY_CACHE(LOCK_PROGRAMS, MAX_PROGRAMS);
static _Atomic int64_t compiled_count;

int64_t programs_compiled(void) { return compiled_count; }
bool programs_use_tf32(ty_backend which) { return which == TY_BACKEND_CUDA && settings_tf32(); }

static void destroy_program(cache_entry *entry) {
    loaded_program *p = (loaded_program *)entry;
    if (p->state == COMPILED) p->backend->unload(p->program);
    arena_free(&p->arena);
    memory_free(p);
}

static loaded_program *new_program(const plan_kernel *k, const text *key, const knobs *chosen, const backend *target) {
    loaded_program *p = memory_zeroed(1, sizeof *p);
    if (!p) return NULL;
    p->entry = (cache_entry){.references = 1,
                             .key = arena_copy(&p->arena, key->bytes, key->length, 1),
                             .key_bytes = key->length,
                             .cost = 1,
                             .destroy = destroy_program};
    p->backend = target;
    p->kernel = kernel_copy(&p->arena, k->kernel);
    p->recalls_knobs = !chosen;
    if (chosen) p->knobs = *chosen;
    if (!p->arena.failed) return p;
    destroy_program(&p->entry);
    return NULL;
}

static loaded_program *find_program(const plan_kernel *k, ty_backend which, const knobs *chosen) {
    cache *known = programs_use_tf32(which) ? &loaded_with_tf32 : &loaded[which];
    text key = {0};
    text_append(&key, k->text, k->text_length + 1);
    if (chosen) text_append(&key, (const char *)chosen, sizeof *chosen);
    cache_entry *found = key.failed ? NULL : cache_find(known, key.bytes, key.length);
    loaded_program *made = found || key.failed ? NULL : new_program(k, &key, chosen, device_of(which));
    text_free(&key);
    return (loaded_program *)(made ? cache_intern(known, &made->entry) : found);
}

/* In the child of a fork, the claims of the parent's threads count for nothing. */
static bool claim(loaded_program *p) {
    int state = p->state;
    return state != COMPILED && state != lock_generation() &&
           atomic_compare_exchange_strong(&p->state, &state, lock_generation());
}

/* Each array has room for all of a plan's kernels. */
typedef struct batch {
    loaded_program **claimed;
    const kernel **kernels;
    knobs *knobs;
    program *made;
} batch;

static ty_status compile_batch(const batch *b, size_t count) {
    const backend *target = b->claimed[0]->backend;
    text machine = {0};
    if (target->compile_tuned) target->describe(&machine);
    for (size_t i = 0; target->compile_tuned && i < count; i++) {
        if (b->claimed[i]->recalls_knobs) knobs_recall(&machine, b->kernels[i], &b->claimed[i]->knobs);
        b->knobs[i] = b->claimed[i]->knobs;
    }
    text_free(&machine);
    int64_t start = machine_nanoseconds();
    TRY(target->compile_tuned ? target->compile_tuned(b->kernels, b->knobs, count, b->made)
                              : target->compile(b->kernels, count, b->made));
    int64_t each = (machine_nanoseconds() - start) / (int64_t)count;
    for (size_t i = 0; i < count; i++) {
        b->claimed[i]->program = b->made[i];
        b->claimed[i]->compile_nanoseconds =
            target->compile_nanoseconds ? target->compile_nanoseconds(b->made[i]) : each;
    }
    return TY_OK;
}

static ty_status compile_unclaimed(const batch *b, loaded_program **programs, size_t count, size_t *new_count) {
    size_t own = 0;
    for (size_t i = 0; i < count; i++) {
        if (!claim(programs[i])) continue;
        b->claimed[own] = programs[i];
        b->kernels[own++] = programs[i]->kernel;
    }
    ty_status status = own ? compile_batch(b, own) : TY_OK;
    for (size_t i = 0; i < own; i++) b->claimed[i]->state = status == TY_OK ? COMPILED : UNCLAIMED;
    TRY(status);
    compiled_count += (int64_t)own;
    *new_count += own;
    return TY_OK;
}

static ty_status compile_all(arena *temporary, loaded_program **programs, size_t count, size_t *new_count) {
    batch b = {ARENA_NEW(temporary, loaded_program *, count), ARENA_NEW(temporary, const kernel *, count),
               ARENA_NEW(temporary, knobs, count), ARENA_NEW(temporary, program, count)};
    if (temporary->failed) return error_status();
    for (size_t ready = 0;;) {
        TRY(compile_unclaimed(&b, programs + ready, count - ready, new_count));
        while (ready < count && programs[ready]->state == COMPILED) ready++;
        if (ready == count) return TY_OK;
        /* A kernel takes far longer to compile than this, and a sleeper needs nothing from fork or from a cancel. */
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        TRY(cancel_check());
    }
}

ty_status programs_load(const plan *p, ty_backend which, const knobs *chosen, loaded_program **programs,
                        size_t *new_count) {
    *new_count = 0;
    for (size_t i = 0; i < p->kernels.count; i++) {
        if (!programs[i]) programs[i] = find_program(&p->kernels.at[i], which, chosen ? &chosen[i] : NULL);
        if (!programs[i]) return error_status();
    }
    arena temporary = {0};
    ty_status status = compile_all(&temporary, programs, p->kernels.count, new_count);
    arena_free(&temporary);
    return status;
}

void program_fill_packed(const loaded_program *p, void **arguments, const scalar *parameters, int threads,
                         void *workspace, void *packed) {
    const packing *how = p->backend->packing(p->program);
    if (!how->layout.generated_bytes) {
        packed_fill(how, arguments, packed, threads);
        return;
    }
    arguments[p->kernel->argument_count] = (char *)packed + PACKED_TO_FILL;
    (void)p->backend->launch(p->program, &(launch){arguments, parameters, threads, workspace, false});
}
