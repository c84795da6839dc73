/* Tests that register themselves with cmocka. A file holds only its tests, and runner.c supplies main, which takes an
 * optional pattern of test names such as 'sum_*'. */
#ifndef TARRY_TESTS_RUNNER_H
#define TARRY_TESTS_RUNNER_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))

void runner_add(struct CMUnitTest test);

#define TEST_WITH(name, setup, teardown)                                                                               \
    static void test_##name(void **state);                                                                             \
    __attribute__((constructor)) static void add_##name(void) {                                                        \
        runner_add((struct CMUnitTest){#name, test_##name, (setup), (teardown), NULL});                                \
    }                                                                                                                  \
    static void test_##name(__attribute__((unused)) void **state)

/* A test that needs no scope: `UNIT_TEST(lists_grow) { ... }`. */
#define UNIT_TEST(name) TEST_WITH(name, NULL, NULL)

#endif
