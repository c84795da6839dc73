/* Inside the composite every value ends in the same four axes, with extent 1 where it does not vary:
 *
 *     (batch and key heads..., group, query, key, feature)
 *
 * where a group is the query heads that share a key head. Each pass over the scores computes them afresh and marks them
 * transient, and all that it makes of them stays within one query. The scheduler can then take a few queries at a time
 * through the whole pass. The gradients of keys and values sum over queries, so their pass swaps the two axes and
 * stays within one key of one query head; a group is summed afterwards. The queries' gradient is summed over the keys
 * in that same pass; where that does not suit the backend, the scheduler gives it a pass of its own
 * (schedule/rewrite.c). */
#include "lazy/ops/attention.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/operand.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/reduce.h"
#include "lazy/ops/softmax.h"

#include <math.h>

/* Counted from the end. */
enum { GROUP_AXIS = -4, QUERY_AXIS = -3, KEY_AXIS = -2, FEATURE_AXIS = -1 };

/* The composite's inputs. It leaves out those that are absent. */
enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    SCALE,
    DIAGONAL, /* query i sees the keys up to i + this */
    DROP_ORIGIN,
    DROP_PROBABILITY,
    DROP_GAIN,
    /* A query's log-sum-exp, in two parts, so that a large maximum does not swallow the rest. */
    ROW_MAX,
    INVERSE_ROW_SUM,
    PART_COUNT
};

/* Also the tags that keep one pass's scores from being merged with another's. */
typedef enum pass_kind { PASS_FORWARD = 1, PASS_QUERIES, PASS_KEYS, PASS_MASK } pass_kind;

typedef struct pass {
    pass_kind kind;
    node *const *parts;
} pass;

static axis_set axis_of(const node *x, int from_end) { return (axis_set)1 << (x->rank + from_end); }

static ty_dims score_shape(node *const *parts) {
    ty_dims shape = node_shape(parts[QUERY]);
    shape.at[shape.rank + KEY_AXIS] = parts[KEY]->extents[shape.rank + KEY_AXIS];
    shape.at[shape.rank + FEATURE_AXIS] = 1;
    return shape;
}

/* The axes before the keys that the mask's gradient is summed over, such as a batch that shares one bias, come after
 * those that it keeps. A row of the pass then has all the terms of its sums. */
static node *with_masks_axes_first(const node *mask, node *x) {
    int order[TY_MAX_RANK], count = 0, keys = mask->rank + KEY_AXIS;
    for (int is_summed = 0; is_summed < 2; is_summed++)
        for (int axis = 0; axis < keys; axis++)
            if ((mask->extents[axis] == 1) == is_summed) order[count++] = axis;
    for (; count < mask->rank; count++) order[count] = count;
    return node_permute(x, order);
}

/* x with its axes in the order of the pass. */
static node *arranged(const pass *p, node *x) {
    if (x && p->kind == PASS_MASK) return with_masks_axes_first(p->parts[MASK], x);
    if (!x || p->kind != PASS_KEYS) return x;
    return move_axis(x, x->rank + KEY_AXIS, x->rank + QUERY_AXIS);
}

/* The sum of a * b over axes that are kept. */
static node *contract(node *a, node *b, axis_set axes) { return node_reduce(OP_SUM, arith_mul(a, b), axes); }

/* The dot product of each query's features with each key's. */
static node *pair_products(const pass *p, node *per_query, node *per_key) {
    axis_set features = axis_of(p->parts[QUERY], FEATURE_AXIS);
    return node_transient(contract(arranged(p, per_query), arranged(p, per_key), features), (int)p->kind);
}

static node *positions_along(const pass *p, int from_end) {
    ty_dims shape = score_shape(p->parts);
    return arranged(p, literal_positions(&shape, shape.rank + from_end));
}

/* x where causality lets the query see the key, and `fill` elsewhere. Every value that is summed over pairs goes
 * through this last, which lets a backend skip the tiles that are hidden throughout. */
