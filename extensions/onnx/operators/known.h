/* Computing with known values. The ops that move elements take either form of a value, and keep it. The arithmetic
 * gives NULL, with no failure, where it cannot fold, and the operator then uses tensors. */
#ifndef TARRY_ONNX_OPERATORS_KNOWN_H
#define TARRY_ONNX_OPERATORS_KNOWN_H

#include "operator.h"

/* These are the public ops of those names. They give NULL after a failure, and accept it. */
const onnx_value *onnx_reshape(onnx_call *c, const onnx_value *v, ty_dims shape);
const onnx_value *onnx_permute(onnx_call *c, const onnx_value *v, ty_dims order);
const onnx_value *onnx_expand(onnx_call *c, const onnx_value *v, ty_dims shape);
const onnx_value *onnx_slice(onnx_call *c, const onnx_value *v, int axis, int64_t start, int64_t stop, int64_t step);
const onnx_value *onnx_cat(onnx_call *c, onnx_value *const *parts, size_t count, int axis);
/* ty_pad, with the amounts for x's last axes in the order of those. */
ty_tensor *onnx_pad(ty_tensor *x, ty_dims before, ty_dims after, ty_pad_mode mode, ty_tensor *fill);
/* NumPy's take, which folds only, as the arithmetic does. */
const onnx_value *onnx_fold_take(onnx_call *c, const onnx_value *v, const onnx_value *indices, int axis);

typedef enum onnx_arithmetic {
    FOLD_NOTHING,
    /* Of one operand, which is given twice. */
    FOLD_NEG,
    FOLD_ABS,
    FOLD_NOT,
    FOLD_FLOOR,
    FOLD_CEIL,
    FOLD_ROUND,
    FOLD_SQRT,
    FOLD_RECIPROCAL,
    /* Of two. */
    FOLD_ADD,
    FOLD_SUB,
    FOLD_MUL,
    FOLD_DIV,
    FOLD_POW,
    FOLD_REMAINDER,
    FOLD_FMOD,
    FOLD_MIN,
    FOLD_MAX,
    /* These give bools. */
    FOLD_EQ,
    FOLD_NE,
    FOLD_LT,
    FOLD_LE,
    FOLD_GT,
    FOLD_GE
} onnx_arithmetic;

const onnx_value *onnx_fold(onnx_call *c, onnx_arithmetic op, const onnx_value *a, const onnx_value *b);
const onnx_value *onnx_fold_cast(onnx_call *c, const onnx_value *v, ty_dtype dtype);
const onnx_value *onnx_fold_where(onnx_call *c, const onnx_value *condition, const onnx_value *a, const onnx_value *b);

/* Floats made of sizes. These give false where the result is no such fraction. Fixing one gives a plain float. */
bool onnx_make_fraction(int64_t numerator, int64_t denominator, ty_dtype dtype, onnx_element *result);
bool onnx_fold_fractions(onnx_arithmetic op, ty_dtype dtype, onnx_element a, onnx_element b, onnx_element *result);
int64_t onnx_round_fraction(onnx_element e, bool up);
onnx_element onnx_fix_fraction(onnx_element e, ty_dtype dtype);

static inline onnx_element onnx_size_element(int64_t size) {
    return (onnx_element){.integer = size, .dynamic = ty_sym_is_dynamic(size)};
}
/* Whether v is one known number that is not dynamic. */
bool onnx_is_number(const onnx_value *v, double *number);
/* The nearest number of a float dtype. */
double onnx_round_to(double x, ty_dtype dtype);

#endif
