#include "random_steps.h"

#include <float.h>
#include <stdlib.h>

#define MOST_RANK 5
/* Sums of this many products of tame numbers stay below 2^24. */
#define MOST_ELEMENTS 60000
#define ONE_OF(g, ...) one_of((g), ARRAY_OF(int64_t, __VA_ARGS__))

static int64_t below(graph *g, int64_t limit) { return random_below(&g->random, limit); }
static int64_t between(graph *g, int64_t low, int64_t high) { return low + below(g, high - low + 1); }
static bool one_in(graph *g, int64_t odds) { return below(g, odds) == 0; }
static int64_t one_of(graph *g, const int64_t *choices, size_t count) { return choices[below(g, (int64_t)count)]; }
static int64_t any_extent(graph *g) { return g->extents[below(g, GRAPH_EXTENTS)]; }
static int any_axis(graph *g, ty_tensor *x) { return (int)below(g, ty_rank(x)); }
static ty_dtype any_dtype(graph *g) { return (ty_dtype)below(g, TY_F64 + 1); }
static bool is_float(ty_tensor *x) { return ty_dtype_of(x) >= TY_F16; }
static ty_tensor *as_float(ty_tensor *x) { return is_float(x) ? x : ty_cast(x, TY_F32); }
static ty_tensor *as_integer(ty_tensor *x) { return is_float(x) ? ty_cast(x, TY_I32) : x; }
static ty_tensor *refusal(void) { return ty_neg(NULL); }

static ty_dims any_shape(graph *g) {
    ty_dims shape = {.rank = (int)ONE_OF(g, 0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4)};
    for (int i = 0; i < shape.rank; i++) shape.at[i] = any_extent(g);
    while (count_of(shape) > MOST_ELEMENTS) shape.rank--;
    return shape;
}

static ty_dims any_axes(graph *g, ty_tensor *x) {
    if (one_in(g, 2) && ty_rank(x) > 0) return TY_DIMS(-1);
    ty_dims axes = TY_SCALAR;
    for (int i = 0; i < ty_rank(x); i++)
        if (!one_in(g, 3)) axes.at[axes.rank++] = i;
    return axes;
}

static double wild_number(graph *g) {
    static const double specials[] = {NAN,     INFINITY, -INFINITY, -0.0,     0.5,    -2.5,   255,       -128,
                                      65504,   65535,    0x1p31,    -0x1p31,  0x1p63, 0x1p64, -0x1p63,   0x1p-24,
                                      FLT_MAX, FLT_MIN,  1e-40,     -DBL_MAX, 1e-310, 64,     0x1p24 + 1};
    if (one_in(g, 6)) return specials[below(g, LENGTH_OF(specials))];
    return ldexp((double)between(g, -(1 << 30), 1 << 30), (int)between(g, -32, -24));
}

