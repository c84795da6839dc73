#include "lazy/ops/multihead.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/attention.h"
#include "lazy/ops/dense.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/operand.h"
#include "lazy/ops/product.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/reduce.h"
#include "lazy/ops/softmax.h"
#include "lazy/ops/vjp.h"

#include <math.h>

enum { QUERY, KEY, VALUE, ROLE_COUNT };

static bool check_operands(node *const *x, const multihead_settings *s) {
    static const char *const roles[] = {"query", "key", "value"};
    if (!operand_has_rank(promote_require_float(x[QUERY]), 2, 3, "query")) return false;
    int rank = x[QUERY]->rank;
    sym width = x[QUERY]->extents[rank - 1];
    for (int i = KEY; i < ROLE_COUNT; i++)
        if (!operand_has_rank(x[i], rank, rank, roles[i]) || !operand_has_dtype(x[i], x[QUERY], roles[i])) return false;
    sym rows = sym_mul(ROLE_COUNT, width);
    if (rows == SYM_INVALID || !operand_has_shape(s->in_weight, &TY_DIMS(rows, width), "in_proj_weight")) return false;
    if (s->in_bias && !operand_has_shape(s->in_bias, &TY_DIMS(rows), "in_proj_bias")) return false;
    return assume_divides(s->heads, width, NULL) ||
           error_false(TY_ERROR_SHAPE, "a width of %s does not divide into %s heads", extent_name(width).text,
                       extent_name(s->heads).text);
}

/* Replaces the three by their projections. Self-attention takes one product for all. */
static void project(node **x, const multihead_settings *s) {
    int last = x[QUERY]->rank - 1;
    sym width = x[QUERY]->extents[last];
    bool is_self_attention = x[KEY] == x[QUERY] && x[VALUE] == x[QUERY];
    node *packed = is_self_attention ? dense_linear(x[QUERY], s->in_weight, s->in_bias) : NULL;
    for (int i = 0; i < ROLE_COUNT; i++) {
        sym start = sym_mul(i, width);
        if (is_self_attention) {
            x[i] = node_slice(packed, last, start, width, 1);
            continue;
        }
        node *bias = node_slice(s->in_bias, 0, start, width, 1);
        x[i] = s->in_bias && !bias ? NULL : dense_linear(x[i], node_slice(s->in_weight, 0, start, width, 1), bias);
    }
}

/* From (time, batch, width) or (batch, time, width) to (batch, heads, time, width / heads). */
static node *split_heads(node *x, sym heads, int time_axis) {
    if (!x) return NULL;
    ty_dims shape = node_shape(x);
    shape.at[shape.rank++] = sym_floor_div(x->extents[x->rank - 1], heads);
    shape.at[x->rank - 1] = heads;
    return move_axis(node_reshape(x, &shape), time_axis, x->rank - 1);
}

/* A mask as a term of the scores, to whose shape it must broadcast. */
static node *additive(node *mask, const ty_dims *scores, ty_dtype dtype, const char *role) {
    if (!operand_expands_to(mask, scores, role)) return NULL;
    if (dtype_is_float(mask->dtype)) return node_cast(mask, dtype);
    if (mask->dtype != TY_BOOL)
        return error_null(TY_ERROR_DTYPE, "the %s is %s, but must be bool or a float", role, dtype_name(mask->dtype));
    return arith_keep(mask, node_const(scalar_from_double(-INFINITY, dtype), &TY_SCALAR, dtype));
}

/* (batch * heads, L, S) becomes (batch, heads, L, S); any other mask broadcasts as it is. */
static node *by_batch_and_head(node *mask, sym heads, const ty_dims *scores) {
    if (mask->rank != 3 || scores->rank != 4) return mask;
    ty_dims shape = TY_DIMS(0, heads, mask->extents[1], mask->extents[2]);
    if (assume_divides(heads, mask->extents[0], &shape.at[0])) return node_reshape(mask, &shape);
    shape = node_shape(mask);
    return error_null(TY_ERROR_SHAPE, "the attn_mask has shape %s; expected (L, S) or (batch * heads, L, S)",
                      shape_name(&shape).text);
}

/* `sum` receives the sum of the masks, or NULL if there are none. */
static bool add_masks(node *const *x, const multihead_settings *s, node **sum) {
    ty_dtype dtype = promote_wide_dtype(x[QUERY]->dtype);
    ty_dims scores = node_shape(x[QUERY]);
    scores.at[scores.rank - 1] = x[KEY]->extents[scores.rank - 2];
    *sum = NULL;
    if (s->key_padding_mask) {
        if (!operand_has_rank(s->key_padding_mask, 1, 2, "key_padding_mask")) return false;
        node *by_key = operand_spread(s->key_padding_mask, s->key_padding_mask->rank - 1, 2);
        *sum = additive(by_key, &scores, dtype, "key_padding_mask, with axes for heads and queries,");
        if (!*sum) return false;
    }
    if (!s->attention_mask) return true;
    node *term = additive(by_batch_and_head(s->attention_mask, s->heads, &scores), &scores, dtype, "attn_mask");
    *sum = *sum ? arith_add(*sum, term) : term;
    return *sum != NULL;
}

/* Attention spelt out, for a caller who wants the weights. */
static node *attend_unfused(node *const *x, const attention_settings *s, bool average, node **weights) {
    int last = x[QUERY]->rank - 1;
    node *scores = product_matmul_wide(x[QUERY], move_transpose(x[KEY], last - 1, last));
    scores = vjp_rounded_to(scores, x[QUERY]->dtype);
    node *features = node_cast(node_size(x[QUERY]->extents[last]), TY_F64);
    scores = arith_mul(scores, promote_like(arith_rsqrt(features), scores));
    if (s->mask) scores = arith_add(scores, s->mask);
    if (scores && s->causal) {
        ty_dims shape = node_shape(scores);
        node *seen = node_binary(OP_LE, literal_positions(&shape, last), literal_positions(&shape, last - 1));
        scores = arith_where(seen, scores, literal_const(scores, -INFINITY));
    }
    node *wide = softmax_apply(scores, (axis_set)1 << last);
    if (s->dropout_p != 0) wide = random_dropout(s->stream, wide, s->dropout_p, 0);
    node *rounded = promote_like(wide, x[QUERY]);
    *weights = average ? promote_like(reduce_mean(wide, (axis_set)1 << (last - 2), false), x[QUERY]) : rounded;
    return product_matmul(rounded, x[VALUE]);
}

node *multihead_apply(node *query, node *key, node *value, const multihead_settings *settings, node **weights) {
    node *x[ROLE_COUNT] = {query, key, value};
    if (!check_operands(x, settings)) return NULL;
    int rank = query->rank, time_axis = settings->batch_first && rank == 3 ? 1 : 0;
    project(x, settings);
    for (int i = 0; i < ROLE_COUNT; i++) {
        x[i] = split_heads(x[i], settings->heads, time_axis);
        if (!x[i]) return NULL;
    }
    attention_settings attention = {
        .scale = NAN, .causal = settings->causal, .dropout_p = settings->dropout_p, .stream = settings->stream};
    if (!add_masks(x, settings, &attention.mask)) return NULL;
    node *y = weights ? attend_unfused(x, &attention, settings->average_weights, weights)
                      : attention_apply(x[QUERY], x[KEY], x[VALUE], &attention);
    y = move_flatten(move_axis(y, rank - 1, time_axis), rank - 1, rank);
    return settings->out_weight ? dense_linear(y, settings->out_weight, settings->out_bias) : y;
}
