/* Word n of a stream is mix(mix(seed) + (n + 1) * GOLDEN_GAMMA): the SplitMix64 sequence of Steele, Lea and Flood, from
 * a scrambled seed. Any word can be had without those before it, for a dozen integer ops. */
#include "lazy/ops/random.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/operand.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/reduce.h"

#include <float.h>
#include <math.h>

#define GOLDEN_GAMMA UINT64_C(0x9e3779b97f4a7c15)

/* x OP bits, where the bits are those of a constant of x's dtype. */
static node *with_bits(op o, node *x, scalar bits) {
    if (!x) return NULL;
    ty_dims shape = node_shape(x);
    return node_binary(o, x, node_const(bits, &shape, x->dtype));
}

static node *fold_high_bits(node *x, int shift) { return node_binary(OP_XOR, x, with_bits(OP_SHR, x, (scalar)shift)); }

static node *mix(node *x) {
    x = with_bits(OP_MUL, fold_high_bits(x, 30), UINT64_C(0xbf58476d1ce4e5b9));
    x = with_bits(OP_MUL, fold_high_bits(x, 27), UINT64_C(0x94d049bb133111eb));
    return fold_high_bits(x, 31);
}

node *random_reserve(random_stream *stream, sym count) {
    node *number = with_bits(OP_ADD, node_cast(stream->counter, TY_U64), 1);
    node *size = sym_is_constant(count) ? node_scalar((scalar)count, &TY_SCALAR, TY_I64) : node_size(count);
    stream->counter = node_binary(OP_ADD, stream->counter, node_cast(size, TY_I64));
    if (!stream->counter) return NULL;
    return node_binary(OP_ADD, mix(node_cast(stream->seed, TY_U64)), with_bits(OP_MUL, number, GOLDEN_GAMMA));
}

static node *words_at(node *origin, node *positions) {
    node *steps = with_bits(OP_MUL, node_cast(positions, TY_U64), GOLDEN_GAMMA);
    return mix(node_binary(OP_ADD, move_expand_as(origin, steps), steps));
}

static node *draw_words(random_stream *stream, const ty_dims *shape) {
    return words_at(random_reserve(stream, shape_count(shape)), node_iota(shape));
}

/* The top bits of the words as a fraction of 1, in f32 or f64. */
static node *fraction(node *words, int bits, ty_dtype dtype) {
    node *whole = node_cast(with_bits(OP_SHR, words, (scalar)(64 - bits)), bits < 32 ? TY_I32 : TY_I64);
    return arith_scale(node_cast(whole, dtype), ldexp(1, -bits));
}

static int significand_bits(ty_dtype dtype) { return dtype == TY_F64 ? DBL_MANT_DIG : FLT_MANT_DIG; }

/* On [0, 1), in f32 or f64. */
static node *draw_fractions(random_stream *stream, const ty_dims *shape, ty_dtype dtype) {
    return fraction(draw_words(stream, shape), significand_bits(dtype), dtype);
}

/* coefficient(0) + coefficient(1) x + ... */
static node *polynomial(node *x, double (*coefficient)(int), int terms) {
    node *sum = literal_const(x, coefficient(terms - 1));
    for (int n = terms - 2; n >= 0; n--) sum = arith_offset(node_binary(OP_MUL, sum, x), coefficient(n));
    return sum;
}

static double artanh_coefficient(int n) { return 1.0 / (2 * n + 1); }

static double sine_coefficient(int n) {
    double factorial = 1;
    for (int i = 2; i <= 2 * n + 1; i++) factorial *= i;
    return (n % 2 ? -1 : 1) / factorial;
}

/* For x = m 2^e with m within a factor sqrt(2) of 1, log x is e log 2 + 2 artanh((m - 1) / (m + 1)). */
static node *portable_log(node *x) {
    if (!x) return NULL;
    bool is_double = x->dtype == TY_F64;
    scalar shift = (scalar)significand_bits(x->dtype) - 1;
    node *bits = node_bitcast(x, is_double ? TY_I64 : TY_I32);
    node *e = with_bits(OP_SHR, with_bits(OP_SUB, bits, scalar_from_double(M_SQRT1_2, x->dtype)), shift);
    node *m = node_bitcast(node_binary(OP_SUB, bits, with_bits(OP_SHL, e, shift)), x->dtype);
    node *s = arith_div(arith_offset(m, -1), arith_offset(m, 1));
    node *artanh = arith_mul(s, polynomial(arith_square(s), artanh_coefficient, is_double ? 11 : 5));
    return arith_add(arith_scale(node_cast(e, x->dtype), M_LN2), arith_scale(artanh, 2));
}

