/* Arithmetic, comparisons, logic and casts. */
#include "operators/fusion.h"
#include "operators/known.h"

#include <float.h>

static bool check_dtypes(onnx_call *c, size_t first) {
    for (size_t i = first; i < c->input_count; i++) {
        if (!c->in[i])
            onnx_fail(c, TY_ERROR_FORMAT, "it lacks input %zu", i);
        else if (c->in[i]->dtype != c->in[first]->dtype)
            onnx_fail(c, TY_ERROR_DTYPE, "its inputs are %s and %s, but must have one type",
                      ty_dtype_name(c->in[first]->dtype), ty_dtype_name(c->in[i]->dtype));
    }
    return !onnx_failed(c);
}

static ty_tensor *unary(onnx_call *c) {
    const onnx_operator *row = c->node->row;
    const onnx_value *folded = row->folds ? onnx_fold(c, (onnx_arithmetic)row->variant, c->in[0], c->in[0]) : NULL;
    if (folded) return onnx_set_value(c, 0, folded);
    ty_tensor *y = row->unary(onnx_input(c, 0));
    return ty_dtype_of(y) == TY_BOOL || ty_dtype_of(y) == c->in[0]->dtype ? y : ty_cast(y, c->in[0]->dtype);
}

static const onnx_value *combined(onnx_call *c, onnx_arithmetic op, ty_tensor *(*apply)(ty_tensor *, ty_tensor *)) {
    const onnx_value *result = check_dtypes(c, 0) ? c->in[0] : NULL;
    for (size_t i = 1; result && i < c->input_count; i++) {
        const onnx_value *folded = op != FOLD_NOTHING ? onnx_fold(c, op, result, c->in[i]) : NULL;
        result = folded ? folded : onnx_value_of(c, apply(onnx_tensor_of(c, result), onnx_input(c, i)));
    }
    return result;
}

/* Of any number of inputs, from left to right. */
static ty_tensor *binary(onnx_call *c) {
    return onnx_set_value(c, 0, combined(c, (onnx_arithmetic)c->node->row->variant, c->node->row->binary));
}

static ty_tensor *scaling(onnx_call *c) {
    ty_tensor *fused = check_dtypes(c, 0) ? onnx_fuse_scaling(c) : NULL;
    return fused ? fused : binary(c);
}

static ty_tensor *logarithm(onnx_call *c) {
    ty_tensor *fused = onnx_fuse_log(c);
    return ty_cast(fused ? fused : ty_log(onnx_input(c, 0)), c->in[0]->dtype);
}

static ty_tensor *sign(ty_tensor *x) { return ty_where(ty_isnan(x), ty_detach(x), ty_sign(x)); }

static ty_tensor *divide(ty_tensor *a, ty_tensor *b) {
    return onnx_is_float(ty_dtype_of(a)) ? ty_div(a, b) : ty_trunc_divide(a, b);
}

static ty_tensor *mean(onnx_call *c) {
    return ty_div(onnx_tensor_of(c, combined(c, FOLD_NOTHING, ty_add)), ty_float((double)c->input_count));
}

static ty_tensor *modulo(onnx_call *c) {
    bool truncates = onnx_int(c, "fmod", 0);
    return onnx_set_value(c, 0,
                          truncates ? combined(c, FOLD_FMOD, ty_fmod) : combined(c, FOLD_REMAINDER, ty_remainder));
}

static ty_tensor *shift(onnx_call *c) {
    onnx_required(c, "direction", ONNX_STRING);
    bool right = onnx_choice(c, "direction", "LEFT RIGHT");
    return onnx_set_value(c, 0, combined(c, FOLD_NOTHING, right ? ty_bitwise_right_shift : ty_bitwise_left_shift));
}

/* The exponent may have any type, and the result has the base's. */
static ty_tensor *power(onnx_call *c) {
    const onnx_value *base = c->in[0], *exponent = c->in[1];
    bool is_float = onnx_is_float(base->dtype);
    const onnx_value *folded = is_float ? onnx_fold(c, FOLD_POW, base, exponent) : NULL;
    if (folded) return onnx_set_value(c, 0, folded);
    double number;
    if (is_float && onnx_is_number(exponent, &number) && exponent->shape.rank <= base->shape.rank)
        return ty_pow(onnx_input(c, 0), ty_float(number));
    ty_dtype common =
        base->dtype == exponent->dtype || !(is_float || onnx_is_float(exponent->dtype)) ? base->dtype : TY_F64;
    return ty_cast(ty_pow(ty_cast(onnx_input(c, 0), common), ty_cast(onnx_input(c, 1), common)), base->dtype);
}

