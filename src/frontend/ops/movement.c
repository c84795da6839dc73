/* The ops that rearrange elements into storage of their own. */
#include <tarry/views.h>

#include "base/memory.h"
#include "frontend/ops/operands.h"
#include "frontend/tensor/size.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/operand.h"
#include "lazy/ops/padding.h"
#include "lazy/ops/promote.h"

ty_tensor *ty_clone(ty_tensor *x) {
    call c = call_begin("clone");
    return call_result(&c, node_marker(OP_ALIAS, call_input(&c, x)));
}

ty_tensor *ty_contiguous(ty_tensor *x) {
    call c = call_begin("contiguous");
    if (!call_accept(&c, x)) return call_fail(&c);
    layout view = tensor_layout(x);
    if (layout_is_contiguous(&view)) return call_view(&c, x, &view);
    return call_result(&c, node_marker(OP_CONTIGUOUS, call_input(&c, x)));
}

ty_tensor *ty_flip(ty_tensor *x, ty_dims axes) {
    call c = call_begin("flip");
    axis_set set;
    node *value = operand_with_axes(&c, x, &axes, &set);
    return call_result(&c, move_flip(value, set));
}

/* Any number is a valid shift, so one that is too large for a sym is reduced by the extent. */
static node *rolled_along(node *x, int axis, int64_t shift) {
    if (!x || x->count == 0 || x->rank == 0) return x;
    if (sym_is_constant(x->extents[axis]) && !size_is_handle(shift)) shift %= x->extents[axis];
    return move_roll(x, axis, size_accept(shift));
}

static node *rolled(node *x, const ty_dims *shifts, const ty_dims *axes) {
    if (!x) return NULL;
    if (shifts->rank < 0 || shifts->rank > TY_MAX_RANK || shifts->rank != (axes->rank == -1 ? 1 : axes->rank))
        return error_null(TY_ERROR_ARGUMENT, "the shifts %s must have one entry for each axis, or one for TY_ALL",
                          shape_name(shifts).text);
    if (axes->rank == -1) return move_reshape_as(rolled_along(move_flat(x), 0, shifts->at[0]), x);
    for (int i = 0; x && i < axes->rank; i++) {
        int axis;
        x = axis_resolve(axes->at[i], x->rank, &axis) ? rolled_along(x, axis, shifts->at[i]) : NULL;
    }
    return x;
}

ty_tensor *ty_roll(ty_tensor *x, ty_dims shifts, ty_dims axes) {
    call c = call_begin("roll");
    return call_result(&c, rolled(call_input(&c, x), &shifts, &axes));
}

ty_tensor *ty_rot90(ty_tensor *x, int64_t k, int axis0, int axis1) {
    call c = call_begin("rot90");
    node *value = operand_with_axis(&c, x, &axis0);
    if (!value || !size_accept_fixed(&k) || !axis_resolve(axis1, value->rank, &axis1)) return call_fail(&c);
    if (axis0 == axis1) value = error_null(TY_ERROR_ARGUMENT, "both axes are %d, but they must differ", axis0);
    return call_result(&c, move_rot90(value, k, axis0, axis1));
}

ty_tensor *ty_repeat(ty_tensor *x, ty_dims counts) {
    call c = call_begin("repeat");
    node *value = call_input(&c, x);
    return call_result(&c, value && size_accept_shape(&counts) ? move_repeat(value, &counts) : NULL);
}

ty_tensor *ty_repeat_interleave(ty_tensor *x, int64_t count, int axis) {
    call c = call_begin("repeat_interleave");
    node *value = operand_with_axis(&c, x, &axis);
    return call_result(&c, size_accept_count(&count, SYM_LIMIT) ? move_repeat_interleave(value, axis, count) : NULL);
}

/* What is added must have a bound, like any extent. */
static sym accept_amount(int64_t given) {
    sym amount = size_accept(given);
    return size_as_extent(sym_max(amount, 0), SYM_LIMIT) == SYM_INVALID ? SYM_INVALID : amount;
}

