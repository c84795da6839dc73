/* Generators, distributions and initialisers. Statistical bounds are about five standard errors, and the seeds are
 * fixed. */
#include "support.h"

#include <pthread.h>

enum { MANY = 40000 };

static double mean_of(ty_tensor *x) { return item_of(ty_mean(ty_cast(x, TY_F64), TY_ALL, false)); }
static double std_of(ty_tensor *x) { return item_of(ty_std(ty_cast(x, TY_F64), TY_ALL, 0, false)); }
static double least_of(ty_tensor *x) { return item_of(ty_amin(x, TY_ALL, false)); }
static double most_of(ty_tensor *x) { return item_of(ty_amax(x, TY_ALL, false)); }
static bool differ(ty_tensor *a, ty_tensor *b) { return item_of(ty_any(ty_ne(a, b), TY_ALL, false)) != 0; }

#define expect_about(value, expected, margin) assert_float_equal((value), (expected), (margin))

TEST(seed_0_gives_the_published_splitmix64_sequence) {
    expect_ok(ty_manual_seed(0));
    expect_values(ty_rand(TY_DIMS(3), TY_F64), (double)(0xe220a8397b1dcdafU >> 11) * 0x1p-53,
                  (double)(0x6e789e6aa1b965f4U >> 11) * 0x1p-53, (double)(0x06c45d188009454fU >> 11) * 0x1p-53);
}

TEST(a_seed_repeats_and_draws_go_on_from_each_other) {
    expect_ok(ty_manual_seed(7));
    ty_tensor *whole = ty_rand(TY_DIMS(40), TY_F32);
    expect_ok(ty_manual_seed(7));
    ty_tensor *first = ty_rand(TY_DIMS(20), TY_F32);
    ty_tensor *second = ty_rand(TY_DIMS(20), TY_F32);
    expect_same(ty_cat((ty_tensor *[]){first, second}, 2, 0), whole);
    expect_ok(ty_manual_seed(8));
    assert_true(differ(ty_rand(TY_DIMS(40), TY_F32), whole));
}

TEST(every_backend_draws_the_same_bits) {
    ty_backend backend;
    expect_ok(ty_get_backend(&backend));
    for (ty_dtype dtype = TY_F16; dtype <= TY_F64; dtype++) {
        ty_tensor *draws[2];
        for (int i = 0; i < 2; i++) {
            expect_ok(ty_set_backend(i ? backend : TY_BACKEND_CPU));
            expect_ok(ty_manual_seed(3));
            ty_tensor *normal = ty_normal(1, 3, TY_DIMS(1000), dtype, NULL);
            draws[i] = ty_stack((ty_tensor *[]){normal, ty_uniform(-2, 5, TY_DIMS(1000), dtype, NULL)}, 2, 0);
        }
        expect_same(draws[1], draws[0]);
    }
}

TEST(a_generator_is_apart_from_the_default_and_its_state_can_be_put_back) {
    ty_generator *g = ty_generator_new(5);
    expect_ok(ty_manual_seed(5));
    ty_tensor *own = ty_normal(0, 1, TY_DIMS(30), TY_F32, g);
    expect_same(ty_randn(TY_DIMS(30), TY_F32), own);
    ty_tensor *counter = ty_module_tensor(ty_generator_state(g), "counter");
    expect_values(counter, 30);
    expect_ok(ty_copy_(counter, ty_int(0)));
    expect_same(ty_normal(0, 1, TY_DIMS(30), TY_F32, g), own);
    ty_generator_free(g);
}

static void *draw_first_number(void *value) {
    ty_scope scope = ty_scope_open();
    ty_status status = ty_item(ty_rand(TY_SCALAR, TY_F64), value);
    ty_scope_close(scope);
    return status == TY_OK ? value : NULL;
}

TEST(each_thread_has_a_default_generator_of_its_own) {
    expect_ok(ty_manual_seed(99));
    pthread_t thread;
    double value = 0;
    void *result = NULL;
    assert_int_equal(pthread_create(&thread, NULL, draw_first_number, &value), 0);
    assert_int_equal(pthread_join(thread, &result), 0);
    assert_non_null(result);
    expect_values(ty_module_tensor(ty_generator_state(NULL), "counter"), 0);
    expect_ok(ty_manual_seed(0));
    expect_values(ty_rand(TY_SCALAR, TY_F64), value);
}

