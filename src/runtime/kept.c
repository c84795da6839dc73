/* All that changes here is under LOCK_KEPT. Buffers are allocated and released outside it.
 *
 * An item that has no room is not admitted, rather than evict another: a model's layers come round in a cycle, in which
 * evicting the least recently used would evict each just before its use. */
#include "runtime/kept.h"

#include "base/lock.h"
#include "base/machine.h"
#include "runtime/pool.h"

#include <string.h>

enum {
    /* Filling an item costs about as much as a few runs save by it. */
    RUNS_TO_REPAY = 4,
    MAX_PATIENCE = 1 << 20
};

/* Functions that pack one tensor alike, such as the traces for several batch sizes, hold one copy between them. */
typedef struct holding {
    buffer *memory;
    int holders;
    struct holding *next_dead;
} holding;

typedef struct item {
    size_t bytes;
    const int32_t *inputs;
    size_t input_count;
    packed_key key; /* of width 0 for a part */

    /* For a part whose results are read only through packed copies, those items. Then they are kept in its place. */
    LIST(int32_t) copies;
    bool is_read_directly;

    holding *held;
    int streak;   /* the runs in a row that found its inputs unchanged */
    int patience; /* the streak from which it is kept */
    bool wasted;  /* the last time that it was kept, its inputs changed before that had paid */
} item;

struct kept_set {
    arena arena;
    const plan *plan;
    ty_backend backend;
    LIST(item) items;
    int32_t *packed_items;   /* by step */
    value_version *versions; /* of the inputs, at the last run */
    size_t held_count;
    bool has_run;
    kept_set *next, *previous;
};

static kept_set *all;
static _Atomic int64_t total_bytes, chosen_limit = -1;

value_version version_new(void) {
    static _Atomic value_version last;
    return ++last;
}

int64_t kept_bytes(void) { return total_bytes; }

int64_t kept_limit(void) {
    static _Atomic int64_t usual;
    if (chosen_limit >= 0) return chosen_limit;
    if (!usual) usual = machine_memory_bytes() / 4;
    return usual;
}

static void hold(kept_set *k, item *it, holding *h) {
    it->held = h;
    k->held_count++;
    h->holders++;
}

/* Chains what dies to `dead`, for unlock_and_free. */
static void drop(kept_set *k, item *it, holding **dead) {
    holding *h = it->held;
    if (!h) return;
    it->held = NULL;
    k->held_count--;
    if (--h->holders > 0) return;
    total_bytes -= (int64_t)it->bytes;
    h->next_dead = *dead;
    *dead = h;
}

static void unlock_and_free(holding *dead) {
    lock_release(LOCK_KEPT);
    for (holding *next; dead; dead = next) {
        next = dead->next_dead;
        buffer_release(dead->memory);
        memory_free(dead);
    }
}

/* Memory is short, so the item waits twice as long before it asks again. */
static void back_off(item *it) {
    it->streak = 0;
    if (it->patience < MAX_PATIENCE) it->patience = it->patience ? 2 * it->patience : 1;
}

/* Gives whether there was anything to drop. */
static bool drop_all(bool memory_is_short) {
    if (total_bytes == 0) return false;
    holding *dead = NULL;
    lock_acquire(LOCK_KEPT);
    for (kept_set *k = all; k; k = k->next) {
        for (item *it = k->items.at; k->held_count > 0; it++) {
            if (it->held && memory_is_short) back_off(it);
            drop(k, it, &dead);
        }
    }
    unlock_and_free(dead);
    return true;
}

static bool make_room(void) { return drop_all(true); }
void kept_drop_all(void) { drop_all(false); }

/* Items that have backed off may ask again at once. */
void kept_set_limit(int64_t bytes) {
    chosen_limit = bytes;
    lock_acquire(LOCK_KEPT);
    for (kept_set *k = all; k; k = k->next)
        for (item *it = k->items.at; it < k->items.at + k->items.count; it++)
            if (!it->held) it->patience = 1;
    lock_release(LOCK_KEPT);
    if (total_bytes > kept_limit()) kept_drop_all();
}

static bool depends_on(const kept_set *k, const item *it, value_version v) {
    for (size_t i = 0; i < it->input_count; i++)
        if (k->versions[it->inputs[i]] == v) return true;
    return false;
}

void version_end(value_version v) {
    if (total_bytes == 0) return;
    holding *dead = NULL;
    lock_acquire(LOCK_KEPT);
    for (kept_set *k = all; k; k = k->next)
        for (item *it = k->items.at; k->held_count > 0 && it < k->items.at + k->items.count; it++)
            if (it->held && depends_on(k, it, v)) drop(k, it, &dead);
    unlock_and_free(dead);
}

/* A generated copy costs no more to fill than a run without it spends on packing, so it does not wait. */
static bool add_item(kept_set *k, item added) {
    added.patience = added.key.layout.generated_bytes ? 0 : 1;
    return LIST_PUSH_IN(&k->arena, &k->items, added);
}

