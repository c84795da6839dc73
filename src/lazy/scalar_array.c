/* The arithmetic of lazy/scalar.h, on arrays. To keep it to one definition an op, integers and bools are widened to 64
 * bits, a block at a time, and narrowed again; casts go the same way, with floats widened to f64. */
#include "lazy/scalar.h"

#include <math.h>
#include <string.h>

#define BLOCK 128

/* Elements in the caller's memory, which may be unaligned and of any declared type. */
#define LOOSE __attribute__((aligned(1), may_alias))
typedef int8_t LOOSE i8;
typedef int16_t LOOSE i16;
typedef int32_t LOOSE i32;
typedef int64_t LOOSE i64;
typedef uint8_t LOOSE u8;
typedef uint16_t LOOSE u16;
typedef uint32_t LOOSE u32;
typedef uint64_t LOOSE u64;
typedef float LOOSE f32;
typedef double LOOSE f64;

/* Stores `expression` of i, as a `type`, at each i of `result` below `count`. */
#define EACH(type, expression)                                                                                         \
    for (size_t i = 0; i < count; i++) ((type *)result)[i] = (type)(expression)
#define AT(type, array) (((const type *)(array))[i])

typedef union float_bits {
    float value;
    uint32_t bits;
} float_bits;

#define F32_INFINITY 0x7f800000U
/* What takes an exponent from f16's bias, 15, to f32's, 127. */
#define F16_REBIAS ((127U - 15U) << 23)

static float float_from_bf16(uint16_t x) { return (float_bits){.bits = (uint32_t)x << 16}.value; }

static float float_from_f16(uint16_t x) {
    uint32_t magnitude = x & 0x7fffU;
    float_bits f = {.bits = (magnitude << 13) + F16_REBIAS};
    if (magnitude >= 0x7c00) f.bits |= F32_INFINITY;
    if (magnitude < 0x0400) f.value = (float)magnitude * 0x1p-24F;
    f.bits |= (x & 0x8000U) << 16;
    return f.value;
}

/* Drops the low bits, rounding to nearest and ties to even. */
static uint32_t round_off(uint32_t x, int bits) { return (x + (1U << (bits - 1)) - 1 + (x >> bits & 1)) >> bits; }

static uint16_t bf16_from_float(float value) {
    uint32_t x = (float_bits){.value = value}.bits;
    return (uint16_t)(isnan(value) ? x >> 16 | 0x40 : round_off(x, 16));
}

static uint16_t f16_from_float(float value) {
    uint32_t sign = signbit(value) ? 0x8000 : 0;
    float_bits f = {.value = fabsf(value)};
    if (isnan(value)) return (uint16_t)(sign | 0x7e00 | (f.bits >> 13 & 0x3ff));
    if (f.value >= 65520) return (uint16_t)(sign | 0x7c00);
    if (f.value < 0x1p-14F) return (uint16_t)(sign | (uint32_t)nearbyintf(f.value * 0x1p24F));
    return (uint16_t)(sign | round_off(f.bits - F16_REBIAS, 13));
}

/* Extends by the sign or by zeros. Gives the wide elements: `result`, or x if they are wide already. */
static const u64 *widen_integers(const void *x, ty_dtype from, uint64_t *result, size_t count) {
    switch (from) {
    case TY_BOOL: EACH(u64, AT(u8, x) != 0); break;
    case TY_I8: EACH(i64, AT(i8, x)); break;
    case TY_I16: EACH(i64, AT(i16, x)); break;
    case TY_I32: EACH(i64, AT(i32, x)); break;
    case TY_U8: EACH(u64, AT(u8, x)); break;
    case TY_U16: EACH(u64, AT(u16, x)); break;
    case TY_U32: EACH(u64, AT(u32, x)); break;
    default: return x;
    }
    return result;
}

static const f64 *widen_floats(const void *x, ty_dtype from, double *result, size_t count) {
    switch (from) {
    case TY_F16: EACH(f64, float_from_f16(AT(u16, x))); break;
    case TY_BF16: EACH(f64, float_from_bf16(AT(u16, x))); break;
    case TY_F32: EACH(f64, AT(f32, x)); break;
    default: return x;
    }
    return result;
}

static float float_from_integer(uint64_t x, bool is_signed) { return is_signed ? (float)(int64_t)x : (float)x; }

static void narrow_integers(const u64 *x, bool is_signed, ty_dtype to, void *result, size_t count) {
    switch (to) {
    case TY_BOOL: EACH(u8, x[i] != 0); break;
    case TY_I8:
    case TY_U8: EACH(u8, x[i]); break;
    case TY_I16:
    case TY_U16: EACH(u16, x[i]); break;
    case TY_I32:
    case TY_U32: EACH(u32, x[i]); break;
    case TY_I64:
    case TY_U64: EACH(u64, x[i]); break;
    case TY_F16: EACH(u16, f16_from_float(float_from_integer(x[i], is_signed))); break;
    case TY_BF16: EACH(u16, bf16_from_float(float_from_integer(x[i], is_signed))); break;
    case TY_F32: EACH(f32, float_from_integer(x[i], is_signed)); break;
    case TY_F64: EACH(f64, is_signed ? (double)AT(i64, x) : (double)x[i]); break;
    }
}

