/* Cancelling, at every kernel of a plan in turn. */
#include "support.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

enum { SIDE = 12, LENGTH = 6 };

static int64_t stop_at;

static int64_t kernels(void) { return ty_stat(TY_STAT_KERNELS_RUN); }

static bool has_run_enough(void *user) {
    (void)user;
    return kernels() >= stop_at;
}

static void cancel_after(int64_t count) {
    stop_at = kernels() + count;
    ty_set_cancel_callback(has_run_enough, NULL);
}

static void go_on(void) {
    ty_set_cancel_callback(NULL, NULL);
    ty_cancel_clear();
}

static int go_on_and_tear_down(void **state) {
    go_on();
    return support_teardown(state);
}

#define CANCEL_TEST(name) TEST_WITH(name, support_setup, go_on_and_tear_down)

static ty_tensor *matrix(uint64_t seed) { return noise(TY_DIMS(SIDE, SIDE), TY_F32, seed); }

static ty_tensor *power(ty_tensor *x, ty_tensor *factor) {
    for (int i = 0; i < LENGTH; i++) x = ty_matmul(x, factor);
    return x;
}

CANCEL_TEST(an_evaluation_stops_at_the_next_kernel_and_can_be_repeated) {
    ty_tensor *a = matrix(1), *expected = power(a, a);
    expect_ok(expected);
    for (int count = 0; count < LENGTH; count++) {
        ty_tensor *y = power(a, a);
        cancel_after(count);
        expect_error(y, TY_ERROR_CANCELLED, "eval", "cancelled");
        assert_int_equal(kernels(), stop_at);
        go_on();
        expect_same(y, expected);
    }
}

static void cancel_on_signal(int number) {
    (void)number;
    ty_cancel(); // NOLINT(bugprone-signal-handler,cert-sig30-c): it is safe, which is what this tests
}

static void *cancel_from_thread(void *unused) {
    ty_cancel();
    return unused;
}

CANCEL_TEST(a_handler_or_another_thread_cancels_until_that_is_cleared) {
    ty_tensor *a = matrix(1), *y = power(a, a);
    void (*old)(int) = signal(SIGUSR1, cancel_on_signal);
    assert_int_equal(raise(SIGUSR1), 0);
    (void)signal(SIGUSR1, old);
    assert_true(ty_is_cancelled());
    expect_error(y, TY_ERROR_CANCELLED, "ty_cancel_clear");
    expect_error(y, TY_ERROR_CANCELLED, "cancelled");
    expect_same(a, matrix(1));
    ty_cancel_clear();

    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cancel_from_thread, NULL), 0);
    pthread_join(thread, NULL);
    expect_error(y, TY_ERROR_CANCELLED, "cancelled");
    ty_cancel_clear();
    expect_ok(y);
}

static bool is_third_question(void *asked) { return kernels() >= stop_at && ++*(int *)asked >= 3; }

CANCEL_TEST(the_interpreter_stops_inside_a_kernel) {
    expect_ok(ty_set_backend(TY_BACKEND_CPU));
    expect_ok(ty_set_threads(1));
    ty_tensor *a = noise(TY_DIMS(100, 100), TY_F32, 1), *y = ty_matmul(a, a);
    int asked = 0;
    stop_at = kernels() + 1;
    ty_set_cancel_callback(is_third_question, &asked);
    expect_error(y, TY_ERROR_CANCELLED, "cancelled");
    assert_int_equal(asked, 3);
    go_on();
    expect_same(y, ty_matmul(a, a));
}

/* The write comes first, so the plan can never be taken back. */
static ty_status count_then_multiply(ty_tensor *const *in, ty_tensor **out, void *calls) {
    ty_status status = ty_add_(calls, ty_float(1));
    out[0] = power(ty_matmul(calls, in[0]), in[0]);
    return status;
}

static ty_tensor *call_and_cancel(ty_function *f, ty_tensor *x) {
    ty_tensor *y;
    cancel_after(2);
    expect_ok(ty_call(f, &x, 1, &y, 1));
    assert_int_equal(kernels(), stop_at);
    return y;
}

CANCEL_TEST(a_plan_that_has_written_in_place_leaves_the_rest_pending) {
    ty_tensor *calls = matrix(2), *a = matrix(1), *after = ty_add(matrix(2), ty_float(1));
    ty_tensor *expected = power(ty_matmul(after, a), a);
    expect_ok(after);
    expect_ok(expected);
    ty_function *f = ty_compile(count_then_multiply, calls, 1, 1, NULL);
    ty_tensor *y = call_and_cancel(f, a);
    ty_function_free(f);
    expect_same(calls, after);
    expect_error(y, TY_ERROR_CANCELLED, "cancelled");
    cancel_after(1);
    expect_error(y, TY_ERROR_CANCELLED, "cancelled");
    assert_int_equal(kernels(), stop_at);
    go_on();
    expect_ok(ty_zero_(a));
    expect_ok(a);
    expect_same(y, expected);
}

