/* What a kernel says of itself, and its verifier, on kernels that are written out by hand. */
#include "base/error.h"
#include "kernels_shorthand.h"
#include "schedule/kernel/analysis.h"
#include "schedule/kernel/verify.h"

#include <math.h>
#include <string.h>

/* Nothing here is compiled. */
size_t kernels_machine_count(void) { return 0; }
const char *kernels_machine_name(size_t machine) { return machine ? "" : "none"; }
const backend *kernels_compile(size_t machine, const kernel *k, program *p) {
    (void)machine, (void)k, (void)p;
    return NULL;
}

static value_id load_as(ty_dtype dtype, const char *layout) { return kernels_load(dtype, layout, NO_VALUE); }
static value_id cast(ty_dtype to, value_id x) { return kernels_cast(OP_CAST, to, x); }
static value_id causal(void) { return binary(OP_LE, kernels_axis('j'), kernels_axis('i')); }

/* Of the last stage. */
static axis_set axes(const char *letters) {
    axis_set set = 0;
    for (; *letters; letters++) set |= axis_bit(kernels_axis(*letters));
    return set;
}

static void expect_strides(stride_sets strides, const char *varies, const char *linear, const char *unit) {
    assert_int_equal(strides.varies, axes(varies));
    assert_int_equal(strides.linear, axes(linear));
    assert_int_equal(strides.unit, axes(unit));
}

UNIT_TEST(strides_follow_sums_and_multiples_of_positions) {
    kernels_start("i5 j6 k7");
    kernels_stage(STAGE_MAP, "ijk", "");
    value_id four = kernels_number(TY_I64, 4), i = kernels_axis('i'), j = kernels_axis('j'), k = kernels_axis('k');
    value_id mixed = binary(OP_ADD, binary(OP_ADD, binary(OP_MUL, i, four), j), binary(OP_DIV, k, four));
    value_id difference = binary(OP_SUB, i, j), square = binary(OP_MUL, i, j), window = load("i(2jk)");
    kernels_store("ijk", window);
    const kernel_stage *stage = kernels_finish()->stages;
    expect_strides(stage->strides[mixed], "ijk", "ij", "j");
    expect_strides(stage->strides[difference], "ij", "ij", "i");
    expect_strides(stage->strides[square], "ij", "", "");
    expect_strides(stage->strides[window], "ijk", "", "");
    expect_strides(access_strides(stage, &stage->values[window].access), "ijk", "ijk", "k");
    assert_int_equal(stage->reduction, NO_VALUE);
    assert_int_equal(stage_volume(stage, axes("ik")), 16 * 16);
}

UNIT_TEST(an_epilogue_does_not_use_the_terms) {
    kernels_start("i5 j6");
    kernels_stage(STAGE_REDUCE, "i", "j");
    value_id terms = load("ij"), sum = unary(OP_SUM, terms), bias = load("i");
    kernels_store("i", binary(OP_ADD, sum, bias));
    const kernel_stage *stage = kernels_finish()->stages;
    bool marks[32] = {false};
    stage_mark_stores(stage, marks);
    stage_mark_uses(stage, marks, NULL);
    assert_true(marks[sum] && marks[bias] && marks[kernels_axis('i')]);
    assert_false(marks[terms] || marks[kernels_axis('j')] || stage->contracts);
}

UNIT_TEST(only_scans_of_floats_accumulate_more_widely) {
    static const struct {
        op op;
        ty_dtype terms, accumulator;
    } cases[] = {{OP_SUM, TY_F32, TY_F32},     {OP_ARGMAX, TY_F32, TY_F32}, {OP_CUMSUM, TY_F32, TY_F64},
                 {OP_CUMPROD, TY_F32, TY_F64}, {OP_CUMSUM, TY_I32, TY_I32}, {OP_ARGSORT, TY_F32, TY_F32}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        bool scans = op_is(cases[i].op, OP_CLASS_SCAN);
        kernels_start("i5 j6");
        kernels_stage(scans ? STAGE_SCAN : STAGE_REDUCE, "i", "j");
        kernels_store(scans ? "ij" : "i", unary(cases[i].op, load_as(cases[i].terms, "ij")));
        assert_int_equal(stage_accumulator(kernels_finish()->stages), cases[i].accumulator);
    }
}

