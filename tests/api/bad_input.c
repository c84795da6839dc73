/* Bad input gets a message that names the cause, and the process goes on. */
#include "support.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static ty_tensor *matrix(int64_t rows, int64_t columns) { return counting(TY_DIMS(rows, columns), TY_F32); }

TEST(a_wrong_shape) {
    expect_error(ty_matmul(matrix(2, 3), matrix(4, 5)), TY_ERROR_SHAPE, "matmul", "(2, 3)", "(4, 5)");
    expect_error(ty_add(matrix(2, 3), matrix(4, 5)), TY_ERROR_SHAPE, "add", "(2, 3)", "(4, 5)");
    expect_error(ty_zeros(TY_DIMS(2, -7), TY_F32), TY_ERROR_SHAPE, "zeros", "-7");
    expect_error(ty_zeros(ty_dims_from((int64_t[17]){0}, 17), TY_F32), TY_ERROR_SHAPE, "17", "16");
}

TEST(a_wrong_axis) { expect_error(ty_sum(matrix(2, 3), TY_DIMS(5), false), TY_ERROR_INDEX, "sum", "axis", "5"); }

TEST(a_wrong_dtype) {
    expect_error(ty_bitwise_and(F32(1), F32(1)), TY_ERROR_DTYPE, "bitwise_and", "f32");
    expect_error(ty_cast(F32(1), (ty_dtype)99), TY_ERROR_DTYPE, "cast", "99");
    assert_null(ty_dtype_name((ty_dtype)-1));
    assert_int_equal(ty_dtype_size((ty_dtype)13), 0);
}

TEST(a_wrong_byte_count) {
    float data[6] = {0};
    expect_error(ty_from_data(data, 20, TY_DIMS(2, 3), TY_F32), TY_ERROR_SHAPE, "from_data", "20", "24");
    expect_error(ty_read(matrix(2, 3), data, sizeof data, TY_F64), TY_ERROR_SHAPE, "read", "24", "48");
}

TEST(a_size_that_overflows) {
    expect_error(ty_zeros(TY_DIMS(INT64_C(1) << 32, INT64_C(1) << 32), TY_F32), TY_ERROR_SHAPE, "4294967296");
    expect_error(ty_expand(F32(1), TY_DIMS(INT64_MAX)), TY_ERROR_SHAPE, "expand", "9223372036854775807");
}

TEST(an_allocation_that_is_too_large) {
    ty_tensor *x = F32(1, 2);
    expect_error(ty_arange(0, 1e14, 1, TY_F32), TY_ERROR_MEMORY, "memory", "bytes");
    expect_error(ty_cumsum(ty_expand(x, TY_DIMS(INT64_C(1) << 48, 2)), 0), TY_ERROR_MEMORY, "memory");
    expect_values(ty_add(x, x), 2, 4);
}

TEST(an_error_travels_to_the_end_of_an_expression) {
    ty_tensor *bad = ty_sum(ty_relu(ty_matmul(matrix(2, 3), matrix(4, 5))), TY_ALL, false);
    expect_error(ty_neg(NULL), TY_ERROR_ARGUMENT, "neg", "NULL");
    expect_error(bad, TY_ERROR_SHAPE, "matmul");
}

TEST(a_setting_that_makes_no_sense) {
    int threads = ty_get_threads();
    ty_backend backend;
    expect_error(ty_set_threads(-2), TY_ERROR_ARGUMENT, "set_threads", "-2");
    expect_error(ty_set_debug("graph,shedule"), TY_ERROR_ARGUMENT, "shedule", "schedule");
    expect_error(ty_set_backend(TY_BACKEND_ANY), TY_ERROR_BACKEND, "set_backend");
    expect_error(ty_backend_parse("metal", &backend), TY_ERROR_BACKEND, "metal", "expected cpu, llvm", "cuda");
    expect_error(ty_get_backend(NULL), TY_ERROR_ARGUMENT, "NULL");
    assert_int_equal(ty_get_threads(), threads);
    assert_int_equal(ty_stat((ty_stat_kind)99), -1);
}

/* The environment is read once, so each case has a process of its own, in which this runs before main. It passes if the
 * first tensor's error has the words, or if there are none and there is no error; and if setters then put it right. */
__attribute__((constructor)) static void run_as_child(void) {
    const char *words = getenv("TEST_EXPECTED_WORDS");
    if (!words) return;
    ty_scope_open();
    bool failed = ty_check(ty_ones(TY_DIMS(2), TY_F32)) != TY_OK;
    bool as_expected = *words ? failed && strstr(ty_last_error(), words) : !failed;
    if (!as_expected) print_error("the error was \"%s\"\n", ty_last_error());
    ty_set_eager(true);
    bool mended = ty_set_backend(TY_BACKEND_CPU) == TY_OK && ty_set_threads(1) == TY_OK && ty_set_debug("") == TY_OK;
    double sum = 0;
    mended = mended && ty_item(ty_sum(ty_ones(TY_DIMS(2), TY_F32), TY_ALL, false), &sum) == TY_OK && sum == 2;
    _exit(as_expected && mended ? 0 : 1);
}

static void expect_with_variable(const char *name, const char *value, const char *words) {
    pid_t child = fork();
    if (child == 0) {
        setenv(name, value, 1);
        setenv("TEST_EXPECTED_WORDS", words, 1);
        execl("/proc/self/exe", "bad_input", (char *)NULL);
        _exit(2);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(a_variable_that_makes_no_sense) {
    expect_with_variable("BACKEND", "opencl", "BACKEND is \"opencl\"");
    expect_with_variable("TARRY_THREADS", "many", "TARRY_THREADS is \"many\"");
    expect_with_variable("TARRY_THREADS", "99999999999999999999", "1 to 1024");
    expect_with_variable("TARRY_DEBUG", "graph,nothing", "TARRY_DEBUG");
    expect_with_variable("TARRY_EAGER", "maybe", "0 or 1");
}

TEST(a_variable_may_be_empty_or_in_capitals) {
    expect_with_variable("BACKEND", "CPU", "");
    expect_with_variable("BACKEND", "", "");
    expect_with_variable("TARRY_THREADS", "", "");
}
