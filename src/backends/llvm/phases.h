/* How a phase of a compiled kernel runs on threads: in this process, and as loop IR for an export.
 *
 *   workspace:  | shared by the workers | worker 0 | worker 1 | ... |
 *
 * Workers claim ranges of the phase's items until none is left, so the result depends neither on how many of them
 * there are nor on how many really run at once. */
#ifndef TARRY_BACKENDS_LLVM_PHASES_H
#define TARRY_BACKENDS_LLVM_PHASES_H

#include "backends/backend.h"
#include "backends/codegen/ir/host.h"
#include "backends/llvm/print.h"

/* At most PTRDIFF_MAX. */
size_t phases_workspace_bytes(const workspace_needs *needs, const scalar *parameters, int threads);
void phase_run(llvm_phase code, const workspace_needs *needs, const launch *l);

/* The fields of a `launch`, as values. The first three are pointers, and the others i64s. */
typedef struct ir_launch {
    ir_value arguments, parameters, workspace, threads;
    ir_value pool; /* the address of the caller's NAME_threads, which is read only if threads > 1 */
} ir_launch;

/* workspace_private_bytes, where sizes[i] is a bound on parameter i that is not negative. Only the parameters with
 * which the workspace grows are read. */
ir_value phases_lower_private_bytes(ir_function *f, const workspace_needs *needs, const ir_value *sizes);
ir_value phases_lower_workspace_bytes(ir_function *f, const workspace_needs *needs, ir_value private_bytes,
                                      ir_value threads);
void phase_lower_run(ir_function *f, ir_value code, const workspace_needs *needs, ir_value private_bytes,
                     const ir_launch *l);
/* Adds the functions that phase_lower_run calls. */
void phases_lower_support(ir_module *m);

#endif
