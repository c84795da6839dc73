#include <tarry/elementwise.h>
#include <tarry/tensor.h>

#include "frontend/ops/operands.h"
#include "lazy/ops/activation.h"
#include "lazy/ops/arith.h"
#include "lazy/ops/bitcast.h"
#include "lazy/ops/elementary.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/promote.h"

/* Like Python's arithmetic, an op on numbers alone gives a number. An absent operand is NULL. */
static ty_tensor *finish(call *c, node *result, node *const *operands, size_t count) {
    bool weak = true;
    for (size_t i = 0; i < count; i++) weak &= !operands[i] || operands[i]->weak;
    return call_result(c, operands_name_blocker(c, weak ? node_weaken(result) : result, operands, count));
}

/* Each defines a public function whose value is an expression in the node x, or in the nodes a and b. */
#define NAME_OF(function) (&(#function)[sizeof "ty_" - 1])

#define OF_ONE(function, value)                                                                                        \
    ty_tensor *function(ty_tensor *operand) {                                                                          \
        call c = call_begin(NAME_OF(function));                                                                        \
        node *x = call_input(&c, operand);                                                                             \
        return finish(&c, value, &x, 1);                                                                               \
    }

#define OF_TWO_UNLESS(shortcut, function, value)                                                                       \
    ty_tensor *function(ty_tensor *first, ty_tensor *second) {                                                         \
        ty_tensor *quick = shortcut;                                                                                   \
        if (quick) return quick;                                                                                       \
        call c = call_begin(NAME_OF(function));                                                                        \
        node *a = call_input(&c, first), *b = call_input(&c, second);                                                  \
        return finish(&c, value, (node *[]){a, b}, 2);                                                                 \
    }

#define OF_TWO(function, value) OF_TWO_UNLESS(NULL, function, value)

