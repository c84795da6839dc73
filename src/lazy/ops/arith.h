/* Elementwise arithmetic with the meaning that users see: operands promote and broadcast. */
#ifndef TARRY_LAZY_OPS_ARITH_H
#define TARRY_LAZY_OPS_ARITH_H

#include "lazy/node.h"

/* Any primitive. Those that take only floats turn bools and integers into f32, but the roundings leave them alone. */
node *arith_unary(op o, node *x);
node *arith_binary(op o, node *a, node *b);

node *arith_add(node *a, node *b);
node *arith_sub(node *a, node *b);
node *arith_mul(node *a, node *b);
node *arith_div(node *a, node *b); /* true division */
node *arith_floor_divide(node *a, node *b);
node *arith_remainder(node *a, node *b);
node *arith_trunc_divide(node *a, node *b);
node *arith_pow(node *base, node *exponent);
/* MAX or MIN, where a NaN loses to a number. */
node *arith_extreme_of_numbers(op o, node *a, node *b);

node *arith_neg(node *x);
node *arith_sign(node *x);
node *arith_square(node *x);
node *arith_reciprocal(node *x);
node *arith_rsqrt(node *x);
node *arith_frac(node *x);
node *arith_round_decimals(node *x, int decimals);
/* x + value and x * value, for one of the library's own literals. */
node *arith_offset(node *x, double value);
node *arith_scale(node *x, double value);

node *arith_where(node *condition, node *a, node *b);
/* x where the condition holds and zero elsewhere; and the other way round. */
node *arith_keep(node *condition, node *x);
node *arith_drop(node *condition, node *x);
/* A bound that is NULL is absent, so check the bounds before the call. */
node *arith_clamp(node *x, node *low, node *high);
node *arith_mulacc(node *a, node *b, node *c);
node *arith_lerp(node *start, node *end, node *weight);
/* x + value * a * b, and x + value * a / b. A value that is NULL is 1, so check it before the call. */
node *arith_addcmul(node *x, node *a, node *b, node *value);
node *arith_addcdiv(node *x, node *a, node *b, node *value);
/* Likewise, a replacement that is NULL is 0, or the dtype's largest or lowest finite value. */
node *arith_nan_to_num(node *x, node *nan, node *posinf, node *neginf);

/* x OP value, for a comparison and one of the library's own literals. */
node *arith_compare(op o, node *x, double value);
node *arith_isnan(node *x);
node *arith_isinf(node *x);
node *arith_isposinf(node *x);
node *arith_isneginf(node *x);
node *arith_isfinite(node *x);
node *arith_isclose(node *a, node *b, double rtol, double atol);
/* AND, OR or XOR on the operands' truth. */
node *arith_logical(op o, node *a, node *b);
node *arith_logical_not(node *x);
node *arith_bitwise_not(node *x);

#endif
