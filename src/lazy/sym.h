/* Symbolic integers: extents, strides and offsets that may be known only when a plan runs.
 *
 * A sym is either a plain integer within +-SYM_LIMIT, which stands for itself, or a handle on a polynomial over bounded
 * symbols. Polynomials are interned in a normal form, so == on syms means "equal for all values of the symbols", and a
 * ty_dims of syms is a shape. C's arithmetic and < are right only on constants. Tensors have symbolic shapes only
 * inside the trace of a compiled function. */
#ifndef TARRY_LAZY_SYM_H
#define TARRY_LAZY_SYM_H

#include "base/list.h"
#include "base/text.h"

typedef int64_t sym;

#define SYM_LIMIT ((int64_t)1 << 60)
/* A handle is SYM_LIMIT plus a position of this many bits. */
#define SYM_POSITION_BITS 20
/* The result of overflow or of running out of memory, with the error recorded. Every operation passes it on. */
#define SYM_INVALID INT64_MIN

static inline bool sym_is_constant(sym s) { return s >= -SYM_LIMIT && s <= SYM_LIMIT; }
/* Whether it stands for an expression that is in the table. */
bool sym_is_handle(sym s);
/* A caller's integer as a sym: SYM_INVALID beyond the limit, where it could be mistaken for a handle. */
sym sym_constant(int64_t value);
/* The value of slot `slot` of a running plan, which lies in [low, high]. */
sym sym_symbol(int slot, int64_t low, int64_t high);

/* Nearly all sizes are small constants, so that case is inline, and these have the rest. */
sym sym_combine(sym a, int64_t sign, sym b);
sym sym_product(sym a, sym b);
int64_t sym_bound(sym s, bool upper);
static inline bool sym_are_small(sym a, sym b) { return ((uint64_t)a | (uint64_t)b) >> 30 == 0; }

static inline sym sym_add(sym a, sym b) { return sym_are_small(a, b) ? a + b : sym_combine(a, 1, b); }
static inline sym sym_sub(sym a, sym b) { return sym_are_small(a, b) ? a - b : sym_combine(a, -1, b); }
static inline sym sym_mul(sym a, sym b) { return sym_are_small(a, b) ? a * b : sym_product(a, b); }
/* Rounds down. b is not negative, and a / 0 is 0. */
sym sym_floor_div(sym a, sym b);
sym sym_min(sym a, sym b);
sym sym_max(sym a, sym b);

/* Splits a into b * quotient + remainder term by term: the terms that b divides go to the quotient. */
void sym_split(sym a, sym b, sym *quotient, sym *remainder);
/* Whether b provably divides a; if so, and `quotient` is given, it receives a / b. */
bool sym_divides(sym b, sym a, sym *quotient);

/* Bounds over all values of the symbols. */
static inline int64_t sym_low(sym s) { return sym_is_constant(s) ? s : sym_bound(s, false); }
static inline int64_t sym_high(sym s) { return sym_is_constant(s) ? s : sym_bound(s, true); }
/* Whether a <= b, or a < b, is provable. False says nothing, unless both are constants. */
bool sym_le(sym a, sym b);
bool sym_lt(sym a, sym b);

/* The highest slot that s reads, or -1. */
int sym_last_slot(sym s);
int64_t sym_evaluate(sym s, const int64_t *slots);
/* For slots of which only some have values: those among the first `count` that are not SYM_INVALID. Whether s reads
 * only those; and its upper bound over all values of the others. */
bool sym_is_known(sym s, const int64_t *slots, size_t count);
int64_t sym_high_given(sym s, const int64_t *slots, size_t count);
/* Whichever has the shorter formula. */
sym sym_simpler(sym a, sym b);
void sym_print(text *out, sym s);
/* The same with a name for each slot up to the last that s reads. A name may be NULL. */
void sym_print_named(text *out, sym s, const char *const *names);

typedef enum sym_form { SYM_SYMBOL, SYM_SUM, SYM_PRODUCT, SYM_QUOTIENT, SYM_MIN, SYM_MAX } sym_form;

/* A symbol, whose slot is `a`; or the last operation of an expression, which applied to a and b gives it back. */
typedef struct sym_parts {
    sym_form form;
    sym a, b;
} sym_parts;

/* Of a sym that is neither constant nor invalid. An operand is SYM_INVALID if memory runs out. */
sym_parts sym_take_apart(sym s);
/* Applies an operation, which is any form but SYM_SYMBOL. */
sym sym_put_together(sym_form form, sym a, sym b);
/* Whether a sym has been SYM_INVALID for want of memory since the thread last asked. The check that such a sym fails
 * would otherwise hide that cause. */
bool sym_take_memory_failure(void);

/* Expressions last as long as the process, unless they were only ever made while an owner was the thread's current one.
 * Those go with their last owner. A zeroed owner has none. */
typedef struct sym_owner {
    uint64_t id;
    LIST(int32_t) positions;
} sym_owner;

/* Sets the thread's owner, which may be NULL, and gives the old one. */
sym_owner *sym_use_owner(sym_owner *owner);
/* Has `heir` keep all that `owner` has now. With no heir they last as long as the process, which cannot fail. */
bool sym_owner_share(const sym_owner *owner, sym_owner *heir);
void sym_owner_free(sym_owner *owner);
/* The expressions in the table now. */
int32_t sym_live(void);
/* The expressions that the process has interned so far. */
int64_t sym_interned(void);

#endif