/* A `highest` that f64 cannot hold rounds up to a power of two, which is the first value out of range. */
static uint64_t saturate(double x, int64_t lowest, uint64_t highest) {
    if (isnan(x)) return 0;
    if (x <= (double)lowest) return (uint64_t)lowest;
    if (x >= (double)highest) return highest;
    return x < 0 ? (uint64_t)(int64_t)x : (uint64_t)x;
}

static void saturate_floats(const f64 *x, ty_dtype to, uint64_t *result, size_t count) {
    bool is_signed = dtype_is_signed_integer(to);
    uint64_t highest = UINT64_MAX >> (64 - 8 * dtype_size(to) + is_signed);
    int64_t lowest = is_signed ? -(int64_t)highest - 1 : 0;
    EACH(u64, saturate(x[i], lowest, highest));
}

static void narrow_floats(const f64 *x, ty_dtype to, void *result, size_t count) {
    uint64_t integers[BLOCK];
    switch (to) {
    case TY_BOOL: EACH(u8, x[i] != 0); break;
    case TY_F16: EACH(u16, f16_from_float((float)x[i])); break;
    case TY_BF16: EACH(u16, bf16_from_float((float)x[i])); break;
    case TY_F32: EACH(f32, x[i]); break;
    case TY_F64: EACH(f64, x[i]); break;
    default:
        saturate_floats(x, to, integers, count);
        narrow_integers(integers, dtype_is_signed_integer(to), to, result, count);
    }
}