/* These define its in-place form too. */
#define UNARY(function, value)                                                                                         \
    OF_ONE(function, value)                                                                                            \
    ty_status function##_(ty_tensor *operand) {                                                                        \
        call c = call_begin(NAME_OF(function##_));                                                                     \
        node *x = call_input(&c, operand);                                                                             \
        return operands_write_back(&c, operand, x, value);                                                             \
    }

#define IN_PLACE_OF_TWO(function, value)                                                                               \
    ty_status function##_(ty_tensor *first, ty_tensor *second) {                                                       \
        call c = call_begin(NAME_OF(function##_));                                                                     \
        node *a = call_input(&c, first), *b = call_input(&c, second);                                                  \
        return operands_write_back(&c, first, a, value);                                                               \
    }

#define BINARY(function, value) OF_TWO(function, value) IN_PLACE_OF_TWO(function, value)
#define ARITHMETIC(function, o, value)                                                                                 \
    OF_TWO_UNLESS(tensor_quick_arithmetic(o, first, second), function, value) IN_PLACE_OF_TWO(function, value)

UNARY(ty_neg, arith_neg(x))
UNARY(ty_abs, arith_unary(OP_ABS, x))
UNARY(ty_sign, arith_sign(x))
UNARY(ty_square, arith_square(x))
UNARY(ty_floor, arith_unary(OP_FLOOR, x))
UNARY(ty_ceil, arith_unary(OP_CEIL, x))
UNARY(ty_trunc, arith_unary(OP_TRUNC, x))
UNARY(ty_round, arith_unary(OP_ROUND, x))
UNARY(ty_relu, activation_relu(x))
UNARY(ty_reciprocal, arith_reciprocal(x))
UNARY(ty_sqrt, arith_unary(OP_SQRT, x))
UNARY(ty_rsqrt, arith_rsqrt(x))
UNARY(ty_exp, arith_unary(OP_EXP, x))
UNARY(ty_exp2, arith_unary(OP_EXP2, x))
UNARY(ty_expm1, arith_unary(OP_EXPM1, x))
UNARY(ty_log, arith_unary(OP_LOG, x))
UNARY(ty_log2, arith_unary(OP_LOG2, x))
UNARY(ty_log10, elementary_log10(x))
UNARY(ty_log1p, arith_unary(OP_LOG1P, x))
UNARY(ty_sin, arith_unary(OP_SIN, x))
UNARY(ty_cos, arith_unary(OP_COS, x))
UNARY(ty_tan, arith_unary(OP_TAN, x))
UNARY(ty_asin, elementary_asin(x))
UNARY(ty_acos, elementary_acos(x))
UNARY(ty_atan, elementary_atan(x))
UNARY(ty_sinh, elementary_sinh(x))
UNARY(ty_cosh, elementary_cosh(x))
UNARY(ty_tanh, arith_unary(OP_TANH, x))
UNARY(ty_asinh, elementary_asinh(x))
UNARY(ty_acosh, elementary_acosh(x))
UNARY(ty_atanh, elementary_atanh(x))
UNARY(ty_sigmoid, elementary_sigmoid(x))
UNARY(ty_erf, arith_unary(OP_ERF, x))
UNARY(ty_logical_not, arith_logical_not(x))
UNARY(ty_bitwise_not, arith_bitwise_not(x))

ARITHMETIC(ty_add, OP_ADD, arith_add(a, b))
ARITHMETIC(ty_sub, OP_SUB, arith_sub(a, b))
ARITHMETIC(ty_mul, OP_MUL, arith_mul(a, b))
ARITHMETIC(ty_div, OP_DIV, arith_div(a, b))
BINARY(ty_floor_divide, arith_floor_divide(a, b))
BINARY(ty_remainder, arith_remainder(a, b))
BINARY(ty_trunc_divide, arith_trunc_divide(a, b))
BINARY(ty_fmod, arith_binary(OP_REM, a, b))
BINARY(ty_pow, arith_pow(a, b))
BINARY(ty_atan2, arith_binary(OP_ATAN2, a, b))
BINARY(ty_hypot, elementary_hypot(a, b))
BINARY(ty_logaddexp, elementary_logaddexp(a, b))
BINARY(ty_xlogy, elementary_xlogy(a, b))
BINARY(ty_copysign, elementary_copysign(a, b))
BINARY(ty_maximum, arith_binary(OP_MAX, a, b))
BINARY(ty_minimum, arith_binary(OP_MIN, a, b))
BINARY(ty_logical_and, arith_logical(OP_AND, a, b))
BINARY(ty_logical_or, arith_logical(OP_OR, a, b))
BINARY(ty_logical_xor, arith_logical(OP_XOR, a, b))
BINARY(ty_bitwise_and, arith_binary(OP_AND, a, b))
BINARY(ty_bitwise_or, arith_binary(OP_OR, a, b))
BINARY(ty_bitwise_xor, arith_binary(OP_XOR, a, b))
BINARY(ty_bitwise_left_shift, arith_binary(OP_SHL, a, b))
BINARY(ty_bitwise_right_shift, arith_binary(OP_SHR, a, b))

OF_ONE(ty_frac, arith_frac(x))
OF_TWO(ty_fmax, arith_extreme_of_numbers(OP_MAX, a, b))
OF_TWO(ty_fmin, arith_extreme_of_numbers(OP_MIN, a, b))

OF_ONE(ty_isnan, arith_isnan(x))
OF_ONE(ty_isinf, arith_isinf(x))
OF_ONE(ty_isposinf, arith_isposinf(x))
OF_ONE(ty_isneginf, arith_isneginf(x))
OF_ONE(ty_isfinite, arith_isfinite(x))
OF_ONE(ty_signbit, elementary_signbit(x))
OF_TWO(ty_eq, arith_binary(OP_EQ, a, b))
OF_TWO(ty_ne, arith_binary(OP_NE, a, b))
OF_TWO(ty_lt, arith_binary(OP_LT, a, b))
OF_TWO(ty_le, arith_binary(OP_LE, a, b))
OF_TWO(ty_gt, arith_binary(OP_LT, b, a))
OF_TWO(ty_ge, arith_binary(OP_LE, b, a))

ty_tensor *ty_isclose(ty_tensor *a, ty_tensor *b, double rtol, double atol) {
    call c = call_begin("isclose");
    node *pair[] = {call_input(&c, a), call_input(&c, b)};
    return finish(&c, arith_isclose(pair[0], pair[1], rtol, atol), pair, 2);
}

ty_tensor *ty_round_decimals(ty_tensor *x, int decimals) {
    call c = call_begin("round_decimals");
    node *value = call_input(&c, x);
    return finish(&c, arith_round_decimals(value, decimals), &value, 1);
}

ty_tensor *ty_logit(ty_tensor *x, double eps) {
    call c = call_begin("logit");
    node *value = call_input(&c, x);
    return finish(&c, elementary_logit(value, eps), &value, 1);
}

ty_tensor *ty_nan_to_num(ty_tensor *x, ty_tensor *nan, ty_tensor *posinf, ty_tensor *neginf) {
    call c = call_begin("nan_to_num");
    node *operands[] = {call_input(&c, x), call_optional(&c, nan), call_optional(&c, posinf),
                        call_optional(&c, neginf)};
    if (c.failed) return call_fail(&c);
    return finish(&c, arith_nan_to_num(operands[0], operands[1], operands[2], operands[3]), operands, 4);
}

typedef node *(*of_three)(node *, node *, node *);

static ty_tensor *ternary(const char *name, of_three value, ty_tensor *first, ty_tensor *second, ty_tensor *third) {
    call c = call_begin(name);
    node *operands[] = {call_input(&c, first), call_input(&c, second), call_input(&c, third)};
    return finish(&c, value(operands[0], operands[1], operands[2]), operands, 3);
}

ty_tensor *ty_where(ty_tensor *condition, ty_tensor *a, ty_tensor *b) {
    return ternary("where", arith_where, condition, a, b);
}
ty_tensor *ty_mulacc(ty_tensor *a, ty_tensor *b, ty_tensor *c) { return ternary("mulacc", arith_mulacc, a, b, c); }
ty_tensor *ty_lerp(ty_tensor *start, ty_tensor *end, ty_tensor *weight) {
    return ternary("lerp", arith_lerp, start, end, weight);
}

ty_status ty_lerp_(ty_tensor *start, ty_tensor *end, ty_tensor *weight) {
    call c = call_begin("lerp_");
    node *old = call_input(&c, start), *target = call_input(&c, end);
    return operands_write_back(&c, start, old, arith_lerp(old, target, call_input(&c, weight)));
}

/* addcmul and addcdiv: of x, a, b and a value that may be absent. */
typedef node *(*scaled_sum)(node *x, node *a, node *b, node *value);

static node *summed(call *c, scaled_sum f, ty_tensor *const given[4], node *operands[4]) {
    for (int i = 0; i < 3; i++) operands[i] = call_input(c, given[i]);
    operands[3] = call_optional(c, given[3]);
    return c->failed ? NULL : f(operands[0], operands[1], operands[2], operands[3]);
}

#define SCALED_SUM(function, f)                                                                                        \
    ty_tensor *function(ty_tensor *x, ty_tensor *a, ty_tensor *b, ty_tensor *value) {                                  \
        call c = call_begin(NAME_OF(function));                                                                        \
        node *operands[4], *result = summed(&c, f, (ty_tensor *[]){x, a, b, value}, operands);                         \
        return finish(&c, result, operands, 4);                                                                        \
    }                                                                                                                  \
    ty_status function##_(ty_tensor *x, ty_tensor *a, ty_tensor *b, ty_tensor *value) {                                \
        call c = call_begin(NAME_OF(function##_));                                                                     \
        node *operands[4], *result = summed(&c, f, (ty_tensor *[]){x, a, b, value}, operands);                         \
        return operands_write_back(&c, x, operands[0], result);                                                        \
    }

SCALED_SUM(ty_addcmul, arith_addcmul)
SCALED_SUM(ty_addcdiv, arith_addcdiv)

static node *clamped(call *c, ty_tensor *x, ty_tensor *low, ty_tensor *high, node *operands[3]) {
    operands[0] = call_input(c, x);
    operands[1] = call_optional(c, low);
    operands[2] = call_optional(c, high);
    if ((low && !operands[1]) || (high && !operands[2])) return NULL;
    return arith_clamp(operands[0], operands[1], operands[2]);
}

ty_tensor *ty_clamp(ty_tensor *x, ty_tensor *low, ty_tensor *high) {
    call c = call_begin("clamp");
    node *operands[3], *result = clamped(&c, x, low, high, operands);
    return finish(&c, result, operands, 3);
}

ty_status ty_clamp_(ty_tensor *x, ty_tensor *low, ty_tensor *high) {
    call c = call_begin("clamp_");
    node *operands[3], *result = clamped(&c, x, low, high, operands);
    return operands_write_back(&c, x, operands[0], result);
}

ty_status ty_zero_(ty_tensor *x) {
    call c = call_begin("zero_");
    return call_write(&c, x, literal_const(call_input(&c, x), 0));
}

ty_status ty_fill_(ty_tensor *x, ty_tensor *value) {
    call c = call_begin("fill_");
    return call_write(&c, x, call_accept(&c, x) ? promote_fill(call_input(&c, value), ty_dtype_of(x)) : NULL);
}

ty_tensor *ty_cast(ty_tensor *x, ty_dtype dtype) {
    call c = call_begin("cast");
    node *value = call_input(&c, x), *result = node_cast(value, dtype);
    if (!result || result != value) return call_result(&c, result);
    layout same = tensor_layout(x);
    return call_view(&c, x, &same);
}

ty_tensor *ty_bitcast(ty_tensor *x, ty_dtype dtype) {
    call c = call_begin("bitcast");
    node *value = call_input(&c, x);
    return call_result(&c, operands_name_blocker(&c, bitcast_regrouping(value, dtype), &value, 1));
}

static bool has_room(const ty_dtype *result) {
    return result || error_false(TY_ERROR_ARGUMENT, "the result's address is NULL");
}

ty_status ty_promote_types(ty_dtype a, ty_dtype b, ty_dtype *result) {
    call c = call_begin("promote_types");
    bool ok = dtype_check(a) && dtype_check(b) && has_room(result) && promote_types(a, b, result);
    return call_end(&c, ok ? TY_OK : error_status());
}

ty_status ty_result_type(ty_tensor *a, ty_tensor *b, ty_dtype *result) {
    call c = call_begin("result_type");
    node *pair[] = {call_input(&c, a), call_input(&c, b)};
    return call_end(&c, has_room(result) && promote_dtype(pair, 2, result) ? TY_OK : error_status());
}