static node *padded(const call *c, node *x, const ty_dims *padding, ty_pad_mode pad_mode, node *fill) {
    if (padding->rank < 0 || padding->rank > TY_MAX_RANK || padding->rank % 2 || padding->rank > 2 * x->rank)
        return error_null(TY_ERROR_ARGUMENT,
                          "the padding has %d entries, but must have a pair for each of at most %d axes", padding->rank,
                          x->rank);
    if ((unsigned)pad_mode > TY_PAD_CIRCULAR)
        return error_null(TY_ERROR_ARGUMENT, "%d is no ty_pad_mode", (int)pad_mode);
    sym before[TY_MAX_RANK] = {0}, after[TY_MAX_RANK] = {0};
    for (int i = 0, axis = x->rank - 1; i < padding->rank; i += 2, axis--) {
        before[axis] = accept_amount(padding->at[i]);
        after[axis] = accept_amount(padding->at[i + 1]);
        if (before[axis] == SYM_INVALID || after[axis] == SYM_INVALID) return NULL;
        sym least = padding_least_extent(before[axis], after[axis], pad_mode);
        if (least == SYM_INVALID) return NULL;
        if (sym_lt(size_hint(x->extents[axis]), size_hint(least)))
            return error_null(TY_ERROR_SHAPE,
                              "axis %d has extent %s, but a padding of %s in this mode needs at least %s", axis,
                              extent_name(x->extents[axis]).text, shape_name(&TY_DIMS(before[axis], after[axis])).text,
                              extent_name(least).text);
        if (!tensor_require_le(c, least, x->extents[axis], "the extent that the padding needs")) return NULL;
    }
    return padding_apply(x, before, after, pad_mode, fill);
}

ty_tensor *ty_pad(ty_tensor *x, ty_dims padding, ty_pad_mode pad_mode, ty_tensor *value) {
    call c = call_begin("pad");
    node *inner = call_input(&c, x);
    if (!inner) return call_fail(&c);
    if (value && pad_mode != TY_PAD_CONSTANT)
        return call_result(&c, error_null(TY_ERROR_ARGUMENT, "only TY_PAD_CONSTANT takes a value"));
    node *fill = value ? promote_fill(call_input(&c, value), inner->dtype) : literal_zeros(&TY_SCALAR, inner->dtype);
    return call_result(&c, fill ? padded(&c, inner, &padding, pad_mode, fill) : NULL);
}

typedef node *(*joiner)(node *const *parts, size_t count, int axis);

static ty_tensor *joined(const char *name, joiner join, ty_tensor *const *tensors, size_t count, int axis) {
    call c = call_begin(name);
    node **parts = operands_from_list(&c, tensors, count);
    node *result = parts ? join(parts, count, axis) : NULL;
    memory_free((void *)parts);
    return call_result(&c, result);
}

ty_tensor *ty_cat(ty_tensor *const *tensors, size_t count, int axis) {
    return joined("cat", move_cat, tensors, count, axis);
}
ty_tensor *ty_stack(ty_tensor *const *tensors, size_t count, int axis) {
    return joined("stack", move_stack, tensors, count, axis);
}

static ty_tensor *stacked(const char *name, node *(*stack)(node **, size_t), ty_tensor *const *tensors, size_t count) {
    call c = call_begin(name);
    node **parts = operands_from_list(&c, tensors, count);
    node *result = parts ? stack(parts, count) : NULL;
    memory_free((void *)parts);
    return call_result(&c, result);
}

ty_tensor *ty_hstack(ty_tensor *const *tensors, size_t count) { return stacked("hstack", move_hstack, tensors, count); }

ty_tensor *ty_vstack(ty_tensor *const *tensors, size_t count) { return stacked("vstack", move_vstack, tensors, count); }

ty_tensor *ty_column_stack(ty_tensor *const *tensors, size_t count) {
    return stacked("column_stack", move_column_stack, tensors, count);
}

ty_tensor *ty_tril(ty_tensor *x, int64_t diagonal) {
    call c = call_begin("tril");
    return call_result(&c, move_triangle(call_input(&c, x), size_accept_saturated(diagonal), true));
}

ty_tensor *ty_triu(ty_tensor *x, int64_t diagonal) {
    call c = call_begin("triu");
    return call_result(&c, move_triangle(call_input(&c, x), size_accept_saturated(diagonal), false));
}

ty_tensor *ty_diag_embed(ty_tensor *x, int64_t diagonal) {
    call c = call_begin("diag_embed");
    return call_result(&c, move_onto_diagonal(call_input(&c, x), size_accept(diagonal)));
}

ty_tensor *ty_diag(ty_tensor *x, int64_t diagonal) {
    call c = call_begin("diag");
    node *value = call_input(&c, x);
    if (!operand_has_rank(value, 1, 2, "input")) return call_fail(&c);
    return call_result(&c, (value->rank == 1 ? move_onto_diagonal : move_diagonal)(value, size_accept(diagonal)));
}
