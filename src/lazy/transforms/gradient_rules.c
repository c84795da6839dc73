/* The vector-Jacobian product (VJP) of each op, with PyTorch's choice wherever the derivative does not exist. A rule
 * builds ordinary nodes from the op's sources and result, so it can be differentiated in turn. None selects by
 * multiplying with a mask. */
#include "lazy/transforms/gradient_rules.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/reduce.h"

#include <math.h>

static bool is_leaf(const node *n, void *context) {
    (void)context;
    return n->op == OP_LEAF;
}

/* A composite's own rule stands in for its decomposition, source 0. */
static bool passes_gradient(const node *n, int source) {
    return n->sources[source]->requires_grad && (source > 0 || n->op != OP_COMPOSITE);
}

node_walk gradient_walk(void) { return (node_walk){.is_boundary = is_leaf, .follows = passes_gradient}; }

static node *input(const node *self) { return self->sources[0]; }
static int axis_of(const node *self) { return self->attributes.axis; }
static axis_set axes_of(const node *self) { return self->attributes.axes; }

/* Equal operands get half each. */
static node *extreme_rule(node *self, node *g, int source) {
    node *own = self->sources[source], *other = self->sources[1 - source];
    node *loses = self->op == OP_MAX ? arith_binary(OP_LT, own, other) : arith_binary(OP_LT, other, own);
    return arith_drop(loses, arith_where(arith_binary(OP_EQ, own, other), arith_scale(g, 0.5), g));
}

/* Where the formula gives 0 * inf, at x^0 and at 0^y, the power is constant. */
static node *pow_rule(node *self, node *g, int source) {
    node *base = self->sources[0], *exponent = self->sources[1];
    node *zero_base = arith_compare(OP_EQ, base, 0);
    node *flat = arith_logical(OP_AND, zero_base, arith_binary(OP_LE, literal_const(exponent, 0), exponent));
    if (source == 1) return arith_mul(g, arith_drop(flat, arith_mul(self, arith_unary(OP_LOG, base))));
    node *slope = arith_mul(exponent, arith_binary(OP_POW, base, arith_offset(exponent, -1)));
    return arith_drop(arith_compare(OP_EQ, exponent, 0), arith_mul(g, slope));
}

static node *atan2_rule(node *self, node *g, int source) {
    node *y = self->sources[0], *x = self->sources[1];
    node *radius_squared = arith_add(arith_square(x), arith_square(y));
    node *slope = arith_div(source == 0 ? x : arith_neg(y), radius_squared);
    return arith_mul(g, arith_drop(arith_compare(OP_EQ, radius_squared, 0), slope));
}

/* Equal extremes share the gradient evenly. */
static node *reduce_extreme_rule(node *self, node *g) {
    node *x = input(self);
    node *is_extreme = arith_logical(OP_OR, arith_binary(OP_EQ, x, self), arith_isnan(x));
    node *ties = node_reduce(OP_SUM, node_cast(is_extreme, promote_wide_dtype(x->dtype)), axes_of(self));
    return arith_keep(is_extreme, promote_like(arith_div(g, ties), x));
}

/* x[start : start + extent - dropped] along the axis; empty if the extent is below `dropped`. */
static node *shortened(node *x, int axis, sym start, sym dropped) {
    if (!x) return NULL;
    return node_slice(x, axis, sym_min(start, x->extents[axis]), sym_max(sym_sub(x->extents[axis], dropped), 0), 1);
}

/* x padded along the axis to the extent of `like`. */
static node *lengthened(node *x, int axis, const node *like, bool in_front, double fill) {
    if (!x) return NULL;
    sym none[TY_MAX_RANK] = {0}, missing[TY_MAX_RANK] = {0};
    missing[axis] = sym_sub(like->extents[axis], x->extents[axis]);
    node *value = node_const(scalar_from_double(fill, x->dtype), &TY_SCALAR, x->dtype);
    return node_pad(x, in_front ? missing : none, in_front ? none : missing, value);
}

/* At each position, the product of the elements before it. */
static node *product_before(node *x, int axis) {
    return lengthened(node_scan(OP_CUMPROD, shortened(x, axis, 0, 1), axis), axis, x, true, 1);
}

/* At each position, the product of the other elements of its line. Dividing the whole product would fail at zeros. */
static node *product_of_others(node *x, int axis) {
    axis_set line = (axis_set)1 << axis;
    return arith_mul(product_before(x, axis), move_flip(product_before(move_flip(x, line), axis), line));
}

static node *prod_rule(node *self, node *g) {
    node *rest = input(self);
    for (int axis = 0; axis < self->rank; axis++) {
        if (!(axes_of(self) >> axis & 1)) continue;
        g = arith_mul(g, product_of_others(rest, axis));
        rest = node_reduce(OP_PROD, rest, (axis_set)1 << axis);
    }
    return g;
}

