/* Operators that need the position of each tap of each window: those that put windows back, or move their taps. */
#include "operators/operands.h"
#include "operators/windows.h"

static int64_t padded_extent(const onnx_window *w, int axis, int64_t extent) {
    return ty_sym_add(extent, ty_sym_add(w->before.at[axis], w->after.at[axis]));
}

static int64_t window_count(const onnx_window *w, int axis, int64_t extent) {
    int64_t span = ty_sym_add(ty_sym_mul(ty_sym_sub(w->kernel.at[axis], 1), w->dilations.at[axis]), 1);
    return ty_sym_add(ty_sym_floor_divide(ty_sym_sub(padded_extent(w, axis, extent), span), w->strides.at[axis]), 1);
}

/* Along one axis of the padded image, in a shape that broadcasts to (taps..., windows...). */
static ty_tensor *tap_positions(const onnx_window *w, int axis, int64_t extent) {
    int after = w->kernel.rank - 1 - axis;
    ty_tensor *taps = onnx_positions(w->kernel.at[axis], after + w->kernel.rank, TY_I64);
    ty_tensor *windows = onnx_positions(window_count(w, axis, extent), after, TY_I64);
    return ty_add(ty_mul(taps, ty_int(w->dilations.at[axis])), ty_mul(windows, ty_int(w->strides.at[axis])));
}

static ty_tensor *col2im(onnx_call *c) {
    ty_dims image = onnx_dims(c, onnx_extents(c, 1)), kernel = onnx_dims(c, onnx_numbers(c, 2));
    if (!onnx_rank_within(c, 0, 3, 3) || onnx_failed(c)) return NULL;
    if (image.rank != kernel.rank || image.rank < 1 || image.rank > 3)
        return onnx_fail(c, TY_ERROR_SHAPE, "image_shape and block_shape must have one length, from 1 to 3");
    ty_dims shape = {2 + image.rank, {c->in[0]->shape.at[0]}};
    int64_t taps = 1, area = 1;
    for (int i = 0; i < image.rank; i++) {
        shape.at[2 + i] = image.at[i];
        taps = ty_sym_mul(taps, kernel.at[i]);
    }
    shape.at[1] = onnx_checked(c, ty_sym_floor_divide(c->in[0]->shape.at[1], taps));
    onnx_window w;
    if (onnx_failed(c) || !onnx_read_window(c, shape, kernel, &w)) return NULL;
    ty_tensor *index = ty_int(0);
    for (int i = 0; i < image.rank; i++) {
        shape.at[2 + i] = padded_extent(&w, i, image.at[i]);
        area = ty_sym_mul(area, shape.at[2 + i]);
        index = ty_add(ty_mul(index, ty_sym_to_tensor(shape.at[2 + i])), tap_positions(&w, i, image.at[i]));
    }
    ty_tensor *columns = ty_flatten(ty_unflatten(onnx_input(c, 0), 1, TY_DIMS(shape.at[1], taps)), 2, 3);
    ty_tensor *zeros = ty_zeros(TY_DIMS(shape.at[0], shape.at[1], area), c->in[0]->dtype);
    ty_tensor *y = ty_reshape(ty_index_add(zeros, 2, ty_flatten(index, 0, -1), columns), shape);
    for (int i = 0; i < image.rank; i++) y = ty_narrow(y, 2 + i, w.before.at[i], image.at[i]);
    return y;
}

/* The positions count through the whole result. */
static ty_tensor *max_unpool(onnx_call *c) {
    ty_dims shape = c->in[0]->shape, kernel = onnx_ints(c, "kernel_shape", TY_SCALAR);
    onnx_list strides = onnx_int_list(c, "strides"), pads = onnx_int_list(c, "pads");
    size_t rank = (size_t)kernel.rank;
    if (shape.rank != kernel.rank + 2 || (strides.count && strides.count != rank) ||
        (pads.count && pads.count != 2 * rank))
        return onnx_fail(c, TY_ERROR_SHAPE, "its kernel_shape, strides and pads must fit an input of rank %d",
                         shape.rank);
    for (size_t i = 0; i < rank; i++) {
        int64_t last_start = ty_sym_mul(ty_sym_sub(shape.at[2 + i], 1), strides.count ? strides.at[i] : 1);
        int64_t padding = pads.count ? ty_sym_add(pads.at[i], pads.at[rank + i]) : 0;
        shape.at[2 + i] = ty_sym_sub(ty_sym_add(last_start, kernel.at[i]), padding);
    }
    if (onnx_has(c, 2)) shape = onnx_dims(c, onnx_extents(c, 2));
    ty_tensor *zeros = ty_flatten(ty_zeros(shape, c->in[0]->dtype), 0, -1);
    ty_tensor *index = ty_flatten(onnx_input(c, 1), 0, -1);
    return ty_reshape(ty_index_copy(zeros, 0, index, ty_flatten(onnx_input(c, 0), 0, -1)), shape);
}