UNIT_TEST(a_convolution_is_a_contraction_of_its_stored_dtypes) {
    kernels_start("g2 n3 o8 w9 c4 x3");
    kernels_stage(STAGE_REDUCE, "ngow", "cx");
    value_id image = load_as(TY_BF16, "ngc(wx)"), wide = cast(TY_F32, image), weights = load("gocx");
    kernels_store("ngow", dot(wide, weights));
    const kernel_stage *stage = kernels_finish()->stages;
    const kernel_contraction *c = &stage->contraction;
    assert_true(stage_contracts_floats(stage) && c->accumulator == TY_F32);
    assert_true(c->factors[0].value == wide && c->factors[0].stored == image && c->factors[0].dtype == TY_BF16);
    assert_true(c->factors[1].value == weights && c->factors[1].stored == weights && c->factors[1].dtype == TY_F32);
    assert_true(c->batch == axes("g") && c->factors[0].axes == axes("nw") && c->factors[1].axes == axes("o"));
    assert_true(c->k == axes("cx") && c->factors[0].scale == NO_VALUE && c->factors[1].scale == NO_VALUE);
}

UNIT_TEST(integers_contract_and_only_exact_casts_are_widenings) {
    kernels_start("m4 n5 k6");
    kernels_stage(STAGE_REDUCE, "mn", "k");
    value_id left = cast(TY_I32, load_as(TY_U8, "mk"));
    kernels_store("mn", dot(left, cast(TY_I32, load_as(TY_F16, "nk"))));
    const kernel_stage *stage = kernels_finish()->stages;
    assert_true(stage->contracts && !stage_contracts_floats(stage) && stage->contraction.accumulator == TY_I32);
    assert_int_equal(stage->contraction.factors[0].dtype, TY_U8);
    assert_int_equal(stage->contraction.factors[1].dtype, TY_I32);
}

UNIT_TEST(a_factor_may_have_a_scale_on_each_block) {
    for (int per_element = 0; per_element < 2; per_element++) {
        kernels_start("m4 n5 b3 k32");
        kernels_stage(STAGE_REDUCE, "mn", "bk");
        value_id quants = load_as(TY_I8, "nbk"), scale = load(per_element ? "nbk" : "nb");
        value_id weights = binary(OP_MUL, scale, cast(TY_F32, quants));
        kernels_store("mn", dot(load("mbk"), weights));
        const kernel_factor *factor = &kernels_finish()->stages->contraction.factors[1];
        assert_int_equal(factor->value, weights);
        assert_int_equal(factor->stored, per_element ? weights : quants);
        assert_int_equal(factor->scale, per_element ? NO_VALUE : scale);
        assert_int_equal(factor->block, per_element ? 0 : axes("k"));
    }
}

enum { SCORES, MAXIMUM, WEIGHTS, ROW_SUM, OUTPUT };

/* The mask is applied to the scores alone, so only the maximum has it without a composite's liberties. */
static kernel *attention(bool in_composite) {
    kernels_start("i70 j90 d16");
    kernels_rows(1);
    kernels_transient(in_composite);
    kernels_stage(STAGE_REDUCE, "ij", "d");
    value_id visible = causal();
    kernels_store("0j", where(visible, dot(load("id"), load("jd")), -INFINITY));
    kernels_stage(STAGE_REDUCE, "i", "j");
    kernels_store("1", unary(OP_REDUCE_MAX, load("0j")));
    kernels_stage(STAGE_MAP, "ij", "");
    kernels_store("2j", unary(OP_EXP, binary(OP_SUB, load("0j"), load("1"))));
    kernels_stage(STAGE_REDUCE, "i", "j");
    kernels_store("3", unary(OP_SUM, load("2j")));
    kernels_stage(STAGE_REDUCE, "id", "j");
    kernels_store("id", binary(OP_DIV, dot(load("2j"), load("jd")), load("3")));
    return kernels_finish();
}

UNIT_TEST(a_composites_mask_reaches_every_stage) {
    const kernel *k = attention(true);
    assert_true(k->relaxed);
    assert_int_equal(k->stages[SCORES].mask.readers, stage_bit(MAXIMUM) | stage_bit(WEIGHTS));
    assert_int_equal(k->stages[WEIGHTS].mask.readers, stage_bit(ROW_SUM) | stage_bit(OUTPUT));
    const kernel_mask *mask = &k->stages[OUTPUT].mask;
    assert_true(mask->columns == axes("j") && mask->source == SCORES && mask->source_columns == axis_bit(1));
    assert_true(mask->comparison_count == 1 && value_is_op(&k->stages[SCORES].values[mask->comparisons[0]], OP_LE));
    assert_true(k->softmax.maximum == MAXIMUM && k->softmax.exponentials == WEIGHTS);
    assert_int_equal(k->softmax.sums, stage_bit(ROW_SUM) | stage_bit(OUTPUT));
}

