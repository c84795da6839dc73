/* Sums of products in which both factors are used many times, in the manner of Goto and BLIS.
 *
 * The result's axes are rows, along which only the factor `scalars` varies, columns, along which only `vectors` does,
 * and batch axes; the summed axes are the depth. A panel of `vectors`, a few vectors wide, is packed by evaluating its
 * expression. `scalars` is read in place if it is a plain load, and else staged. A tile of registers then takes the
 * products of a few rows with the panel.
 *
 * Each result adds up its products in order, a block of the depth at a time, whichever factor is which and whatever the
 * tiles. So all of the plan but the depth's blocks is free to follow exact sizes and the number of threads. */
#ifndef TARRY_BACKENDS_CODEGEN_CONTRACTION_H
#define TARRY_BACKENDS_CODEGEN_CONTRACTION_H

#include "backends/codegen/partials.h"
#include "backends/codegen/tile.h"

/* With fewer rows than this, there is not enough arithmetic to fetch a panel behind. */
#define FEW_ROWS 48

typedef enum staging { STAGING_NONE, STAGING_ALONG_DEPTH, STAGING_ALONG_ROWS } staging;

typedef struct contraction {
    ty_dtype dtype;
    value_id scalars, vectors;
    axis_list batch, rows, columns, depth;
    staging staging;
    int lanes, width, height; /* the tile of registers: `height` rows of `width` columns */
    int64_t block_depth, block_rows, block_panels;
    split split;
} contraction;

/* Whether the stage is such a sum, with enough rows and columns to repay packing. */
bool contraction_suits(const survey *s);
contraction contraction_plan(const lowering *l);
void lower_contraction(lowering *l, point *p, const region *whole);

#endif
