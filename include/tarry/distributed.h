/* Work across processes. Every rank of a group must make the same calls on it in the same order, from one thread at
 * a time. */
#ifndef TARRY_DISTRIBUTED_H
#define TARRY_DISTRIBUTED_H

#include <tarry/collectives.h>
#include <tarry/optim.h>

TY_BEGIN_DECLS

typedef struct ty_group ty_group;

/* Copies the table. NULL gives a group of this process alone, so that one program serves with and without MPI. */
TY_API ty_group *ty_group_new(const ty_collectives *collectives);
/* Gives up the group. It accepts NULL. */
TY_API void ty_group_free(ty_group *group);
/* This process's number in the group, from 0, and the number of processes; 0 and 1 for NULL. */
TY_API int ty_group_rank(const ty_group *group);
TY_API int ty_group_size(const ty_group *group);

/* Outside a compiled function these run at once, and fail on every rank if the ranks' arguments differ. Inside one,
 * they run at each call, in the order written, while other kernels go on. No gradient flows through them. */

/* The ranks' x, combined element by element. */
TY_API ty_tensor *ty_all_reduce(ty_tensor *x, ty_reduce_op reduction, ty_group *group);
/* The root's x. */
TY_API ty_tensor *ty_broadcast(ty_tensor *x, int root, ty_group *group);
/* Every rank's x, stacked along a new first axis. */
TY_API ty_tensor *ty_all_gather(ty_tensor *x, ty_group *group);

typedef struct ty_distribute_options {
    uint32_t version;
    /* A gradient of this many bytes travels alone; smaller ones are joined until they reach it. */
    size_t bucket_bytes;
} ty_distribute_options;

/* Buckets of 1 MiB. */
static inline ty_distribute_options ty_distribute_defaults(void) {
    ty_distribute_options options = {1, (size_t)1 << 20};
    return options;
}

/* Data parallelism. Checks that the ranks' parameters agree in number, shape and dtype, and gives them rank 0's values.
 * From then on each backward pass leaves every one of them with its gradient averaged over the ranks, where a rank
 * that did not reach it counts as zeros. Add all parameter groups first. */
TY_API TY_CHECKED ty_status ty_optimizer_distribute(ty_optimizer *optimizer, ty_group *processes,
                                                    const ty_distribute_options *options);
/* While this is off, backward passes only accumulate; the next one with it on averages the sums. */
TY_API TY_CHECKED ty_status ty_optimizer_set_averaging(ty_optimizer *optimizer, bool enabled);

TY_END_DECLS

#endif
