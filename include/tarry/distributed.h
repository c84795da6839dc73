/* Work across processes. The core reaches them through a table of collectives; tarry/mpi.h fills one from MPI.
 * Every rank of a group must make the same calls on it in the same order, from one thread at a time. */
#ifndef TARRY_DISTRIBUTED_H
#define TARRY_DISTRIBUTED_H

#include <tarry/optim.h>

TY_BEGIN_DECLS

typedef struct ty_group ty_group;

typedef enum ty_reduce_op {
    TY_REDUCE_OP_SUM = 0,
    TY_REDUCE_OP_PRODUCT = 1,
    TY_REDUCE_OP_MIN = 2,
    TY_REDUCE_OP_MAX = 3,
    TY_REDUCE_OP_AVG = 4 /* of floats; a table is never asked for it */
} ty_reduce_op;

typedef enum ty_collective_kind {
    TY_COLLECTIVE_ALL_REDUCE = 0, /* never of bools or narrow floats; every rank must get the same bits */
    TY_COLLECTIVE_BROADCAST = 1,
    TY_COLLECTIVE_ALL_GATHER = 2 /* the data has one equal part for each rank, and the caller's own is filled */
} ty_collective_kind;

/* One collective, in place, on host memory. */
typedef struct ty_collective {
    ty_collective_kind kind;
    void *data;
    size_t count; /* of all the elements at `data`; not 0 */
    ty_dtype dtype;
    ty_reduce_op op; /* of an all-reduce */
    int root;        /* of a broadcast */
} ty_collective;

/* `start` and `wait` give NULL, or a message that stays valid until the next call. */
typedef struct ty_collectives {
    uint32_t version;
    int rank, size;
    void *user;
    /* Begins the collective without waiting for other ranks. If it succeeds, `wait` gets the request once. */
    const char *(*start)(void *user, const ty_collective *collective, void **request);
    const char *(*wait)(void *user, void *request);
    /* If given, it is called between kernels on the oldest request under way, to let transfers advance. */
    void (*progress)(void *user, void *request);
    /* If given, it is called once nothing needs the table, and not at all if ty_group_new fails. */
    void (*release)(void *user);
} ty_collectives;

static inline ty_collectives ty_collectives_defaults(void) {
    ty_collectives collectives = {1, 0, 1, NULL, NULL, NULL, NULL, NULL};
    return collectives;
}

/* Copies the table. NULL gives a group of this process alone, so that one program serves with and without MPI. */
TY_API ty_group *ty_group_new(const ty_collectives *collectives);
TY_API void ty_group_free(ty_group *group);
/* 0 and 1 for NULL. */
TY_API int ty_group_rank(const ty_group *group);
TY_API int ty_group_size(const ty_group *group);

/* Outside a compiled function these run at once, and fail on every rank if the ranks' arguments differ. Inside one,
 * they run at each call, in the order written, while other kernels go on. No gradient flows through them. */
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
