#include "runtime/programs.h"

#include "base/settings.h"
#include "runtime/device.h"

enum { MAX_PROGRAMS = 2048 };

#define EMPTY_CACHE(id, name) [TY_BACKEND_##id] = {.lock = LOCK_PROGRAMS, .max_cost = MAX_PROGRAMS},
static cache loaded[BACKEND_COUNT] = {BACKENDS(EMPTY_CACHE)};
static cache loaded_with_tf32 = {.lock = LOCK_PROGRAMS, .max_cost = MAX_PROGRAMS};
static _Atomic int64_t compiled_count;

int64_t programs_compiled(void) { return compiled_count; }
bool programs_use_tf32(ty_backend which) { return which == TY_BACKEND_CUDA && settings_tf32(); }

static void destroy_program(cache_entry *entry) {
    loaded_program *p = (loaded_program *)entry;
    if (p->compiled) p->backend->unload(p->program);
    arena_free(&p->arena);
    memory_free(p);
}

static loaded_program *new_program(const plan_kernel *k, const backend *target) {
    loaded_program *p = memory_zeroed(1, sizeof *p);
    if (!p) return NULL;
    p->entry = (cache_entry){.references = 1,
                             .key = arena_copy(&p->arena, k->text, k->text_length, 1),
                             .key_bytes = k->text_length,
                             .cost = 1,
                             .destroy = destroy_program};
    p->backend = target;
    p->kernel = kernel_copy(&p->arena, k->kernel);
    if (!p->arena.failed) return p;
    destroy_program(&p->entry);
    return NULL;
}

static ty_status load_with(arena *temporary, const plan *p, ty_backend which, loaded_program **programs,
                           size_t *count) {
    const kernel **missing = ARENA_NEW(temporary, const kernel *, p->kernels.count);
    program *made = ARENA_NEW(temporary, program, p->kernels.count);
    cache *known = programs_use_tf32(which) ? &loaded_with_tf32 : &loaded[which];
    if (temporary->failed) return error_status();
    for (size_t i = 0; i < p->kernels.count; i++) {
        const plan_kernel *k = &p->kernels.at[i];
        programs[i] = (loaded_program *)cache_find(known, k->text, k->text_length);
        if (programs[i]) continue;
        programs[i] = new_program(k, device_of(which));
        if (!programs[i]) return error_status();
        missing[(*count)++] = programs[i]->kernel;
    }
    if (*count) TRY(device_of(which)->compile(missing, *count, made));
    compiled_count += (int64_t)*count;
    for (size_t i = 0; i < p->kernels.count; i++) {
        if (programs[i]->compiled) continue;
        programs[i]->program = *made++;
        programs[i]->compiled = true;
        cache_add(known, &programs[i]->entry);
    }
    return TY_OK;
}

ty_status programs_load(const plan *p, ty_backend which, loaded_program **programs, size_t *new_count) {
    arena temporary = {0};
    *new_count = 0;
    ty_status status = load_with(&temporary, p, which, programs, new_count);
    arena_free(&temporary);
    return status;
}
