/* Pack and Unpack. A row's codes are the digits of groups, and the groups' bits follow each other through its words. */
#include "operators/packed.h"

#include "operators/operands.h"

ty_tensor *onnx_bit_fields(ty_tensor *bytes, int bits, int64_t run) {
    int64_t runs = ty_sym_floor_divide(ty_sym_size(bytes, -1), run);
    ty_tensor *shifts = ty_mul(onnx_positions(8 / bits, 1, TY_U8), ty_int(bits));
    ty_tensor *shifted = ty_bitwise_right_shift(ty_unflatten(bytes, -1, TY_DIMS(runs, 1, run)), shifts);
    return ty_flatten(ty_bitwise_and(shifted, ty_int((1 << bits) - 1)), -3, -1);
}

typedef struct grouping {
    int64_t radix, digits, bits; /* of a group */
} grouping;

static grouping grouping_of(onnx_call *c) {
    int64_t bits = onnx_count(c, "bits", 0, 0), values = 1;
    grouping g = {onnx_count(c, "radix", 0, 0), onnx_count(c, "group_size", 0, 0), 0};
    if (bits && bits <= 8 && !g.radix && !g.digits) return (grouping){1 << bits, 1, bits};
    bool fits = !bits && g.radix >= 2 && g.radix <= 256 && g.digits >= 1;
    for (int64_t i = 0; fits && i < g.digits; i++) fits = !__builtin_mul_overflow(values, g.radix, &values);
    if (!fits)
        onnx_fail(c, TY_ERROR_ARGUMENT, "give bits from 1 to 8, or a radix and a group_size that fit in 63 bits");
    while (fits && (values - 1) >> g.bits) g.bits++;
    return g;
}

static ty_tensor *powers(int64_t radix, int64_t count) {
    return ty_pow(ty_int(radix), onnx_positions(count, 0, TY_I64));
}

/* Each run of so many digits as one number, with zeros to fill the last. */
static ty_tensor *numbers_of(ty_tensor *digits, int64_t radix, int64_t each) {
    int64_t length = ty_sym_size(digits, -1), count = onnx_ceil_divide(length, each);
    ty_tensor *whole = ty_pad(digits, TY_DIMS(0, each - 1), TY_PAD_CONSTANT, NULL);
    whole = ty_unflatten(ty_narrow(whole, -1, 0, ty_sym_mul(count, each)), -1, TY_DIMS(count, each));
    return ty_sum(ty_mul(whole, powers(radix, each)), TY_DIMS(-1), false);
}

static ty_tensor *digits_of(ty_tensor *numbers, int64_t radix, int64_t each) {
    ty_tensor *rows = ty_unsqueeze(numbers, -1), *places = onnx_positions(each, 0, TY_I64);
    ty_tensor *digits = radix == 2 ? ty_bitwise_and(ty_bitwise_right_shift(rows, places), ty_int(1))
                                   : ty_fmod(ty_trunc_divide(rows, powers(radix, each)), ty_int(radix));
    return ty_flatten(digits, -2, -1);
}

static bool holds_words(onnx_call *c, ty_dtype dtype) {
    if (dtype != TY_U8 && dtype != TY_U32) onnx_fail(c, TY_ERROR_DTYPE, "the words must be u8 or u32");
    return !onnx_failed(c);
}

static ty_tensor *pack(onnx_call *c) {
    grouping g = grouping_of(c);
    int axis = onnx_axis(c, onnx_int(c, "axis", -1), c->in[0]->shape.rank);
    ty_dtype dtype = onnx_dtype(c, "output_type", TY_U8);
    if (!holds_words(c, dtype)) return NULL;
    ty_tensor *groups = numbers_of(ty_cast(ty_movedim(onnx_input(c, 0), axis, -1), TY_I64), g.radix, g.digits);
    ty_tensor *words = numbers_of(digits_of(groups, 2, g.bits), 2, 8 * (int64_t)ty_dtype_size(dtype));
    return ty_movedim(ty_cast(words, dtype), -1, axis);
}

static ty_tensor *unpack(onnx_call *c) {
    grouping g = grouping_of(c);
    int axis = onnx_axis(c, onnx_int(c, "axis", -1), c->in[0]->shape.rank);
    onnx_list count = onnx_extents(c, 1);
    if (count.count != 1) return onnx_fail(c, TY_ERROR_ARGUMENT, "count must be one number");
    if (!holds_words(c, c->in[0]->dtype)) return NULL;
    ty_tensor *words = ty_movedim(onnx_input(c, 0), axis, -1), *codes;
    if (g.digits == 1 && 8 % g.bits == 0) {
        codes = onnx_bit_fields(ty_bitcast(ty_contiguous(words), TY_U8), (int)g.bits, 1);
    } else {
        ty_tensor *bits = digits_of(ty_cast(words, TY_I64), 2, 8 * (int64_t)ty_dtype_size(c->in[0]->dtype));
        codes = ty_cast(digits_of(numbers_of(bits, 2, g.bits), g.radix, g.digits), TY_U8);
    }
    return ty_movedim(ty_narrow(codes, -1, 0, count.at[0]), -1, axis);
}

const onnx_operator onnx_packed_operators[] = {
    {"Pack", 29, 1, 1, .build = pack},
    {"Unpack", 29, 2, 2, .build = unpack},
    {0},
};