static node *cumsum_rule(node *self, node *g) {
    axis_set line = (axis_set)1 << axis_of(self);
    return move_flip(node_scan(OP_CUMSUM, move_flip(g, line), axis_of(self)), line);
}

/* The gradient at x[i] is s[i] times the product before it, where s[i] = g[i] + x[i + 1] * s[i + 1]. A Hillis-Steele
 * scan solves that recurrence, with links[i] = x[i + 1] * ... * x[i + distance]. It never divides, so zeros are right.
 */
static node *cumprod_rule(node *self, node *g) {
    int axis = axis_of(self);
    node *x = input(self), *links = shortened(x, axis, 1, 1);
    for (int64_t distance = 1, bound = assume_bound(x->extents[axis]); links && distance < bound; distance *= 2) {
        g = arith_add(g, lengthened(arith_mul(links, shortened(g, axis, distance, distance)), axis, x, false, 0));
        sym left = sym_max(sym_sub(x->extents[axis], 2 * distance), 0);
        node *further = node_slice(links, axis, sym_min(distance, links->extents[axis]), left, 1);
        links = arith_mul(node_slice(links, axis, 0, left, 1), further);
    }
    return links ? arith_mul(g, lengthened(shortened(self, axis, 0, 1), axis, x, true, 1)) : NULL;
}

static node *pad_rule(node *self, node *g, int source) {
    ty_dims shape = node_shape(self);
    layout inside = layout_dense(&shape);
    for (int i = 0; i < self->rank; i++)
        layout_slice(&inside, i, self->attributes.pad.before.at[i], input(self)->extents[i], 1);
    if (source == 0) return node_view(g, &inside);
    return reduce_sum(node_update(g, &inside, literal_const(input(self), 0)), reduce_every_axis(self->rank), false);
}

/* Of the values scattered to one element, only the last gets a gradient. */
static node *scatter_rule(node *self, node *g, int source) {
    int axis = axis_of(self);
    node *index = self->sources[1];
    if (source == 0) return node_scatter(OP_SCATTER, g, index, literal_const(self->sources[2], 0), axis);
    ty_dims shape = node_shape(self), index_shape = node_shape(index);
    node *writers = literal_positions(&index_shape, axis);
    node *last = node_scatter(OP_SCATTER, literal_zeros(&shape, TY_I64), index, writers, axis);
    return arith_keep(arith_binary(OP_EQ, node_gather(last, index, axis), writers), node_gather(g, index, axis));
}

static node *update_rule(node *self, node *g, int source) {
    layout view = node_layout(self);
    if (source == 1) return node_view(g, &view);
    if (layout_is_whole(&view, self->count)) return literal_const(self, 0);
    return node_update(g, &view, literal_const(self->sources[1], 0));
}

/* The gradient at source number `source` of y = op(x, b, ...), given g at y. The switch has no default, so a new op
 * fails the build until it is given a rule here, or is said to have none. */