UNIT_TEST(outside_a_composite_only_exact_skips_are_made) {
    const kernel *k = attention(false);
    assert_false(k->relaxed || k->softmax.sums);
    for (int i = 0; i < k->stage_count; i++) assert_int_equal(k->stages[i].mask.columns != 0, i == MAXIMUM);
}

/* A row of x, selected by the condition, goes through a scratch to a reduction. */
static void start_selection(void) {
    kernels_start("i70 j90");
    kernels_rows(1);
    kernels_transient(false);
    kernels_stage(STAGE_MAP, "ij", "");
}

static const kernel_mask *mask_of(value_id selected, op reduction, const char *read) {
    kernels_store("0j", selected);
    kernels_stage(STAGE_REDUCE, "i", "j");
    kernels_store("i", unary(reduction, load(read)));
    return &kernels_finish()->stages[1].mask;
}

UNIT_TEST(a_mask_must_hide_the_reductions_identity) {
    static const struct {
        op reduction;
        bool masked;
        double hidden;
    } cases[] = {{OP_SUM, true, 0},         {OP_SUM, false, 1},
                 {OP_PROD, true, 1},        {OP_REDUCE_MIN, true, INFINITY},
                 {OP_REDUCE_MAX, false, 0}, {OP_ARGMAX, false, -INFINITY}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        start_selection();
        value_id selected = where(causal(), load("ij"), cases[i].hidden);
        assert_int_equal(mask_of(selected, cases[i].reduction, "0j")->comparison_count, cases[i].masked);
    }
}

UNIT_TEST(a_mask_has_the_linear_comparisons_of_a_conjunction) {
    start_selection();
    value_id i = kernels_axis('i'), j = kernels_axis('j');
    value_id window = binary(OP_AND, causal(), binary(OP_LT, binary(OP_SUB, i, kernels_number(TY_I64, 9)), j));
    value_id others = binary(OP_AND, binary(OP_LT, binary(OP_MUL, j, j), i), load_as(TY_BOOL, "ij"));
    assert_int_equal(mask_of(where(binary(OP_AND, others, window), load("ij"), 0), OP_SUM, "0j")->comparison_count, 2);

    start_selection();
    value_id either = binary(OP_OR, causal(), load_as(TY_BOOL, "ij"));
    assert_int_equal(mask_of(where(either, load("ij"), 0), OP_SUM, "0j")->columns, 0);
}

UNIT_TEST(a_mask_is_lost_where_the_columns_move_or_a_zero_may_not_absorb) {
    start_selection();
    assert_int_equal(mask_of(where(causal(), load("ij"), 0), OP_SUM, "0-j")->columns, 0);
    start_selection();
    assert_int_equal(mask_of(binary(OP_MUL, where(causal(), load("ij"), 0), load("ij")), OP_SUM, "0j")->columns, 0);
    start_selection();
    value_id rounded = cast(TY_F32, cast(TY_BF16, where(causal(), load("ij"), 0)));
    assert_int_equal(mask_of(rounded, OP_SUM, "0j")->comparison_count, 1);
}

UNIT_TEST(a_sum_that_is_no_multiple_of_the_exponentials_is_not_rescaled) {
    kernel *k = attention(true);
    kernels_stage(STAGE_REDUCE, "i", "j");
    kernels_store("i", dot(load("2j"), load("2j")));
    kernels_stage(STAGE_REDUCE, "i", "j");
    kernels_store("i", unary(OP_SUM, binary(OP_ADD, load("2j"), load("ij"))));
    kernels_finish();
    assert_int_equal(k->softmax.sums, stage_bit(ROW_SUM) | stage_bit(OUTPUT));
    assert_int_equal(k->stages[WEIGHTS].mask.columns, 0);
}

static kernel_value *first_of(kernel_stage *stage, value_kind kind, op o) {
    kernel_value *v = stage->values;
    while (v->kind != kind || (kind == VALUE_OP && v->op != o)) v++;
    return v;
}

static void expect_fault(const kernel *k, const char *words) {
    assert_false(kernel_verify(k, "the pass"));
    const error *e = error_current();
    assert_int_equal(e->status, TY_ERROR_INTERNAL);
    if (!strstr(e->message, "the pass") || !strstr(e->message, words)) fail_msg("no '%s' in: %s", words, e->message);
}

/* Makes one change to a sound kernel `k`, whose stages are `s`. */
#define EXPECT_FAULT(change, words)                                                                                    \
    do {                                                                                                               \
        k = attention(true);                                                                                           \
        s = k->stages;                                                                                                 \
        (change);                                                                                                      \
        expect_fault(k, words);                                                                                        \
    } while (0)
#define OP_IN(stage, o) first_of(&s[stage], VALUE_OP, o)
#define LOAD_IN(stage) first_of(&s[stage], VALUE_LOAD, OP_NEG)

