/* What the builder works out by itself. Every rule here is exact, so none touches float arithmetic. */
#ifndef TARRY_BACKENDS_CODEGEN_IR_IR_FOLD_H
#define TARRY_BACKENDS_CODEGEN_IR_IR_FOLD_H

#include "backends/codegen/ir/ir.h"

ir_range ir_range_of(const ir_function *f, const ir_instruction *in);
/* A simpler value that equals an IR_APPLY, or IR_NONE. */
ir_value ir_fold(ir_function *f, const ir_instruction *in);

#endif
