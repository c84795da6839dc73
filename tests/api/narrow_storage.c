/* What is narrow or packed stays so in memory: no widening and no unpacking is stored. */
#include "scratch.h"
#include "support.h"
#include "transformer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The schedule of a compiled body, as TARRY_DEBUG prints it. */
static const char *schedule_of(ty_body body, void *user, ty_tensor *x) {
    const char *path = scratch_text("schedule", "");
    ty_function *f = ty_compile(body, user, 1, 1, NULL);
    int own = dup(STDERR_FILENO), file = open(path, O_WRONLY);
    expect_ok(ty_set_debug("schedule"));
    dup2(file, STDERR_FILENO);
    ty_status status = ty_function_trace(f, &x, 1);
    dup2(own, STDERR_FILENO);
    close(own);
    close(file);
    expect_ok(ty_set_debug(getenv("TARRY_DEBUG")));
    ty_function_free(f);
    expect_ok(status);
    return contents_of(path, NULL);
}

/* The elements of the largest value of that dtype that a schedule stores, from lines like "v9 = f32[64] add, in
 * memory". */
static int64_t largest_stored(const char *schedule, const char *dtype) {
    const char *start = formatted(" = %s[", dtype);
    int64_t largest = 0;
    for (const char *at = strstr(schedule, start); at; at = strstr(at + 1, start)) {
        int64_t count = strtoll(at + strlen(start), NULL, 10);
        if (count > largest && strncmp(strchr(at, ','), ", in memory", 11) == 0) largest = count;
    }
    return largest;
}

enum { BATCH = 4, LENGTH = 40, WIDTH = 128, HEADS = WIDTH / TRANSFORMER_HEAD_WIDTH };

static ty_status forward(ty_tensor *const *in, ty_tensor **out, void *blocks) {
    return ty_check(out[0] = transformer_forward(blocks, in[0]));
}

TEST(a_transformer_stores_only_statistics_in_f32) {
    for (ty_dtype dtype = TY_F16; dtype <= TY_BF16; dtype++) {
        ty_module *blocks = transformer_new(2, WIDTH, dtype);
        ty_tensor *x = noise(TY_DIMS(BATCH, LENGTH, WIDTH), dtype, 1);
        const char *schedules[] = {schedule_of(forward, blocks, x), schedule_of(transformer_gradients, blocks, x)};
        for (int i = 0; i < 2; i++) {
            assert_in_range(largest_stored(schedules[i], "f32"), 0, BATCH * HEADS * LENGTH);
            assert_int_equal(largest_stored(schedules[i], ty_dtype_name(dtype)),
                             BATCH * LENGTH * TRANSFORMER_MLP_RATIO * WIDTH);
        }
        ty_module_free(blocks);
    }
}

static int64_t bytes_saved_for_gradients(ty_dtype dtype) {
    ty_module *blocks = transformer_new(2, WIDTH, dtype);
    ty_tensor *x = noise(TY_DIMS(BATCH, LENGTH, WIDTH), dtype, 1);
    int64_t before = ty_stat(TY_STAT_BYTES_LIVE);
    expect_ok(ty_sum(ty_square(transformer_forward(blocks, x)), TY_ALL, false));
    ty_module_free(blocks);
    return ty_stat(TY_STAT_BYTES_LIVE) - before;
}

TEST(reading_the_loss_first_saves_about_half_the_bytes_that_f32_does) {
    int64_t narrow = bytes_saved_for_gradients(TY_BF16), wide = bytes_saved_for_gradients(TY_F32);
    assert_in_range(narrow, BATCH * LENGTH * WIDTH, wide * 55 / 100);
}

static ty_tensor *gradient_of_first_layer(ty_dtype dtype) {
    ty_module *blocks = transformer_new(1, TRANSFORMER_HEAD_WIDTH, TY_BF16);
    expect_ok(ty_module_cast(blocks, dtype));
    ty_tensor *x = ty_cast(noise(TY_DIMS(2, LENGTH, TRANSFORMER_HEAD_WIDTH), TY_BF16, 1), dtype), *loss;
    expect_ok(transformer_gradients(&x, &loss, blocks));
    ty_tensor *gradient = ty_cast(ty_grad(ty_module_tensor(blocks, "0.qkv.weight")), TY_F64);
    ty_module_free(blocks);
    return gradient;
}

/* Some ten roundings to 8 bits lie on the way. */
TEST(gradients_from_recomputed_values_follow_those_in_f32) {
    ty_tensor *narrow = gradient_of_first_layer(TY_BF16), *wide = gradient_of_first_layer(TY_F32);
    ty_tensor *largest = ty_amax(ty_abs(wide), TY_ALL, false);
    expect_close(ty_div(narrow, largest), ty_div(wide, largest), 0x1p-6);
}

