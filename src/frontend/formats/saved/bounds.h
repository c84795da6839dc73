/* What the constructors cannot prove of symbolic sizes, and take on trust from the library's own ops. A graph from a
 * file gets no such trust: each condition that is not provable becomes a guard of the current trace. */
#ifndef TARRY_FRONTEND_FORMATS_SAVED_BOUNDS_H
#define TARRY_FRONTEND_FORMATS_SAVED_BOUNDS_H

#include "frontend/formats/saved/saved_graph.h"
#include "lazy/rebuild.h"

/* Zeroed but for `sample`; its table is to be freed. */
typedef struct bounds {
    table guarded;
    int64_t scope; /* of the steps in hand: a guard in one body says nothing of another */
    /* NULL, or a value for each slot: each condition is also tested there, until one of the graph's own guards fails.
     */
    const int64_t *sample;
} bounds;

/* A guard that the graph itself asks for. The strings are literals. */
bool bounds_require(bounds *b, sym low, sym high, const char *op_name, const char *what);

/* A size that was read lies in its symbol's range. A tensor's value saturates there, but a number's slot does not. */
bool bounds_check_read(sym size);
/* No extent is negative, and the shape cannot overflow. */
bool bounds_check_shape(bounds *b, const ty_dims *shape);
bool bounds_check_not_negative(bounds *b, const sym *sizes, int count, const char *what);
/* `made` came of a movement op on these sources, and touches no element outside them. */
bool bounds_check_movement(bounds *b, const operation *what, node *const *sources, const node *made);

#endif
