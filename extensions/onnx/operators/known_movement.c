/* Moving the elements of values. Whatever is out of the ordinary, errors included, is left to the tensor's op. */
#include "operators/known.h"

static int64_t known_count(const onnx_value *v) { return v->elements ? onnx_small_count(v->shape) : -1; }

static const onnx_value *moved(onnx_call *c, const onnx_value *v, ty_tensor *t) {
    onnx_value *result = onnx_value_of(c, t);
    if (result) result->narrow_type = v->narrow_type;
    return result;
}

static ty_dims dense_strides(ty_dims shape) {
    ty_dims strides = shape;
    int64_t stride = 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        strides.at[axis] = stride;
        stride = stride <= ONNX_MAX_KNOWN ? stride * shape.at[axis] : 0; /* beyond that, the value is empty */
    }
    return strides;
}

static const onnx_value *strided(onnx_call *c, const onnx_value *v, ty_dims shape, ty_dims strides, int64_t offset) {
    onnx_element *elements;
    onnx_value *result = onnx_value_new(c, v->dtype, shape, &elements);
    for (int64_t i = 0, count = result ? onnx_small_count(shape) : 0; i < count; i++) {
        int64_t from = offset, rest = i;
        for (int axis = shape.rank - 1; axis >= 0; rest /= shape.at[axis--])
            from += rest % shape.at[axis] * strides.at[axis];
        elements[i] = v->elements[from];
    }
    if (result) result->narrow_type = v->narrow_type;
    return result;
}

const onnx_value *onnx_reshape(onnx_call *c, const onnx_value *v, ty_dims shape) {
    if (!v) return NULL;
    ty_dims fixed = shape;
    int free_axis = shape.rank - 1;
    while (free_axis >= 0 && shape.at[free_axis] != -1) free_axis--;
    if (free_axis >= 0) fixed.at[free_axis] = 1;
    int64_t count = known_count(v), others = onnx_small_count(fixed);
    if (free_axis >= 0) fixed.at[free_axis] = others > 0 ? count / others : -1;
    if (count >= 0 && onnx_small_count(fixed) == count) return strided(c, v, fixed, dense_strides(fixed), 0);
    return moved(c, v, ty_reshape(onnx_tensor_of(c, v), shape));
}

const onnx_value *onnx_permute(onnx_call *c, const onnx_value *v, ty_dims order) {
    if (!v) return NULL;
    ty_dims shape = v->shape, strides = v->shape, dense = v->elements ? dense_strides(v->shape) : v->shape;
    unsigned taken = 0;
    for (int i = 0; i < order.rank && order.at[i] >= 0 && order.at[i] < v->shape.rank; i++) {
        shape.at[i] = v->shape.at[order.at[i]];
        strides.at[i] = dense.at[order.at[i]];
        taken |= 1U << order.at[i];
    }
    if (v->elements && order.rank == shape.rank && taken == (1U << shape.rank) - 1)
        return strided(c, v, shape, strides, 0);
    return moved(c, v, ty_permute(onnx_tensor_of(c, v), order));
}

const onnx_value *onnx_expand(onnx_call *c, const onnx_value *v, ty_dims shape) {
    if (!v) return NULL;
    int added = shape.rank - v->shape.rank;
    bool folds = v->elements && added >= 0 && onnx_small_count(shape) >= 0;
    ty_dims strides = {shape.rank, {0}}, dense = folds ? dense_strides(v->shape) : v->shape;
    for (int axis = 0; folds && axis < v->shape.rank; axis++) {
        folds = v->shape.at[axis] == 1 || v->shape.at[axis] == shape.at[added + axis];
        strides.at[added + axis] = v->shape.at[axis] == 1 ? 0 : dense.at[axis];
    }
    return folds ? strided(c, v, shape, strides, 0) : moved(c, v, ty_expand(onnx_tensor_of(c, v), shape));
}

static int64_t clamped_position(int64_t position, int64_t extent, int64_t step) {
    if (position < 0) position += extent;
    int64_t low = step < 0 ? -1 : 0, high = extent + low;
    return position < low ? low : position > high ? high : position;
}

/* Whether low <= high in all the calls that the trace is to serve. */
static bool holds(int64_t low, int64_t high) {
    return onnx_is_decidable(low) && onnx_is_decidable(high) && ty_sym_le(low, high) == 1;
}

