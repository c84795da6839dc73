/* Loops that log without reading: what their pending and detached values keep alive. */
#include "support.h"

#include <pthread.h>
#include <stdlib.h>

enum { WIDTH = 320, WEIGHT_BYTES = WIDTH * WIDTH * 4, STEPS = 24, SETTLED = 10 };

static int64_t bytes_live(void) { return ty_stat(TY_STAT_BYTES_LIVE); }

typedef struct trainer {
    ty_tensor *weight, *x;
    ty_optimizer *optimizer;
} trainer;

/* What a step computed, for a logger to choose from. */
typedef struct step_values {
    ty_tensor *weight, *out, *loss;
} step_values;

typedef ty_tensor *(*logger)(step_values v, ty_tensor *previous);

static step_values train(const trainer *t) {
    step_values v = {.weight = t->weight, .out = ty_matmul(t->x, t->weight)};
    v.loss = ty_mean(ty_square(v.out), TY_ALL, false);
    expect_ok(ty_backward(v.loss));
    expect_ok(ty_optimizer_step(t->optimizer));
    return v;
}

static ty_status train_body(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)in;
    step_values v = train(user);
    out[0] = v.out;
    out[1] = v.loss;
    return TY_OK;
}

static trainer new_trainer(void) {
    trainer t = {ty_parameter(noise(TY_DIMS(WIDTH, WIDTH), TY_F32, 1)), noise(TY_DIMS(2, WIDTH), TY_F32, 2), NULL};
    t.optimizer = ty_sgd_new(NULL, NULL);
    expect_ok(ty_sgd_add_group(t.optimizer, &t.weight, 1, NULL));
    return t;
}

/* The entries of the log, and the counters at the end of each step. */
typedef struct run_record {
    ty_tensor *log[STEPS];
    int64_t live[STEPS], plans[STEPS], kernels[STEPS];
} run_record;

static void run(logger log, bool compiled, bool reads, run_record *r) {
    ty_scope outer = ty_scope_open();
    trainer t = new_trainer();
    ty_function *f = ty_compile(train_body, &t, 0, 2, NULL);
    int64_t live = bytes_live();
    for (int i = 0; i < STEPS; i++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *out[2] = {0};
        int64_t kernels = ty_stat(TY_STAT_KERNELS_RUN);
        if (compiled) expect_ok(ty_call(f, NULL, 0, out, 2));
        step_values v = compiled ? (step_values){t.weight, out[0], out[1]} : train(&t);
        r->log[i] = ty_retain(log(v, i ? r->log[i - 1] : ty_float(0)));
        if (reads) expect_ok(r->log[i]);
        ty_scope_close(scope);
        r->live[i] = bytes_live() - live;
        r->plans[i] = ty_stat(TY_STAT_PLANS_BUILT);
        r->kernels[i] = ty_stat(TY_STAT_KERNELS_RUN) - kernels;
    }
    ty_function_free(f);
    ty_optimizer_free(t.optimizer);
    ty_scope_close(outer);
}

/* A log that is read only at the end has the values of one that is read at once, in flat memory and steady work. */
static void expect_flat(logger log) {
    for (int compiled = 0; compiled < 2; compiled++) {
        run_record unread, read;
        run(log, compiled, true, &read);
        run(log, compiled, false, &unread);
        for (int i = 0; i < STEPS; i++) {
            assert_in_range(unread.live[i], 0, 5 * WEIGHT_BYTES);
            assert_in_range(read.live[i], 0, 2 * WEIGHT_BYTES);
            if (i > SETTLED) assert_int_equal(unread.plans[i], unread.plans[SETTLED]);
            if (i > SETTLED) assert_in_range(unread.kernels[i], 1, 3 * read.kernels[i]);
            expect_close(unread.log[i], read.log[i], 1e-5);
        }
        for (int i = 0; i < STEPS; i++) ty_release(unread.log[i]), ty_release(read.log[i]);
    }
}

