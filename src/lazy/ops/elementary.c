#include "lazy/ops/elementary.h"

#include "lazy/ops/activation.h"
#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/promote.h"

#include <math.h>

bool elementary_gradient(node *self, node *gradient, const bool *wanted, node **gradients) {
    (void)wanted;
    const elementary *f = (const elementary *)self->composite;
    gradients[0] = promote_like(arith_mul(promote_widen(gradient), f->slope(promote_widen(self->sources[1]))), self);
    return gradients[0] != NULL;
}

node *elementary_apply(const elementary *f, node *x) {
    x = promote_to_float(x);
    return node_composite(&f->kind, promote_like(f->value(promote_widen(x)), x), &x, 1, NULL, 0, NULL);
}

/* Exact at the powers of ten, where callers go on to take the floor. The scaled logarithm is not, except once it has
 * been rounded from f64 to f32. */
static node *log10_value(node *x) {
    node *y = arith_scale(node_unary(OP_LOG, node_cast(x, TY_F64)), M_LOG10E);
    if (!x || x->dtype != TY_F64) return promote_like(y, x);
    node *whole = node_unary(OP_ROUND, y);
    node *is_whole =
        node_binary(OP_LE, node_unary(OP_ABS, arith_sub(y, whole)), arith_scale(node_unary(OP_ABS, whole), 0x1p-52));
    return arith_where(is_whole, whole, y);
}

static node *log10_slope(node *x) { return arith_reciprocal(arith_scale(x, M_LN10)); }

/* sqrt(1 - x^2), without the cancellation near 1. */
static node *other_leg(node *x) {
    return node_unary(OP_SQRT, arith_mul(arith_sub(literal_const(x, 1), x), arith_offset(x, 1)));
}

static node *asin_value(node *x) { return node_binary(OP_ATAN2, x, other_leg(x)); }
static node *asin_slope(node *x) { return arith_reciprocal(other_leg(x)); }
static node *acos_value(node *x) { return node_binary(OP_ATAN2, other_leg(x), x); }
static node *acos_slope(node *x) { return arith_neg(asin_slope(x)); }
static node *atan_value(node *x) { return node_binary(OP_ATAN2, x, literal_const(x, 1)); }
static node *atan_slope(node *x) { return arith_reciprocal(arith_offset(arith_square(x), 1)); }

/* exp(x) / 2, which is finite a little beyond where exp(x) is. */
static node *half_exp(node *x) {
    node *root = node_unary(OP_EXP, arith_scale(x, 0.5));
    return arith_mul(arith_scale(root, 0.5), root);
}

static node *cosh_value(node *x) { return arith_add(half_exp(x), half_exp(arith_neg(x))); }

static node *sinh_value(node *x) {
    node *small = arith_scale(arith_sub(node_unary(OP_EXPM1, x), node_unary(OP_EXPM1, arith_neg(x))), 0.5);
    node *large = arith_sub(half_exp(x), half_exp(arith_neg(x)));
    return arith_where(arith_compare(OP_LT, node_unary(OP_ABS, x), 64), small, large);
}

/* log(x + sqrt(x^2 +- 1)) for x >= 0, given that less 1. Where x^2 might overflow, the root is x to the last digit. */
static node *area(node *x, node *excess) {
    node *far = arith_offset(node_unary(OP_LOG, x), M_LN2);
    return arith_where(arith_compare(OP_LE, x, 0x1p28), node_unary(OP_LOG1P, excess), far);
}

static node *asinh_slope(node *x) { return arith_reciprocal(elementary_hypot(x, literal_const(x, 1))); }

static node *asinh_value(node *x) {
    node *size = node_unary(OP_ABS, x), *square = arith_square(x);
    node *excess = arith_add(size, arith_div(square, arith_offset(node_unary(OP_SQRT, arith_offset(square, 1)), 1)));
    return elementary_copysign(area(size, excess), x);
}

/* sqrt(x^2 - 1), which is NaN for every x below 1. */
static node *root_above_one(node *x) {
    return arith_mul(node_unary(OP_SQRT, arith_offset(x, -1)), node_unary(OP_SQRT, arith_offset(x, 1)));
}

static node *acosh_value(node *x) { return area(x, arith_add(arith_offset(x, -1), root_above_one(x))); }
static node *acosh_slope(node *x) { return arith_rsqrt(arith_offset(arith_square(x), -1)); }

static node *atanh_value(node *x) {
    return arith_scale(arith_sub(node_unary(OP_LOG1P, x), node_unary(OP_LOG1P, arith_neg(x))), 0.5);
}

static node *atanh_slope(node *x) {
    return arith_reciprocal(arith_mul(arith_sub(literal_const(x, 1), x), arith_offset(x, 1)));
}

node *elementary_log10(node *x) {
    static const elementary f = {{"log10", elementary_gradient}, log10_value, log10_slope};
    return elementary_apply(&f, x);
}

node *elementary_asin(node *x) {
    static const elementary f = {{"asin", elementary_gradient}, asin_value, asin_slope};
    return elementary_apply(&f, x);
}

node *elementary_acos(node *x) {
    static const elementary f = {{"acos", elementary_gradient}, acos_value, acos_slope};
    return elementary_apply(&f, x);
}

node *elementary_atan(node *x) {
    static const elementary f = {{"atan", elementary_gradient}, atan_value, atan_slope};
    return elementary_apply(&f, x);
}

node *elementary_sinh(node *x) {
    static const elementary f = {{"sinh", elementary_gradient}, sinh_value, elementary_cosh};
    return elementary_apply(&f, x);
}

