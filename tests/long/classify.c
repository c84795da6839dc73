/* The classifier on Debian's dataset-fashion-mnist. CLASSIFY names the executable. */
#include "process.h"
#include "scratch.h"
#include "support.h"

#include <stdlib.h>
#include <unistd.h>

#define OUTPUT_OF(backend, ...) output_of(backend, (const char *const[]){getenv("CLASSIFY"), __VA_ARGS__, NULL})

static const char *output_of(const char *backend, const char *const *command) {
    if (access("/usr/share/datasets/fashion-mnist", R_OK) != 0 || ty_backend_check(TY_BACKEND_LLVM) != TY_OK) {
        print_message("skipped: this needs dataset-fashion-mnist and the llvm backend\n");
        skip();
    }
    assert_int_equal(setenv("BACKEND", backend, 1), 0);
    return expect_outcome(process_wait(process_start(command)), 0, "").out;
}

static double accuracy_in(const char *output) {
    double accuracy = number_after(output, "test accuracy");
    print_message("test accuracy %.4f\n", accuracy);
    return accuracy;
}

UNIT_TEST(the_perceptron_reaches_0_86) { assert_true(accuracy_in(OUTPUT_OF("llvm", "--epochs", "5")) >= 0.86); }

UNIT_TEST(the_convolutional_network_reaches_0_87) {
    assert_true(accuracy_in(OUTPUT_OF("llvm", "--conv", "--epochs", "3")) >= 0.87);
}

UNIT_TEST(both_backends_give_the_same_first_losses) {
    const char *interpreted = OUTPUT_OF("cpu", "--steps", "20"), *compiled = OUTPUT_OF("llvm", "--steps", "20");
    for (int step = 1; step <= 20; step++) {
        const char *label = formatted("step %d loss", step);
        assert_float_equal(number_after(compiled, label), number_after(interpreted, label), 1e-5);
    }
}
