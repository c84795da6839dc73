/* Every gradient rule against finite differences. */
#include "differences.h"

enum { MAX_ROWS = 8 };

#define LIST(...) ARRAY_OF(ty_tensor *, __VA_ARGS__)
#define ITEMS(...) ARRAY_OF(ty_index_item, __VA_ARGS__)

static ty_tensor *row(ty_tensor *x, int64_t index) { return ty_select(x, 0, index); }
static ty_tensor *columns(ty_tensor *x, int64_t start, int64_t stop) { return ty_slice(x, -1, start, stop, 1); }
static ty_tensor *positive(ty_tensor *x) { return ty_add(x, ty_float(1.5)); }
static ty_tensor *scaled(ty_tensor *x) { return ty_mul(x, ty_float(3.7)); }

typedef ty_tensor *(*binary)(ty_tensor *a, ty_tensor *b);

/* Each function takes a row of its own. */
static ty_tensor *by_row(ty_tensor *x, const function *functions, size_t count) {
    ty_tensor *results[MAX_ROWS];
    for (size_t i = 0; i < count; i++) results[i] = functions[i](row(x, (int64_t)i));
    return ty_stack(results, count, 0);
}

static ty_tensor *by_pair(ty_tensor *x, const binary *functions, size_t count) {
    ty_tensor *results[MAX_ROWS];
    for (size_t i = 0; i < count; i++)
        results[i] = functions[i](row(row(x, (int64_t)i), 0), row(row(x, (int64_t)i), 1));
    return ty_stack(results, count, 0);
}

#define EACH(x, ...) by_row(x, ARRAY_OF(function, __VA_ARGS__))
#define EACH_PAIR(x, ...) by_pair(x, ARRAY_OF(binary, __VA_ARGS__))

GRADIENT(piecewise_linear, TY_DIMS(4, 4), EACH(x, ty_neg, ty_abs, ty_relu, ty_square))
GRADIENT(steps, TY_DIMS(5, 2), EACH(scaled(x), ty_floor, ty_ceil, ty_trunc, ty_round, ty_sign))
GRADIENT(roots, TY_DIMS(3, 2), EACH(positive(x), ty_sqrt, ty_rsqrt, ty_reciprocal))
GRADIENT(exponentials, TY_DIMS(3, 2), EACH(x, ty_exp, ty_exp2, ty_expm1))
GRADIENT(logarithms, TY_DIMS(4, 2), EACH(positive(x), ty_log, ty_log2, ty_log10, ty_log1p))
GRADIENT(circular, TY_DIMS(3, 2), EACH(x, ty_sin, ty_cos, ty_tan))
GRADIENT(inverse_circular, TY_DIMS(3, 2), EACH(ty_mul(x, ty_float(0.8)), ty_asin, ty_acos, ty_atan))
GRADIENT(hyperbolic, TY_DIMS(5, 2), EACH(x, ty_sinh, ty_cosh, ty_tanh, ty_sigmoid, ty_erf))
GRADIENT(arithmetic, TY_DIMS(4, 2, 2), EACH_PAIR(positive(x), ty_add, ty_sub, ty_mul, ty_div))
GRADIENT(extremes, TY_DIMS(3, 2, 4), EACH_PAIR(x, ty_maximum, ty_minimum, ty_atan2))
GRADIENT(quotients, TY_DIMS(4, 2, 4), EACH_PAIR(scaled(x), ty_remainder, ty_fmod, ty_floor_divide, ty_trunc_divide))
GRADIENT(pow, TY_DIMS(2, 3), ty_pow(positive(row(x, 0)), row(x, 1)))
GRADIENT(pow_of_numbers, TY_DIMS(3), ty_add(ty_pow(x, ty_int(3)), ty_pow(positive(x), ty_float(-1.5))))
GRADIENT(broadcast, TY_DIMS(3, 4), ty_mul(columns(x, 0, 1), ty_add(row(x, 1), row(row(x, 2), 2))))
GRADIENT(where, TY_DIMS(2, 4), ty_where(BOOLS(1, 0, 0, 1), row(x, 0), row(x, 1)))
GRADIENT(clamp, TY_DIMS(3, 12), ty_clamp(row(x, 0), row(x, 1), row(x, 2)))
GRADIENT(mulacc, TY_DIMS(3, 2), ty_mulacc(row(x, 0), row(x, 1), row(x, 2)))
GRADIENT(lerp, TY_DIMS(3, 6), ty_lerp(row(x, 0), row(x, 1), row(x, 2)))

