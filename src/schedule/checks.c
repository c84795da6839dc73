#include "schedule/checks.h"

#include "base/integers.h"

/* The recursion is as deep as a sym, which is bounded. */
sym size_before_run(sym size, int32_t first_unknown_slot) {
    if (sym_last_slot(size) < first_unknown_slot) return size;
    sym_parts parts = sym_take_apart(size);
    bool rises = parts.form != SYM_SYMBOL; /* with both of its operands */
    if (parts.form == SYM_PRODUCT) rises = sym_low(parts.a) >= 0 && sym_low(parts.b) >= 0;
    if (parts.form == SYM_QUOTIENT) rises = sym_is_constant(parts.b);
    if (!rises) return lesser(sym_high(size), SYM_LIMIT);
    sym first = size_before_run(parts.a, first_unknown_slot);
    return sym_put_together(parts.form, first, size_before_run(parts.b, first_unknown_slot));
}
