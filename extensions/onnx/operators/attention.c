/* Attention, and rotary embeddings of positions. */
#include "operators/attention.h"

#include "operators/operands.h"

ty_tensor *onnx_split_heads(ty_tensor *x, int64_t heads) {
    return ty_transpose(ty_unflatten(x, 2, TY_DIMS(heads, ty_sym_floor_divide(ty_sym_size(x, 2), heads))), 1, 2);
}

ty_tensor *onnx_join_heads(ty_tensor *x) { return ty_flatten(ty_transpose(x, 1, 2), 2, 3); }

void onnx_attention_restrict(onnx_attention *a, ty_tensor *visible) {
    a->visible = a->visible ? ty_logical_and(a->visible, visible) : visible;
}

void onnx_attention_add(onnx_attention *a, ty_tensor *bias) {
    if (bias) a->bias = onnx_plus(ty_cast(bias, ty_dtype_of(a->query)), a->bias);
}

ty_tensor *onnx_attention_distances(const onnx_attention *a, ty_tensor *start) {
    return ty_sub(ty_add(start, ty_unsqueeze(ty_arange_along(a->query, 2), 1)), ty_arange_along(a->key, 2));
}

void onnx_attention_extend(onnx_attention *a, ty_tensor *past_key, ty_tensor *past_value, bool is_causal) {
    bool ends_together = ty_sym_size(a->query, 2) == ty_sym_size(a->key, 2);
    if (past_key || past_value) {
        a->key = ty_cat((ty_tensor *[]){past_key, a->key}, 2, 2);
        a->value = ty_cat((ty_tensor *[]){past_value, a->value}, 2, 2);
    }
    if (is_causal && past_key && !ends_together)
        onnx_attention_restrict(a, ty_ge(onnx_attention_distances(a, ty_size(past_key, 2)), ty_int(0)));
    else if (is_causal)
        a->causal = past_key ? TY_CAUSAL_END : TY_CAUSAL_START;
}

/* Keys or values, with a head for each of the queries'. */
static ty_tensor *for_each_head(const onnx_attention *a, ty_tensor *x, ty_dtype dtype) {
    int64_t repeats = ty_sym_floor_divide(ty_sym_size(a->query, 1), ty_sym_size(x, 1));
    return ty_repeat_interleave(ty_cast(x, dtype), repeats, 1);
}

/* A query that sees no key has weights of zero. */
static ty_tensor *weights_of(ty_tensor *scores, ty_tensor *sink) {
    if (sink) {
        ty_tensor *total = ty_logaddexp(ty_logsumexp(scores, TY_DIMS(-1), true), ty_reshape(sink, TY_DIMS(-1, 1, 1)));
        return ty_exp(ty_sub(scores, total));
    }
    ty_tensor *is_blind = ty_all(ty_isneginf(scores), TY_DIMS(-1), true);
    return ty_where(is_blind, ty_float(0), ty_softmax(ty_where(is_blind, ty_float(0), scores), -1));
}

static ty_tensor *in_stages(onnx_attention a, ty_tensor **stages) {
    ty_dtype dtype = ty_dtype_of(a.query), wide = onnx_wide_dtype(dtype);
    ty_tensor *scale = isnan(a.scale) ? ty_rsqrt(ty_cast(ty_size(a.query, 3), wide)) : ty_float(a.scale);
    ty_tensor *s = ty_matmul(ty_cast(a.query, wide), ty_transpose(for_each_head(&a, a.key, wide), 2, 3));
    stages[ONNX_SCORES_SCALED] = s = ty_mul(s, scale);
    if (a.softcap > 0) s = ty_mul(ty_tanh(ty_div(s, ty_float(a.softcap))), ty_float(a.softcap));
    stages[ONNX_SCORES_CAPPED] = s;
    ty_tensor *start = a.causal == TY_CAUSAL_END ? ty_sub(ty_size(a.key, 2), ty_size(a.query, 2)) : ty_int(0);
    if (a.causal) onnx_attention_restrict(&a, ty_ge(onnx_attention_distances(&a, start), ty_int(0)));
    s = onnx_plus(s, a.bias);
    stages[ONNX_SCORES_MASKED] = s = a.visible ? ty_where(a.visible, s, ty_float(-INFINITY)) : s;
    stages[ONNX_SCORES_WEIGHTS] = s = weights_of(s, a.sink ? ty_cast(a.sink, wide) : NULL);
    for (int i = 0; i < ONNX_SCORES_STAGES; i++) stages[i] = ty_cast(stages[i], dtype);
    return ty_cast(ty_matmul(s, for_each_head(&a, a.value, wide)), dtype);
}

