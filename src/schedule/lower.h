/* From stages of vertices to kernels of values. */
#ifndef TARRY_SCHEDULE_LOWER_H
#define TARRY_SCHEDULE_LOWER_H

#include "schedule/schedule.h"

typedef struct lowered_unit {
    kernel kernel;
    const unit_argument *arguments;
    const parameter *parameters;
} lowered_unit;

/* The result is in the arena. */
bool lower_unit(const schedule *s, const unit *u, arena *a, lowered_unit *result);

typedef struct row_reading {
    vertex_id vertex;
    sym rows; /* the most rows into which both can be divided, so that each row reads only its like; at least 1 */
    /* If each position of the slowest inner axes reads a row of its own: all such rows, and how many one sum takes. */
    sym rows_if_summed, summed_rows;
} row_reading;

/* How a stage's loops run over what it reads. */
typedef struct stage_reads {
    LIST(row_reading) readings; /* one for each load */
    bool multiplies_matrices;   /* it sums products whose factors are both reused */
} stage_reads;

bool lower_find_reads(schedule *s, const stage *reader, stage_reads *reads);

#endif
