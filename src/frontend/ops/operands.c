#include "frontend/ops/operands.h"

#include "base/memory.h"
#include "lazy/ops/lookup.h"
#include "lazy/ops/promote.h"

node **operands_from_list(call *c, ty_tensor *const *tensors, size_t count) {
    if (!tensors && count) return (node **)error_null(TY_ERROR_ARGUMENT, "the list of tensors is NULL");
    node **values = (node **)memory_zeroed(count ? count : 1, sizeof(node *));
    for (size_t i = 0; values && i < count; i++) {
        values[i] = call_input(c, tensors[i]);
        if (values[i]) continue;
        memory_free((void *)values);
        values = NULL;
    }
    return values;
}

node *operand_with_axis(call *c, ty_tensor *x, int *axis) {
    node *value = call_input(c, x);
    return value && axis_resolve(*axis, value->rank, axis) ? value : NULL;
}

node *operand_with_axes(call *c, ty_tensor *x, const ty_dims *axes, axis_set *resolved) {
    node *value = call_input(c, x);
    *resolved = 0;
    return value && axes_resolve(axes, value->rank, resolved) ? value : NULL;
}

node *operands_name_blocker(const call *c, node *result, node *const *operands, size_t count) {
    if (!result || result->requires_grad || !result->blocked_by) return result;
    for (size_t i = 0; i < count; i++)
        if (operands[i] && operands[i]->requires_grad) result->blocked_by = c->name;
    return result;
}

static bool fits_in_place(const node *result, const node *old) {
    ty_dims shape = node_shape(result), room = node_shape(old);
    if (!shape_assume_equal(&shape, &room))
        return error_false(TY_ERROR_SHAPE, "the result has shape %s, but must have the destination's %s",
                           shape_name(&shape).text, shape_name(&room).text);
    return promote_can_write(result->dtype, old->dtype) ||
           error_false(TY_ERROR_DTYPE, "the result is %s, which cannot be written to a destination of %s",
                       dtype_name(result->dtype), dtype_name(old->dtype));
}

ty_status operands_write_back(call *c, ty_tensor *destination, const node *old, node *result) {
    return call_write(c, destination, old && result && fits_in_place(result, old) ? result : NULL);
}

node *operand_places(const ty_tensor *x, const layout *view) {
    return node_view(node_iota(&TY_DIMS(tensor_storage_count(x))), view);
}

ty_status operand_write_at(ty_tensor *x, op o, node *places, node *values) {
    layout storage = layout_dense(&TY_DIMS(tensor_storage_count(x)));
    node *written = values ? lookup_put(o, tensor_view_value(x, &storage), 0, places, values) : NULL;
    return written ? tensor_write(x, &storage, written) : error_status();
}
