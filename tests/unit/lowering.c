/* Each way of lowering a stage, at sizes that leave tails, on every vector width. */
#include "kernels_shorthand.h"
#include "support.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define FOR_EACH(name, ...)                                                                                            \
    const char *const name##s[] = {__VA_ARGS__};                                                                       \
    for (const char *const *name = name##s; (name) < name##s + LENGTH_OF(name##s); (name)++)

UNIT_TEST(maps_take_any_layout) {
    FOR_EACH(size, "i37 j1003 x2", "i3 j5 x2", "i0 j5 x2") {
        kernels_start(*size);
        kernels_stage(STAGE_MAP, "ij", "");
        value_id sum = binary(OP_ADD, binary(OP_MUL, load("ij"), load("i")), binary(OP_SUB, load("j"), load("")));
        kernels_store("ij", binary(OP_ADD, sum, binary(OP_MAX, load("i-j"), load("i(2j)"))));
        kernels_store("i(3j)", sum);
        kernels_check(0);
    }
}

UNIT_TEST(transposes_go_by_squares) {
    FOR_EACH(size, "b2 i67 j301", "b1 i64 j32") {
        kernels_start(*size);
        kernels_stage(STAGE_MAP, "bij", "");
        value_id narrow = kernels_cast(OP_CAST, TY_F32, kernels_load(TY_BF16, "jbi", NO_VALUE));
        kernels_store("bij", binary(OP_ADD, binary(OP_SUB, load("bji"), narrow), load("bij")));
        kernels_check(0);
    }
    kernels_start("i19 j21");
    kernels_stage(STAGE_MAP, "ij", "");
    kernels_store("ij", kernels_load(TY_F64, "ji", NO_VALUE));
    kernels_check(0);
}

UNIT_TEST(masks_follow_positions_and_data) {
    kernels_start("i21 j45");
    kernels_stage(STAGE_MAP, "ij", "");
    value_id i = kernels_axis('i'), j = kernels_axis('j');
    kernels_store("ij", kernels_load(TY_F32, "ij", binary(OP_LE, j, i)));
    kernels_store("ij", kernels_load(TY_I8, "i", binary(OP_LT, i, j)));
    kernels_store("ij", kernels_load(TY_F32, "i-j", binary(OP_LT, binary(OP_SUB, i, j), kernels_number(TY_I64, -3))));
    kernels_store("ij", kernels_load(TY_F32, "", kernels_load(TY_BOOL, "i", NO_VALUE)));
    kernels_store("ij", binary(OP_REM, binary(OP_ADD, i, j), kernels_number(TY_I64, 7)));
    kernels_check(0);
}

/* The last row ends half way through a vector of i64, which takes two registers. */
UNIT_TEST(a_masked_row_is_not_read_past_its_end) {
    kernels_start("i3 j12");
    kernels_stage(STAGE_MAP, "ij", "");
    value_id x = kernels_load(TY_I64, "ij", kernels_load_from(TY_BOOL, "i", (bool[]){false, true, true}));
    kernels_store("ji", binary(OP_ADD, x, kernels_axis('j')));
    kernels_store("ij", binary(OP_LT, kernels_axis('j'), binary(OP_ADD, x, kernels_axis('i'))));
    kernels_check(0);
}

UNIT_TEST(long_chains_are_cut_into_loops) {
    for (int transposed = 0; transposed < 2; transposed++) {
        kernels_start(transposed ? "i40 j37" : "i3 j1003");
        kernels_stage(STAGE_MAP, "ij", "");
        value_id x = load(transposed ? "ji" : "ij"), y = binary(OP_ADD, binary(OP_MUL, x, load("j")), load("i"));
        value_id early = binary(OP_MUL, y, binary(OP_SUB, binary(OP_MUL, y, y), x)), late = early;
        /* Six make more values than loop fission can hand on. */
        for (int i = 0; i < (transposed ? 1 : 6); i++) late = binary(OP_ADD, unary(OP_SIGMOID, late), y);
        kernels_store("ij", binary(OP_MUL, late, where(binary(OP_LT, y, x), unary(OP_TANH, x), 1)));
        kernels_store("ij", early);
        kernels_check(1e-5);
    }
}

UNIT_TEST(sums_go_along_and_across) {
    FOR_EACH(size, "i3 j70001", "i301 j1100", "i20011 j3", "i5 j0") {
        for (int across = 0; across < 2; across++) {
            kernels_start(*size);
            kernels_stage(STAGE_REDUCE, across ? "j" : "i", across ? "i" : "j");
            kernels_store(across ? "j" : "i", binary(OP_ADD, unary(OP_SUM, load("ij")), load("")));
            kernels_check(1e-4);
        }
    }
}

/* Of integers, so that a term that is dropped or taken twice shows. */
static void check_exact_sum(const char *size, ty_dtype dtype, const char *outer, const char *inner,
                            const char *layout) {
    kernels_start(size);
    kernels_stage(STAGE_REDUCE, outer, inner);
    kernels_store(outer, unary(OP_SUM, kernels_load(dtype, layout, NO_VALUE)));
    kernels_check(0);
}

UNIT_TEST(narrow_rows_go_to_several_accumulators) {
    check_exact_sum("h3 i103 j9", TY_I32, "j", "hi", "hij");
    check_exact_sum("h1 i40 j70", TY_I32, "j", "hi", "hij");
}

UNIT_TEST(a_long_row_is_read_as_streams) {
    check_exact_sum("i1 j131101", TY_I64, "i", "j", "ij");
    check_exact_sum("i2 j131072", TY_I64, "i", "j", "ij");
}

UNIT_TEST(a_long_sum_goes_in_blocks) {
    kernels_start("i4100 j4100");
    kernels_stage(STAGE_REDUCE, "", "ij");
    kernels_store("", unary(OP_SUM, kernels_number(TY_F32, 0.1)));
    kernels_check(2e-6);
}

UNIT_TEST(extremes_and_their_positions) {
    static const op ops[] = {OP_ARGMAX, OP_ARGMIN, OP_REDUCE_MAX};
    FOR_EACH(size, "i3 j7 k40001", "i150 j33 k5", "i70 j3 k2") {
        for (size_t i = 0; i < LENGTH_OF(ops); i++) {
            kernels_start(*size);
            kernels_stage(STAGE_REDUCE, "i", "jk");
            value_id x = kernels_cast(OP_CAST, TY_F32, kernels_load(TY_I16, i == 1 ? "kji" : "ikj", NO_VALUE));
            kernels_store("i", unary(ops[i], i == 0 ? x : where(binary(OP_LT, x, kernels_number(TY_F32, 99)), x, NAN)));
            kernels_check(0);
        }
    }
}

static void check_product(const char *size, ty_dtype dtype, const char *outer, const char *inner, const char *left,
                          const char *right) {
    kernels_start(size);
    kernels_stage(STAGE_REDUCE, outer, inner);
    value_id sum = dot(kernels_load(dtype, left, NO_VALUE), kernels_load(dtype, right, NO_VALUE));
    kernels_store(outer, binary(OP_ADD, sum, kernels_load(dtype, outer + 1, NO_VALUE)));
    kernels_check(dtype == TY_F32 ? 1e-4 : 1e-12);
}

UNIT_TEST(matmuls_of_every_transposition) {
    check_product("m70 n259 k263", TY_F32, "mn", "k", "mk", "kn");
    check_product("m70 n259 k263", TY_F32, "mn", "k", "km", "nk");
    check_product("b3 m13 n50 k33", TY_F64, "bmn", "k", "bmk", "nk");
    check_product("m2500 n10 k7", TY_F32, "mn", "k", "mk", "nk");
    check_product("m1100 n770 k41", TY_F32, "mn", "k", "km", "kn");
    check_product("m9 n9 k0", TY_F32, "mn", "k", "mk", "kn");
}

/* Rows of x are packed end to end, and a transpose from c writes them out of order. */
UNIT_TEST(a_packed_rows_tail_spares_the_next_row_of_b) {
    FOR_EACH(size, "m16 c16 x9 k3", "m7 c19 x67 k3") {
        check_product(*size, TY_F32, "mcx", "k", "mk", "kxc");
        check_product(*size, TY_F32, "mcx", "k", "mk", "xkc");
    }
    check_product("m16 c16 y2 x9 k3", TY_F32, "mcyx", "k", "mk", "kxyc");
}

UNIT_TEST(a_packed_rows_tail_spares_the_next_row_of_a) {
    FOR_EACH(size, "m23 n40 c16 x9", "m23 n40 c5 x67") {
        kernels_start(*size);
        kernels_stage(STAGE_REDUCE, "mn", "cx");
        kernels_store("mn", dot(widened(TY_BF16, "mxc"), load("cxn")));
        kernels_check(1e-4);
    }
}

UNIT_TEST(thin_and_deep_matmuls) {
    check_product("n301 k333", TY_F32, "n", "k", "k", "nk");
    check_product("m3 n301 k333", TY_F32, "mn", "k", "mk", "kn");
    check_product("m3 n31 k5000", TY_F32, "mn", "k", "mk", "nk");
    check_product("m45 n3 k333", TY_F32, "mn", "k", "mk", "kn");
    check_product("m7 n21 k9001", TY_F32, "mn", "k", "mk", "kn");
}

UNIT_TEST(convolutions_and_their_gradients) {
    check_product("n3 o20 h26 w11 c33 y3 x3", TY_F32, "nohw", "cyx", "nc(hy)(wx)", "ocyx");
    check_product("n2 o7 h9 w56 c3 y3 x3", TY_F32, "nohw", "cyx", "nc(2hy)(2wx)", "ocyx");
    check_product("n17 o20 h26 w11 c5 y3 x3", TY_F32, "ocyx", "nhw", "nc(hy)(wx)", "nohw");
    check_product("n2 c5 h9 w26 y3 x3", TY_F32, "nchw", "yx", "nc(hy)(wx)", "cyx");
}

/* The image is padded by masks alone: its first row and its last column count as padding. */
static value_id padded_pixel(double fill) {
    value_id row = binary(OP_ADD, kernels_axis('h'), kernels_axis('y'));
    value_id column = binary(OP_ADD, kernels_axis('w'), kernels_axis('x'));
    value_id inside = binary(OP_AND, binary(OP_LE, kernels_number(TY_I64, 1), row),
                             binary(OP_LT, column, kernels_number(TY_I64, 10)));
    return where(inside, kernels_load(TY_F32, "(hy)(wx)c", inside), fill);
}

UNIT_TEST(stencils_take_groups_of_pixels_and_a_row_of_padding) {
    FOR_EACH(size, "h3 w9 c37 y3 x3", "h2 w11 c16 y5 x5", "h2 w3 c16 y0 x2") {
        kernels_start(*size);
        kernels_stage(STAGE_REDUCE, "hwc", "yx");
        kernels_store("hwc", binary(OP_ADD, dot(padded_pixel(0), load("yxc")), load("c")));
        kernels_check(1e-5);
    }
    kernels_start("h3 w9 c21 y2 x3");
    kernels_stage(STAGE_REDUCE, "hwc", "yx");
    kernels_store("hwc", unary(OP_REDUCE_MAX, padded_pixel(-0.25)));
    kernels_check(0);
}

UNIT_TEST(a_strip_may_begin_and_end_within_a_line_of_pixels) {
    check_product("h23 w11 o40 y3 x3 c9", TY_F32, "hwo", "yxc", "(hy)(wx)c", "yxco");
}

UNIT_TEST(factors_are_any_expression) {
    kernels_start("m41 n75 k300");
    kernels_stage(STAGE_REDUCE, "mn", "k");
    value_id left = kernels_load(TY_F32, "mk", binary(OP_LE, kernels_axis('m'), kernels_axis('k')));
    value_id sum = dot(left, kernels_cast(OP_CAST, TY_F32, kernels_load(TY_F16, "nk", NO_VALUE)));
    kernels_store("mn", unary(OP_TANH, sum));
    kernels_store("nm", binary(OP_MUL, sum, load("mn")));
    kernels_check(1e-4);
}

static void add_softmax(const char *rows, const char *all, const char *layout) {
    kernels_stage(STAGE_REDUCE, rows, "j");
    kernels_store("0", unary(OP_REDUCE_MAX, load(layout)));
    kernels_stage(STAGE_MAP, all, "");
    kernels_store("1j", unary(OP_EXP, binary(OP_SUB, load(layout), load("0"))));
    kernels_stage(STAGE_REDUCE, rows, "j");
    kernels_store("2", unary(OP_SUM, load("1j")));
    kernels_stage(STAGE_MAP, all, "");
    kernels_store(layout, binary(OP_DIV, load("1j"), load("2")));
}

UNIT_TEST(rows_pass_through_scratch) {
    FOR_EACH(size, "b2 i75 j1001", "b2 i301 j10") {
        for (int across = 0; across < 2; across++) {
            kernels_start(*size);
            kernels_rows(2);
            add_softmax("bi", "bij", across ? "bji" : "bij");
            kernels_check(1e-6);
        }
    }
    kernels_start("j5000");
    add_softmax("", "j", "j");
    kernels_check(1e-6);
}

/* With `later`, a row sees the columns from its own on, as in the gradient of the keys. */
static value_id visible(bool later) {
    value_id i = binary(OP_ADD, kernels_axis('i'), kernels_number(TY_I64, 5)), j = kernels_axis('j');
    return later ? binary(OP_LE, i, j) : binary(OP_LE, j, i);
}

UNIT_TEST(attention_contracts_within_rows) {
    FOR_EACH(size, "h2 i301 j600 d24", "h3 i2 j77 d64") {
        for (int later = 0; later < 2; later++) {
            kernels_start(*size);
            kernels_rows(2);
            kernels_stage(STAGE_REDUCE, "hij", "d");
            kernels_store("0j", where(visible(later), dot(load("hid"), load("hjd")), -INFINITY));
            kernels_stage(STAGE_REDUCE, "hi", "j");
            kernels_store("1", unary(OP_REDUCE_MAX, load("0j")));
            kernels_stage(STAGE_MAP, "hij", "");
            kernels_store("2j", where(visible(later), unary(OP_EXP, binary(OP_SUB, load("0j"), load("1"))), 0));
            kernels_stage(STAGE_REDUCE, "hi", "j");
            kernels_store("3", unary(OP_SUM, load("2j")));
            kernels_stage(STAGE_REDUCE, "hid", "j");
            kernels_store("hid", binary(OP_DIV, dot(load("2j"), load("hjd")), load("3")));
            kernels_check(1e-5);
        }
    }
}

UNIT_TEST(scans_and_sorts) {
    static const struct {
        op op;
        ty_dtype dtype;
    } cases[] = {{OP_CUMSUM, TY_F32},  {OP_CUMPROD, TY_I32}, {OP_ARGSORT, TY_F32},
                 {OP_ARGSORT, TY_F64}, {OP_ARGSORT, TY_I8},  {OP_ARGSORT, TY_BOOL}};
    for (size_t i = 0; i < 2 * LENGTH_OF(cases); i++) {
        kernels_start(i % 2 ? "i37 j50" : "i5 j3001");
        kernels_stage(STAGE_SCAN, "i", "j");
        const char *layout = i % 2 ? "ji" : "ij";
        kernels_store(layout, unary(cases[i / 2].op, kernels_load(cases[i / 2].dtype, layout, NO_VALUE)));
        kernels_check(1e-6);
    }
}

UNIT_TEST(scatters_add_in_order) {
    FOR_EACH(layout, "t", "tc") {
        kernels_start("t90 c301");
        kernels_stage(STAGE_SCATTER, "c", "t");
        value_id index = kernels_cast(OP_CAST, TY_I64, kernels_load(TY_U8, *layout, NO_VALUE));
        kernels_scatter(100, index, "c", load("tc"));
        kernels_check(0);
    }
}

static void permute_letters(char *into, const char *letters, ty_dims order) {
    for (size_t i = 0; i < strlen(letters); i++) into[i] = letters[order.at[i]];
}

/* M, N and K have two axes each, in another order in every array. TEST_SEED and TEST_RUNS choose the cases. */
UNIT_TEST(products_take_any_order_of_axes) {
    static const int extents[] = {2, 3, 5, 8, 9, 16, 19};
    int64_t first = environment_number("TEST_SEED", 0), end = first + environment_number("TEST_RUNS", 2);
    for (int64_t seed = first; seed < end; seed++) {
        uint64_t draws = (uint64_t)seed;
        char size[64] = "", left[5] = "", right[5] = "", result[5] = "";
        for (const char *axis = "abcdkl"; *axis; axis++)
            sprintf(size + strlen(size), " %c%d", *axis, extents[random_below(&draws, LENGTH_OF(extents))]);
        permute_letters(left, "abkl", random_order(&draws, 4));
        permute_letters(right, "cdkl", random_order(&draws, 4));
        permute_letters(result, "abcd", random_order(&draws, 4));
        print_message("seed %d:%s, %s x %s to %s\n", (int)seed, size, left, right, result);
        kernels_start(size + 1);
        kernels_stage(STAGE_REDUCE, result, "kl");
        value_id a = widened(random_below(&draws, 2) ? TY_F32 : TY_BF16, left);
        kernels_store(result, dot(a, random_below(&draws, 2) ? load(right) : binary(OP_ADD, load(right), load("d"))));
        kernels_check(1e-4);
    }
}
