/* Runs the loops of one stage. */
#ifndef TARRY_BACKENDS_INTERPRETER_STAGE_H
#define TARRY_BACKENDS_INTERPRETER_STAGE_H

#include "backends/interpreter/fold.h"

typedef struct cpu_stage {
    const kernel_stage *stage;
    value_id folded;    /* the reduction or the scan, or NO_VALUE */
    cpu_steps body;     /* what that takes; without one, what the stores take */
    cpu_steps epilogue; /* what the stores take besides it */
} cpu_stage;

/* One thread's working memory. */
typedef struct cpu_thread {
    cpu_cursor cursor;
    fold *fold;
    sort_item *sort_items;
} cpu_thread;

bool cpu_stage_prepare(arena *a, const kernel_stage *stage, cpu_stage *prepared);
/* The loops of a launch, with the lanes on an axis from `first_axis` on. */
cpu_loops cpu_stage_loops(const cpu_stage *s, const scalar *parameters, int first_axis);
/* The sort_items that a thread needs. */
int64_t cpu_stage_sort_items(const cpu_stage *s, const scalar *parameters);
/* Runs blocks `begin` to `end` - 1 of the outer axes from `first_axis` on. The cursor has the position on the others.
 */
void cpu_stage_run(cpu_thread *t, const cpu_stage *s, const cpu_loops *loops, int first_axis, int64_t begin,
                   int64_t end);

#endif