static node *where_seen(const pass *p, node *x, double fill) {
    if (!p->parts[DIAGONAL]) return x;
    node *last_seen = arith_add(positions_along(p, QUERY_AXIS), p->parts[DIAGONAL]);
    return arith_where(node_binary(OP_LE, positions_along(p, KEY_AXIS), last_seen), x, literal_const(x, fill));
}

static node *scores_of(const pass *p) {
    node *const *parts = p->parts;
    node *scores = arith_mul(pair_products(p, parts[QUERY], parts[KEY]), parts[SCALE]);
    if (!parts[MASK]) return scores;
    node *mask = arranged(p, parts[MASK]);
    if (parts[MASK]->dtype != TY_BOOL) return arith_add(scores, mask);
    return arith_where(mask, scores, literal_const(scores, -INFINITY));
}

/* The softmax's weights, before they are divided by the query's row sum. */
static node *exponentials_of(const pass *p, node *scores) {
    return where_seen(p, softmax_exp(arith_sub(scores, arranged(p, p->parts[ROW_MAX]))), 0);
}

/* Every pass draws the same words again, rather than keep a bit for each score. */
static node *dropped(const pass *p, node *x) {
    node *const *parts = p->parts;
    if (!parts[DROP_ORIGIN]) return x;
    ty_dims shape = score_shape(parts);
    node *positions = node_transient(arranged(p, node_iota(&shape)), (int)p->kind);
    node *survives = random_survives(parts[DROP_ORIGIN], positions, parts[DROP_PROBABILITY]);
    return where_seen(p, arith_keep(survives, arith_mul(x, parts[DROP_GAIN])), 0);
}

/* Also sets the two parts of the log-sum-exp. A query that sees no key gets 0 and 1 for them, and so weights of 0;
 * with a plain softmax, its output is 0 / 0. */
static node *forward(node **parts, bool plain_softmax) {
    pass p = {PASS_FORWARD, parts};
    axis_set keys = axis_of(parts[QUERY], KEY_AXIS);
    node *scores = scores_of(&p);
    node *maximum = node_marker(OP_DETACH, node_reduce(OP_REDUCE_MAX, where_seen(&p, scores, -INFINITY), keys));
    parts[ROW_MAX] = arith_drop(arith_compare(OP_EQ, maximum, -INFINITY), maximum);
    node *exponentials = exponentials_of(&p, scores);
    node *sum = node_reduce(OP_SUM, exponentials, keys);
    if (!plain_softmax) sum = arith_where(arith_compare(OP_EQ, sum, 0), literal_const(sum, 1), sum);
    parts[INVERSE_ROW_SUM] = arith_reciprocal(sum);
    return arith_mul(contract(dropped(&p, exponentials), parts[VALUE], keys), parts[INVERSE_ROW_SUM]);
}

/* What the backward passes start from. Both are divided by the query's row sum, which spares dividing every score. */
typedef struct upstream {
    node *gradient;
    node *delta; /* its dot product with the output: for weights p, d score = p * (d p - delta) */
} upstream;

static node *score_gradient(const pass *p, node *exponentials, const upstream *a) {
    node *of_weights = dropped(p, pair_products(p, a->gradient, p->parts[VALUE]));
    return where_seen(p, arith_mul(exponentials, arith_sub(of_weights, arranged(p, a->delta))), 0);
}

/* `of_scores` is the scores' gradient in this pass. */
static node *query_gradient(const pass *p, node *of_scores) {
    node *key = p->parts[KEY];
    node *sums = contract(of_scores, arranged(p, key), axis_of(key, p->kind == PASS_KEYS ? QUERY_AXIS : KEY_AXIS));
    return move_reshape_as(arith_mul(sums, p->parts[SCALE]), p->parts[QUERY]);
}

static node *query_gradient_alone(node *const *parts, const upstream *a) {
    pass p = {PASS_QUERIES, parts};
    return query_gradient(&p, score_gradient(&p, exponentials_of(&p, scores_of(&p)), a));
}

