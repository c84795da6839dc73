/* Each GPU schedule on a kernel written by hand: that it is right, and that it uses the machine as it should. */
#include "backends/cuda/context.h"
#include "base/settings.h"
#include "counts.h"
#include "kernels.h"

#include <math.h>

static value_id load(const char *layout) { return kernels_load(TY_F32, layout, NO_VALUE); }
static value_id unary(op o, value_id x) { return kernels_op(o, x, NO_VALUE, NO_VALUE); }
static value_id binary(op o, value_id a, value_id b) { return kernels_op(o, a, b, NO_VALUE); }
static value_id dot(value_id a, value_id b) { return unary(OP_SUM, binary(OP_MUL, a, b)); }

static value_id widened(ty_dtype dtype, const char *layout) {
    value_id x = kernels_load(dtype, layout, NO_VALUE);
    return dtype == TY_F32 ? x : kernels_cast(OP_CAST, TY_F32, x);
}

/* Checks the kernel's results, and counts what it does. */
static standin_counts checked(double tolerance) {
    kernels_machine_count();
    counts_reset();
    kernels_check_once(tolerance);
    return counts_take();
}

/* Nearly every byte that is fetched is used, and shared memory nearly always serves a warp at full speed. */
#define expect_coalesced(counts) assert_in_range((counts).global_sectors * 32, 1, (counts).global_bytes * 9 / 8)
#define expect_few_conflicts(counts) assert_in_range((counts).shared_conflicts, 0, (counts).shared_passes / 8)

static bool is_ampere_or_later(void) { return kernels_machine_count() && cuda_gpu.device.arch >= 80; }

UNIT_TEST(maps_move_sixteen_bytes_at_a_time) {
    for (ty_dtype dtype = TY_F16; dtype <= TY_F64; dtype++) {
        kernels_start("i33 j264");
        kernels_stage(STAGE_MAP, "ij", "");
        value_id x = kernels_load(dtype, "ij", NO_VALUE), y = kernels_load(dtype, "ij", NO_VALUE);
        kernels_store("ij", kernels_op(OP_WHERE, binary(OP_LT, kernels_axis('i'), kernels_axis('j')), x, y));
        standin_counts counts = checked(0);
        assert_int_equal(counts.global_vector_bytes, counts.global_bytes);
        expect_coalesced(counts);
    }
}

UNIT_TEST(a_transpose_wastes_no_sector) {
    for (ty_dtype dtype = TY_BF16; dtype <= TY_F64; dtype++) {
        kernels_start("i96 j160");
        kernels_stage(STAGE_MAP, "ij", "");
        kernels_store("ij", kernels_load(dtype, "ji", NO_VALUE));
        standin_counts counts = checked(0);
        expect_coalesced(counts);
    }
}

static standin_counts sum(const char *sizes, const char *outer, const char *inner) {
    kernels_start(sizes);
    kernels_stage(STAGE_REDUCE, outer, inner);
    kernels_store(outer, unary(OP_SUM, load("ij")));
    standin_counts counts = checked(1e-4);
    expect_coalesced(counts);
    assert_in_range(counts.global_vector_bytes, counts.global_bytes * 15 / 16, counts.global_bytes);
    return counts;
}

UNIT_TEST(sums_are_coalesced_whichever_way_they_go) {
    standin_counts rows = sum("i300 j248", "i", "j"), columns = sum("i512 j256", "j", "i");
    assert_true(rows.kernels == 1 && rows.shuffles > 0 && rows.barriers == 0);
    assert_true(columns.shared_passes > 0);
}

UNIT_TEST(a_sum_with_few_outputs_is_spread_over_blocks) { assert_int_equal(sum("i2 j100000", "i", "j").kernels, 2); }

UNIT_TEST(long_scans_are_spread_over_blocks) {
    for (int across = 0; across < 2; across++) {
        kernels_start(across ? "i37 j1500" : "i2 j40003");
        kernels_stage(STAGE_SCAN, "i", "j");
        kernels_store(across ? "ji" : "ij", unary(OP_CUMSUM, load(across ? "ji" : "ij")));
        assert_int_equal(checked(1e-6).kernels, 2);
    }
}

UNIT_TEST(a_softmax_keeps_its_row_on_the_chip) {
    kernels_start("i40 j1024");
    kernels_rows(1);
    kernels_stage(STAGE_MAP, "ij", "");
    kernels_store("0j", unary(OP_EXP, load("ij")));
    kernels_stage(STAGE_REDUCE, "i", "j");
    kernels_store("1", unary(OP_SUM, load("0j")));
    kernels_stage(STAGE_MAP, "ij", "");
    kernels_store("ij", binary(OP_DIV, load("0j"), load("1")));
    standin_counts counts = checked(1e-6);
    assert_int_equal(counts.kernels, 1);
    assert_int_equal(counts.global_vector_bytes, 2 * sizeof(float) * 40 * 1024);
    assert_int_equal(counts.global_bytes, counts.global_vector_bytes);
    expect_few_conflicts(counts);
}

UNIT_TEST(rows_too_long_for_shared_memory_reuse_the_workspace) {
    kernels_start("i21 j9001");
    kernels_rows(1);
    kernels_stage(STAGE_MAP, "ij", "");
    kernels_store("0j", unary(OP_ABS, load("ij")));
    kernels_stage(STAGE_MAP, "ij", "");
    kernels_store("ij", load("0j"));
    assert_int_equal(checked(0).kernels, 1);
}

