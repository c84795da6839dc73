/* The memory planner for sizes that are still symbolic, as in an export.
 *
 * plan_lay_out searches for gaps, which takes numbers. Here storages with disjoint live ranges share a bin that is
 * provably as large as each, so a bin's offset is the sum of the sizes before it, whatever values the symbols take. */
#ifndef TARRY_SCHEDULE_BINS_H
#define TARRY_SCHEDULE_BINS_H

#include "base/list.h"
#include "lazy/sym.h"

typedef struct bin {
    sym bytes;
    int32_t last; /* the last step at which its latest storage is live */
} bin;

typedef LIST(bin) bin_list;

/* The number of the bin for a storage that is live from step `first` to `last`, or -1 if the arena fails. Storages
 * come in order of `first`. */
int32_t bins_take(arena *a, bin_list *bins, sym bytes, int32_t first, int32_t last);

#endif
