/* Attention, against the same thing made of a softmax and two matrix products. */
#include "support.h"

#include <string.h>

enum { QUERY, KEY, VALUE, MASK };

static ty_tensor *plain_attention(ty_tensor *const *in, const ty_attention_options *o) {
    ty_tensor *key = in[KEY], *value = in[VALUE];
    if (o->enable_gqa) {
        int64_t group = ty_extent(in[QUERY], -3) / ty_extent(key, -3);
        key = ty_repeat_interleave(key, group, -3);
        value = ty_repeat_interleave(value, group, -3);
    }
    double scale = isnan(o->scale) ? 1 / sqrt((double)ty_extent(key, -1)) : o->scale;
    ty_tensor *scores = ty_mul(ty_matmul(in[QUERY], ty_transpose(key, -1, -2)), ty_float(scale));
    ty_tensor *hidden = ty_float(-INFINITY), *mask = o->attn_mask;
    if (mask) scores = ty_dtype_of(mask) == TY_BOOL ? ty_where(mask, scores, hidden) : ty_add(scores, mask);
    int64_t queries = ty_extent(scores, -2), keys = ty_extent(scores, -1);
    ty_tensor *seen =
        ty_tril(ty_ones(TY_DIMS(queries, keys), TY_BOOL), o->causal == TY_CAUSAL_END ? keys - queries : 0);
    if (o->causal != TY_CAUSAL_NONE) scores = ty_where(seen, scores, hidden);
    return ty_matmul(ty_dropout(ty_softmax(scores, -1), o->dropout_p, true), value);
}

static ty_tensor *fused_attention(ty_tensor *const *in, const ty_attention_options *o) {
    return ty_scaled_dot_product_attention(in[QUERY], in[KEY], in[VALUE], o);
}

/* The two passes apart, each drawing from a generator of its own. */
static void check_passes(ty_tensor *const *in, size_t count, const ty_attention_options *o, ty_tensor *expected,
                         ty_tensor *const *expected_gradients) {
    ty_attention_options own = *o;
    own.generator = ty_generator_new(1);
    ty_tensor *saved[3], *gradients[MASK + 1];
    expect_ok(ty_attention_forward(in[QUERY], in[KEY], in[VALUE], &own, saved));
    expect_ok(ty_generator_manual_seed(own.generator, 1));
    expect_ok(ty_attention_backward(noise(ty_shape(expected), TY_F64, 4), in[QUERY], in[KEY], in[VALUE], saved[0],
                                    saved[1], saved[2], &own, gradients));
    ty_generator_free(own.generator);
    assert_false(ty_requires_grad(saved[0]) || ty_requires_grad(gradients[QUERY]));
    assert_int_equal(gradients[MASK] != NULL, o->attn_mask && ty_dtype_of(o->attn_mask) != TY_BOOL);
    expect_ok(ty_eval(gradients, count));
    expect_close(saved[0], expected, 1e-12);
    for (size_t i = 0; i < count; i++) expect_close(gradients[i], expected_gradients[i], 1e-12);
}

/* Compares the outputs, and the gradients up to the given order. */
static void check(ty_dims query, ty_dims key, ty_dims value, const ty_attention_options *o, int order) {
    ty_tensor *in[] = {ty_parameter(noise(query, TY_F64, 1)), ty_parameter(noise(key, TY_F64, 2)),
                       ty_parameter(noise(value, TY_F64, 3)), o->attn_mask};
    size_t count = o->attn_mask && ty_requires_grad(o->attn_mask) ? MASK + 1 : MASK;
    ty_tensor *results[2], *gradients[2][MASK + 1];
    for (int way = 0; way < 2; way++) {
        expect_ok(ty_manual_seed(1));
        ty_tensor *y = results[way] = way ? plain_attention(in, o) : fused_attention(in, o);
        for (int n = 0; n < order; n++) {
            expect_ok(ty_gradients_with(y, noise(ty_shape(y), TY_F64, 4), in, count, gradients[way]));
            y = gradients[way][KEY];
        }
        expect_ok(ty_eval(gradients[way], count));
    }
    expect_close(results[0], results[1], 1e-12);
    for (size_t i = 0; i < count; i++) expect_close(gradients[0][i], gradients[1][i], 1e-12);
    if (order == 1) check_passes(in, count, o, results[1], gradients[1]);
}

