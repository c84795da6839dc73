/* One element of any dtype, and the arithmetic on it. This is the definition that every backend must agree with. */
#ifndef TARRY_LAZY_SCALAR_H
#define TARRY_LAZY_SCALAR_H

#include "base/dtype.h"

/* The element's bytes as they are in memory, zero-extended. A bool is 0 or 1; in memory, any other byte reads as 1. */
typedef uint64_t scalar;

/* Integers wrap. There is no arithmetic on narrow floats, and on bools only the logical ops, EQ and NE. */
typedef enum arithmetic {
    ARITHMETIC_NEG,
    ARITHMETIC_ABS,
    /* Floats only, from here to BITCAST. ROUND takes ties to even. */
    ARITHMETIC_FLOOR,
    ARITHMETIC_CEIL,
    ARITHMETIC_TRUNC,
    ARITHMETIC_ROUND,
    ARITHMETIC_SQRT,
    ARITHMETIC_EXP,
    ARITHMETIC_EXP2,
    ARITHMETIC_EXPM1,
    ARITHMETIC_LOG,
    ARITHMETIC_LOG2,
    ARITHMETIC_LOG1P,
    ARITHMETIC_SIN,
    ARITHMETIC_COS,
    ARITHMETIC_TAN,
    ARITHMETIC_TANH,
    ARITHMETIC_SIGMOID,
    ARITHMETIC_ERF,
    ARITHMETIC_BITCAST, /* between dtypes of one size, bool aside */
    /* Float to integer truncates and saturates, and NaN gives 0. Integer to integer wraps. To bool is x != 0. To a
     * narrow float goes by way of f32, as in PyTorch. */
    ARITHMETIC_CAST,

    ARITHMETIC_ADD,
    ARITHMETIC_SUB,
    ARITHMETIC_MUL,
    ARITHMETIC_DIV, /* integers truncate; x / 0 is 0, and the minimum / -1 wraps */
    ARITHMETIC_REM, /* with the sign of the dividend, as C's % and fmod; for integers x % 0 is 0 */
    ARITHMETIC_MAX, /* a > b || a != a ? a : b, so a NaN on either side comes through */
    ARITHMETIC_MIN,
    ARITHMETIC_POW,   /* for integers, a negative power is 0 unless the base is 1 or -1 */
    ARITHMETIC_ATAN2, /* floats only */
    ARITHMETIC_AND,
    ARITHMETIC_OR,
    ARITHMETIC_XOR,
    ARITHMETIC_SHL, /* a count that is negative, or the width or more, shifts every bit out */
    ARITHMETIC_SHR, /* arithmetic for signed dtypes */
    ARITHMETIC_LT,
    ARITHMETIC_LE,
    ARITHMETIC_EQ,
    ARITHMETIC_NE,

    ARITHMETIC_WHERE,  /* a bool, then two values of any one dtype */
    ARITHMETIC_MULACC, /* a * b + c; the product may or may not be rounded */
    ARITHMETIC_COUNT
} arithmetic;

static inline int arithmetic_arity(arithmetic op) { return op < ARITHMETIC_ADD ? 1 : op < ARITHMETIC_WHERE ? 2 : 3; }

/* `from` is the dtype of the last operand, and `to` that of the result. */
scalar scalar_apply(arithmetic op, ty_dtype to, ty_dtype from, const scalar *operands);
scalar scalar_cast(scalar x, ty_dtype from, ty_dtype to);

scalar scalar_from_double(double value, ty_dtype to);
scalar scalar_from_int(int64_t value, ty_dtype to);
double scalar_to_double(scalar x, ty_dtype from);
int64_t scalar_to_int(scalar x, ty_dtype from);
/* The ends of the dtype's range: the infinities for floats. */
scalar scalar_lowest(ty_dtype d);
scalar scalar_highest(ty_dtype d);

/* The address need not be aligned. */
scalar scalar_load(const void *address, ty_dtype d);
void scalar_store(void *address, ty_dtype d, scalar x);

/* scalar_apply on dense host arrays of `count` elements, which need not be aligned. The result may be one of the
 * operands, unless its elements are wider. */
void scalar_apply_array(arithmetic op, ty_dtype to, ty_dtype from, const void *const *operands, void *result,
                        size_t count);

#endif
