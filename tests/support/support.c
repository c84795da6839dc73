/* A failure jumps out of the test, so whatever the kit allocates is freed by the teardown. */
#include "support.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct allocation {
    struct allocation *previous;
    max_align_t data[];
} allocation;

static struct {
    ty_scope scope;
    ty_backend backend;
    int threads;
    bool eager, fuse;
    allocation *allocations;
} fixture;

__attribute__((format(printf, 2, 3))) _Noreturn static void fail_at(place at, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(at.file, at.line);
    abort();
}

static void *allocate(size_t bytes) {
    allocation *a = malloc(sizeof *a + bytes);
    if (!a) fail_at(HERE, "the test ran out of memory");
    a->previous = fixture.allocations;
    fixture.allocations = a;
    return a->data;
}

int support_setup(void **state) {
    (void)state;
    if (ty_get_backend(&fixture.backend) != TY_OK) {
        print_error("%s\n", ty_last_error());
        return -1;
    }
    fixture.threads = ty_get_threads();
    fixture.eager = ty_set_eager(true);
    fixture.fuse = ty_set_fuse(true);
    ty_set_eager(fixture.eager);
    ty_set_fuse(fixture.fuse);
    fixture.scope = ty_scope_open();
    return 0;
}

int support_teardown(void **state) {
    (void)state;
    ty_scope_close(fixture.scope);
    while (fixture.allocations) {
        allocation *previous = fixture.allocations->previous;
        free(fixture.allocations);
        fixture.allocations = previous;
    }
    ty_set_eager(fixture.eager);
    ty_set_fuse(fixture.fuse);
    return ty_set_backend(fixture.backend) == TY_OK && ty_set_threads(fixture.threads) == TY_OK ? 0 : -1;
}

/* SplitMix64. */
uint64_t next_random(uint64_t *state) {
    uint64_t x = *state += UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

int64_t random_below(uint64_t *state, int64_t limit) {
    uint64_t bits = next_random(state);
    return limit > 0 ? (int64_t)(bits % (uint64_t)limit) : 0;
}

ty_dims random_order(uint64_t *state, int rank) {
    ty_dims order = {.rank = rank};
    for (int i = 0; i < rank; i++) {
        int64_t other = random_below(state, i + 1);
        order.at[i] = order.at[other];
        order.at[other] = i;
    }
    return order;
}

double ulps_between(float got, double exact) {
    if (isnan(exact) || isinf((float)exact) || exact == 0) {
        bool same = isnan(exact) ? isnan(got) : got == (float)exact && !signbit(got) == !signbit(exact);
        return same ? 0 : INFINITY;
    }
    double ulps = fabs(got - exact) / ldexp(1, (int)fmax(logb(exact), FLT_MIN_EXP - 1) - (FLT_MANT_DIG - 1));
    return isnan(ulps) ? INFINITY : ulps;
}

int64_t environment_number(const char *name, int64_t otherwise) {
    const char *string = getenv(name);
    return string ? strtoll(string, NULL, 10) : otherwise;
}

size_t count_of(ty_dims shape) {
    size_t count = 1;
    for (int i = 0; i < shape.rank; i++) count *= (size_t)shape.at[i];
    return count;
}

ty_tensor *tensor_from_doubles(ty_dtype dtype, ty_dims shape, const double *values, size_t count) {
    ty_tensor *doubles = ty_from_data(values, count * sizeof *values, shape, TY_F64);
    if (dtype == TY_F64 || ty_check(doubles) != TY_OK) return doubles;
    if (ty_is_tracing()) return ty_cast(doubles, dtype);
    return ty_from_data(check_read(HERE, doubles, dtype), count * ty_dtype_size(dtype), shape, dtype);
}

ty_tensor *tensor_from_integers(const int64_t *values, size_t count) {
    return ty_from_data(values, count * sizeof *values, TY_DIMS((int64_t)count), TY_I64);
}

ty_tensor *counting(ty_dims shape, ty_dtype dtype) {
    size_t count = count_of(shape);
    double *values = allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = (double)i;
    return tensor_from_doubles(dtype, shape, values, count);
}

ty_tensor *noise(ty_dims shape, ty_dtype dtype, uint64_t seed) {
    size_t count = count_of(shape);
    double *values = allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = (double)(next_random(&seed) >> 11) * 0x1p-52 - 1;
    return tensor_from_doubles(dtype, shape, values, count);
}

ty_status status_of_tensor(ty_tensor *t) { return ty_eval(&t, 1); }

ty_status status_itself(ty_status status) { return status; }

void check_ok(place at, ty_status status) {
    if (status != TY_OK) fail_at(at, "unexpected error %d: %s", status, ty_last_error());
}

void check_error(place at, ty_status status, ty_status expected, const char *const *words, size_t count) {
    if (status == TY_OK) fail_at(at, "expected error %d, but the call succeeded", expected);
    if (status != expected) fail_at(at, "expected error %d, but got %d: %s", expected, status, ty_last_error());
    for (size_t i = 0; i < count; i++)
        if (!strstr(ty_last_error(), words[i])) fail_at(at, "\"%s\" is not in \"%s\"", words[i], ty_last_error());
}

void *check_read(place at, ty_tensor *t, ty_dtype as) {
    check_ok(at, ty_check(t));
    size_t bytes = (size_t)ty_numel(t) * ty_dtype_size(as);
    void *values = allocate(bytes);
    check_ok(at, ty_read(t, values, bytes, as));
    return values;
}

double check_item(place at, ty_tensor *t) {
    double value = 0;
    check_ok(at, ty_item(t, &value));
    return value;
}

/* The magnitude below which an error counts as absolute. A narrow float needs a tolerance of about 0.01, which with a
 * floor of 1 would pass anything for small gradients. */
static double floor_for(const ty_tensor *t, const double *expected, size_t count) {
    if (ty_dtype_of(t) != TY_F16 && ty_dtype_of(t) != TY_BF16) return 1;
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(expected[i])) largest = fmax(largest, fabs(expected[i]));
    return fmin(largest, 1);
}

