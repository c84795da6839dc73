/* MPI starts only under a launcher: on its own it would be slow to start, and would need a network. */
#include "launch.h"

#include <stdio.h>
#include <stdlib.h>
#include <tarry/tensor.h>

static bool has_launcher(void) { return getenv("OMPI_COMM_WORLD_RANK") || getenv("PMIX_RANK") || getenv("PMI_RANK"); }

#ifdef HAVE_MPI
#include <tarry/mpi.h>

static ty_group *join_ranks(void) {
    /* The library has threads, but only the caller's talks to MPI. */
    int provided;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided) == MPI_SUCCESS)
        return ty_mpi_group_new(MPI_COMM_WORLD, NULL);
    ty_set_error(TY_ERROR_IO, "MPI did not start");
    return NULL;
}

static void leave_ranks(int status) {
    int started = 0;
    MPI_Initialized(&started);
    if (!started) return;
    fflush(NULL);
    if (status != EXIT_SUCCESS) MPI_Abort(MPI_COMM_WORLD, status);
    MPI_Finalize();
}
#else
static ty_group *join_ranks(void) {
    ty_set_error(TY_ERROR_STATE, "a launcher started this program, but it was built without MPI; install "
                                 "libopenmpi-dev and configure the build again");
    return NULL;
}

static void leave_ranks(int status) { (void)status; }
#endif

ty_group *launch_join(void) {
    ty_group *ranks = has_launcher() ? join_ranks() : ty_group_new(NULL);
    if (!ranks) fprintf(stderr, "%s\n", ty_last_error());
    return ranks;
}

int launch_leave(ty_group *ranks, int status) {
    /* Leaving a group is itself a meeting of all its ranks, which one that has failed cannot wait for. */
    if (status != EXIT_SUCCESS) leave_ranks(status);
    ty_group_free(ranks);
    if (status == EXIT_SUCCESS) leave_ranks(status);
    return status;
}
