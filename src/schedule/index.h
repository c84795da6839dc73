/* Index arithmetic: what movement ops turn into.
 *
 * An index is a constant plus multiples of atoms: loop axes, gathered values, and the quotients and remainders that
 * simplification could not remove. Indices are interned, so equal ones are one pointer. A dividend is never negative
 * at a position whose result is used, and results and bounds hold only at such positions. */
#ifndef TARRY_SCHEDULE_INDEX_H
#define TARRY_SCHEDULE_INDEX_H

#include "base/list.h"
#include "base/table.h"
#include "lazy/sym.h"

typedef struct index_term {
    int64_t atom; /* a position in the space's atoms */
    sym coefficient;
} index_term;

/* Terms are in order of atom, and no coefficient is 0. */
typedef struct linear {
    sym constant;
    int64_t term_count;
    const index_term *terms;
} linear;

typedef enum atom_kind { ATOM_AXIS, ATOM_VALUE, ATOM_QUOTIENT, ATOM_REMAINDER } atom_kind;

/* The positions of an axis that a mask lets through. */
typedef struct index_window {
    bool is_set;
    sym low, high;
} index_window;

typedef struct index_atom {
    atom_kind kind;
    int32_t number; /* of the axis or the value */
    const linear *dividend;
    sym divisor;
    sym high; /* it lies in [0, high]; SYM_INVALID if unknown */
    index_window window;
} index_atom;

/* A zeroed space is empty. Operations never fail outright: they set arena.failed and give some index. */
typedef struct index_space {
    arena arena;
    table known;
    LIST(index_atom) atoms;
    LIST(const linear *) indices;
    /* Set by the first division that would vanish if `split_axis` were two axes, the inner of extent `split_inner`. */
    bool wants_split;
    int32_t split_axis;
    sym split_inner;
} index_space;

void index_space_free(index_space *s);

const linear *index_constant(index_space *s, sym value);
/* An axis or a gathered value that lies in [0, extent). */
const linear *index_variable(index_space *s, atom_kind kind, int32_t number, sym extent);
/* a + factor * b */
const linear *index_add(index_space *s, const linear *a, sym factor, const linear *b);
const linear *index_div(index_space *s, const linear *x, sym divisor);
const linear *index_mod(index_space *s, const linear *x, sym divisor);

/* If x is an axis, lets divisions assume that it lies in the window, and gives the window that this replaces. So a
 * padded row and column, (i - 1) * n + j - 1, are seen to stay within their image. */
index_window index_assume(index_space *s, const linear *x, index_window window);

/* Either bound is SYM_INVALID if unknown. */
void index_bounds(const index_space *s, const linear *x, sym *low, sym *high);
/* Whether 0 <= x < extent is provable. */
bool index_within(const index_space *s, const linear *x, sym extent);

#endif
