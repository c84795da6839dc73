/* Checks on indices and sizes, made now where the values are at hand, and otherwise when the plan runs. */
#ifndef TARRY_FRONTEND_TENSOR_GUARD_H
#define TARRY_FRONTEND_TENSOR_GUARD_H

#include "frontend/tensor/call.h"

/* Integer indices as i64, checked against low <= index < extent: now if they are on the host, else when they run. */
node *tensor_checked_index(const call *c, node *index, sym low, sym extent);
/* The value of an integer tensor of one element as a size. Outside a trace it is read now. */
bool tensor_node_as_size(node *n, sym *size);
/* Whether low <= high. In a trace, where that depends on symbols, it becomes a condition or a guard. The
 * error is TY_ERROR_INDEX: "<what> is <low>, but must be at most <high>". `what` is a literal. */
bool tensor_require_le(const call *c, sym low, sym high, const char *what);

#endif
