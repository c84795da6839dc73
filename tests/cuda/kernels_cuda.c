/* The one machine of the CUDA backend: a GPU, or the stand-in for one. */
#include "kernels_cuda.h"

#include "backends/cuda/program.h"
#include "kernels.h"

const gpu_tuning *kernels_tuning;

size_t kernels_machine_count(void) {
    static bool opened;
    if (!opened && backend_cuda.open() != TY_OK) fail_msg("%s", error_current()->message);
    opened = true;
    return 1;
}

const char *kernels_machine_name(size_t machine) {
    (void)machine;
    return "cuda";
}

const backend *kernels_compile(size_t machine, const kernel *k, program *p) {
    (void)machine;
    ty_status status = kernels_tuning ? cuda_compile_with(kernels_tuning, &k, 1, p) : backend_cuda.compile(&k, 1, p);
    return status == TY_OK ? &backend_cuda : NULL;
}