static ty_tensor *is_infinite(onnx_call *c) {
    ty_tensor *x = onnx_input(c, 0);
    bool negative = onnx_int(c, "detect_negative", 1), positive = onnx_int(c, "detect_positive", 1);
    if (negative) return positive ? ty_isinf(x) : ty_isneginf(x);
    return positive ? ty_isposinf(x) : ty_zeros(c->in[0]->shape, TY_BOOL);
}

static ty_tensor *where(onnx_call *c) {
    const onnx_value *folded = check_dtypes(c, 1) ? onnx_fold_where(c, c->in[0], c->in[1], c->in[2]) : NULL;
    return folded ? onnx_set_value(c, 0, folded) : ty_where(onnx_input(c, 0), onnx_input(c, 1), onnx_input(c, 2));
}

static ty_tensor *clip(onnx_call *c) {
    if (c->opset < 11) {
        double low = onnx_float(c, "min", -FLT_MAX), high = onnx_float(c, "max", FLT_MAX);
        return ty_clamp(onnx_input(c, 0), ty_float(low), ty_float(high));
    }
    const onnx_value *folded = c->in[0];
    if (onnx_has(c, 1)) folded = onnx_fold(c, FOLD_MAX, folded, c->in[1]);
    if (onnx_has(c, 2)) folded = onnx_fold(c, FOLD_MIN, folded, c->in[2]);
    if (folded) return onnx_set_value(c, 0, folded);
    return ty_cast(ty_clamp(onnx_input(c, 0), onnx_input(c, 1), onnx_input(c, 2)), c->in[0]->dtype);
}

static ty_tensor *cast_to(onnx_call *c, ty_dtype dtype) {
    if (dtype == c->in[0]->dtype && !c->in[0]->narrow_type) return onnx_set_value(c, 0, c->in[0]);
    const onnx_value *folded = onnx_fold_cast(c, c->in[0], dtype);
    return folded ? onnx_set_value(c, 0, folded) : ty_cast(onnx_input(c, 0), dtype);
}

static ty_dtype target_dtype(onnx_call *c) {
    onnx_required(c, "to", ONNX_INT);
    return onnx_dtype(c, "to", TY_F32);
}

static ty_tensor *cast(onnx_call *c) { return cast_to(c, target_dtype(c)); }

static ty_tensor *cast_like(onnx_call *c) {
    if (c->in[1]->narrow_type) return onnx_fail(c, TY_ERROR_DTYPE, "Tarry does not cast to 4-bit or 2-bit integers");
    return cast_to(c, c->in[1]->dtype);
}

static ty_tensor *bitcast(onnx_call *c) {
    ty_dtype dtype = target_dtype(c);
    if (ty_dtype_size(dtype) != ty_dtype_size(c->in[0]->dtype) || c->in[0]->narrow_type)
        return onnx_fail(c, TY_ERROR_DTYPE, "its input and its output must have elements of one size");
    return ty_bitcast(onnx_input(c, 0), dtype);
}

#define UNARY(name, since, op, fold)                                                                                   \
    { name, since, 1, 1, unary, fold != FOLD_NOTHING, fold, .unary = op }
#define BINARY(name, since, op, fold)                                                                                  \
    { name, since, 2, 2, binary, fold != FOLD_NOTHING, fold, .binary = op }

