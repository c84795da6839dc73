/* LinearAttention: a scan whose state is a matrix for each head, (batch, heads, key width, value width). */
#include "operators/operands.h"

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA };

typedef struct rule {
    bool decays, corrects, gives_states;
} rule;

/* After the state come a step's query, key and value, and its decay and beta if the rule has them. */
static ty_status step(ty_tensor *const *in, ty_tensor **out, void *user) {
    const rule *r = user;
    ty_tensor *state = in[0], *key = in[1 + KEY], *value = in[1 + VALUE];
    if (r->decays) state = ty_mul(state, ty_exp(ty_transpose(in[4], 2, 3)));
    if (r->corrects) value = ty_mul(in[4 + r->decays], ty_sub(value, ty_matmul(key, state)));
    out[0] = ty_add(state, ty_mul(ty_transpose(key, 2, 3), value));
    out[1] = ty_matmul(in[1 + QUERY], out[0]);
    if (r->gives_states) out[2] = out[0];
    return ty_check(out[1]);
}

/* As (steps, batch, heads, rows, width). */
static ty_tensor *by_step(onnx_call *c, size_t i, int64_t heads, int64_t rows) {
    onnx_rank_within(c, i, 3, 3);
    return ty_transpose(ty_unflatten(onnx_wide_input(c, i), 2, TY_DIMS(heads, rows, -1)), 0, 1);
}

static ty_tensor *linear_attention(onnx_call *c) {
    int choice = onnx_choice(c, "update_rule", "gated_delta gated delta linear");
    rule r = {.decays = choice < 2, .corrects = choice % 2 == 0, .gives_states = onnx_wants(c, 2)};
    int64_t query_heads = onnx_count(c, "q_num_heads", 0, 1), key_heads = onnx_count(c, "kv_num_heads", 0, 1);
    int64_t heads = onnx_count(c, "v_num_heads", 0, 0);
    double scale = onnx_float(c, "scale", 0);
    onnx_count(c, "chunk_size", 1, 1); /* a hint, which changes no value */
    if (r.decays != onnx_has(c, DECAY) || r.corrects != onnx_has(c, BETA))
        return onnx_fail(c, TY_ERROR_ARGUMENT, "a gated rule and only that takes decay, and likewise delta and beta");
    if (query_heads % key_heads || heads % key_heads || (heads && query_heads != key_heads))
        return onnx_fail(c, TY_ERROR_ARGUMENT, "either q_num_heads or v_num_heads may be a multiple of kv_num_heads");
    if (!heads) heads = key_heads;

    ty_tensor *rows[5], *out[3];
    size_t count = VALUE + 1;
    rows[QUERY] = ty_repeat_interleave(by_step(c, QUERY, key_heads, query_heads / key_heads), heads / key_heads, 2);
    rows[KEY] = ty_repeat_interleave(by_step(c, KEY, key_heads, 1), heads / key_heads, 2);
    rows[VALUE] = by_step(c, VALUE, heads, 1);
    if (r.decays) rows[count++] = by_step(c, DECAY, heads, 1);
    if (r.corrects) rows[count++] = by_step(c, BETA, ty_sym_size(onnx_input(c, BETA), -1), 1);
    for (size_t i = 0; i < count; i++) onnx_ok(c, ty_check(rows[i]));
    ty_dims shape = TY_DIMS(ty_sym_size(rows[KEY], 1), heads, ty_sym_size(rows[KEY], 4), ty_sym_size(rows[VALUE], 4));
    ty_dtype dtype = c->in[QUERY]->dtype, state_dtype = onnx_has(c, PAST_STATE) ? c->in[PAST_STATE]->dtype : dtype;
    ty_tensor *state =
        onnx_has(c, PAST_STATE) ? onnx_wide_input(c, PAST_STATE) : ty_zeros(shape, onnx_wide_dtype(dtype));
    if (onnx_failed(c) || !onnx_ok(c, ty_scan(step, &r, &state, 1, rows, count, out, 1 + r.gives_states, NULL)))
        return NULL;
    onnx_set(c, 1, ty_cast(out[0], state_dtype));
    if (r.gives_states) onnx_set(c, 2, ty_cast(ty_transpose(out[2], 0, 1), state_dtype));
    ty_tensor *factor = scale != 0 ? ty_float(scale) : ty_rsqrt(ty_cast(ty_size(rows[KEY], 4), TY_F64));
    return ty_cast(ty_flatten(ty_transpose(ty_mul(out[1], factor), 0, 1), 2, 4), dtype);
}

const onnx_operator onnx_linear_attention_operators[] = {{"LinearAttention", 27, 3, 6, .build = linear_attention}, {0}};
