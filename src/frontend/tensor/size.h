/* Sizes as they cross the public API, where a symbolic one is a handle. Failures are recorded, and give SYM_INVALID or
 * false. */
#ifndef TARRY_FRONTEND_TENSOR_SIZE_H
#define TARRY_FRONTEND_TENSOR_SIZE_H

#include "frontend/tensor/call.h"

/* A sym of the current trace for the caller. SYM_INVALID is TY_SYM_ERROR. */
int64_t size_publish(sym size);
/* Ends a call with that, or in the current error. */
int64_t size_end_call(call *c, sym size);
/* False for a plain number. Otherwise it is a handle, or what has become of one, and size_accept tells which. */
bool size_is_handle(int64_t given);

/* A caller's size. A plain number beyond SYM_LIMIT is an error in the first, and saturates in the second. */
sym size_accept(int64_t given);
sym size_accept_saturated(int64_t given);
/* Replaces a handle by its value, for an argument that cannot be symbolic. */
bool size_accept_fixed(int64_t *given);
bool size_accept_fixed_dims(ty_dims *given);
/* The same where any int64_t makes sense, so that a large one is not taken for a mangled handle. */
bool size_accept_number(int64_t *given);

/* A size that is to be an extent or a count. The result is a constant, which may be negative and is the caller's to
 * check, or else has bounds that are not negative and that memory can be laid out by. `limit` is a bound for a size
 * that has none, which each run then checks, or SYM_LIMIT. */
sym size_as_extent(sym size, sym limit);
/* Replaces a caller's count by such an extent. `*given < 0` is then a sound test. */
bool size_accept_count(int64_t *given, sym limit);
/* Replaces the handles in a caller's shape by such extents. The first leaves the checks to the caller. */
bool size_accept_extents(ty_dims *shape, sym limit);
bool size_accept_shape(ty_dims *shape);

#endif
