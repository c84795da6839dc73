/* Lowers a kernel to passes: functions of the loop IR that a GPU runs one after another, each on a grid of blocks of
 * threads. They share a workspace. No pass uses atomics, so a result is the same from run to run. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_LOWER_H
#define TARRY_BACKENDS_CODEGEN_GPU_LOWER_H

#include "backends/codegen/gpu/formula.h"
#include "backends/codegen/gpu/tuning.h"
#include "schedule/kernel/kernel.h"

typedef struct gpu_device {
    int arch;         /* 80 for sm_80 */
    int shared_bytes; /* the most that a block may have */
    int processors;
    bool tf32; /* contractions may round f32 factors to tf32 */
} gpu_device;

/* Hopper alone has it, in the target sm_90a. */
static inline bool gpu_arch_has_wgmma(int arch) { return arch == 90; }

/* Of the start of shared memory, in bytes: a whole period of wgmma's swizzle. */
#define GPU_SHARED_ALIGNMENT 1024

/* How a pass is launched: `rounds` times, unless it has no blocks. */
typedef struct gpu_shape {
    const char *schedule; /* its name; profilers list the pass as tarry_SCHEDULE_N */
    int threads, shared_bytes, rounds;
    formula blocks, workspace_bytes;
} gpu_shape;

typedef struct gpu_pass {
    ir_function code;
    gpu_shape shape;
} gpu_pass;

typedef LIST(gpu_pass) gpu_passes;

/* Adds to an empty list, which the caller frees even after a failure. The formulas go in `lasting`. */
bool gpu_lower(const kernel *k, const gpu_device *device, const gpu_tuning *tuning, arena *lasting, gpu_passes *passes);
void gpu_passes_free(gpu_passes *passes);

#endif
