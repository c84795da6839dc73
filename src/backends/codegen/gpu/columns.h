/* Finds how a row kernel can go through its columns a chunk at a time, so that no row of scratch is ever whole. In
 * attention the rows are queries and the columns keys, or the other way round.
 *
 * Every scratch of more than one element a row is indexed by the columns. A walk goes through them once, for some
 * stages that consume them, and computes afresh each chunk that those need.
 *
 * The scheduler lets a matrix product share a kernel only inside a named composite. So this may take the liberties that
 * those allow: it skips chunks that are masked out, and rescales sums when a running maximum grows. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_COLUMNS_H
#define TARRY_BACKENDS_CODEGEN_GPU_COLUMNS_H

#include "backends/codegen/gpu/site.h"

#define COLUMNS_MOST_STAGES 16
#define MOST_COMPARISONS 8
#define NO_STAGE (-1)

typedef enum role {
    ROLE_PLAIN,    /* has no column axes */
    ROLE_PRODUCER, /* stores each column to scratch */
    ROLE_WRITER,   /* stores each column to an argument */
    ROLE_CARRIER   /* reduces over the columns */
} role;

typedef struct columns {
    const kernel *kernel;
    role roles[COLUMNS_MOST_STAGES];
    axis_set axes[COLUMNS_MOST_STAGES]; /* which, row-major, number the columns */
} columns;

/* False if the kernel is not of this form. */
bool columns_find(columns *c, const kernel *k);

/* Bit i stands for stage i. */
typedef uint32_t stage_set;

typedef struct value_of_stage {
    int stage;
    value_id id;
} value_of_stage;

typedef struct walk {
    stage_set stages; /* the consumers, and the producers that they need */
    /* If the first consumer finds the maximum of each row, the sums of multiples of exp(x - peak), where the peak is
     * made from that maximum to keep x - peak from overflowing, need not wait for it. */
    stage_set rescaled;
    value_of_stage peak;
    /* Comparisons of positions. If there are some, a chunk in which all are false throughout adds nothing. */
    value_of_stage comparisons[MOST_COMPARISONS];
    int comparison_count;
} walk;

/* The walk for consumer `first`, once all the stages before it are done, and for every later one that can join it and
 * is not among `walked`. Gives false when memory runs out. */
bool walk_plan(walk *s, const columns *c, int first, stage_set walked, arena *a);

#endif
