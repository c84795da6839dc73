/* Reference counts that threads share. */
#ifndef TARRY_BASE_COUNT_H
#define TARRY_BASE_COUNT_H

#include <stdatomic.h>
#include <stdbool.h>

/* Gives up references, and tells whether they were the last. Most are, and then need no atomic write: so a count that
 * can be raised by someone who holds none must not use this. */
static inline bool count_drop(atomic_long *count, long references) {
    return atomic_load_explicit(count, memory_order_acquire) == references ||
           atomic_fetch_sub_explicit(count, references, memory_order_acq_rel) == references;
}

#endif
