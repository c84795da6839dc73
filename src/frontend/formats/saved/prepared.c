#include "frontend/formats/saved/prepared.h"

#include "base/settings.h"
#include "runtime/device.h"
#include "runtime/evaluate.h"
#include "runtime/execute.h"
#include "runtime/pool.h"

typedef struct packed_key {
    int64_t variant; /* -1 for an input, which all of them share */
    int64_t storage, offset;
    packed_layout layout;
} packed_key;

typedef struct finder {
    prepared *prepared;
    arena *arena;
    const routine *routine;
    const packing *packings; /* by kernel of the routine */
    table known;
} finder;

/* Steps that read one factor alike share an item. Gives its number, or -1 on failure. */
static int32_t add_packed_item(finder *f, size_t variant, place source, const packing *how) {
    prepared *p = f->prepared;
    bool is_input = (size_t)source.storage < f->routine->variants[variant].plan->input_count;
    packed_key key = {is_input ? -1 : (int64_t)variant, source.storage, source.offset, how->layout};
    const int64_t *found = table_insert(&f->known, &key, sizeof key, (int64_t)p->items.count);
    if (found && *found == (int64_t)p->items.count)
        (void)LIST_PUSH_IN(f->arena, &p->items,
                           (prepared_item){variant, source, &how->layout, packed_bytes(&how->layout), 0});
    f->arena->failed |= !found;
    return found ? (int32_t)*found : -1;
}

static void add_items(finder *f, size_t variant) {
    prepared *p = f->prepared;
    const routine_variant *v = &f->routine->variants[variant];
    const plan *from = v->plan;
    int32_t *items = p->packed_items[variant] = ARENA_NEW(f->arena, int32_t, from->steps.count);
    bool *read = ARENA_NEW(f->arena, bool, from->storages.count);
    if (f->arena->failed) return;
    for (size_t i = 0; i < from->steps.count; i++) {
        const step *s = &from->steps.at[i];
        const packing *how = s->kind == STEP_KERNEL ? &f->packings[v->kernel_numbers[s->number]] : NULL;
        bool packs = how && how->layout.width;
        items[i] = packs ? add_packed_item(f, variant, s->places[how->argument], how) : -1;
        for (int32_t j = 0; s->part == EACH_RUN && j < step_place_count(from, s); j++)
            read[s->places[j].storage] |= !packs || j != how->argument;
    }
    for (size_t i = 0; i < from->outputs.count; i++) read[from->outputs.at[i]] = true;
    for (size_t i = 0; i < from->input_count; i++) p->read[i] |= read[i];
    for (int32_t i = 0; i < (int32_t)from->storages.count; i++) {
        const storage *s = &from->storages.at[i];
        if (s->is_result && read[i])
            (void)LIST_PUSH_IN(f->arena, &p->items, (prepared_item){variant, {.storage = i}, NULL, s->bytes, 0});
    }
}

ty_status prepared_find(prepared *p, arena *a, const routine *r) {
    packing *packings = ARENA_NEW(a, packing, r->kernels.count);
    p->packed_items = ARENA_NEW(a, int32_t *, r->variant_count);
    p->read = ARENA_NEW(a, bool, r->variants->plan->input_count);
    if (a->failed) return error_status();
    TRY(routine_find_packings(r, packings));
    finder f = {.prepared = p, .arena = a, .routine = r, .packings = packings};
    for (size_t i = 0; i < r->variant_count; i++) add_items(&f, i);
    table_free(&f.known);
    return a->failed ? error_status() : TY_OK;
}

/* A reference to the tensor's elements in host memory. */
static buffer *host_value(ty_tensor *t) {
    node *value = cell_holdable(tensor_value(t));
    if (!value || evaluate_nodes(&value, 1) != TY_OK) return NULL;
    buffer *own = node_value(value);
    return device_of(own->backend)->host_memory ? buffer_retain(own) : pool_copy(own, TY_BACKEND_LLVM);
}

/* Sets the buffer of each constant input, and of each result of a part. */
static ty_status compute_storages(const dry_run *run, const plan *whole, buffer **values) {
    for (size_t i = 0; i < saved_graph_leaf_count(run->saved_graph); i++) {
        const effect *e = &run->compiled_trace->effects[i];
        if (!e->constant || e->input < 0) continue;
        values[e->input] = host_value(saved_graph_leaf(run->saved_graph, i)->tensor);
        if (!values[e->input]) return error_status();
    }
    if (whole->parts.count == 0) return TY_OK;
    executable *x = plans_build_parts(whole, TY_BACKEND_LLVM);
    ty_status status =
        x ? execute(x, values, NULL, run->snapshot.graph.slots.at, values + whole->input_count) : error_status();
    executable_release(x);
    return status;
}

static ty_status write_item(const prepared_item *item, const buffer *source, FILE *stream,
                            ty_status (*write)(FILE *stream, const void *bytes, int64_t count)) {
    if (!item->layout) return write(stream, source->data, item->bytes);
    void *packed = memory_allocate((size_t)item->bytes);
    if (!packed) return error_status();
    const char *argument = (const char *)source->data + item->source.offset * item->source.element_bytes;
    packed_fill(item->layout, argument, packed, settings_threads());
    ty_status status = write(stream, packed, item->bytes);
    memory_free(packed);
    return status;
}

/* The items of one variant lie together. */
ty_status prepared_write(const prepared *p, const dry_run *run, FILE *stream,
                         ty_status (*write)(FILE *stream, const void *bytes, int64_t count)) {
    ty_status status = TY_OK;
    for (size_t next = 0; status == TY_OK && next < p->items.count;) {
        size_t variant = p->items.at[next].variant;
        const plan *whole = &run->plans[variant];
        buffer **values = memory_zeroed(whole->storages.count, sizeof(buffer *));
        if (!values) return error_status();
        status = compute_storages(run, whole, values);
        for (; status == TY_OK && next < p->items.count && p->items.at[next].variant == variant; next++)
            status = write_item(&p->items.at[next], values[p->items.at[next].source.storage], stream, write);
        for (size_t i = 0; i < whole->storages.count; i++) buffer_release(values[i]);
        memory_free(values);
    }
    return status;
}
