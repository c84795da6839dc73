/* What a compiled function keeps from one run to the next: the results of its plan's parts that run once, and packed
 * copies of its constant factors. Each such item depends on some of the plan's inputs, and lasts as long as their
 * versions do. A run computes whatever it is not given, so any item may be dropped at any time.
 *
 * An item is kept from the second run that finds its inputs unchanged, so a tensor that changes at every step costs no
 * memory; a generated copy is kept from the first, unless that has proved a waste. All items together stay within a
 * bound, and go when a tensor needs their memory. */
#ifndef TARRY_RUNTIME_KEPT_H
#define TARRY_RUNTIME_KEPT_H

#include "backends/packing.h"
#include "base/buffer.h"
#include "runtime/version.h"
#include "schedule/plan.h"

/* The items of one plan. The first are its parts, in order. Any thread may use them. */
typedef struct kept_set kept_set;

/* `packings` has one for each of the plan's kernels, or NULL. Sets *result to NULL if there is nothing to keep. */
bool kept_new(const plan *p, const packing *const *packings, ty_backend which, kept_set **result);
void kept_free(kept_set *k);
/* Lets go of its items. Like the above, it accepts NULL. */
void kept_drop(kept_set *k);
size_t kept_count(const kept_set *k);
/* The item that is the packed factor of a step, or -1. */
int32_t kept_packed_item(const kept_set *k, size_t step_number);

/* One run's share of an item. With no memory, the run does without the item. */
typedef struct loan {
    buffer *memory;   /* a reference */
    bool filled;      /* otherwise the run is to fill it */
    bool is_new;      /* it was not kept when the run began, and should be */
    bool is_replaced; /* a part that needs no memory, as only packed copies that have some read its results */
} loan;

/* Sets a zeroed loan for each item, given the version of each input. It cannot fail: what has no room is not kept. */
void kept_borrow(kept_set *k, const value_version *versions, loan *loans);
/* Ends the loans. If the run succeeded, those that it was to fill are kept. */
void kept_return(kept_set *k, const value_version *versions, loan *loans, bool succeeded);

/* These are about the items of all plans. A negative limit is the default: a quarter of the machine's memory. */
void kept_set_limit(int64_t bytes);
int64_t kept_limit(void);
void kept_drop_all(void);
int64_t kept_bytes(void);

#endif
