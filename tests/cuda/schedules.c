/* Each GPU schedule on a kernel written by hand: that it is right, and that it uses the machine as it should. */
#include "backends/codegen/ir/ir_print.h"
#include "backends/cuda/context.h"
#include "base/settings.h"
#include "counts.h"
#include "kernels_cuda.h"
#include "kernels_shorthand.h"

#include <math.h>
#include <string.h>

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

/* x times a power of one f64 in memory, as Adam's corrections are; or else times that f64 itself. */
static int64_t instructions_with_a_scalar(bool is_product, bool with_power) {
    kernels_start("m256 n1024 k16");
    kernels_stage(is_product ? STAGE_REDUCE : STAGE_MAP, "mn", is_product ? "k" : "");
    value_id x = is_product ? dot(load("mk"), load("kn")) : load("mn"), number = widened(TY_F64, "");
    if (with_power) number = binary(OP_POW, kernels_number(TY_F64, 0.9), number);
    kernels_store("mn", binary(OP_MUL, x, kernels_cast(OP_CAST, TY_F32, number)));
    return checked(1e-5).instructions;
}

UNIT_TEST(a_costly_scalar_is_not_worked_out_again_for_each_vector) {
    enum { WARPS_OF_VECTORS = 256 * 1024 / 4 / 32, POWER_INSTRUCTIONS = 150 };
    for (int is_product = 0; is_product < 2; is_product++) {
        int64_t plain = instructions_with_a_scalar(is_product, false);
        int64_t with_power = instructions_with_a_scalar(is_product, true);
        assert_in_range(with_power, 1, plain + WARPS_OF_VECTORS * POWER_INSTRUCTIONS / 3);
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

/* Each tap of an image with its channels last is whole vectors. The weights' channels are strided, so they are packed.
 */
UNIT_TEST(a_convolution_with_its_channels_last_copies_both_factors) {
    kernels_start("n2 h16 w17 o40 c16 y3 x3");
    kernels_stage(STAGE_REDUCE, "nhwo", "cyx");
    kernels_store("nhwo", dot(widened(TY_F16, "n(hy)(wx)c"), widened(TY_F16, "ocyx")));
    standin_counts counts = checked(1e-5);
    if (!is_ampere_or_later()) return;
    assert_int_equal(counts.kernels, 2);
    assert_int_equal(counts.global_bytes - counts.global_vector_bytes, 40 * 16 * 9 * 2);
    assert_true(counts.async_copies > 0);
}

/* Its results are strided, as the weights are. */
UNIT_TEST(the_gradient_of_its_weights_does_too) {
    kernels_start("n2 h3 w7 o32 c16 y3 x3");
    kernels_stage(STAGE_REDUCE, "ocyx", "nhw");
    kernels_store("ocyx", dot(widened(TY_F16, "nhwo"), widened(TY_F16, "n(hy)(wx)c")));
    standin_counts counts = checked(1e-5);
    assert_int_equal(counts.global_bytes - counts.global_vector_bytes, 32 * 16 * 9 * 4);
    assert_int_equal(counts.async_copies > 0, is_ampere_or_later());
    kernels_check(1e-5);
}

static value_id dequantised(const char *codes, const char *scales) {
    return binary(OP_MUL, widened(TY_I8, codes), load(scales));
}

UNIT_TEST(groups_of_codes_need_not_be_whole_vectors) {
    for (int is_thin = 0; is_thin < 2; is_thin++) {
        kernels_start("m7 n70 b40 k24");
        kernels_stage(STAGE_REDUCE, is_thin ? "n" : "mn", "bk");
        value_id activations = is_thin ? dequantised("bk", "b") : dequantised("mbk", "mb");
        kernels_store(is_thin ? "n" : "mn", dot(activations, dequantised("nbk", "nb")));
        assert_true(kernels_finish()->stages[0].contraction.group);
        kernels_check(1e-3);
    }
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
    start_matmul("m520 n21 k33", TY_F32, 0); /* whose rows are not aligned, so the smaller factor is packed */
    assert_int_equal(checked(1e-2).kernels, is_ampere_or_later() ? 2 : 1);
}

static void start_attention(const char *sizes, ty_dtype dtype, bool causal) {
    kernels_start(sizes);
    kernels_rows(2);
    kernels_stage(STAGE_REDUCE, "hij", "d");
    value_id scores = dot(widened(dtype, "hid"), widened(dtype, "hjd"));
    value_id visible = binary(OP_LE, kernels_axis('j'), kernels_axis('i'));
    ty_dtype wide = dtype == TY_F64 ? dtype : TY_F32;
    value_id hidden = kernels_number(wide, -INFINITY);
    kernels_store("0j", causal ? kernels_op(OP_WHERE, visible, scores, hidden) : scores);
    kernels_stage(STAGE_REDUCE, "hi", "j");
    kernels_store("1", unary(OP_REDUCE_MAX, widened(wide, "0j")));
    kernels_stage(STAGE_MAP, "hij", "");
    kernels_store("2j", unary(OP_EXP, binary(OP_SUB, widened(wide, "0j"), widened(wide, "1"))));
    kernels_stage(STAGE_REDUCE, "hi", "j");
    kernels_store("3", unary(OP_SUM, widened(wide, "2j")));
    kernels_stage(STAGE_REDUCE, "hid", "j");
    kernels_store("hid", binary(OP_DIV, dot(widened(wide, "2j"), widened(dtype, "hjd")), widened(wide, "3")));
}

static standin_counts attention(const char *sizes, ty_dtype dtype, bool causal, double tolerance) {
    start_attention(sizes, dtype, causal);
    return checked(tolerance);
}

/* Each of three blocks loads its queries, stores its results, and loads the keys and values of up to three chunks. */
UNIT_TEST(attention_goes_through_its_keys_once_and_skips_those_it_cannot_see) {
    const int64_t tile_bytes = sizeof(float) * 64 * 64;
    standin_counts full = attention("h1 i192 j192 d64", TY_F32, false, 1e-5);
    assert_int_equal(full.kernels, 1);
    assert_int_equal(full.global_bytes, (2 * 9 + 2 * 3) * tile_bytes);
    /* A block's four warps meet once a chunk and at both ends of the loop, or with Turing's one buffer twice a chunk;
     * and four times for the results. */
    assert_int_equal(full.barriers, 3 * 4 * ((is_ampere_or_later() ? 3 + 2 : 2 * 3) + 4));
    expect_few_conflicts(full);
    assert_int_equal(attention("h1 i192 j192 d64", TY_F32, true, 1e-5).global_bytes, (2 * 6 + 2 * 3) * tile_bytes);
}

/* A query sees the 64 keys up to its own, so each tile of 128 rows has at most three chunks. */
UNIT_TEST(a_sliding_window_skips_chunks_on_both_sides) {
    kernels_start("i256 j256 d64");
    kernels_rows(1);
    kernels_stage(STAGE_REDUCE, "ij", "d");
    value_id i = kernels_axis('i'), j = kernels_axis('j'), scores = dot(load("id"), load("jd"));
    value_id near = binary(OP_LT, i, binary(OP_ADD, j, kernels_number(TY_I64, 64)));
    kernels_store("0j",
                  kernels_op(OP_WHERE, binary(OP_AND, binary(OP_LE, j, i), near), scores, kernels_number(TY_F32, 0)));
    kernels_stage(STAGE_REDUCE, "id", "j");
    kernels_store("id", dot(load("0j"), load("jd")));
    assert_int_equal(checked(1e-4).global_bytes, sizeof(float) * 64 * 64 * (2 * 5 + 2 * 4));
}

UNIT_TEST(half_precision_attention_uses_tensor_cores) {
    standin_counts counts = attention("h2 i70 j100 d80", TY_F16, true, 1e-3);
    assert_true(counts.kernels == 1 && counts.matrix_products > 0);
}

TEST_WITH(f32_attention_uses_tensor_cores_when_allowed, allow_tf32, forbid_tf32) {
    standin_counts counts = attention("h1 i30 j70 d24", TY_F32, true, 5e-3);
    assert_int_equal(counts.matrix_products > 0, is_ampere_or_later());
}

UNIT_TEST(attention_in_f64) { assert_int_equal(attention("h1 i30 j70 d20", TY_F64, true, 1e-13).kernels, 1); }

UNIT_TEST(attention_has_the_same_bits_with_sizes_that_vary) {
    start_attention("h2 i3 j300 d24", TY_F16, false);
    kernels_check(1e-3);
}

/* What TARRY_DEBUG=loops prints of the kernel. Gives whether it could be lowered. */
static bool print_loops(text *out, const gpu_tuning *tuning) {
    const gpu_device device = {.arch = 80, .shared_bytes = 160 * 1024, .processors = 2};
    arena lasting = {0};
    gpu_passes passes = {0};
    bool lowered = gpu_lower(kernels_finish(), &device, tuning, &lasting, &passes);
    for (size_t i = 0; lowered && i < passes.count; i++) ir_print(out, &passes.at[i].code, (int)i);
    gpu_passes_free(&passes);
    arena_free(&lasting);
    return lowered;
}

static void expect_note(const gpu_tuning *tuning, const char *note) {
    text loops = {0};
    assert_true(print_loops(&loops, tuning));
    if (!strstr(loops.bytes, note)) fail_msg("no '%s' in %.2000s", note, loops.bytes);
    text_free(&loops);
}

/* Every number that a tuner may vary is another. */
static gpu_tuning retuned(const gpu_tuning *own) {
    gpu_tuning t = *own;
    t.map = (struct gpu_map_tuning){.vector_elements = 64,
                                    .vector_cost = 50,
                                    .f64_cost = 2,
                                    .transpose_rows = 16,
                                    .scalar_cost = 1,
                                    .blocks_per_processor = 1};
    t.sort = (struct gpu_sort_tuning){.tile = 64, .shared_bytes = 4096, .threads = 32, .thread_keys = 2};
    t.flash = (struct gpu_flash_tuning){
        .warps = 2, .warp_rows = 16, .chunk = 128, .stages = 3, .step = 16, .registers = 32, .score_cost = 1};
    t.rows = (struct gpu_rows_tuning){.shared_bytes = 1024, .blocks_per_processor = 1};
    t.gemm = (struct gpu_gemm_tuning){.max_tile = 32,
                                      .thread_results = 16,
                                      .direct_threads = 64,
                                      .threads = 128,
                                      .async_stages = 4,
                                      .raster_tiles = 2,
                                      .max_fetches = 4,
                                      .large_tile = 256,
                                      .deep_fetches = 1,
                                      .epilogue_bytes = 1024,
                                      .pack_reuse = 16,
                                      .pack_elements = 1 << 20};
    t.dots = (struct gpu_dots_tuning){.rows = 2, .warps = 1};
    return t;
}

UNIT_TEST(the_loops_say_what_the_table_chose) {
    const gpu_tuning *ampere = gpu_tuning_for(80), other = retuned(ampere);
    start_matmul("m256 n128 k96", TY_F16, 0);
    expect_note(ampere, "GEMM of f16 by tensor cores: tile 128 x 128 x 32, 2 x 2 warps, 3 stages, M by cp.async");
    expect_note(gpu_tuning_for(75), "2 stages, M by registers");
    expect_note(&other, "tile 32 x 32 x 32, 1 x 2 warps, 4 stages");
    start_attention("h1 i64 j128 d16", TY_F32, true);
    expect_note(ampere, "flash of f32 by FMA: 4 warps of 16 rows, chunks of 64 columns in steps of 64, 2 stages");
    expect_note(&other, "2 warps of 16 rows, chunks of 128 columns in steps of 64, 3 stages");
    expect_note(ampere, "online softmax, skipping masked ones");
}

UNIT_TEST(a_table_that_asks_too_much_is_an_error) {
    gpu_tuning t = *gpu_tuning_for(80);
    t.gemm.threads = 32;
    start_matmul("m256 n128 k96", TY_F32, 0);
    text loops = {0};
    assert_false(print_loops(&loops, &t));
    assert_non_null(strstr(error_current()->message, "accumulators"));

    t = *gpu_tuning_for(80);
    t.gemm.async_stages = 16;
    start_matmul("m256 n128 k96", TY_F16, 0);
    assert_false(print_loops(&loops, &t));
    assert_non_null(strstr(error_current()->message, "shared memory"));
}

/* The kernel's last store has this many f32s. */
static void expect_same_bits_when_retuned(size_t count) {
    static char own[1 << 16];
    size_t bytes = count * sizeof(float);
    assert_true(kernels_machine_count() && bytes <= sizeof own);
    const gpu_tuning other = retuned(gpu_tuning_for(cuda_gpu.device.arch));
    text before = {0}, after = {0};
    assert_true(print_loops(&before, gpu_tuning_for(cuda_gpu.device.arch)) && print_loops(&after, &other));
    assert_string_not_equal(before.bytes, after.bytes);
    text_free(&before);
    text_free(&after);

    memcpy(own, kernels_run(0), bytes);
    kernels_tuning = &other;
    const void *results = kernels_run(0);
    kernels_tuning = NULL;
    assert_memory_equal(results, own, bytes);
}

UNIT_TEST(tuning_changes_no_bit) {
    for (int i = 0; i < 4; i++) {
        start_matmul(i < 2 ? "m136 n72 k104" : "m37 n45 k2100", i % 2 ? TY_F16 : TY_F32, i);
        expect_same_bits_when_retuned(i < 2 ? 136 * 72 : 37 * 45);
    }
    kernels_start("b2 m40 n20 k50");
    kernels_stage(STAGE_REDUCE, "bmn", "k");
    value_id narrowed = kernels_cast(OP_CAST, TY_F32, kernels_cast(OP_CAST, TY_F16, load("bkn")));
    kernels_store("bmn", dot(widened(TY_F16, "bmk"), narrowed));
    expect_same_bits_when_retuned(1600);

    /* As in attention's gradients, two sums read the scores, and there is no online softmax. */
    kernels_start("i70 j150 d48");
    kernels_rows(1);
    kernels_stage(STAGE_REDUCE, "ij", "d");
    kernels_store("0j", dot(widened(TY_F16, "id"), widened(TY_F16, "jd")));
    for (int i = 0; i < 2; i++) {
        kernels_stage(STAGE_REDUCE, "id", "j");
        kernels_store("id", dot(load("0j"), widened(TY_F16, "jd")));
    }
    expect_same_bits_when_retuned(3360);

    kernels_start("n141 b40 k32");
    kernels_stage(STAGE_REDUCE, "n", "bk");
    value_id activations = dequantised("bk", "b");
    kernels_store("n", dot(activations, dequantised("nbk", "nb")));
    expect_same_bits_when_retuned(141);

    start_attention("h4 i70 j150 d16", TY_F16, true);
    expect_same_bits_when_retuned(4480);

    kernels_start("i90 j300");
    kernels_rows(1);
    kernels_stage(STAGE_MAP, "ij", "");
    kernels_store("0j", unary(OP_EXP, load("ij")));
    kernels_stage(STAGE_REDUCE, "i", "j");
    kernels_store("i", unary(OP_SUM, load("0j")));
    expect_same_bits_when_retuned(90);

    kernels_start("i50 j70");
    kernels_stage(STAGE_MAP, "ij", "");
    kernels_store("ij", load("ji"));
    expect_same_bits_when_retuned(3500);

    kernels_start("t12000 c3");
    kernels_stage(STAGE_SCATTER, "c", "t");
    kernels_scatter(256, kernels_cast(OP_CAST, TY_I64, kernels_load(TY_U8, "t", NO_VALUE)), "c", load("tc"));
    expect_same_bits_when_retuned(768);
}
