/* Transposes a square matrix in registers. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_TRANSPOSE_H
#define TARRY_BACKENDS_CODEGEN_CPU_TRANSPOSE_H

#include "backends/codegen/ir/ir.h"

#define TRANSPOSE_MIN_LANES 4

/* Replaces `lanes` vectors of as many lanes, in log2(lanes) rounds of shuffles. Written out, the rounds use the
 * shuffles that are cheapest on a CPU. As a loop they compile faster. */
void transpose_unrolled(ir_function *f, ir_value *rows, int lanes);
void transpose_in_loop(ir_function *f, ir_value *rows, int lanes);

#endif