/* The inputs that a packed copy is made from, directly or by way of parts. */
static void find_inputs(kept_set *k, item *it) {
    LIST(int32_t) inputs = {0};
    for (int64_t i = 0; i < it->key.source_count; i++) {
        int32_t source = (int32_t)it->key.sources[i].storage, part = k->plan->storages.at[source].part;
        if (part == EACH_RUN) (void)LIST_PUSH_IN(&k->arena, &inputs, source);
        for (size_t j = 0; part != EACH_RUN && j < k->plan->parts.at[part].inputs.count; j++)
            (void)LIST_PUSH_IN(&k->arena, &inputs, k->plan->parts.at[part].inputs.at[j]);
    }
    it->inputs = inputs.at;
    it->input_count = inputs.count;
}

/* Steps that read one factor alike, as the steps of a recurrent layer do, share an item. */
static bool add_packed_item(kept_set *k, table *known, size_t step_number, const packing *how) {
    item added = {.bytes = (size_t)packed_bytes(&how->layout),
                  .key = packing_key(how, &k->plan->steps.at[step_number])};
    const int64_t *number = table_insert(known, &added.key, sizeof added.key, (int64_t)k->items.count);
    if (!number) return false;
    k->packed_items[step_number] = (int32_t)*number;
    if (*number < (int64_t)k->items.count) return true;
    find_inputs(k, &added);
    return !k->arena.failed && add_item(k, added);
}

static bool is_replaced(const item *it) { return it->copies.count > 0 && !it->is_read_directly; }

/* A step in a body counts as a direct reader, since it may never run to fill its copy. */
static void find_replaced_parts(kept_set *k, const packing *const *packings) {
    const plan *p = k->plan;
    for (int32_t number = 0, body_end = 0; number < (int32_t)p->steps.count; number++) {
        const step *s = &p->steps.at[number];
        if (s->kind >= STEP_IF && s->target > body_end) body_end = s->target;
        int32_t copy = number < body_end ? -1 : k->packed_items[number];
        for (int32_t i = 0; s->part == EACH_RUN && i < step_place_count(p, s); i++) {
            int32_t part = p->storages.at[s->places[i].storage].part;
            if (part == EACH_RUN) continue;
            if (copy >= 0 && packing_reads(packings[s->number], i))
                (void)LIST_PUSH_IN(&k->arena, &k->items.at[part].copies, copy);
            else
                k->items.at[part].is_read_directly = true;
        }
    }
}

static bool list_items(kept_set *k, const packing *const *packings) {
    const plan *p = k->plan;
    k->packed_items = ARENA_NEW(&k->arena, int32_t, p->steps.count);
    k->versions = ARENA_NEW(&k->arena, value_version, p->input_count);
    bool ok = !k->arena.failed;
    for (const plan_part *part = p->parts.at; ok && part < p->parts.at + p->parts.count; part++)
        ok = add_item(
            k, (item){.bytes = (size_t)part->bytes, .inputs = part->inputs.at, .input_count = part->inputs.count});
    table known = {0};
    for (size_t i = 0; ok && i < p->steps.count; i++) {
        const step *s = &p->steps.at[i];
        k->packed_items[i] = -1;
        if (s->kind == STEP_KERNEL && packings[s->number]) ok = add_packed_item(k, &known, i, packings[s->number]);
    }
    table_free(&known);
    if (ok) find_replaced_parts(k, packings);
    return ok && !k->arena.failed;
}

bool kept_new(const plan *p, const packing *const *packings, ty_backend which, kept_set **result) {
    kept_set *k = memory_zeroed(1, sizeof *k);
    *result = NULL;
    if (!k) return false;
    *k = (kept_set){.plan = p, .backend = which};
    bool ok = list_items(k, packings);
    if (!ok || k->items.count == 0) {
        arena_free(&k->arena);
        memory_free(k);
        return ok;
    }
    pool_on_shortage(make_room);
    lock_acquire(LOCK_KEPT);
    k->next = all;
    if (all) all->previous = k;
    *result = all = k;
    lock_release(LOCK_KEPT);
    return true;
}

void kept_free(kept_set *k) {
    if (!k) return;
    holding *dead = NULL;
    lock_acquire(LOCK_KEPT);
    for (size_t i = 0; i < k->items.count; i++) drop(k, &k->items.at[i], &dead);
    *(k->previous ? &k->previous->next : &all) = k->next;
    if (k->next) k->next->previous = k->previous;
    unlock_and_free(dead);
    arena_free(&k->arena);
    memory_free(k);
}

void kept_drop(kept_set *k) {
    holding *dead = NULL;
    lock_acquire(LOCK_KEPT);
    for (size_t i = 0; k && i < k->items.count; i++) drop(k, &k->items.at[i], &dead);
    unlock_and_free(dead);
}

size_t kept_count(const kept_set *k) { return k->items.count; }
int32_t kept_packed_item(const kept_set *k, size_t step_number) { return k->packed_items[step_number]; }

static bool is_unchanged(const kept_set *k, const item *it, const value_version *versions) {
    for (size_t i = 0; i < it->input_count; i++)
        if (versions[it->inputs[i]] == NO_VERSION || versions[it->inputs[i]] != k->versions[it->inputs[i]])
            return false;
    return true;
}

