/* DequantizePacked, for the formats of GGUF that need no lattice codebook. Each takes bytes (blocks, size), and gives
 * f32 (blocks, values). */
#include "operators/operands.h"
#include "operators/packed.h"

#include <string.h>

static ty_tensor *bytes_at(ty_tensor *b, int start, int count) { return ty_narrow(b, 1, start, count); }
static ty_tensor *as(ty_tensor *bytes, ty_dtype dtype) { return ty_cast(ty_bitcast(bytes, dtype), TY_F32); }
static ty_tensor *half_at(ty_tensor *b, int start) { return as(bytes_at(b, start, 2), TY_F16); }
static ty_tensor *less(ty_tensor *codes, int offset) { return ty_sub(ty_cast(codes, TY_F32), ty_int(offset)); }

static ty_tensor *fields(ty_tensor *b, int start, int count, int bits, int run) {
    return onnx_bit_fields(bytes_at(b, start, count), bits, run);
}

static ty_tensor *joined(ty_tensor *low, int bits, ty_tensor *high) {
    return ty_bitwise_or(low, ty_bitwise_left_shift(high, ty_int(bits)));
}

static ty_tensor *each(ty_tensor *factors, int values) { return ty_repeat_interleave(factors, values, 1); }

static ty_tensor *looked_up(const int8_t table[16], ty_tensor *codes) {
    return ty_cast(ty_take(ty_from_data(table, 16, TY_DIMS(16), TY_I8), codes), TY_F32);
}