#define LOGGER_TEST(name, expression)                                                                                  \
    static ty_tensor *log_##name(step_values v, ty_tensor *previous) {                                                 \
        (void)previous;                                                                                                \
        return (expression);                                                                                           \
    }                                                                                                                  \
    TEST(name##_stay_in_flat_memory) { expect_flat(log_##name); }

static ty_tensor *mean_of(ty_tensor *t) { return ty_mean(t, TY_ALL, false); }

static ty_tensor *largest_two(ty_tensor *t) {
    ty_tensor *out[2];
    expect_ok(ty_topk(t, 2, 1, true, out));
    return out[0];
}

static ty_tensor *first_row_without_gradients(ty_tensor *t) {
    ty_set_grad_enabled(false);
    return ty_select(t, 0, 0);
}

LOGGER_TEST(detached_losses, ty_detach(v.loss))
LOGGER_TEST(detached_predictions, ty_detach(v.out))
LOGGER_TEST(clones_of_detached_predictions, ty_clone(ty_detach(v.out)))
LOGGER_TEST(views_made_without_gradients, first_row_without_gradients(v.out))
LOGGER_TEST(accuracies, mean_of(ty_cast(ty_eq(ty_argmax(v.out, TY_DIMS(1), false, TY_I64), ty_int(3)), TY_F32)))
LOGGER_TEST(running_totals, ty_add(previous, mean_of(ty_detach(v.out))))
LOGGER_TEST(norms_of_the_weights, mean_of(ty_square(ty_detach(v.weight))))
LOGGER_TEST(detached_metrics, ty_detach(mean_of(ty_square(v.weight))))
LOGGER_TEST(results_of_topk, largest_two(ty_detach(v.out)))

TEST(a_detached_value_drops_its_history_with_the_last_handle_that_has_it) {
    int64_t live = bytes_live();
    ty_scope scope = ty_scope_open();
    ty_tensor *w = ty_parameter(counting(TY_DIMS(1000), TY_F32)), *y = ty_sum(w, TY_ALL, false);
    ty_tensor *detached = ty_detach(y);
    expect_ok(y);
    expect_ok(ty_backward(y));
    expect_ok(ty_zero_grad(&w, 1));
    detached = ty_scope_yield(scope, detached);
    assert_in_range(bytes_live() - live, 0, 256);
    expect_ok(ty_add_(detached, ty_float(1)));
    expect_values(detached, 499501);
}

TEST(a_history_that_a_later_value_needs_is_kept) {
    ty_tensor *w = ty_parameter(F32(1, 2)), *both[2];
    ty_scope scope = ty_scope_open();
    ty_tensor *y = ty_square(w);
    expect_ok(y);
    both[0] = ty_retain(ty_detach(y));
    both[1] = ty_retain(ty_sum(ty_mul(y, ty_float(3)), TY_ALL, false));
    ty_scope_close(scope);
    expect_ok(ty_backward(both[1]));
    expect_values(ty_grad(w), 6, 12);
    expect_values(both[0], 1, 4);
    for (int i = 0; i < 2; i++) ty_release(both[i]);
}

enum { BATCH = 1 << 17, BATCHES = 40 };

static int64_t batches_alive;

static void free_batch(void *data) {
    batches_alive--;
    free(data);
}

static ty_tensor *new_batch(float value, bool wrapped) {
    float *data = malloc(BATCH * sizeof(float));
    assert_non_null(data);
    for (int i = 0; i < BATCH; i++) data[i] = value;
    batches_alive++;
    if (wrapped) return ty_wrap_data(data, BATCH * sizeof(float), TY_DIMS(BATCH), TY_F32, free_batch, data, NULL);
    ty_tensor *copy = ty_from_data(data, BATCH * sizeof(float), TY_DIMS(BATCH), TY_F32);
    free_batch(data);
    return copy;
}

TEST(predictions_let_their_batches_go_in_a_loop_that_evaluates_nothing) {
    for (int wrapped = 0; wrapped < 2; wrapped++) {
        if (wrapped) require_host_memory();
        ty_tensor *predictions[BATCHES];
        int64_t live = bytes_live();
        for (int i = 0; i < BATCHES; i++) {
            ty_scope scope = ty_scope_open();
            predictions[i] = ty_scope_yield(scope, ty_amax(ty_neg(new_batch((float)i, wrapped)), TY_ALL, false));
            assert_in_range(bytes_live() - live + batches_alive * BATCH * 4, 0, 4 * BATCH * 4);
        }
        for (int i = 0; i < BATCHES; i++) expect_values(predictions[i], -i);
    }
}

TEST(results_that_pin_nothing_but_their_nodes_are_evaluated_too) {
    enum { RESULTS = 2000, OPS = 40 };
    ty_tensor *x = counting(TY_DIMS(20), TY_F32), *first = NULL;
    for (int i = 0; i < RESULTS; i++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *y = x;
        for (int k = 0; k < OPS; k++) y = ty_neg(y);
        y = ty_scope_yield(scope, ty_sum(y, TY_ALL, false));
        if (i == 0) first = y;
    }
    expect_kernels(first, 0);
    expect_values(first, 190);
}

TEST(results_that_outweigh_what_they_pin_stay_pending) {
    int64_t kernels = ty_stat(TY_STAT_KERNELS_RUN);
    for (int i = 0; i < 10; i++) {
        ty_scope scope = ty_scope_open();
        expect_ok(ty_check(ty_scope_yield(scope, ty_cast(new_batch(1, false), TY_F64))));
    }
    assert_int_equal(ty_stat(TY_STAT_KERNELS_RUN), kernels);
}

TEST(a_bad_index_is_reported_by_its_own_result_after_a_sweep) {
    ty_tensor *bad = NULL, *good = NULL, *far = ty_add(counting(TY_DIMS(20), TY_I64), ty_int(BATCH));
    for (int i = 0; i < 6; i++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *batch = new_batch(2, false);
        if (i == 0) bad = ty_retain(ty_index_select(batch, 0, far));
        ty_tensor *largest = ty_scope_yield(scope, ty_amax(batch, TY_ALL, false));
        if (i == 0) good = largest;
    }
    expect_kernels(good, 0);
    expect_error(bad, TY_ERROR_INDEX, "index_select");
    ty_release(bad);
}

static void *read_often(void *detached) {
    bool right = true;
    for (int i = 0; i < 20; i++) {
        ty_scope scope = ty_scope_open();
        double value = 0;
        right &= ty_item(ty_sum(detached, TY_ALL, false), &value) == TY_OK && value == 380;
        ty_scope_close(scope);
    }
    return right ? detached : NULL;
}

TEST(another_thread_may_read_a_detached_value_while_its_history_goes) {
    ty_tensor *w = ty_parameter(counting(TY_DIMS(20), TY_F32));
    for (int round = 0; round < 30; round++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *detached = ty_retain(ty_detach(ty_add(w, w)));
        pthread_t reader;
        void *result = NULL;
        assert_int_equal(pthread_create(&reader, NULL, read_often, detached), 0);
        ty_scope_close(scope);
        pthread_join(reader, &result);
        assert_non_null(result);
        ty_release(detached);
    }
}
