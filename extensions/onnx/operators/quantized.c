/* ONNX's own quantised operators. */
#include "operators/quantized.h"

#include "operators/operands.h"
#include "operators/windows.h"

#define NO_INPUT SIZE_MAX

static ty_tensor *parameter(onnx_call *c, size_t i) {
    ty_tensor *t = onnx_input(c, i);
    return t && ty_sym_eq(ty_sym_numel(t), 1) == 1 ? ty_reshape(t, TY_SCALAR) : t;
}

onnx_quantized onnx_quantized_input(onnx_call *c, size_t codes, size_t scale, size_t zero) {
    return (onnx_quantized){onnx_input(c, codes), parameter(c, scale), parameter(c, zero)};
}

ty_tensor *onnx_dequantize(onnx_quantized q) {
    ty_tensor *steps = ty_cast(q.codes, TY_F32);
    return ty_mul(q.zero ? ty_sub(steps, ty_cast(q.zero, TY_F32)) : steps, ty_cast(q.scale, TY_F32));
}

/* The cast saturates. */
ty_tensor *onnx_encode(ty_tensor *steps, ty_tensor *zero, ty_dtype dtype) {
    return ty_cast(onnx_plus(ty_cast(ty_round(steps), TY_F32), zero ? ty_cast(zero, TY_F32) : NULL), dtype);
}

onnx_quantized onnx_quantize_dynamically(ty_tensor *x) {
    ty_tensor *range[2];
    x = ty_cast(x, TY_F32);
    (void)!ty_aminmax(x, TY_ALL, false, range);
    ty_tensor *low = ty_minimum(range[0], ty_float(0)), *width = ty_sub(ty_maximum(range[1], ty_float(0)), low);
    ty_tensor *scale = ty_where(ty_eq(width, ty_int(0)), ty_float(1), ty_div(width, ty_int(UINT8_MAX)));
    ty_tensor *zero = onnx_encode(ty_neg(ty_div(low, scale)), NULL, TY_U8);
    return (onnx_quantized){onnx_encode(ty_div(x, scale), zero, TY_U8), scale, zero};
}

/* A vector, so that it broadcasts along an axis that has so many after it. */
static ty_tensor *before_axes(ty_tensor *x, int after) {
    if (!x || ty_rank(x) != 1) return x;
    for (int i = 0; i < after; i++) x = ty_unsqueeze(x, -1);
    return x;
}

static ty_tensor *joint_scale(ty_tensor *a, ty_tensor *b) {
    return a && b ? ty_mul(ty_cast(a, TY_F32), ty_cast(b, TY_F32)) : NULL;
}

onnx_quantized onnx_quantized_product(onnx_quantized a, onnx_quantized b) {
    ty_tensor *sums = ty_matmul_integer(a.codes, b.codes, before_axes(a.zero, 1), b.zero);
    return (onnx_quantized){sums, joint_scale(before_axes(a.scale, 1), b.scale), NULL};
}

ty_tensor *onnx_real_product(onnx_quantized a, onnx_quantized b) {
    return onnx_dequantize(onnx_quantized_product(a, b));
}

ty_tensor *onnx_requantize(onnx_call *c, onnx_quantized q, size_t scale, size_t zero) {
    q.scale = ty_div(q.scale, ty_cast(parameter(c, scale), TY_F32));
    return onnx_encode(onnx_dequantize(q), parameter(c, zero), c->in[onnx_has(c, zero) ? zero : 0]->dtype);
}

ty_tensor *onnx_from_blocks(ty_tensor *per_block, ty_tensor *x, int axis, int64_t block_size) {
    return ty_narrow(ty_repeat_interleave(per_block, block_size, axis), axis, 0, ty_sym_size(x, axis));
}

/* Inputs 0 to 2, for one scale in all, one for each position on an axis, or one for each block along it. */
static onnx_quantized by_granularity(onnx_call *c) {
    onnx_quantized q = onnx_quantized_input(c, 0, 1, 2);
    int64_t listed = onnx_int(c, "axis", 1), block_size = onnx_count(c, "block_size", 0, 0);
    int rank = c->in[0]->shape.rank;
    ty_tensor **parameters[] = {&q.scale, &q.zero};
    for (size_t i = 0; i < COUNT_OF(parameters); i++) {
        ty_tensor **p = parameters[i];
        if (!*p || ty_rank(*p) == 0) continue;
        int axis = onnx_axis(c, rank == 1 ? 0 : listed, rank), wanted_rank = block_size ? rank : 1;
        onnx_rank_within(c, 1 + i, wanted_rank, wanted_rank);
        *p = block_size ? onnx_from_blocks(*p, q.codes, axis, block_size) : before_axes(*p, rank - 1 - axis);
        *p = ty_expand_as(*p, q.codes);
    }
    return q;
}

typedef struct narrow_range {
    int type, low, high;
} narrow_range;

static const narrow_range *narrow_range_of(int64_t type) {
    static const narrow_range all[] = {{ONNX_UINT4, 0, 15}, {ONNX_INT4, -8, 7}, {ONNX_UINT2, 0, 3}, {ONNX_INT2, -2, 1}};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].type == type) return &all[i];
    return NULL;
}

/* An element type for which 0 also stands for the default. */
static ty_dtype dtype_or(onnx_call *c, const char *name, ty_dtype otherwise) {
    return onnx_int(c, name, 0) ? onnx_dtype(c, name, otherwise) : otherwise;
}