static void start_matmul(const char *sizes, ty_dtype dtype, int transposed) {
    kernels_start(sizes);
    kernels_stage(STAGE_REDUCE, "mn", "k");
    value_id left = widened(dtype, transposed & 1 ? "km" : "mk");
    kernels_store("mn", binary(OP_ADD, dot(left, widened(dtype, transposed & 2 ? "nk" : "kn")), load("n")));
}

/* With no tails, and with as many of the largest tiles as the stand-in has multiprocessors. */
static standin_counts even_matmul(ty_dtype dtype, int transposed, double tolerance) {
    start_matmul("m256 n128 k96", dtype, transposed);
    standin_counts counts = checked(tolerance);
    if (dtype == TY_BF16 && !is_ampere_or_later()) return counts;
    assert_int_equal(counts.global_vector_bytes, counts.global_bytes);
    expect_coalesced(counts);
    expect_few_conflicts(counts);
    return counts;
}

UNIT_TEST(an_f32_matmul_is_tiled_and_exact) {
    standin_counts counts = even_matmul(TY_F32, 0, 1e-5);
    assert_int_equal(counts.matrix_products, 0);
    assert_in_range(counts.global_bytes, 1, sizeof(float) * 2 * (2 * 128 * 96 + 2 * 128 * 128));
}

UNIT_TEST(half_precision_matmuls_use_tensor_cores) {
    for (int transposed = 0; transposed < 4; transposed++) {
        ty_dtype dtype = transposed % 3 ? TY_F16 : TY_BF16;
        standin_counts counts = even_matmul(dtype, transposed, 1e-5);
        int depth = is_ampere_or_later() ? 16 : 8;
        bool supported = dtype == TY_F16 || is_ampere_or_later();
        assert_int_equal(counts.matrix_products, supported ? 256 * 128 * 96 / (16 * 8 * depth) : 0);
        assert_int_equal(counts.matrix_loads > 0, supported);
        if (is_ampere_or_later()) assert_int_equal(counts.matrix_products, 4 * counts.matrix_loads);
        assert_int_equal(counts.async_copies > 0, is_ampere_or_later());
    }
}

UNIT_TEST(tensor_cores_take_odd_sizes_and_addresses) {
    start_matmul("m70 n45 k77", TY_F16, 1);
    kernels_check(1e-5);
    start_matmul("m9 n17 k2100", TY_BF16, 2);
    kernels_check(1e-4);
    kernels_start("n2 o20 h9 w21 c5 y3 x3");
    kernels_stage(STAGE_REDUCE, "nohw", "cyx");
    kernels_store("nohw", dot(widened(TY_F16, "nc(hy)(wx)"), widened(TY_F16, "ocyx")));
    assert_true(checked(1e-5).matrix_products > 0);
}

static int allow_tf32(void **state) {
    (void)state;
    return settings_set_tf32(true);
}

static int forbid_tf32(void **state) {
    (void)state;
    return !settings_set_tf32(false);
}

TEST_WITH(f32_matmuls_use_tensor_cores_when_allowed, allow_tf32, forbid_tf32) {
    for (int transposed = 1; transposed < 3; transposed++)
        assert_int_equal(even_matmul(TY_F32, transposed, 5e-3).matrix_products,
                         is_ampere_or_later() ? 256 * 128 * 96 / (16 * 8 * 8) : 0);
}

static standin_counts attention(const char *sizes, ty_dtype dtype, bool causal, double tolerance) {
    kernels_start(sizes);
    kernels_rows(2);
    kernels_stage(STAGE_REDUCE, "hij", "d");
    value_id scores = dot(widened(dtype, "hid"), widened(dtype, "hjd"));
    value_id visible = binary(OP_LE, kernels_axis('j'), kernels_axis('i'));
    kernels_store("0j", causal ? kernels_op(OP_WHERE, visible, scores, kernels_number(TY_F32, -INFINITY)) : scores);
    kernels_stage(STAGE_REDUCE, "hi", "j");
    kernels_store("1", unary(OP_REDUCE_MAX, load("0j")));
    kernels_stage(STAGE_MAP, "hij", "");
    kernels_store("2j", unary(OP_EXP, binary(OP_SUB, load("0j"), load("1"))));
    kernels_stage(STAGE_REDUCE, "hi", "j");
    kernels_store("3", unary(OP_SUM, load("2j")));
    kernels_stage(STAGE_REDUCE, "hid", "j");
    kernels_store("hid", binary(OP_DIV, dot(load("2j"), widened(dtype, "hjd")), load("3")));
    return checked(tolerance);
}

UNIT_TEST(attention_goes_through_its_keys_once_and_skips_those_it_cannot_see) {
    const int64_t tile_bytes = sizeof(float) * 64 * 64;
    standin_counts full = attention("h1 i192 j192 d64", TY_F32, false, 1e-5);
    assert_int_equal(full.kernels, 1);
    assert_int_equal(full.global_bytes, (3 * 9 + 3) * tile_bytes);
    expect_few_conflicts(full);
    assert_int_equal(attention("h1 i192 j192 d64", TY_F32, true, 1e-5).global_bytes, (3 * 6 + 3) * tile_bytes);
}

UNIT_TEST(half_precision_attention_uses_tensor_cores) {
    standin_counts counts = attention("h2 i70 j100 d80", TY_F16, true, 1e-3);
    assert_true(counts.kernels == 1 && counts.matrix_products > 0);
}
