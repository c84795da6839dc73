/* The driver of an export: a routine's plans lowered to loop IR, which does what runtime/execute.c does with a plan. */
#ifndef TARRY_BACKENDS_LLVM_DRIVER_H
#define TARRY_BACKENDS_LLVM_DRIVER_H

#include "backends/codegen/ir/host.h"
#include "backends/llvm/object.h"
#include "backends/routine.h"

/* The symbols that the driver uses and does not define, beside memcpy and memset: phase j of kernel i is kernel.i_j. */
#define DRIVER_KERNEL_NAME "kernel.%d"
#define DRIVER_WEIGHTS_NAME "weights"

/* Fills a zeroed module, which is to be freed even on failure. Of each of the routine's kernels only the phase count
 * and the workspace are used. */
bool driver_lower(ir_module *m, const routine *r, const llvm_object *kernels);

#endif