/* In the pass by keys, the queries are where the keys otherwise are. */
static node *sum_over_queries(const pass *p, node *per_pair, node *per_query) {
    const node *key = p->parts[KEY];
    node *sums = contract(per_pair, arranged(p, per_query), axis_of(key, KEY_AXIS));
    return sums && sums->extents[sums->rank + GROUP_AXIS] != 1 ? node_reduce(OP_SUM, sums, axis_of(key, GROUP_AXIS))
                                                               : sums;
}

static void gradients_by_keys(node *const *parts, const upstream *a, bool with_queries, node **gradients) {
    pass p = {PASS_KEYS, parts};
    node *exponentials = exponentials_of(&p, scores_of(&p)), *of_scores = score_gradient(&p, exponentials, a);
    node *key_sums = sum_over_queries(&p, of_scores, parts[QUERY]);
    gradients[KEY] = move_reshape_as(arith_mul(key_sums, parts[SCALE]), parts[KEY]);
    gradients[VALUE] = move_reshape_as(sum_over_queries(&p, dropped(&p, exponentials), a->gradient), parts[VALUE]);
    if (with_queries) gradients[QUERY] = query_gradient(&p, of_scores);
}

static node *mask_gradient(node *const *parts, const upstream *a) {
    pass p = {PASS_MASK, parts};
    node *mask = arranged(&p, parts[MASK]);
    if (!mask) return NULL;
    ty_dims shape = node_shape(mask);
    node *sums = reduce_to_shape(score_gradient(&p, exponentials_of(&p, scores_of(&p)), a), &shape);
    return move_reshape_as(sums, parts[MASK]);
}

static upstream upstream_of(node *const *parts, node *gradient, node *output) {
    upstream a = {.gradient = arith_mul(promote_widen(gradient), parts[INVERSE_ROW_SUM])};
    a.delta = contract(a.gradient, promote_widen(output), axis_of(output, FEATURE_AXIS));
    return a;
}

static bool attention_gradient(node *self, node *gradient, const bool *wanted, node **gradients) {
    const unsigned *present = node_parameters(self);
    node *parts[PART_COUNT];
    for (int part = 0, source = 1; part < PART_COUNT; part++)
        parts[part] = *present >> part & 1 ? self->sources[source++] : NULL;
    upstream a = upstream_of(parts, gradient, self);

    node *found[MASK + 1] = {0};
    bool by_keys = wanted[KEY] || wanted[VALUE];
    if (wanted[QUERY] && !by_keys) found[QUERY] = query_gradient_alone(parts, &a);
    if (by_keys) gradients_by_keys(parts, &a, wanted[QUERY], found);
    if (parts[MASK] && wanted[MASK]) found[MASK] = mask_gradient(parts, &a);
    for (int part = 0; part <= MASK; part++) {
        if (!parts[part] || !wanted[part]) continue;
        if (!found[part]) return false;
        gradients[part] = found[part];
    }
    return true;
}

/* The rounding is inside, so that the gradient reads the narrow output and no wider copy of that is stored. */
static node *attend(node **parts, ty_dtype dtype, bool plain_softmax) {
    static const composite kind = {"attention", attention_gradient, READS_INPUTS | READS_RESULT | SMOOTH_INSIDE};
    node *output = node_cast(forward(parts, plain_softmax), dtype);
    node *inputs[PART_COUNT];
    size_t count = 0;
    unsigned present = 0;
    for (int part = 0; part < PART_COUNT; part++) {
        if (!parts[part]) continue;
        inputs[count++] = parts[part];
        present |= 1 << part;
    }
    return node_composite(&kind, output, inputs, count, &present, sizeof present, NULL);
}

/* How the heads of queries and keys line up: the axes before the last two, once broadcast. */
typedef struct heads {
    ty_dims of_queries, of_keys;
    sym group;
} heads;

