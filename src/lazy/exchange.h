/* Collectives as nodes. An EXCHANGE has an effect on other processes, so it runs exactly once and in order: each has
 * the one before it as a source, and an evaluation runs every one that it reaches and keeps its value. */
#ifndef TARRY_LAZY_EXCHANGE_H
#define TARRY_LAZY_EXCHANGE_H

#include "lazy/node.h"

#include <tarry/collectives.h>

typedef struct transport {
    attachment attachment;
    ty_collectives table;
} transport;

typedef struct exchange {
    transport *transport;
    ty_collective_kind kind;
    ty_reduce_op reduction;
    int root;
} exchange;

/* `data` after the collective has worked on it in place. `previous` may be NULL. */
node *node_exchange(node *previous, node *data, const exchange *e);
exchange exchange_of(const node *n);

#endif