/* With 8 heads or more, the gradients may take one pass. */
static void check_heads(const ty_attention_options *o, int order) {
    check(TY_DIMS(4, 2, 3, 5, 4), TY_DIMS(4, 2, 3, 7, 4), TY_DIMS(4, 2, 3, 7, 6), o, order);
    check(TY_DIMS(2, 3, 5, 4), TY_DIMS(2, 3, 7, 4), TY_DIMS(2, 3, 7, 6), o, order);
}

TEST(plain_and_scaled) {
    ty_attention_options o = ty_attention_defaults();
    check_heads(&o, 1);
    o.scale = -3;
    check_heads(&o, 1);
}

TEST(causal_from_either_end) {
    ty_attention_options o = ty_attention_defaults();
    for (o.causal = TY_CAUSAL_START; o.causal <= TY_CAUSAL_END; o.causal++) {
        check_heads(&o, 1);
        check(TY_DIMS(150, 8), TY_DIMS(170, 8), TY_DIMS(170, 8), &o, 1);
        check(TY_DIMS(8, 101, 9), TY_DIMS(8, 110, 9), TY_DIMS(8, 110, 5), &o, 1);
    }
}

TEST(few_heads_of_many_keys_are_split) {
    ty_attention_options o = ty_attention_defaults();
    o.enable_gqa = true;
    o.dropout_p = 0.2;
    for (o.causal = TY_CAUSAL_NONE; o.causal <= TY_CAUSAL_END; o.causal++)
        check(TY_DIMS(4, 90, 4), TY_DIMS(2, 134, 4), TY_DIMS(2, 134, 3), &o, 1);
}

TEST(a_bool_mask_with_causality) {
    ty_attention_options o = ty_attention_defaults();
    o.attn_mask = TENSOR(TY_BOOL, TY_DIMS(2, 1, 1, 7), 1, 0, 1, 1, 0, 1, 0, 1, 1, 0, 0, 1, 1, 1);
    o.causal = TY_CAUSAL_END;
    check_heads(&o, 1);
}

TEST(a_float_mask_gets_its_gradient) {
    ty_attention_options o = ty_attention_defaults();
    o.attn_mask = ty_parameter(noise(TY_DIMS(3, 1, 7), TY_F64, 5));
    check_heads(&o, 1);
}

TEST(grouped_heads_with_a_mask_for_each) {
    ty_attention_options o = ty_attention_defaults();
    o.enable_gqa = true;
    o.causal = TY_CAUSAL_START;
    o.attn_mask = ty_parameter(noise(TY_DIMS(6, 5, 7), TY_F64, 5));
    check(TY_DIMS(2, 6, 5, 4), TY_DIMS(2, 2, 7, 4), TY_DIMS(2, 2, 7, 3), &o, 1);
    check(TY_DIMS(4, 6, 5, 6), TY_DIMS(4, 2, 7, 6), TY_DIMS(4, 2, 7, 3), &o, 1);
}

TEST(leading_axes_broadcast) {
    ty_attention_options o = ty_attention_defaults();
    check(TY_DIMS(3, 5, 4), TY_DIMS(2, 1, 7, 4), TY_DIMS(7, 2), &o, 1);
}

TEST(dropout_drops_the_same_weights_in_every_pass) {
    ty_attention_options o = ty_attention_defaults();
    o.dropout_p = 0.4;
    o.causal = TY_CAUSAL_START;
    check_heads(&o, 1);
}

TEST(gradients_can_be_differentiated) {
    ty_attention_options o = ty_attention_defaults();
    o.causal = TY_CAUSAL_END;
    check(TY_DIMS(2, 3, 4), TY_DIMS(2, 5, 4), TY_DIMS(2, 5, 2), &o, 2);
    check(TY_DIMS(8, 3, 4), TY_DIMS(8, 5, 4), TY_DIMS(8, 5, 2), &o, 2);
}

