/* Memory between pages that fault. */
#ifndef TARRY_TESTS_FENCE_H
#define TARRY_TESTS_FENCE_H

#include <stdbool.h>
#include <stddef.h>

typedef struct fenced {
    char *mapping, *data;
    size_t length;
} fenced;

/* The data ends where such a page begins, or else begins where one ends. Its bits are all set, so floats are NaN. */
fenced fence(size_t bytes, bool at_end);
/* From now on a write faults too. */
void fence_seal(fenced f);
void fence_free(fenced f);

#endif
