/* The steps of docs/reference/function-format.md. Those that give a tensor from tensors are the rows of lazy/ops.def
 * that have a version, with their names and attributes; the others are here. What a version's steps mean is fixed for
 * good: an op that the compiler drops must still be built when it is loaded. */
#ifndef TARRY_FRONTEND_FORMATS_SAVED_SCHEMA_H
#define TARRY_FRONTEND_FORMATS_SAVED_SCHEMA_H

#include "lazy/control.h"

typedef enum schema_kind {
    SCHEMA_OP,
    SCHEMA_INPUT,
    SCHEMA_TENSOR,
    SCHEMA_AXIS,
    SCHEMA_READ,
    SCHEMA_SIZE_OP,
    SCHEMA_REQUIRE,
    SCHEMA_CONTROL,
    SCHEMA_PARAMETER,
    SCHEMA_YIELD,
    SCHEMA_RESULT
} schema_kind;

typedef struct schema {
    schema_kind kind;
    int since;        /* the first version that has the step */
    char members[64]; /* all that it may have, with spaces between */
    op op;            /* of a SCHEMA_OP */
    sym (*size_op)(sym, sym);
    control_kind control;
} schema;

/* False, with no error recorded, if no version has a step of that name. */
bool schema_find(const char *name, schema *found);
/* The newest version that has a step of its own, and so the newest that this library reads. */
int schema_latest_version(void);

#endif
