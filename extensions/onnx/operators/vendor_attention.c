/* The attention operators that ONNX Runtime's optimisers write. */
#include "operators/attention.h"
#include "operators/operands.h"
#include "operators/quantized.h"

static ty_tensor *for_each_sequence(ty_tensor *x) { return ty_reshape(x, TY_DIMS(-1, 1, 1, 1)); }

/* A scale of 0 stands for the usual one. */
static double scale_of(onnx_call *c) {
    double scale = onnx_float(c, "scale", 0);
    return scale == 0 ? NAN : scale;
}

/* A mask is each sequence's length, or its end and then its start, or is not zero where a key may be seen. The other
 * keys only lose so much from their scores. */
static void apply_mask(onnx_call *c, onnx_attention *a, size_t i) {
    double penalty = onnx_float(c, "mask_filter_value", -10000);
    if (!onnx_has(c, i) || !onnx_rank_within(c, i, 1, 3)) return;
    ty_tensor *mask = onnx_input(c, i), *keys = ty_arange_along(a->key, 2), *visible = ty_gt(mask, ty_int(0));
    int64_t batch = ty_sym_size(a->query, 0), count = c->in[i]->shape.at[0];
    if (c->in[i]->shape.rank > 1) {
        visible = ty_unsqueeze(c->in[i]->shape.rank == 2 ? ty_unsqueeze(visible, 1) : visible, 1);
    } else if (ty_sym_eq(count, batch) == 1) {
        visible = ty_lt(keys, for_each_sequence(mask));
    } else if (ty_sym_eq(count, ty_sym_mul(batch, 2)) == 1) {
        visible = ty_logical_and(ty_lt(keys, for_each_sequence(ty_narrow(mask, 0, 0, batch))),
                                 ty_ge(keys, for_each_sequence(ty_narrow(mask, 0, batch, batch))));
    } else {
        onnx_fail(c, TY_ERROR_FORMAT, "a mask of rank 1 is supported only with one or two numbers for each sequence");
    }
    ty_tensor *penalties = ty_full(TY_SCALAR, penalty, TY_F32);
    onnx_attention_add(a, ty_where(visible, ty_zeros_like(penalties), penalties));
}

/* Attention and QAttention, once their input is projected. */
static ty_tensor *attend_projected(onnx_call *c, ty_tensor *projected, size_t mask, size_t past, ty_tensor *bias) {
    int64_t heads = onnx_count(c, "num_heads", 0, 1), third = ty_sym_floor_divide(ty_sym_size(projected, -1), 3);
    ty_dims widths = onnx_ints(c, "qkv_hidden_sizes", TY_DIMS(third, third, third));
    onnx_only(c, "do_rotary", 0);
    onnx_only(c, "rotary_embedding_dim", 0);
    onnx_only(c, "past_present_share_buffer", 0);
    ty_tensor *parts[3], *cache = onnx_input(c, past);
    if (!onnx_rank_within(c, 0, 3, 3) || !onnx_rank_within(c, past, 5, 5)) return NULL;
    if (widths.rank != 3) return onnx_fail(c, TY_ERROR_ARGUMENT, "qkv_hidden_sizes must have three sizes");
    if (!onnx_ok(c, ty_split_with_sizes(projected, widths.at, 2, parts, 3))) return NULL;
    for (int i = 0; i < 3; i++) parts[i] = onnx_split_heads(parts[i], heads);
    onnx_attention a = {parts[0], parts[1], parts[2], .scale = scale_of(c)};
    onnx_attention_extend(&a, cache ? ty_select(cache, 0, 0) : NULL, cache ? ty_select(cache, 0, 1) : NULL,
                          onnx_int(c, "unidirectional", 0));
    if (onnx_wants(c, 1)) onnx_set(c, 1, ty_stack((ty_tensor *[]){a.key, a.value}, 2, 0));
    apply_mask(c, &a, mask);
    onnx_attention_add(&a, bias);
    return onnx_join_heads(onnx_attend(&a, NULL));
}

static ty_tensor *attention(onnx_call *c) {
    enum { X, WEIGHT, BIAS, MASK, PAST, SCORE_BIAS, PAST_LENGTH };
    onnx_without_input(c, PAST_LENGTH, "past_sequence_length");
    ty_tensor *projected = ty_linear(onnx_input(c, X), ty_transpose(onnx_input(c, WEIGHT), 0, 1), onnx_input(c, BIAS));
    return attend_projected(c, projected, MASK, PAST, onnx_input(c, SCORE_BIAS));
}

static ty_tensor *quantized_attention(onnx_call *c) {
    enum { X, WEIGHT, BIAS, X_SCALE, WEIGHT_SCALE, MASK, X_ZERO, WEIGHT_ZERO, PAST };
    ty_tensor *product = onnx_real_product(onnx_quantized_input(c, X, X_SCALE, X_ZERO),
                                           onnx_quantized_input(c, WEIGHT, WEIGHT_SCALE, WEIGHT_ZERO));
    return attend_projected(c, ty_cast(ty_add(product, onnx_input(c, BIAS)), c->in[BIAS]->dtype), MASK, PAST, NULL);
}

