/* Values that come from attributes, shapes and rules rather than from the elements of a tensor. */
#include "operators/fusion.h"
#include "operators/known.h"

static ty_tensor *list_constant(onnx_call *c, const onnx_attribute *a, ty_dims shape) {
    ty_dtype dtype = a->floats ? TY_F32 : TY_I64;
    if (a->count > ONNX_MAX_KNOWN)
        return ty_from_data(a->floats ? (const void *)a->floats : a->ints, a->count * ty_dtype_size(dtype), shape,
                            dtype);
    onnx_element *elements;
    const onnx_value *v = onnx_value_new(c, dtype, shape, &elements);
    for (size_t i = 0; v && i < a->count; i++)
        elements[i] = a->floats ? (onnx_element){.real = a->floats[i]} : (onnx_element){.integer = a->ints[i]};
    return onnx_set_value(c, 0, v);
}

static ty_tensor *constant(onnx_call *c) {
    const onnx_attribute *a = onnx_attribute_of(c, "value", ONNX_TENSOR);
    if (a) return onnx_set_value(c, 0, onnx_value_stored(c, a->tensor));
    if ((a = onnx_attribute_of(c, "value_float", ONNX_FLOAT)) || (a = onnx_attribute_of(c, "value_int", ONNX_INT)))
        return list_constant(c, a, TY_SCALAR);
    if ((a = onnx_attribute_of(c, "value_floats", ONNX_FLOATS)) || (a = onnx_attribute_of(c, "value_ints", ONNX_INTS)))
        return list_constant(c, a, TY_DIMS((int64_t)a->count));
    return onnx_fail(c, TY_ERROR_FORMAT, "it has no value, or has strings, which Tarry does not support");
}

static ty_tensor *constant_of_shape(onnx_call *c) {
    const onnx_attribute *a = onnx_attribute_of(c, "value", ONNX_TENSOR);
    ty_dims shape = onnx_dims(c, onnx_extents(c, 0));
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.at[axis] < 0) return onnx_fail(c, TY_ERROR_SHAPE, "extent %d of its shape is negative", axis);
    onnx_element *zero;
    const onnx_value *fill = a ? onnx_value_stored(c, a->tensor) : onnx_value_new(c, TY_F32, TY_SCALAR, &zero);
    return onnx_set_value(c, 0, onnx_expand(c, onnx_reshape(c, fill, TY_SCALAR), shape));
}

static ty_tensor *set_sizes(onnx_call *c, const int64_t *sizes, ty_dims shape) {
    onnx_element *elements;
    const onnx_value *v = onnx_value_new(c, TY_I64, shape, &elements);
    for (int64_t i = 0; v && i < onnx_small_count(shape); i++)
        elements[i] = onnx_size_element(onnx_checked(c, sizes[i]));
    return onnx_set_value(c, 0, v);
}

static int64_t clamped_axis(int64_t axis, int rank) {
    if (axis < 0) axis += rank;
    return axis < 0 ? 0 : axis > rank ? rank : axis;
}

static ty_tensor *shape_of(onnx_call *c) {
    const ty_dims *shape = &c->in[0]->shape;
    int64_t start = clamped_axis(onnx_int(c, "start", 0), shape->rank);
    int64_t end = clamped_axis(onnx_int(c, "end", shape->rank), shape->rank);
    return set_sizes(c, shape->at + start, TY_DIMS(end > start ? end - start : 0));
}

static ty_tensor *size_of(onnx_call *c) {
    int64_t count = 1;
    for (int axis = 0; axis < c->in[0]->shape.rank; axis++) count = ty_sym_mul(count, c->in[0]->shape.at[axis]);
    return set_sizes(c, &count, TY_SCALAR);
}

static ty_tensor *eye_like(onnx_call *c) {
    if (c->in[0]->shape.rank != 2) return onnx_fail(c, TY_ERROR_SHAPE, "its input must have rank 2");
    int64_t diagonal = onnx_int(c, "k", 0);
    return ty_tril(ty_triu(ty_ones(c->in[0]->shape, onnx_dtype(c, "dtype", c->in[0]->dtype)), diagonal), diagonal);
}

/* The size that one number stands for, if it is an integer: a float may be a whole one, or the cast of a size. */
static bool as_size(onnx_call *c, onnx_value *v, int64_t *size) {
    double number;
    if (onnx_is_float(v->dtype) && onnx_is_number(v, &number)) {
        *size = fabs(number) < (double)ONNX_VAST ? (int64_t)number : 0;
        return (double)*size == number;
    }
    const onnx_call *cast = v->dtype == TY_F32 || v->dtype == TY_F64 ? onnx_made_by(v, "Cast") : NULL;
    if (cast) v = cast->in[0];
    onnx_list list = onnx_is_float(v->dtype) ? (onnx_list){0} : onnx_sizes_of(c, v);
    *size = list.count ? list.at[0] : 0;
    return list.count && *size != INT64_MAX && *size != -INT64_MAX;
}

