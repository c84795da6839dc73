#include "schedule/kernel/describe.h"

#include "schedule/kernel/analysis.h"
#include "schedule/kernel/mask.h"
#include "schedule/kernel/softmax.h"

bool kernel_describe(kernel *k, arena *a) {
    k->relaxed = false;
    k->softmax = (kernel_softmax){0};
    for (int i = 0; i < k->scratch_count; i++) k->relaxed |= k->scratches[i].transient;
    for (int i = 0; i < k->stage_count; i++) {
        k->stages[i].mask = (kernel_mask){0};
        if (!stage_describe(&k->stages[i], k->row_axes, a)) return false;
    }
    if (k->row_axes == 0 || k->stage_count == 1) return true;
    arena temporary = {0};
    bool ok = kernel_find_masks(k, &temporary) && (!k->relaxed || kernel_find_softmax(k, &temporary));
    arena_free(&temporary);
    return ok;
}