static const int8_t nonlinear_steps[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
static const int8_t doubled_float4[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static ty_tensor *nibbles(ty_tensor *b, int start) { return fields(b, start, 16, 4, 16); }
static ty_tensor *five_bits(ty_tensor *b, int start) {
    return joined(nibbles(b, start + 4), 4, fields(b, start, 4, 1, 1));
}

static ty_tensor *q1_0(ty_tensor *b) {
    return ty_mul(half_at(b, 0), less(ty_mul(fields(b, 2, 16, 1, 1), ty_int(2)), 1));
}
static ty_tensor *q2_0(ty_tensor *b) { return ty_mul(half_at(b, 0), less(fields(b, 2, 16, 2, 1), 1)); }
static ty_tensor *q4_0(ty_tensor *b) { return ty_mul(half_at(b, 0), less(nibbles(b, 2), 8)); }
static ty_tensor *q4_1(ty_tensor *b) { return ty_add(ty_mul(half_at(b, 0), nibbles(b, 4)), half_at(b, 2)); }
static ty_tensor *q5_0(ty_tensor *b) { return ty_mul(half_at(b, 0), less(five_bits(b, 2), 16)); }
static ty_tensor *q5_1(ty_tensor *b) { return ty_add(ty_mul(half_at(b, 0), five_bits(b, 4)), half_at(b, 2)); }
static ty_tensor *q8_0(ty_tensor *b) { return ty_mul(half_at(b, 0), as(bytes_at(b, 2, 32), TY_I8)); }
static ty_tensor *q8_1(ty_tensor *b) { return ty_mul(half_at(b, 0), as(bytes_at(b, 4, 32), TY_I8)); }
static ty_tensor *q8_k(ty_tensor *b) { return ty_mul(as(bytes_at(b, 0, 4), TY_F32), as(bytes_at(b, 4, 256), TY_I8)); }
static ty_tensor *iq4_nl(ty_tensor *b) { return ty_mul(half_at(b, 0), looked_up(nonlinear_steps, nibbles(b, 2))); }
static ty_tensor *tq2_0(ty_tensor *b) { return ty_mul(half_at(b, 64), less(fields(b, 0, 64, 2, 32), 1)); }

/* `factors` has the scales of the sub-blocks and then their minima, each relative to one of two halves at `start`. */
static ty_tensor *with_minima(ty_tensor *b, int start, ty_tensor *factors, int parts, ty_tensor *codes) {
    ty_tensor *scales = ty_mul(half_at(b, start), ty_narrow(factors, 1, 0, parts));
    ty_tensor *minima = ty_mul(half_at(b, start + 2), ty_narrow(factors, 1, parts, parts));
    return ty_sub(ty_mul(each(scales, 256 / parts), codes), each(minima, 256 / parts));
}

static ty_tensor *q2_k(ty_tensor *b) { return with_minima(b, 80, nibbles(b, 0), 16, fields(b, 16, 64, 2, 32)); }

static ty_tensor *q3_k(ty_tensor *b) {
    ty_tensor *scales = less(joined(fields(b, 96, 8, 4, 8), 4, fields(b, 104, 4, 2, 4)), 32);
    ty_tensor *codes = less(joined(fields(b, 32, 64, 2, 32), 2, fields(b, 0, 32, 1, 32)), 4);
    return ty_mul(each(ty_mul(half_at(b, 108), scales), 16), codes);
}

/* Of eight scales and eight minima, the first four are the low six bits of a byte. The others are a nibble of the last
 * four bytes, under the two bits that are left of those. */
static ty_tensor *six_bit_factors(ty_tensor *b) {
    ty_tensor *first = ty_unflatten(bytes_at(b, 4, 8), 1, TY_DIMS(2, 4));
    ty_tensor *low = ty_unflatten(fields(b, 12, 4, 4, 4), 1, TY_DIMS(2, 4));
    ty_tensor *halves[] = {ty_bitwise_and(first, ty_int(63)), joined(low, 4, ty_bitwise_right_shift(first, ty_int(6)))};
    return ty_flatten(ty_cat(halves, 2, 2), 1, 2);
}

static ty_tensor *q4_k(ty_tensor *b) { return with_minima(b, 0, six_bit_factors(b), 8, fields(b, 16, 128, 4, 32)); }

static ty_tensor *q5_k(ty_tensor *b) {
    return with_minima(b, 0, six_bit_factors(b), 8, joined(fields(b, 48, 128, 4, 32), 4, fields(b, 16, 32, 1, 32)));
}

static ty_tensor *q6_k(ty_tensor *b) {
    ty_tensor *codes = less(joined(fields(b, 0, 128, 4, 64), 4, fields(b, 128, 64, 2, 32)), 32);
    return ty_mul(each(ty_mul(half_at(b, 208), as(bytes_at(b, 192, 16), TY_I8)), 16), codes);
}

static ty_tensor *iq4_xs(ty_tensor *b) {
    ty_tensor *scales = less(joined(fields(b, 4, 4, 4, 1), 4, fields(b, 2, 2, 2, 1)), 32);
    return ty_mul(each(ty_mul(half_at(b, 0), scales), 32), looked_up(nonlinear_steps, fields(b, 8, 128, 4, 16)));
}

/* 2^exponent, exactly, from the bits of an f64. */
static ty_tensor *power_of_two(ty_tensor *exponent, int bias) {
    ty_tensor *biased = ty_add(ty_cast(exponent, TY_I64), ty_int(1023 - bias));
    return as(ty_bitwise_left_shift(biased, ty_int(52)), TY_F64);
}

static ty_tensor *mxfp4(ty_tensor *b) {
    return ty_mul(power_of_two(bytes_at(b, 0, 1), 128), looked_up(doubled_float4, nibbles(b, 1)));
}

/* A scale has four bits of exponent and three of fraction, and its NaN counts as 0. */
static ty_tensor *nvfp4(ty_tensor *b) {
    ty_tensor *bits = bytes_at(b, 0, 4), *fraction = ty_bitwise_and(bits, ty_int(7));
    ty_tensor *exponent = ty_bitwise_and(ty_bitwise_right_shift(bits, ty_int(3)), ty_int(15));
    ty_tensor *significand = joined(fraction, 3, ty_minimum(exponent, ty_int(1)));
    ty_tensor *scales = ty_mul(power_of_two(ty_maximum(exponent, ty_int(1)), 11), significand);
    scales = ty_where(ty_eq(bits, ty_int(127)), ty_float(0), scales);
    return ty_mul(each(scales, 16), looked_up(doubled_float4, fields(b, 4, 32, 4, 8)));
}

/* A byte is a fraction in base 3: multiplying it by 3 pushes out its next digit. */
static ty_tensor *ternary_digits(ty_tensor *b, int start, int count, int digits) {
    ty_tensor *powers = ty_pow(ty_int(3), onnx_positions(digits, 1, TY_U8));
    ty_tensor *rest = ty_cast(ty_mul(ty_unsqueeze(bytes_at(b, start, count), 1), powers), TY_I32);
    return ty_flatten(ty_bitwise_right_shift(ty_mul(rest, ty_int(3)), ty_int(8)), 1, 2);
}

static ty_tensor *tq1_0(ty_tensor *b) {
    ty_tensor *runs[] = {ternary_digits(b, 0, 32, 5), ternary_digits(b, 32, 16, 5), ternary_digits(b, 48, 4, 4)};
    return ty_mul(half_at(b, 52), less(ty_cat(runs, 3, 1), 1));
}

static const struct {
    const char *name;
    int bytes;
    ty_tensor *(*decode)(ty_tensor *blocks);
} formats[] = {
    {"gguf:q1_0", 18, q1_0},   {"gguf:q2_0", 18, q2_0},   {"gguf:q4_0", 18, q4_0},     {"gguf:q4_1", 20, q4_1},
    {"gguf:q5_0", 22, q5_0},   {"gguf:q5_1", 24, q5_1},   {"gguf:q8_0", 34, q8_0},     {"gguf:q8_1", 36, q8_1},
    {"gguf:q2_k", 84, q2_k},   {"gguf:q3_k", 110, q3_k},  {"gguf:q4_k", 144, q4_k},    {"gguf:q5_k", 176, q5_k},
    {"gguf:q6_k", 210, q6_k},  {"gguf:q8_k", 292, q8_k},  {"gguf:iq4_nl", 18, iq4_nl}, {"gguf:iq4_xs", 136, iq4_xs},
    {"gguf:tq1_0", 54, tq1_0}, {"gguf:tq2_0", 66, tq2_0}, {"gguf:mxfp4", 17, mxfp4},   {"gguf:nvfp4", 36, nvfp4},
};

static ty_tensor *dequantize_packed(onnx_call *c) {
    const char *name = onnx_string(c, "format", "");
    if (!onnx_required(c, "shape", ONNX_INTS) || !onnx_rank_within(c, 0, 1, 1)) return NULL;
    if (c->in[0]->dtype != TY_U8) return onnx_fail(c, TY_ERROR_DTYPE, "the input must be u8");
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcmp(name, formats[i].name) != 0) continue;
        ty_tensor *values = formats[i].decode(ty_unflatten(onnx_input(c, 0), 0, TY_DIMS(-1, formats[i].bytes)));
        return ty_cast(ty_reshape(values, onnx_ints(c, "shape", TY_SCALAR)), onnx_dtype(c, "output_dtype", TY_F32));
    }
    return onnx_fail(c, TY_ERROR_FORMAT, "the format %s is not supported", onnx_quote(name).text);
}

const onnx_operator onnx_gguf_blocks_operators[] = {{"DequantizePacked", 29, 1, 1, .build = dequantize_packed}, {0}};