TEST(a_query_that_sees_no_key_gives_zeros) {
    ty_tensor *in[] = {ty_parameter(ty_zeros(TY_DIMS(2, 1), TY_F32)), ty_parameter(TENSOR(TY_F32, TY_DIMS(2, 1), 1, 2)),
                       ty_parameter(TENSOR(TY_F32, TY_DIMS(2, 1), 2, 6))};
    ty_attention_options o = ty_attention_defaults();
    o.attn_mask = TENSOR(TY_BOOL, TY_DIMS(2, 2), 0, 0, 1, 1);
    ty_tensor *y = fused_attention(in, &o);
    expect_ok(ty_backward(ty_sum(y, TY_ALL, false)));
    expect_values(y, 0, 4);
    expect_values(ty_grad(in[QUERY]), 0, 1);
    expect_values(ty_grad(in[KEY]), 0, 0);
    expect_values(ty_grad(in[VALUE]), 0.5, 0.5);
    ty_tensor *none = ty_zeros(TY_DIMS(0, 1), TY_F32);
    expect_values(ty_scaled_dot_product_attention(in[QUERY], none, none, NULL), 0, 0);
}

TEST(with_a_plain_softmax_it_gives_nan) {
    ty_tensor *x = ty_ones(TY_DIMS(2, 1), TY_F32);
    ty_attention_options options = ty_attention_defaults();
    options.attn_mask = TENSOR(TY_F32, TY_DIMS(2, 2), -INFINITY, -INFINITY, 0, -INFINITY);
    options.plain_softmax = true;
    expect_values(ty_scaled_dot_product_attention(x, x, x, &options), NAN, 1);
    options.version = 1; /* where the field was padding */
    expect_values(ty_scaled_dot_product_attention(x, x, x, &options), 0, 1);
}

TEST(a_row_masked_by_a_huge_number_still_has_weights_that_sum_to_1) {
    ty_tensor *zeros = ty_zeros(TY_DIMS(4, 1), TY_F32), *value = ty_parameter(ty_ones(TY_DIMS(4, 1), TY_F32));
    ty_attention_options o = ty_attention_defaults();
    o.attn_mask = F32(-1e30);
    expect_ok(ty_backward(ty_sum(ty_scaled_dot_product_attention(zeros, zeros, value, &o), TY_ALL, false)));
    expect_values(ty_grad(value), 1, 1, 1, 1);
}

TEST(narrow_floats_round_once) {
    ty_tensor *narrow = noise(TY_DIMS(2, 9, 8), TY_BF16, 1), *wide = ty_cast(narrow, TY_F32);
    ty_tensor *y = ty_scaled_dot_product_attention(narrow, narrow, narrow, NULL);
    expect_dtype(y, TY_BF16);
    expect_close(y, ty_scaled_dot_product_attention(wide, wide, wide, NULL), 0x1p-8);
}

enum { HEADS = 2, LENGTH = 1024 };

/* Reads the loss first, as a training loop may, and allows less than a byte for each score. */
static void expect_no_stored_scores(const ty_attention_options *o, int64_t key_heads, ty_dtype dtype) {
    expect_ok(ty_set_threads(1)); /* each thread has a workspace */
    ty_tensor *in[MASK], *gradients[MASK];
    for (int i = 0; i < MASK; i++)
        in[i] = ty_parameter(noise(TY_DIMS(1, i == QUERY ? HEADS : key_heads, LENGTH, 4), dtype, (uint64_t)i));
    int64_t before = ty_stat(TY_STAT_BYTES_LIVE);
    ty_reset_peak();
    ty_tensor *loss = ty_sum(ty_square(fused_attention(in, o)), TY_ALL, false);
    expect_ok(loss);
    expect_ok(ty_gradients(loss, in, MASK, gradients));
    expect_ok(ty_eval(gradients, MASK));
    assert_in_range(ty_stat(TY_STAT_BYTES_PEAK) - before, 0, (int64_t)HEADS * LENGTH * LENGTH);
}

TEST(scores_are_not_stored_with_causality_and_dropout) {
    ty_attention_options o = ty_attention_defaults();
    o.causal = TY_CAUSAL_START;
    o.dropout_p = 0.1;
    expect_no_stored_scores(&o, HEADS, TY_F32);
}

