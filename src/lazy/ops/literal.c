#include "lazy/ops/literal.h"

node *literal_const(const node *like, double value) {
    if (!like) return NULL;
    ty_dims shape = node_shape(like);
    return node_const(scalar_from_double(value, like->dtype), &shape, like->dtype);
}

node *literal_scalar(const node *like, double value) {
    if (!like) return NULL;
    ty_dims shape = node_shape(like);
    return node_scalar(scalar_from_double(value, like->dtype), &shape, like->dtype);
}

node *literal_size(const node *like, sym size) {
    if (!like) return NULL;
    ty_dims shape = node_shape(like);
    return node_expand(node_cast(node_size(size), like->dtype), &shape);
}

node *literal_number(double value) { return node_number(scalar_from_double(value, TY_F64), TY_F64); }

node *literal_zeros(const ty_dims *shape, ty_dtype dtype) { return node_const(0, shape, dtype); }

node *literal_positions(const ty_dims *shape, int axis) {
    layout along = {.shape = *shape};
    along.strides[axis] = 1;
    return node_view(node_iota(&TY_DIMS(shape->at[axis])), &along);
}
