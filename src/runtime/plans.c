#include "runtime/plans.h"

#include "base/machine.h"
#include "base/settings.h"
#include "runtime/device.h"
#include "runtime/profile.h"

enum {
    MAX_KEY_BYTES = 32 << 20, /* a plan takes about as much memory as its key */
    MAX_PLANS = 512,
    HISTORY_COUNT = 512,
    SIZES_BEFORE_ANY = 2, /* a full batch and a last, shorter one get kernels of their own */
    MAX_PATIENCE = 1024
};

/* How the sizes of graphs with one outline (their ops, without sizes) have changed. */
typedef struct history {
    uint64_t outline;
    int compilations; /* for exact sizes, each other than the one before */
    uint64_t compiled_sizes;
    uint64_t last_key;
    int repeats;  /* of that key, in a row */
    int patience; /* the repeats that count as having settled; doubles each time that they did */
} history;

static cache plans = EMPTY_CACHE(LOCK_PLANS, MAX_KEY_BYTES);
static history histories[HISTORY_COUNT]; /* under LOCK_PLANS */
static _Atomic int64_t built_count;

int64_t plans_built(void) { return built_count; }

executable *executable_retain(const executable *x) {
    cache_retain((cache_entry *)&x->entry);
    return (executable *)x;
}

void executable_release(executable *x) { cache_release(x ? &x->entry : NULL); }

static void destroy_executable(cache_entry *entry) {
    executable *x = (executable *)entry;
    kept_free(x->kept);
    if (x->launch_graph) device_of(x->backend)->launch_graph_free(*x->launch_graph);
    for (size_t i = 0; x->programs && i < x->plan.kernels.count; i++)
        if (x->programs[i]) cache_release(&x->programs[i]->entry);
    plan_free(&x->plan);
    sym_owner_free(&x->sizes);
    executable_release(x->lender);
    memory_free(x);
}

static bool lay_out_once(executable *x) {
    plan *p = &x->plan;
    for (size_t i = 0; i < p->storages.count; i++)
        if (p->storages.at[i].kind == STORAGE_ARENA && !sym_is_constant(p->storages.at[i].bytes)) return true;
    size_t *offsets = ARENA_NEW(&p->arena, size_t, p->storages.count);
    x->offsets = offsets;
    return offsets && plan_lay_out(p, NULL, offsets, &x->arena_bytes);
}

static executable *new_executable(ty_backend which) {
    static _Atomic uint64_t last_serial;
    executable *x = memory_zeroed(1, sizeof *x);
    if (!x) return NULL;
    *x = (executable){.entry = {.references = 1, .destroy = destroy_executable}, .backend = which};
    x->serial = ++last_serial;
    x->uses_tf32 = programs_use_tf32(which);
    return x;
}

/* Gives x with its kernels loaded, if it was `planned`; or else releases it. */
static executable *load(executable *x, bool planned, size_t *new_kernels) {
    if (planned && lay_out_once(x)) {
        x->programs = ARENA_NEW(&x->plan.arena, loaded_program *, x->plan.kernels.count);
        int64_t start = machine_nanoseconds();
        bool is_loaded = x->programs && programs_load(&x->plan, x->backend, NULL, x->programs, new_kernels) == TY_OK;
        if (is_loaded && *new_kernels) profile_note_phase(PHASE_COMPILE, start);
        if (is_loaded) return x;
    }
    executable_release(x);
    return NULL;
}

static executable *build(const graph *g, ty_backend which, plan_options options, size_t *new_kernels) {
    executable *x = new_executable(which);
    if (!x) return NULL;
    x->slot_count = g->slots.count;
    x->labels = graph_labels(g);
    built_count++;
    x->any_sizes = options.any_sizes;
    options.sums_rows = device_of(which)->sums_rows;
    options.packs = device_of(which)->packing != NULL;
    int64_t start = machine_nanoseconds();
    sym_owner *outer = sym_use_owner(&x->sizes);
    bool planned = sym_owner_share(outer, &x->sizes) && plan_build(g, options, &x->plan) == TY_OK;
    sym_use_owner(outer);
    profile_note_phase(PHASE_SCHEDULE, start);
    return load(x, planned, new_kernels);
}

executable *plans_build_parts(const plan *whole, ty_backend which) {
    executable *x = new_executable(which);
    return x ? load(x, plan_of_parts(whole, &x->plan), &(size_t){0}) : NULL;
}

static bool prepare_to_run_again(executable *x) {
    const backend *device = device_of(x->backend);
    plan *p = &x->plan;
    x->packings = ARENA_NEW(&p->arena, const packing *, p->kernels.count);
    /* A loop would hold back, and keep, the launches of every iteration. */
    if (device->launch_graph_begin && !p->has_loops) x->launch_graph = ARENA_NEW(&p->arena, _Atomic(launch_graph), 1);
    if (p->arena.failed) return false;
    for (size_t i = 0; device->packing && i < p->kernels.count; i++)
        x->packings[i] = device->packing(x->programs[i]->program);
    return kept_new(p, x->packings, x->backend, &x->kept);
}

