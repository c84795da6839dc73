/* Floats that are made of dynamic sizes, as in ceil(float(height) / 2). While onnx_know works towards a shape, such a
 * float is a size over a denominator, so that one trace still serves every extent.
 *
 * With a numerator below 2^24 and a denominator that is a power of two, f32 holds the fraction exactly. With another
 * denominator it is rounded, but not across a whole number, so it can still be rounded to one. */
#include "operators/known.h"

enum { MAX_NUMERATOR = (1 << 24) - 1, MAX_DENOMINATOR = 1 << 12 };

static bool is_exact(onnx_element e) { return (e.denominator & (e.denominator - 1)) == 0; }

static bool as_fraction(onnx_element *e) {
    for (int32_t denominator = 1; !e->dynamic && denominator <= MAX_DENOMINATOR; denominator *= 2) {
        double numerator = e->real * denominator;
        if (numerator != trunc(numerator) || fabs(numerator) > MAX_NUMERATOR) continue;
        *e = (onnx_element){.integer = (int64_t)numerator, .denominator = denominator};
        return true;
    }
    return e->dynamic;
}

bool onnx_make_fraction(int64_t numerator, int64_t denominator, ty_dtype dtype, onnx_element *result) {
    if (ty_dtype_size(dtype) < sizeof(float) || denominator > MAX_DENOMINATOR || !onnx_is_decidable(numerator) ||
        ty_sym_le(numerator, MAX_NUMERATOR) != 1 || ty_sym_le(-MAX_NUMERATOR, numerator) != 1)
        return false;
    *result = (onnx_element){.integer = numerator, .dynamic = true, .denominator = (int32_t)denominator};
    if (!ty_sym_is_dynamic(numerator)) *result = onnx_fix_fraction(*result, dtype);
    return true;
}

onnx_element onnx_fix_fraction(onnx_element e, ty_dtype dtype) {
    return e.dynamic ? (onnx_element){.real = onnx_round_to((double)ty_sym_value(e.integer) / e.denominator, dtype)}
                     : e;
}

int64_t onnx_round_fraction(onnx_element e, bool up) {
    return ty_sym_floor_divide(ty_sym_add(e.integer, up ? e.denominator - 1 : 0), e.denominator);
}

bool onnx_fold_fractions(onnx_arithmetic op, ty_dtype dtype, onnx_element a, onnx_element b, onnx_element *result) {
    if (!as_fraction(&a) || !as_fraction(&b)) return false;
    if (op == FOLD_FLOOR || op == FOLD_CEIL)
        return onnx_make_fraction(onnx_round_fraction(a, op == FOLD_CEIL), 1, dtype, result);
    if (op == FOLD_NEG) return onnx_make_fraction(ty_sym_sub(0, a.integer), a.denominator, dtype, result);
    if (!is_exact(a) || !is_exact(b)) return false;
    int64_t common = a.denominator > b.denominator ? a.denominator : b.denominator;
    int64_t x = ty_sym_mul(a.integer, common / a.denominator), y = ty_sym_mul(b.integer, common / b.denominator);
    switch (op) {
    case FOLD_ADD: return onnx_make_fraction(ty_sym_add(x, y), common, dtype, result);
    case FOLD_SUB: return onnx_make_fraction(ty_sym_sub(x, y), common, dtype, result);
    case FOLD_MIN: return onnx_make_fraction(ty_sym_min(x, y), common, dtype, result);
    case FOLD_MAX: return onnx_make_fraction(ty_sym_max(x, y), common, dtype, result);
    case FOLD_MUL:
        return onnx_make_fraction(ty_sym_mul(a.integer, b.integer), (int64_t)a.denominator * b.denominator, dtype,
                                  result);
    case FOLD_DIV: return !b.dynamic && y > 0 && onnx_make_fraction(x, y, dtype, result);
    default: return false;
    }
}