TEST(scores_are_not_stored_with_a_mask_and_grouped_narrow_heads) {
    ty_attention_options o = ty_attention_defaults();
    o.attn_mask = noise(TY_DIMS(LENGTH), TY_BF16, 7);
    o.enable_gqa = true;
    expect_no_stored_scores(&o, 1, TY_BF16);
}

TEST(scores_are_not_stored_for_the_gradient_of_a_bias_that_a_batch_shares) {
    enum { BATCH = 16, SHORTER = 256 };
    expect_ok(ty_set_threads(1));
    ty_tensor *x = noise(TY_DIMS(BATCH, HEADS, SHORTER, 4), TY_F32, 1), *gradient;
    ty_attention_options o = ty_attention_defaults();
    o.attn_mask = ty_parameter(noise(TY_DIMS(HEADS, SHORTER, SHORTER), TY_F32, 2));
    int64_t before = ty_stat(TY_STAT_BYTES_LIVE);
    ty_reset_peak();
    ty_tensor *loss = ty_sum(ty_square(ty_scaled_dot_product_attention(x, x, x, &o)), TY_ALL, false);
    expect_ok(ty_gradients(loss, &o.attn_mask, 1, &gradient));
    expect_ok(gradient);
    assert_in_range(ty_stat(TY_STAT_BYTES_PEAK) - before, 0, (int64_t)BATCH * HEADS * SHORTER * SHORTER * 2);
}

TEST(scores_are_not_stored_when_the_gradients_meet) {
    enum { MANY_HEADS = 8, SHORTER = 512 };
    expect_ok(ty_set_threads(1));
    ty_tensor *x = ty_parameter(noise(TY_DIMS(MANY_HEADS, SHORTER, 4), TY_F32, 1)), *gradient;
    ty_tensor *mixed = ty_matmul(x, noise(TY_DIMS(4, 4), TY_F32, 2));
    for (int own = QUERY; own <= MASK; own++) {
        ty_tensor *in[] = {own == QUERY ? mixed : x, own == KEY ? mixed : x, own == VALUE ? mixed : x};
        int64_t before = ty_stat(TY_STAT_BYTES_LIVE);
        ty_reset_peak();
        expect_ok(ty_gradients(ty_sum(ty_square(fused_attention(in, NULL)), TY_ALL, false), &x, 1, &gradient));
        expect_ok(gradient);
        assert_in_range(ty_stat(TY_STAT_BYTES_PEAK) - before, 0, (int64_t)MANY_HEADS * SHORTER * SHORTER / 2);
    }
}

static void expect_one_pass(int64_t heads, int64_t key_heads) {
    ty_attention_options o = ty_attention_defaults();
    o.causal = TY_CAUSAL_START;
    o.enable_gqa = true;
    ty_tensor *in[MASK], *gradients[2][MASK], *seed = noise(TY_DIMS(2, heads, 130, 16), TY_F32, 4);
    for (int i = 0; i < MASK; i++)
        in[i] = ty_parameter(noise(TY_DIMS(2, i == QUERY ? heads : key_heads, 130, 16), TY_F32, (uint64_t)i));
    ty_tensor *y = fused_attention(in, &o);
    expect_ok(y);
    for (int way = 0; way < 2; way++) {
        expect_ok(ty_set_threads(way ? 7 : 1));
        ty_profile *profile = ty_profile_start();
        expect_ok(ty_gradients_with(y, seed, in, MASK, gradients[way]));
        expect_ok(ty_eval(gradients[way], MASK));
        int passes = 0;
        for (size_t i = 0; i < ty_profile_count(profile); i++)
            passes += strstr(ty_profile_at(profile, i)->name, "x130 over 16 +") != NULL;
        ty_profile_free(profile);
        assert_int_equal(passes, 1);
    }
    for (int i = 0; i < MASK; i++) expect_same(gradients[0][i], gradients[1][i]);
}

TEST(on_llvm_the_gradients_take_one_pass) {
    ty_backend backend;
    expect_ok(ty_get_backend(&backend));
    if (backend != TY_BACKEND_LLVM) skip();
    expect_one_pass(4, 4);
    expect_one_pass(4, 1);
    expect_one_pass(2, 2);
}

