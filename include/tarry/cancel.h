/* Stopping evaluations. A cancelled call returns within about one kernel, in one of two ways:
 *
 *   - it fails with TY_ERROR_CANCELLED and has changed nothing; or
 *   - it had begun to overwrite tensors, so it succeeds, and its other kernels stay pending. They run when their
 *     results are next needed, which can be cancelled in turn.
 *
 * A plan with collectives cannot stop between the first one's start and the last one's end. */
#ifndef TARRY_CANCEL_H
#define TARRY_CANCEL_H

#include <tarry/types.h>

TY_BEGIN_DECLS

/* Cancels every thread's evaluations, now and until ty_cancel_clear. Values that have been computed can still be read.
 * Any thread may call these three, and so may a signal handler. */
TY_API void ty_cancel(void);
TY_API void ty_cancel_clear(void);
TY_API bool ty_is_cancelled(void);

/* Cancels the calling thread's evaluations alone, for as long as `should_stop` returns true: for a deadline, or for one
 * request of a server. It is called on that thread before each kernel, and at times more often, so it must be quick. It
 * may not call Tarry. NULL removes it. */
TY_API void ty_set_cancel_callback(bool (*should_stop)(void *user), void *user);

TY_END_DECLS

#endif