static ty_status two_convolutions(ty_tensor *const *in, ty_tensor **out, void *weight) {
    ty_conv_options options = ty_conv_defaults();
    options.same_padding = true;
    out[0] = ty_conv2d(ty_gelu(ty_conv2d(in[0], weight, NULL, &options)), weight, NULL, &options);
    return ty_backward(ty_sum(ty_square(out[0]), TY_ALL, false));
}

TEST(a_convolution_pads_before_it_widens) {
    ty_tensor *weight = ty_parameter(noise(TY_DIMS(8, 8, 3, 3), TY_BF16, 1));
    const char *schedule = schedule_of(two_convolutions, weight, noise(TY_DIMS(2, 8, 10, 10), TY_BF16, 2));
    assert_int_equal(largest_stored(schedule, "bf16"), 2 * 8 * 12 * 12);
    assert_in_range(largest_stored(schedule, "f32"), 0, 8 * 8 * 3 * 3);
}

static ty_status strided_convolutions(ty_tensor *const *in, ty_tensor **out, void *weight) {
    ty_conv_options options = {1, TY_DIMS(2), TY_DIMS(1), TY_DIMS(1), 1, false};
    ty_tensor *hidden = ty_gelu(ty_conv2d(in[0], weight, NULL, &options));
    ty_tensor *corner = ty_narrow(ty_narrow(weight, 2, 0, 1), 3, 0, 1), *y = ty_conv2d(hidden, weight, NULL, &options);
    options.padding = TY_DIMS(0);
    out[0] = ty_add(y, ty_conv2d(hidden, corner, NULL, &options));
    return ty_backward(ty_sum(ty_square(out[0]), TY_ALL, false));
}

TEST(a_strided_convolution_rounds_its_gradient_before_it_moves_it) {
    ty_tensor *weight = ty_parameter(noise(TY_DIMS(8, 8, 3, 3), TY_BF16, 1));
    const char *schedule = schedule_of(strided_convolutions, weight, noise(TY_DIMS(4, 8, 32, 32), TY_BF16, 2));
    assert_in_range(largest_stored(schedule, "f32"), 0, 8 * 8 * 3 * 3);
}

static ty_status gated_layer(ty_tensor *const *in, ty_tensor **out, void *weights) {
    ty_tensor *gate = ty_linear(in[0], ty_select(weights, 0, 0), NULL);
    ty_tensor *hidden = ty_mul(ty_silu(gate), ty_linear(in[0], ty_select(weights, 0, 1), NULL));
    return ty_check(out[0] = ty_linear(hidden, ty_select(weights, 0, 2), NULL));
}

TEST(of_two_products_that_meet_the_first_is_stored_narrow) {
    ty_tensor *weights = noise(TY_DIMS(3, WIDTH, WIDTH), TY_BF16, 1), *x = noise(TY_DIMS(LENGTH, WIDTH), TY_BF16, 2);
    assert_int_equal(largest_stored(schedule_of(gated_layer, weights, x), "f32"), 0);
}

static ty_status layers_with_dropout(ty_tensor *const *in, ty_tensor **out, void *weight) {
    out[0] = in[0];
    for (int i = 0; i < 3; i++) out[0] = ty_dropout(ty_gelu(ty_linear(out[0], weight, NULL)), 0.1, true);
    return ty_backward(ty_sum(ty_square(out[0]), TY_ALL, false));
}

TEST(dropout_stores_its_mask_and_not_its_random_words) {
    ty_tensor *weight = ty_parameter(noise(TY_DIMS(WIDTH, WIDTH), TY_BF16, 1));
    const char *schedule = schedule_of(layers_with_dropout, weight, noise(TY_DIMS(LENGTH, WIDTH), TY_BF16, 2));
    assert_int_equal(largest_stored(schedule, "bool"), LENGTH * WIDTH);
    assert_in_range(largest_stored(schedule, "u64"), 0, 1);
}

/* The bytes that reading a loss saves for the gradient of y * y. */
static int64_t bytes_saved_by(ty_tensor *y) {
    int64_t before = ty_stat(TY_STAT_BYTES_LIVE);
    expect_ok(ty_sum(ty_mul(y, y), TY_ALL, false));
    return ty_stat(TY_STAT_BYTES_LIVE) - before;
}

