/* What an evaluation keeps, overwrites and leaves for later. */
#include "support.h"

#include <pthread.h>

static int64_t kernels_run(void) { return ty_stat(TY_STAT_KERNELS_RUN); }
static int64_t bytes_live(void) { return ty_stat(TY_STAT_BYTES_LIVE); }

typedef struct network {
    ty_tensor *weights[6], *loss;
} network;

static network deep_network(void) {
    network n;
    ty_tensor *x = noise(TY_DIMS(20, 30), TY_F32, 1);
    for (int i = 0; i < 6; i++) {
        n.weights[i] = ty_parameter(noise(TY_DIMS(30, 30), TY_F32, 2 + (uint64_t)i));
        x = ty_tanh(ty_matmul(x, n.weights[i]));
    }
    n.loss = ty_mean(x, TY_ALL, false);
    return n;
}

static int64_t kernels_for_a_pass(bool reads_loss_first) {
    network n = deep_network();
    int64_t before = kernels_run();
    if (reads_loss_first) expect_ok(n.loss);
    expect_ok(ty_backward(n.loss));
    for (int i = 0; i < 6; i++) expect_ok(ty_grad(n.weights[i]));
    expect_ok(n.loss);
    return kernels_run() - before;
}

/* Six products forward, the mean, and eleven products back, with room for the first gradient. */
TEST(reading_gradients_one_by_one_repeats_no_pass) { assert_in_range(kernels_for_a_pass(false), 18, 19); }
TEST(reading_the_loss_first_repeats_no_pass) { assert_in_range(kernels_for_a_pass(true), 18, 19); }

TEST(the_loss_is_there_after_the_step_that_consumed_it) {
    network n = deep_network(), twin = deep_network();
    ty_optimizer *sgd = ty_sgd_new(NULL, NULL);
    expect_ok(ty_sgd_add_group(sgd, n.weights, 6, NULL));
    expect_ok(ty_backward(n.loss));
    expect_ok(ty_optimizer_step(sgd));
    expect_kernels(n.loss, 0);
    expect_close(n.loss, twin.loss, 1e-6);
    ty_optimizer_free(sgd);
}

TEST(a_chain_that_is_only_read_through_others_is_not_recomputed_from_its_start) {
    ty_tensor *w = ty_eye(20, 20, TY_F32), *state_now = counting(TY_DIMS(20, 20), TY_F32);
    int64_t before = kernels_run();
    for (int i = 0; i < 100; i++) {
        state_now = ty_matmul(state_now, w);
        expect_values(ty_amax(state_now, TY_ALL, false), 399);
    }
    assert_in_range(kernels_run() - before, 200, 410);
}

TEST(a_loop_that_reads_at_each_turn_is_never_cut_elsewhere) {
    ty_tensor *position = ty_retain(noise(TY_DIMS(20), TY_F32, 1)), *speed = ty_retain(noise(TY_DIMS(20), TY_F32, 2));
    int64_t plans = 0;
    for (int i = 0; i < 3000; i++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *slower = ty_sub(speed, ty_mul(position, ty_float(0.01)));
        ty_keep(&position, ty_add(position, ty_mul(speed, ty_float(0.01))));
        ty_keep(&speed, slower);
        expect_ok(ty_sum(position, TY_ALL, false));
        ty_scope_close(scope);
        if (i == 20) plans = ty_stat(TY_STAT_PLANS_BUILT);
    }
    assert_int_equal(ty_stat(TY_STAT_PLANS_BUILT), plans);
    ty_release(position);
    ty_release(speed);
}

TEST(a_detached_value_lets_its_history_go) {
    ty_tensor *w = ty_parameter(noise(TY_DIMS(40, 40), TY_F32, 1)), *h = ty_retain(noise(TY_DIMS(40, 40), TY_F32, 2));
    int64_t settled = 0;
    for (int i = 0; i < 30; i++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *next = ty_tanh(ty_matmul(h, w));
        expect_ok(ty_backward(ty_sum(next, TY_ALL, false)));
        expect_ok(ty_grad(w));
        ty_keep(&h, ty_detach(next));
        ty_scope_close(scope);
        if (i == 5) settled = bytes_live();
    }
    assert_int_equal(bytes_live(), settled);
    ty_release(h);
}

typedef enum manner { NEVER_READS, READS_FIRST, READS_LAST, MAKES_NEW_LEAVES, ASKS_FOR_GRADIENTS, MANNER_COUNT } manner;

static void descend_by_hand(ty_tensor **weights, ty_tensor *x, double rate, manner how) {
    ty_tensor *loss = ty_mean(ty_square(ty_matmul(ty_tanh(ty_matmul(x, weights[0])), weights[1])), TY_ALL, false);
    ty_tensor *gradients[2];
    if (how == READS_FIRST) expect_ok(loss);
    expect_ok(how == ASKS_FOR_GRADIENTS ? ty_gradients(loss, weights, 2, gradients) : ty_backward(loss));
    ty_set_grad_enabled(false);
    for (int i = 0; i < 2; i++) {
        ty_tensor *change = ty_mul(how == ASKS_FOR_GRADIENTS ? gradients[i] : ty_grad(weights[i]), ty_float(rate));
        if (how == MAKES_NEW_LEAVES)
            ty_keep(&weights[i], ty_parameter(ty_sub(weights[i], change)));
        else
            expect_ok(ty_sub_(weights[i], change));
    }
    expect_ok(ty_zero_grad(weights, 2));
    if (how == READS_LAST) expect_ok(loss);
}

