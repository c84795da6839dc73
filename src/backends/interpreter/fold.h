/* Reductions and scans, on blocks of lanes.
 *
 * A result depends only on the elements and their order, never on how they were cut into blocks or which way the lanes
 * ran. Floats accumulate in f64, and sums of f64 carry their rounding errors along, so length costs no accuracy. */
#ifndef TARRY_BACKENDS_INTERPRETER_FOLD_H
#define TARRY_BACKENDS_INTERPRETER_FOLD_H

#include "backends/interpreter/cursor.h"

/* A float sum is kept as this many partial sums, so that its additions need not wait for each other. An element joins
 * the one that its position on the last axis picks. */
#define FOLD_PARTS 4

/* An element, widened: integers by their sign or by zeros. */
typedef union wide {
    double real;
    uint64_t integer;
} wide;

/* Up to INTERPRETER_LANES reductions in progress. */
typedef struct fold {
    op op;
    ty_dtype dtype; /* of the elements */
    int width;
    int64_t seen; /* the elements that each has taken */
    wide values[INTERPRETER_LANES];
    int64_t positions[INTERPRETER_LANES]; /* of the extremes */
    double sums[FOLD_PARTS][INTERPRETER_LANES], losses[FOLD_PARTS][INTERPRETER_LANES];
} fold;

void fold_begin(fold *f, op o, ty_dtype dtype, int width);
/* One more element for each reduction. `position` is on the last axis. */
void fold_across(fold *f, const void *elements, int64_t position);
/* More elements for the only reduction, from a multiple of FOLD_PARTS on the last axis. */
void fold_along(fold *f, const void *elements, int count);
void fold_finish(fold *f, void *results, ty_dtype to);

/* The next results of a scan, begun with a width of 1. */
void fold_scan(fold *f, const void *elements, void *results, int count);

typedef struct sort_item {
    uint64_t key;
    int64_t position;
} sort_item;

/* Fills items[first] onwards, with keys whose unsigned order is that of ARGSORT. */
void argsort_fill(sort_item *items, int64_t first, const void *elements, ty_dtype dtype, int count);
/* A stable sort. `items` has room for twice the count, and the result is one of its halves. */
const sort_item *argsort_run(sort_item *items, int64_t count);

#endif
