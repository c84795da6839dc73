/* The process-wide locks. A thread takes them in the order listed, and fork takes them all, so that a child never
 * finds one held by a thread that it does not have. */
#ifndef TARRY_BASE_LOCK_H
#define TARRY_BASE_LOCK_H

typedef enum lock_name {
    LOCK_FUNCTIONS,
    LOCK_GRAPH,
    LOCK_PLANS,
    LOCK_PROGRAMS,
    LOCK_BACKENDS,
    LOCK_JIT,
    LOCK_PROFILE,
    LOCK_SYMBOLS,
    LOCK_POOL,
    LOCK_SETTINGS,
    LOCK_COUNT
} lock_name;

void lock_acquire(lock_name name);
void lock_release(lock_name name);

#endif
