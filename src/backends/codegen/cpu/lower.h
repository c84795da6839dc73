/* A kernel as code for a CPU: one or more phases, each a function over numbered items of work that are independent.
 * Every item of a phase is done before the next phase begins. A phase returns its number of items, so calling it with
 * an empty range asks for that. The code calls nothing but the C library's maths. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_LOWER_H
#define TARRY_BACKENDS_CODEGEN_CPU_LOWER_H

#include "backends/codegen/cpu/tuning.h"
#include "backends/codegen/ir/ir.h"
#include "backends/packing.h"
#include "schedule/kernel/kernel.h"

#define LOWER_MAX_PHASES 2
#define WORKSPACE_ALIGNMENT 64

/* The memory that a program needs: some that its workers share, and some for each of them. */
typedef struct workspace_needs {
    int64_t shared_bytes, private_bytes;
    /* A worker needs private_bytes + the sum of growth[i] * parameter i. NULL stands for all zeros. */
    int64_t *growth;
    int parameter_count;
} workspace_needs;

typedef struct lowered {
    int phase_count;
    ir_function phases[LOWER_MAX_PHASES];
    LIST(ir_function) microkernels; /* what IR_CALL calls */
    workspace_needs workspace;
    packing packing;
} lowered;

/* Gives false with the error recorded. Either way the result is to be freed. */
bool lower_kernel(const kernel *k, const target *t, cpu_tuning tuning, lowered *result);
/* Only the packing that lower_kernel would give. */
bool lower_find_packing(const kernel *k, const target *t, cpu_tuning tuning, packing *result);
void lowered_free(lowered *result);

/* A multiple of WORKSPACE_ALIGNMENT, as the shared bytes are. */
int64_t workspace_private_bytes(const workspace_needs *needs, const scalar *parameters);

#endif