const onnx_value *onnx_slice(onnx_call *c, const onnx_value *v, int axis, int64_t start, int64_t stop, int64_t step) {
    if (!v) return NULL;
    if (c->must_fold && onnx_is_decidable(start) && onnx_is_decidable(stop))
        start = ty_sym_value(start), stop = ty_sym_value(stop);
    bool is_dynamic = ty_sym_is_dynamic(start) || ty_sym_is_dynamic(stop);
    int64_t extent = v->shape.at[axis];
    /* table[:n] then has the extent n, like what it is to meet, rather than min(n, extent). */
    if (ty_sym_is_dynamic(stop) && step == 1 && start != INT64_MAX && start != -INT64_MAX && holds(0, start) &&
        holds(start, stop) && holds(stop, extent))
        return moved(c, v, ty_narrow(onnx_tensor_of(c, v), axis, start, ty_sym_sub(stop, start)));
    if (!v->elements || is_dynamic || step == 0)
        return moved(c, v, ty_slice(onnx_tensor_of(c, v), axis, start, stop, step));

    if (step > ONNX_MAX_KNOWN || step < -ONNX_MAX_KNOWN) step = step > 0 ? ONNX_MAX_KNOWN : -ONNX_MAX_KNOWN;
    start = clamped_position(start, extent, step);
    stop = stop == TY_END && step < 0 ? -1 : clamped_position(stop, extent, step);
    ty_dims shape = v->shape, strides = dense_strides(v->shape);
    int64_t offset = start * strides.at[axis], count = (stop - start + step + (step < 0 ? 1 : -1)) / step;
    shape.at[axis] = count > 0 ? count : 0;
    strides.at[axis] *= step;
    return strided(c, v, shape, strides, offset);
}

static int64_t count_from(ty_dims shape, int axis) {
    return onnx_small_count(ty_dims_from(shape.at + axis, (size_t)(shape.rank - axis)));
}

static const onnx_value *fold_cat(onnx_call *c, onnx_value *const *parts, size_t count, int axis) {
    ty_dims shape = parts[0]->shape;
    shape.at[axis] = 0;
    for (size_t i = 0; i < count; i++) {
        if (!parts[i]->elements || parts[i]->dtype != parts[0]->dtype || parts[i]->shape.rank != shape.rank)
            return NULL;
        for (int other = 0; other < shape.rank; other++)
            if (other != axis && parts[i]->shape.at[other] != shape.at[other]) return NULL;
        shape.at[axis] += parts[i]->shape.at[axis];
    }
    int64_t total = onnx_small_count(shape);
    onnx_element *elements;
    const onnx_value *result = total < 0 ? NULL : onnx_value_new(c, parts[0]->dtype, shape, &elements);
    for (int64_t row = 0, filled = 0; result && filled < total; row++)
        for (size_t i = 0; i < count; i++)
            for (int64_t k = 0, run = count_from(parts[i]->shape, axis); k < run; k++)
                elements[filled++] = parts[i]->elements[row * run + k];
    return result;
}

const onnx_value *onnx_cat(onnx_call *c, onnx_value *const *parts, size_t count, int axis) {
    const onnx_value *folded = fold_cat(c, parts, count, axis);
    ty_tensor **tensors = folded ? NULL : (ty_tensor **)onnx_scratch(c, count, sizeof *tensors);
    if (!tensors) return folded;
    for (size_t i = 0; i < count; i++) tensors[i] = onnx_tensor_of(c, parts[i]);
    return moved(c, parts[0], ty_cat(tensors, count, axis));
}

const onnx_value *onnx_fold_take(onnx_call *c, const onnx_value *v, const onnx_value *indices, int axis) {
    if (!v->elements || !indices->elements || onnx_is_float(indices->dtype)) return NULL;
    if (v->shape.rank - 1 + indices->shape.rank > TY_MAX_RANK) return NULL;
    ty_dims shape = ty_dims_from(v->shape.at, (size_t)axis);
    for (int i = 0; i < indices->shape.rank; i++) shape.at[shape.rank++] = indices->shape.at[i];
    for (int i = axis + 1; i < v->shape.rank; i++) shape.at[shape.rank++] = v->shape.at[i];
    int64_t total = onnx_small_count(shape), taken = known_count(indices), extent = v->shape.at[axis];
    int64_t run = count_from(v->shape, axis + 1);
    onnx_element *elements;
    const onnx_value *result = total < 0 ? NULL : onnx_value_new(c, v->dtype, shape, &elements);
    for (int64_t i = 0; result && i < total; i++) {
        int64_t index = indices->elements[i / run % taken].integer; /* a dynamic one is out of range too */
        if (index < -extent || index >= extent) return NULL;
        elements[i] = v->elements[(i / run / taken * extent + (index < 0 ? index + extent : index)) * run + i % run];
    }
    return result;
}
