/* The ops that rearrange elements into storage of their own. */
#include <tarry/views.h>

#include "base/memory.h"
#include "frontend/ops/operands.h"
#include "lazy/composite/literal.h"
#include "lazy/composite/move.h"
#include "lazy/composite/promote.h"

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

static node *rolled(node *x, const ty_dims *shifts, const ty_dims *axes) {
    if (!x) return NULL;
    if (shifts->rank < 0 || shifts->rank > TY_MAX_RANK || shifts->rank != (axes->rank == -1 ? 1 : axes->rank))
        return error_null(TY_ERROR_ARGUMENT, "the shifts %s must have one entry for each axis, or one for TY_ALL",
                          shape_name(shifts).text);
    if (axes->rank == -1) return move_reshape_as(move_roll(node_reshape(x, &TY_DIMS(x->count)), 0, shifts->at[0]), x);
    for (int i = 0; x && i < axes->rank; i++) {
        int axis;
        x = axis_resolve(axes->at[i], x->rank, &axis) ? move_roll(x, axis, shifts->at[i]) : NULL;
    }
    return x;
}

ty_tensor *ty_roll(ty_tensor *x, ty_dims shifts, ty_dims axes) {
    call c = call_begin("roll");
    return call_result(&c, rolled(call_input(&c, x), &shifts, &axes));
}

ty_tensor *ty_repeat(ty_tensor *x, ty_dims counts) {
    call c = call_begin("repeat");
    return call_result(&c, move_repeat(call_input(&c, x), &counts));
}

ty_tensor *ty_repeat_interleave(ty_tensor *x, int64_t count, int axis) {
    call c = call_begin("repeat_interleave");
    node *value = operand_with_axis(&c, x, &axis);
    return call_result(&c, move_repeat_interleave(value, axis, count));
}

ty_tensor *ty_pad(ty_tensor *x, ty_dims padding, ty_pad_mode pad_mode, ty_tensor *value) {
    call c = call_begin("pad");
    node *padded = call_input(&c, x);
    if (!padded) return call_fail(&c);
    if (value && pad_mode != TY_PAD_CONSTANT) {
        error_set(TY_ERROR_ARGUMENT, "only TY_PAD_CONSTANT takes a value");
        return call_fail(&c);
    }
    node *fill = value ? promote_fill(call_input(&c, value), padded->dtype) : literal_zeros(&TY_SCALAR, padded->dtype);
    return call_result(&c, move_pad(padded, &padding, pad_mode, fill));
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

ty_tensor *ty_tril(ty_tensor *x, int64_t diagonal) {
    call c = call_begin("tril");
    return call_result(&c, move_triangle(call_input(&c, x), diagonal, true));
}

ty_tensor *ty_triu(ty_tensor *x, int64_t diagonal) {
    call c = call_begin("triu");
    return call_result(&c, move_triangle(call_input(&c, x), diagonal, false));
}
