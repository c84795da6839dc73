/* Range analysis of i64 values, done as each instruction is made. */
#ifndef TARRY_BACKENDS_CODEGEN_IR_IR_RANGE_H
#define TARRY_BACKENDS_CODEGEN_IR_IR_RANGE_H

#include "backends/codegen/ir/ir.h"

/* From the ranges of the operands. Arithmetic that may wrap has the whole range. */
ir_range ir_range_of(const ir_function *f, const ir_instruction *in);

#endif
