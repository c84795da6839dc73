#include "frontend/formats/saved/prepared.h"

#include "base/settings.h"
#include "runtime/device.h"
#include "runtime/evaluate.h"
#include "runtime/execute.h"
#include "runtime/pool.h"

typedef struct packed_key {
    int64_t storage, offset;
    packed_layout layout;
} packed_key;

/* Steps that read one factor alike share an item. */
static bool add_packed_item(prepared *p, arena *a, table *known, place source, const packing *how, int32_t *number) {
    packed_key key = {source.storage, source.offset, how->layout};
    const int64_t *found = table_insert(known, &key, sizeof key, (int64_t)p->items.count);
    if (!found) return false;
    *number = (int32_t)*found;
    return *found < (int64_t)p->items.count ||
           LIST_PUSH_IN(a, &p->items, (prepared_item){source, &how->layout, packed_bytes(&how->layout), 0});
}

static bool add_packed_items(prepared *p, arena *a, const plan *from, const packing *packings) {
    table known = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < from->steps.count; i++) {
        const step *s = &from->steps.at[i];
        const packing *how = s->kind == STEP_KERNEL && packings[s->number].layout.width ? &packings[s->number] : NULL;
        p->packed_items[i] = -1;
        if (how) ok = add_packed_item(p, a, &known, s->places[how->argument], how, &p->packed_items[i]);
        for (int32_t j = 0; s->part == EACH_RUN && j < step_place_count(from, s); j++)
            p->read[s->places[j].storage] |= !how || j != how->argument;
    }
    table_free(&known);
    return ok;
}

ty_status prepared_find(prepared *p, arena *a, const routine *r) {
    const plan *from = r->plan;
    packing *packings = ARENA_NEW(a, packing, from->kernels.count);
    p->packed_items = ARENA_NEW(a, int32_t, from->steps.count);
    p->read = ARENA_NEW(a, bool, from->storages.count);
    if (a->failed) return error_status();
    TRY(routine_find_packings(r, packings));
    if (!add_packed_items(p, a, from, packings)) return error_status();
    for (size_t i = 0; i < from->outputs.count; i++) p->read[from->outputs.at[i]] = true;
    for (int32_t i = 0; i < (int32_t)from->storages.count; i++) {
        const storage *s = &from->storages.at[i];
        if (s->is_result && p->read[i])
            (void)LIST_PUSH_IN(a, &p->items, (prepared_item){{.storage = i}, NULL, s->bytes, 0});
    }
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
static ty_status compute_storages(const dry_run *run, buffer **values) {
    for (size_t i = 0; i < saved_graph_leaf_count(run->saved_graph); i++) {
        const effect *e = &run->compiled_trace->effects[i];
        if (!e->constant || e->input < 0) continue;
        values[e->input] = host_value(saved_graph_leaf(run->saved_graph, i)->tensor);
        if (!values[e->input]) return error_status();
    }
    if (run->plan.parts.count == 0) return TY_OK;
    executable *x = plans_build_parts(&run->plan, TY_BACKEND_LLVM);
    ty_status status =
        x ? execute(x, values, NULL, run->snapshot.graph.slots.at, values + run->plan.input_count) : error_status();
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

ty_status prepared_write(const prepared *p, const dry_run *run, FILE *stream,
                         ty_status (*write)(FILE *stream, const void *bytes, int64_t count)) {
    if (p->items.count == 0) return TY_OK;
    buffer **values = memory_zeroed(run->plan.storages.count, sizeof(buffer *));
    if (!values) return error_status();
    ty_status status = compute_storages(run, values);
    for (const prepared_item *item = p->items.at; status == TY_OK && item < p->items.at + p->items.count; item++)
        status = write_item(item, values[item->source.storage], stream, write);
    for (size_t i = 0; i < run->plan.storages.count; i++) buffer_release(values[i]);
    memory_free(values);
    return status;
}
