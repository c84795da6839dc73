/* Ops that combine elements along axes: reductions, running totals, sorting and products of matrices.
 *
 * `axes` lists the axes to reduce; TY_ALL is all of them and TY_SCALAR none. With `keepdim` they stay, with extent 1.
 * f16 and bf16 accumulate in f32 and are rounded once. */
#ifndef TARRY_REDUCTION_H
#define TARRY_REDUCTION_H

#include <tarry/types.h>

TY_BEGIN_DECLS

/* The sum, the product, and the number of elements that are not zero. Bools and integers give i64. */
TY_API ty_tensor *ty_sum(ty_tensor *x, ty_dims axes, bool keepdim);
TY_API ty_tensor *ty_prod(ty_tensor *x, ty_dims axes, bool keepdim);
TY_API ty_tensor *ty_count_nonzero(ty_tensor *x, ty_dims axes, bool keepdim);
/* Whether any element, or every element, is other than zero. */
TY_API ty_tensor *ty_any(ty_tensor *x, ty_dims axes, bool keepdim);
TY_API ty_tensor *ty_all(ty_tensor *x, ty_dims axes, bool keepdim);

/* These take floats. The mean of no elements is NaN. */
TY_API ty_tensor *ty_mean(ty_tensor *x, ty_dims axes, bool keepdim);
/* The squared deviations over the count less `correction`, which is 1 by default in PyTorch and 0 in NumPy. */
TY_API ty_tensor *ty_var(ty_tensor *x, ty_dims axes, double correction, bool keepdim);
TY_API ty_tensor *ty_std(ty_tensor *x, ty_dims axes, double correction, bool keepdim);
/* The vector p-norm. p may be 0, which counts the elements that are not zero, negative or infinite. */
TY_API ty_tensor *ty_norm(ty_tensor *x, double p, ty_dims axes, bool keepdim);

/* log(sum(exp(x))); exp(x) over its sum along the axis; and the logarithm of that. None overflows on the way. */
TY_API ty_tensor *ty_logsumexp(ty_tensor *x, ty_dims axes, bool keepdim);
TY_API ty_tensor *ty_softmax(ty_tensor *x, int axis);
TY_API ty_tensor *ty_log_softmax(ty_tensor *x, int axis);

/* Extremes, of which NaN is the most extreme. The axes must not be empty. Ties share the gradient evenly. */
TY_API ty_tensor *ty_amax(ty_tensor *x, ty_dims axes, bool keepdim);
TY_API ty_tensor *ty_amin(ty_tensor *x, ty_dims axes, bool keepdim);
/* The position of the first extreme, counted row-major over the axes, in an integer dtype that can hold it. */
TY_API ty_tensor *ty_argmax(ty_tensor *x, ty_dims axes, bool keepdim, ty_dtype dtype);
TY_API ty_tensor *ty_argmin(ty_tensor *x, ty_dims axes, bool keepdim, ty_dtype dtype);
/* out[0] receives the extremes and out[1] their i64 positions. The gradient goes to those positions. */
TY_API TY_CHECKED ty_status ty_max(ty_tensor *x, int axis, bool keepdim, ty_tensor *out[2]);
TY_API TY_CHECKED ty_status ty_min(ty_tensor *x, int axis, bool keepdim, ty_tensor *out[2]);

/* Running sums and products. Bools and integers give i64. */
TY_API ty_tensor *ty_cumsum(ty_tensor *x, int axis);
TY_API ty_tensor *ty_cumprod(ty_tensor *x, int axis);

/* Sorting is stable, and NaN is the largest value. out[0] receives the values and out[1] their i64 positions in x. */
TY_API TY_CHECKED ty_status ty_sort(ty_tensor *x, int axis, bool descending, ty_tensor *out[2]);
TY_API ty_tensor *ty_argsort(ty_tensor *x, int axis, bool descending, ty_dtype dtype);
/* The k largest or smallest values, the most extreme first. */
TY_API TY_CHECKED ty_status ty_topk(ty_tensor *x, int64_t k, int axis, bool largest, ty_tensor *out[2]);

/* (..., m, k) times (..., k, n), of one dtype, with the leading axes broadcast. An operand of rank 1 is a row on the
 * left and a column on the right, and its axis is dropped from the result. */
TY_API ty_tensor *ty_matmul(ty_tensor *a, ty_tensor *b);
/* A sum of products in Einstein's notation, such as "bij,bjk->bik". Labels are letters, and "..." stands for axes that
 * broadcast. Without "->" the result has the labels that occur once, in alphabetical order. */
TY_API ty_tensor *ty_einsum(const char *equation, ty_tensor *const *operands, size_t count);

TY_END_DECLS

#endif
