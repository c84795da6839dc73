/* The loop IR as text for people: TARRY_DEBUG=loops. */
#ifndef TARRY_BACKENDS_CODEGEN_IR_IR_PRINT_H
#define TARRY_BACKENDS_CODEGEN_IR_IR_PRINT_H

#include "backends/codegen/ir/ir.h"
#include "base/text.h"

/* The live instructions and the notes of a finished function, under its name and `number`. */
void ir_print(text *out, const ir_function *f, int number);

#endif
