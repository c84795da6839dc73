/* Ops that work on each element by itself. Operands broadcast as in NumPy, and dtypes promote as in PyTorch.
 *
 * The form that ends in _ writes the result into its first operand. The result must have that operand's shape, and a
 * dtype of no higher kind: bool, then integer, then float. */
#ifndef TARRY_ELEMENTWISE_H
#define TARRY_ELEMENTWISE_H

#include <tarry/types.h>

TY_BEGIN_DECLS

/* The dtype in which tensors of two dtypes meet; and that in which two tensors do, counting their ranks. */
TY_API TY_CHECKED ty_status ty_promote_types(ty_dtype a, ty_dtype b, ty_dtype *result);
TY_API TY_CHECKED ty_status ty_result_type(ty_tensor *a, ty_tensor *b, ty_dtype *result);
/* A view of x if it has the dtype. Floats truncate and saturate on the way to integers, NaN gives 0, and integers wrap.
 */
TY_API ty_tensor *ty_cast(ty_tensor *x, ty_dtype dtype);
/* A copy of x's bytes, read as another dtype. If their sizes differ, the last axis grows or shrinks to match. */
TY_API ty_tensor *ty_bitcast(ty_tensor *x, ty_dtype dtype);

/* -x, |x|, the sign, x * x, the four roundings to a whole number, and max(x, 0). These keep the dtype.
 * ty_round takes ties to even, and ty_sign gives -1, 0 or 1, and 0 for NaN. */
TY_API ty_tensor *ty_neg(ty_tensor *x);
TY_API ty_tensor *ty_abs(ty_tensor *x);
TY_API ty_tensor *ty_sign(ty_tensor *x);
TY_API ty_tensor *ty_square(ty_tensor *x);
TY_API ty_tensor *ty_floor(ty_tensor *x);
TY_API ty_tensor *ty_ceil(ty_tensor *x);
TY_API ty_tensor *ty_trunc(ty_tensor *x);
TY_API ty_tensor *ty_round(ty_tensor *x);
TY_API ty_tensor *ty_relu(ty_tensor *x);
/* x - trunc(x). */
TY_API ty_tensor *ty_frac(ty_tensor *x);
/* ty_round to so many decimal places; -2 rounds to hundreds. Bools and integers give f32. */
TY_API ty_tensor *ty_round_decimals(ty_tensor *x, int decimals);

/* 1 / x, the square root and its reciprocal, and C's functions of these names; ty_sigmoid is 1 / (1 + exp(-x)). They
 * give f32 for bools and integers. */
TY_API ty_tensor *ty_reciprocal(ty_tensor *x);
TY_API ty_tensor *ty_sqrt(ty_tensor *x);
TY_API ty_tensor *ty_rsqrt(ty_tensor *x);
TY_API ty_tensor *ty_exp(ty_tensor *x);
TY_API ty_tensor *ty_exp2(ty_tensor *x);
TY_API ty_tensor *ty_expm1(ty_tensor *x);
TY_API ty_tensor *ty_log(ty_tensor *x);
TY_API ty_tensor *ty_log2(ty_tensor *x);
TY_API ty_tensor *ty_log10(ty_tensor *x);
TY_API ty_tensor *ty_log1p(ty_tensor *x);
TY_API ty_tensor *ty_sin(ty_tensor *x);
TY_API ty_tensor *ty_cos(ty_tensor *x);
TY_API ty_tensor *ty_tan(ty_tensor *x);
TY_API ty_tensor *ty_asin(ty_tensor *x);
TY_API ty_tensor *ty_acos(ty_tensor *x);
TY_API ty_tensor *ty_atan(ty_tensor *x);
TY_API ty_tensor *ty_sinh(ty_tensor *x);
TY_API ty_tensor *ty_cosh(ty_tensor *x);
TY_API ty_tensor *ty_tanh(ty_tensor *x);
TY_API ty_tensor *ty_asinh(ty_tensor *x);
TY_API ty_tensor *ty_acosh(ty_tensor *x);
TY_API ty_tensor *ty_atanh(ty_tensor *x);
TY_API ty_tensor *ty_sigmoid(ty_tensor *x);
TY_API ty_tensor *ty_erf(ty_tensor *x);
/* log(p / (1 - p)), where p is x clamped to [eps, 1 - eps], or x itself for an eps of NAN. */
TY_API ty_tensor *ty_logit(ty_tensor *x, double eps);

