/* Arithmetic on known values. Numbers wrap and round as they would in a kernel. With a dynamic size the result is a
 * formula, but a comparison is decided where the trace can, and becomes one of its conditions. */
#include "operators/known.h"

#include <float.h>

double onnx_round_to(double x, ty_dtype dtype) {
    if (dtype == TY_F64 || !isfinite(x)) return x;
    int digits = dtype == TY_F32 ? FLT_MANT_DIG : dtype == TY_F16 ? 11 : 8, exponent;
    int lowest = dtype == TY_F16 ? -13 : FLT_MIN_EXP, highest = dtype == TY_F16 ? 16 : FLT_MAX_EXP;
    frexp(x, &exponent);
    int place = (exponent > lowest ? exponent : lowest) - digits;
    double rounded = ldexp(nearbyint(ldexp(x, -place)), place);
    return fabs(rounded) < ldexp(1, highest) ? rounded : copysign(INFINITY, x);
}

bool onnx_is_number(const onnx_value *v, double *number) {
    if (!v || !v->elements || onnx_small_count(v->shape) != 1 || v->elements[0].dynamic) return false;
    *number = onnx_is_float(v->dtype) ? v->elements[0].real : (double)v->elements[0].integer;
    return true;
}

static bool counts(ty_dtype dtype) { return dtype == TY_I64 || dtype == TY_I32 || dtype == TY_BOOL; }

static bool fold_reals(onnx_arithmetic op, double a, double b, double *result) {
    switch (op) {
    case FOLD_NEG: *result = -a; break;
    case FOLD_ABS: *result = fabs(a); break;
    case FOLD_FLOOR: *result = floor(a); break;
    case FOLD_CEIL: *result = ceil(a); break;
    case FOLD_ROUND: *result = nearbyint(a); break;
    case FOLD_SQRT: *result = sqrt(a); break;
    case FOLD_RECIPROCAL: *result = 1 / a; break;
    case FOLD_ADD: *result = a + b; break;
    case FOLD_SUB: *result = a - b; break;
    case FOLD_MUL: *result = a * b; break;
    case FOLD_DIV: *result = a / b; break;
    case FOLD_POW: *result = pow(a, b); break;
    case FOLD_FMOD: *result = fmod(a, b); break;
    case FOLD_MIN: *result = a < b || isnan(a) ? a : b; break;
    case FOLD_MAX: *result = a > b || isnan(a) ? a : b; break;
    case FOLD_EQ: *result = a == b; break;
    case FOLD_NE: *result = a != b; break;
    case FOLD_LT: *result = a < b; break;
    case FOLD_LE: *result = a <= b; break;
    case FOLD_GT: *result = a > b; break;
    case FOLD_GE: *result = a >= b; break;
    default: return false;
    }
    return true;
}

static bool fold_numbers(onnx_arithmetic op, int64_t a, int64_t b, int64_t *result) {
    uint64_t x = (uint64_t)a, y = (uint64_t)b;
    bool divides = op == FOLD_DIV || op == FOLD_REMAINDER || op == FOLD_FMOD;
    if (divides && (b == 0 || a == INT64_MIN)) return false;
    switch (op) {
    case FOLD_NEG: *result = (int64_t)-x; break;
    case FOLD_ABS: *result = (int64_t)(a < 0 ? -x : x); break;
    case FOLD_NOT: *result = !a; break;
    case FOLD_ADD: *result = (int64_t)(x + y); break;
    case FOLD_SUB: *result = (int64_t)(x - y); break;
    case FOLD_MUL: *result = (int64_t)(x * y); break;
    case FOLD_DIV: *result = a / b; break;
    case FOLD_FMOD: *result = a % b; break;
    case FOLD_REMAINDER: *result = a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0); break;
    case FOLD_MIN: *result = a < b ? a : b; break;
    case FOLD_MAX: *result = a > b ? a : b; break;
    case FOLD_EQ: *result = a == b; break;
    case FOLD_NE: *result = a != b; break;
    case FOLD_LT: *result = a < b; break;
    case FOLD_LE: *result = a <= b; break;
    case FOLD_GT: *result = a > b; break;
    case FOLD_GE: *result = a >= b; break;
    default: return false;
    }
    return true;
}

static int64_t answer(int truth) { return truth < 0 ? TY_SYM_ERROR : truth; }
static int64_t negation(int64_t truth) { return ty_sym_sub(1, truth); }
static int64_t magnitude(int64_t size) { return ty_sym_max(size, ty_sym_sub(0, size)); }

