/* The public attentions. */
#include <tarry/functional.h>

#include "frontend/nn/argument.h"
#include "frontend/nn/generator.h"
#include "frontend/tensor/size.h"
#include "lazy/ops/attention.h"
#include "lazy/ops/multihead.h"

ty_tensor *ty_scaled_dot_product_attention(ty_tensor *query, ty_tensor *key, ty_tensor *value,
                                           const ty_attention_options *options) {
    call c = call_begin("scaled_dot_product_attention");
    ty_attention_options o = options ? *options : ty_attention_defaults();
    node *q = call_input(&c, query);
    node *k = call_input(&c, key);
    node *v = call_input(&c, value);
    if (c.failed || !call_options_version(o.version, 2)) return call_fail(&c);
    attention_settings settings = {.mask = call_optional(&c, o.attn_mask),
                                   .scale = o.scale,
                                   .causal = o.causal != TY_CAUSAL_NONE,
                                   .queries_at_end = o.causal == TY_CAUSAL_END,
                                   .grouped = o.enable_gqa,
                                   .plain_softmax = o.version >= 2 && o.plain_softmax,
                                   .dropout_p = o.dropout_p};
    if (c.failed || !argument_within(o.dropout_p, 0, 1, "dropout_p") ||
        !argument_counts(o.causal, TY_CAUSAL_NONE, TY_CAUSAL_END, "causal"))
        return call_fail(&c);
    /* Without dropout the generator is left alone, so that threads may share a compiled function. */
    if (o.dropout_p == 0) return call_result(&c, attention_apply(q, k, v, &settings));
    draw d = draw_begin(&c, NULL);
    settings.stream = &d.stream;
    return draw_result(&c, &d, attention_apply(q, k, v, &settings));
}

ty_status ty_multihead_attention(ty_tensor *query, ty_tensor *key, ty_tensor *value, int64_t num_heads,
                                 ty_tensor *in_proj_weight, ty_tensor *in_proj_bias, ty_tensor *out_proj_weight,
                                 ty_tensor *out_proj_bias, const ty_multihead_options *options, ty_tensor *out[2]) {
    call c = call_begin("multihead_attention");
    ty_multihead_options o = options ? *options : ty_multihead_defaults();
    /* One handle gives one node, by which self-attention is known. */
    node *q = call_input(&c, query);
    node *k = key == query ? q : call_input(&c, key);
    node *v = value == query ? q : call_input(&c, value);
    if (c.failed || !size_accept_fixed(&num_heads) || !argument_multihead(num_heads, &o))
        return call_fail_all(&c, out, 2);
    draw d = o.dropout_p != 0 ? draw_begin(&c, NULL) : (draw){0};
    multihead_settings settings = {.heads = num_heads,
                                   .in_weight = call_input(&c, in_proj_weight),
                                   .in_bias = call_optional(&c, in_proj_bias),
                                   .out_weight = call_optional(&c, out_proj_weight),
                                   .out_bias = call_optional(&c, out_proj_bias),
                                   .key_padding_mask = call_optional(&c, o.key_padding_mask),
                                   .attention_mask = call_optional(&c, o.is_causal ? NULL : o.attn_mask),
                                   .batch_first = o.batch_first,
                                   .causal = o.is_causal,
                                   .average_weights = o.average_attn_weights,
                                   .dropout_p = o.dropout_p,
                                   .stream = &d.stream};
    if (c.failed || (out_proj_bias && !argument_present(out_proj_weight, "out_proj_weight of that bias")))
        return call_fail_all(&c, out, 2);
    node *results[2] = {NULL, NULL};
    results[0] = multihead_apply(q, k, v, &settings, o.need_weights ? &results[1] : NULL);
    ty_status status = draw_results(&c, &d, results, out, o.need_weights ? 2 : 1);
    if (out && !o.need_weights) out[1] = status == TY_OK ? NULL : out[0];
    return status;
}
