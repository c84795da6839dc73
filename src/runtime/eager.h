/* Tiny work skips the compiler. Only exactly rounded ops do, so the result is the one that a kernel would give. */
#ifndef TARRY_RUNTIME_EAGER_H
#define TARRY_RUNTIME_EAGER_H

#include "lazy/node.h"

enum { EAGER_MAX_ELEMENTS = 16 };

/* Gives the node its value now, if it is a few such ops on a few elements that are at hand on the host. */
void eager_try(node *n);

#endif
