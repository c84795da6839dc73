/* Kernels written out by hand, with axes named by letters as in einsum, and their check against the interpreter. */
#ifndef TARRY_TESTS_KERNELS_H
#define TARRY_TESTS_KERNELS_H

#include "backends/backend.h"
#include "runner.h"

/* The machines that kernels are compiled for, from kernels_llvm.c or cuda/kernels_cuda.c. Where there is none, counting
 * them skips the test. Compiling gives the program's backend, or NULL. */
size_t kernels_machine_count(void);
const char *kernels_machine_name(size_t machine);
const backend *kernels_compile(size_t machine, const kernel *k, program *p);

/* Begins a kernel: kernels_start("i70 j259"). */
void kernels_start(const char *sizes);
void kernels_rows(int row_axes);
/* Whether the scratches that follow are a composite's, as they are by default. */
void kernels_transient(bool is_transient);
void kernels_stage(stage_kind kind, const char *outer, const char *inner);

/* A layout is the letters of a dense array's axes. "(hy)" is one axis that is indexed by h + y, "(2hy)" one indexed by
 * 2h + y, and "-i" one that runs backwards. One that starts with a digit is that scratch. */
value_id kernels_load(ty_dtype dtype, const char *layout, value_id mask);
/* Of an array of the given contents. */
value_id kernels_load_from(ty_dtype dtype, const char *layout, const void *contents);
void kernels_store(const char *layout, value_id value);
/* Adds to row `index` of an array of `rows` rows, each of the layout. */
void kernels_scatter(int64_t rows, value_id index, const char *layout, value_id value);
value_id kernels_axis(char letter);
value_id kernels_number(ty_dtype dtype, double value);
value_id kernels_op(op o, value_id a, value_id b, value_id c);
value_id kernels_cast(op o, ty_dtype to, value_id x);

/* Describes and verifies the kernel, as the scheduler does. Running it does so too. */
kernel *kernels_finish(void);

/* Runs the kernel on every machine, with constant and with variable sizes and on different numbers of threads, between
 * pages that fault. On each, all the runs must give the same bits; and floats must be within tolerance * (m + |x|)
 * of the interpreter's x, where m is the lesser of 1 and the largest |x|; and other dtypes equal. */
void kernels_check(double tolerance);
/* The same with constant sizes alone. */
void kernels_check_once(double tolerance);

/* Runs the kernel once, with constant sizes, and gives the array of its last store. */
const void *kernels_run(size_t machine);
/* The same on a device, with no argument aligned beyond its elements. */
const void *kernels_run_unaligned(size_t machine);

#endif
