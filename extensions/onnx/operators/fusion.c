/* The patterns are matched while the model is walked, through each value's origin, so shapes and folded constants are
 * at hand. The nodes of a pattern have been built by then, but are lazy: unless something else reads them, they never
 * run.
 */
#include "operators/fusion.h"

#include "operators/known.h"
#include "operators/operands.h"

#include <string.h>

/* Of nodes that change nothing, and of those between an attention's product and its softmax. */
enum { MAX_STEPS = 8 };

static bool is_call(const onnx_call *call, const char *type) {
    return call && call->node->row && strcmp(call->node->row->name, type) == 0;
}

/* The value behind any nodes that only pass it on. */
static const onnx_value *source_of(const onnx_value *v) {
    for (int i = 0; i < MAX_STEPS && v->origin && v->tensor; i++) {
        const onnx_call *call = v->origin;
        if (call->input_count == 0 || !call->in[0] || call->in[0]->tensor != v->tensor) break;
        v = call->in[0];
    }
    return v;
}

static bool is_same(const onnx_value *a, const onnx_value *b) { return a && b && source_of(a) == source_of(b); }

const onnx_call *onnx_made_by(const onnx_value *v, const char *type) {
    return v && is_call(source_of(v)->origin, type) ? source_of(v)->origin : NULL;
}

/* The other operand, if one of the two is a number that adds no axes to it. */
static const onnx_value *beside_number(const onnx_call *call, double *number) {
    for (int i = 1; call && i >= 0; i--)
        if (onnx_is_number(call->in[i], number) && call->in[i]->shape.rank <= call->in[1 - i]->shape.rank)
            return call->in[1 - i];
    return NULL;
}

/* x, if v is x * factor. */
static const onnx_value *scaled(const onnx_value *v, double *factor) {
    const onnx_call *quotient = onnx_made_by(v, "Div");
    if (!quotient) return beside_number(onnx_made_by(v, "Mul"), factor);
    if (beside_number(quotient, factor) != quotient->in[0]) return NULL;
    *factor = 1 / *factor;
    return quotient->in[0];
}

/* Whether a constant is the expected one, but for its rounding. */
static bool is_near(double given, double expected, ty_dtype dtype) {
    double precision = dtype == TY_BF16 ? 0x1p-8 : dtype == TY_F16 ? 0x1p-11 : dtype == TY_F32 ? 0x1p-22 : 0x1p-50;
    return fabs(given - expected) <= precision * expected;
}

static const onnx_value *scaled_by(const onnx_value *v, double expected) {
    double factor = 0;
    const onnx_value *x = scaled(v, &factor);
    return x && is_near(factor, expected, x->dtype) ? x : NULL;
}

/* x, if v is x to that power: as a Pow, or as a product. */
static const onnx_value *powered(const onnx_value *v, int exponent) {
    const onnx_call *power = onnx_made_by(v, "Pow"), *product = onnx_made_by(v, "Mul");
    double given = 0;
    if (exponent == 1) return v;
    if (power) return beside_number(power, &given) == power->in[0] && given == exponent ? power->in[0] : NULL;
    for (int i = 0; product && i < 2; i++)
        if (is_same(product->in[i], powered(product->in[1 - i], exponent - 1))) return product->in[i];
    return NULL;
}

/* x, if v is its mean over the last *count axes, which it keeps. */
static const onnx_value *averaged(const onnx_value *v, int *count) {
    const onnx_call *mean = onnx_made_by(v, "ReduceMean");
    if (!mean || v->shape.rank != mean->in[0]->shape.rank) return NULL;
    onnx_call again = *mean;
    ty_dims axes = onnx_reduced_axes(&again);
    for (int i = 0; i < axes.rank; i++)
        if (axes.at[i] < v->shape.rank - axes.rank) return NULL;
    *count = axes.rank;
    return axes.rank > 0 ? mean->in[0] : NULL;
}

