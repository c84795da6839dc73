/* Products of matrices. */
#include "operators/fusion.h"

static ty_tensor *matmul(onnx_call *c) {
    ty_tensor *fused = onnx_fuse_attention(c);
    return fused ? fused : ty_matmul(onnx_input(c, 0), onnx_input(c, 1));
}

static ty_tensor *factor(onnx_call *c, const char *name) {
    double value = onnx_float(c, name, 1);
    if (value == 1) return NULL;
    return !onnx_is_float(c->in[0]->dtype) && value == trunc(value) && fabs(value) < 0x1p62 ? ty_int((int64_t)value)
                                                                                            : ty_float(value);
}

/* From opset 29 on, A may have any rank. */
static ty_tensor *gemm(onnx_call *c) {
    int rank = c->in[0]->shape.rank;
    if (c->in[1]->shape.rank != 2) return onnx_fail(c, TY_ERROR_SHAPE, "its second factor must have rank 2");
    ty_tensor *a = onnx_input(c, 0), *b = onnx_input(c, 1), *alpha = factor(c, "alpha"), *beta = factor(c, "beta");
    if (onnx_int(c, "transA", 0) && rank > 1) a = ty_transpose(a, -1, -2);
    if (onnx_int(c, "transB", 0)) b = ty_transpose(b, 0, 1);
    bool adds = onnx_has(c, 2) && onnx_float(c, "beta", 1) != 0;
    if (adds && rank == 2) return ty_addmm(onnx_input(c, 2), a, b, beta, alpha);
    ty_tensor *y = alpha ? ty_mul(ty_matmul(a, b), alpha) : ty_matmul(a, b);
    if (adds) y = ty_add(y, ty_expand_as(beta ? ty_mul(onnx_input(c, 2), beta) : onnx_input(c, 2), y));
    return ty_cast(y, c->in[0]->dtype);
}

static ty_tensor *einsum(onnx_call *c) {
    const onnx_attribute *equation = onnx_required(c, "equation", ONNX_STRING);
    ty_tensor **operands = (ty_tensor **)onnx_scratch(c, c->input_count, sizeof *operands);
    if (!operands) return NULL;
    for (size_t i = 0; i < c->input_count; i++) operands[i] = onnx_input(c, i);
    return ty_cast(ty_einsum(equation->strings[0], operands, c->input_count), c->in[0]->dtype);
}

/* Row m times each of the matrices that it selects: (M, 1, 1, K) @ (M, S, K, N). */
static ty_tensor *grouped_matmul(onnx_call *c) {
    ty_index_item groups = ty_by(onnx_input(c, 2));
    ty_tensor *weights = onnx_int(c, "transB", 0) ? ty_transpose(onnx_input(c, 1), 1, 2) : onnx_input(c, 1);
    ty_tensor *rows = ty_unsqueeze(ty_unsqueeze(onnx_input(c, 0), 1), 1);
    ty_tensor *y = ty_select(ty_matmul(rows, ty_index(weights, &groups, 1)), 2, 0);
    return onnx_has(c, 3) ? ty_add(y, ty_index(onnx_input(c, 3), &groups, 1)) : y;
}

const onnx_operator onnx_products_operators[] = {
    {"Einsum", 12, 1, ONNX_MANY, .build = einsum},
    {"Gemm", 6, 2, 3, .build = gemm},
    {"GroupedMatMul", 29, 3, 4, .build = grouped_matmul},
    {"MatMul", 1, 2, 2, .build = matmul},
    {0},
};
