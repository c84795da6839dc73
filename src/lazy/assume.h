/* Questions about sizes that their bounds do not answer.
 *
 * A trace knows the value, or hint, that each dynamic axis has in the call that it is made for. A question is answered
 * from the hints, and the answer is recorded, so that the trace is used only where it holds. A size that depends on
 * data has no hint: what is asked of it is taken to hold, and each run checks it. Outside a trace, and on constants,
 * these are plain comparisons. */
#ifndef TARRY_LAZY_ASSUME_H
#define TARRY_LAZY_ASSUME_H

#include "lazy/sym.h"

typedef enum assumption_kind {
    ASSUMPTION_CONDITION,  /* it holds at the hints; a call that breaks it needs another trace */
    ASSUMPTION_PREFERENCE, /* the same, but only speed depends on it */
    ASSUMPTION_GUARD       /* there are no hints; a run that breaks it fails */
} assumption_kind;

/* low <= high */
typedef struct assumption {
    assumption_kind kind;
    sym low, high;
    const char *what; /* a literal that names `low` in an error, or NULL */
} assumption;

typedef struct assumption_log {
    const int64_t *hints; /* by slot; SYM_INVALID where there is none */
    size_t hint_count;
    /* Gives false, and fails the trace, if a side is SYM_INVALID or memory runs out. */
    bool (*record)(const assumption *a);
} assumption_log;

/* Sets the thread's log, and gives the old one. Without a log only what is provable holds. */
assumption_log *assume_use_log(assumption_log *log);

/* The size's value in the call that is being traced, or the size itself if that is not known. It records nothing, so it
 * is for messages, and for choosing what to assume. */
sym size_hint(sym size);
static inline bool size_has_hint(sym size) { return sym_is_constant(size_hint(size)); }

/* For checks. True means that the relation holds wherever the trace runs. False means that it does not hold in this
 * call, and records nothing: the caller must fail, or do what is right either way. */
bool assume_at_most_as(sym low, sym high, const char *what);
bool assume_equal_symbolic(sym a, sym b);
static inline bool assume_at_most(sym a, sym b) { return sym_are_small(a, b) ? a <= b : assume_at_most_as(a, b, NULL); }
static inline bool assume_equal(sym a, sym b) {
    return a == b || (!sym_are_small(a, b) && assume_equal_symbolic(a, b));
}
bool assume_different(sym a, sym b);
/* Whether b, which must be positive, divides a. `quotient` may be NULL. */
bool assume_divides(sym b, sym a, sym *quotient);

/* For choices: either answer is recorded. Without hints the answer is false. */
static inline bool decide_equal(sym a, sym b) { return !assume_different(a, b) && assume_equal(a, b); }
static inline bool decide_less(sym a, sym b) { return !assume_at_most(b, a) && assume_at_most(sym_add(a, 1), b); }
/* 1 if the size is negative and 0 if not: a constant if that can be decided, and otherwise a formula. */
sym decide_negative(sym size);
/* The size as a constant, which the trace then depends on; SYM_INVALID if it has no hint. */
sym size_specialise(sym size);

/* An axis without a bound, and a late size, range up to twice this. A bound from here on says nothing. */
#define SIZE_UNBOUNDED ((int64_t)1 << 39)

/* An upper bound that is fit to be part of a size: a constant if the size has a bound, and otherwise the size itself.
 */
static inline sym size_ceiling(sym size) { return sym_high(size) < SIZE_UNBOUNDED ? sym_high(size) : size; }
/* The most that the size can be in the call that is being traced, whatever the data. It records nothing. */
int64_t size_high_now(sym size);
/* A constant upper bound, for a graph whose depth is its logarithm. One is assumed for a size that has none. */
int64_t assume_bound(sym size);

/* Asks for another trace for calls in which low > high. It must hold at the hints. */
void assume_prefer(sym low, sym high);

#endif
