#include <tarry/creation.h>

#include "frontend/ops/masks.h"
#include "frontend/ops/operands.h"
#include "frontend/tensor/size.h"
#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/promote.h"

#include <inttypes.h>
#include <math.h>
#include <tarry/sizes.h>

static ty_tensor *constant(const char *name, ty_dims *shape, int value, ty_dtype dtype) {
    call c = call_begin(name);
    if (!size_accept_shape(shape) || !dtype_check(dtype)) return call_fail(&c);
    return call_result(&c, node_const(scalar_from_int(value, dtype), shape, dtype));
}

ty_tensor *ty_zeros(ty_dims shape, ty_dtype dtype) { return constant("zeros", &shape, 0, dtype); }
ty_tensor *ty_ones(ty_dims shape, ty_dtype dtype) { return constant("ones", &shape, 1, dtype); }

ty_tensor *ty_full(ty_dims shape, double value, ty_dtype dtype) {
    call c = call_begin("full");
    if (!size_accept_shape(&shape) || !dtype_check(dtype)) return call_fail(&c);
    return call_result(&c, node_expand(promote_fill(literal_number(value), dtype), &shape));
}

ty_tensor *ty_zeros_like(ty_tensor *x) {
    call c = call_begin("zeros_like");
    return call_result(&c, literal_const(call_input(&c, x), 0));
}

ty_tensor *ty_ones_like(ty_tensor *x) {
    call c = call_begin("ones_like");
    return call_result(&c, literal_const(call_input(&c, x), 1));
}

ty_tensor *ty_full_like(ty_tensor *x, double value) {
    call c = call_begin("full_like");
    node *like = call_input(&c, x);
    return call_result(&c, like ? move_expand_as(promote_fill(literal_number(value), like->dtype), like) : NULL);
}

/* start + step * positions */
static node *progression(node *positions, double start, double step) {
    node *x = step == 1 ? positions : arith_mul(positions, literal_scalar(positions, step));
    return start == 0 && step > 0 ? x : arith_add(x, literal_scalar(x, start));
}

static bool is_whole(double value) { return value == trunc(value) && fabs(value) < 0x1p63; }

static bool range_count(double start, double stop, double step, sym *count) {
    if (!isfinite(start) || !isfinite(stop) || !isfinite(step) || step == 0)
        return error_false(TY_ERROR_ARGUMENT, "start, stop and step must be finite, and the step not zero");
    if (step > 0 ? stop < start : stop > start)
        return error_false(TY_ERROR_ARGUMENT, "the step is %s, so it leads away from stop",
                           step > 0 ? "positive" : "negative");
    double steps = ceil((stop - start) / step);
    if (steps > (double)SYM_LIMIT)
        return error_false(TY_ERROR_SHAPE, "the size of the range overflows the limit of 2^60 elements");
    *count = (sym)steps;
    return true;
}

ty_tensor *ty_arange(double start, double stop, double step, ty_dtype dtype) {
    call c = call_begin("arange");
    sym count = 0;
    if (!dtype_check(dtype) || !range_count(start, stop, step, &count)) return call_fail(&c);
    node *positions = node_iota(&TY_DIMS(count));
    if (!is_whole(start) || !is_whole(stop) || !is_whole(step)) positions = node_cast(positions, TY_F64);
    return call_result(&c, promote_require_number(node_cast(progression(positions, start, step), dtype)));
}

static node *sized_range(sym start, sym stop, int64_t step) {
    if (start == SYM_INVALID || stop == SYM_INVALID || sym_constant(step) == SYM_INVALID) return NULL;
    if (step == 0) return error_null(TY_ERROR_ARGUMENT, "start, stop and step must be finite, and the step not zero");
    sym span = step > 0 ? sym_sub(stop, start) : sym_sub(start, stop), stride = step > 0 ? step : -step;
    if (span == SYM_INVALID) return NULL;
    if (!assume_at_most_as(sym_sub(0, span), 0, "the distance by which the step leads away from stop"))
        return error_null(TY_ERROR_ARGUMENT, "the step is %s, so it leads away from stop",
                          step > 0 ? "positive" : "negative");
    sym count = size_as_extent(sym_floor_div(sym_add(span, stride - 1), stride), SYM_LIMIT);
    node *x = count == SYM_INVALID ? NULL : node_iota(&TY_DIMS(count));
    if (step != 1) x = arith_mul(x, literal_size(x, step));
    return start == 0 ? x : arith_add(x, literal_size(x, start));
}