static void compare(place at, ty_tensor *t, const double *expected, double tolerance) {
    const double *found = check_read(at, t, TY_F64);
    size_t count = (size_t)ty_numel(t);
    double least = floor_for(t, expected, count);
    for (size_t i = 0; i < count; i++) {
        if (found[i] == expected[i] || (isnan(found[i]) && isnan(expected[i]))) continue;
        if (isfinite(expected[i]) && fabs(found[i] - expected[i]) <= tolerance * fmax(least, fabs(expected[i])))
            continue;
        fail_at(at, "element %zu of %zu is %.17g: expected %.17g", i, count, found[i], expected[i]);
    }
}

void check_values(place at, ty_tensor *t, double tolerance, const double *expected, size_t count) {
    check_ok(at, ty_check(t));
    if ((size_t)ty_numel(t) != count) fail_at(at, "there are %zu elements: expected %zu", (size_t)ty_numel(t), count);
    ty_dtype dtype = ty_dtype_of(t);
    if (dtype == TY_F16 || dtype == TY_BF16 || dtype == TY_F32)
        expected = check_read(at, tensor_from_doubles(dtype, ty_shape(t), expected, count), TY_F64);
    compare(at, t, expected, tolerance);
}

void check_shape(place at, const ty_tensor *t, ty_dims expected) {
    check_ok(at, ty_check(t));
    ty_dims found = ty_shape(t);
    if (found.rank != expected.rank) fail_at(at, "the rank is %d: expected %d", found.rank, expected.rank);
    for (int i = 0; i < found.rank; i++)
        if (found.at[i] != expected.at[i])
            fail_at(at, "axis %d has extent %lld: expected %lld", i, (long long)found.at[i], (long long)expected.at[i]);
}

void check_close(place at, ty_tensor *t, ty_tensor *expected, double tolerance) {
    const double *wanted = check_read(at, expected, TY_F64);
    check_shape(at, t, ty_shape(expected));
    compare(at, t, wanted, tolerance);
}

void check_same(place at, ty_tensor *t, ty_tensor *expected) {
    check_close(at, t, expected, 0);
    ty_dtype dtype = ty_dtype_of(expected);
    if (ty_dtype_of(t) != dtype)
        fail_at(at, "the dtype is %s: expected %s", ty_dtype_name(ty_dtype_of(t)), ty_dtype_name(dtype));
    const char *found = check_read(at, t, dtype), *wanted = check_read(at, expected, dtype);
    const double *values = check_read(at, t, TY_F64);
    size_t size = ty_dtype_size(dtype), count = (size_t)ty_numel(t);
    for (size_t i = 0; i < count; i++)
        if (!isnan(values[i]) && memcmp(found + i * size, wanted + i * size, size) != 0)
            fail_at(at, "element %zu, %.17g, has other bits than expected", i, values[i]);
}

int64_t check_kernels(place at, ty_tensor *t) {
    int64_t before = ty_stat(TY_STAT_KERNELS_RUN);
    check_ok(at, ty_eval(&t, 1));
    return ty_stat(TY_STAT_KERNELS_RUN) - before;
}

void require_host_memory(void) {
    ty_backend backend = TY_BACKEND_ANY;
    expect_ok(ty_get_backend(&backend));
    if (backend == TY_BACKEND_CUDA) skip();
}

int64_t planned_bytes(ty_function *f) {
    static char description[1 << 17];
    expect_ok(ty_function_inspect(f, TY_INSPECT_TEXT, description, sizeof description, NULL));
    const char *label = "intermediate results: ", *line = strstr(description, label);
    assert_non_null(line);
    char *unit;
    double count = strtod(line + strlen(label), &unit);
    assert_true(unit[1] == 'k' || unit[1] == 'M');
    return (int64_t)(count * (unit[1] == 'k' ? 1e3 : 1e6));
}
