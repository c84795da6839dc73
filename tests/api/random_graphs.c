/* Random graphs, fused and compiled on the backend under test, against the interpreter taking one op at a time.
 *
 * TEST_SEED and TEST_RUNS choose the graphs. A mismatch prints its seed and its steps; run that seed alone with
 * TARRY_DEBUG to see the kernels. */
#include "random_steps.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Neighbouring seeds give one form in several sizes, which makes kernels take their sizes at launch. */
#define SIZES_OF_A_FORM 3

/* What the interpreter made of a step. */
typedef struct outcome {
    const step *step;
    ty_tensor *tensor; /* NULL if the step was refused */
    bool tame;
    bool settled; /* an approximate result, rounded so coarsely that it is exact again */
} outcome;

typedef struct trial {
    uint64_t seed;
    outcome outcomes[GRAPH_STEPS];
    int results[GRAPH_STEPS], result_count; /* the steps that were not refused */
} trial;

static int64_t times_taken[64];

static double tolerance(ty_dtype dtype) {
    return dtype == TY_F64 ? 1e-11 : dtype == TY_F32 ? 2e-5 : dtype == TY_F16 ? 2e-3 : 2e-2;
}

static double error_bound(double expected, ty_dtype dtype) { return tolerance(dtype) * fmax(1, fabs(expected)); }

/* The caller frees the result. */
static void *read_all(ty_tensor *t, ty_dtype as) {
    size_t bytes = (size_t)ty_numel(t) * ty_dtype_size(as);
    void *values = calloc(bytes + 1, 1);
    expect_ok(ty_read(t, values, bytes, as));
    return values;
}

static ty_tensor *settle(ty_tensor *x) {
    ty_tensor *bounded = ty_clamp(ty_mul(x, ty_float(3)), ty_float(-TAME_LIMIT), ty_float(TAME_LIMIT));
    return ty_add(ty_floor(ty_add(bounded, ty_float(0.3125))), ty_float(0));
}

/* Whether `settle` gives the same for every result within the tolerance. */
static bool settles(double x, ty_dtype dtype) {
    double scaled = 3 * x + 0.3125;
    return !isfinite(x) || fabs(x) > TAME_LIMIT || fabs(scaled - round(scaled)) > 6 * error_bound(x, dtype);
}

static bool is_tame(double x, ty_dtype dtype) {
    (void)dtype;
    return !isfinite(x) || (x == round(x) && fabs(x) <= TAME_LIMIT);
}

static bool holds_throughout(ty_tensor *t, bool (*property)(double x, ty_dtype dtype)) {
    double *values = read_all(t, TY_F64);
    int64_t count = ty_numel(t), i = 0;
    while (i < count && property(values[i], ty_dtype_of(t))) i++;
    free(values);
    return i == count;
}

static bool is_exact(const outcome *o) { return o->settled || !(o->step->traits & STEP_APPROXIMATE); }

static void run_reference(trial *t) {
    graph g = graph_new(t->seed / SIZES_OF_A_FORM, t->seed);
    for (int i = 0; i < GRAPH_STEPS; i++) {
        outcome *o = &t->outcomes[i];
        ty_tensor *y = graph_step(&g, &o->step);
        assert_int_not_equal(ty_check(y), TY_ERROR_INTERNAL);
        if (ty_check(y) != TY_OK) continue;
        o->settled = !is_exact(o) && i % 3 != 0 && holds_throughout(y, settles);
        o->tensor = o->settled ? settle(y) : y;
        o->tame = holds_throughout(o->tensor, is_tame);
        if (is_exact(o)) g.operands[g.operand_count++] = (operand){o->tensor, o->tame};
        t->results[t->result_count++] = i;
        times_taken[o->step - steps]++;
    }
}

/* Takes the same steps. Now and then it evaluates one on the way. */
static void build(const trial *t, ty_tensor **out) {
    graph g = graph_new(t->seed / SIZES_OF_A_FORM, t->seed);
    uint64_t random = t->seed / SIZES_OF_A_FORM;
    for (int i = 0; i < GRAPH_STEPS; i++) {
        const outcome *o = &t->outcomes[i];
        if (!o->tensor) {
            next_random(&g.random);
            continue;
        }
        const step *taken;
        ty_tensor *y = graph_step(&g, &taken);
        assert_ptr_equal(taken, o->step);
        out[i] = o->settled ? settle(y) : y;
        if (is_exact(o)) g.operands[g.operand_count++] = (operand){out[i], o->tame};
        if (random_below(&random, 20) == 0) expect_ok(out[i]);
    }
}

