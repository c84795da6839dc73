/* Short names for the values of hand-written kernels. */
#ifndef TARRY_TESTS_KERNELS_SHORTHAND_H
#define TARRY_TESTS_KERNELS_SHORTHAND_H

#include "kernels.h"

static inline value_id load(const char *layout) { return kernels_load(TY_F32, layout, NO_VALUE); }
static inline value_id unary(op o, value_id x) { return kernels_op(o, x, NO_VALUE, NO_VALUE); }
static inline value_id binary(op o, value_id a, value_id b) { return kernels_op(o, a, b, NO_VALUE); }
static inline value_id dot(value_id a, value_id b) { return unary(OP_SUM, binary(OP_MUL, a, b)); }

static inline value_id where(value_id condition, value_id x, double otherwise) {
    return kernels_op(OP_WHERE, condition, x, kernels_number(TY_F32, otherwise));
}

static inline value_id widened(ty_dtype dtype, const char *layout) {
    value_id x = kernels_load(dtype, layout, NO_VALUE);
    return dtype == TY_F32 || dtype == TY_F64 ? x : kernels_cast(OP_CAST, TY_F32, x);
}

#endif