TEST(the_wide_sums_that_no_gradient_reads_are_not_saved) {
    ty_tensor *in[] = {ty_parameter(noise(TY_DIMS(WIDTH, WIDTH), TY_BF16, 1)),
                       ty_parameter(noise(TY_DIMS(8, 8, 1), TY_BF16, 2))};
    expect_ok(ty_eval(in, 2));
    enum { RESULT_BYTES = WIDTH * WIDTH * 2 };
    ty_tensor *results[] = {ty_addmm(in[0], in[0], in[0], NULL, NULL),
                            ty_conv1d(ty_reshape(in[0], TY_DIMS(-1, 8, 16)), in[1], NULL, NULL),
                            ty_dropout(ty_matmul(in[0], in[0]), 0.1, true), ty_elu(ty_matmul(in[0], in[0]), 1)};
    for (int i = 0; i < 4; i++) assert_in_range(bytes_saved_by(results[i]), RESULT_BYTES, RESULT_BYTES + 1024);
}

/* The output and both gradients. */
static void convolve(ty_tensor *x, ty_tensor *weight, const ty_conv_options *options, ty_dtype dtype,
                     ty_tensor **results) {
    ty_tensor *in[] = {ty_parameter(ty_cast(x, dtype)), ty_parameter(ty_cast(weight, dtype))};
    expect_ok(ty_eval(in, 2));
    int spatial = ty_rank(x) - 2;
    results[0] = (spatial == 1 ? ty_conv1d : spatial == 2 ? ty_conv2d : ty_conv3d)(in[0], in[1], NULL, options);
    ty_tensor *seed = ty_cast(noise(ty_shape(results[0]), ty_dtype_of(x), 3), dtype);
    expect_ok(ty_gradients_with(results[0], seed, in, 2, results + 1));
    expect_ok(ty_eval(results, 3));
}

TEST(narrow_windows_give_what_wide_ones_round_to) {
    const struct {
        ty_dims x, weight;
        int64_t stride, padding, dilation, groups;
    } cases[] = {{TY_DIMS(3, 34, 9, 7), TY_DIMS(48, 34, 3, 3), 1, 1, 1, 1},
                 {TY_DIMS(1, 6, 41, 37), TY_DIMS(48, 3, 5, 3), 2, 0, 2, 2},
                 {TY_DIMS(2, 5, 700), TY_DIMS(24, 5, 4), 1, 2, 1, 1},
                 {TY_DIMS(1, 7, 5, 6, 7), TY_DIMS(24, 7, 2, 3, 3), 1, 1, 1, 1}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ty_dtype dtype = i % 2 ? TY_F16 : TY_BF16;
        ty_conv_options options = {
            1, TY_DIMS(cases[i].stride), TY_DIMS(cases[i].padding), TY_DIMS(cases[i].dilation), cases[i].groups, false};
        ty_tensor *x = noise(cases[i].x, dtype, 1), *weight = noise(cases[i].weight, dtype, 2), *narrow[3], *wide[3];
        convolve(x, weight, &options, dtype, narrow);
        convolve(x, weight, &options, TY_F32, wide);
        for (int j = 0; j < 3; j++)
            expect_close(ty_cast(narrow[j], TY_F32), wide[j], dtype == TY_F16 ? 0x1p-10 : 0x1p-7);
    }
}

enum { OUTPUTS = 48, BLOCKS = 4, BLOCK = 16 };

/* Two weights of four bits in each byte, with a scale and a minimum for each block. */
static ty_tensor *dequantised(ty_tensor *const *planes) {
    ty_tensor *nibbles = ty_bitwise_and(ty_bitwise_right_shift(planes[0], planes[3]), ty_int(15));
    ty_tensor *weights = ty_sub(ty_mul(ty_cast(nibbles, TY_F32), planes[1]), planes[2]);
    return ty_reshape(weights, TY_DIMS(OUTPUTS, -1));
}

static ty_status quantised_linear(ty_tensor *const *in, ty_tensor **out, void *planes) {
    return ty_check(out[0] = ty_linear(in[0], dequantised(planes), NULL));
}

TEST(quantised_weights_are_unpacked_inside_the_product) {
    ty_dims per_block = TY_DIMS(OUTPUTS, BLOCKS, 1, 1);
    ty_tensor *planes[] = {counting(TY_DIMS(OUTPUTS, BLOCKS, 1, BLOCK), TY_U8), noise(per_block, TY_F16, 1),
                           noise(per_block, TY_F16, 2), TENSOR(TY_U8, TY_DIMS(2, 1), 0, 4)};
    ty_tensor *x = noise(TY_DIMS(6, (int64_t)2 * BLOCKS * BLOCK), TY_F32, 3), *y, *weights = dequantised(planes);
    assert_int_equal(largest_stored(schedule_of(quantised_linear, planes, x), "f32"), 6 * OUTPUTS);
    expect_ok(weights);
    expect_ok(quantised_linear(&x, &y, planes));
    expect_close(y, ty_linear(x, weights, NULL), 1e-5);
}
