/* How the stages of a kernel of rows pass values to each other. */
#ifndef TARRY_SCHEDULE_KERNEL_ROWS_H
#define TARRY_SCHEDULE_KERNEL_ROWS_H

#include "schedule/kernel/kernel.h"

/* The last stage before `reader` that stores to the access's scratch or argument, or NO_STAGE. If there is one and
 * `stored` is not NULL, *stored is the value that it stores there. */
int kernel_writer(const kernel *k, int reader, const kernel_access *access, value_id *stored);

/* Whether the access is to a scratch that has several elements in a row, which are its columns. */
static inline bool access_has_columns(const kernel_access *access) { return access->scratch && access->term_count > 0; }
/* Whether the value is a load of such a scratch, with no condition. */
static inline bool value_loads_columns(const kernel_value *v) {
    return v->kind == VALUE_LOAD && v->operands[0] == NO_VALUE && access_has_columns(&v->access);
}
/* The axes that number the columns: {j} for scratch[j], and {g, j} for scratch[g * extent(j) + j]. Any other access
 * gives none. */
axis_set access_columns(const kernel_stage *stage, const kernel_access *access);

#endif