UNIT_TEST(the_verifier_finds_broken_values) {
    kernel *k;
    kernel_stage *s;
    EXPECT_FAULT(OP_IN(WEIGHTS, OP_SUB)->operands[0] = s[WEIGHTS].value_count - 1,
                 "of stage 2, operands must come before");
    EXPECT_FAULT(OP_IN(WEIGHTS, OP_EXP)->operands[1] = 0, "no operands beyond");
    EXPECT_FAULT(OP_IN(WEIGHTS, OP_EXP)->op = OP_VIEW, "must be elementwise");
    EXPECT_FAULT(OP_IN(WEIGHTS, OP_EXP)->dtype = TY_F64, "dtype that the op gives");
    EXPECT_FAULT(OP_IN(WEIGHTS, OP_SUB)->operands[0] = 0, "one dtype");
    EXPECT_FAULT(OP_IN(WEIGHTS, OP_SUB)->op = OP_XOR, "must take its operands");
    EXPECT_FAULT(OP_IN(WEIGHTS, OP_EXP)->axes = 1, "axes must follow");
    EXPECT_FAULT(s[SCORES].values[0].number = 3, "one of the stage's axes");
    EXPECT_FAULT(s[SCORES].values[s[SCORES].axes[1].extent].kind = VALUE_PARAMETER, "one of the kernel's");
    EXPECT_FAULT(LOAD_IN(SCORES)->access.number = k->argument_count, "must name an argument");
    EXPECT_FAULT(LOAD_IN(SCORES)->dtype = TY_F64, "dtype of its memory");
    EXPECT_FAULT(LOAD_IN(SCORES)->operands[0] = 0, "must be a bool");
    EXPECT_FAULT(LOAD_IN(SCORES)->access.terms[0].stride = 0, "a stride must be");
    EXPECT_FAULT(LOAD_IN(MAXIMUM)->access.number = 2, "by an earlier stage");

    kernels_start("i4");
    kernels_stage(STAGE_MAP, "i", "");
    kernels_store("i", cast(TY_F16, load_as(TY_F16, "i")));
    k = kernels_finish();
    first_of(k->stages, VALUE_OP, OP_CAST)->op = OP_NEG;
    expect_fault(k, "narrow floats");
}

UNIT_TEST(the_verifier_finds_broken_stages) {
    kernel *k;
    kernel_stage *s;
    EXPECT_FAULT(k->stage_count = 0, "numbers of stages");
    EXPECT_FAULT(k->row_axes = 3, "must be outer axes");
    EXPECT_FAULT(s[SCORES].axes[1].extent = 0, "an extent must be");
    EXPECT_FAULT(s[SCORES].axes[1].magnitude = 128, "power of four");
    EXPECT_FAULT(s[SCORES].axes[1].magnitude = 64, "no less than its extent");
    EXPECT_FAULT(s[WEIGHTS].values[s[WEIGHTS].axes[0].extent].bits++,
                 "in stage 2, all stages must have the same row axes");
    EXPECT_FAULT(s[WEIGHTS].kind = STAGE_REDUCE, "one reduction");
    EXPECT_FAULT(s[WEIGHTS].outer_count = 1, "no inner axes");
    EXPECT_FAULT(s[WEIGHTS].sums_rows = true, "store no scratch");
    EXPECT_FAULT(s[OUTPUT].stores[0].value = OP_IN(OUTPUT, OP_SUM)->operands[0], "axes that it reduces");
    EXPECT_FAULT(s[OUTPUT].stores[0].add = true, "only a scatter");
    EXPECT_FAULT(s[WEIGHTS].stores[0].access.number = 0, "stored by one stage");
    EXPECT_FAULT(k->arguments[k->argument_count - 1].written = false, "marked as written");
}

UNIT_TEST(the_verifier_finds_stale_descriptors) {
    kernel *k;
    kernel_stage *s;
    EXPECT_FAULT(s[SCORES].strides[0].unit = 0, "the strides");
    EXPECT_FAULT(s[MAXIMUM].reduction = 0, "the reduction");
    EXPECT_FAULT(s[OUTPUT].contraction.factors[0].dtype = TY_BF16, "the contraction");
    EXPECT_FAULT(OP_IN(SCORES, OP_MUL)->op = OP_ADD, "the contraction");
    EXPECT_FAULT(OP_IN(SCORES, OP_LE)->op = OP_NE, "the mask");
    EXPECT_FAULT(k->relaxed = false, "relaxed");
    EXPECT_FAULT(k->softmax.sums |= stage_bit(SCORES), "online softmax");
}