/* The grid, (batch * groups, taps * windows, 1..., axes), for offsets (batch * groups, taps, axes, windows). */
static ty_tensor *deformed_grid(const onnx_window *w, const ty_dims *input, ty_tensor *offsets) {
    int rank = w->kernel.rank;
    ty_tensor *starts[3], *expanded[3], *coordinates[3];
    for (int i = 0; i < rank; i++)
        starts[i] = ty_sub(tap_positions(w, i, input->at[2 + i]), ty_sym_to_tensor(w->before.at[i]));
    (void)!ty_broadcast_tensors(starts, (size_t)rank, expanded);
    for (int i = 0; i < rank; i++) {
        ty_tensor *places = ty_add(ty_flatten(ty_select(offsets, 2, i), 1, 2), ty_flatten(expanded[i], 0, -1));
        ty_tensor *extent = ty_sym_to_tensor(input->at[2 + i]);
        coordinates[rank - 1 - i] = ty_div(ty_sub(ty_add(ty_mul(places, ty_int(2)), ty_int(1)), extent), extent);
    }
    ty_tensor *grid = ty_stack(coordinates, (size_t)rank, -1);
    for (int i = 1; i < rank; i++) grid = ty_unsqueeze(grid, 2);
    return grid;
}

/* im2col by sampling, and then a product for each group. */
static ty_tensor *deform_conv(onnx_call *c) {
    enum { X, WEIGHT, OFFSET, BIAS, MASK };
    ty_dims input = c->in[X]->shape, weight = c->in[WEIGHT]->shape;
    int64_t groups = onnx_count(c, "group", 1, 1), offset_groups = onnx_count(c, "offset_group", 1, 1);
    int rank = input.rank - 2;
    onnx_window w;
    if (!onnx_rank_within(c, X, 3, 5) || !onnx_rank_within(c, WEIGHT, input.rank, input.rank) ||
        !onnx_read_window(c, input, onnx_ints(c, "kernel_shape", ty_dims_from(weight.at + 2, (size_t)rank)), &w))
        return NULL;
    ty_dims result = {input.rank, {input.at[0], weight.at[0]}};
    int64_t taps = 1, windows = 1, images = ty_sym_mul(input.at[0], offset_groups);
    for (int i = 0; i < rank; i++) {
        result.at[2 + i] = window_count(&w, i, input.at[2 + i]);
        taps = ty_sym_mul(taps, w.kernel.at[i]);
        windows = ty_sym_mul(windows, result.at[2 + i]);
    }
    ty_tensor *x = ty_flatten(ty_unflatten(onnx_wide_input(c, X), 1, TY_DIMS(offset_groups, -1)), 0, 1);
    ty_tensor *offsets = ty_reshape(onnx_wide_input(c, OFFSET), TY_DIMS(images, taps, rank, windows));
    ty_tensor *columns = ty_flatten(ty_grid_sample(x, deformed_grid(&w, &input, offsets), NULL), 2, -1);
    if (onnx_has(c, MASK))
        columns = ty_mul(columns, ty_reshape(onnx_wide_input(c, MASK), TY_DIMS(images, 1, ty_sym_mul(taps, windows))));
    columns = ty_reshape(columns, TY_DIMS(input.at[0], groups, ty_sym_mul(weight.at[1], taps), windows));
    ty_tensor *filters = ty_unflatten(ty_flatten(onnx_wide_input(c, WEIGHT), 1, -1), 0, TY_DIMS(groups, -1));
    ty_tensor *y = ty_flatten(ty_matmul(filters, columns), 1, 2);
    if (onnx_has(c, BIAS)) y = ty_add(y, ty_unsqueeze(onnx_wide_input(c, BIAS), -1));
    return ty_cast(ty_reshape(y, result), c->in[X]->dtype);
}

const onnx_operator onnx_patches_operators[] = {
    {"Col2Im", 18, 3, 3, .build = col2im},
    {"DeformConv", 19, 3, 5, .build = deform_conv},
    {"MaxUnpool", 9, 2, 3, .build = max_unpool},
    {0},
};