node *elementary_cosh(node *x) {
    static const elementary f = {{"cosh", elementary_gradient}, cosh_value, elementary_sinh};
    return elementary_apply(&f, x);
}

node *elementary_asinh(node *x) {
    static const elementary f = {{"asinh", elementary_gradient}, asinh_value, asinh_slope};
    return elementary_apply(&f, x);
}

node *elementary_acosh(node *x) {
    static const elementary f = {{"acosh", elementary_gradient}, acosh_value, acosh_slope};
    return elementary_apply(&f, x);
}

node *elementary_atanh(node *x) {
    static const elementary f = {{"atanh", elementary_gradient}, atanh_value, atanh_slope};
    return elementary_apply(&f, x);
}

/* The same for a function of two inputs. `slope` gives the derivative by the first of them, or by the second. */
typedef struct elementary_pair {
    composite kind;
    node *(*value)(node *a, node *b);
    node *(*slope)(node *a, node *b, bool by_second);
} elementary_pair;

static bool pair_gradient(node *self, node *gradient, const bool *wanted, node **gradients) {
    const elementary_pair *f = (const elementary_pair *)self->composite;
    node *a = promote_widen(self->sources[1]), *b = promote_widen(self->sources[2]);
    for (int i = 0; i < 2; i++) {
        if (!wanted[i]) continue;
        gradients[i] = promote_like(arith_mul(promote_widen(gradient), f->slope(a, b, i == 1)), self);
        if (!gradients[i]) return false;
    }
    return true;
}

static node *pair_apply(const elementary_pair *f, node *a, node *b) {
    node *pair[] = {a, b};
    ty_dtype dtype;
    if (!promote_dtype(pair, 2, &dtype)) return NULL;
    if (!dtype_is_float(dtype)) dtype = a->weak && b->weak ? TY_F64 : TY_F32;
    if (!promote_operands(pair, 2, dtype)) return NULL;
    node *value = promote_like(f->value(promote_widen(pair[0]), promote_widen(pair[1])), pair[0]);
    return node_composite(&f->kind, value, pair, 2, NULL, 0, NULL);
}

/* Equal infinities are no distance apart. */
static node *logaddexp_value(node *a, node *b) {
    node *distance = arith_drop(node_binary(OP_EQ, a, b), node_unary(OP_ABS, arith_sub(a, b)));
    return arith_add(node_binary(OP_MAX, a, b), node_unary(OP_LOG1P, node_unary(OP_EXP, arith_neg(distance))));
}

static node *logaddexp_slope(node *a, node *b, bool by_second) {
    return activation_sigmoid(by_second ? arith_sub(b, a) : arith_sub(a, b));
}

/* The squares would overflow or vanish long before the result does. An infinity wins even over a NaN. */
static node *hypot_value(node *a, node *b) {
    node *first = node_unary(OP_ABS, a), *second = node_unary(OP_ABS, b), *longer = node_binary(OP_MAX, first, second);
    node *ratio = arith_drop(arith_compare(OP_EQ, longer, 0), arith_div(node_binary(OP_MIN, first, second), longer));
    node *length = arith_mul(longer, node_unary(OP_SQRT, arith_offset(arith_square(ratio), 1)));
    return arith_where(node_binary(OP_OR, arith_isinf(a), arith_isinf(b)), literal_const(a, INFINITY), length);
}

static node *hypot_slope(node *a, node *b, bool by_second) {
    node *length = elementary_hypot(a, b);
    return arith_drop(arith_compare(OP_EQ, length, 0), arith_div(by_second ? b : a, length));
}

static node *xlogy_value(node *x, node *y) {
    node *vanishes = node_binary(OP_AND, arith_compare(OP_EQ, x, 0), node_binary(OP_EQ, y, y));
    return arith_drop(vanishes, arith_mul(x, node_unary(OP_LOG, y)));
}

static node *xlogy_slope(node *x, node *y, bool by_second) {
    if (by_second) return arith_div(x, y);
    return arith_drop(node_binary(OP_AND, arith_compare(OP_EQ, x, 0), arith_compare(OP_LE, y, 0)),
                      node_unary(OP_LOG, y));
}

node *elementary_signbit(node *x) {
    x = promote_widen(x);
    if (x && dtype_is_float(x->dtype)) x = node_bitcast(x, x->dtype == TY_F32 ? TY_I32 : TY_I64);
    return arith_compare(OP_LT, x, 0);
}

static node *copysign_value(node *x, node *sign) {
    node *size = node_unary(OP_ABS, x);
    return arith_where(elementary_signbit(sign), arith_neg(size), size);
}

static node *copysign_slope(node *x, node *sign, bool by_second) {
    if (by_second) return literal_const(x, 0);
    return arith_where(elementary_signbit(sign), arith_neg(arith_sign(x)), arith_sign(x));
}

node *elementary_logaddexp(node *a, node *b) {
    static const elementary_pair f = {{"logaddexp", pair_gradient}, logaddexp_value, logaddexp_slope};
    return pair_apply(&f, a, b);
}

node *elementary_hypot(node *a, node *b) {
    static const elementary_pair f = {{"hypot", pair_gradient}, hypot_value, hypot_slope};
    return pair_apply(&f, a, b);
}

node *elementary_xlogy(node *x, node *y) {
    static const elementary_pair f = {{"xlogy", pair_gradient}, xlogy_value, xlogy_slope};
    return pair_apply(&f, x, y);
}

node *elementary_copysign(node *x, node *sign) {
    static const elementary_pair f = {{"copysign", pair_gradient}, copysign_value, copysign_slope};
    return pair_apply(&f, x, sign);
}
