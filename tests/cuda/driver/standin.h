/* The stand-in driver: a libcuda.so.1 for tests, which interprets the PTX inside the CUBINs that it is given. It is
 * stricter than a GPU. This header has what it offers beyond the Driver API.
 *
 * It reads these variables in cuInit:
 *   STANDIN_ARCH            the devices' architecture; 80 by default
 *   STANDIN_DEVICES         how many there are; 2 by default
 *   STANDIN_PROCESSORS      the multiprocessors of each; 2 by default
 *   STANDIN_DRIVER_VERSION  as cuDriverGetVersion gives it; that of cuda.h by default
 *   STANDIN_MEMORY          the bytes of device memory; 16 GiB by default
 *   STANDIN_LOCKED_MEMORY   the bytes of page-locked memory; 1 GiB by default
 *   STANDIN_DRY             1 checks each launch against the limits but does not run it; memory then reads as zeros
 *   STANDIN_REFUSE_SPILLS   1 refuses to load a kernel that spills registers */
#ifndef STANDIN_H
#define STANDIN_H

#include <stdint.h>

/* What has happened since the process began. Instructions count once for each warp that runs them. */
typedef struct standin_counts {
    int64_t contexts, allocations, bytes_allocated, synchronisations;
    int64_t kernels, kernels_outside_graphs, graph_launches, graphs_built, graph_updates;
    int64_t instructions, shuffles, barriers, matrix_products, matrix_loads, async_copies;
    int64_t warpgroup_products;   /* wgmmas, which count among the matrix products as the mma.syncs that they equal */
    int64_t blocks, full_kernels; /* the latter have at least two blocks for each multiprocessor */
    /* The multiply-adds of all threads: in mma instructions, and in fma instructions. */
    int64_t matrix_multiply_adds, fused_multiply_adds;
    /* Global memory: the bytes asked for, those among them in 16-byte accesses, and the 32-byte sectors touched. */
    int64_t global_bytes, global_vector_bytes, global_sectors;
    /* Shared memory: the passes that its 32 banks need at best, and those that conflicts add. */
    int64_t shared_passes, shared_conflicts;
    int64_t kernels_before_last_wait; /* what `kernels` was at the last synchronisation */
    /* Page-locked memory; copies with any other; and the bytes of those that a kernel on another stream may overlap. */
    int64_t locked_bytes, pageable_copies, overlapping_bytes;
    int64_t device; /* of the context that ran the last kernel */
} standin_counts;

standin_counts standin_count(void);
/* The last thing that the stand-in objected to, or "". */
const char *standin_complaint(void);
/* Forgets the complaint, and clears a sticky error as no real driver can. */
void standin_recover(void);

#endif
