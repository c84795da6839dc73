/* Hopper's wgmma, under each table that the tuner can make: against the interpreter, and the bits of mma.sync. */
#include "backends/cuda/context.h"
#include "counts.h"
#include "kernels_cuda.h"
#include "kernels_shorthand.h"

#include <math.h>
#include <string.h>

static const struct gpu_warpgroup_tuning tables[] = {
    {.enabled = 1, .thread_results = 128, .stages = 3, .wide_depth = INT32_MAX, .flash_warps = 4, .flash_step = 64},
    {.enabled = 1, .thread_results = 64, .stages = 4, .wide_depth = INT32_MAX, .flash_warps = 8, .flash_step = 32},
    {.enabled = 1, .thread_results = 128, .stages = 3, .wide_depth = 16, .flash_warps = 8, .flash_step = 64},
    {.enabled = 1, .thread_results = 128, .stages = 2, .wide_depth = 16, .flash_warps = 4, .flash_step = 16},
};

static int forget_table(void **state) {
    (void)state;
    kernels_tuning = NULL;
    return 0;
}

#define HOPPER_TEST(name) TEST_WITH(name, forget_table, forget_table)

/* The kernel's last store has this many f32s. Gives the wgmmas of one run, on the stand-in. */
static int64_t check_with(size_t choice, size_t count, double tolerance) {
    static gpu_tuning tuning;
    static char expected[1 << 19];
    if (kernels_machine_count() && !gpu_arch_has_wgmma(cuda_gpu.device.arch)) skip();
    assert_in_range(count * sizeof(float), 1, sizeof expected);
    tuning = *gpu_tuning_for(cuda_gpu.device.arch);
    tuning.warpgroup.enabled = 0;
    tuning.gemm.pack_reuse = 64;
    kernels_tuning = &tuning;
    memcpy(expected, kernels_run(0), count * sizeof(float));

    tuning.warpgroup = tables[choice];
    kernels_check_once(tolerance);
    counts_reset();
    assert_memory_equal(kernels_run(0), expected, count * sizeof(float));
    int64_t products = counts_available() ? counts_take().warpgroup_products : -1;
    assert_int_not_equal(products, 0);
    assert_memory_equal(kernels_run_unaligned(0), expected, count * sizeof(float));
    return products;
}

static void start_matmul(const char *sizes, ty_dtype dtype, size_t transposed) {
    kernels_start(sizes);
    kernels_stage(STAGE_REDUCE, "mn", "k");
    value_id left = widened(dtype, transposed & 1 ? "km" : "mk");
    kernels_store("mn", binary(OP_ADD, dot(left, widened(dtype, transposed & 2 ? "nk" : "kn")), load("n")));
}

/* Each of two splits of K goes round the buffers of the pipeline, and no size is whole tiles. */
HOPPER_TEST(matmuls_of_every_layout) {
    for (size_t i = 0; i < LENGTH_OF(tables); i++) {
        start_matmul("m136 n264 k728", i % 2 ? TY_F16 : TY_BF16, i);
        check_with(i, (size_t)136 * 264, 1e-4);
    }
}

/* Each warp counts its own. */
HOPPER_TEST(a_wide_tile_takes_half_the_instructions) {
    start_matmul("m256 n256 k64", TY_BF16, 1);
    int64_t narrow = check_with(0, (size_t)256 * 256, 1e-5), wide = check_with(2, (size_t)256 * 256, 1e-5);
    if (!counts_available()) skip();
    assert_int_equal(narrow, 256 * 256 * 64 / (16 * 128 * 16));
    assert_int_equal(wide, narrow / 2);
}

HOPPER_TEST(packed_factors_and_splits) {
    start_matmul("m75 n67 k1101", TY_F16, 2);
    check_with(0, (size_t)75 * 67, 1e-4);
}

HOPPER_TEST(sizes_that_vary) {
    start_matmul("m72 n80 k88", TY_F16, 0);
    check_with(0, (size_t)72 * 80, 1e-5);
    kernels_check(1e-5);
}

HOPPER_TEST(a_convolution) {
    kernels_start("n2 h8 w9 o72 c16 y3 x3");
    kernels_stage(STAGE_REDUCE, "nhwo", "cyx");
    kernels_store("nhwo", dot(widened(TY_F16, "n(hy)(wx)c"), widened(TY_F16, "ocyx")));
    check_with(1, (size_t)2 * 8 * 9 * 72, 1e-5);
}

/* Heads of one panel, of part of a second, and of part of one. */
HOPPER_TEST(causal_attention) {
    const char *sizes[] = {"i150 j200 d64", "i150 j200 d80", "i150 j200 d24"};
    const size_t features[] = {64, 80, 24};
    for (size_t i = 0; i < LENGTH_OF(sizes); i++) {
        kernels_start(sizes[i]);
        kernels_rows(1);
        kernels_stage(STAGE_REDUCE, "ij", "d");
        value_id scores = dot(widened(TY_F16, "id"), widened(TY_F16, "jd"));
        value_id visible = binary(OP_LE, kernels_axis('j'), kernels_axis('i'));
        kernels_store("0j", kernels_op(OP_WHERE, visible, scores, kernels_number(TY_F32, -INFINITY)));
        kernels_stage(STAGE_REDUCE, "i", "j");
        kernels_store("1", unary(OP_REDUCE_MAX, load("0j")));
        kernels_stage(STAGE_MAP, "ij", "");
        kernels_store("2j", unary(OP_EXP, binary(OP_SUB, load("0j"), load("1"))));
        kernels_stage(STAGE_REDUCE, "i", "j");
        kernels_store("3", unary(OP_SUM, load("2j")));
        kernels_stage(STAGE_REDUCE, "id", "j");
        kernels_store("id", binary(OP_DIV, dot(load("2j"), widened(TY_F16, "jd")), load("3")));
        check_with(i, 150 * features[i], 1e-3);
    }
}

HOPPER_TEST(two_kinds_of_scores_and_of_sums_as_in_attentions_gradients) {
    for (size_t i = 0; i < LENGTH_OF(tables); i += 3) {
        kernels_start("i70 j150 d48");
        kernels_rows(1);
        const char *scratches[] = {"0j", "1j"};
        for (int k = 0; k < 2; k++) {
            kernels_stage(STAGE_REDUCE, "ij", "d");
            kernels_store(scratches[k], dot(widened(TY_F16, "id"), widened(TY_F16, "jd")));
        }
        for (int k = 0; k < 2; k++) {
            kernels_stage(STAGE_REDUCE, "id", "j");
            kernels_store("id", dot(binary(k ? OP_ADD : OP_SUB, load("0j"), load("1j")), widened(TY_F16, "jd")));
        }
        check_with(i, (size_t)70 * 48, 5e-2); /* weights of about 5 are rounded to f16, and their sums may cancel */
    }
}