static ty_dims leading_shape(const node *x) {
    ty_dims shape = node_shape(x);
    shape.rank -= 2;
    return shape;
}

/* Records no error of its own. */
static bool line_up(heads *h, const node *query, const node *key, const node *value, bool grouped) {
    if (query->rank < 2 || key->rank < 2 || value->rank < 2) return false;
    if (!assume_equal(query->extents[query->rank - 1], key->extents[key->rank - 1])) return false;
    if (!assume_equal(key->extents[key->rank - 2], value->extents[value->rank - 2])) return false;
    ty_dims queries = leading_shape(query), keys = leading_shape(key), values = leading_shape(value), pairs;
    if (!shape_broadcast(&keys, &values, &pairs)) return false;
    h->group = 1;
    if (grouped && queries.rank > 0 && pairs.rank > 0 &&
        !assume_equal(queries.at[queries.rank - 1], pairs.at[pairs.rank - 1])) {
        sym key_heads = pairs.at[pairs.rank - 1];
        if (!assume_at_most(1, key_heads) || !assume_divides(key_heads, queries.at[queries.rank - 1], &h->group))
            return false;
        queries.at[queries.rank - 1] = key_heads;
    }
    if (!shape_broadcast(&queries, &pairs, &h->of_keys)) return false;
    h->of_queries = h->of_keys;
    if (h->group != 1) h->of_queries.at[h->of_keys.rank - 1] = sym_mul(h->of_keys.at[h->of_keys.rank - 1], h->group);
    return true;
}

static ty_dims followed_by(const ty_dims *leading, const ty_dims *rest) {
    ty_dims shape = *leading;
    for (int axis = 0; axis < rest->rank; axis++) shape.at[shape.rank++] = rest->at[axis];
    return shape;
}

/* Broadcasts x to the leading shape, and gives its last two axes and its groups the shape `frame`. */
static node *framed(node *x, const ty_dims *leading, const heads *h, const ty_dims *frame) {
    ty_dims whole = followed_by(leading, &TY_DIMS(x->extents[x->rank - 2], x->extents[x->rank - 1]));
    ty_dims split = followed_by(&h->of_keys, frame);
    return node_reshape(node_expand(promote_widen(x), &whole), &split);
}

/* The mask keeps its extents of 1, so that its gradient is summed as it is made. */
static node *framed_mask(node *mask, const heads *h, node *const *parts) {
    int rank = h->of_queries.rank + 2;
    ty_dims scores = score_shape(parts);
    ty_dims expected = followed_by(&h->of_queries, &TY_DIMS(scores.at[rank - 1], scores.at[rank]));
    if (!operand_expands_to(mask, &expected, "mask")) return NULL;
    if (dtype_is_integer(mask->dtype))
        return error_null(TY_ERROR_DTYPE, "the mask is %s, but must be bool or a float", dtype_name(mask->dtype));
    if (mask->dtype != TY_BOOL) mask = promote_like(mask, parts[QUERY]);
    mask = operand_spread(mask, 0, mask ? rank - mask->rank : 0);
    if (!mask) return NULL;
    for (int axis = 0; axis < rank; axis++)
        if (extent_stretches(mask->extents[axis], expected.at[axis])) expected.at[axis] = 1;
    mask = node_conform(mask, &expected);
    if (!mask) return NULL;
    ty_dims leading = leading_shape(mask);
    bool has_groups = h->group != 1 && leading.at[leading.rank - 1] != 1;
    if (has_groups) leading.at[leading.rank - 1] = h->of_keys.at[leading.rank - 1];
    ty_dims frame = TY_DIMS(has_groups ? h->group : 1, mask->extents[rank - 2], mask->extents[rank - 1], 1);
    ty_dims shape = followed_by(&leading, &frame);
    return node_reshape(mask, &shape);
}

