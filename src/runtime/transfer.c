#include "runtime/transfer.h"

static const ty_collectives *table_of(const transfers *t, size_t number) {
    return &t->plan->exchanges.at[number].exchange.transport->table;
}

static ty_status outcome(const char *message) {
    return message ? error_set(TY_ERROR_IO, "a collective failed: %s", message) : TY_OK;
}

ty_status transfers_start(transfers *t, int32_t number, void *data, size_t bytes) {
    const graph_exchange *planned = &t->plan->exchanges.at[number];
    transfer *own = &t->at[number];
    *own = (transfer){.data = data, .bytes = bytes};
    t->started = (size_t)number + 1;
    if (bytes == 0) return TY_OK;
    if (!t->device->host_memory) {
        own->staging = memory_allocate(bytes);
        TRY(own->staging ? t->device->copy_out(own->staging, data, bytes) : error_status());
    }
    const exchange *e = &planned->exchange;
    ty_collective collective = {
        e->kind, own->staging ? own->staging : data, bytes / dtype_size(planned->dtype), planned->dtype, e->reduction,
        e->root};
    const ty_collectives *collectives = table_of(t, (size_t)number);
    TRY(outcome(collectives->start(collectives->user, &collective, &own->request)));
    own->under_way = true;
    return TY_OK;
}

ty_status transfers_wait(transfers *t, int32_t number) {
    transfer *own = &t->at[number];
    if (!own->under_way) return TY_OK;
    own->under_way = false;
    const ty_collectives *collectives = table_of(t, (size_t)number);
    TRY(outcome(collectives->wait(collectives->user, own->request)));
    return own->staging ? t->device->copy_in(own->data, own->staging, own->bytes) : TY_OK;
}

void transfers_progress(transfers *t) {
    while (t->oldest < t->started && !t->at[t->oldest].under_way) t->oldest++;
    const ty_collectives *collectives = t->oldest < t->started ? table_of(t, t->oldest) : NULL;
    if (collectives && collectives->progress) collectives->progress(collectives->user, t->at[t->oldest].request);
}

void transfers_abandon(transfers *t) {
    for (size_t i = 0; i < t->started; i++) {
        if (t->at[i].under_way) table_of(t, i)->wait(table_of(t, i)->user, t->at[i].request);
        memory_free(t->at[i].staging);
    }
}
