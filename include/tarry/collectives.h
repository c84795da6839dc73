/* The table through which the core reaches other processes. tarry/mpi.h fills one from MPI. */
#ifndef TARRY_COLLECTIVES_H
#define TARRY_COLLECTIVES_H

#include <tarry/types.h>

TY_BEGIN_DECLS

typedef enum ty_reduce_op {
    TY_REDUCE_OP_SUM = 0,
    TY_REDUCE_OP_PRODUCT = 1,
    TY_REDUCE_OP_MIN = 2,
    TY_REDUCE_OP_MAX = 3,
    TY_REDUCE_OP_AVG = 4 /* of floats; a table is never asked for it */
} ty_reduce_op;

typedef enum ty_collective_kind {
    /* Every rank must get the same bits. It is never of bools or narrow floats, a sum or a product is never of fewer
     * than 32 bits, and a minimum or a maximum is never of floats or of u64. */
    TY_COLLECTIVE_ALL_REDUCE = 0,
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
    /* If given, it is called between kernels on the oldest request under way, to let transfers advance. A
     * failure that it finds must be kept for `wait` to report. */
    void (*progress)(void *user, void *request);
    /* If given, it is called once nothing needs the table, and not at all if ty_group_new fails. */
    void (*release)(void *user);
} ty_collectives;

/* A table for rank 0 of 1, whose functions are yet to be filled in. */
static inline ty_collectives ty_collectives_defaults(void) {
    ty_collectives collectives = {1, 0, 1, NULL, NULL, NULL, NULL, NULL};
    return collectives;
}

TY_END_DECLS

#endif
