#include "lazy/exchange.h"

node *node_exchange(node *previous, node *data, const exchange *e) {
    if (!data) return NULL;
    ty_dims shape = node_shape(data);
    node *sources[] = {previous, data};
    attributes with = {.exchange = {e->kind, e->reduction, e->root}};
    node *n = node_new(OP_EXCHANGE, data->dtype, &shape, sources + !previous, previous ? 2 : 1, &with);
    if (!n) return NULL;
    atomic_fetch_add_explicit(&e->transport->attachment.references, 1, memory_order_relaxed);
    n->attachment = &e->transport->attachment;
    return n;
}

exchange exchange_of(const node *n) {
    const attributes *a = &n->attributes;
    return (exchange){(transport *)n->attachment, a->exchange.kind, a->exchange.reduction, a->exchange.root};
}
