/* Groups of a block's threads, and the collectives in which they combine their values. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_THREAD_GROUP_H
#define TARRY_BACKENDS_CODEGEN_GPU_THREAD_GROUP_H

#include "backends/codegen/gpu/builder.h"

/* Threads whose numbers differ only in some neighbouring bits: thread t has the rank t / stride % size. */
typedef struct thread_group {
    int size, stride;
} thread_group;

ir_value group_rank(const gpu_builder *b, thread_group group);
/* All the block's threads must come to these together. The first gives each the reduction of its team's partials, and
 * the second that of the lower ranks' values alone, with the whole team's in `total`. */
partial group_reduce(gpu_builder *b, thread_group group, op reduction, partial mine);
partial group_exclusive_scan(gpu_builder *b, thread_group group, op reduction, partial mine, partial *total);

#endif