/* Inputs that change every few runs, as under gradient accumulation, soon have to outlast that to be kept. */
static void note_change(item *it) {
    if (it->streak >= it->patience) {
        bool wasted = it->streak < it->patience + RUNS_TO_REPAY;
        if (wasted && it->wasted) it->patience = it->streak + 1;
        it->wasted = wasted;
    }
    it->streak = 0;
}

static bool is_wanted(const item *it) { return !it->held && it->streak >= it->patience && !is_replaced(it); }

/* Between plans, a source is named by its version. */
static bool find_shared_key(const kept_set *k, const item *it, packed_key *key) {
    if (it->key.layout.width == 0) return false;
    *key = it->key;
    for (int64_t i = 0; i < key->source_count; i++) {
        if (key->sources[i].storage >= (int64_t)k->plan->input_count) return false;
        key->sources[i].storage = (int64_t)k->versions[key->sources[i].storage];
    }
    return true;
}

static void adopt_shared_copies(kept_set *k) {
    table wanted = {0};
    packed_key key;
    for (size_t i = 0; i < k->items.count; i++)
        if (!k->items.at[i].held && find_shared_key(k, &k->items.at[i], &key))
            table_insert(&wanted, &key, sizeof key, (int64_t)i);
    for (const kept_set *other = all; other && wanted.count; other = other->next) {
        for (const item *it = other->items.at; other != k && it < other->items.at + other->items.count; it++) {
            const int64_t *own =
                it->held && find_shared_key(other, it, &key) ? table_find(&wanted, &key, sizeof key) : NULL;
            if (own && !k->items.at[*own].held) hold(k, &k->items.at[*own], it->held);
        }
    }
    table_free(&wanted);
}

/* Lends what is kept, and gives whether any item should be and is not. */
static bool review_items(kept_set *k, const value_version *versions, loan *loans, holding **dead) {
    bool any_wanted = false;
    for (item *it = k->items.at; it < k->items.at + k->items.count; it++) {
        if (!is_unchanged(k, it, versions)) {
            note_change(it);
            drop(k, it, dead);
        } else if (it->streak < 2 * MAX_PATIENCE) {
            it->streak++;
        }
        any_wanted |= is_wanted(it);
    }
    if (k->plan->input_count) memcpy(k->versions, versions, k->plan->input_count * sizeof *versions);
    if (any_wanted || !k->has_run) adopt_shared_copies(k);
    k->has_run = true;
    for (size_t i = 0; i < k->items.count; i++) {
        const item *it = &k->items.at[i];
        loans[i] = (loan){it->held ? buffer_retain(it->held->memory) : NULL, it->held != NULL, is_wanted(it), false};
    }
    return any_wanted;
}

/* The bytes count against the bound from the start of a loan, so that runs at once cannot pass it together. */
static buffer *allocate_within_bound(const kept_set *k, const item *it) {
    int64_t bytes = (int64_t)it->bytes;
    int64_t total = atomic_fetch_add(&total_bytes, bytes) + bytes;
    buffer *memory = total <= kept_limit() ? pool_allocate_spare(k->backend, it->bytes) : NULL;
    if (!memory) total_bytes -= bytes;
    return memory;
}

void kept_borrow(kept_set *k, const value_version *versions, loan *loans) {
    holding *dead = NULL;
    lock_acquire(LOCK_KEPT);
    bool any_wanted = review_items(k, versions, loans, &dead);
    unlock_and_free(dead);
    for (size_t i = 0; any_wanted && i < k->items.count; i++)
        if (loans[i].is_new) loans[i].memory = allocate_within_bound(k, &k->items.at[i]);
    for (size_t i = 0; i < k->plan->parts.count; i++) {
        const item *part = &k->items.at[i];
        if (!is_replaced(part)) continue;
        loans[i].filled = loans[i].is_replaced = true;
        for (size_t j = 0; j < part->copies.count; j++) {
            loans[i].filled &= loans[part->copies.at[j]].filled;
            loans[i].is_replaced &= loans[part->copies.at[j]].memory != NULL;
        }
    }
}

static void take_back(kept_set *k, item *it, loan *l, bool is_current) {
    if (!l->memory) {
        back_off(it);
        return;
    }
    holding *h = is_current && !it->held ? memory_allocate(sizeof *h) : NULL;
    if (!h) {
        total_bytes -= (int64_t)it->bytes;
        return;
    }
    *h = (holding){.memory = buffer_retain(l->memory)};
    hold(k, it, h);
}

void kept_return(kept_set *k, const value_version *versions, loan *loans, bool succeeded) {
    for (size_t i = 0; i < k->items.count; i++) {
        if (loans[i].is_new) {
            lock_acquire(LOCK_KEPT);
            bool is_filled = succeeded && (loans[i].filled || i < k->plan->parts.count); /* a body may not have run */
            take_back(k, &k->items.at[i], &loans[i], is_filled && is_unchanged(k, &k->items.at[i], versions));
            lock_release(LOCK_KEPT);
        }
        buffer_release(loans[i].memory);
    }
}