TEST(uniform_fills_its_range_but_for_the_end) {
    expect_ok(ty_manual_seed(1));
    ty_tensor *x = ty_uniform(-1, 3, TY_DIMS(MANY), TY_F32, NULL);
    expect_about(mean_of(x), 1, 0.03);
    expect_about(std_of(x), 4 / sqrt(12), 0.015);
    ty_tensor *narrow = ty_rand(TY_DIMS(MANY), TY_BF16);
    assert_true(least_of(narrow) >= 0 && most_of(narrow) < 1);
    expect_values(ty_uniform(2, 2, TY_DIMS(2), TY_F32, NULL), 2, 2);
}

TEST(normal_has_the_right_moments_and_tails) {
    expect_ok(ty_manual_seed(2));
    for (ty_dtype dtype = TY_F32; dtype <= TY_F64; dtype++) {
        ty_tensor *x = ty_randn(TY_DIMS(MANY), dtype);
        expect_about(mean_of(x), 0, 0.025);
        expect_about(std_of(x), 1, 0.018);
        expect_about(mean_of(ty_square(ty_square(x))), 3, 0.25);
        expect_about(mean_of(ty_gt(x, ty_float(2))), 0.02275, 0.004);
        expect_about(mean_of(ty_mul(ty_narrow(x, 0, 0, MANY - 1), ty_narrow(x, 0, 1, MANY - 1))), 0, 0.025);
    }
}

TEST(normal_is_box_muller_of_the_uniform_draws) {
    expect_ok(ty_manual_seed(4));
    ty_tensor *radius = ty_sqrt(ty_mul(ty_log(ty_rand(TY_DIMS(500), TY_F64)), ty_float(-2)));
    ty_tensor *angle = ty_mul(ty_sub(ty_rand(TY_DIMS(500), TY_F64), ty_float(0.5)), ty_float(M_PI));
    expect_ok(ty_manual_seed(4));
    expect_close(ty_randn(TY_DIMS(500), TY_F64), ty_mul(radius, ty_sin(angle)), 1e-12);
}

TEST(like_forms_and_writes_follow_their_tensor) {
    ty_tensor *x = ty_zeros(TY_DIMS(2, 3), TY_F16);
    expect_shape(ty_randn_like(x), TY_DIMS(2, 3));
    expect_dtype(ty_rand_like(x), TY_F16);
    expect_values(ty_randint_like(x, 4, 5, NULL), 4, 4, 4, 4, 4, 4);
    expect_ok(ty_uniform_(ty_select(x, 1, 1), 7, 7, NULL));
    expect_ok(ty_normal_(ty_select(x, 1, 2), 9, 0, NULL));
    expect_values(x, 0, 7, 9, 0, 7, 9);
}

TEST(randint_covers_its_range_evenly) {
    expect_ok(ty_manual_seed(5));
    ty_tensor *x = ty_randint(-2, 3, TY_DIMS(MANY), TY_I8, NULL);
    expect_near(ty_mean(ty_cast(ty_one_hot(ty_add(ty_cast(x, TY_I64), ty_int(2)), 5), TY_F32), TY_DIMS(0), false), 0.01,
                0.2, 0.2, 0.2, 0.2, 0.2);
    ty_tensor *widest = ty_randint(INT64_MIN, INT64_MAX, TY_DIMS(1000), TY_I64, NULL);
    assert_true(least_of(widest) < -9e18 && most_of(widest) > 9e18);
}

TEST(randperm_is_a_shuffle) {
    ty_tensor *order = ty_randperm(500, TY_I32, NULL), *sorted[2];
    expect_ok(ty_sort(order, 0, false, sorted));
    expect_same(sorted[0], counting(TY_DIMS(500), TY_I32));
    assert_true(differ(order, sorted[0]));
    expect_shape(ty_randperm(0, TY_I64, NULL), TY_DIMS(0));
}

TEST(bernoulli_follows_each_probability) {
    expect_ok(ty_manual_seed(6));
    ty_tensor *draws = ty_bernoulli(ty_expand(F32(0, 0.3, 1), TY_DIMS(MANY, 3)), NULL);
    const double *means = values_of(ty_mean(draws, TY_DIMS(0), false));
    assert_true(means[0] == 0 && means[2] == 1);
    expect_about(means[1], 0.3, 0.012);
}