/* For |x| <= pi / 2. */
static node *portable_sin(node *x) {
    if (!x) return NULL;
    return arith_mul(x, polynomial(arith_square(x), sine_coefficient, x->dtype == TY_F64 ? 11 : 7));
}

/* Exponentially distributed values. An f32 takes the top 31 bits of its word, more than it can hold, for the tail. */
static node *exponential(node *words, ty_dtype dtype) {
    int bits = dtype == TY_F64 ? DBL_MANT_DIG - 1 : 31;
    return arith_neg(portable_log(arith_offset(fraction(words, bits, dtype), ldexp(0.5, -bits))));
}

node *random_uniform(random_stream *stream, double low, double high, const ty_dims *shape, ty_dtype dtype) {
    node *unit = draw_fractions(stream, shape, promote_wide_dtype(dtype));
    node *x = arith_add(arith_mul(unit, literal_scalar(unit, high - low)), literal_scalar(unit, low));
    x = node_cast(x, dtype);
    /* The range is [low, high), but rounding can give `high`. */
    return arith_where(node_binary(OP_LT, x, literal_scalar(x, high)), x, literal_scalar(x, low));
}

static node *shift_and_scale(node *standard, double mean, double std) {
    return arith_add(arith_mul(standard, literal_scalar(standard, std)), literal_scalar(standard, mean));
}

/* Box and Muller's transform. The sine of an angle uniform on [-pi / 2, pi / 2] is distributed as that of any angle. */
node *random_normal(random_stream *stream, double mean, double std, const ty_dims *shape, ty_dtype dtype) {
    ty_dtype wide = promote_wide_dtype(dtype);
    node *words = draw_words(stream, shape);
    node *angle_words = wide == TY_F64 ? draw_words(stream, shape) : with_bits(OP_SHL, words, 32);
    node *radius = node_unary(OP_SQRT, arith_scale(exponential(words, wide), 2));
    node *angle = arith_scale(arith_offset(fraction(angle_words, significand_bits(wide), wide), -0.5), M_PI);
    return node_cast(shift_and_scale(arith_mul(radius, portable_sin(angle)), mean, std), dtype);
}

/* Winitzki's approximation, good to 0.2%, then Newton's steps. */
static node *inverse_erf(node *y) {
    const double a = 0.147;
    node *log_gap = node_unary(OP_LOG1P, arith_neg(arith_square(y)));
    node *middle = arith_offset(arith_scale(log_gap, 0.5), 2 / (M_PI * a));
    node *root = node_unary(OP_SQRT, arith_sub(arith_square(middle), arith_scale(log_gap, 1 / a)));
    node *x = arith_mul(arith_sign(y), node_unary(OP_SQRT, node_unary(OP_ABS, arith_sub(root, middle))));
    for (int step = 0; step < 3; step++) {
        node *derivative = arith_scale(node_unary(OP_EXP, arith_neg(arith_square(x))), M_2_SQRTPI);
        x = arith_sub(x, arith_div(arith_sub(node_unary(OP_ERF, x), y), derivative));
    }
    return x;
}

node *random_truncated_normal(random_stream *stream, double mean, double std, double low, double high,
                              const ty_dims *shape, ty_dtype dtype) {
    const double limit = 1 - DBL_EPSILON;
    double first = fmin(fmax(erf((low - mean) / std * M_SQRT1_2), -limit), limit);
    double last = fmin(fmax(erf((high - mean) / std * M_SQRT1_2), -limit), limit);
    node *x = shift_and_scale(inverse_erf(random_uniform(stream, first, last, shape, TY_F64)), mean, std * M_SQRT2);
    x = node_binary(OP_MIN, node_binary(OP_MAX, x, literal_scalar(x, low)), literal_scalar(x, high));
    return node_cast(x, dtype);
}

node *random_integers(random_stream *stream, node *low, node *high, const ty_dims *shape) {
    node *range = node_expand(node_cast(node_binary(OP_SUB, high, low), TY_U64), shape);
    node *offsets = node_cast(node_binary(OP_REM, draw_words(stream, shape), range), TY_I64);
    return node_binary(OP_ADD, offsets, node_expand(low, shape));
}