/* a + b, a - b and a * b. Integers wrap around. */
TY_API ty_tensor *ty_add(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_sub(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_mul(ty_tensor *a, ty_tensor *b);
/* True division: integers give f32. */
TY_API ty_tensor *ty_div(ty_tensor *a, ty_tensor *b);
/* The quotient rounded down, and its remainder, which has the sign of b. For integers, dividing by zero gives 0. */
TY_API ty_tensor *ty_floor_divide(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_remainder(ty_tensor *a, ty_tensor *b);
/* The quotient rounded towards zero, and its remainder, which has the sign of a. */
TY_API ty_tensor *ty_trunc_divide(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_fmod(ty_tensor *a, ty_tensor *b);
/* base to the power of exponent. */
TY_API ty_tensor *ty_pow(ty_tensor *base, ty_tensor *exponent);
/* The angle of the point (x, y), in [-pi, pi]. */
TY_API ty_tensor *ty_atan2(ty_tensor *y, ty_tensor *x);
/* sqrt(a^2 + b^2) and log(exp(a) + exp(b)), which do not overflow on the way. Integers give f32, as in the next two. */
TY_API ty_tensor *ty_hypot(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_logaddexp(ty_tensor *a, ty_tensor *b);
/* x * log(y), but 0 where x is 0 and y is not NaN. */
TY_API ty_tensor *ty_xlogy(ty_tensor *x, ty_tensor *y);
/* The size of x with the sign bit of `sign`. */
TY_API ty_tensor *ty_copysign(ty_tensor *x, ty_tensor *sign);
/* The larger and the smaller. A NaN on either side comes through. Equal operands share the gradient evenly. */
TY_API ty_tensor *ty_maximum(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_minimum(ty_tensor *a, ty_tensor *b);
/* The same, but a NaN comes through only if both are NaN. */
TY_API ty_tensor *ty_fmax(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_fmin(ty_tensor *a, ty_tensor *b);

/* a where the bool condition holds, and b elsewhere. */
TY_API ty_tensor *ty_where(ty_tensor *condition, ty_tensor *a, ty_tensor *b);
/* min(max(x, low), high). One of the bounds may be NULL. */
TY_API ty_tensor *ty_clamp(ty_tensor *x, ty_tensor *low, ty_tensor *high);
/* a * b + c, where the product need not be rounded. */
TY_API ty_tensor *ty_mulacc(ty_tensor *a, ty_tensor *b, ty_tensor *c);
/* start + weight * (end - start), exact at the weights 0 and 1. */
TY_API ty_tensor *ty_lerp(ty_tensor *start, ty_tensor *end, ty_tensor *weight);
/* x + value * a * b, and x + value * a / b. A value of NULL is 1. */
TY_API ty_tensor *ty_addcmul(ty_tensor *x, ty_tensor *a, ty_tensor *b, ty_tensor *value);
TY_API ty_tensor *ty_addcdiv(ty_tensor *x, ty_tensor *a, ty_tensor *b, ty_tensor *value);
/* x with NaN, infinity and -infinity replaced by values of rank 0. NULL stands for 0, and for the dtype's largest and
 * lowest finite values. */
TY_API ty_tensor *ty_nan_to_num(ty_tensor *x, ty_tensor *nan, ty_tensor *posinf, ty_tensor *neginf);

/* ==, !=, <, <=, > and >=, and the tests for NaN, infinity and neither. They give bools. */
TY_API ty_tensor *ty_eq(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_ne(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_lt(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_le(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_gt(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_ge(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_isnan(ty_tensor *x);
TY_API ty_tensor *ty_isinf(ty_tensor *x);
TY_API ty_tensor *ty_isfinite(ty_tensor *x);
/* Whether x is +infinity; and -infinity. */
TY_API ty_tensor *ty_isposinf(ty_tensor *x);
TY_API ty_tensor *ty_isneginf(ty_tensor *x);
/* Whether x is negative, or -0. */
TY_API ty_tensor *ty_signbit(ty_tensor *x);
/* Whether a == b, or both are finite and |a - b| <= atol + rtol * |b|. */
TY_API ty_tensor *ty_isclose(ty_tensor *a, ty_tensor *b, double rtol, double atol);

/* These take any dtype, with every value but zero true, and give bools. */
TY_API ty_tensor *ty_logical_not(ty_tensor *x);
TY_API ty_tensor *ty_logical_and(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_logical_or(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_logical_xor(ty_tensor *a, ty_tensor *b);

/* ~, &, | and ^, of bools and integers. */
TY_API ty_tensor *ty_bitwise_not(ty_tensor *x);
TY_API ty_tensor *ty_bitwise_and(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_bitwise_or(ty_tensor *a, ty_tensor *b);
TY_API ty_tensor *ty_bitwise_xor(ty_tensor *a, ty_tensor *b);
/* A count that is negative, or the dtype's width or more, shifts every bit out. Signed values keep their sign. */
TY_API ty_tensor *ty_bitwise_left_shift(ty_tensor *a, ty_tensor *count);
TY_API ty_tensor *ty_bitwise_right_shift(ty_tensor *a, ty_tensor *count);

/* Sets every element to zero, or to a value of rank 0. */
TY_API TY_CHECKED ty_status ty_zero_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_fill_(ty_tensor *x, ty_tensor *value);

/* The ops above, in place. */
TY_API TY_CHECKED ty_status ty_neg_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_abs_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_sign_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_square_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_floor_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_ceil_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_trunc_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_round_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_relu_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_reciprocal_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_sqrt_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_rsqrt_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_exp_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_exp2_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_expm1_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_log_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_log2_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_log10_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_log1p_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_sin_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_cos_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_tan_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_asin_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_acos_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_atan_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_sinh_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_cosh_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_tanh_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_asinh_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_acosh_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_atanh_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_sigmoid_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_erf_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_logical_not_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_bitwise_not_(ty_tensor *x);
TY_API TY_CHECKED ty_status ty_add_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_sub_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_mul_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_div_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_floor_divide_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_remainder_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_trunc_divide_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_fmod_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_pow_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_atan2_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_hypot_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_logaddexp_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_xlogy_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_copysign_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_maximum_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_minimum_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_logical_and_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_logical_or_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_logical_xor_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_bitwise_and_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_bitwise_or_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_bitwise_xor_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_bitwise_left_shift_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_bitwise_right_shift_(ty_tensor *a, ty_tensor *b);
TY_API TY_CHECKED ty_status ty_clamp_(ty_tensor *x, ty_tensor *low, ty_tensor *high);
TY_API TY_CHECKED ty_status ty_lerp_(ty_tensor *start, ty_tensor *end, ty_tensor *weight);
TY_API TY_CHECKED ty_status ty_addcmul_(ty_tensor *x, ty_tensor *a, ty_tensor *b, ty_tensor *value);
TY_API TY_CHECKED ty_status ty_addcdiv_(ty_tensor *x, ty_tensor *a, ty_tensor *b, ty_tensor *value);

TY_END_DECLS

#endif
