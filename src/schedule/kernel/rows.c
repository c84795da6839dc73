#include "schedule/kernel/rows.h"

#include "schedule/kernel/analysis.h"

int kernel_writer(const kernel *k, int reader, const kernel_access *access, value_id *stored) {
    for (int writer = reader - 1; writer >= 0; writer--) {
        const kernel_stage *stage = &k->stages[writer];
        for (const kernel_store *store = stage->stores; store < stage->stores + stage->store_count; store++) {
            if (store->access.scratch != access->scratch || store->access.number != access->number) continue;
            if (stored) *stored = store->value;
            return writer;
        }
    }
    return NO_STAGE;
}

static bool same_size(const kernel_value *a, const kernel_value *b) {
    return a->kind == b->kind && (a->kind == VALUE_CONST ? a->bits == b->bits : a->number == b->number);
}

axis_set access_columns(const kernel_stage *stage, const kernel_access *access) {
    axis_set axes = 0;
    if (!access->scratch || access->term_count > 2) return 0;
    for (int i = 0; i < access->term_count; i++) {
        const kernel_value *index = &stage->values[access->terms[i].index];
        if (index->kind != VALUE_AXIS || axes & index->axes) return 0;
        axes |= index->axes;
    }
    int last = last_axis(axes);
    if (!access_is_dense(stage, access, last)) return 0;
    for (const kernel_term *term = access->terms; term < access->terms + access->term_count; term++)
        if (stage->values[term->index].number != last &&
            !same_size(&stage->values[term->stride], &stage->values[stage->axes[last].extent]))
            return 0;
    return axes;
}