static int64_t is_less(int64_t a, int64_t b) {
    if (onnx_is_decidable(a) && onnx_is_decidable(b)) return answer(ty_sym_lt(a, b));
    return ty_sym_min(ty_sym_max(ty_sym_sub(b, a), 0), 1);
}

static int64_t is_equal(int64_t a, int64_t b) {
    if (onnx_is_decidable(a) && onnx_is_decidable(b)) return answer(ty_sym_eq(a, b));
    return negation(ty_sym_min(magnitude(ty_sym_sub(a, b)), 1));
}

/* Rounding towards zero needs the signs. */
static bool divide_sizes(int64_t a, int64_t b, int64_t *quotient) {
    int64_t a_is_negative = is_less(a, 0), b_is_negative = is_less(b, 0);
    if (b == 0 || ty_sym_is_dynamic(a_is_negative) || ty_sym_is_dynamic(b_is_negative)) return false;
    *quotient = ty_sym_floor_divide(a_is_negative ? ty_sym_sub(0, a) : a, b_is_negative ? ty_sym_sub(0, b) : b);
    if (a_is_negative != b_is_negative) *quotient = ty_sym_sub(0, *quotient);
    return true;
}

static bool fold_sizes(onnx_arithmetic op, int64_t a, int64_t b, int64_t *result) {
    switch (op) {
    case FOLD_NEG: *result = ty_sym_sub(0, a); break;
    case FOLD_ABS: *result = magnitude(a); break;
    case FOLD_NOT: *result = negation(a); break;
    case FOLD_ADD: *result = ty_sym_add(a, b); break;
    case FOLD_SUB: *result = ty_sym_sub(a, b); break;
    case FOLD_MUL: *result = ty_sym_mul(a, b); break;
    case FOLD_DIV: return divide_sizes(a, b, result);
    case FOLD_FMOD:
        if (!divide_sizes(a, b, result)) return false;
        *result = ty_sym_sub(a, ty_sym_mul(*result, b));
        break;
    case FOLD_REMAINDER:
        if (b == 0) return false;
        *result = ty_sym_remainder(a, b);
        break;
    case FOLD_MIN: *result = ty_sym_min(a, b); break;
    case FOLD_MAX: *result = ty_sym_max(a, b); break;
    case FOLD_EQ: *result = is_equal(a, b); break;
    case FOLD_NE: *result = negation(is_equal(a, b)); break;
    case FOLD_LT: *result = is_less(a, b); break;
    case FOLD_LE: *result = negation(is_less(b, a)); break;
    case FOLD_GT: *result = is_less(b, a); break;
    case FOLD_GE: *result = negation(is_less(a, b)); break;
    default: return false;
    }
    return true;
}

static bool is_vast(onnx_element e) { return !e.dynamic && (e.integer >= ONNX_VAST || e.integer <= -ONNX_VAST); }

static bool fold_element(onnx_call *c, onnx_arithmetic op, ty_dtype dtype, onnx_element a, onnx_element b,
                         onnx_element *result) {
    int64_t size = 0;
    if (onnx_is_float(dtype)) {
        double real = 0;
        if ((a.dynamic || b.dynamic) && onnx_fold_fractions(op, dtype, a, b, result)) return true;
        if (!fold_reals(op, onnx_fix_fraction(a, dtype).real, onnx_fix_fraction(b, dtype).real, &real)) return false;
        *result =
            op >= FOLD_EQ ? (onnx_element){.integer = real != 0} : (onnx_element){.real = onnx_round_to(real, dtype)};
        return true;
    }
    if (!a.dynamic && !b.dynamic) {
        if (!fold_numbers(op, a.integer, b.integer, &size)) return false;
        *result = (onnx_element){.integer = dtype == TY_I32 ? (int32_t)size : dtype == TY_BOOL ? size != 0 : size};
        return true;
    }
    /* Any size lies between the vast numbers, as 0 does. */
    if (is_vast(a) || is_vast(b)) {
        if (op < FOLD_MIN || !fold_numbers(op, a.dynamic ? 0 : a.integer, b.dynamic ? 0 : b.integer, &size))
            return false;
        *result = op <= FOLD_MAX && size == 0 ? (a.dynamic ? a : b) : (onnx_element){.integer = size};
        return true;
    }
    if (!fold_sizes(op, a.integer, b.integer, &size)) return false;
    *result = onnx_size_element(onnx_checked(c, size));
    return size != TY_SYM_ERROR;
}