static node *vjp(node *y, node *g, int source) {
    node *x = y->sources[0], *b = y->source_count > 1 ? y->sources[1] : NULL;
    switch (y->op) {
    case OP_NEG: return arith_neg(g);
    case OP_ABS: return arith_mul(g, arith_sign(x));
    case OP_FLOOR:
    case OP_CEIL:
    case OP_TRUNC:
    case OP_ROUND: return literal_const(x, 0);
    case OP_SQRT: return arith_div(g, arith_scale(y, 2));
    case OP_EXP: return arith_mul(g, y);
    case OP_EXP2: return arith_scale(arith_mul(g, y), M_LN2);
    case OP_EXPM1: return arith_mul(g, arith_offset(y, 1));
    case OP_LOG: return arith_div(g, x);
    case OP_LOG2: return arith_div(g, arith_scale(x, M_LN2));
    case OP_LOG1P: return arith_div(g, arith_offset(x, 1));
    case OP_SIN: return arith_mul(g, arith_unary(OP_COS, x));
    case OP_COS: return arith_mul(g, arith_neg(arith_unary(OP_SIN, x)));
    case OP_TAN: return arith_mul(g, arith_offset(arith_square(y), 1));
    case OP_TANH: return arith_mul(g, arith_sub(literal_const(y, 1), arith_square(y)));
    case OP_SIGMOID: return arith_mul(arith_mul(g, arith_sub(literal_const(y, 1), y)), y);
    case OP_ERF: return arith_mul(g, arith_scale(arith_unary(OP_EXP, arith_neg(arith_square(x))), M_2_SQRTPI));
    case OP_CAST: return promote_like(g, x);
    case OP_ADD: return g;
    case OP_SUB: return source == 0 ? g : arith_neg(g);
    case OP_MUL:
    case OP_MULACC: return source == 2 ? g : arith_mul(g, source == 0 ? b : x);
    case OP_DIV: return source == 0 ? arith_div(g, b) : arith_neg(arith_mul(g, arith_div(y, b)));
    case OP_REM: return source == 0 ? g : arith_neg(arith_mul(g, arith_trunc_divide(x, b)));
    case OP_MAX:
    case OP_MIN: return extreme_rule(y, g, source);
    case OP_POW: return pow_rule(y, g, source);
    case OP_ATAN2: return atan2_rule(y, g, source);
    case OP_WHERE: return source == 1 ? arith_keep(x, g) : arith_drop(x, g);

    case OP_SUM: return move_expand_as(g, x);
    case OP_PROD: return prod_rule(y, g);
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN: return reduce_extreme_rule(y, g);
    case OP_CUMSUM: return cumsum_rule(y, g);
    case OP_CUMPROD: return cumprod_rule(y, g);

    case OP_PAD: return pad_rule(y, g, source);
    case OP_SCATTER: return scatter_rule(y, g, source);
    case OP_SCATTER_ADD: return source == 0 ? g : node_gather(g, b, axis_of(y));
    case OP_UPDATE: return update_rule(y, g, source);

    case OP_ALIAS:
    case OP_CONTIGUOUS:
    case OP_TRANSIENT: return g;
    case OP_TOGETHER: return source == 0 ? g : literal_const(y->sources[source], 0);
    case OP_COPY: return x->backend == TY_BACKEND_ANY ? g : node_copy(g, x->backend);

    // clang-format off
    /* gradient_rule_apply has these, whose gradients are not one dense node for each source. */
    case OP_VIEW: case OP_GATHER: case OP_CONCAT: case OP_COMPOSITE:
    /* The pass itself has these: see control_gradient.c. */
    case OP_CONTROL: case OP_RESULT:
    /* These give no float, */
    case OP_AND: case OP_OR: case OP_XOR: case OP_SHL: case OP_SHR: case OP_LT: case OP_LE: case OP_EQ: case OP_NE:
    case OP_ARGMAX: case OP_ARGMIN: case OP_CUMARGMAX: case OP_CUMARGMIN: case OP_ARGSORT: case OP_CHECK:
    /* these have no source, */
    case OP_BUFFER: case OP_INPUT: case OP_CONST: case OP_SCALAR: case OP_SIZE: case OP_IOTA: case OP_EMPTY:
    case OP_PARAMETER:
    /* and no gradient passes these. */
    case OP_BITCAST: case OP_DETACH: case OP_LEAF: case OP_EXCHANGE: case OP_AWAIT: break;
        // clang-format on
    }
    return error_null(TY_ERROR_INTERNAL, "%s has no gradient rule", op_table[y->op].name);
}

static bool apply_concat(node *self, node *g, gradient_sum *const *sums) {
    sym start = 0;
    for (int i = 0; i < self->source_count; i++) {
        sym extent = self->sources[i]->extents[axis_of(self)];
        if (sums[i] && !gradient_sum_add(sums[i], node_slice(g, axis_of(self), start, extent, 1))) return false;
        start = sym_add(start, extent);
    }
    return true;
}

static bool apply_composite(node *self, node *g, gradient_sum *const *sums) {
    size_t count = (size_t)self->source_count - 1;
    bool *wanted = memory_zeroed(count, sizeof(bool));
    node **gradients = (node **)memory_zeroed(count, sizeof(node *));
    bool ok = wanted && gradients;
    for (size_t i = 0; ok && i < count; i++) wanted[i] = sums[1 + i] != NULL;
    ok = ok && self->composite->gradient(self, g, wanted, gradients);
    for (size_t i = 0; ok && i < count; i++)
        if (wanted[i] && gradients[i]) ok = gradient_sum_add(sums[1 + i], gradients[i]);
    memory_free(wanted);
    memory_free((void *)gradients);
    return ok;
}

bool gradient_rule_apply(node *self, node *gradient, gradient_sum *const *sums) {
    if (self->op == OP_VIEW) {
        layout view = node_layout(self);
        return gradient_sum_add_view(sums[0], input(self), &view, gradient);
    }
    if (self->op == OP_GATHER) return gradient_sum_add_gathered(sums[0], self->sources[1], axis_of(self), gradient);
    if (self->op == OP_CONCAT) return apply_concat(self, gradient, sums);
    if (self->op == OP_COMPOSITE) return apply_composite(self, gradient, sums);
    for (int i = 0; i < self->source_count; i++)
        if (sums[i] && !gradient_sum_add(sums[i], vjp(self, gradient, i))) return false;
    return true;
}