static void print_steps(const trial *t) {
    for (int i = 0; i < t->result_count; i++) {
        const outcome *o = &t->outcomes[t->results[i]];
        ty_dims shape = ty_shape(o->tensor);
        print_error("  %2d %-14s %-4s", t->results[i], o->step->name, ty_dtype_name(ty_dtype_of(o->tensor)));
        for (int axis = 0; axis < shape.rank; axis++) print_error(" %" PRId64, shape.at[axis]);
        print_error("\n");
    }
}

static bool matches(const trial *t, int which, ty_tensor *found) {
    const outcome *o = &t->outcomes[which];
    ty_dtype dtype = ty_dtype_of(o->tensor);
    expect_shape(found, ty_shape(o->tensor));
    expect_dtype(found, dtype);
    double *x = read_all(found, TY_F64), *y = read_all(o->tensor, TY_F64);
    char *x_bits = read_all(found, dtype), *y_bits = read_all(o->tensor, dtype);
    size_t size = ty_dtype_size(dtype), count = (size_t)ty_numel(found), i = 0;
    while (i < count && (memcmp(x_bits + i * size, y_bits + i * size, size) == 0 || (isnan(x[i]) && isnan(y[i])) ||
                         (!is_exact(o) && isfinite(y[i]) && fabs(x[i] - y[i]) <= error_bound(y[i], dtype))))
        i++;
    if (i < count) {
        print_error("seed %" PRIu64 ", step %d: element %zu is %.17g: expected %.17g\n", t->seed, which, i, x[i], y[i]);
        print_steps(t);
    }
    free(x);
    free(y);
    free(x_bits);
    free(y_bits);
    return i == count;
}

/* The steps whose results are compared: the last, and two others. */
#define CHECKED 3

static int checked_step(const trial *t, int which) {
    uint64_t random = t->seed / SIZES_OF_A_FORM * CHECKED + (uint64_t)which;
    return t->results[which == 0 ? t->result_count - 1 : random_below(&random, t->result_count)];
}

/* The results are read one by one, or after one schedule for all, with the other handles alive or gone. */
static bool run_subject(const trial *t) {
    ty_tensor *all[GRAPH_STEPS], *out[CHECKED];
    uint64_t manner = t->seed / SIZES_OF_A_FORM % 4;
    ty_scope scope = ty_scope_open();
    build(t, all);
    for (int i = 0; i < CHECKED; i++) out[i] = ty_retain(all[checked_step(t, i)]);
    if (manner & 1) ty_scope_close(scope);
    if (manner & 2) expect_ok(ty_eval(out, CHECKED));
    bool same = true;
    for (int i = 0; i < CHECKED; i++) {
        same = same && matches(t, checked_step(t, i), out[i]);
        ty_release(out[i]);
    }
    return same;
}

static uint64_t running_seed;

static bool seed_passes(uint64_t seed) {
    trial t = {.seed = running_seed = seed};
    ty_scope scope = ty_scope_open();
    ty_backend backend;
    expect_ok(ty_get_backend(&backend));
    expect_ok(ty_set_backend(TY_BACKEND_CPU));
    bool eager = ty_set_eager(false), fuse = ty_set_fuse(false);
    run_reference(&t);
    expect_ok(ty_set_backend(backend));
    ty_set_eager(eager);
    ty_set_fuse(fuse);
    bool same = t.result_count == 0 || run_subject(&t);
    ty_scope_close(scope);
    return same;
}

static int report_seed(void **state) {
    if (running_seed != 0) print_error("stopped at seed %" PRIu64 "\n", running_seed);
    return support_teardown(state);
}

TEST_WITH(random_graphs_match_the_unfused_interpreter, support_setup, report_seed) {
    /* The runs with and without the shortcut for tiny ops see different graphs. */
    int64_t first = environment_number("TEST_SEED", environment_number("TARRY_EAGER", 1) ? 3 : 3000);
    int64_t runs = environment_number("TEST_RUNS", 120), failures = 0;
    for (int64_t i = 0; i < runs; i++) failures += !seed_passes((uint64_t)(first + i));
    running_seed = 0;
    assert_int_equal(failures, 0);
    for (size_t i = 0; runs >= 1000 && i < step_count; i++)
        if (times_taken[i] == 0) fail_msg("the step %s was always refused", steps[i].name);
}