/* Sets the parts of rank 0. */
static bool add_settings(node **parts, const attention_settings *settings) {
    const node *query = parts[QUERY];
    ty_dims scores = score_shape(parts);
    sym queries = scores.at[scores.rank + QUERY_AXIS], keys = scores.at[scores.rank + KEY_AXIS];
    node *features = node_cast(node_size(sym_max(query->extents[query->rank + FEATURE_AXIS], 1)), TY_F64);
    parts[SCALE] =
        promote_like(isnan(settings->scale) ? arith_rsqrt(features) : operand_number(settings->scale, TY_F64), query);
    if (!parts[SCALE]) return false;

    /* One query at the end sees every key. */
    if (settings->causal && !(settings->queries_at_end && queries == 1)) {
        parts[DIAGONAL] = node_size(settings->queries_at_end ? sym_sub(keys, queries) : 0);
        if (!parts[DIAGONAL]) return false;
    }
    if (settings->dropout_p == 0) return true;
    parts[DROP_ORIGIN] = random_reserve(settings->stream, shape_count(&scores));
    parts[DROP_PROBABILITY] = operand_number(settings->dropout_p, TY_F32);
    parts[DROP_GAIN] = operand_number(random_dropout_gain(settings->dropout_p), query->dtype);
    return parts[DROP_ORIGIN] && parts[DROP_PROBABILITY] && parts[DROP_GAIN];
}

static node *misfit(const node *query, const node *key, const node *value, bool grouped) {
    ty_dims shapes[] = {node_shape(query), node_shape(key), node_shape(value)};
    return error_null(TY_ERROR_SHAPE,
                      "a query, a key and a value of shapes %s, %s and %s do not fit; expected (..., L, E), "
                      "(..., S, E) and (..., S, V), whose leading axes broadcast%s",
                      shape_name(&shapes[0]).text, shape_name(&shapes[1]).text, shape_name(&shapes[2]).text,
                      grouped ? ", but for key heads that divide the query heads" : "");
}

/* Checks the operands, and sets the parts that come before the forward pass. */
static bool frame_operands(node *const operands[3], const attention_settings *settings, heads *h, node **parts) {
    node *query = operands[QUERY], *key = operands[KEY], *value = operands[VALUE];
    if (!operand_has_dtype(key, promote_require_float(query), "key") || !operand_has_dtype(value, query, "value"))
        return false;
    if (!line_up(h, query, key, value, settings->grouped)) return misfit(query, key, value, settings->grouped) != NULL;
    if (h->of_keys.rank > TY_MAX_RANK + GROUP_AXIS)
        return error_false(TY_ERROR_SHAPE, "the operands have rank %d, but may have at most %d", h->of_keys.rank + 2,
                           TY_MAX_RANK - 2);

    sym queries = query->extents[query->rank - 2], keys = key->extents[key->rank - 2];
    sym features = query->extents[query->rank - 1], outputs = value->extents[value->rank - 1];
    parts[QUERY] = framed(query, &h->of_queries, h, &TY_DIMS(h->group, queries, 1, features));
    parts[KEY] = framed(key, &h->of_keys, h, &TY_DIMS(1, 1, keys, features));
    parts[VALUE] = framed(value, &h->of_keys, h, &TY_DIMS(1, 1, keys, outputs));
    if (!parts[QUERY] || !parts[KEY] || !parts[VALUE]) return false;
    if (settings->mask) parts[MASK] = framed_mask(settings->mask, h, parts);
    return (!settings->mask || parts[MASK]) && add_settings(parts, settings);
}

static ty_dims saved_shape(node *const operands[3], const heads *h, int which) {
    sym queries = operands[QUERY]->extents[operands[QUERY]->rank - 2];
    sym outputs = operands[VALUE]->extents[operands[VALUE]->rank - 1];
    return followed_by(&h->of_queries, which == ATTENTION_RESULT ? &TY_DIMS(queries, outputs) : &TY_DIMS(queries));
}