GRADIENT(sum, TY_DIMS(2, 3, 2), ty_sum(x, TY_DIMS(0, 2), false))
GRADIENT(mean, TY_DIMS(2, 3), ty_mean(x, TY_DIMS(1), true))
GRADIENT(prod, TY_DIMS(2, 2, 3), ty_prod(positive(x), TY_DIMS(0, 2), false))
GRADIENT_AT(prod_at_zeros, TENSOR(TY_F64, TY_DIMS(2, 3), 2, 0, 3, 0, 1.5, 0), ty_prod(x, TY_DIMS(1), false))
GRADIENT(amax_and_amin, TY_DIMS(3, 3), ty_mul(ty_amax(x, TY_DIMS(1), false), ty_amin(x, TY_DIMS(0), false)))
GRADIENT(var_and_std, TY_DIMS(3, 3), ty_mul(ty_var(x, TY_DIMS(1), 1, false), ty_std(x, TY_DIMS(0), 0, false)))
GRADIENT(norms, TY_DIMS(4),
         ty_stack(LIST(ty_norm(x, 1, TY_ALL, false), ty_norm(x, 2, TY_ALL, false), ty_norm(x, 3.5, TY_ALL, false)), 0))
GRADIENT(logsumexp, TY_DIMS(2, 3), ty_logsumexp(x, TY_DIMS(1), false))
GRADIENT(softmax, TY_DIMS(2, 3), ty_softmax(x, 1))
GRADIENT(log_softmax, TY_DIMS(3, 2), ty_log_softmax(x, 0))
GRADIENT(cumsum, TY_DIMS(3, 2), ty_cumsum(x, 0))
GRADIENT(cumprod, TY_DIMS(2, 6), ty_cumprod(x, 1))
GRADIENT_AT(cumprod_at_zeros, F64(2, 0, 3, 0, 1.5), ty_cumprod(x, 0))

static ty_tensor *top_two_and_minimum(ty_tensor *x) {
    ty_tensor *top[2], *least[2];
    expect_ok(ty_topk(x, 2, 1, true, top));
    expect_ok(ty_min(x, 1, true, least));
    return ty_mul(top[0], least[0]);
}

GRADIENT(order, TY_DIMS(2, 4), top_two_and_minimum(x))
GRADIENT(matmul, TY_DIMS(3, 2, 3), ty_matmul(x, ty_transpose(row(x, 1), 0, 1)))
GRADIENT(matmul_of_vectors, TY_DIMS(3, 3), ty_matmul(row(x, 0), ty_matmul(x, row(x, 1))))
GRADIENT(einsum, TY_DIMS(3, 3), ty_einsum("ii,ij,kj->k", LIST(x, x, x)))

GRADIENT(permute_and_flip, TY_DIMS(2, 3, 2), ty_flip(ty_permute(x, TY_DIMS(2, 0, 1)), TY_DIMS(0, 2)))
GRADIENT(reshape_that_copies, TY_DIMS(2, 3), ty_reshape(ty_transpose(x, 0, 1), TY_DIMS(2, 3)))
GRADIENT(expand_of_a_transpose, TY_DIMS(2, 1, 3), ty_expand(ty_transpose(x, 0, 2), TY_DIMS(2, 3, 2, 2)))
GRADIENT(stepped_slice, TY_DIMS(3, 5), ty_slice(ty_slice(x, 1, 3, TY_END, -2), 0, 1, 3, 1))
GRADIENT(overlapping_slices, TY_DIMS(2, 4), ty_mul(columns(x, 0, 3), columns(x, 1, 4)))
GRADIENT(uneven_tiling, TY_DIMS(2, 4), ty_mul(ty_mul(columns(x, 0, 3), columns(x, 3, 4)), columns(x, 0, 3)))
GRADIENT(tiling_and_more, TY_DIMS(2, 4), ty_mul(ty_mul(columns(x, 0, 2), columns(x, 2, 4)), columns(x, 1, 3)))
GRADIENT(interleaved_slices, TY_DIMS(2, 4), ty_mul(ty_slice(x, 1, 0, TY_END, 2), ty_slice(x, 1, 1, TY_END, 2)))
GRADIENT(diagonal, TY_DIMS(3, 4), ty_diagonal(x, 1, 0, 1))
GRADIENT(unfold, TY_DIMS(2, 5), ty_unfold(x, 1, 3, 1))
GRADIENT(as_strided, TY_DIMS(8), ty_as_strided(x, TY_DIMS(2, 2, 3), TY_DIMS(0, -2, 2), 3))
GRADIENT(clone_and_contiguous, TY_DIMS(2, 3), ty_contiguous(ty_transpose(ty_clone(x), 0, 1)))
GRADIENT(roll_and_repeat, TY_DIMS(2, 3), ty_repeat(ty_roll(x, TY_DIMS(1), TY_DIMS(1)), TY_DIMS(2, 1)))
GRADIENT(cat, TY_DIMS(2, 3), ty_cat(LIST(x, ty_exp(columns(x, 0, 1)), columns(x, 0, 0), x), 1))
GRADIENT(pad, TY_DIMS(2, 3), ty_pad(x, TY_DIMS(1, -1, 0, 2), TY_PAD_CONSTANT, row(row(x, 0), 0)))
GRADIENT(reflection, TY_DIMS(2, 3), ty_pad(x, TY_DIMS(2, 1), TY_PAD_REFLECT, NULL))
GRADIENT(tril, TY_DIMS(3, 3), ty_tril(x, 0))
GRADIENT(across_backends, TY_DIMS(3), ty_to_backend(ty_exp(ty_to_backend(x, TY_BACKEND_CPU)), ty_backend_of(x)))