static ty_tensor *quantize_linear(onnx_call *c) {
    onnx_quantized q = by_granularity(c);
    onnx_int(c, "saturate", 1); /* only 8-bit floats have a choice */
    int64_t type = onnx_int(c, "output_dtype", 0);
    const narrow_range *narrow = narrow_range_of(q.zero ? c->in[2]->narrow_type : type);
    ty_dtype dtype = q.zero        ? c->in[2]->dtype
                     : !narrow     ? dtype_or(c, "output_dtype", TY_U8)
                     : narrow->low ? TY_I8
                                   : TY_U8;
    if (onnx_is_float(dtype)) return onnx_fail(c, TY_ERROR_DTYPE, "the codes must be integers");
    ty_dtype precision = dtype_or(c, "precision", onnx_is_float(c->in[1]->dtype) ? c->in[1]->dtype : TY_F32);
    ty_tensor *codes = onnx_encode(ty_div(ty_cast(q.codes, precision), ty_cast(q.scale, precision)), q.zero, dtype);
    if (!narrow) return codes;
    onnx_set(c, 0, ty_clamp(codes, ty_int(narrow->low), ty_int(narrow->high)));
    if (onnx_wants(c, 0) && !onnx_failed(c)) c->out[0]->narrow_type = narrow->type;
    return NULL;
}

static ty_tensor *dequantize_linear(onnx_call *c) {
    return ty_cast(onnx_dequantize(by_granularity(c)), dtype_or(c, "output_dtype", c->in[1]->dtype));
}

static ty_tensor *dynamic_quantize_linear(onnx_call *c) {
    onnx_quantized q = onnx_quantize_dynamically(onnx_input(c, 0));
    onnx_set(c, 1, q.scale);
    onnx_set(c, 2, q.zero);
    return q.codes;
}

static ty_tensor *matmul_integer(onnx_call *c) {
    return onnx_quantized_product(onnx_quantized_input(c, 0, NO_INPUT, 2), onnx_quantized_input(c, 1, NO_INPUT, 3))
        .codes;
}

static ty_tensor *qlinear_matmul(onnx_call *c) {
    onnx_quantized product = onnx_quantized_product(onnx_quantized_input(c, 0, 1, 2), onnx_quantized_input(c, 3, 4, 5));
    return onnx_requantize(c, product, 6, 7);
}

/* The input is padded with its zero point. Vectors of the weight's go with the output channels. */
static ty_tensor *convolved(onnx_call *c, onnx_quantized x, onnx_quantized weight) {
    ty_dims shape = c->in[0]->shape, filters = ty_sym_shape(weight.codes);
    onnx_window w;
    if (!onnx_rank_within(c, 0, 3, 5)) return NULL;
    if (filters.rank != shape.rank) return onnx_fail(c, TY_ERROR_SHAPE, "the weight must have the rank of the input");
    int rank = shape.rank - 2;
    if (!onnx_read_window(c, shape, onnx_ints(c, "kernel_shape", ty_dims_from(filters.at + 2, (size_t)rank)), &w))
        return NULL;
    ty_dims padding = {0};
    for (int i = rank - 1; i >= 0; i--) {
        padding.at[padding.rank++] = w.before.at[i];
        padding.at[padding.rank++] = w.after.at[i];
    }
    ty_conv_options o = ty_conv_defaults();
    o.stride = w.strides;
    o.dilation = w.dilations;
    o.groups = onnx_count(c, "group", 1, 1);
    ty_tensor *padded = ty_pad(x.codes, padding, TY_PAD_CONSTANT, x.zero);
    return ty_conv_integer(padded, weight.codes, x.zero, before_axes(weight.zero, rank + 1), &o);
}

static ty_tensor *conv_integer(onnx_call *c) {
    return convolved(c, onnx_quantized_input(c, 0, NO_INPUT, 2), onnx_quantized_input(c, 1, NO_INPUT, 3));
}

static ty_tensor *qlinear_conv(onnx_call *c) {
    onnx_quantized x = onnx_quantized_input(c, 0, 1, 2), weight = onnx_quantized_input(c, 3, 4, 5);
    ty_tensor *sums = convolved(c, x, weight);
    if (!sums) return NULL;
    int rank = c->in[0]->shape.rank - 2;
    sums = onnx_plus(sums, before_axes(onnx_input(c, 8), rank));
    return onnx_requantize(c, (onnx_quantized){sums, joint_scale(x.scale, before_axes(weight.scale, rank)), NULL}, 6,
                           7);
}

const onnx_operator onnx_quantized_operators[] = {
    {"ConvInteger", 10, 2, 4, .build = conv_integer},
    {"DequantizeLinear", 10, 2, 3, .build = dequantize_linear},
    {"DynamicQuantizeLinear", 11, 1, 1, .build = dynamic_quantize_linear},
    {"MatMulInteger", 10, 2, 4, .build = matmul_integer},
    {"QLinearConv", 10, 8, 9, .build = qlinear_conv},
    {"QLinearMatMul", 10, 8, 8, .build = qlinear_matmul},
    {"QuantizeLinear", 10, 2, 3, .build = quantize_linear},
    {"com.microsoft.DequantizeLinear", 1, 2, 3, .build = dequantize_linear},
    {"com.microsoft.QuantizeLinear", 1, 2, 3, .build = quantize_linear},
    {0},
};
