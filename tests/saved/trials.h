/* Calls of a function with what came of them, to be made again on what was saved or exported of it. */
#ifndef TARRY_TESTS_SAVED_TRIALS_H
#define TARRY_TESTS_SAVED_TRIALS_H

#include "support.h"

enum { TRIAL_TENSORS = 8 };

/* What backends and CPUs may differ by, on the specimens. */
#define ROUNDING 2e-5

/* The tensors are in the current scope. */
typedef struct trial {
    ty_tensor *in[TRIAL_TENSORS], *in_afterwards[TRIAL_TENSORS], *out[TRIAL_TENSORS];
    ty_status status;
} trial;

trial trial_call(ty_function *f, ty_tensor *const *in);
ty_function *expect_load(const char *path, const ty_load_options *options);

/* With a tolerance of 0, here and below, the bits must be the same. */
void expect_match(ty_tensor *found, ty_tensor *expected, double tolerance);
/* The calls, made in order on f, go as they did. */
void expect_repeats(ty_function *f, const trial *trials, size_t count, double tolerance);

/* How to build and run a program: the start of two shell commands. */
typedef struct toolchain {
    const char *compiler, *runner;
} toolchain;

/* This machine's, with the compiler in TEST_CC. */
toolchain native_tools(void);
/* A cross compiler and qemu-aarch64. Without them, the second skips the test. */
bool has_aarch64_tools(void);
toolchain aarch64_tools(void);
/* Runs a shell command, which must succeed, and gives its output. */
const char *expect_shell(const char *command);

/* The calls go as they did in a program that links scratch("f.o"), which was exported from a function with the
 * signature of this loaded one. They take turns on one thread and on three. */
void expect_export_repeats(const ty_function *loaded, toolchain tools, const trial *trials, size_t count,
                           double tolerance);

#endif