/* d / sqrt(mean(d^2) + eps), where d is x - mean(x) for a layer norm. */
static ty_tensor *fuse_norm(onnx_call *c, const onnx_value *deviation, const onnx_value *spread) {
    const onnx_call *root = onnx_made_by(spread, "Sqrt"), *centring = onnx_made_by(deviation, "Sub");
    double eps = 0;
    int count = 0, centred_count = 0;
    const onnx_value *variance = root ? beside_number(onnx_made_by(root->in[0], "Add"), &eps) : NULL;
    const onnx_value *squared = powered(averaged(variance, &count), 2);
    if (!squared || !(eps >= 0) || !deviation->tensor) return NULL;
    /* Some exporters subtract the mean twice over. */
    const onnx_call *twin = onnx_made_by(squared, "Sub");
    bool is_twin = centring && twin && is_same(centring->in[0], twin->in[0]) && is_same(centring->in[1], twin->in[1]);
    if (!is_twin && !is_same(squared, deviation)) return NULL;
    ty_dims shape = ty_dims_from(deviation->shape.at + deviation->shape.rank - count, (size_t)count);
    if (centring && is_same(averaged(centring->in[1], &centred_count), centring->in[0]) && centred_count == count)
        return ty_layer_norm(onnx_tensor_of(c, centring->in[0]), shape, NULL, NULL, eps);
    return ty_rms_norm(deviation->tensor, shape, NULL, eps);
}

/* s, if v is 1 / s. */
static const onnx_value *inverted(const onnx_value *v) {
    const onnx_call *reciprocal = onnx_made_by(v, "Reciprocal"), *quotient = onnx_made_by(v, "Div");
    double one = 0;
    if (reciprocal) return reciprocal->in[0];
    return quotient && beside_number(quotient, &one) == quotient->in[1] && one == 1 ? quotient->in[1] : NULL;
}

/* x * gate / 2, where the gate is 1 + erf(x / sqrt(2)) or 1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3)). */
static ty_tensor *fuse_gelu(const onnx_value *x, const onnx_value *gate) {
    double one = 0;
    const onnx_value *curve = x && x->tensor ? beside_number(onnx_made_by(gate, "Add"), &one) : NULL;
    const onnx_call *exact = onnx_made_by(curve, "Erf"), *rough = onnx_made_by(curve, "Tanh");
    if (one != 1) return NULL;
    if (exact && is_same(scaled_by(exact->in[0], M_SQRT1_2), x)) return ty_gelu(x->tensor);
    const onnx_call *sum = rough ? onnx_made_by(scaled_by(rough->in[0], M_2_SQRTPI * M_SQRT1_2), "Add") : NULL;
    for (int i = 0; sum && i < 2; i++)
        if (is_same(sum->in[i], x) && is_same(powered(scaled_by(sum->in[1 - i], 0.044715), 3), x))
            return ty_gelu_tanh(x->tensor);
    return NULL;
}

static ty_tensor *fuse_product(onnx_call *c, const onnx_value *a, const onnx_value *b) {
    double half = 0;
    const onnx_call *inner = beside_number(c, &half) == a && half == 0.5 ? onnx_made_by(a, "Mul") : NULL;
    ty_tensor *fused = fuse_norm(c, a, inverted(b));
    for (int i = 0; inner && !fused && i < 2; i++) fused = fuse_gelu(inner->in[i], inner->in[1 - i]);
    if (!fused) fused = fuse_gelu(scaled_by(a, 0.5), b);
    return fused ? fused : fuse_gelu(a, scaled_by(b, 0.5));
}

ty_tensor *onnx_fuse_scaling(onnx_call *c) {
    if (!onnx_is_float(c->in[0]->dtype)) return NULL;
    if (is_call(c, "Div")) return fuse_norm(c, c->in[0], c->in[1]);
    ty_tensor *fused = fuse_product(c, c->in[0], c->in[1]);
    return fused ? fused : fuse_product(c, c->in[1], c->in[0]);
}

