/* The lazy graph as text, a line for each node:
 *
 *     %3 = f32 (12, 1) sum %2 axes [1], requires grad */
#ifndef TARRY_LAZY_PRINT_H
#define TARRY_LAZY_PRINT_H

#include "base/text.h"
#include "lazy/node.h"

/* The pending nodes that the roots reach, and the values that those read. It takes LOCK_GRAPH. */
void node_print_graph(text *out, node *const *roots, size_t count);
/* The same to stderr, if TARRY_DEBUG asks for the nodes. */
void node_report_graph(node *const *roots, size_t count);

#endif