CANCEL_TEST(pending_kernels_do_not_see_later_changes_to_the_callers_memory) {
    require_host_memory();
    float data[SIDE * SIDE];
    ty_tensor *a = matrix(1), *expected = power(ty_matmul(ty_add(matrix(2), ty_float(1)), a), a);
    expect_ok(ty_read(a, data, sizeof data, TY_F32));
    ty_function *f = ty_compile(count_then_multiply, matrix(2), 1, 1, NULL);
    ty_tensor *y = call_and_cancel(f, ty_wrap_data(data, sizeof data, TY_DIMS(SIDE, SIDE), TY_F32, NULL, NULL, NULL));
    memset(data, 0, sizeof data);
    go_on();
    expect_same(y, expected);
    ty_function_free(f);
}

CANCEL_TEST(pending_kernels_that_nobody_wants_never_run_and_hold_no_memory) {
    ty_tensor *a = matrix(1);
    ty_function *f = ty_compile(count_then_multiply, matrix(2), 1, 1, NULL);
    int64_t bytes = ty_stat(TY_STAT_BYTES_LIVE);
    ty_scope scope = ty_scope_open();
    call_and_cancel(f, a);
    ty_scope_close(scope);
    go_on();
    assert_int_equal(ty_stat(TY_STAT_BYTES_LIVE), bytes);
    expect_kernels(ty_matmul(a, a), 1);
    assert_int_equal(kernels(), stop_at + 1);
    ty_function_free(f);
}

/* Every way to reach a small value without a plan: eager arithmetic, a read, and the host's check of an index. */
static ty_status count_then_reduce(ty_tensor *const *in, ty_tensor **out, void *calls) {
    ty_tensor *large;
    ty_status status = count_then_multiply(in, &large, calls);
    out[0] = ty_sum(large, TY_DIMS(0), false);
    out[1] = ty_argmax(large, TY_DIMS(0), false, TY_I64);
    return status;
}

CANCEL_TEST(no_shortcut_reads_an_unfinished_value) {
    ty_tensor *a = matrix(1), *expected[2], *out[2];
    expect_ok(count_then_reduce(&a, expected, matrix(2)));
    ty_function *f = ty_compile(count_then_reduce, matrix(2), 1, 2, NULL);
    cancel_after(2);
    expect_ok(ty_call(f, &a, 1, out, 2));
    ty_tensor *doubled = ty_add(out[0], out[0]), *negated = ty_neg(out[0]), *rows = ty_index_select(a, 0, out[1]);
    double unread;
    expect_error(ty_item(ty_select(out[0], 0, 0), &unread), TY_ERROR_CANCELLED, "item");
    go_on();
    expect_close(doubled, ty_add(expected[0], expected[0]), 1e-5);
    expect_close(negated, ty_neg(expected[0]), 1e-5);
    expect_same(rows, ty_index_select(a, 0, expected[1]));
    ty_function_free(f);
}

typedef struct learner {
    ty_module *model;
    ty_optimizer *adam;
    ty_function *step;
} learner;

static ty_status backward(const learner *l, ty_tensor *x) {
    return ty_backward(ty_sum(ty_square(ty_forward(l->model, x)), TY_ALL, false));
}

static ty_status train(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)out;
    const learner *l = user;
    ty_status status = backward(l, in[0]);
    return status == TY_OK ? ty_optimizer_step(l->adam) : status;
}

static void start_learner(learner *l) {
    expect_ok(ty_manual_seed(1));
    l->model = ty_sequential_new();
    ty_module_adopt(l->model, NULL, ty_linear_new(SIDE, SIDE, false));
    ty_module_adopt(l->model, NULL, ty_batch_norm_new(SIDE, NULL));
    ty_module_adopt(l->model, NULL, ty_linear_new(SIDE, SIDE, true));
    l->adam = ty_adam_new(l->model, NULL);
    l->step = ty_compile(train, l, 1, 0, NULL);
}

static ty_status expect_the_same_in(const ty_module_entry *entry, void *other) {
    expect_same(entry->tensor, ty_module_tensor(other, entry->name));
    return TY_OK;
}

