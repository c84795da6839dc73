/* Tarry over MPI: cc train.c $(pkg-config --cflags --libs tarry-mpi) */
#ifndef TARRY_MPI_H
#define TARRY_MPI_H

#include <mpi.h>
#include <tarry/distributed.h>

TY_BEGIN_DECLS

typedef struct ty_mpi_options {
    uint32_t version;
    /* Unless TARRY_THREADS is set, lower the thread count to this rank's share of the CPUs that it may run on. */
    bool share_cpus;
    /* The most elements in one MPI call, whose counts are ints. Larger collectives go in several. */
    int max_count;
} ty_mpi_options;

/* Shared CPUs, and 2^27 elements a call. */
static inline ty_mpi_options ty_mpi_defaults(void) {
    ty_mpi_options options = {1, true, 1 << 27};
    return options;
}

/* The ranks of an intracommunicator as a group, for ty_group_free; or NULL. All of them must make this call, after
 * MPI_Init_thread. The group talks on a duplicate of the communicator, and only from the threads that call Tarry: ask
 * for MPI_THREAD_FUNNELED if that is the main thread alone, and otherwise for MPI_THREAD_SERIALIZED. */
TY_API ty_group *ty_mpi_group_new(MPI_Comm communicator, const ty_mpi_options *options);

TY_END_DECLS

#endif