/* Query, key and value as (batch, length, heads * width), from inputs that may pack two or three of them as (batch,
 * length, heads, parts, width). Keys and values from a cache are split into heads already, and are left as they are. */
static void unpack(onnx_call *c, ty_tensor *parts[3]) {
    for (size_t i = 0; i < 3; i++) parts[i] = onnx_input(c, i);
    for (size_t first = 0; first < 2; first++) {
        if (!onnx_has(c, first) || c->in[first]->shape.rank != 5) continue;
        for (size_t i = first; i < 3; i++)
            parts[i] = ty_flatten(ty_select(onnx_input(c, first), 3, (int64_t)(i - first)), 2, 3);
    }
    if (!parts[1] || !parts[2]) onnx_fail(c, TY_ERROR_ARGUMENT, "the key and the value must be given, or be packed");
}

static ty_tensor *multi_head_attention(onnx_call *c) {
    enum { BIAS = 3, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, INDIRECTION };
    int64_t heads = onnx_count(c, "num_heads", 0, 1), start = 0;
    onnx_without_input(c, PAST_LENGTH, "past_sequence_length");
    onnx_without_input(c, INDIRECTION, "cache_indirection");
    onnx_without_output(c, 3, "qk");
    ty_tensor *parts[3];
    unpack(c, parts);
    for (int i = 0; i < 3 && !onnx_failed(c); i++) {
        if (ty_rank(parts[i]) == 4) continue;
        int64_t width = ty_sym_size(parts[i], 2);
        if (onnx_has(c, BIAS)) parts[i] = ty_add(parts[i], ty_narrow(onnx_input(c, BIAS), 0, start, width));
        parts[i] = onnx_split_heads(parts[i], heads);
        start = ty_sym_add(start, width);
    }
    if (onnx_failed(c)) return NULL;
    onnx_attention a = {parts[0], parts[1], parts[2], .scale = scale_of(c)};
    onnx_attention_extend(&a, onnx_input(c, PAST_KEY), onnx_input(c, PAST_VALUE), onnx_int(c, "unidirectional", 0));
    onnx_set(c, 1, a.key);
    onnx_set(c, 2, a.value);
    apply_mask(c, &a, MASK);
    onnx_attention_add(&a, onnx_input(c, SCORE_BIAS));
    return onnx_join_heads(onnx_attend(&a, NULL));
}

/* The caches are two inputs in a row. Positions are (batch, length). */
static ty_tensor *rotated(onnx_call *c, ty_tensor *x, ty_tensor *positions, size_t caches, bool interleaved) {
    ty_tensor *cosines = ty_embedding(positions, onnx_input(c, caches), NULL);
    return onnx_rotate(x, cosines, ty_embedding(positions, onnx_input(c, caches + 1), NULL), interleaved);
}

/* A single position is that of the first step. */
static ty_tensor *rotary_embedding(onnx_call *c) {
    enum { X, POSITIONS, COSINES };
    int64_t heads = onnx_count(c, "num_heads", 0, 0), turned = onnx_count(c, "rotary_embedding_dim", 0, 0);
    onnx_only(c, "is_packed_batching", 0);
    if (onnx_float(c, "scale", 1) != 1) return onnx_fail(c, TY_ERROR_FORMAT, "a scale other than 1 is not supported");
    if (!onnx_rank_within(c, X, 3, 4) || !onnx_rank_within(c, COSINES, 2, 2)) return NULL;
    int64_t width = ty_sym_mul(c->in[COSINES]->shape.at[1], 2);
    if (turned && ty_sym_eq(turned, width) != 1)
        return onnx_fail(c, TY_ERROR_FORMAT, "caches of another width than rotary_embedding_dim / 2 are not supported");
    bool is_joined = c->in[X]->shape.rank == 3;
    ty_tensor *x = onnx_input(c, X), *positions = onnx_input(c, POSITIONS);
    if (is_joined) x = onnx_split_heads(x, heads ? heads : ty_sym_floor_divide(c->in[X]->shape.at[2], width));
    if (c->in[POSITIONS]->shape.rank < 2)
        positions = ty_add(ty_reshape(positions, TY_DIMS(1, 1)), ty_arange_along(x, 2));
    ty_tensor *y = rotated(c, x, positions, COSINES, onnx_int(c, "interleaved", 0));
    return is_joined ? onnx_join_heads(y) : y;
}

enum {
    GROUP_PAST_KEY = 3,
    GROUP_PAST_VALUE,
    GROUP_LAST_POSITIONS,
    GROUP_TOTAL_LENGTH,
    GROUP_COSINES,
    GROUP_SINES,
    GROUP_POSITIONS,
    GROUP_SCORE_BIAS,
    GROUP_SINK,
    GROUP_UNSUPPORTED
};

