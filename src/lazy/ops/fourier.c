/* A fixed length is split into radices, by Stockham's arrangement of Cooley and Tukey's method: each pass is a product
 * with a small DFT matrix and a rotation, and leaves its results in order. A length with a large prime factor, or a
 * dynamic one, becomes a convolution of a power of two, by Bluestein's method.
 *
 * In here values are planar, (batch, parts, n), with one part if they are real and otherwise two. */
#include "lazy/ops/fourier.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/operand.h"
#include "lazy/ops/product.h"
#include "lazy/ops/promote.h"

#include <math.h>

enum {
    PART_AXIS = 1,
    USUAL_RADIX = 32,
    DIRECT_LENGTH = 64, /* up to here one pass is fastest */
    LARGEST_RADIX = 127 /* beyond it Bluestein's three transforms cost less */
};

static node *times_size(node *x, sym factor) { return arith_mul(x, literal_size(x, factor)); }
static node *modulo(node *x, sym period) { return node_binary(OP_REM, x, literal_size(x, period)); }

/* cos(2 pi (steps / n + quarters / 4)), for i64 steps that are not negative and quarters from -1 to 1. The angle is
 * reduced in integers, so it is accurate at any length, and a zero is exact. */
static node *cosine(node *steps, sym n, node *quarters, const node *like) {
    node *phase = arith_add(arith_scale(modulo(steps, n), 4), times_size(arith_offset(quarters, 4), n));
    node *is_zero = node_binary(OP_EQ, modulo(phase, sym_mul(n, 2)), literal_size(phase, n));
    node *within = node_cast(modulo(phase, sym_mul(n, 4)), TY_F64);
    node *value = node_unary(OP_COS, arith_scale(arith_div(within, literal_size(within, n)), M_PI_2));
    return node_marker(OP_CONTIGUOUS, promote_like(arith_drop(is_zero, value), like));
}

/* exp(2 pi i sign steps / n), with its parts on a new first axis. */
static node *rotation(node *steps, sym n, int sign, const node *like) {
    node *parts = steps ? operand_spread(node_iota(&TY_DIMS(2)), 1, steps->rank) : NULL;
    return cosine(steps, n, arith_scale(parts, -sign), like);
}

/* The complex product of x (batch, parts, ...) and w (2, ...). */
static node *times(node *x, node *w) {
    if (!x || !w) return NULL;
    if (x->extents[PART_AXIS] == 1) return arith_mul(x, w);
    node *crossed = arith_mul(move_flip(x, 1 << PART_AXIS), node_slice(w, 0, 1, 1, 1));
    node *is_real = arith_compare(OP_EQ, operand_spread(node_iota(&TY_DIMS(2)), 1, w->rank - 1), 0);
    return arith_add(arith_mul(x, node_slice(w, 0, 0, 1, 1)), arith_where(is_real, arith_neg(crossed), crossed));
}

/* The DFT of x (batch, parts, radix, rest, done) along its radix, as (batch, 2, rest, radix, done). A complex factor is
 * a real matrix of 2 x 2, so this is one real product. */
static node *butterflies(node *x, int sign) {
    if (!x) return NULL;
    sym radix = x->extents[2];
    ty_dims shape = TY_DIMS(2, 1, radix, 1, x->extents[PART_AXIS], radix);
    node *steps = arith_mul(literal_positions(&shape, 2), literal_positions(&shape, 5));
    node *quarters = arith_scale(arith_sub(literal_positions(&shape, 4), literal_positions(&shape, 0)), sign);
    node *lines = move_unsqueeze(move_unsqueeze(node_permute(x, (int[]){0, 3, 4, 1, 2}), 2), 1);
    return product_sum(lines, cosine(steps, radix, quarters, x), 3 << 5);
}

/* The next radix of a fixed length, or 0 if all of its prime factors are too large. */
static int64_t radix_of(int64_t n) {
    if (n <= DIRECT_LENGTH) return n;
    for (int64_t radix = USUAL_RADIX; radix > 1; radix--)
        if (n % radix == 0) return radix;
    for (int64_t radix = USUAL_RADIX + 1; radix <= LARGEST_RADIX; radix++)
        if (n % radix == 0) return radix;
    return 0;
}

static bool has_radices(int64_t n) {
    while (n > 1 && radix_of(n)) n /= radix_of(n);
    return n == 1;
}

/* A dynamic length takes a single pass. */
static node *in_passes(node *x, int sign) {
    if (!x) return NULL;
    sym batch = x->extents[0], n = x->extents[2], left = n, done = 1;
    do {
        sym radix = sym_is_constant(n) ? radix_of(left) : n, rest = sym_is_constant(n) ? left / radix : 1;
        x = butterflies(node_reshape(x, &TY_DIMS(batch, x->extents[PART_AXIS], radix, rest, done)), sign);
        ty_dims shape = TY_DIMS(rest, radix, 1);
        node *steps = arith_mul(literal_positions(&shape, 0), literal_positions(&shape, 1));
        if (rest > 1) x = times(x, rotation(steps, left, sign, x));
        done = sym_mul(done, radix);
        left = rest;
    } while (x && left > 1);
    return node_reshape(x, &TY_DIMS(batch, 2, n));
}

