/* The loop IR as CUDA C, which includes no header. */
#ifndef TARRY_BACKENDS_CUDA_PRINT_H
#define TARRY_BACKENDS_CUDA_PRINT_H

#include "backends/codegen/gpu/lower.h"

#define CUDA_NAME_BYTES 32

/* Each pass is a __global__ function of one struct of 64-bit words: the kernel's arguments, the workspace, the kernel's
 * parameters and the round. */
static inline int cuda_input_words(const kernel *k) { return k->argument_count + k->parameter_count + 2; }

void cuda_print(text *out, const kernel *k, const gpu_passes *passes);
void cuda_pass_name(char name[CUDA_NAME_BYTES], const gpu_shape *shape, size_t number);

#endif
