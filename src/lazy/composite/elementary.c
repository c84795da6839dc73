#include "lazy/composite/elementary.h"

#include "lazy/composite/arith.h"
#include "lazy/composite/literal.h"
#include "lazy/composite/promote.h"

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