/* Row-major, or stored in another order. */
static ty_tensor *new_input(graph *g, ty_dims shape, ty_dtype dtype, bool tame) {
    size_t count = count_of(shape);
    if (count > MOST_ELEMENTS || shape.rank < 0) return refusal();
    ty_dims order = random_order(&g->random, shape.rank), stored = shape;
    bool permuted = one_in(g, 4), unsigned_dtype = dtype >= TY_U8 && dtype <= TY_U64;
    for (int i = 0; permuted && i < shape.rank; i++) stored.at[order.at[i]] = shape.at[i];
    graph values = {.random = next_random(&g->random)};
    double *numbers = calloc(count + 1, sizeof *numbers);
    assert_non_null(numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = tame ? (double)between(&values, unsigned_dtype ? 0 : -3, 4) : wild_number(&values);
    ty_tensor *x = tensor_from_doubles(dtype, stored, numbers, count);
    free(numbers);
    return permuted ? ty_permute(x, order) : x;
}

static ty_tensor *tamed(operand x) {
    if (x.tame || ty_dtype_of(x.tensor) == TY_BOOL) return x.tensor;
    if (!is_float(x.tensor)) return ty_fmod(x.tensor, ty_int(TAME_LIMIT));
    return ty_round(ty_clamp(x.tensor, ty_float(-TAME_LIMIT), ty_float(TAME_LIMIT)));
}

static bool broadcasts_to(ty_dims from, ty_dims to) {
    for (int i = 1; i <= from.rank; i++)
        if (i > to.rank || (from.at[from.rank - i] != 1 && from.at[from.rank - i] != to.at[to.rank - i])) return false;
    return true;
}

/* A tensor of this shape: an earlier result, broadcast or reshaped, or a new input. */
static ty_tensor *partner(graph *g, ty_dims shape, ty_dtype dtype, bool tame) {
    if (count_of(shape) > MOST_ELEMENTS) return refusal();
    for (int64_t i = below(g, g->operand_count + 2); i < g->operand_count; i++) {
        operand x = g->operands[i];
        bool broadcast = broadcasts_to(ty_shape(x.tensor), shape);
        if (!broadcast && (size_t)ty_numel(x.tensor) != count_of(shape)) continue;
        ty_tensor *y = ty_cast(tame ? tamed(x) : x.tensor, dtype);
        return broadcast ? ty_expand(y, shape) : ty_reshape(y, shape);
    }
    ty_dims smaller = shape;
    for (int i = 0; i < shape.rank; i++)
        if (one_in(g, 6)) smaller.at[i] = 1;
    return ty_expand(new_input(g, smaller, dtype, tame || one_in(g, 2)), shape);
}

static ty_tensor *partner_of(graph *g, ty_tensor *x, bool tame) {
    return partner(g, ty_shape(x), ty_dtype_of(x), tame);
}

static ty_tensor *any_number(graph *g, ty_tensor *x) {
    return is_float(x) ? ty_float((double)between(g, -8, 8) / 2) : ty_int(between(g, 0, 5));
}

static ty_tensor *indices(graph *g, ty_dims shape, int64_t extent) {
    if (extent <= 0) return refusal();
    return ty_remainder(partner(g, shape, one_in(g, 2) ? TY_I64 : TY_I32, false), ty_int(extent));
}

#define APPLY_ONE(g, functions, ...) (functions)[below((g), LENGTH_OF(functions))](__VA_ARGS__)

static ty_tensor *unary(graph *g, ty_tensor *x) {
    static ty_tensor *(*const functions[])(ty_tensor *) = {
        ty_neg,  ty_abs,  ty_sign,       ty_square, ty_floor, ty_ceil,        ty_trunc,      ty_round,
        ty_relu, ty_sqrt, ty_reciprocal, ty_isnan,  ty_isinf, ty_logical_not, ty_bitwise_not};
    return APPLY_ONE(g, functions, x);
}

static ty_tensor *binary(graph *g, ty_tensor *x) {
    static ty_tensor *(*const functions[])(ty_tensor *, ty_tensor *) = {
        ty_add,  ty_add,       ty_sub,          ty_sub,          ty_mul,     ty_mul,    ty_div,
        ty_fmod, ty_remainder, ty_floor_divide, ty_trunc_divide, ty_maximum, ty_minimum};
    ty_tensor *y = one_in(g, 5) ? any_number(g, x) : partner_of(g, x, false);
    if (one_in(g, 8)) y = ty_cast(y, any_dtype(g));
    return one_in(g, 2) ? APPLY_ONE(g, functions, x, y) : APPLY_ONE(g, functions, y, x);
}

static ty_tensor *bits(graph *g, ty_tensor *x) {
    static ty_tensor *(*const functions[])(ty_tensor *, ty_tensor *) = {
        ty_bitwise_and, ty_bitwise_or, ty_bitwise_xor, ty_bitwise_left_shift, ty_bitwise_right_shift, ty_pow};
    x = as_integer(x);
    return APPLY_ONE(g, functions, x, one_in(g, 4) ? any_number(g, x) : partner_of(g, x, false));
}

static ty_tensor *choice(graph *g, ty_tensor *x) {
    static ty_tensor *(*const functions[])(ty_tensor *, ty_tensor *) = {ty_lt, ty_le, ty_gt,
                                                                        ty_eq, ty_ne, ty_logical_or};
    ty_tensor *condition = APPLY_ONE(g, functions, x, partner_of(g, x, false));
    if (one_in(g, 4)) return condition;
    return ty_where(condition, partner_of(g, x, false), one_in(g, 2) ? x : any_number(g, x));
}

static ty_tensor *cast(graph *g, ty_tensor *x) { return ty_cast(x, any_dtype(g)); }

/* The bits of a NaN are not defined. */
static ty_tensor *bitcast(graph *g, ty_tensor *x) {
    return ty_bitcast(is_float(x) ? ty_where(ty_isnan(x), ty_float(0), x) : x, any_dtype(g));
}

static ty_tensor *mulacc(graph *g, ty_tensor *x) {
    return ty_mulacc(x, partner_of(g, x, true), partner_of(g, x, false));
}

static ty_tensor *positions(graph *g, ty_tensor *x) {
    if (one_in(g, 2)) return ty_add(x, ty_cast(ty_arange_along(x, -1), ty_dtype_of(x)));
    return one_in(g, 2) ? ty_tril(x, between(g, -2, 2)) : ty_triu(x, between(g, -2, 2));
}

static ty_tensor *reshape(graph *g, ty_tensor *x) {
    ty_dims shape = {.rank = (int)between(g, 1, 4)};
    int64_t left = ty_numel(x);
    for (int i = 0; i < shape.rank - 1; i++) {
        shape.at[i] = between(g, 1, 12);
        while (left % shape.at[i] != 0) shape.at[i]--;
        left /= shape.at[i];
    }
    shape.at[shape.rank - 1] = left;
    return ty_reshape(x, shape);
}

static ty_tensor *permute(graph *g, ty_tensor *x) { return ty_permute(x, random_order(&g->random, ty_rank(x))); }

static ty_tensor *expand(graph *g, ty_tensor *x) {
    int axis = (int)below(g, ty_rank(x) + 1);
    ty_dims shape = ty_shape(x = ty_unsqueeze(x, axis));
    shape.at[axis] = any_extent(g);
    return ty_expand(x, shape);
}

static ty_tensor *slice(graph *g, ty_tensor *x) {
    int axis = any_axis(g, x);
    int64_t extent = ty_extent(x, axis), start = below(g, extent / 2 + 1), stop = extent - below(g, extent / 2);
    if (one_in(g, 5)) return ty_select(x, axis, start);
    if (one_in(g, 4)) return ty_slice(x, axis, stop, TY_END, -between(g, 1, 2));
    return ty_slice(x, axis, start, stop, ONE_OF(g, 1, 1, 2, 3));
}

static ty_tensor *window(graph *g, ty_tensor *x) {
    if (one_in(g, 4)) return ty_diagonal(x, between(g, -1, 1), any_axis(g, x), any_axis(g, x));
    return ty_unfold(x, any_axis(g, x), between(g, 1, 4), between(g, 1, 3));
}

static ty_tensor *pad(graph *g, ty_tensor *x) {
    ty_dims padding = {.rank = 2 * (any_axis(g, x) + 1)};
    for (int i = 0; i < padding.rank; i++) padding.at[i] = ONE_OF(g, 0, 0, 1, 1, 2, 5, -1);
    if (one_in(g, 4)) return ty_pad(x, padding, (ty_pad_mode)between(g, TY_PAD_REFLECT, TY_PAD_CIRCULAR), NULL);
    return ty_pad(x, padding, TY_PAD_CONSTANT, one_in(g, 2) ? NULL : any_number(g, x));
}

static ty_tensor *rearrange(graph *g, ty_tensor *x) {
    switch (below(g, 5)) {
    case 0: return ty_flip(x, any_axes(g, x));
    case 1: return ty_roll(x, TY_DIMS(-3), TY_DIMS(-1));
    case 2: return ty_repeat(x, ty_rank(x) > 2 ? TY_DIMS(1, 2, 1, 1) : TY_DIMS(2, 3));
    case 3: return ty_repeat_interleave(x, 2, any_axis(g, x));
    default: return ty_contiguous(x);
    }
}

static ty_tensor *cat(graph *g, ty_tensor *x) {
    int axis = any_axis(g, x);
    ty_tensor *parts[12];
    size_t count = (size_t)ONE_OF(g, 2, 2, 3, 4, 12);
    ty_dims shape = ty_shape(x);
    for (size_t i = 0; i < count; i++) {
        shape.at[axis] = one_in(g, 2) ? any_extent(g) : 1;
        parts[i] = one_in(g, 4) ? x : partner(g, shape, ty_dtype_of(x), false);
    }
    parts[below(g, (int64_t)count)] = x;
    return ty_cat(parts, count, axis);
}

static ty_tensor *gather(graph *g, ty_tensor *x) {
    int axis = any_axis(g, x);
    ty_dims shape = ty_shape(x);
    shape.at[axis] = any_extent(g);
    if (one_in(g, 2)) return ty_index_select(x, axis, indices(g, TY_DIMS(shape.at[axis]), ty_extent(x, axis)));
    return ty_gather(x, axis, indices(g, shape, ty_extent(x, axis)));
}

static ty_tensor *scatter(graph *g, ty_tensor *x) {
    int axis = any_axis(g, x);
    ty_dims shape = ty_shape(x);
    shape.at[axis] = shape.rank > 0 ? any_extent(g) : 1;
    ty_tensor *base = partner(g, shape, ty_dtype_of(x), true);
    if (one_in(g, 2)) {
        ty_tensor *rows = indices(g, TY_DIMS(ty_extent(x, axis)), shape.at[axis]);
        return (one_in(g, 2) ? ty_index_copy : ty_index_add)(base, axis, rows, x);
    }
    return (one_in(g, 2) ? ty_scatter : ty_scatter_add)(base, axis, indices(g, ty_shape(x), shape.at[axis]), x);
}

static ty_tensor *update(graph *g, ty_tensor *x) {
    ty_tensor *copy = ty_clone(x), *part = slice(g, one_in(g, 2) ? copy : permute(g, copy));
    ty_tensor *values = one_in(g, 3) ? ty_flip(part, TY_ALL) : partner_of(g, part, true);
    return (one_in(g, 2) ? ty_copy_ : ty_add_)(part, values) == TY_OK ? copy : refusal();
}

static ty_tensor *sum(graph *g, ty_tensor *x) {
    if (one_in(g, 3)) x = ty_mul(x, partner_of(g, x, true));
    return ty_sum(x, any_axes(g, x), !one_in(g, 3));
}

static ty_tensor *product(graph *g, ty_tensor *x) {
    if (is_float(x)) x = ty_clamp(x, ty_float(-1), ty_float(1));
    return one_in(g, 2) ? ty_prod(x, any_axes(g, x), one_in(g, 2)) : ty_cumprod(x, any_axis(g, x));
}

static ty_tensor *cumsum(graph *g, ty_tensor *x) { return ty_cumsum(x, any_axis(g, x)); }

/* Either zero may be the extreme, and adding 0 makes them one. */
static ty_tensor *extreme(graph *g, ty_tensor *x) {
    static ty_tensor *(*const functions[])(ty_tensor *, ty_dims, bool) = {ty_amax, ty_amax, ty_amin, ty_any, ty_all};
    ty_tensor *y = APPLY_ONE(g, functions, x, any_axes(g, x), !one_in(g, 3));
    return is_float(y) ? ty_add(y, ty_float(0)) : y;
}

static ty_tensor *order(graph *g, ty_tensor *x) {
    if (one_in(g, 2)) return (one_in(g, 2) ? ty_argmax : ty_argmin)(x, any_axes(g, x), one_in(g, 2), TY_I64);
    ty_tensor *out[2];
    return ty_sort(x, any_axis(g, x), one_in(g, 2), out) == TY_OK ? out[below(g, 2)] : refusal();
}

static ty_tensor *matmul(graph *g, ty_tensor *x) {
    bool left = one_in(g, 2);
    ty_dims shape = ty_rank(x) > 2 && one_in(g, 2) ? ty_shape(x) : (ty_dims){.rank = 2};
    shape.at[shape.rank - (left ? 2 : 1)] = ty_extent(x, left || ty_rank(x) < 2 ? -1 : -2);
    shape.at[shape.rank - (left ? 1 : 2)] = any_extent(g);
    ty_tensor *y = partner(g, shape, ty_dtype_of(x), true);
    return left ? ty_matmul(x, y) : ty_matmul(y, x);
}

/* (batch, channels, height, width) */
static ty_tensor *as_images(graph *g, ty_tensor *x) {
    while (ty_rank(x) >= 0 && ty_rank(x) < 4) x = ty_unsqueeze(x, (int)below(g, ty_rank(x) > 0 ? 2 : 1));
    return as_float(x);
}

static ty_tensor *convolution(graph *g, ty_tensor *x) {
    x = as_images(g, x);
    ty_conv_options options = ty_conv_defaults();
    options.stride = TY_DIMS(1, 1);
    options.stride.at[below(g, 2)] = between(g, 1, 3);
    options.padding.at[0] = between(g, 0, 2);
    options.dilation.at[0] = ONE_OF(g, 1, 1, 2);
    options.groups = one_in(g, 4) && ty_extent(x, 1) > 0 ? ty_extent(x, 1) : 1;
    ty_dims shape = {4, {any_extent(g) * options.groups, ty_extent(x, 1) / options.groups}};
    shape.at[2] = between(g, 1, 3);
    shape.at[3] = between(g, 1, 3);
    return ty_conv2d(x, partner(g, shape, ty_dtype_of(x), true), NULL, &options);
}

static ty_tensor *pooling(graph *g, ty_tensor *x) {
    ty_pool_options options = ty_pool_defaults();
    options.stride = (ty_dims){1, {between(g, 1, 3)}};
    options.padding.at[0] = between(g, 0, 1);
    options.ceil_mode = one_in(g, 2);
    return ty_add(ty_max_pool2d(as_images(g, x), (ty_dims){1, {between(g, 2, 3)}}, &options), ty_float(0));
}

static ty_tensor *transcendental(graph *g, ty_tensor *x) {
    static ty_tensor *(*const functions[])(ty_tensor *) = {ty_exp,   ty_exp2, ty_expm1,  ty_log, ty_log2,
                                                           ty_log1p, ty_sin,  ty_cos,    ty_tan, ty_tanh,
                                                           ty_erf,   ty_gelu, ty_sigmoid};
    x = as_float(x);
    if (one_in(g, 6)) return (one_in(g, 2) ? ty_pow : ty_atan2)(x, partner_of(g, x, false));
    return APPLY_ONE(g, functions, x);
}

static ty_tensor *normalise(graph *g, ty_tensor *x) {
    x = as_float(x);
    switch (below(g, 6)) {
    case 0: return ty_softmax(x, any_axis(g, x));
    case 1: return ty_log_softmax(x, any_axis(g, x));
    case 2: return ty_logsumexp(x, any_axes(g, x), one_in(g, 2));
    case 3: return ty_mean(x, any_axes(g, x), one_in(g, 2));
    case 4: return ty_var(x, any_axes(g, x), 1, one_in(g, 2));
    default: return ty_layer_norm(x, TY_DIMS(ty_extent(x, -1)), NULL, NULL, 1e-2);
    }
}

/* Of finite numbers: a tile that is masked out may be skipped, with any NaN in it. */
static ty_tensor *attention(graph *g, ty_tensor *x) {
    x = as_images(g, ty_cast(x, TY_I8));
    ty_dims shape = ty_shape(x);
    shape.at[2] = any_extent(g);
    ty_attention_options options = ty_attention_defaults();
    options.causal = (ty_causal)between(g, TY_CAUSAL_NONE, TY_CAUSAL_END);
    options.scale = 0.125;
    if (one_in(g, 3)) options.attn_mask = partner(g, TY_DIMS(ty_extent(x, 2), shape.at[2]), TY_BOOL, true);
    ty_tensor *keys = new_input(g, shape, TY_F32, true), *values = new_input(g, shape, TY_F32, true);
    return ty_scaled_dot_product_attention(x, keys, values, &options);
}

static const step *any_step(graph *g, unsigned traits) {
    for (;;) {
        const step *s = &steps[below(g, (int64_t)step_count)];
        if ((s->traits & traits) == traits && below(g, 8) < s->weight) return s;
    }
}

/* The gradient of a linear step is made of the same exact sums. */
static ty_tensor *gradient(graph *g, ty_tensor *x) {
    ty_tensor *leaf = ty_parameter(ty_cast(x, ty_dtype_of(x) == TY_F64 ? TY_F64 : TY_F32)), *result;
    ty_tensor *y = any_step(g, STEP_LINEAR)->build(g, leaf);
    if (ty_check(y) != TY_OK || ty_numel(y) > MOST_ELEMENTS) return refusal();
    ty_tensor *seed = partner_of(g, y, true);
    return ty_gradients_with(y, seed, &leaf, 1, &result) == TY_OK ? ty_detach(result) : refusal();
}

#define STEP(function, traits, weight)                                                                                 \
    { #function, function, traits, weight }

const step steps[] = {
    STEP(unary, 0, 5),
    STEP(binary, 0, 8),
    STEP(bits, 0, 2),
    STEP(choice, 0, 4),
    STEP(cast, 0, 3),
    STEP(bitcast, 0, 1),
    STEP(mulacc, STEP_TAME, 1),
    STEP(positions, STEP_LINEAR, 2),
    STEP(reshape, STEP_LINEAR, 5),
    STEP(permute, STEP_LINEAR, 5),
    STEP(expand, STEP_LINEAR, 2),
    STEP(slice, STEP_LINEAR, 4),
    STEP(window, STEP_LINEAR, 2),
    STEP(pad, STEP_LINEAR, 3),
    STEP(rearrange, STEP_LINEAR, 2),
    STEP(cat, STEP_LINEAR, 3),
    STEP(gather, STEP_LINEAR, 2),
    STEP(scatter, STEP_TAME | STEP_LINEAR, 2),
    STEP(update, STEP_LINEAR, 2),
    STEP(sum, STEP_TAME | STEP_LINEAR, 6),
    STEP(product, STEP_TAME, 1),
    STEP(cumsum, STEP_TAME | STEP_LINEAR, 1),
    STEP(extreme, 0, 4),
    STEP(order, 0, 2),
    STEP(matmul, STEP_TAME | STEP_LINEAR, 6),
    STEP(convolution, STEP_TAME | STEP_LINEAR, 2),
    STEP(pooling, STEP_LINEAR, 1),
    STEP(transcendental, STEP_APPROXIMATE, 3),
    STEP(normalise, STEP_TAME | STEP_APPROXIMATE, 3),
    STEP(attention, STEP_TAME | STEP_APPROXIMATE, 1),
    STEP(gradient, STEP_TAME, 4),
};
const size_t step_count = LENGTH_OF(steps);

graph graph_new(uint64_t form, uint64_t size) {
    graph g = {.random = size};
    for (int i = 0; i < GRAPH_EXTENTS; i++) g.extents[i] = ONE_OF(&g, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 16, 17, 31, 33);
    if (one_in(&g, 3)) g.extents[0] = ONE_OF(&g, 48, 64, 67, 100, 128, 257, 300, 1025, 5000);
    if (one_in(&g, 8)) g.extents[1] = ONE_OF(&g, 0, 0, 64, 97, 200);
    g.random = ~form;
    g.dtype = one_in(&g, 2) ? TY_F32 : any_dtype(&g);
    return g;
}

ty_tensor *graph_step(graph *g, const step **taken) {
    /* Each step has a generator of its own, so that what it draws does not shift the later ones. */
    uint64_t after = g->random;
    g->random = next_random(&after);
    *taken = any_step(g, 0);
    operand x = {.tame = one_in(g, 2)};
    if (g->operand_count == 0 || one_in(g, 12))
        x.tensor = new_input(g, any_shape(g), one_in(g, 6) ? any_dtype(g) : g->dtype, x.tame);
    else
        x = g->operands[one_in(g, 3) ? below(g, g->operand_count) : g->operand_count - 1];
    ty_tensor *y = (*taken)->build(g, (*taken)->traits & STEP_TAME ? tamed(x) : x.tensor);
    g->random = after;
    return ty_numel(y) > MOST_ELEMENTS || ty_rank(y) > MOST_RANK ? refusal() : y;
}