/* The words of a stream are all different, so no tie favours the original order. */
node *random_permutation(random_stream *stream, sym count) {
    return node_scan(OP_ARGSORT, draw_words(stream, &TY_DIMS(count)), 0);
}

/* Inverse-CDF sampling: a binary search for the first cumulative sum above u * total, with u uniform on [0, 1). */
static node *choose_with_replacement(random_stream *stream, node *weights, sym count) {
    int axis = weights->rank - 1;
    sym classes = weights->extents[axis];
    ty_dims shape = node_shape(weights);
    shape.at[axis] = count;
    node *totals = node_scan(OP_CUMSUM, weights, axis);
    node *whole = node_slice(totals, axis, sym_sub(classes, 1), 1, 1);
    node *share = arith_mul(draw_fractions(stream, &shape, TY_F64), whole);
    node *passed = literal_zeros(&shape, TY_I64);
    int64_t step = 1, bound = assume_bound(classes);
    while (2 * step < bound) step *= 2;
    for (; step > 0; step /= 2) {
        node *total = node_gather(totals, with_bits(OP_ADD, passed, (scalar)step - 1), axis);
        passed = arith_where(node_binary(OP_LE, total, share), with_bits(OP_ADD, passed, (scalar)step), passed);
    }
    return passed;
}

/* The exponential race: class i draws the time Exp(1) / weight[i], and the `count` earliest are chosen. */
static node *choose_by_race(random_stream *stream, node *weights, sym count) {
    int axis = weights->rank - 1;
    ty_dims shape = node_shape(weights);
    node *times = arith_div(exponential(draw_words(stream, &shape), TY_F64), node_unary(OP_ABS, weights));
    if (count == 1) return node_reduce(OP_ARGMIN, times, (axis_set)1 << axis);
    return node_slice(node_scan(OP_ARGSORT, times, axis), axis, 0, count, 1);
}

node *random_choice(random_stream *stream, node *weights, sym count, bool replacement) {
    weights = node_cast(promote_require_float(weights), TY_F64);
    if (!weights) return NULL;
    axis_set classes = (axis_set)1 << (weights->rank - 1);
    node *least = node_reduce(OP_REDUCE_MIN, weights, classes);
    node *most = node_reduce(OP_REDUCE_MAX, weights, classes);
    node *valid =
        node_binary(OP_AND, arith_compare(OP_LT, most, INFINITY), arith_logical_not(arith_compare(OP_LE, most, 0)));
    valid = node_binary(OP_AND, valid, arith_logical_not(arith_compare(OP_LT, least, 0)));
    /* With the largest weight scaled to 1, neither the cumulative sums nor the times overflow. */
    weights = arith_div(weights, most);
    if (!weights) return NULL;
    node *chosen = replacement && count > 1 ? choose_with_replacement(stream, weights, count)
                                            : choose_by_race(stream, weights, count);
    return operand_require(chosen, valid, "multinomial", "weights must be finite, not negative and not all 0");
}

node *random_bernoulli(random_stream *stream, node *probabilities) {
    node *p =
        operand_probabilities(operand_float(probabilities), "bernoulli", "probabilities must lie between 0 and 1");
    if (!p) return NULL;
    ty_dims shape = node_shape(p);
    return promote_like(node_binary(OP_LT, draw_fractions(stream, &shape, p->dtype), p), probabilities);
}

node *random_survives(node *origin, node *positions, node *p) {
    node *unit = fraction(words_at(origin, positions), FLT_MANT_DIG, TY_F32);
    return node_binary(OP_LE, move_expand_as(node_cast(p, TY_F32), unit), unit);
}

node *random_dropout(random_stream *stream, node *x, double p, axis_set shared) {
    node *wide = operand_float(x);
    if (!wide) return NULL;
    ty_dims shape = node_shape(x);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shared >> axis & 1) shape.at[axis] = 1;
    node *origin = random_reserve(stream, shape_count(&shape));
    node *survives = random_survives(origin, node_iota(&shape), operand_number(p, TY_F32));
    return promote_like(arith_keep(survives, arith_mul(wide, literal_scalar(wide, random_dropout_gain(p)))), x);
}