/* max(ceil((limit - start) / delta), 0) */
static int64_t range_count(onnx_call *c) {
    int64_t start, limit, delta;
    if (as_size(c, c->in[0], &start) && as_size(c, c->in[1], &limit) && as_size(c, c->in[2], &delta)) {
        int64_t count = ty_sym_sub(0, ty_sym_floor_divide(ty_sym_sub(start, limit), delta));
        return onnx_bounded(c, ty_sym_max(count, 0));
    }
    if (onnx_is_float(c->in[0]->dtype) && c->in[0]->is_fixable && c->in[1]->is_fixable && c->in[2]->is_fixable) {
        double count = ceil((onnx_real(c, 1, 0) - onnx_real(c, 0, 0)) / onnx_real(c, 2, 1));
        if (!(count < (double)ONNX_VAST))
            onnx_fail(c, TY_ERROR_SHAPE, "its range is endless, or has over 2^40 elements");
        return count > 0 && count < (double)ONNX_VAST ? (int64_t)count : 0;
    }
    ty_tensor *span = ty_cast(ty_sub(onnx_wide_input(c, 1), onnx_wide_input(c, 0)), TY_F64);
    ty_tensor *count = ty_cast(ty_relu(ty_ceil(ty_div(span, ty_cast(onnx_input(c, 2), TY_F64)))), TY_I64);
    return onnx_bounded(c, ty_sym_max(ty_sym_from_tensor(count), 0));
}

static ty_tensor *range(onnx_call *c) {
    for (size_t i = 0; i < 3; i++)
        if (onnx_small_count(c->in[i]->shape) != 1 || c->in[i]->dtype != c->in[0]->dtype)
            return onnx_fail(c, TY_ERROR_SHAPE, "its inputs must be three numbers of one type");
    int64_t count = range_count(c);
    if (onnx_failed(c)) return NULL;
    const onnx_value *start = onnx_reshape(c, c->in[0], TY_SCALAR), *delta = onnx_reshape(c, c->in[2], TY_SCALAR);
    ty_dtype dtype = c->in[0]->dtype;
    if (start && delta && count <= ONNX_MAX_KNOWN && !onnx_is_float(dtype)) {
        onnx_element *elements;
        const onnx_value *positions = onnx_value_new(c, dtype, TY_DIMS(count), &elements);
        for (int64_t i = 0; positions && i < count; i++) elements[i].integer = i;
        const onnx_value *folded = onnx_fold(c, FOLD_ADD, onnx_fold(c, FOLD_MUL, positions, delta), start);
        if (folded) return onnx_set_value(c, 0, folded);
    }
    ty_dtype wide = onnx_is_float(dtype) && dtype != TY_F64 ? TY_F32 : dtype;
    ty_tensor *y = ty_sym_arange(0, count, 1, wide);
    double number;
    if (!onnx_is_number(delta, &number) || number != 1) y = ty_mul(y, ty_cast(onnx_tensor_of(c, delta), wide));
    if (!onnx_is_number(start, &number) || number != 0) y = ty_add(y, ty_cast(onnx_tensor_of(c, start), wide));
    return ty_cast(y, dtype);
}

/* An optional value is a tensor, or an input that is left out. */
static ty_tensor *has_element(onnx_call *c) {
    onnx_element *truth;
    const onnx_value *v = onnx_value_new(c, TY_BOOL, TY_SCALAR, &truth);
    if (v) truth->integer = onnx_has(c, 0);
    return onnx_set_value(c, 0, v);
}

static ty_tensor *identity(onnx_call *c) { return onnx_set_value(c, 0, c->in[0]); }

const onnx_operator onnx_constants_operators[] = {
    {"Constant", 1, 0, 0, .build = constant},
    {"ConstantOfShape", 9, 1, 1, constant_of_shape, .folds = true},
    {"EyeLike", 9, 1, 1, .build = eye_like},
    {"Identity", 1, 1, 1, identity, .folds = true},
    {"Optional", 15, 1, 1, identity, .folds = true},
    {"OptionalGetElement", 15, 1, 1, identity, .folds = true},
    {"OptionalHasElement", 15, 0, 1, .build = has_element},
    {"Range", 11, 3, 3, range, .folds = true},
    {"Shape", 1, 1, 1, .build = shape_of},
    {"Size", 1, 1, 1, .build = size_of},
    {0},
};
