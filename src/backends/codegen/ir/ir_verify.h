/* Checks the invariants of ir.h. */
#ifndef TARRY_BACKENDS_CODEGEN_IR_IR_VERIFY_H
#define TARRY_BACKENDS_CODEGEN_IR_IR_VERIFY_H

#include "backends/codegen/ir/ir.h"

/* Gives false with TY_ERROR_INTERNAL, which names the function, the instruction and the broken invariant; or when
 * memory runs out. Dead instructions are checked too. */
bool ir_verify(const ir_function *f);

#endif