ty_tensor *onnx_fuse_log(onnx_call *c) {
    const onnx_call *sum = onnx_made_by(c->in[0], "ReduceSum"), *power = sum ? onnx_made_by(sum->in[0], "Exp") : NULL;
    const onnx_call *shift = power ? onnx_made_by(power->in[0], "Sub") : NULL;
    const onnx_call *maximum = shift ? onnx_made_by(shift->in[1], "ReduceMax") : NULL;
    if (!maximum || !is_same(maximum->in[0], shift->in[0]) || !onnx_is_float(c->in[0]->dtype)) return NULL;
    onnx_call summing = *sum, maximising = *maximum, exponentiating = *power;
    ty_dims axes = onnx_reduced_axes(&summing), same = onnx_reduced_axes(&maximising);
    if (axes.rank != same.rank || memcmp(axes.at, same.at, (size_t)axes.rank * sizeof *axes.at) != 0 ||
        !onnx_int(&maximising, "keepdims", 1))
        return NULL;
    return onnx_log_sum_of_shifted(onnx_wide_input(&exponentiating, 0), axes, onnx_int(&summing, "keepdims", 1));
}

/* Attention is softmax(scale * query key^T + mask) value. The way from the product to the softmax is a list of steps.
 */
typedef struct step {
    const onnx_call *call;
    int operand; /* that leads to the product */
} step;

/* A no leaves the pattern unfused, which is always right, so only a yes becomes a condition of the trace. */
static bool same_size(int64_t a, int64_t b) {
    return a == b || (ty_sym_hint(a, -1) == ty_sym_hint(b, -2) && ty_sym_eq(a, b) == 1);
}

/* Of the last `count` axes. */
static bool same_extents(ty_dims a, ty_dims b, int count) {
    for (int i = 1; i <= count; i++)
        if (i > a.rank || i > b.rank || !same_size(a.at[a.rank - i], b.at[b.rank - i])) return false;
    return true;
}

static bool same_shape(ty_dims a, ty_dims b) { return a.rank == b.rank && same_extents(a, b, a.rank); }

/* So low that adding a score to it changes nothing. */
static bool swamps_scores(const onnx_value *fill) {
    double number = 0;
    return onnx_is_number(fill, &number) && number <= -1e30;
}

static bool leads_on(const onnx_value *v, const onnx_call *call, int operand) {
    const onnx_value *from = call->in[operand];
    double factor = 0;
    if (!from || !onnx_is_float(from->dtype)) return false;
    if (is_call(call, "Reshape")) return operand == 0 && same_extents(from->shape, v->shape, 2);
    if (!same_shape(from->shape, v->shape)) return false;
    if (is_call(call, "Where")) return operand > 0 && swamps_scores(call->in[3 - operand]);
    return is_call(call, "Add") || is_call(call, "Cast") ||
           (scaled(v, &factor) == from && factor > 0 && isfinite(factor));
}

/* Gives the product, and fills in the steps to it. */
static const onnx_call *find_product(const onnx_value *v, step *steps, int room) {
    const onnx_call *call = source_of(v)->origin;
    steps->call = NULL;
    if (is_call(call, "MatMul")) return call;
    for (int i = 0; call && room > 1 && (size_t)i < call->input_count && i < 3; i++) {
        *steps = (step){call, i};
        const onnx_call *product = leads_on(v, call, i) ? find_product(call->in[i], steps + 1, room - 1) : NULL;
        if (product) return product;
    }
    return NULL;
}

/* Gives t, whose leading axes broadcast to those of `from`, the leading axes of `to`, which a Reshape made of those. */
static ty_tensor *regrouped(ty_tensor *t, ty_dims from, ty_dims to) {
    if (same_shape(from, to)) return t;
    ty_dims own = ty_sym_shape(t);
    for (int i = 1; i <= 2; i++) from.at[from.rank - i] = to.at[to.rank - i] = i <= own.rank ? own.at[own.rank - i] : 1;
    return ty_reshape(ty_expand(t, from), to);
}

static ty_tensor *gather_mask(onnx_call *c, const step *steps, ty_dims shape, double *scale) {
    ty_tensor *mask = NULL;
    for (const step *s = steps; s->call; s++) {
        const onnx_call *call = s->call;
        double factor = 1;
        if (scaled(call->out[0], &factor)) *scale *= factor;
        ty_tensor *added = is_call(call, "Add") ? onnx_tensor_of(c, call->in[1 - s->operand]) : NULL;
        if (is_call(call, "Where")) {
            ty_tensor *fill = onnx_tensor_of(c, call->in[3 - s->operand]), *none = ty_zeros_like(fill);
            added =
                ty_where(onnx_tensor_of(c, call->in[0]), s->operand == 1 ? none : fill, s->operand == 1 ? fill : none);
        }
        if (!added) continue;
        added = regrouped(*scale == 1 ? added : ty_mul(added, ty_float(*scale)), call->out[0]->shape, shape);
        mask = mask ? ty_add(mask, added) : added;
    }
    return mask;
}

