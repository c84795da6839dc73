/* Runs the loops of one stage. */
#ifndef TARRY_BACKENDS_INTERPRETER_STAGE_H
#define TARRY_BACKENDS_INTERPRETER_STAGE_H

#include "backends/interpreter/fold.h"

typedef struct prepared_stage {
    const kernel_stage *stage;
    value_id folded;     /* the reduction or the scan, or NO_VALUE */
    value_list body;     /* what that takes; without one, what the stores take */
    value_list epilogue; /* the values between `folded` and the stores */
} prepared_stage;

/* One thread's working memory. */
typedef struct interpreter_thread {
    cursor cursor;
    fold *fold;
    sort_item *sort_items;
} interpreter_thread;

bool prepare_stage(arena *a, const kernel_stage *stage, prepared_stage *prepared);
/* The loops of a launch, with the lanes on an axis from `first_axis` on. */
stage_loops prepared_stage_loops(const prepared_stage *s, const scalar *parameters, int first_axis);
/* The sort_items that a thread needs. */
int64_t prepared_stage_sort_items(const prepared_stage *s, const scalar *parameters);
/* Runs blocks `begin` to `end` - 1 of the outer axes from `first_axis` on. The cursor has the position on the others.
 */
void prepared_stage_run(interpreter_thread *t, const prepared_stage *s, const stage_loops *loops, int first_axis,
                        int64_t begin, int64_t end);

#endif
