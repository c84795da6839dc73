/* Decodes greedily with an exported step named f, as gpt2.c does with the compiled one. Its arguments are the threads
 * and the number of tokens. The other threads poll for tasks, as a pool that is meant for short kernels does. */
#include "f.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static struct {
    void (*task)(void *context, int i);
    void *context;
    int count;
    atomic_int unclaimed, unfinished;
} pool;

/* Whoever comes first takes a task, so the caller never waits for a thread that has yet to start one. */
static void take_task(void) {
    int left = pool.unclaimed;
    if (left == 0) {
        sched_yield();
    } else if (atomic_compare_exchange_strong(&pool.unclaimed, &left, left - 1)) {
        pool.task(pool.context, left - 1);
        pool.unfinished--;
    }
}

static void *serve(void *unused) {
    for (;;) take_task();
    return unused;
}

static void run_tasks(void (*task)(void *context, int i), void *context, void *user) {
    (void)user;
    pool.task = task;
    pool.context = context;
    pool.unfinished = pool.count;
    pool.unclaimed = pool.count;
    while (pool.unfinished > 0) take_task();
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    if (argc != 3) return EXIT_FAILURE;
    pool.count = atoi(argv[1]);
    pthread_t thread;
    for (int i = 1; i < pool.count; i++)
        if (pthread_create(&thread, NULL, serve, NULL) != 0) return EXIT_FAILURE;
    size_t bytes = f_workspace_bytes(pool.count);
    void *workspace = malloc(bytes), *state = aligned_alloc(64, F_STATE_BYTES);
    if (f_state_init(state) != F_SUCCESS) return EXIT_FAILURE;

    int64_t token = 13, next, count = atoi(argv[2]);
    double start = 0;
    for (int64_t position = 0; position < count; position++, token = next) {
        if (f_run(&token, &position, &next, state, workspace, bytes, &(f_threads){pool.count, run_tasks, NULL}) !=
            F_SUCCESS)
            return EXIT_FAILURE;
        printf("%lld ", (long long)next);
        if (position == 0) start = seconds();
    }
    fprintf(stderr, "tokens/s %f\n", (double)(count - 1) / (seconds() - start));
    return EXIT_SUCCESS;
}