/* Expands known values to one shape, if they are all known and it is small. */
static bool broadcast(onnx_call *c, const onnx_value **values, size_t count) {
    ty_dims shape = TY_SCALAR;
    for (size_t i = 0; i < count; i++)
        if (!values[i] || !values[i]->elements) return false;
    for (size_t i = 0; i < count; i++)
        if (!onnx_ok(c, ty_broadcast_shapes(shape, values[i]->shape, &shape))) return false;
    if (onnx_small_count(shape) < 0) return false;
    for (size_t i = 0; i < count; i++) values[i] = onnx_expand(c, values[i], shape);
    return !onnx_failed(c);
}

const onnx_value *onnx_fold(onnx_call *c, onnx_arithmetic op, const onnx_value *a, const onnx_value *b) {
    const onnx_value *in[] = {a, b};
    if (!a || !b || a->dtype != b->dtype || !(onnx_is_float(a->dtype) || counts(a->dtype)) || !broadcast(c, in, 2))
        return NULL;
    onnx_element *elements;
    const onnx_value *result = onnx_value_new(c, op >= FOLD_EQ ? TY_BOOL : a->dtype, in[0]->shape, &elements);
    for (int64_t i = 0, count = onnx_small_count(in[0]->shape); result && i < count; i++)
        if (!fold_element(c, op, a->dtype, in[0]->elements[i], in[1]->elements[i], &elements[i])) return NULL;
    return result;
}

static bool cast_element(onnx_call *c, onnx_element e, ty_dtype from, ty_dtype to, onnx_element *result) {
    if (e.dynamic && onnx_is_float(from)) {
        if (onnx_is_float(to) && e.denominator == 1 && onnx_make_fraction(e.integer, 1, to, result)) return true;
        if (!onnx_is_float(to) && to != TY_BOOL) {
            bool is_negative = e.denominator != 1 && ty_sym_lt(e.integer, 0) == 1;
            *result = onnx_size_element(onnx_checked(c, onnx_round_fraction(e, is_negative)));
            return true;
        }
        e = onnx_fix_fraction(e, from);
    } else if (e.dynamic && onnx_is_float(to)) {
        if (!c->must_fold || !onnx_is_decidable(e.integer)) return false;
        if (onnx_make_fraction(e.integer, 1, to, result)) return true;
        e = (onnx_element){.integer = onnx_checked(c, ty_sym_value(e.integer))};
    }
    if (onnx_is_float(to))
        *result = (onnx_element){.real = onnx_round_to(onnx_is_float(from) ? e.real : (double)e.integer, to)};
    else if (to == TY_BOOL)
        return fold_element(c, FOLD_NE, from, e, (onnx_element){0}, result);
    else if (!onnx_is_float(from))
        *result = e.dynamic || to == TY_I64 ? e : (onnx_element){.integer = (int32_t)e.integer};
    else if (fabs(e.real) < (to == TY_I32 ? 0x1p31 : 0x1p63))
        *result = (onnx_element){.integer = (int64_t)e.real};
    else
        return false;
    return true;
}

const onnx_value *onnx_fold_cast(onnx_call *c, const onnx_value *v, ty_dtype dtype) {
    if (!v->elements || v->dtype == TY_U64 || !(onnx_is_float(dtype) || counts(dtype))) return NULL;
    onnx_element *elements;
    const onnx_value *result = onnx_value_new(c, dtype, v->shape, &elements);
    for (int64_t i = 0, count = onnx_small_count(v->shape); result && i < count; i++)
        if (!cast_element(c, v->elements[i], v->dtype, dtype, &elements[i])) return NULL;
    return result;
}

const onnx_value *onnx_fold_where(onnx_call *c, const onnx_value *condition, const onnx_value *a, const onnx_value *b) {
    const onnx_value *in[] = {condition, a, b};
    if (condition->dtype != TY_BOOL || a->dtype != b->dtype || !broadcast(c, in, 3)) return NULL;
    onnx_element *elements;
    const onnx_value *result = onnx_value_new(c, a->dtype, in[0]->shape, &elements);
    for (int64_t i = 0, count = onnx_small_count(in[0]->shape); result && i < count; i++) {
        onnx_element truth = in[0]->elements[i], first = in[1]->elements[i], second = in[2]->elements[i];
        elements[i] = truth.integer ? first : second;
        if (!truth.dynamic) continue;
        if (!counts(a->dtype) || is_vast(first) || is_vast(second)) return NULL;
        int64_t step = ty_sym_mul(truth.integer, ty_sym_sub(first.integer, second.integer));
        elements[i] = onnx_size_element(onnx_checked(c, ty_sym_add(second.integer, step)));
    }
    return result;
}
