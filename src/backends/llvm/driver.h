/* The code that runs a routine's plan, as LLVM's text: what runtime/execute.c does, with the plan written in. */
#ifndef TARRY_BACKENDS_LLVM_DRIVER_H
#define TARRY_BACKENDS_LLVM_DRIVER_H

#include "backends/llvm/object.h"
#include "backends/routine.h"

/* Phase j of kernel i is the function kernel.i_j, which the module defines elsewhere. */
#define DRIVER_KERNEL_NAME "kernel.%d"
/* Embedded weights are one byte, alone in this section, which the caller extends. */
#define DRIVER_WEIGHTS_SECTION ".rodata.weights"

/* Of each of the plan's kernels only the phase count and the workspace are used. A failure sets out->failed. */
void driver_print(text *out, const routine *r, const llvm_object *kernels);

#endif
