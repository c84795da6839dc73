/* Tarry's table of collectives, filled with MPI's non-blocking ones. */
#include <tarry/mpi.h>
#include <tarry/settings.h>
#include <tarry/tensor.h>

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct context {
    MPI_Comm communicator;
    int size;
    size_t max_count;
    int thread_level;
    pthread_t creator;
    char message[MPI_MAX_ERROR_STRING];
} context;

/* The MPI calls of one collective. */
typedef struct pending {
    int count;
    int failure; /* the first that progress found: MPI frees such a request, and a later wait on it succeeds */
    MPI_Request requests[];
} pending;

static const char *describe(context *c, int code) {
    int length;
    if (code == MPI_SUCCESS) return NULL;
    return MPI_Error_string(code, c->message, &length) == MPI_SUCCESS ? c->message : "an unknown MPI error";
}

/* Bools and narrow floats are only ever moved. */
static MPI_Datatype datatype_of(ty_dtype dtype) {
    switch (dtype) {
    case TY_I8: return MPI_INT8_T;
    case TY_I16: return MPI_INT16_T;
    case TY_I32: return MPI_INT32_T;
    case TY_I64: return MPI_INT64_T;
    case TY_BOOL:
    case TY_U8: return MPI_UINT8_T;
    case TY_U32: return MPI_UINT32_T;
    case TY_U64: return MPI_UINT64_T;
    case TY_F32: return MPI_FLOAT;
    case TY_F64: return MPI_DOUBLE;
    default: return MPI_UINT16_T;
    }
}

static MPI_Op operation_of(ty_reduce_op op) {
    return op == TY_REDUCE_OP_PRODUCT ? MPI_PROD
           : op == TY_REDUCE_OP_MIN   ? MPI_MIN
           : op == TY_REDUCE_OP_MAX   ? MPI_MAX
                                      : MPI_SUM;
}

static int start_in_pieces(const context *c, const ty_collective *job, pending *p) {
    MPI_Datatype type = datatype_of(job->dtype);
    for (size_t done = 0; done < job->count; done += c->max_count, p->count++) {
        void *data = (char *)job->data + done * ty_dtype_size(job->dtype);
        int count = (int)(job->count - done < c->max_count ? job->count - done : c->max_count);
        MPI_Request *request = &p->requests[p->count];
        int code =
            job->kind == TY_COLLECTIVE_BROADCAST
                ? MPI_Ibcast(data, count, type, job->root, c->communicator, request)
                : MPI_Iallreduce(MPI_IN_PLACE, data, count, type, operation_of(job->op), c->communicator, request);
        if (code != MPI_SUCCESS) return code;
    }
    return MPI_SUCCESS;
}

/* An all-gather that is too large for one call is a broadcast from each rank. */
static int start_all_gather(const context *c, const ty_collective *job, pending *p) {
    size_t part = job->count / (size_t)c->size;
    int code = MPI_SUCCESS;
    if (job->count <= c->max_count) {
        code = MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, job->data, (int)part, datatype_of(job->dtype),
                              c->communicator, p->requests);
        p->count = code == MPI_SUCCESS;
        return code;
    }
    for (int rank = 0; code == MPI_SUCCESS && rank < c->size; rank++) {
        void *data = (char *)job->data + (size_t)rank * part * ty_dtype_size(job->dtype);
        code = start_in_pieces(c, &(ty_collective){TY_COLLECTIVE_BROADCAST, data, part, job->dtype, job->op, rank}, p);
    }
    return code;
}

static const char *wait_for(void *user, void *request) {
    pending *p = request;
    int code = p->failure;
    /* One at a time, since MPI_Waitall may return at a failure while the others are still writing to the data. */
    for (int i = 0; i < p->count; i++) {
        int own = MPI_Wait(&p->requests[i], MPI_STATUS_IGNORE);
        if (code == MPI_SUCCESS) code = own;
    }
    free(p);
    return describe(user, code);
}

static bool is_running(void) {
    int started = 0, finished = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&finished);
    return started && !finished;
}

/* MPI_THREAD_SINGLE is let through: it is what a plain MPI_Init gives, and says nothing of the program's plans. */
static bool may_call_from_here(const context *c) {
    int is_main = 1;
    if (c->thread_level == MPI_THREAD_FUNNELED) MPI_Is_thread_main(&is_main);
    return is_main;
}

static const char *start(void *user, const ty_collective *job, void **request) {
    context *c = user;
    if (!is_running()) return "MPI_Finalize has been called";
    if (!may_call_from_here(c))
        return "with MPI_THREAD_FUNNELED only the main thread may use a group; ask for MPI_THREAD_SERIALIZED";
    pending *p = malloc(sizeof *p + (job->count / c->max_count + (size_t)c->size) * sizeof(MPI_Request));
    if (!p) return "out of memory";
    p->count = 0;
    p->failure = MPI_SUCCESS;
    int code = job->kind == TY_COLLECTIVE_ALL_GATHER ? start_all_gather(c, job, p) : start_in_pieces(c, job, p);
    if (code == MPI_SUCCESS)
        *request = p;
    else
        wait_for(c, p);
    return describe(c, code);
}