ty_tensor *onnx_attend(const onnx_attention *a, ty_tensor *scores[ONNX_SCORES_STAGES]) {
    ty_tensor *unwanted[ONNX_SCORES_STAGES];
    if (scores || a->softcap > 0 || a->sink) return in_stages(*a, scores ? scores : unwanted);
    ty_attention_options o = ty_attention_defaults();
    o.attn_mask = !a->bias ? a->visible : !a->visible ? a->bias : ty_where(a->visible, a->bias, ty_float(-INFINITY));
    o.causal = a->causal;
    o.scale = a->scale;
    o.enable_gqa = true;
    return ty_scaled_dot_product_attention(a->query, a->key, ty_cast(a->value, ty_dtype_of(a->query)), &o);
}

/* A mask that is too short hides the keys beyond it. */
static void apply_mask(onnx_attention *a, ty_tensor *mask) {
    bool is_bool = ty_dtype_of(mask) == TY_BOOL;
    int64_t missing = ty_sym_max(ty_sym_sub(ty_sym_size(a->key, 2), ty_sym_size(mask, -1)), 0);
    if (!is_bool) mask = ty_cast(mask, ty_dtype_of(a->query));
    mask = ty_pad(mask, TY_DIMS(0, missing), TY_PAD_CONSTANT, is_bool ? NULL : ty_float(-INFINITY));
    (is_bool ? onnx_attention_restrict : onnx_attention_add)(a, mask);
}

static ty_tensor *attention(onnx_call *c) {
    enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
    int rank = c->in[QUERY]->shape.rank;
    if (!onnx_rank_within(c, QUERY, 3, 4) || !onnx_rank_within(c, KEY, rank, rank) ||
        !onnx_rank_within(c, VALUE, rank, rank))
        return NULL;
    int64_t heads = onnx_count(c, "q_num_heads", 0, rank == 3), key_heads = onnx_count(c, "kv_num_heads", 0, rank == 3);
    int64_t left = onnx_count(c, "left_window_size", -1, -1), right = onnx_count(c, "right_window_size", -1, -1);
    int64_t stage = onnx_count(c, "qk_matmul_output_mode", 0, 0);
    if (stage >= ONNX_SCORES_STAGES) return onnx_fail(c, TY_ERROR_ARGUMENT, "qk_matmul_output_mode must be at most 3");
    bool is_causal = onnx_int(c, "is_causal", 0), has_counts = onnx_has(c, KEY_COUNTS);
    ty_tensor *in[3], *start = onnx_has(c, PAST_KEY) ? ty_size(onnx_input(c, PAST_KEY), 2) : ty_int(0);
    for (size_t i = QUERY; i <= VALUE; i++)
        in[i] = rank == 4 ? onnx_input(c, i) : onnx_split_heads(onnx_input(c, i), i == QUERY ? heads : key_heads);
    onnx_attention a = {in[QUERY], in[KEY], in[VALUE], .scale = onnx_float(c, "scale", NAN),
                        .softcap = onnx_float(c, "softcap", 0)};
    onnx_attention_extend(&a, onnx_input(c, PAST_KEY), onnx_input(c, PAST_VALUE), is_causal && !has_counts);
    onnx_set(c, 1, a.key);
    onnx_set(c, 2, a.value);

    /* The softmax is never narrower than f32, so only f64 asks for anything. */
    if (onnx_dtype(c, "softmax_precision", TY_F32) == TY_F64) {
        a.query = ty_cast(a.query, TY_F64);
        a.key = ty_cast(a.key, TY_F64);
    }
    if (onnx_has(c, MASK)) apply_mask(&a, onnx_input(c, MASK));
    if (has_counts) {
        ty_tensor *counts = ty_unflatten(onnx_input(c, KEY_COUNTS), 0, TY_DIMS(-1, 1, 1, 1));
        onnx_attention_restrict(&a, ty_lt(ty_arange_along(a.key, 2), counts));
        start = ty_sub(counts, ty_size(a.query, 2));
        if (is_causal) right = 0;
    }
    if (left >= 0) onnx_attention_restrict(&a, ty_le(onnx_attention_distances(&a, start), ty_int(left)));
    if (right >= 0) onnx_attention_restrict(&a, ty_ge(onnx_attention_distances(&a, start), ty_int(-right)));
    ty_tensor *scores[ONNX_SCORES_STAGES], *y = onnx_attend(&a, onnx_wants(c, 3) ? scores : NULL);
    if (onnx_wants(c, 3)) onnx_set(c, 3, ty_cast(scores[stage], c->in[QUERY]->dtype));
    return ty_cast(rank == 3 ? onnx_join_heads(y) : y, c->in[QUERY]->dtype);
}

