/* Graphs that are deep, wide or endless. A pass that recursed would overflow the small stack that these run on, and one
 * that was not linear in the graph would never finish. */
#include "support.h"

#include <pthread.h>

/* AddressSanitizer's guards make frames several times as large. */
#ifdef __SANITIZE_ADDRESS__
#define STACK_BYTES ((size_t)1 << 20)
#else
#define STACK_BYTES ((size_t)256 << 10)
#endif

typedef struct job {
    ty_tensor *(*build)(ty_tensor *x, int64_t size);
    int64_t size;
    ty_status status;
    double value, gradient;
} job;

/* The mean of the result, and the mean gradient of its sum, for an x of ones. */
static void *run_job(void *argument) {
    job *j = argument;
    ty_scope scope = ty_scope_open();
    ty_tensor *x = ty_parameter(ty_ones(TY_DIMS(20), TY_F64)), *y = j->build(x, j->size);
    j->status = ty_backward(ty_sum(y, TY_ALL, false));
    if (j->status == TY_OK) j->status = ty_item(ty_mean(y, TY_ALL, false), &j->value);
    if (j->status == TY_OK) j->status = ty_item(ty_mean(ty_grad(x), TY_ALL, false), &j->gradient);
    if (j->status != TY_OK) print_error("%s\n", ty_last_error());
    ty_scope_close(scope);
    return NULL;
}

static void expect_on_small_stack(job j, double value, double gradient) {
    int64_t live = ty_stat(TY_STAT_BYTES_LIVE);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    assert_int_equal(pthread_create(&thread, &attributes, run_job, &j), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    assert_int_equal(j.status, TY_OK);
    assert_int_equal(ty_stat(TY_STAT_BYTES_LIVE), live);
    expect_near(F64(j.value, j.gradient), 1e-12, value, gradient);
}

static ty_tensor *chain(ty_tensor *x, int64_t ops) {
    ty_tensor *y = x;
    for (int64_t i = 0; i < ops; i += 3) y = ty_neg(ty_sub(ty_neg(y), x));
    return y;
}

TEST(a_long_chain_is_built_differentiated_run_and_freed) {
    int64_t ops = environment_number("TEST_CHAIN", 30000);
    double links = (double)ops / 3;
    expect_on_small_stack((job){.build = chain, .size = ops}, links + 1, links + 1);
}

static ty_tensor *diamonds(ty_tensor *x, int64_t count) {
    for (int64_t i = 0; i < count; i++) x = ty_add(ty_abs(x), ty_relu(x));
    return x;
}

TEST(sixty_diamonds) { expect_on_small_stack((job){.build = diamonds, .size = 60}, 0x1p60, 0x1p60); }

/* Each side reads its source at other positions, so that inlining both would double the work at each level. */
static ty_tensor *shifted_diamonds(ty_tensor *x, int64_t count) {
    for (int64_t i = 0; i < count; i++) x = ty_add(ty_flip(x, TY_ALL), ty_roll(x, TY_DIMS(1), TY_DIMS(0)));
    return x;
}

TEST(sixty_diamonds_of_movement) {
    expect_on_small_stack((job){.build = shifted_diamonds, .size = 60}, 0x1p60, 0x1p60);
}

#define PARTS 5000

static ty_tensor *long_cat(ty_tensor *x, int64_t count) {
    static ty_tensor *parts[PARTS];
    for (int64_t i = 0; i < count; i++) parts[i] = ty_mul(x, ty_int(i));
    return ty_cat(parts, (size_t)count, 0);
}

TEST(a_cat_of_thousands) {
    expect_on_small_stack((job){.build = long_cat, .size = PARTS}, (PARTS - 1) / 2.0, PARTS * (PARTS - 1) / 2.0);
}

static ty_tensor *many_views(ty_tensor *x, int64_t count) {
    for (int64_t i = 0; i < count; i++) x = ty_reshape(ty_transpose(ty_reshape(x, TY_DIMS(4, 5)), 0, 1), TY_DIMS(20));
    return x;
}

TEST(a_long_chain_of_reshapes) { expect_on_small_stack((job){.build = many_views, .size = 2000}, 1, 1); }

TEST(a_loop_that_never_reads_holds_bounded_memory) {
    const int64_t turns = 2000, elements = 1 << 18;
    ty_tensor *total = NULL, *ones = ty_gt(counting(TY_DIMS(elements), TY_F32), ty_float(-1));
    const void *batch = check_read(HERE, ones, TY_F32);
    ty_keep(&total, ty_zeros(TY_DIMS(elements), TY_F32));
    ty_reset_peak();
    for (int64_t i = 0; i < turns; i++) {
        ty_scope scope = ty_scope_open();
        ty_keep(&total, ty_add(total, ty_from_data(batch, elements * sizeof(float), TY_DIMS(elements), TY_F32)));
        ty_scope_close(scope);
    }
    expect_values(ty_amin(total, TY_ALL, false), (double)turns);
    assert_in_range(ty_stat(TY_STAT_BYTES_PEAK), 0, turns * elements * sizeof(float) / 3);
    ty_release(total);
}

TEST(a_loop_of_ops_with_several_results_is_bounded_too) {
    ty_tensor *sorted[2] = {ty_neg(counting(TY_DIMS(20), TY_F32))};
    expect_ok(sorted[0]);
    int64_t before = ty_stat(TY_STAT_KERNELS_RUN);
    for (int i = 0; i < 4100 && ty_stat(TY_STAT_KERNELS_RUN) == before; i++)
        expect_ok(ty_sort(sorted[0], 0, false, sorted));
    assert_true(ty_stat(TY_STAT_KERNELS_RUN) > before);
    expect_values(ty_slice(sorted[0], 0, 0, 2, 1), -19, -18);
}

TEST(ever_changing_sizes_compile_few_kernels_and_keep_no_memory) {
    int64_t compiled = ty_stat(TY_STAT_KERNELS_COMPILED), live = ty_stat(TY_STAT_BYTES_LIVE);
    for (int64_t n = 300; n < 1000; n++) {
        ty_scope scope = ty_scope_open();
        expect_values(ty_sum(ty_abs(counting(TY_DIMS(n), TY_F32)), TY_ALL, false), (double)(n * (n - 1)) / 2);
        ty_scope_close(scope);
    }
    assert_in_range(ty_stat(TY_STAT_KERNELS_COMPILED) - compiled, 1, 12);
    assert_int_equal(ty_stat(TY_STAT_BYTES_LIVE), live);
}
