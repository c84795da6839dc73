/* Checks that nodes are as the constructors promise the later layers, without the constructors' help. A fault is
 * TY_ERROR_INTERNAL, and names the pass and the invariant. They do nothing unless settings_verify(). */
#ifndef TARRY_LAZY_VERIFY_H
#define TARRY_LAZY_VERIFY_H

#include "lazy/node.h"

/* One node against its sources, in time linear in their number. The caller holds LOCK_GRAPH. */
bool node_verify(const node *n, const char *pass);
/* Every pending node that the roots reach, once. NULL roots are skipped. It takes LOCK_GRAPH. */
bool node_verify_graph(node *const *roots, size_t count, const char *pass);
/* A gradient has the dtype and the shape of its node. */
bool node_verify_gradient(const node *n, const node *gradient);

#endif
