/* Whether the user wants this thread's work to stop. Whatever may run or wait for long asks at each iteration, at a
 * point where it can leave the state whole, and while it holds no lock: the answer may come from a user's callback. */
#ifndef TARRY_BASE_CANCEL_H
#define TARRY_BASE_CANCEL_H

#include "base/error.h"

/* A signal handler may call these two. */
void cancel_set_for_all(bool value);
bool cancel_is_set_for_all(void);
/* For this thread. */
void cancel_set_callback(bool (*should_stop)(void *user), void *user);

bool cancel_is_requested(void);
/* TY_OK, or TY_ERROR_CANCELLED, recorded. */
ty_status cancel_check(void);
/* Records TY_ERROR_CANCELLED. */
ty_status cancel_failure(void);
/* Makes this thread ignore requests, for work that must not stop half way. Returns the old setting, to be put back. */
bool cancel_set_ignored(bool ignored);

#endif
