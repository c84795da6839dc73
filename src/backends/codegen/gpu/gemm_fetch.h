/* Brings slices of one of a GEMM's factors into shared memory. A factor that is a plain load is copied by cp.async. Any
 * other is evaluated into registers before the multiplying, and stored after it. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_GEMM_FETCH_H
#define TARRY_BACKENDS_CODEGEN_GPU_GEMM_FETCH_H

#include "backends/codegen/gpu/gemm.h"

#define GEMM_MOST_FETCHES 32

/* One vector of a slice, which one thread fetches. */
typedef struct fetch {
    ir_value across, k; /* in the slice */
    ir_value mine;      /* false for the threads that are left over */
    ir_value held;      /* a variable of its value */
    ir_value source;    /* if the factor is copied, a variable of its address */
} fetch;

/* All that a thread fetches of one factor. */
typedef struct loader {
    const block_gemm *gemm;
    const gemm_operand *operand;
    ir_value tile;
    fetch fetches[GEMM_MOST_FETCHES];
    int count;
    ir_value can_copy, step; /* whether all its vectors are whole and aligned, and the elements from slice to slice */
    ir_value buffers;
} loader;

/* Takes shared memory for the pipeline's buffers. Slices are then fetched in order, from `first`. */
void loader_start(loader *l, const block_gemm *p, int side, ir_value tile, ir_value first);
ir_value loader_buffer(const loader *l, ir_value iteration);
void loader_copy(const loader *l, ir_value slice, ir_value buffer);
/* Evaluates the thread's fetches into registers, with zeros beyond the factor's ends; and stores those. */
void loader_evaluate(const loader *l, ir_value slice);
void loader_store(const loader *l, ir_value buffer);

#endif