static ty_status cross_gradients(ty_tensor *const *in, ty_tensor **out, void *seed) {
    return ty_gradients_with(fused_attention(in, NULL), seed, in, MASK, out);
}

TEST(one_trace_gives_the_gradients_for_every_number_of_keys) {
    ty_tensor *seed = noise(TY_DIMS(8, 9, 6), TY_F64, 4), *compiled[MASK], *plain[MASK], *in[MASK];
    ty_function *f = ty_compile(cross_gradients, seed, MASK, MASK, NULL);
    for (size_t i = KEY; i <= VALUE; i++) expect_ok(ty_function_dynamic(f, i, 1, "keys", 100));
    for (int64_t keys = 99; keys >= 0; keys -= 33) {
        for (int i = 0; i < MASK; i++) in[i] = ty_parameter(noise(TY_DIMS(8, i ? keys : 9, 6), TY_F64, (uint64_t)i));
        expect_ok(ty_call(f, in, MASK, compiled, MASK));
        expect_ok(cross_gradients(in, plain, seed));
        for (int i = 0; i < MASK; i++) expect_close(compiled[i], plain[i], 1e-12);
    }
    ty_function_free(f);
}

/* The queries attend to as many rows of the cache as the second input says. */
static ty_status attend_to_cache(ty_tensor *const *in, ty_tensor **out, void *cache) {
    ty_attention_options o = ty_attention_defaults();
    o.causal = TY_CAUSAL_END;
    ty_tensor *filled = ty_narrow_at(cache, 1, ty_int(0), in[1]);
    out[0] = ty_scaled_dot_product_attention(in[0], filled, filled, &o);
    return TY_OK;
}

TEST(one_trace_serves_every_length_of_a_cache) {
    ty_tensor *cache = noise(TY_DIMS(2, 40, 4), TY_F64, 1);
    ty_function *f = ty_compile(attend_to_cache, cache, 2, 1, NULL);
    expect_ok(ty_function_dynamic(f, 0, 1, "queries", 8));
    for (int64_t length = 3; length < 40; length += 12) {
        ty_tensor *in[] = {noise(TY_DIMS(2, length % 5, 4), TY_F64, 2), ty_int(length)}, *compiled, *plain;
        int64_t kernels = ty_stat(TY_STAT_KERNELS_COMPILED);
        expect_ok(ty_call(f, in, 2, &compiled, 1));
        if (length > 3) assert_int_equal(ty_stat(TY_STAT_KERNELS_COMPILED), kernels);
        expect_ok(attend_to_cache(in, &plain, cache));
        expect_close(compiled, plain, 1e-12);
    }
    ty_function_free(f);
}

TEST(misfits_name_their_cause) {
    ty_tensor *query = ty_zeros(TY_DIMS(4, 5, 8), TY_F32), *key = ty_zeros(TY_DIMS(2, 7, 8), TY_F32);
    expect_error(ty_scaled_dot_product_attention(query, key, key, NULL), TY_ERROR_SHAPE, "scaled_dot_product_attention",
                 "(4, 5, 8)", "(2, 7, 8)");
    expect_error(ty_scaled_dot_product_attention(query, query, ty_cast(query, TY_F16), NULL), TY_ERROR_DTYPE, "value",
                 "f16");
    ty_attention_options o = ty_attention_defaults();
    o.attn_mask = ty_zeros(TY_DIMS(5, 4), TY_BOOL);
    expect_error(ty_scaled_dot_product_attention(query, query, query, &o), TY_ERROR_SHAPE, "mask", "(5, 4)",
                 "(4, 5, 5)");
    o.attn_mask = I64(1);
    expect_error(ty_scaled_dot_product_attention(query, query, query, &o), TY_ERROR_DTYPE, "mask", "i64");
    ty_tensor *out[4], *row = ty_zeros(TY_DIMS(4, 5), TY_F32);
    expect_error(ty_attention_backward(query, query, query, query, query, row, key, NULL, out), TY_ERROR_SHAPE,
                 "inverse row sum", "(2, 7, 8)", "(4, 5)");
}
