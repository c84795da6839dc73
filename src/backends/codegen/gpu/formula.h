/* An i64 that depends only on a kernel's parameters, copied out of the IR so that the host can work it out at each
 * launch: the size of a grid, or of a workspace. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_FORMULA_H
#define TARRY_BACKENDS_CODEGEN_GPU_FORMULA_H

#include "backends/codegen/ir/ir.h"

typedef struct formula {
    const struct formula_step *steps;
    int count;
} formula;

bool formula_from(formula *result, ir_function *f, ir_value value, arena *lasting);
int64_t formula_evaluate(const formula *f, const scalar *parameters);

#endif
