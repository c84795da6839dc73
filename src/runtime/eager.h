/* Tiny work skips the compiler. Only exactly rounded ops do, so the result is the one that a kernel would give. */
#ifndef TARRY_RUNTIME_EAGER_H
#define TARRY_RUNTIME_EAGER_H

#include "lazy/node.h"

enum { EAGER_MAX_ELEMENTS = 16 };

/* Gives the node its value now, if it is a few such ops on a few elements that are at hand on the host. */
void eager_try(node *n);
/* A new buffer for a + b, a - b, a * b or a / b, where `a` is a few evaluated f32 or f64 and `b` is like it or a
 * number; NULL for any other case.
 *
 * It gives what eager_try would, but before any node is built. Promotion, broadcasting and the nodes for them are most
 * of a tiny op's cost: adding 16 floats and reading them takes 1.7 times the instructions by way of eager_try. */
buffer *eager_arithmetic(op o, const node *a, const node *b);

#endif
