#include "base/cancel.h"

#include <stdatomic.h>

_Static_assert(ATOMIC_BOOL_LOCK_FREE == 2, "a signal handler may touch only lock-free atomics");
static atomic_bool cancelled;

static _Thread_local struct {
    bool (*should_stop)(void *user);
    void *user;
    bool ignored;
} own;

void cancel_set_for_all(bool value) { cancelled = value; }
bool cancel_is_set_for_all(void) { return cancelled; }

void cancel_set_callback(bool (*should_stop)(void *user), void *user) {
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
