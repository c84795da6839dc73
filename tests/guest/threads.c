/* Threads of the program, and workers of the library. `.ci/run threads` runs this under ThreadSanitizer. */
#include "guest.h"

#include <pthread.h>
#include <string.h>

enum { THREADS = 8, ROUNDS = 6, WIDTH = 48, CLASSES = 5 };

static struct {
    ty_module *model;
    ty_function *function;
    ty_tensor *tensor;
    pthread_barrier_t start;
    bool (*work)(int thread, int round);
} shared;

static int forget_shared(void **state) {
    ty_function_free(shared.function);
    ty_module_free(shared.model);
    memset(&shared, 0, sizeof shared);
    return support_teardown(state);
}

#define THREADS_TEST(name) TEST_WITH(name, support_setup, forget_shared)

static void *work_in_rounds(void *number) {
    bool right = true;
    pthread_barrier_wait(&shared.start);
    for (int round = 0; round < ROUNDS; round++) {
        ty_scope scope = ty_scope_open();
        right &= shared.work(*(int *)number, round);
        ty_scope_close(scope);
    }
    return right ? number : NULL;
}

static void expect_on_all_threads(bool (*work)(int thread, int round)) {
    pthread_t threads[THREADS];
    int numbers[THREADS], right = 0;
    shared.work = work;
    pthread_barrier_init(&shared.start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        assert_int_equal(pthread_create(&threads[i], NULL, work_in_rounds, &numbers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        right += result != NULL;
    }
    pthread_barrier_destroy(&shared.start);
    assert_int_equal(right, THREADS);
}

/* Its weights are still pending, so the first threads to use it race to evaluate them. */
static ty_module *new_model(void) {
    ty_module *m = ty_manual_seed(1) == TY_OK ? ty_sequential_new() : NULL;
    bool made = ty_module_adopt(m, NULL, ty_linear_new(WIDTH, WIDTH, true)) &&
                ty_module_adopt(m, NULL, ty_layer_norm_new(TY_DIMS(WIDTH), NULL)) &&
                ty_module_adopt(m, NULL, ty_dropout_new(0.25)) &&
                ty_module_adopt(m, NULL, ty_linear_new(WIDTH, CLASSES, true));
    if (made) return m;
    ty_module_free(m);
    return NULL;
}

static ty_tensor *batch_for(int thread, int round) {
    int64_t rows = 20 + (thread + round) % 3;
    ty_tensor *x = ty_sin(ty_arange(thread, (double)(thread + rows * WIDTH), 1, TY_F32));
    return ty_reshape(x, TY_DIMS(rows, WIDTH));
}

/* What each thread found in each round. The main thread does the work again, and must find the same. */
static double totals[THREADS][ROUNDS];

static bool note_total(int thread, int round, ty_tensor *y) {
    return succeeded(ty_item(ty_sum(ty_square(y), TY_ALL, false), &totals[thread][round]));
}

static void expect_the_same_alone(bool (*work)(int thread, int round)) {
    expect_on_all_threads(work);
    for (int i = 0; i < THREADS * ROUNDS; i++) {
        double together = totals[i / ROUNDS][i % ROUNDS];
        assert_true(work(i / ROUNDS, i % ROUNDS));
        assert_true(together > 0);
        expect_near(F64(together), 1e-6, totals[i / ROUNDS][i % ROUNDS]);
    }
}

static bool infer(int thread, int round) {
    ty_set_grad_enabled(thread % 2);
    return succeeded(ty_manual_seed((uint64_t)thread)) &&
           note_total(thread, round, ty_forward(shared.model, batch_for(thread, round)));
}

THREADS_TEST(eight_threads_share_a_model) {
    shared.model = new_model();
    expect_the_same_alone(infer);
}

static bool differentiate(int thread, int round) {
    ty_tensor *weight = ty_module_tensor(shared.model, "0.weight"), *gradient;
    ty_tensor *loss = ty_sum(ty_forward(shared.model, batch_for(thread, round)), TY_ALL, false);
    return succeeded(ty_gradients(ty_add(loss, shared.tensor), &weight, 1, &gradient)) &&
           note_total(thread, round, gradient);
}

THREADS_TEST(eight_threads_take_gradients_of_a_shared_model_and_a_shared_graph) {
    shared.model = new_model();
    expect_ok(ty_module_train(shared.model, false));
    shared.tensor = ty_mean(ty_forward(shared.model, batch_for(0, 0)), TY_ALL, false);
    expect_the_same_alone(differentiate);
}

static ty_status forward(ty_tensor *const *in, ty_tensor **out, void *model) {
    out[0] = ty_forward(model, in[0]);
    return TY_OK;
}

static bool call_function(int thread, int round) {
    ty_tensor *x = batch_for(thread, round), *y;
    if (thread == 0 && round == 3) ty_function_reset(shared.function);
    return succeeded(ty_manual_seed((uint64_t)thread)) && succeeded(ty_call(shared.function, &x, 1, &y, 1)) &&
           note_total(thread, round, y);
}

THREADS_TEST(eight_threads_share_a_function_from_before_its_first_trace) {
    shared.model = new_model();
    shared.function = ty_compile(forward, shared.model, 1, 1, NULL);
    expect_ok(ty_module_train(shared.model, false));
    expect_ok(ty_function_dynamic(shared.function, 0, 0, "rows", 32));
    expect_the_same_alone(call_function);
}

THREADS_TEST(each_thread_draws_its_own_numbers_in_a_function_that_keeps_few_traces) {
    ty_compile_options options = ty_compile_defaults();
    options.max_traces = 2;
    shared.model = new_model();
    shared.function = ty_compile(forward, shared.model, 1, 1, &options);
    expect_the_same_alone(call_function);
}

static bool train_alone(int thread, int round) {
    ty_module *model = new_model();
    ty_optimizer *adam = ty_adam_new(model, NULL);
    ty_tensor *x = ty_add(batch_for(thread, 0), shared.tensor);
    bool ok = succeeded(ty_backward(ty_mean(ty_square(ty_forward(model, x)), TY_ALL, false))) &&
              succeeded(ty_optimizer_step(adam)) && note_total(thread, round, ty_forward(model, x));
    ty_optimizer_free(adam);
    ty_module_free(model);
    return ok;
}

THREADS_TEST(eight_threads_train_models_of_their_own_on_shared_data) {
    shared.tensor = ty_cumsum(ty_rand(TY_DIMS(WIDTH), TY_F32), 0);
    expect_the_same_alone(train_alone);
}

static ty_tensor *stale;

/* The tiny sum skips the compiler, and so reads the memory that the other threads want to overwrite. */
static bool read_old_or_new(int thread, int round) {
    (void)round;
    double value = 0;
    ty_tensor *read = thread % 2 ? ty_add(ty_select(stale, 0, 0), ty_float(1)) : ty_amax(shared.tensor, TY_ALL, false);
    return succeeded(ty_item(read, &value)) && value == (thread % 2 ? 2 : 5);
}

THREADS_TEST(a_pending_write_is_evaluated_while_others_read_the_old_value) {
    for (int i = 0; i < 20; i++) {
        shared.tensor = ty_ones(TY_DIMS(100000), TY_F32);
        expect_ok(shared.tensor);
        bool eager = ty_set_eager(false);
        stale = ty_abs(ty_narrow(shared.tensor, 0, 0, 4));
        ty_set_eager(eager);
        expect_ok(ty_fill_(ty_narrow(shared.tensor, 0, 0, 10000), ty_float(5)));
        expect_on_all_threads(read_old_or_new);
    }
}

static bool compute_a_new_form(int thread, int round) {
    (void)thread;
    return computes_rightly(500 + round);
}

THREADS_TEST(threads_that_need_one_kernel_compile_it_once) {
    expect_ok(ty_set_cache_dir(""));
    assert_true(computes_rightly(498));
    int64_t before = ty_stat(TY_STAT_KERNELS_COMPILED);
    assert_true(computes_rightly(499));
    int64_t each = ty_stat(TY_STAT_KERNELS_COMPILED) - before;
    expect_on_all_threads(compute_a_new_form);
    expect_ok(ty_set_cache_dir(NULL));
    assert_true(each > 0);
    assert_int_equal(ty_stat(TY_STAT_KERNELS_COMPILED) - before, (1 + ROUNDS) * each);
}

static bool fail_in_a_way_of_its_own(int thread, int round) {
    (void)round;
    const char digits[] = {'9', (char)('0' + thread), '\0'};
    ty_tensor *held = ty_retain(shared.tensor), *x = ty_reshape(held, TY_DIMS(90 + thread));
    ty_release(held);
    return ty_is_grad_enabled() && ty_set_grad_enabled(false) && ty_check(x) == TY_ERROR_SHAPE &&
           strstr(ty_last_error(), digits);
}

THREADS_TEST(errors_and_the_grad_mode_belong_to_a_thread) {
    shared.tensor = F32(1, 2);
    expect_on_all_threads(fail_in_a_way_of_its_own);
    assert_true(ty_is_grad_enabled());
}

/* All the weights after two steps through convolution, pooling, normalisation, attention and a lookup. */
static ty_tensor *trained_on(int workers) {
    expect_ok(ty_set_threads(workers));
    expect_ok(ty_manual_seed(3));
    ty_module *m = ty_module_new(), *conv = ty_module_adopt(m, "conv", ty_conv2d_new(3, 16, TY_DIMS(3), true, NULL));
    ty_module *norm = ty_module_adopt(m, "norm", ty_batch_norm_new(16, NULL));
    ty_module *places = ty_module_adopt(m, "places", ty_embedding_new(10, 16, NULL));
    ty_module *head = ty_module_adopt(m, "head", ty_linear_new(16, CLASSES, true));
    ty_optimizer *adam = ty_adam_new(m, NULL);
    for (int step = 0; step < 2; step++) {
        ty_tensor *x = ty_forward(norm, ty_forward(conv, ty_randn(TY_DIMS(9, 3, 26, 26), TY_F32)));
        x = ty_transpose(ty_flatten(ty_max_pool2d(ty_relu(x), TY_DIMS(2), NULL), 2, 3), 1, 2);
        x = ty_add(x, ty_forward(places, ty_randint(0, 10, TY_DIMS(9, 144), TY_I64, NULL)));
        x = ty_flatten(ty_forward(head, ty_scaled_dot_product_attention(x, x, x, NULL)), 0, 1);
        expect_ok(ty_backward(ty_cross_entropy(x, ty_randint(0, CLASSES, TY_DIMS(1296), TY_I64, NULL), NULL)));
        expect_ok(ty_module_clip_grad_norm_(m, 0.1, 2, NULL));
        expect_ok(ty_optimizer_step(adam));
    }
    ty_tensor *weights[7];
    size_t count;
    expect_ok(ty_module_parameters(m, weights, LENGTH_OF(weights), &count));
    for (size_t i = 0; i < LENGTH_OF(weights); i++) weights[i] = ty_flatten(weights[i], 0, -1);
    ty_optimizer_free(adam);
    ty_module_free(m);
    return ty_cat(weights, count, 0);
}

TEST(training_gives_the_same_bits_on_1_2_and_7_workers) {
    ty_tensor *alone = trained_on(1);
    expect_same(trained_on(2), alone);
    expect_same(trained_on(7), alone);
}