static void expect_equal_learners(const learner *a, const learner *b) {
    expect_ok(ty_module_visit(a->model, TY_ENTRY_PARAMETER | TY_ENTRY_BUFFER, expect_the_same_in, b->model));
    expect_ok(
        ty_module_visit(ty_optimizer_state(a->adam), TY_ENTRY_BUFFER, expect_the_same_in, ty_optimizer_state(b->adam)));
}

static ty_status take_step(const learner *l, ty_tensor *x, bool compiled) {
    return compiled ? ty_call(l->step, &x, 1, NULL, 0) : ty_optimizer_step(l->adam);
}

/* A step that fails is repeated, and one that succeeds is not; either way it must have counted exactly once. */
static void expect_steps_to_be_whole(bool compiled) {
    learner both[2], *cancelled = &both[0], *undisturbed = &both[1];
    start_learner(cancelled);
    start_learner(undisturbed);
    int failed = 0, suspended = 0;
    for (int64_t count = 0, needed = 1; count < needed; count++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *x = matrix((uint64_t)count + 1);
        for (int i = 0; !compiled && i < 2; i++) expect_ok(backward(&both[i], x));
        ty_scope_close(scope);
        x = matrix((uint64_t)count + 1);
        int64_t before = kernels();
        expect_ok(take_step(undisturbed, x, compiled));
        needed = kernels() - before;
        cancel_after(count);
        ty_status status = take_step(cancelled, x, compiled);
        go_on();
        failed += status != TY_OK;
        suspended += status == TY_OK;
        assert_int_equal(kernels(), stop_at);
        if (status != TY_OK) {
            expect_error(status, TY_ERROR_CANCELLED, "cancelled");
            expect_ok(take_step(cancelled, x, compiled));
        }
        expect_equal_learners(cancelled, undisturbed);
    }
    assert_true(failed > 0 && suspended > 0);
    for (int i = 0; i < 2; i++) {
        ty_function_free(both[i].step);
        ty_optimizer_free(both[i].adam);
        ty_module_free(both[i].model);
    }
}

CANCEL_TEST(a_training_step_counts_once_or_not_at_all) { expect_steps_to_be_whole(false); }
CANCEL_TEST(a_compiled_training_step_counts_once_or_not_at_all) { expect_steps_to_be_whole(true); }

static ty_status count_then_draw(ty_tensor *const *in, ty_tensor **out, void *calls) {
    ty_status status = count_then_multiply(in, out, calls);
    out[0] = ty_dropout(ty_dropout(out[0], 0.5, true), 0.5, true);
    return status;
}

CANCEL_TEST(the_generator_moves_on_though_the_draws_are_pending) {
    ty_tensor *a = matrix(1), *expected;
    expect_ok(ty_manual_seed(1));
    expect_ok(count_then_draw(&a, &expected, matrix(2)));
    ty_tensor *next = ty_rand(TY_DIMS(20), TY_F32);
    ty_function *f = ty_compile(count_then_draw, matrix(2), 1, 1, NULL);
    expect_ok(ty_manual_seed(1));
    ty_tensor *y = call_and_cancel(f, a);
    go_on();
    expect_same(ty_rand(TY_DIMS(20), TY_F32), next);
    expect_close(y, expected, 1e-5);
    ty_function_free(f);
}

static ty_status count_and_overwrite(ty_tensor *const *in, ty_tensor **out, void *calls) {
    ty_status status = count_then_multiply(in, out, calls);
    return status == TY_OK ? ty_copy_(in[0], out[0]) : status;
}

CANCEL_TEST(a_write_to_a_view_of_the_callers_memory_is_made_when_the_call_succeeds) {
    require_host_memory();
    ty_tensor *a = matrix(1), *after = ty_add(matrix(2), ty_float(1)), *expected = power(ty_matmul(after, a), a);
    for (int count = 0; count < LENGTH + 4; count++) {
        float data[2][SIDE * SIDE] = {0};
        expect_ok(ty_read(a, data[1], sizeof data[1], TY_F32));
        ty_scope scope = ty_scope_open();
        ty_tensor *both = ty_wrap_data(data, sizeof data, TY_DIMS(2, SIDE, SIDE), TY_F32, NULL, NULL, NULL);
        ty_tensor *calls = matrix(2), *view = ty_select(both, 0, 1), *y;
        ty_function *f = ty_compile(count_and_overwrite, calls, 1, 1, NULL);
        cancel_after(count);
        bool succeeded = ty_call(f, &view, 1, &y, 1) == TY_OK;
        go_on();
        expect_close(ty_from_data(data[1], sizeof data[1], TY_DIMS(SIDE, SIDE), TY_F32), succeeded ? expected : a,
                     1e-5);
        expect_same(calls, succeeded ? after : matrix(2));
        ty_function_free(f);
        ty_scope_close(scope);
    }
}
