/* The steps of docs/reference/function-format.md. The names and what they mean are fixed for good, whatever becomes of
 * the op table: an op that is dropped there must still be built here, and a new one must be spelt out in these or wait
 * for a new version. */
#ifndef TARRY_FRONTEND_FORMATS_SAVED_SCHEMA_H
#define TARRY_FRONTEND_FORMATS_SAVED_SCHEMA_H

#include "lazy/op.h"
#include "lazy/sym.h"

typedef enum word_kind { WORD_OP, WORD_INPUT, WORD_TENSOR, WORD_AXIS, WORD_READ, WORD_SIZE_OP, WORD_REQUIRE } word_kind;

typedef struct word {
    const char *name;
    const char *members; /* all that its step may have, with spaces between */
    op op;               /* of a WORD_OP */
    word_kind kind;
    sym (*size_op)(sym, sym);
} word;

/* NULL, with no error recorded, if the format has none. */
const word *schema_find(const char *name);
const word *schema_of_op(op o);

#endif