ty_tensor *onnx_rotate(ty_tensor *x, ty_tensor *cosines, ty_tensor *sines, bool interleaved) {
    ty_dtype dtype = ty_dtype_of(x), wide = onnx_wide_dtype(dtype);
    int64_t pairs = ty_sym_size(cosines, -1), turned = ty_sym_mul(pairs, 2);
    int side = interleaved ? 4 : 3;
    ty_tensor *first = ty_cast(ty_narrow(x, 3, 0, turned), wide);
    first = ty_unflatten(first, 3, interleaved ? TY_DIMS(pairs, 2) : TY_DIMS(2, pairs));
    cosines = ty_unsqueeze(ty_unsqueeze(ty_cast(cosines, wide), 1), side);
    sines = ty_unsqueeze(ty_unsqueeze(ty_cast(sines, wide), 1), side);
    ty_tensor *crossed = ty_mul(ty_flip(first, TY_DIMS(side)), sines);
    crossed = ty_where(ty_eq(onnx_positions(2, 4 - side, TY_I64), ty_int(0)), ty_neg(crossed), crossed);
    first = ty_cast(ty_flatten(ty_add(ty_mul(first, cosines), crossed), 3, 4), dtype);
    if (turned == ty_sym_size(x, 3)) return first;
    return ty_cat((ty_tensor *[]){first, ty_slice(x, 3, turned, TY_END, 1)}, 2, 3);
}

static ty_tensor *rotary_embedding(onnx_call *c) {
    enum { X, COSINES, SINES, POSITIONS };
    int rank = c->in[X]->shape.rank, table_rank = onnx_has(c, POSITIONS) ? 2 : 3;
    int64_t heads = onnx_count(c, "num_heads", 0, rank == 3), turned = onnx_count(c, "rotary_embedding_dim", 0, 0);
    if (!onnx_rank_within(c, X, 3, 4) || !onnx_rank_within(c, POSITIONS, 2, 2)) return NULL;
    ty_tensor *x = rank == 3 ? onnx_split_heads(onnx_input(c, X), heads) : onnx_input(c, X), *angles[2];
    if (!onnx_ok(c, ty_check(x))) return NULL;
    for (size_t i = 0; i < 2; i++) {
        if (!onnx_rank_within(c, COSINES + i, table_rank, table_rank)) return NULL;
        angles[i] = onnx_input(c, COSINES + i);
        if (ty_sym_eq(ty_sym_mul(ty_sym_size(angles[i], -1), 2), turned ? turned : ty_sym_size(x, 3)) != 1)
            return onnx_fail(c, TY_ERROR_SHAPE,
                             "the caches must have a column for each pair of features that is turned");
        if (onnx_has(c, POSITIONS)) angles[i] = ty_embedding(onnx_input(c, POSITIONS), angles[i], NULL);
    }
    ty_tensor *y = onnx_rotate(x, angles[0], angles[1], onnx_int(c, "interleaved", 0));
    return rank == 3 ? onnx_join_heads(y) : y;
}

const onnx_operator onnx_attention_operators[] = {
    {"Attention", 23, 3, 7, .build = attention},
    {"RotaryEmbedding", 23, 3, 4, .build = rotary_embedding},
    {0},
};