ty_tensor *ty_sym_arange(int64_t start, int64_t stop, int64_t step, ty_dtype dtype) {
    call c = call_begin("arange");
    if (!dtype_check(dtype) || !size_accept_fixed(&step)) return call_fail(&c);
    return call_result(
        &c, promote_require_number(node_cast(sized_range(size_accept(start), size_accept(stop), step), dtype)));
}

ty_tensor *ty_arange_along(ty_tensor *x, int axis) {
    call c = call_begin("arange_along");
    node *value = move_at_least_1d(operand_with_axis(&c, x, &axis));
    return call_result(&c, value ? node_iota(&TY_DIMS(value->extents[axis])) : NULL);
}

/* Each half is measured from its own end, so both ends are exact. */
static node *evenly_spaced(double start, double stop, int64_t steps) {
    if (!size_accept_count(&steps, SYM_LIMIT)) return NULL;
    if (steps < 0)
        return error_null(TY_ERROR_ARGUMENT, "the number of steps is %" PRId64 ", but must not be negative", steps);
    node *positions = node_cast(node_iota(&TY_DIMS(steps)), TY_F64), *last = literal_size(positions, sym_sub(steps, 1));
    node *step = arith_drop(arith_compare(OP_LE, last, 0), arith_div(literal_scalar(last, stop - start), last));
    node *from_start = arith_add(arith_mul(positions, step), literal_scalar(step, start));
    node *from_stop = arith_add(arith_mul(arith_sub(positions, last), step), literal_scalar(step, stop));
    return arith_where(node_binary(OP_LE, positions, arith_scale(last, 0.5)), from_start, from_stop);
}

ty_tensor *ty_linspace(double start, double stop, int64_t steps, ty_dtype dtype) {
    call c = call_begin("linspace");
    return call_result(&c, promote_require_number(node_cast(evenly_spaced(start, stop, steps), dtype)));
}

ty_tensor *ty_logspace(double start, double stop, int64_t steps, double base, ty_dtype dtype) {
    call c = call_begin("logspace");
    node *powers = arith_pow(literal_number(base), evenly_spaced(start, stop, steps));
    return call_result(&c, node_cast(powers, dtype));
}

ty_tensor *ty_eye(int64_t rows, int64_t columns, ty_dtype dtype) {
    call c = call_begin("eye");
    ty_dims shape = TY_DIMS(rows, columns);
    if (!size_accept_shape(&shape)) return call_fail(&c);
    return call_result(
        &c, node_cast(node_binary(OP_EQ, literal_positions(&shape, 0), literal_positions(&shape, 1)), dtype));
}

static ty_tensor *triangle_indices(bool lower, int64_t rows, int64_t columns, int64_t diagonal) {
    call c = call_begin(lower ? "tril_indices" : "triu_indices");
    ty_dims shape = TY_DIMS(rows, columns);
    if (!size_accept_shape(&shape)) return call_fail(&c);
    node *kept = move_triangle(node_const(1, &shape, TY_BOOL), size_accept_saturated(diagonal), lower);
    return call_result(&c, move_transpose(mask_coordinates(&c, kept), 0, 1));
}

ty_tensor *ty_tril_indices(int64_t rows, int64_t columns, int64_t diagonal) {
    return triangle_indices(true, rows, columns, diagonal);
}

ty_tensor *ty_triu_indices(int64_t rows, int64_t columns, int64_t diagonal) {
    return triangle_indices(false, rows, columns, diagonal);
}
