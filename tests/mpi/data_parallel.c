/* The data-parallel classifier against the plain one. MPIRUN, DATA_PARALLEL and CLASSIFY name the programs. */
#include "../examples/data_set.h"
#include "process.h"
#include "scratch.h"
#include "support.h"

#include <stdlib.h>
#include <string.h>

#define RUN(...) process_wait(process_start((const char *const[]){__VA_ARGS__, NULL}))
#define ON_RANKS(count) getenv("MPIRUN"), "-n", (count), getenv("DATA_PARALLEL")

enum { STEPS = 20 };
#define TRAINING(folder) "--data", (folder), "--epochs", "10", "--steps", "20"

static void expect_same_training(outcome parallel, outcome plain) {
    expect_outcome(parallel, 0, "");
    for (int step = 1; step <= STEPS; step++) {
        const char *label = formatted("step %d loss", step);
        assert_float_equal(number_after(parallel.out, label), number_after(plain.out, label), 1e-4);
    }
    /* Only rank 0 prints, so the first mention of the accuracy is the last line. */
    assert_string_equal(strstr(parallel.out, "test accuracy"), strstr(plain.out, "test accuracy"));
}

UNIT_TEST(any_number_of_ranks_takes_the_steps_of_one_process) {
    const char *folder = data_set("same");
    outcome plain = expect_outcome(RUN(getenv("CLASSIFY"), TRAINING(folder)), 0, "");
    expect_same_training(RUN(getenv("DATA_PARALLEL"), TRAINING(folder)), plain);
    expect_same_training(RUN(ON_RANKS("2"), TRAINING(folder)), plain);
    expect_same_training(RUN(ON_RANKS("3"), TRAINING(folder)), plain);
}

UNIT_TEST(ranks_with_different_networks_get_an_error) {
    const char *folder = data_set("different");
    expect_outcome(
        RUN(ON_RANKS("1"), TRAINING(folder), ":", "-n", "1", getenv("DATA_PARALLEL"), TRAINING(folder), "--conv"), 1,
        "optimizer_distribute");
}

UNIT_TEST(a_rank_that_fails_alone_ends_the_job) {
    const char *folder = data_set("alone"), *nowhere = scratch("nowhere");
    expect_outcome(RUN(ON_RANKS("1"), TRAINING(folder), ":", "-n", "1", getenv("DATA_PARALLEL"), TRAINING(nowhere)), 1,
                   nowhere);
}
