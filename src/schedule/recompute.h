/* Recomputation: a unit's results are dropped at some point of the order, and the unit runs again just before the next
 * one that needs them. It is the same kernel on the same values, so no bit changes, and nothing more is compiled. */
#ifndef TARRY_SCHEDULE_RECOMPUTE_H
#define TARRY_SCHEDULE_RECOMPUTE_H

#include "schedule/schedule.h"

#define NEVER_DROPPED INT32_MAX

typedef struct recomputation {
    schedule *schedule;
    int32_t *dropped_at; /* by unit: a position in the schedule's order, chosen for a budget */
    /* What recomputation_expand makes of that: the order with its repeats, in which the schedule's position i has
     * become those from ends[i - 1] up to ends[i]. */
    id_list order;
    int32_t *ends;

    bool *forward;     /* by unit: it leads to what leaves a checkpoint, and so sees the first values inside */
    uint8_t *presence; /* by vertex */
    id_list stack;
} recomputation;

/* For a schedule that has its order. Nothing is dropped but what checkpoints drop. */
bool recomputation_begin(recomputation *r, schedule *s);
bool recomputation_expand(recomputation *r);
bool unit_may_run_again(const schedule *s, const unit *u);

#endif
