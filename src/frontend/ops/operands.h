/* What the public ops share, between a call's handles and the composites. Failures are recorded. */
#ifndef TARRY_FRONTEND_OPS_OPERANDS_H
#define TARRY_FRONTEND_OPS_OPERANDS_H

#include "frontend/tensor/tensor.h"

/* The values of a user's array of tensors, to be freed with memory_free; or NULL. */
node **operands_from_list(call *c, ty_tensor *const *tensors, size_t count);
/* The value of x, with a user's axis or axes resolved against it; or NULL. */
node *operand_with_axis(call *c, ty_tensor *x, int *axis);
node *operand_with_axes(call *c, ty_tensor *x, const ty_dims *axes, axis_set *resolved);

/* Gives the result, which this call has made. If it blocks an operand's gradient, a later error will name the
 * op that the user wrote rather than the primitive inside it. */
node *operands_name_blocker(const call *c, node *result, node *const *operands, size_t count);
/* Ends an in-place call that has computed `result` from `old`, the value of the destination. */
ty_status operands_write_back(call *c, ty_tensor *destination, const node *old, node *result);

/* A scatter into a part of a storage would first copy that part, so a write at an index goes by places instead. The
 * first gives each element's place in x's storage, in the shape of the view. The second writes values, by SCATTER or
 * SCATTER_ADD, at some of those places. */
node *operand_places(const ty_tensor *x, const layout *view);
ty_status operand_write_at(ty_tensor *x, op o, node *places, node *values);

#endif
