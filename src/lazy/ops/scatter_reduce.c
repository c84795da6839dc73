/* The primitives can only add, or let the last write win. So for the other reductions the values are sorted until the
 * last one at each position is the result, which takes O(n log n) and gives the same bits on any number of threads. */
#include "lazy/ops/scatter_reduce.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/lookup.h"
#include "lazy/ops/move.h"
#include "lazy/ops/promote.h"

typedef struct scattering {
    int64_t axis, include_self;
} scattering;

enum { INPUT_X, INPUT_VALUES, INPUT_INDEX, INPUT_COUNT };

/* x, with `fill` at each position that is written unless x takes part there. */
static node *starting_from(const scattering *s, node *x, node *index, scalar fill) {
    if (!x || s->include_self) return x;
    return lookup_scatter(OP_SCATTER, x, (int)s->axis, index, node_const(fill, &TY_SCALAR, x->dtype));
}

static node *added(const scattering *s, node *x, node *index, node *values) {
    return lookup_scatter(OP_SCATTER_ADD, starting_from(s, x, index, 0), (int)s->axis, index, values);
}

static node *averaged(const scattering *s, node *x, node *index, node *values) {
    node *ones = literal_const(index, 1), *sums = added(s, x, index, values);
    node *counts = added(s, node_cast(literal_const(x, 1), TY_I64), index, ones);
    return dtype_is_float(x->dtype) ? arith_div(sums, counts) : arith_floor_divide(sums, counts);
}

/* x with each written position set to `o` of itself and the last value for it. */
static node *combined(const scattering *s, op o, node *x, node *index, node *values) {
    if (s->include_self) values = node_binary(o, lookup_gather(x, (int)s->axis, index), values);
    return lookup_scatter(OP_SCATTER, x, (int)s->axis, index, values);
}

/* x[i - distance] along the axis, or `fill` where there is none. */
static node *shifted(node *x, int axis, int64_t distance, double fill) {
    if (!x) return NULL;
    sym before[TY_MAX_RANK] = {0}, after[TY_MAX_RANK] = {0};
    before[axis] = distance;
    node *padded = node_pad(x, before, after, node_const(scalar_from_double(fill, x->dtype), &TY_SCALAR, x->dtype));
    return node_slice(padded, axis, 0, x->extents[axis], 1);
}

/* Sorted by position, the factors of one position are a run, and a Hillis-Steele scan within the runs leaves each
 * product last. It never divides, so its gradient is right at zeros. */
static node *multiplied(const scattering *s, node *x, node *index, node *values) {
    int axis = (int)s->axis;
    node *order = node_scan(OP_ARGSORT, index, axis), *positions = node_gather(index, order, axis);
    node *products = node_gather(values, order, axis);
    for (int64_t distance = 1, bound = assume_bound(index->extents[axis]); products && distance < bound;
         distance *= 2) {
        node *in_run = node_binary(OP_EQ, shifted(positions, axis, distance, -1), positions);
        node *earlier = arith_where(in_run, shifted(products, axis, distance, 1), literal_const(products, 1));
        products = node_marker(OP_CONTIGUOUS, arith_mul(products, earlier));
    }
    return combined(s, OP_MUL, x, positions, products);
}

/* Equal extremes share the gradient evenly. */
static bool extreme_gradient(node *self, node *gradient, const bool *wanted, node **gradients) {
    const scattering *s = node_parameters(self);
    int axis = (int)s->axis;
    node *x = self->sources[1 + INPUT_X], *values = self->sources[1 + INPUT_VALUES];
    node *index = self->sources[1 + INPUT_INDEX];
    node *x_wins = starting_from(s, arith_logical(OP_OR, node_binary(OP_EQ, x, self), arith_isnan(x)), index, 0);
    node *value_wins = node_binary(OP_EQ, values, lookup_gather(self, axis, index));
    value_wins = arith_logical(OP_OR, value_wins, arith_isnan(values));
    node *ties = lookup_scatter(OP_SCATTER_ADD, promote_like(x_wins, x), axis, index, promote_like(value_wins, x));
    node *share = arith_div(gradient, ties);
    if (wanted[INPUT_X]) gradients[INPUT_X] = arith_keep(x_wins, share);
    if (wanted[INPUT_X] && !gradients[INPUT_X]) return false;
    if (wanted[INPUT_VALUES]) gradients[INPUT_VALUES] = arith_keep(value_wins, lookup_gather(share, axis, index));
    return !wanted[INPUT_VALUES] || gradients[INPUT_VALUES];
}

/* A NaN sorts last, negated or not, and so wins. */
static node *extreme(const scattering *s, op o, node *x, node *index, node *values) {
    static const composite kind = {"scatter_extreme", extreme_gradient, READS_INPUTS | READS_RESULT};
    int axis = (int)s->axis;
    node *keys = o == OP_MAX ? values : dtype_is_float(x->dtype) ? arith_neg(values) : arith_bitwise_not(values);
    node *order = node_scan(OP_ARGSORT, keys, axis);
    node *y = combined(s, o, x, node_gather(index, order, axis), node_gather(values, order, axis));
    return node_composite(&kind, y, (node *[]){x, values, index}, INPUT_COUNT, s, sizeof *s, NULL);
}

node *scatter_reduce(node *x, int axis, node *index, node *source, ty_scatter_reduction how, bool include_self) {
    if (!lookup_scatter(OP_SCATTER, x, axis, index, source)) return NULL; /* for its checks */
    scattering s = {axis, include_self};
    node *base = move_at_least_1d(promote_widen(x)), *positions = move_at_least_1d(index);
    node *values = promote_widen(lookup_scattered_part(source, positions)), *y = NULL;
    if (!base || !values) return NULL;
    switch (how) {
    case TY_SCATTER_SUM: y = added(&s, base, positions, values); break;
    case TY_SCATTER_PROD: y = multiplied(&s, base, positions, values); break;
    case TY_SCATTER_MEAN: y = promote_require_number(x) ? averaged(&s, base, positions, values) : NULL; break;
    case TY_SCATTER_AMAX: y = extreme(&s, OP_MAX, base, positions, values); break;
    case TY_SCATTER_AMIN: y = extreme(&s, OP_MIN, base, positions, values); break;
    }
    return promote_like(move_reshape_as(y, x), x);
}
