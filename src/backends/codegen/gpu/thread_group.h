/* Groups of a block's threads, and the collectives in which they combine their values. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_THREAD_GROUP_H
#define TARRY_BACKENDS_CODEGEN_GPU_THREAD_GROUP_H

#include "backends/codegen/gpu/builder.h"

/* Thread t is the member of rank t / stride % size in its group. Both are powers of two: {32, 1} makes each warp a
 * group, and {8, 32} groups the threads that have one lane number in eight warps. */
typedef struct thread_group {
    int size, stride;
} thread_group;

ir_value group_rank(const gpu_builder *b, thread_group group);

/* Collectives. They may hold barriers, so all the block's threads must reach them together. */

/* All-reduce: each member gets the reduction of all the members' partials. */
partial group_reduce(gpu_builder *b, thread_group group, op reduction, partial mine);
/* Each member gets the reduction of those of lower rank, and in *total that of all. */
partial group_exclusive_scan(gpu_builder *b, thread_group group, op reduction, partial mine, partial *total);

#endif
