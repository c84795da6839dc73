/* The arithmetic of lazy/scalar.h, edge cases included, in terms of the IR's machine ops. */
#ifndef TARRY_BACKENDS_CODEGEN_IR_ARITHMETIC_H
#define TARRY_BACKENDS_CODEGEN_IR_ARITHMETIC_H

#include "backends/codegen/ir/ir.h"
#include "backends/codegen/ir/target.h"

/* An elementwise op with a result of dtype `to`, on three operands of which the unused ones are IR_NONE. Every lane
 * gets the bits that it would get alone. */
ir_value arithmetic_emit(ir_function *f, const target *t, op o, ty_dtype to, const ir_value *operands);
ir_value arithmetic_cast(ir_function *f, const target *t, ir_value x, ty_dtype to);

/* A reduction or a scan so far. Only the ops that give positions have one, an i64. */
typedef struct partial {
    ir_value value, position;
} partial;

/* The partial of no elements. */
partial arithmetic_identity(ir_function *f, op reduction, ty_dtype dtype, int lanes);
/* Of equal extremes the lower position wins in a reduction and the higher in a scan, so the order of a and b is free.
 */
partial arithmetic_combine(ir_function *f, op reduction, partial a, partial b);

partial partial_select(ir_function *f, ir_value condition, partial a, partial b);

/* A partial in variables. */
partial partial_variable(ir_function *f, partial initial);
partial partial_get(ir_function *f, partial variable);
void partial_set(ir_function *f, partial variable, partial x);

#endif
