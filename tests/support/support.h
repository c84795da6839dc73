/* A kit that makes most tests of the public API one line:
 *
 *     TEST(add_broadcasts) { expect_values(ty_add(F32(1, 2), ty_float(1)), 2, 3); }
 *     TEST(add_checks_shapes) { expect_error(ty_add(F32(1, 2), F32(1, 2, 3)), TY_ERROR_SHAPE, "add", "(2)", "(3)"); }
 *
 * A failed expectation prints what it found, and ends the test. */
#ifndef TARRY_TESTS_SUPPORT_H
#define TARRY_TESTS_SUPPORT_H

#include "runner.h"

#include <math.h>
#include <tarry/tarry.h>

/* Runs inside a scope of its own. Afterwards the backend, the threads and the eager and fuse settings are put back. */
#define TEST(name) TEST_WITH(name, support_setup, support_teardown)

/* Tensors from row-major numbers. All but TENSOR make vectors; I64 keeps all 64 bits of its values. */
#define TENSOR(dtype, shape, ...) tensor_from_doubles((dtype), (shape), DOUBLES(__VA_ARGS__))
#define VECTOR(dtype, ...) TENSOR(dtype, TY_DIMS(sizeof((double[]){__VA_ARGS__}) / sizeof(double)), __VA_ARGS__)
#define F32(...) VECTOR(TY_F32, __VA_ARGS__)
#define F64(...) VECTOR(TY_F64, __VA_ARGS__)
#define BOOLS(...) VECTOR(TY_BOOL, __VA_ARGS__)
#define I64(...) tensor_from_integers(ARRAY_OF(int64_t, __VA_ARGS__))

/* All of these are evaluated, so they add nothing to a count of kernels. */
ty_tensor *tensor_from_doubles(ty_dtype dtype, ty_dims shape, const double *values, size_t count);
ty_tensor *tensor_from_integers(const int64_t *values, size_t count);
/* 0, 1, 2 and so on. */
ty_tensor *counting(ty_dims shape, ty_dtype dtype);
/* Uniform in [-1, 1), from a generator that is not the library's. */
ty_tensor *noise(ty_dims shape, ty_dtype dtype, uint64_t seed);
/* The next 64 bits of that generator; and a number from 0 to limit - 1, or 0 if there is none. */
uint64_t next_random(uint64_t *state);
int64_t random_below(uint64_t *state, int64_t limit);
/* A permutation of the axes. */
ty_dims random_order(uint64_t *state, int rank);
/* The elements of a shape. */
size_t count_of(ty_dims shape);
/* The error of an f32, in units of the last place of the exact result; infinite if a special value is wrong. */
double ulps_between(float got, double exact);
/* A number from the environment, for tests that can be asked to run for longer. */
int64_t environment_number(const char *name, int64_t otherwise);

/* The bytes of intermediate results that inspecting a function reports, which are rounded, from 1 kB up to 1 GB. */
int64_t planned_bytes(ty_function *f);

/* Skips the rest of the test on a backend whose memory the host cannot use. */
void require_host_memory(void);

/* These take a tensor, which they evaluate, or a status. An error must have the status, and all of the words in its
 * message. */
#define expect_ok(result) check_ok(HERE, STATUS_OF(result))
#define expect_error(result, status, ...)                                                                              \
    check_error(HERE, STATUS_OF(result), (status), ARRAY_OF(const char *, __VA_ARGS__))

/* The row-major elements are these numbers, rounded to the tensor's dtype. NaN matches NaN, and -0 matches 0. */
#define expect_values(t, ...) check_values(HERE, (t), 0, DOUBLES(__VA_ARGS__))
/* The same, to within tolerance * max(1, |expected|). For f16 and bf16, the largest |expected| replaces the 1 if it is
 * smaller. */
#define expect_near(t, tolerance, ...) check_values(HERE, (t), (tolerance), DOUBLES(__VA_ARGS__))
/* Two tensors have one shape, and elements that match as above. */
#define expect_close(t, expected, tolerance) check_close(HERE, (t), (expected), (tolerance))
/* Two tensors have one shape, one dtype and the same bits, but that any NaN matches any other. */
#define expect_same(t, expected) check_same(HERE, (t), (expected))
#define expect_shape(t, shape) check_shape(HERE, (t), (shape))
#define expect_dtype(t, dtype) assert_string_equal(ty_dtype_name(ty_dtype_of(t)), ty_dtype_name(dtype))
/* Evaluating the tensor launches this many kernels. */
#define expect_kernels(t, count) assert_int_equal(check_kernels(HERE, (t)), (count))
/* The value of a tensor of one element; and all of a tensor's values, which last until the test ends. */
#define item_of(t) check_item(HERE, (t))
#define values_of(t) check_read(HERE, (t), TY_F64)

/* What the macros stand on. */
typedef struct place {
    const char *file;
    int line;
} place;

#define HERE ((place){__FILE__, __LINE__})
#define ARRAY_OF(type, ...) (type const[]){__VA_ARGS__}, sizeof((type const[]){__VA_ARGS__}) / sizeof(type)
#define DOUBLES(...) ARRAY_OF(double, __VA_ARGS__)
#define STATUS_OF(result) _Generic((result), ty_tensor * : status_of_tensor, default : status_itself)(result)

int support_setup(void **state);
int support_teardown(void **state);
ty_status status_of_tensor(ty_tensor *t);
ty_status status_itself(ty_status status);
void check_ok(place at, ty_status status);
void check_error(place at, ty_status status, ty_status expected, const char *const *words, size_t count);
void check_values(place at, ty_tensor *t, double tolerance, const double *expected, size_t count);
void check_close(place at, ty_tensor *t, ty_tensor *expected, double tolerance);
void check_same(place at, ty_tensor *t, ty_tensor *expected);
void check_shape(place at, const ty_tensor *t, ty_dims expected);
int64_t check_kernels(place at, ty_tensor *t);
double check_item(place at, ty_tensor *t);
void *check_read(place at, ty_tensor *t, ty_dtype as);

#endif