static uint64_t integer_quotient(uint64_t a, uint64_t b, bool is_signed) {
    if (b == 0) return 0;
    if (!is_signed) return a / b;
    return (int64_t)b == -1 ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

static uint64_t integer_remainder(uint64_t a, uint64_t b, bool is_signed) {
    return b == 0 ? 0 : a - integer_quotient(a, b, is_signed) * b;
}

static uint64_t integer_power(uint64_t base, uint64_t exponent, bool is_signed) {
    if (is_signed && (int64_t)exponent < 0 && base != 1 && (int64_t)base != -1) return 0;
    uint64_t power = 1;
    for (; exponent != 0; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

static uint64_t integer_shift_right(uint64_t a, uint64_t bits, bool is_signed) {
    if (is_signed) return (uint64_t)((int64_t)a >> (bits < 63 ? bits : 63));
    return bits < 64 ? a >> bits : 0;
}

static bool integer_less(uint64_t a, uint64_t b, bool is_signed) { return is_signed ? (int64_t)a < (int64_t)b : a < b; }

static void apply_to_integers(op o, bool is_signed, const u64 *const *operands, void *result, size_t count) {
    const u64 *a = operands[0], *b = operands[1], *c = operands[2];
    switch (o) {
    case OP_NEG: EACH(u64, -a[i]); break;
    case OP_ABS: EACH(u64, integer_less(a[i], 0, is_signed) ? -a[i] : a[i]); break;
    case OP_ADD: EACH(u64, a[i] + b[i]); break;
    case OP_SUB: EACH(u64, a[i] - b[i]); break;
    case OP_MUL: EACH(u64, a[i] * b[i]); break;
    case OP_DIV: EACH(u64, integer_quotient(a[i], b[i], is_signed)); break;
    case OP_REM: EACH(u64, integer_remainder(a[i], b[i], is_signed)); break;
    case OP_MAX: EACH(u64, integer_less(a[i], b[i], is_signed) ? b[i] : a[i]); break;
    case OP_MIN: EACH(u64, integer_less(a[i], b[i], is_signed) ? a[i] : b[i]); break;
    case OP_POW: EACH(u64, integer_power(a[i], b[i], is_signed)); break;
    case OP_AND: EACH(u64, a[i] & b[i]); break;
    case OP_OR: EACH(u64, a[i] | b[i]); break;
    case OP_XOR: EACH(u64, a[i] ^ b[i]); break;
    case OP_SHL: EACH(u64, b[i] < 64 ? a[i] << b[i] : 0); break;
    case OP_SHR: EACH(u64, integer_shift_right(a[i], b[i], is_signed)); break;
    case OP_LT: EACH(u64, integer_less(a[i], b[i], is_signed)); break;
    case OP_LE: EACH(u64, !integer_less(b[i], a[i], is_signed)); break;
    case OP_EQ: EACH(u64, a[i] == b[i]); break;
    case OP_NE: EACH(u64, a[i] != b[i]); break;
    case OP_MULACC: EACH(u64, a[i] * b[i] + c[i]); break;
    default: break;
    }
}

/* 1 / (1 + exp(-x)) would overflow to 0 where the result is still a subnormal. */
static double sigmoid(double x) {
    double tail = exp(-fabs(x));
    return (x < 0 ? tail : 1) / (1 + tail);
}

/* The result in f64, rounded, is exact in f32 where C's f32 function is, and otherwise as good as an f32 can be. */
static double libm_unary(op o, double x) { return ((double (*)(double))op_table[o].libm.f64)(x); }
static double libm_binary(op o, double x, double y) { return ((double (*)(double, double))op_table[o].libm.f64)(x, y); }

/* An op has a case here if the C library lacks it, or if it is cheap enough for a call to show. */
#define DEFINE_APPLY_TO_FLOATS(type)                                                                                   \
    static void apply_to_##type(op o, const void *const *operands, void *result, size_t count) {                       \
        int arity = op_table[o].arity;                                                                                 \
        const type *a = operands[0], *b = operands[arity > 1], *c = operands[arity - 1];                               \
        switch (o) {                                                                                                   \
        case OP_NEG: EACH(type, -a[i]); break;                                                                         \
        case OP_ABS: EACH(type, fabs(a[i])); break;                                                                    \
        case OP_SQRT: EACH(type, sqrt(a[i])); break;                                                                   \
        case OP_ADD: EACH(type, a[i] + b[i]); break;                                                                   \
        case OP_SUB: EACH(type, a[i] - b[i]); break;                                                                   \
        case OP_MUL: EACH(type, a[i] * b[i]); break;                                                                   \
        case OP_DIV: EACH(type, a[i] / b[i]); break;                                                                   \
        case OP_MAX: EACH(type, ((a[i] > b[i]) | (a[i] != a[i])) ? a[i] : b[i]); break;                                \
        case OP_MIN: EACH(type, ((a[i] < b[i]) | (a[i] != a[i])) ? a[i] : b[i]); break;                                \
        case OP_LT: EACH(u8, a[i] < b[i]); break;                                                                      \
        case OP_LE: EACH(u8, a[i] <= b[i]); break;                                                                     \
        case OP_EQ: EACH(u8, a[i] == b[i]); break;                                                                     \
        case OP_NE: EACH(u8, a[i] != b[i]); break;                                                                     \
        case OP_MULACC: EACH(type, a[i] * b[i] + c[i]); break;                                                         \
        case OP_SIGMOID: EACH(type, sigmoid(a[i])); break;                                                             \
        default: EACH(type, arity == 1 ? libm_unary(o, a[i]) : libm_binary(o, a[i], b[i]));                            \
        }                                                                                                              \
    }

DEFINE_APPLY_TO_FLOATS(f32)
DEFINE_APPLY_TO_FLOATS(f64)

/* A select of bits, which no branch on the data slows down. */
#define SELECT(type) EACH(type, AT(type, b) ^ ((AT(type, a) ^ AT(type, b)) & -(type)(condition[i] != 0)))

static void select_elements(ty_dtype dtype, const void *const *operands, void *result, size_t count) {
    const u8 *condition = operands[0];
    const void *a = operands[1], *b = operands[2];
    switch (dtype == TY_BOOL ? 0 : dtype_size(dtype)) {
    case 0: EACH(u8, AT(u8, condition[i] ? a : b) != 0); break;
    case 1: SELECT(u8); break;
    case 2: SELECT(u16); break;
    case 4: SELECT(u32); break;
    default: SELECT(u64);
    }
}

/* At most a block of elements: a cast, or any op on integers. */
static void apply_widened(op o, ty_dtype to, ty_dtype from, const void *const *operands, size_t first, void *result,
                          size_t count) {
    size_t offset = first * dtype_size(from);
    if (dtype_is_float(from)) {
        double block[BLOCK];
        narrow_floats(widen_floats((const char *)operands[0] + offset, from, block, count), to, result, count);
        return;
    }
    uint64_t blocks[3][BLOCK];
    const u64 *wide[3] = {blocks[0], blocks[1], blocks[2]};
    for (int i = 0; i < op_table[o].arity; i++)
        wide[i] = widen_integers((const char *)operands[i] + offset, from, blocks[i], count);
    bool is_signed = dtype_is_signed_integer(from);
    if (o == OP_CAST) {
        narrow_integers(wide[0], is_signed, to, result, count);
    } else if (dtype_size(to) == sizeof(u64)) {
        apply_to_integers(o, is_signed, wide, result, count);
    } else {
        apply_to_integers(o, is_signed, wide, blocks[0], count);
        narrow_integers(blocks[0], is_signed, to, result, count);
    }
}

void scalar_apply_array(op o, ty_dtype to, ty_dtype from, const void *const *operands, void *result, size_t count) {
    if (count == 0) return;
    if (o == OP_WHERE) {
        select_elements(to, operands, result, count);
    } else if (o == OP_BITCAST || (o == OP_CAST && to == from && to != TY_BOOL)) {
        memmove(result, operands[0], count * dtype_size(to));
    } else if (o != OP_CAST && from == TY_F32) {
        apply_to_f32(o, operands, result, count);
    } else if (o != OP_CAST && from == TY_F64) {
        apply_to_f64(o, operands, result, count);
    } else {
        for (size_t first = 0; first < count; first += BLOCK)
            apply_widened(o, to, from, operands, first, (char *)result + first * dtype_size(to),
                          count - first < BLOCK ? count - first : BLOCK);
    }
}
