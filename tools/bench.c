/* tarry bench: times the calls of a function. */
#include "tool.h"

#include <time.h>

/* Weights are packed at the second call, so the third is the first that is typical. */
enum { WARM_UP_CALLS = 2, MIN_CALLS = 5, MAX_CALLS = 100000 };
static const double MIN_SECONDS = 1;

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

typedef struct trial {
    ty_function *function;
    const example *example;
    ty_tensor **out;
    size_t outputs;
} trial;

static ty_status time_call(const trial *t, double *seconds) {
    double start = seconds_now();
    ty_scope scope = ty_scope_open();
    ty_status status = ty_call(t->function, t->example->in, t->example->count, t->out, t->outputs);
    if (status == TY_OK) status = ty_eval(t->out, t->outputs);
    if (status == TY_OK) status = ty_synchronize();
    ty_scope_close(scope);
    *seconds = seconds_now() - start;
    return status;
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static ty_status time_calls(const options *o, const trial *t, double *times, size_t most) {
    int64_t kernels = ty_stat(TY_STAT_KERNELS_RUN);
    size_t count = 0;
    for (double total = 0; count < most && (o->repeat || count < MIN_CALLS || total < MIN_SECONDS); count++) {
        if (time_call(t, &times[count]) != TY_OK) return ty_last_status();
        total += times[count];
    }
    kernels = ty_stat(TY_STAT_KERNELS_RUN) - kernels;
    qsort(times, count, sizeof *times, compare_times);
    printf("kernels: %.0f a call\n", (double)kernels / (double)count);
    printf("peak memory: %.1f MB, without mapped weights\n", (double)ty_stat(TY_STAT_BYTES_PEAK) / 1e6);
    printf("median: %.4g ms over %zu calls; fastest %.4g ms, slowest %.4g ms\n",
           500 * (times[(count - 1) / 2] + times[count / 2]), count, 1e3 * times[0], 1e3 * times[count - 1]);
    return TY_OK;
}

/* A profile slows the calls down, so it has one of its own. */
static ty_status profile_call(const options *o, const trial *t) {
    ty_profile *p = ty_profile_start();
    ty_status status = p ? time_call(t, &(double){0}) : ty_last_status();
    if (status == TY_OK) status = report_profile(o, p);
    ty_profile_free(p);
    return status;
}

static ty_status measure(const options *o, const trial *t, double load_seconds, double *times, size_t most) {
    ty_backend backend;
    double first, later;
    if (ty_get_backend(&backend) != TY_OK || time_call(t, &first) != TY_OK) return ty_last_status();
    printf("inputs%s:\n", t->example->is_made_up ? ", made up" : "");
    example_print(stdout, t->example, t->function);
    printf("backend: %s; threads: %d\n", ty_backend_name(backend), ty_get_threads());
    printf("load: %.4g ms\nfirst call: %.4g ms, with compiling\n", 1e3 * load_seconds, 1e3 * first);
    fflush(stdout);
    for (int i = 1; i < WARM_UP_CALLS; i++)
        if (time_call(t, &later) != TY_OK) return ty_last_status();
    ty_status status = time_calls(o, t, times, most);
    fflush(stdout);
    return status == TY_OK && (o->profile || o->trace) ? profile_call(o, t) : status;
}

static int bench_function(const options *o, ty_function *f, const example *e, double load_seconds) {
    size_t most = o->repeat ? (size_t)o->repeat : MAX_CALLS;
    trial t = {f, e, NULL, ty_function_count(f, TY_ROLE_OUTPUT)};
    t.out = (ty_tensor **)calloc(t.outputs + 1, sizeof(ty_tensor *));
    double *times = calloc(most, sizeof *times);
    int status = EXIT_SUCCESS;
    if (!t.out || !times)
        status = failure("out of memory");
    else if (measure(o, &t, load_seconds, times, most) != TY_OK)
        status = example_failure(e, f);
    free(times);
    free((void *)t.out);
    return status;
}

int command_bench(const options *o) {
    double start = seconds_now();
    ty_function *f = load_operand(o);
    if (!f) return exit_status(ty_last_status());
    double load_seconds = seconds_now() - start;
    example e;
    int status = example_make(o, f, 1, &e);
    if (status == EXIT_SUCCESS) status = bench_function(o, f, &e, load_seconds);
    free((void *)e.in);
    ty_function_free(f);
    return status;
}