TEST(a_loop_that_updates_by_hand_settles_within_three_steps) {
    ty_tensor *x = noise(TY_DIMS(6, 8), TY_F32, 1), *first_result = NULL;
    for (manner how = 0; how < MANNER_COUNT; how++) {
        ty_tensor *weights[2];
        for (int i = 0; i < 2; i++) weights[i] = ty_retain(ty_parameter(noise(TY_DIMS(8, 8), TY_F32, 2 + (uint64_t)i)));
        int64_t plans = 0, live = 0;
        for (int step = 0; step < 300; step++) {
            ty_scope scope = ty_scope_open();
            descend_by_hand(weights, x, 0.1 / (1 + step), how);
            ty_scope_close(scope);
            if (step == 2) plans = ty_stat(TY_STAT_PLANS_BUILT), live = bytes_live();
            if (step > 2) assert_int_equal(ty_stat(TY_STAT_PLANS_BUILT), plans);
            if (step > 2) assert_int_equal(bytes_live(), live);
        }
        if (!first_result) first_result = ty_clone(weights[0]);
        expect_close(weights[0], first_result, 1e-5);
        for (int i = 0; i < 2; i++) ty_release(weights[i]);
    }
}

enum { ROWS = 512, ROW_BYTES = 4096, TABLE_BYTES = ROWS * ROW_BYTES };

static ty_tensor *table_of_ones(void) {
    ty_tensor *table = ty_ones(TY_DIMS(ROWS, ROW_BYTES / 4), TY_F32);
    expect_ok(ty_eval(&table, 1));
    ty_reset_peak();
    return table;
}

TEST(a_write_to_part_of_a_tensor_copies_nothing) {
    ty_tensor *table = table_of_ones();
    int64_t before = bytes_live();
    for (int i = 0; i < 20; i++) {
        expect_ok(ty_mul_(ty_select(table, 0, i), ty_float(i)));
        expect_values(ty_amax(ty_select(table, 0, i), TY_ALL, false), i);
    }
    assert_in_range(ty_stat(TY_STAT_BYTES_PEAK) - before, 0, TABLE_BYTES / 4);
}

TEST(stale_readers_cost_only_what_is_overwritten) {
    ty_tensor *table = table_of_ones(), *stale[20];
    int64_t before = bytes_live();
    for (int i = 0; i < 20; i++) {
        stale[i] = ty_sum(ty_select(table, 1, 0), TY_ALL, false);
        expect_ok(ty_zero_(ty_select(table, 0, i)));
        expect_ok(ty_eval(&table, 1));
    }
    assert_in_range(ty_stat(TY_STAT_BYTES_PEAK) - before, 0, TABLE_BYTES / 4);
    for (int i = 0; i < 20; i++) expect_values(stale[i * 7 % 20], ROWS - i * 7 % 20);
}

TEST(one_old_reader_does_not_keep_every_later_write) {
    ty_tensor *table = table_of_ones(), *old = ty_sum(table, TY_ALL, false);
    int64_t before = bytes_live();
    for (int i = 0; i < 4 * ROWS; i++) {
        ty_scope scope = ty_scope_open();
        expect_ok(ty_fill_(ty_select(table, 0, i % ROWS), ty_float(i)));
        expect_ok(ty_eval(&table, 1));
        ty_scope_close(scope);
    }
    assert_in_range(bytes_live() - before, 0, 2 * TABLE_BYTES);
    expect_values(old, TABLE_BYTES / 4.0);
}

TEST(a_write_to_a_whole_tensor_reuses_its_memory) {
    ty_tensor *table = table_of_ones();
    int64_t before = bytes_live();
    expect_ok(ty_add_(table, ty_float(1)));
    expect_ok(ty_eval(&table, 1));
    assert_in_range(ty_stat(TY_STAT_BYTES_PEAK) - before, 0, TABLE_BYTES / 4);
}

static void *sum_shared(void *shared) {
    ty_scope scope = ty_scope_open();
    double total = 0;
    ty_status status = ty_item(ty_sum(shared, TY_ALL, false), &total);
    ty_scope_close(scope);
    return status == TY_OK && total == 3000 ? shared : NULL;
}

TEST(threads_may_evaluate_one_pending_write_at_once) {
    for (int round = 0; round < 50; round++) {
        ty_tensor *shared = ty_ones(TY_DIMS(2000), TY_F32);
        expect_ok(ty_eval(&shared, 1));
        expect_ok(ty_add_(ty_narrow(shared, 0, 500, 1000), ty_float(1)));
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) assert_int_equal(pthread_create(&threads[i], NULL, sum_shared, shared), 0);
        for (int i = 0; i < 4; i++) {
            void *result = NULL;
            pthread_join(threads[i], &result);
            assert_non_null(result);
        }
    }
}

TEST(gradients_cross_between_backends) {
    if (ty_backend_check(TY_BACKEND_LLVM) != TY_OK) skip();
    expect_ok(ty_set_backend(TY_BACKEND_CPU));
    ty_tensor *x = ty_parameter(F32(1, 2, 3)), *there = ty_to_backend(ty_square(x), TY_BACKEND_LLVM);
    expect_error(ty_add(x, there), TY_ERROR_BACKEND, "add", "cpu", "llvm");
    expect_ok(ty_backward(ty_sum(ty_mul(ty_to_backend(ty_square(there), TY_BACKEND_CPU), x), TY_ALL, false)));
    expect_values(ty_grad(x), 5, 80, 405);
}