static void refuse_unusual_caches(onnx_call *c) {
    static const char *const inputs[] = {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"};
    for (size_t i = 0; i < COUNT_OF(inputs); i++) onnx_without_input(c, GROUP_UNSUPPORTED + i, inputs[i]);
    onnx_choice(c, "k_quant_type", "NONE");
    onnx_choice(c, "v_quant_type", "NONE");
    onnx_only(c, "kv_cache_bit_width", 0);
    onnx_only(c, "sliding_window_cache", 0);
    onnx_only(c, "causal", 1);
    onnx_only(c, "qk_output", 0);
    onnx_without_output(c, 3, "output_qk");
}

/* A cache of at least `length` rows: those of the past before each sequence's start, then the new ones, then zeros. */
static ty_tensor *cache_with(ty_tensor *past, ty_tensor *rows, ty_tensor *starts, int64_t length) {
    if (!past) past = ty_narrow(rows, 2, 0, 0);
    int64_t missing = ty_sym_max(ty_sym_sub(length, ty_sym_size(past, 2)), 0);
    ty_tensor *old = ty_pad(past, TY_DIMS(0, 0, 0, missing), TY_PAD_CONSTANT, NULL);
    old = ty_where(ty_lt(ty_unsqueeze(ty_arange_along(old, 2), 1), starts), old, ty_float(0));
    ty_tensor *places = ty_add(starts, ty_unsqueeze(ty_arange_along(rows, 2), 1));
    return ty_scatter(old, 2, ty_expand_as(places, rows), rows);
}

static onnx_attention split_groups(onnx_call *c) {
    int64_t heads = onnx_count(c, "num_heads", 0, 1), key_heads = onnx_count(c, "kv_num_heads", 0, 1);
    ty_tensor *parts[3];
    if (onnx_has(c, 1)) {
        for (size_t i = 0; i < 3; i++) parts[i] = onnx_split_heads(onnx_input(c, i), i ? key_heads : heads);
    } else {
        ty_tensor *packed = onnx_split_heads(onnx_input(c, 0), heads + 2 * key_heads);
        onnx_ok(c, ty_split_with_sizes(packed, (int64_t[]){heads, key_heads, key_heads}, 1, parts, 3));
    }
    return (onnx_attention){parts[0], parts[1], parts[2], .scale = scale_of(c), .softcap = onnx_float(c, "softcap", 0)};
}

/* A sequence's new rows end at its last position; but those of a prompt start at 0, and may end in padding. */
static ty_tensor *group_query_attention(onnx_call *c) {
    refuse_unusual_caches(c);
    onnx_attention a = split_groups(c);
    int64_t window = onnx_count(c, "local_window_size", -1, -1);
    bool interleaved = onnx_int(c, "rotary_interleaved", 0);
    onnx_list total = onnx_extents(c, GROUP_TOTAL_LENGTH);
    if (total.count != 1 || !onnx_has(c, GROUP_LAST_POSITIONS))
        return onnx_fail(c, TY_ERROR_ARGUMENT, "seqlens_k and one total_sequence_length must be given");
    ty_tensor *ends = ty_add(ty_cast(for_each_sequence(onnx_input(c, GROUP_LAST_POSITIONS)), TY_I64), ty_int(1));
    ty_tensor *starts = ty_relu(ty_sub(ends, ty_size(a.query, 2)));
    if (onnx_int(c, "do_rotary", 0)) {
        ty_tensor *positions = onnx_input(c, GROUP_POSITIONS);
        if (!positions) positions = ty_add(ty_flatten(starts, 1, 3), ty_arange_along(a.query, 2));
        a.query = rotated(c, a.query, positions, GROUP_COSINES, interleaved);
        a.key = rotated(c, a.key, positions, GROUP_COSINES, interleaved);
    }
    a.key = cache_with(onnx_input(c, GROUP_PAST_KEY), a.key, starts, total.at[0]);
    a.value = cache_with(onnx_input(c, GROUP_PAST_VALUE), a.value, starts, total.at[0]);
    onnx_set(c, 1, a.key);
    onnx_set(c, 2, a.value);
    a.key = ty_narrow(a.key, 2, 0, total.at[0]);
    a.value = ty_narrow(a.value, 2, 0, total.at[0]);

    ty_tensor *distances = onnx_attention_distances(&a, starts);
    onnx_attention_restrict(&a, ty_logical_and(ty_ge(distances, ty_int(0)), ty_lt(ty_arange_along(a.key, 2), ends)));
    if (window >= 0) onnx_attention_restrict(&a, ty_lt(distances, ty_int(window)));
    onnx_attention_add(&a, onnx_input(c, GROUP_SCORE_BIAS));
    a.sink = onnx_input(c, GROUP_SINK);
    if (onnx_int(c, "smooth_softmax", 0) == 1 && !a.sink) a.sink = ty_zeros(TY_DIMS(1), TY_F32);
    return onnx_join_heads(onnx_attend(&a, NULL));
}

const onnx_operator onnx_vendor_attention_operators[] = {
    {"com.microsoft.Attention", 1, 2, 7, .build = attention},
    {"com.microsoft.GroupQueryAttention", 1, 1, 17, .build = group_query_attention},
    {"com.microsoft.MultiHeadAttention", 1, 1, 10, .build = multi_head_attention},
    {"com.microsoft.QAttention", 1, 5, 9, .build = quantized_attention},
    {"com.microsoft.RotaryEmbedding", 1, 4, 4, .build = rotary_embedding},
    {0},
};