executable *plans_build(const graph *g, ty_backend which) {
    size_t new_kernels;
    executable *x = build(g, which, (plan_options){.fuse = settings_fuse()}, &new_kernels);
    if (!x || prepare_to_run_again(x)) return x;
    executable_release(x);
    return NULL;
}

executable *plans_with_knobs(const executable *x, const knobs *chosen) {
    executable *made = new_executable(x->backend);
    if (!made) return NULL;
    made->lender = executable_retain(x->lender ? x->lender : x);
    made->plan = x->plan;
    made->plan.arena = (arena){0};
    made->slot_count = x->slot_count;
    made->offsets = made->lender->offsets;
    made->arena_bytes = x->arena_bytes;
    made->programs = ARENA_NEW(&made->plan.arena, loaded_program *, x->plan.kernels.count);
    for (size_t i = 0; made->programs && i < x->plan.kernels.count; i++) {
        if (!knobs_equal(&x->programs[i]->knobs, &chosen[i])) continue;
        made->programs[i] = x->programs[i];
        cache_retain(&made->programs[i]->entry);
    }
    if (made->programs && programs_load(&made->plan, x->backend, chosen, made->programs, &(size_t){0}) == TY_OK &&
        prepare_to_run_again(made))
        return made;
    executable_release(made);
    return NULL;
}

static history *lock_history(uint64_t outline) {
    lock_acquire(LOCK_PLANS);
    history *h = &histories[outline % HISTORY_COUNT];
    if (h->outline != outline) *h = (history){.outline = outline, .patience = 1};
    return h;
}

static bool sizes_keep_changing(uint64_t outline, const text *key) {
    uint64_t hash = hash_bytes(key->bytes, key->length, 0);
    history *h = lock_history(outline);
    h->repeats = h->last_key == hash ? h->repeats + 1 : 0;
    h->last_key = hash;
    bool changing = h->compilations >= SIZES_BEFORE_ANY, settled = changing && h->repeats >= h->patience;
    if (settled && h->patience < MAX_PATIENCE) h->patience *= 2;
    lock_release(LOCK_PLANS);
    return changing && !settled;
}

static void note_compilation(uint64_t outline, uint64_t sizes) {
    history *h = lock_history(outline);
    if (h->compilations < SIZES_BEFORE_ANY && sizes != h->compiled_sizes) h->compilations++;
    h->compiled_sizes = sizes;
    lock_release(LOCK_PLANS);
}

static executable *add_to_cache(executable *x, const text *key) {
    x->entry.key_bytes = key->length;
    x->entry.cost = key->length + MAX_KEY_BYTES / MAX_PLANS;
    x->entry.key = x->entry.cost <= MAX_KEY_BYTES ? arena_copy(&x->plan.arena, key->bytes, key->length, 1) : NULL;
    if (x->entry.key) cache_add(&plans, &x->entry);
    return x;
}

static executable *find_by_key(const graph *g, ty_backend which, bool fuse, const text *key) {
    executable *x = (executable *)cache_find(&plans, key->bytes, key->length);
    if (x && !x->any_sizes) return x;
    uint64_t outline = graph_outline(g) + 4 * (uint64_t)which + 2 * (uint64_t)programs_use_tf32(which) + fuse;
    plan_options options = {.fuse = fuse, .any_sizes = sizes_keep_changing(outline, key)};
    if (x && options.any_sizes) return x;
    executable_release(x);

    size_t new_kernels;
    x = build(g, which, options, &new_kernels);
    if (!x) return NULL;
    if (new_kernels && !options.any_sizes) note_compilation(outline, graph_sizes(g));
    return add_to_cache(x, key);
}

/* Graphs that differ only in their labels share a plan, which has those of the first. A profile must not show them. */
static executable *with_own_labels(executable *x, const graph *g, bool fuse, text *key) {
    const uint64_t more[] = {graph_labels(g), x->any_sizes};
    if (more[0] == x->labels) return x;
    text_append(key, (const char *)more, sizeof more);
    executable *own = key->failed ? NULL : (executable *)cache_find(&plans, key->bytes, key->length);
    if (!own && !key->failed) {
        own = build(g, x->backend, (plan_options){.fuse = fuse, .any_sizes = x->any_sizes}, &(size_t){0});
        if (own) add_to_cache(own, key);
    }
    executable_release(x);
    return own;
}

executable *plans_find(const graph *g, ty_backend which) {
    bool fuse = settings_fuse();
    text key = {0};
    text_append(&key, (const char[]){(char)which, (char)fuse, (char)programs_use_tf32(which)}, 3);
    graph_key(g, &key);
    executable *x = key.failed ? NULL : find_by_key(g, which, fuse, &key);
    if (x && profile_is_wanted()) x = with_own_labels(x, g, fuse, &key);
    text_free(&key);
    return x;
}
