#ifndef TARRY_TESTS_CUDA_KERNELS_CUDA_H
#define TARRY_TESTS_CUDA_KERNELS_CUDA_H

#include "backends/codegen/gpu/tuning.h"

/* The table that kernels are compiled with, or NULL for the GPU's own. */
extern const gpu_tuning *kernels_tuning;

#endif
