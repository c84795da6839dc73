/* The machine's own limits, measured without the library: multiply-adds in registers, and reading memory. */
#include "bench.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define CHAINS 12
#define TURNS 4000000
#define STREAMS 8
#define READ_BYTES ((size_t)1 << 30)
#define HUGE_PAGE ((size_t)2 << 20)
#define TRIES 7

typedef struct share {
    pthread_t thread;
    const char *memory;
    size_t bytes;
    float result; /* keeps the work from being optimised away */
} share;

#define DEFINE_LOOPS(name, bytes_wide, attributes)                                                                     \
    typedef float name##_vector __attribute__((vector_size(bytes_wide)));                                              \
    attributes static void *name##_multiply(void *argument) {                                                          \
        share *s = argument;                                                                                           \
        name##_vector x[CHAINS], half = (name##_vector){0} + 0.5F;                                                     \
        for (int i = 0; i < CHAINS; i++) x[i] = half * (s->result + (float)i);                                         \
        for (int turn = 0; turn < TURNS; turn++) {                                                                     \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) x[i] = x[i] * half + half;                       \
        }                                                                                                              \
        for (int i = 0; i < CHAINS; i++) s->result += x[i][0] * x[i][(bytes_wide) / 4 - 1];                            \
        return NULL;                                                                                                   \
    }                                                                                                                  \
    attributes static void *name##_read(void *argument) {                                                              \
        share *s = argument;                                                                                           \
        const name##_vector *memory = (const void *)s->memory;                                                         \
        name##_vector x[STREAMS] = {0};                                                                                \
        size_t length = s->bytes / STREAMS / (bytes_wide);                                                             \
        for (size_t at = 0; at < length; at++) {                                                                       \
            _Pragma("GCC unroll 8") for (size_t i = 0; i < STREAMS; i++) x[i] += memory[i * length + at];              \
        }                                                                                                              \
        for (int i = 0; i < STREAMS; i++) s->result += x[i][0] * x[i][(bytes_wide) / 4 - 1];                           \
        return NULL;                                                                                                   \
    }                                                                                                                  \
    static const loops name = {name##_multiply, name##_read, (bytes_wide) / 4};

typedef struct loops {
    void *(*multiply)(void *), *(*read)(void *);
    int lanes;
} loops;

DEFINE_LOOPS(baseline, 16, )
#ifdef __x86_64__
DEFINE_LOOPS(avx2, 32, __attribute__((target("avx2,fma"))))
DEFINE_LOOPS(avx512, 64, __attribute__((target("avx512f"))))
#endif

static loops widest(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) return avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return avx2;
#endif
    return baseline;
}

static double least_seconds(void *(*loop)(void *), int threads, const char *memory, size_t bytes_each) {
    share *shares = need(calloc((size_t)threads, sizeof *shares));
    double least = 1e9;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        double start = seconds_now();
        for (int i = 0; i < threads; i++) {
            shares[i] = (share){.memory = memory ? memory + (size_t)i * bytes_each : NULL, .bytes = bytes_each};
            if (pthread_create(&shares[i].thread, NULL, loop, &shares[i]) != 0) need(NULL);
        }
        for (int i = 0; i < threads; i++) pthread_join(shares[i].thread, NULL);
        double seconds = seconds_now() - start;
        if (seconds < least) least = seconds;
    }
    free(shares);
    return least;
}

double measure_multiply_adds(int threads) {
    return 2.0 * CHAINS * TURNS * widest().lanes * threads / least_seconds(widest().multiply, threads, NULL, 0);
}

double measure_bandwidth(int threads) {
    char *memory = need(aligned_alloc(HUGE_PAGE, READ_BYTES));
    madvise(memory, READ_BYTES, MADV_HUGEPAGE);
    memset(memory, 0x3f, READ_BYTES);
    size_t bytes_each = READ_BYTES / (size_t)threads / 4096 * 4096;
    double seconds = least_seconds(widest().read, threads, memory, bytes_each);
    free(memory);
    return (double)bytes_each * threads / seconds;
}
