/* What a plan's host checks and guards mean. The runtime (runtime/host_check.c) and the driver of an export
 * (backends/llvm/driver.c) both follow this page.
 *
 * A host check with a slot reads one integer into it, a late size; then the guards run whose segment is the number of
 * late sizes read so far. Segment 0 runs before the first step, and a body's guards are steps. A host check without a
 * slot requires low <= index < extent of every integer in its view. */
#ifndef TARRY_SCHEDULE_CHECKS_H
#define TARRY_SCHEDULE_CHECKS_H

#include "schedule/plan.h"

/* A late size saturates at plus or minus this, which no extent reaches. */
#define HOST_CHECK_SIZE_LIMIT ((int64_t)1 << 40)
#define GUARD_FAILURE TY_ERROR_INDEX

/* A check with a message (see node_check_with_message) tests an argument, not an index. */
static inline ty_status check_failure(const graph_host_check *check) {
    return check->message ? TY_ERROR_ARGUMENT : TY_ERROR_INDEX;
}

/* The view with each broadcast axis cut to one position, since the others would read the same integers again. */
static inline layout check_visited_view(const layout *view) {
    layout visited = *view;
    for (int i = 0; i < view->shape.rank; i++)
        if (view->strides[i] == 0) visited.shape.at[i] = sym_min(view->shape.at[i], 1);
    return visited;
}

/* Memory is laid out before the first step, so a size that reads a slot which is not yet known counts as its bound in
 * terms of the known slots: 8 * min(late, n) as 8 * n. */
sym size_before_run(sym size, int32_t first_unknown_slot);

#endif
