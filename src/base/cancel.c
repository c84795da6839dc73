#include "base/cancel.h"

#include <stdatomic.h>
#include <tarry/cancel.h>

_Static_assert(ATOMIC_BOOL_LOCK_FREE == 2, "a signal handler may touch only lock-free atomics");
static atomic_bool cancelled;

static _Thread_local struct {
    bool (*should_stop)(void *user);
    void *user;
    bool ignored;
} own;

void ty_cancel(void) { cancelled = true; }
void ty_cancel_clear(void) { cancelled = false; }
bool ty_is_cancelled(void) { return cancelled; }

void ty_set_cancel_callback(bool (*should_stop)(void *user), void *user) {
    own.should_stop = should_stop;
    own.user = user;
}

bool cancel_is_requested(void) { return !own.ignored && (cancelled || (own.should_stop && own.should_stop(own.user))); }

ty_status cancel_failure(void) {
    return error_set(TY_ERROR_CANCELLED, "the evaluation was cancelled%s",
                     cancelled ? "; ty_cancel_clear lets evaluations run again" : "");
}

ty_status cancel_check(void) { return cancel_is_requested() ? cancel_failure() : TY_OK; }

bool cancel_set_ignored(bool ignored) {
    bool old = own.ignored;
    own.ignored = ignored;
    return old;
}