/* x cut, or padded with zeros, to n along its last axis. */
static node *fitted(node *x, sym n) {
    if (!x || x->extents[2] == n) return x;
    sym kept = sym_min(x->extents[2], n), missing = sym_max(sym_sub(n, kept), 0);
    ty_dims shape = TY_DIMS(x->extents[0], x->extents[PART_AXIS], n);
    node *zero = literal_zeros(&TY_SCALAR, x->dtype);
    return node_conform(node_pad(node_slice(x, 2, 0, kept, 1), (sym[]){0, 0, 0}, (sym[]){0, 0, missing}, zero), &shape);
}

/* exp(pi i sign j^2 / n) at the positions j. */
static node *chirp(node *positions, sym n, int sign, const node *like) {
    return rotation(arith_square(positions), sym_mul(n, 2), sign, like);
}

/* Since 2 j k = j^2 + k^2 - (k - j)^2, the transform is a convolution between two chirps. It is circular over `size`,
 * which is at least 2 n - 2. */
static node *by_convolution(node *x, int sign, int64_t size) {
    sym n = x->extents[2];
    node *ends = chirp(node_iota(&TY_DIMS(n)), n, sign, x), *positions = node_iota(&TY_DIMS(size));
    node *distances = node_binary(OP_MIN, positions, arith_sub(literal_size(positions, size), positions));
    node *response = move_squeeze(in_passes(move_unsqueeze(chirp(distances, n, -sign, x), 0), -1), 1);
    node *spectrum = times(in_passes(fitted(times(x, ends), size), -1), arith_scale(response, 1.0 / (double)size));
    return times(fitted(in_passes(spectrum, 1), n), ends);
}

/* A dynamic length has a trace for each power of two. One that depends on data goes by its bound. */
static node *transformed(node *x, int sign) {
    if (!x) return NULL;
    sym n = x->extents[2];
    if (sym_is_constant(n) && has_radices(n)) return in_passes(x, sign);
    int64_t now = size_has_hint(n) ? size_hint(n) : sym_high(n), most = DIRECT_LENGTH;
    if (now > FOURIER_LENGTH_LIMIT)
        return error_null(TY_ERROR_SHAPE, "a length that depends on data needs a bound of at most 2^29");
    while (most < now) most *= 2;
    if (!assume_at_most_as(n, most, "the length of a Fourier transform")) return NULL;
    if (most == DIRECT_LENGTH) return in_passes(x, sign);
    assume_prefer(most / 2 + 1, n);
    return by_convolution(x, sign, 2 * most);
}

/* A frequency and its conjugate add up to twice the real part of the first. 0 and n / 2 are their own conjugates. */
static node *with_conjugates(node *x, sym n) {
    if (!x) return NULL;
    node *doubled = arith_scale(node_iota(&TY_DIMS(x->extents[2])), 2);
    return arith_where(arith_compare(OP_EQ, modulo(doubled, n), 0), x, arith_scale(x, 2));
}

node *fourier_apply(node *x, const fourier_transform *t) {
    node *pairs = t->real && !t->inverse ? move_unsqueeze(operand_float(x), x->rank) : operand_float(x);
    if (!pairs) return NULL;
    ty_dims shape = node_shape(pairs);
    shape.rank -= 2;
    sym n = t->length, half = sym_add(sym_floor_div(n, 2), 1);
    ty_dims lines = TY_DIMS(shape_count(&shape), shape.at[shape.rank], shape.at[shape.rank + 1]);
    node *y = move_transpose(node_reshape(pairs, &lines), 1, 2);
    if (t->real && t->inverse) y = with_conjugates(fitted(y, half), n);
    y = transformed(fitted(y, n), t->inverse ? 1 : -1);
    if (t->real) y = t->inverse ? node_slice(y, PART_AXIS, 0, 1, 1) : fitted(y, half);
    node *divisor = literal_size(y, n);
    if (t->root_divisions) y = arith_div(y, t->root_divisions == 1 ? node_unary(OP_SQRT, divisor) : divisor);
    if (!y) return NULL;
    shape.at[shape.rank++] = y->extents[2];
    if (!t->real || !t->inverse) shape.at[shape.rank++] = 2;
    return promote_like(node_reshape(move_transpose(y, 1, 2), &shape), x);
}

node *fourier_window(sym length, bool periodic, const double *terms, int count) {
    node *positions = node_iota(&TY_DIMS(length)), *sum = literal_scalar(node_cast(positions, TY_F64), terms[0]);
    sym period = sym_max(periodic ? length : sym_sub(length, 1), 1);
    for (int k = 1; k < count; k++) {
        node *wave = cosine(arith_scale(positions, k), period, literal_const(positions, 0), sum);
        sum = arith_add(sum, arith_mul(wave, literal_scalar(wave, terms[k])));
    }
    return arith_where(arith_compare(OP_EQ, node_size(length), 1), literal_const(sum, 1), sum);
}
