/* Kernels of several stages, such as softmax and attention. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_ROWS_H
#define TARRY_BACKENDS_CODEGEN_CPU_ROWS_H

#include "backends/codegen/cpu/lowering.h"

void lower_rows(lowering *l);

#endif
