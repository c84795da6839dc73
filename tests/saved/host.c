/* A program without Tarry, which trials.c compiles with an export named f. POINTERS and AXES list the entry point's
 * first arguments. Each buffer ends at a page that may not be touched.
 *
 * For each call, stdin has as int64_t the threads, the axes, and for each pointer its room and whether that many bytes
 * follow. Stdout gets the status in one byte, and then all that each pointer points to. */
#include "f.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_THREADS = 8 };

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(EXIT_FAILURE)))

#ifdef F_STATE_BYTES
#define STATE state,
#else
#define STATE
#endif
#ifdef F_WEIGHTS_BYTES
#define WEIGHTS weights,
#define AND_WEIGHTS , weights
#else
#define WEIGHTS
#define AND_WEIGHTS
#endif

/* Filled with bytes that are NaN as floats. */
static void *guarded(size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (bytes / page + 1) * page;
    char *start = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(start != MAP_FAILED && mprotect(start + page, room, PROT_READ | PROT_WRITE) == 0);
    return memset(start + page + room - bytes, 0xff, bytes);
}

static int64_t next_number(void) {
    int64_t number;
    REQUIRE(fread(&number, sizeof number, 1, stdin) == 1);
    return number;
}

typedef struct share {
    void (*task)(void *context, int i);
    void *context;
    int number;
    pthread_t thread;
} share;

static void *do_share(void *given) {
    share *s = given;
    s->task(s->context, s->number);
    return NULL;
}

static void run_on_threads(void (*task)(void *context, int i), void *context, void *user) {
    int count = *(int *)user;
    share shares[MOST_THREADS];
    for (int i = 0; i < count; i++) {
        shares[i] = (share){.task = task, .context = context, .number = i};
        REQUIRE(pthread_create(&shares[i].thread, NULL, do_share, &shares[i]) == 0);
    }
    for (int i = 0; i < count; i++) pthread_join(shares[i].thread, NULL);
}

void *state, *weights;

static void call(int count) {
    int64_t axes[AXIS_COUNT + 1] __attribute__((unused));
    void *pointers[POINTER_COUNT];
    size_t rooms[POINTER_COUNT];
    for (int i = 0; i < AXIS_COUNT; i++) axes[i] = next_number();
    for (int i = 0; i < POINTER_COUNT; i++) {
        rooms[i] = (size_t)next_number();
        pointers[i] = guarded(rooms[i]);
        if (next_number()) REQUIRE(fread(pointers[i], 1, rooms[i], stdin) == rooms[i]);
    }
    f_threads several = {count, run_on_threads, &count}, *threads = count > 1 ? &several : NULL;
    size_t bytes = f_workspace_bytes(AXES count);
    char *workspace = guarded(bytes + 1);
    if (bytes > 0) REQUIRE(f_run(POINTERS AXES STATE WEIGHTS workspace, bytes - 1, threads) == F_ERROR_ARGUMENT);
    putchar(f_run(POINTERS AXES STATE WEIGHTS workspace + 1, bytes, threads));
    for (int i = 0; i < POINTER_COUNT; i++) fwrite(pointers[i], 1, rooms[i], stdout);
}

int main(void) {
#ifdef F_WEIGHTS_BYTES
    FILE *file = fopen("f.weights", "rb");
    weights = guarded(F_WEIGHTS_BYTES);
    REQUIRE(file && fread(weights, 1, F_WEIGHTS_BYTES, file) == F_WEIGHTS_BYTES && getc(file) == EOF);
#endif
#ifdef F_STATE_BYTES
    state = guarded(F_STATE_BYTES);
    REQUIRE(f_state_init(state AND_WEIGHTS) == F_SUCCESS);
#endif
    for (int64_t threads; fread(&threads, sizeof threads, 1, stdin) == 1;) call((int)threads);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
