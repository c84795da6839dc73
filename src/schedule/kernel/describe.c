#include "schedule/kernel/describe.h"

#include "schedule/kernel/analysis.h"

bool kernel_describe(kernel *k, arena *a) {
    for (int i = 0; i < k->stage_count; i++)
        if (!stage_describe(&k->stages[i], k->row_axes, a)) return false;
    return true;
}