static ty_tensor *unscaled(onnx_call *c, const onnx_value *v, double *scale) {
    double factor = 1;
    const onnx_value *x = scaled(v, &factor);
    if (!x || !isfinite(factor)) return onnx_tensor_of(c, v);
    *scale *= factor;
    return onnx_tensor_of(c, x);
}

/* How an exporter keeps a query that sees no key from giving NaN. */
typedef struct guards {
    bool zeroes_nans;             /* where(isnan(weights), 0, weights) */
    const onnx_call *zeroes_rows; /* where(flags, 0, weights), with one flag for all of a query's keys */
} guards;

static bool is_guard(const onnx_call *choice, guards *g) {
    const onnx_call *test = onnx_made_by(choice->in[0], "IsNaN");
    const ty_dims *flags = &choice->in[0]->shape;
    double zero = 1;
    if (!onnx_is_number(choice->in[1], &zero) || zero != 0 || !same_shape(choice->in[2]->shape, choice->out[0]->shape))
        return false;
    if (test && is_same(test->in[0], choice->in[2])) return g->zeroes_nans = true;
    if (g->zeroes_rows || flags->rank == 0 || flags->at[flags->rank - 1] != 1) return false;
    g->zeroes_rows = choice;
    return true;
}

/* The softmax that gives the weights, if it runs along their last axis. */
static const onnx_call *find_softmax(const onnx_value *weights, guards *g) {
    for (int i = 0; i < MAX_STEPS && onnx_is_float(weights->dtype); i++) {
        const onnx_call *call = source_of(weights)->origin;
        if (is_call(call, "Softmax")) {
            onnx_call again = *call;
            int64_t axis = onnx_int(&again, "axis", call->opset >= 13 ? -1 : 1);
            return axis == -1 || axis == weights->shape.rank - 1 ? call : NULL;
        }
        if (is_call(call, "Cast") || (is_call(call, "Reshape") && same_extents(call->in[0]->shape, weights->shape, 2)))
            weights = call->in[0];
        else if (is_call(call, "Where") && is_guard(call, g))
            weights = call->in[2];
        else
            break;
    }
    return NULL;
}

ty_tensor *onnx_fuse_attention(onnx_call *c) {
    ty_dims shape = c->in[0]->shape;
    int value_rank = c->in[1]->shape.rank;
    if (value_rank < 2 || value_rank > shape.rank || shape.rank > TY_MAX_RANK - 2) return NULL;
    guards g = {0};
    step steps[MAX_STEPS];
    const onnx_call *softmax = find_softmax(c->in[0], &g);
    const onnx_call *product = softmax ? find_product(softmax->in[0], steps, MAX_STEPS) : NULL;
    if (!product || product->in[0]->dtype != c->in[1]->dtype || product->in[0]->shape.rank < 2 ||
        product->in[1]->shape.rank < 2)
        return NULL;

    ty_attention_options options = ty_attention_defaults();
    options.scale = 1;
    options.attn_mask = gather_mask(c, steps, shape, &options.scale);
    /* With no keys at all, the model's product is empty and so 0. */
    int64_t keys = shape.at[shape.rank - 1];
    options.plain_softmax = !g.zeroes_nans && options.attn_mask && onnx_is_decidable(keys) && ty_sym_eq(keys, 0) == 0;
    ty_tensor *query = regrouped(unscaled(c, product->in[0], &options.scale), product->out[0]->shape, shape);
    ty_tensor *key = regrouped(unscaled(c, product->in[1], &options.scale), product->out[0]->shape, shape);
    ty_tensor *y = ty_scaled_dot_product_attention(query, ty_transpose(key, -1, -2), onnx_input(c, 1), &options);
    if (!g.zeroes_rows) return y;
    ty_tensor *flags = regrouped(onnx_tensor_of(c, g.zeroes_rows->in[0]), g.zeroes_rows->out[0]->shape, shape);
    return ty_where(flags, ty_float(0), y);
}