static ty_tensor *repeating_index(void) { return TENSOR(TY_I64, TY_DIMS(2, 3), 2, 0, 2, 1, 1, 1); }

GRADIENT(gather, TY_DIMS(3, 3), ty_gather(x, 1, repeating_index()))
GRADIENT(tied_embedding, TY_DIMS(4, 2), ty_matmul(ty_index_select(x, 0, I64(3, 0, 3)), ty_transpose(x, 0, 1)))
GRADIENT(scatter, TY_DIMS(2, 3, 3), ty_scatter(row(x, 0), 1, repeating_index(), row(x, 1)))
GRADIENT(scatter_add, TY_DIMS(2, 2, 3), ty_scatter_add(row(x, 0), 1, repeating_index(), row(x, 1)))
GRADIENT(index, TY_DIMS(2, 2, 3), ty_index(x, ITEMS(ty_by(I64(1, -2, 1)), ty_whole(), ty_by(I64(0, 2, 0)))))
GRADIENT(masked_select, TY_DIMS(2, 3), ty_masked_select(x, BOOLS(1, 0, 1)))

static ty_tensor *after_writes(ty_tensor *x) {
    ty_tensor *y = ty_exp(x);
    expect_ok(ty_mul_(columns(y, 1, 3), columns(x, 0, 2)));
    expect_ok(
        ty_index_put_(ty_transpose(y, 0, 1), ITEMS(ty_by(I64(3, 0))), ty_tanh(row(ty_transpose(x, 0, 1), 1)), true));
    return y;
}

GRADIENT(writes_through_views, TY_DIMS(2, 4), after_writes(x))

static ty_tensor *heads(ty_tensor *part) { return ty_transpose(ty_reshape(part, TY_DIMS(2, 2, 2)), 0, 1); }

static ty_tensor *attention_over_a_split(ty_tensor *x) {
    ty_tensor *qkv[3];
    expect_ok(ty_split(x, 4, 1, qkv, 3));
    return ty_matmul(ty_matmul(heads(qkv[0]), ty_transpose(heads(qkv[1]), 1, 2)), heads(qkv[2]));
}

GRADIENT(split_into_heads, TY_DIMS(2, 12), attention_over_a_split(x))

static ty_tensor *rarer_functions(ty_tensor *x) {
    ty_tensor *a = row(x, 0), *b = row(x, 1), *above_one = ty_add(b, ty_int(3));
    ty_tensor *each[] = {ty_asinh(a),      ty_acosh(above_one), ty_atanh(ty_mul(a, ty_float(0.5))),
                         ty_hypot(a, b),   ty_logaddexp(a, b),  ty_xlogy(a, above_one),
                         ty_copysign(a, b)};
    return ty_stack(each, LENGTH_OF(each), 0);
}

GRADIENT(rarer_functions, TY_DIMS(2, 3), rarer_functions(x))
