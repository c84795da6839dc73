#include "lazy/op.h"

#include <math.h>

/* The words of ops.def. */
enum {
    FLOATS = OP_TAKES_FLOAT,
    NUMBERS = OP_TAKES_INTEGER | OP_TAKES_FLOAT,
    INTEGERS = OP_TAKES_INTEGER,
    BITS = OP_TAKES_BOOL | OP_TAKES_INTEGER,
    ALL = OP_TAKES_BOOL | NUMBERS
};

#define EXACT .exact = true
#define LINEAR .linear = true
#define TRANSCENDENTAL .transcendental = true
#define COMPARISON .comparison = true
#define POSITIONS .positions = true
#define FOLDS(o) .folds = (o)
#define LIBM(function) .libm = {#function, (void (*)(void))(function), (void (*)(void))function##f}
#define WITH(...) .attributes = {__VA_ARGS__}

const op_info op_table[OP_COUNT] = {
#define OP(id, name, class, arity, takes, cost, ...) {name, OP_CLASS_##class, arity, takes, cost, .since = __VA_ARGS__},
#include "lazy/ops.def"
};

ty_dtype op_working_dtype(op o, ty_dtype dtype) {
    if (o == OP_WHERE || o == OP_CAST || o == OP_BITCAST) return dtype;
    if (dtype_is_narrow_float(dtype)) return TY_F32;
    bool logical = o == OP_AND || o == OP_OR || o == OP_XOR || o == OP_EQ || o == OP_NE;
    return dtype == TY_BOOL && !logical ? TY_U8 : dtype;
}
