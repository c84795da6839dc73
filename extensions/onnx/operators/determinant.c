/* Gaussian elimination with partial pivoting, a column at each step of a scan. Rows are not swapped: one that has been
 * a pivot is marked, and the sign follows from how many others it has passed. */
#include "operators/operands.h"

enum { MATRIX, IS_FREE, PRODUCT, CARRIED, COLUMN = CARRIED };

static ty_status eliminate(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    ty_tensor *column = ty_index_select(in[MATRIX], -1, ty_unsqueeze(in[COLUMN], 0));
    ty_tensor *sizes = ty_where(in[IS_FREE], ty_abs(ty_detach(column)), ty_float(-1));
    ty_tensor *chosen = ty_argmax(sizes, TY_DIMS(-2), true, TY_I64),
              *rows = ty_unsqueeze(ty_arange_along(column, -2), 1);
    ty_tensor *pivot = ty_take_along_dim(column, chosen, -2), *is_zero = ty_eq(pivot, ty_int(0));
    ty_tensor *passed = ty_sum(ty_logical_and(in[IS_FREE], ty_lt(rows, chosen)), TY_DIMS(-2), true);
    ty_tensor *is_odd = ty_eq(ty_bitwise_and(passed, ty_int(1)), ty_int(1));
    ty_tensor *factors = ty_div(column, ty_where(is_zero, ty_float(1), pivot));
    out[MATRIX] = ty_sub(in[MATRIX], ty_mul(factors, ty_take_along_dim(in[MATRIX], chosen, -2)));
    out[IS_FREE] = ty_logical_and(in[IS_FREE], ty_ne(rows, chosen));
    out[PRODUCT] = ty_mul(in[PRODUCT], ty_cast(ty_where(is_odd, ty_neg(pivot), pivot), TY_F64));
    return ty_check(out[MATRIX]);
}

/* The product is in f64, so that it seldom overflows on the way. */
static ty_tensor *det(onnx_call *c) {
    if (!onnx_rank_within(c, 0, 2, TY_MAX_RANK)) return NULL;
    ty_dims shape = c->in[0]->shape;
    int64_t n = shape.at[shape.rank - 1];
    if (ty_sym_eq(n, shape.at[shape.rank - 2]) != 1) return onnx_fail(c, TY_ERROR_SHAPE, "the matrices are not square");
    ty_tensor *first[CARRIED] = {onnx_wide_input(c, 0)}, *columns = onnx_positions(n, 0, TY_I64), *out[CARRIED];
    shape.at[shape.rank - 1] = 1;
    first[IS_FREE] = ty_ones(shape, TY_BOOL);
    shape.at[shape.rank - 2] = 1;
    out[PRODUCT] = first[PRODUCT] = ty_ones(shape, TY_F64);
    if (n != 0 && !onnx_ok(c, ty_scan(eliminate, NULL, first, CARRIED, &columns, 1, out, 0, NULL))) return NULL;
    return ty_cast(ty_squeeze(out[PRODUCT], TY_DIMS(-2, -1)), c->in[0]->dtype);
}

const onnx_operator onnx_determinant_operators[] = {{"Det", 11, 1, 1, .build = det}, {0}};
