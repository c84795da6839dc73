#include "runner.h"

#include <stdio.h>
#include <stdlib.h>

#define MOST_TESTS 1024

static struct CMUnitTest tests[MOST_TESTS];
static size_t test_count;

void runner_add(struct CMUnitTest test) {
    if (test_count == MOST_TESTS) {
        fprintf(stderr, "a file may hold at most %d tests\n", MOST_TESTS);
        exit(EXIT_FAILURE);
    }
    tests[test_count++] = test;
}

/* Weak, so that a file with other needs can have a main of its own. */
__attribute__((weak)) int main(int argc, char **argv) {
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return _cmocka_run_group_tests(argv[0], tests, test_count, NULL, NULL) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
