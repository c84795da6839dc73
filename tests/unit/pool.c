#include "runtime/pool.h"
#include "runner.h"
#include "runtime/device.h"

#include <string.h>

#define MIB ((size_t)1 << 20)

UNIT_TEST(live_and_peak_bytes_are_what_was_asked_for) {
    pool_reset_peak();
    buffer *small = pool_allocate(TY_BACKEND_CPU, 12), *large = pool_allocate(TY_BACKEND_CPU, 100001);
    assert_int_equal(pool_bytes_live(), 100013);
    buffer_release(large);
    assert_int_equal(pool_bytes_live(), 12);
    assert_int_equal(pool_bytes_peak(), 100013);
    buffer_release(small);
    pool_reset_peak();
    assert_int_equal(pool_bytes_peak(), 0);
}

/* Like a training step: buffers of many sizes, with overlapping lives. Gives how many of them were fresh. */
static int step(void) {
    buffer *live[8] = {NULL};
    int fresh = 0;
    for (size_t i = 0; i < 200; i++) {
        buffer_release(live[i * 5 % 8]);
        int64_t idle = pool_bytes_idle();
        buffer *b = live[i * 5 % 8] = pool_allocate(TY_BACKEND_CPU, (size_t)3000 << i * i % 15);
        fresh += idle - pool_bytes_idle() < (int64_t)b->bytes;
    }
    for (int i = 0; i < 8; i++) buffer_release(live[i]);
    return fresh;
}

UNIT_TEST(a_loop_needs_no_fresh_memory_after_its_first_turn) {
    pool_empty();
    assert_true(step() > 0);
    assert_int_equal(step(), 0);
    pool_empty();
    assert_int_equal(pool_bytes_idle(), 0);
}

UNIT_TEST(ever_changing_sizes_do_not_pile_up) {
    pool_reset_peak();
    for (size_t bytes = 4096; bytes < 200 * MIB; bytes += bytes / 7)
        buffer_release(pool_allocate(TY_BACKEND_CPU, bytes));
    assert_in_range(pool_bytes_idle(), 1, pool_bytes_peak() * 3 / 2 + 64 * MIB);
}

UNIT_TEST(a_failure_names_the_size_and_leaves_the_pool_working) {
    assert_null(pool_allocate(TY_BACKEND_CPU, 1000000000000001));
    assert_non_null(strstr(error_current()->message, "1000000000000001 bytes"));
    assert_null(pool_allocate(TY_BACKEND_CPU, SIZE_MAX));
    assert_int_equal(pool_bytes_live(), 0);
    assert_true(step() > 0);
}

UNIT_TEST(a_copy_has_the_contents) {
    for (size_t bytes = 0; bytes < MIB; bytes = 50 * bytes + 3) {
        buffer *source = pool_allocate(TY_BACKEND_CPU, bytes);
        memset(source->data, 7, bytes);
        buffer *copy = pool_copy(source, TY_BACKEND_CPU);
        assert_int_equal(copy->bytes, bytes);
        assert_memory_equal(copy->data, source->data, bytes);
        buffer_release(source);
        buffer_release(copy);
    }
}
