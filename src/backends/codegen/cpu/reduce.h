/* Reductions that read their operand in place, thin contractions among them. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_REDUCE_H
#define TARRY_BACKENDS_CODEGEN_CPU_REDUCE_H

#include "backends/codegen/cpu/lowering.h"

void lower_reduction(lowering *l, point *p, const region *whole);

#endif
