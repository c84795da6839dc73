#include "operators/operands.h"

#include <inttypes.h>

#define MOST_COUNT (INT64_C(1) << 30)

bool onnx_rank_within(onnx_call *c, size_t i, int low, int high) {
    int rank = onnx_has(c, i) ? c->in[i]->shape.rank : low;
    if (rank >= low && rank <= high) return true;
    if (low == high)
        onnx_fail(c, TY_ERROR_SHAPE, "input %zu has rank %d, but must have rank %d", i, rank, low);
    else
        onnx_fail(c, TY_ERROR_SHAPE, "input %zu has rank %d, but must have one from %d to %d", i, rank, low, high);
    return false;
}

int64_t onnx_count(onnx_call *c, const char *name, int64_t otherwise, int64_t least) {
    int64_t count = otherwise < least ? onnx_required_int(c, name) : onnx_int(c, name, otherwise);
    if (count >= least && count <= MOST_COUNT) return count;
    onnx_fail(c, TY_ERROR_ARGUMENT, "%s is %" PRId64 ", but must be from %" PRId64 " to 2^30", name, count, least);
    return least;
}

void onnx_only(onnx_call *c, const char *name, int64_t only) {
    int64_t value = onnx_int(c, name, only);
    if (value != only) onnx_fail(c, TY_ERROR_FORMAT, "%s = %" PRId64 " is not supported", name, value);
}

void onnx_without_input(onnx_call *c, size_t i, const char *name) {
    if (onnx_has(c, i)) onnx_fail(c, TY_ERROR_FORMAT, "the input %s is not supported", name);
}

void onnx_without_output(onnx_call *c, size_t i, const char *name) {
    if (onnx_wants(c, i)) onnx_fail(c, TY_ERROR_FORMAT, "the output %s is not supported", name);
}

ty_tensor *onnx_scalar_input(onnx_call *c, size_t i) {
    if (!onnx_has(c, i) || onnx_small_count(c->in[i]->shape) == 0) return NULL;
    return ty_reshape(onnx_input(c, i), TY_SCALAR);
}

ty_tensor *onnx_positions(int64_t count, int after, ty_dtype dtype) {
    ty_tensor *positions = ty_sym_arange(0, count, 1, dtype);
    for (int i = 0; i < after; i++) positions = ty_unsqueeze(positions, -1);
    return positions;
}

ty_tensor *onnx_log_sum_of_shifted(ty_tensor *shifted, ty_dims axes, bool keepdim) {
    ty_tensor *is_maximum = ty_cast(ty_eq(shifted, ty_float(0)), ty_dtype_of(shifted));
    ty_tensor *others = ty_sum(ty_sub(ty_exp(shifted), is_maximum), axes, keepdim);
    return ty_log1p(ty_add(others, ty_sub(ty_sum(is_maximum, axes, keepdim), ty_float(1))));
}

ty_tensor *onnx_log_softmax(ty_tensor *x, int axis) {
    if (ty_sym_size(x, axis) == 0) return ty_log_softmax(x, axis);
    ty_tensor *wide = ty_cast(x, onnx_wide_dtype(ty_dtype_of(x)));
    ty_tensor *shifted = ty_sub(wide, ty_amax(ty_detach(wide), TY_DIMS(axis), true));
    return ty_cast(ty_sub(shifted, onnx_log_sum_of_shifted(shifted, TY_DIMS(axis), true)), ty_dtype_of(x));
}
