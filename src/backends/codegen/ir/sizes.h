/* Symbolic sizes as loop IR that gives what sym_evaluate gives: sums and products saturate rather than wrap. Where the
 * IR's ranges rule out an overflow, as with bounded axes, only the plain arithmetic is left. */
#ifndef TARRY_BACKENDS_CODEGEN_IR_SIZES_H
#define TARRY_BACKENDS_CODEGEN_IR_SIZES_H

#include "backends/codegen/ir/ir.h"
#include "lazy/sym.h"

/* Sizes over one state of the slots. Its values are shared, so ask for each outside any loop or IF that will end. */
typedef struct ir_sizes {
    ir_function *f;
    ir_value slots, anchor; /* a pointer to i64s, which do not change after the anchor */
    const int64_t *bounds;  /* each of the first `bounded` slots has been checked to lie in 0..bounds[i] */
    int32_t bounded;
    table known; /* from syms to values; the caller frees it */
} ir_sizes;

ir_value ir_size(ir_sizes *s, sym size);
ir_value ir_saturating_add(ir_function *f, ir_value a, ir_value b);
ir_value ir_saturating_mul(ir_function *f, ir_value a, ir_value b);

#endif