node *attention_apply(node *query, node *key, node *value, const attention_settings *settings) {
    node *operands[] = {query, key, value}, *parts[PART_COUNT] = {0};
    heads h;
    if (!frame_operands(operands, settings, &h, parts)) return NULL;
    ty_dims shape = saved_shape(operands, &h, ATTENTION_RESULT);
    return node_reshape(attend(parts, query->dtype, settings->plain_softmax), &shape);
}

bool attention_forward(node *const operands[3], const attention_settings *settings,
                       node *saved[ATTENTION_SAVED_COUNT]) {
    node *parts[PART_COUNT] = {0};
    heads h;
    if (!frame_operands(operands, settings, &h, parts)) return false;
    saved[ATTENTION_RESULT] = attend(parts, operands[QUERY]->dtype, settings->plain_softmax);
    saved[ATTENTION_ROW_MAX] = parts[ROW_MAX];
    saved[ATTENTION_INVERSE_ROW_SUM] = parts[INVERSE_ROW_SUM];
    for (int i = 0; i < ATTENTION_SAVED_COUNT; i++) {
        ty_dims shape = saved_shape(operands, &h, i);
        saved[i] = node_reshape(saved[i], &shape);
        if (!saved[i]) return false;
    }
    return true;
}

/* x, which must have the shape of what the forward pass saved, in the axes of the composite. */
static node *framed_like_saved(node *x, node *const operands[3], const heads *h, int which, const char *role) {
    ty_dims shape = saved_shape(operands, h, which);
    if (!operand_has_shape(promote_require_float(x), &shape, role)) return NULL;
    sym last = which == ATTENTION_RESULT ? shape.at[shape.rank - 1] : 1;
    ty_dims split = followed_by(&h->of_keys, &TY_DIMS(h->group, shape.at[h->of_queries.rank], 1, last));
    return node_reshape(node_cast(node_conform(x, &shape), promote_wide_dtype(operands[QUERY]->dtype)), &split);
}

/* The gradient of x, from that of framed(x). */
static node *unframed(node *gradient, const node *x, const ty_dims *leading) {
    ty_dims whole = followed_by(leading, &TY_DIMS(x->extents[x->rank - 2], x->extents[x->rank - 1]));
    ty_dims shape = node_shape(x);
    gradient = node_reshape(gradient, &whole);
    return gradient ? promote_like(reduce_to_shape(gradient, &shape), x) : NULL;
}

bool attention_backward(node *gradient, node *const operands[3], node *const saved[ATTENTION_SAVED_COUNT],
                        const attention_settings *settings, node *gradients[4]) {
    static const char *const roles[] = {"result", "row maximum", "inverse row sum"};
    node *parts[PART_COUNT] = {0}, *given[ATTENTION_SAVED_COUNT];
    heads h;
    if (!frame_operands(operands, settings, &h, parts)) return false;
    gradient = framed_like_saved(gradient, operands, &h, ATTENTION_RESULT, "gradient");
    for (int i = 0; i < ATTENTION_SAVED_COUNT; i++) {
        given[i] = gradient ? framed_like_saved(saved[i], operands, &h, i, roles[i]) : NULL;
        if (!given[i]) return false;
    }
    parts[ROW_MAX] = given[ATTENTION_ROW_MAX];
    parts[INVERSE_ROW_SUM] = given[ATTENTION_INVERSE_ROW_SUM];
    upstream a = upstream_of(parts, gradient, given[ATTENTION_RESULT]);
    gradients_by_keys(parts, &a, true, gradients);
    for (int part = QUERY; part <= VALUE; part++) {
        gradients[part] = unframed(gradients[part], operands[part], part == QUERY ? &h.of_queries : &h.of_keys);
        if (!gradients[part]) return false;
    }
    if (!settings->mask || settings->mask->dtype == TY_BOOL) return true;
    gradients[MASK] = promote_like(move_reshape_as(mask_gradient(parts, &a), settings->mask), settings->mask);
    return gradients[MASK] != NULL;
}