static ty_tensor *shares_of(ty_tensor *choices, int64_t classes) {
    return ty_mean(ty_cast(ty_one_hot(ty_flatten(choices, 0, -1), classes), TY_F32), TY_DIMS(0), false);
}

TEST(multinomial_follows_the_weights) {
    expect_ok(ty_manual_seed(7));
    ty_tensor *weights = F32(0, 1, 0, 3, 4, 0), *rows = ty_expand(weights, TY_DIMS(MANY, 6));
    ty_tensor *ways[] = {ty_multinomial(weights, MANY, true, NULL), ty_multinomial(rows, 1, false, NULL),
                         ty_select(ty_multinomial(rows, 2, false, NULL), 1, 0)};
    for (size_t i = 0; i < LENGTH_OF(ways); i++) {
        ty_tensor *shares = shares_of(ways[i], 6);
        expect_near(shares, 0.013, 0, 0.125, 0, 0.375, 0.5, 0);
        expect_values(ty_index_select(shares, 0, I64(0, 2, 5)), 0, 0, 0);
    }
    ty_tensor *sorted[2];
    expect_ok(ty_sort(ty_multinomial(weights, 3, false, NULL), 0, false, sorted));
    expect_values(sorted[0], 1, 3, 4);
}

TEST(bad_draws_name_their_cause_and_leave_the_generator_alone) {
    expect_ok(ty_manual_seed(0));
    expect_error(ty_rand(TY_DIMS(2), TY_I32), TY_ERROR_DTYPE, "rand", "i32");
    expect_error(ty_randn(TY_DIMS(-2), TY_F32), TY_ERROR_SHAPE, "randn", "-2");
    expect_error(ty_uniform(2, 1, TY_DIMS(2), TY_F32, NULL), TY_ERROR_ARGUMENT, "uniform", "2 to 1");
    expect_error(ty_uniform(0, 1e6, TY_DIMS(2), TY_F16, NULL), TY_ERROR_ARGUMENT, "f16");
    expect_error(ty_normal(0, -1, TY_DIMS(2), TY_F32, NULL), TY_ERROR_ARGUMENT, "std", "-1");
    expect_error(ty_randint(3, 3, TY_DIMS(2), TY_I64, NULL), TY_ERROR_ARGUMENT, "randint", "3");
    expect_error(ty_randint(0, 257, TY_DIMS(2), TY_U8, NULL), TY_ERROR_DTYPE, "u8", "256");
    expect_error(ty_randperm(5000, TY_F16, NULL), TY_ERROR_DTYPE, "randperm", "f16");
    expect_error(ty_multinomial(F32(1, 2), 3, false, NULL), TY_ERROR_INDEX, "multinomial", "3", "2");
    expect_error(ty_uniform_(ty_parameter(F32(1)), 0, 1, NULL), TY_ERROR_GRADIENT, "uniform_");
    expect_error(ty_rand_like(NULL), TY_ERROR_ARGUMENT, "rand_like");
    expect_values(ty_module_tensor(ty_generator_state(NULL), "counter"), 0);
}

TEST(bad_probabilities_are_errors) {
    expect_error(ty_bernoulli(F32(0.5, 1.5), NULL), TY_ERROR_ARGUMENT, "bernoulli", "between 0 and 1");
    expect_error(ty_multinomial(F32(0, 0), 1, false, NULL), TY_ERROR_ARGUMENT, "multinomial", "all 0");
    expect_error(ty_multinomial(F32(1, NAN), 1, false, NULL), TY_ERROR_ARGUMENT, "multinomial", "finite");
    expect_error(ty_multinomial(F32(2, -1), 4, true, NULL), TY_ERROR_ARGUMENT, "multinomial", "negative");
}

TEST(a_draw_is_blamed_for_the_gradient_that_it_cuts) {
    ty_tensor *p = ty_parameter(F32(0.5, 0.5));
    expect_error(ty_backward(ty_sum(ty_bernoulli(p, NULL), TY_ALL, false)), TY_ERROR_GRADIENT, "bernoulli");
}

static ty_status drop_half(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    out[0] = ty_dropout(in[0], 0.5, true);
    return TY_OK;
}