const onnx_operator onnx_elementwise_operators[] = {
    UNARY("Abs", 1, ty_abs, FOLD_ABS),
    UNARY("Acos", 7, ty_acos, FOLD_NOTHING),
    UNARY("Acosh", 9, ty_acosh, FOLD_NOTHING),
    UNARY("Asin", 7, ty_asin, FOLD_NOTHING),
    UNARY("Asinh", 9, ty_asinh, FOLD_NOTHING),
    UNARY("Atan", 7, ty_atan, FOLD_NOTHING),
    UNARY("Atanh", 9, ty_atanh, FOLD_NOTHING),
    UNARY("BitwiseNot", 18, ty_bitwise_not, FOLD_NOTHING),
    UNARY("Ceil", 1, ty_ceil, FOLD_CEIL),
    UNARY("Cos", 7, ty_cos, FOLD_NOTHING),
    UNARY("Cosh", 9, ty_cosh, FOLD_NOTHING),
    UNARY("Erf", 9, ty_erf, FOLD_NOTHING),
    UNARY("Exp", 1, ty_exp, FOLD_NOTHING),
    UNARY("Expm1", 29, ty_expm1, FOLD_NOTHING),
    UNARY("Floor", 1, ty_floor, FOLD_FLOOR),
    UNARY("HardSwish", 14, ty_hardswish, FOLD_NOTHING),
    UNARY("IsNaN", 9, ty_isnan, FOLD_NOTHING),
    UNARY("Log1p", 29, ty_log1p, FOLD_NOTHING),
    UNARY("Mish", 18, ty_mish, FOLD_NOTHING),
    UNARY("Neg", 1, ty_neg, FOLD_NEG),
    UNARY("Not", 1, ty_logical_not, FOLD_NOT),
    UNARY("Reciprocal", 1, ty_reciprocal, FOLD_RECIPROCAL),
    UNARY("Relu", 1, ty_relu, FOLD_NOTHING),
    UNARY("Round", 11, ty_round, FOLD_ROUND),
    UNARY("Sigmoid", 1, ty_sigmoid, FOLD_NOTHING),
    UNARY("Sign", 9, sign, FOLD_NOTHING),
    UNARY("Sin", 7, ty_sin, FOLD_NOTHING),
    UNARY("Sinh", 9, ty_sinh, FOLD_NOTHING),
    UNARY("Sqrt", 1, ty_sqrt, FOLD_SQRT),
    UNARY("Tan", 7, ty_tan, FOLD_NOTHING),
    UNARY("Tanh", 1, ty_tanh, FOLD_NOTHING),
    BINARY("Add", 7, ty_add, FOLD_ADD),
    BINARY("And", 7, ty_logical_and, FOLD_MIN),
    BINARY("BitwiseAnd", 18, ty_bitwise_and, FOLD_NOTHING),
    BINARY("BitwiseOr", 18, ty_bitwise_or, FOLD_NOTHING),
    BINARY("BitwiseXor", 18, ty_bitwise_xor, FOLD_NOTHING),
    BINARY("Equal", 7, ty_eq, FOLD_EQ),
    BINARY("Greater", 7, ty_gt, FOLD_GT),
    BINARY("GreaterOrEqual", 12, ty_ge, FOLD_GE),
    BINARY("Less", 7, ty_lt, FOLD_LT),
    BINARY("LessOrEqual", 12, ty_le, FOLD_LE),
    BINARY("Or", 7, ty_logical_or, FOLD_MAX),
    BINARY("Sub", 7, ty_sub, FOLD_SUB),
    BINARY("Xor", 7, ty_logical_xor, FOLD_NE),
    {"Div", 7, 2, 2, scaling, true, FOLD_DIV, .binary = divide},
    {"Mul", 7, 2, 2, scaling, true, FOLD_MUL, .binary = ty_mul},
    {"Max", 1, 1, ONNX_MANY, binary, true, FOLD_MAX, .binary = ty_maximum},
    {"Min", 1, 1, ONNX_MANY, binary, true, FOLD_MIN, .binary = ty_minimum},
    {"Sum", 1, 1, ONNX_MANY, binary, true, FOLD_ADD, .binary = ty_add},
    {"Mean", 1, 1, ONNX_MANY, .build = mean},
    {"BitCast", 26, 1, 1, .build = bitcast},
    {"BitShift", 11, 2, 2, .build = shift},
    {"Cast", 6, 1, 1, cast, .folds = true},
    {"CastLike", 15, 2, 2, cast_like, .folds = true},
    {"Clip", 1, 1, 3, clip, .folds = true},
    {"IsInf", 10, 1, 1, .build = is_infinite},
    {"Log", 1, 1, 1, .build = logarithm},
    {"Mod", 10, 2, 2, modulo, .folds = true},
    {"Pow", 7, 2, 2, power, .folds = true},
    {"Where", 9, 3, 3, where, .folds = true},
    {0},
};