/* Open MPI advances a collective only from inside its own calls. */
static void progress(void *user, void *request) {
    (void)user;
    pending *p = request;
    int done;
    if (p->failure == MPI_SUCCESS) p->failure = MPI_Testall(p->count, p->requests, &done, MPI_STATUSES_IGNORE);
}

/* The last reference may go on any thread, even while another is inside MPI. Where that is not known to be allowed,
 * the communicator is left for MPI_Finalize to free. */
static void release(void *user) {
    context *c = user;
    bool may_call = c->thread_level == MPI_THREAD_MULTIPLE || pthread_equal(c->creator, pthread_self());
    if (may_call && is_running()) MPI_Comm_free(&c->communicator);
    free(c);
}

/* A CPU that n of the host's ranks may run on counts as 1 / n of a thread for each. */
static int share_cpus(MPI_Comm communicator, bool wanted) {
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    sched_getaffinity(0, sizeof allowed, &allowed);
    int users[CPU_SETSIZE];
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) users[cpu] = CPU_ISSET(cpu, &allowed) != 0;
    MPI_Comm host;
    int code = MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    if (code != MPI_SUCCESS) return code;
    code = MPI_Allreduce(MPI_IN_PLACE, users, CPU_SETSIZE, MPI_INT, MPI_SUM, host);
    MPI_Comm_free(&host);
    if (code != MPI_SUCCESS || !wanted || getenv("TARRY_THREADS") || CPU_COUNT(&allowed) == 0) return code;

    double share = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) share += CPU_ISSET(cpu, &allowed) ? 1.0 / users[cpu] : 0;
    /* The count so far is below the CPUs' where a quota limits it, and the ranks share that in the same way. */
    int available = ty_get_threads() < CPU_COUNT(&allowed) ? ty_get_threads() : CPU_COUNT(&allowed);
    int threads = (int)(share / CPU_COUNT(&allowed) * available + 1e-6);
    return ty_set_threads(threads > 1 ? threads : 1) == TY_OK ? MPI_SUCCESS : MPI_ERR_OTHER;
}

static ty_group *refuse(ty_status status, const char *cause) {
    char message[MPI_MAX_ERROR_STRING + 32];
    (void)snprintf(message, sizeof message, "mpi_group_new: %s", cause);
    ty_set_error(status, message);
    return NULL;
}

static const char *unusable(MPI_Comm communicator, const ty_mpi_options *options) {
    int between_groups = 0;
    if (options->version != 1) return "the options must start from ty_mpi_defaults()";
    if (options->max_count < 1) return "max_count must be at least 1";
    if (!is_running()) return "MPI is not running: call MPI_Init first";
    if (communicator == MPI_COMM_NULL) return "the communicator is MPI_COMM_NULL";
    MPI_Comm_test_inter(communicator, &between_groups);
    return between_groups ? "the communicator is an intercommunicator" : NULL;
}

ty_group *ty_mpi_group_new(MPI_Comm communicator, const ty_mpi_options *options) {
    ty_mpi_options chosen = options ? *options : ty_mpi_defaults();
    const char *cause = unusable(communicator, &chosen);
    if (cause) return refuse(TY_ERROR_ARGUMENT, cause);
    context made = {.max_count = (size_t)chosen.max_count, .creator = pthread_self()};
    MPI_Query_thread(&made.thread_level);
    if (!may_call_from_here(&made))
        return refuse(TY_ERROR_STATE, "with MPI_THREAD_FUNNELED only the main thread may make a group");
    int code = MPI_Comm_dup(communicator, &made.communicator);
    if (code != MPI_SUCCESS) return refuse(TY_ERROR_IO, describe(&made, code));

    ty_collectives table = {1, 0, 0, NULL, start, wait_for, progress, release};
    MPI_Comm_set_errhandler(made.communicator, MPI_ERRORS_RETURN);
    MPI_Comm_rank(made.communicator, &table.rank);
    MPI_Comm_size(made.communicator, &table.size);
    made.size = table.size;
    code = share_cpus(made.communicator, chosen.share_cpus);
    table.user = code == MPI_SUCCESS ? malloc(sizeof made) : NULL;
    if (table.user) *(context *)table.user = made;
    ty_group *group = table.user            ? ty_group_new(&table)
                      : code == MPI_SUCCESS ? refuse(TY_ERROR_MEMORY, "out of memory")
                                            : refuse(TY_ERROR_IO, describe(&made, code));
    if (group) return group;
    MPI_Comm_free(&made.communicator);
    free(table.user);
    return NULL;
}