TEST(a_compiled_function_draws_what_plain_calls_would) {
    ty_function *f = ty_compile(drop_half, NULL, 1, 1, NULL);
    expect_ok(ty_function_dynamic(f, 0, 0, "length", 1000));
    ty_tensor *replayed[4];
    expect_ok(ty_manual_seed(11));
    for (int i = 0; i < 4; i++) {
        ty_tensor *x = counting(TY_DIMS(100 + i), TY_F32);
        expect_ok(ty_call(f, &x, 1, &replayed[i], 1));
    }
    expect_ok(ty_manual_seed(11));
    for (int i = 0; i < 4; i++) expect_same(replayed[i], ty_dropout(counting(TY_DIMS(100 + i), TY_F32), 0.5, true));
    ty_function_free(f);
}

TEST(dropout_scales_survivors_and_their_gradients) {
    ty_tensor *x = ty_parameter(ty_ones(TY_DIMS(MANY), TY_F32)), *y = ty_dropout(x, 0.75, true);
    expect_about(mean_of(ty_eq(y, ty_float(4))), 0.25, 0.011);
    expect_about(mean_of(ty_eq(y, ty_float(0))), 0.75, 0.011);
    expect_ok(ty_backward(ty_sum(y, TY_ALL, false)));
    expect_same(ty_grad(x), y);
    expect_values(ty_dropout(F32(1, INFINITY), 1, true), 0, 0);
    expect_values(ty_dropout(F32(1, 2), 0.9, false), 1, 2);
    expect_error(ty_dropout(x, 1.5, false), TY_ERROR_ARGUMENT, "dropout", "1.5");
}

TEST(initialisers_scale_to_the_fans_of_a_parameter) {
    expect_ok(ty_manual_seed(8));
    ty_tensor *w = ty_parameter(ty_zeros(TY_DIMS(200, 50, 4), TY_F32));
    expect_ok(ty_init_xavier_uniform_(w, 2, NULL));
    expect_about(most_of(w), 2 * sqrt(6.0 / 1000), 1e-4);
    expect_ok(ty_init_xavier_normal_(w, 1, NULL));
    expect_about(std_of(w), sqrt(2.0 / 1000), 1e-3);
    expect_ok(ty_init_kaiming_uniform_(w, sqrt(5), TY_FAN_IN, TY_NONLINEARITY_LEAKY_RELU, NULL));
    expect_about(most_of(w), 1 / sqrt(200), 1e-4);
    expect_ok(ty_init_kaiming_normal_(w, 0, TY_FAN_OUT, TY_NONLINEARITY_RELU, NULL));
    expect_about(std_of(w), sqrt(2.0 / 800), 1e-3);
    expect_ok(ty_init_constant_(w, 3));
    expect_about(mean_of(w), 3, 0);
    assert_true(ty_is_leaf(w) && ty_requires_grad(w));
    expect_error(ty_init_xavier_normal_(F32(1, 2), 1, NULL), TY_ERROR_SHAPE, "init_xavier_normal_", "(2)");
}

TEST(a_truncated_normal_stays_in_range) {
    expect_ok(ty_manual_seed(9));
    ty_tensor *x = ty_zeros(TY_DIMS(MANY), TY_F32);
    expect_ok(ty_init_trunc_normal_(x, 1, 2, 1, 5, NULL));
    assert_true(least_of(x) >= 1 && most_of(x) <= 5);
    expect_about(mean_of(x), 1 + 2 * 0.722790, 0.025);
    expect_ok(ty_init_trunc_normal_(x, 0, 0.02, -2, 2, NULL));
    expect_about(std_of(x), 0.02, 4e-4);
}

TEST(orthogonal_rows_or_columns) {
    ty_tensor *wide = ty_zeros(TY_DIMS(2, 5), TY_F32), *tall = ty_zeros(TY_DIMS(5, 2), TY_F32);
    expect_ok(ty_init_orthogonal_(wide, 3, NULL));
    expect_ok(ty_init_orthogonal_(tall, 1, NULL));
    expect_near(ty_matmul(wide, ty_transpose(wide, 0, 1)), 1e-5, 9, 0, 0, 9);
    expect_near(ty_matmul(ty_transpose(tall, 0, 1), tall), 1e-5, 1, 0, 0, 1);
}
