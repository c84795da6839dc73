/* cvt: every conversion between the types. */
#include "machine.h"

#include <fenv.h>
#include <float.h>
#include <math.h>

/* The fields of the floats that the host lacks. */
typedef struct narrow_format {
    int fraction_bits, bias;
} narrow_format;

static narrow_format format_of(ptx_type type) {
    return type.kind == TYPE_BFLOAT ? (narrow_format){7, 127} : (narrow_format){10, 15};
}

static bool is_integer(ptx_type type) { return type.kind == TYPE_UNSIGNED || type.kind == TYPE_SIGNED; }

void convert_set_rounding(rounding mode) {
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};
    (void)fesetround(modes[mode]);
}

double convert_to_double(uint64_t bits, ptx_type type) {
    if (type.kind == TYPE_TF32) return float_of(bits & ~(uint64_t)0x1fff);
    if (type.kind == TYPE_BFLOAT) return float_of(bits << 16);
    if (type.bits >= 32) return type.bits == 32 ? float_of(bits) : double_of(bits);
    int exponent = (int)(bits >> 10 & 31);
    int fraction = (int)(bits & 1023);
    double magnitude = (double)(exponent ? 1024 + fraction : 2 * fraction) * (double)(1U << exponent) * 0x1p-25;
    if (exponent == 31) magnitude = fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -magnitude : magnitude;
}

/* To nearest, ties to even. */
static uint64_t narrowed(double x, narrow_format f) {
    if (isnan(x)) return INT16_MAX;
    uint64_t sign = signbit(x) ? 0x8000 : 0;
    uint64_t infinity = (uint64_t)(2 * f.bias + 1) << f.fraction_bits;
    if (isinf(x)) return sign | infinity;
    int exponent = x != 0 && ilogb(x) > 1 - f.bias ? ilogb(x) : 1 - f.bias;
    uint64_t significand = (uint64_t)nearbyint(ldexp(fabs(x), f.fraction_bits - exponent));
    uint64_t magnitude = ((uint64_t)(exponent + f.bias - 1) << f.fraction_bits) + significand;
    return sign | (magnitude < infinity ? magnitude : infinity);
}

static uint64_t float_result(const instruction *in, double x) {
    if (in->modifiers & HAS_SAT) x = x > 0 ? fmin(x, 1) : 0;
    if (in->type.bits == 16) return narrowed(x, format_of(in->type));
    if (in->type.bits == 64) return bits_of_double(x);
    uint64_t bits = bits_of_float((float)x);
    return in->type.kind == TYPE_TF32 && isfinite(x) ? (bits + 0x1000) & ~(uint64_t)0x1fff : bits;
}

/* Saturates. A NaN gives 0, unless either type has 64 bits: then it gives the top bit alone. */
static uint64_t integer_result(const instruction *in, double x) {
    ptx_type to = in->type;
    uint64_t top_bit = (uint64_t)1 << (to.bits - 1);
    if (isnan(x)) return to.bits == 64 || in->source_type.bits == 64 ? top_bit : 0;
    if (to.kind == TYPE_UNSIGNED) return x >= ldexp(1, to.bits) ? UINT64_MAX : x > 0 ? (uint64_t)x : 0;
    return x >= (double)top_bit ? top_bit - 1 : x <= -(double)top_bit ? top_bit : (uint64_t)(int64_t)x;
}

static uint64_t from_integer(const instruction *in, uint64_t x) {
    bool is_signed = in->source_type.kind == TYPE_SIGNED;
    if (in->type.bits == 32) return bits_of_float(is_signed ? (float)(int64_t)x : (float)x);
    return float_result(in, is_signed ? (double)(int64_t)x : (double)x);
}

static uint64_t converted(const instruction *in, uint64_t bits) {
    if (is_integer(in->source_type)) return from_integer(in, extend(bits, in->source_type));
    double x = convert_to_double(bits, in->source_type);
    if (in->modifiers & HAS_FTZ && fabs(x) < FLT_MIN) x = copysign(0, x);
    if (in->modifiers & HAS_INTEGRAL) x = nearbyint(x);
    return is_integer(in->type) ? extend(integer_result(in, x), in->type) : float_result(in, x);
}

static void convert(warp *w, const instruction *in) {
    bool between_integers = is_integer(in->type) && is_integer(in->source_type);
    bool to_narrow_float = !is_integer(in->type) && in->type.bits == 16;
    if ((between_integers && in->modifiers) || (to_narrow_float && in->rounding != ROUND_NEAREST))
        machine_fault(w, in, 0, CUDA_ERROR_NOT_SUPPORTED, "a form of cvt that the stand-in lacks");
    lanes result = {0};
    const uint64_t *x = source(w, in, 1);
    if (between_integers) {
        for (int lane = 0; lane < WARP_LANES; lane++) result[lane] = extend(extend(x[lane], in->source_type), in->type);
    } else {
        if (in->rounding != ROUND_NEAREST) convert_set_rounding(in->rounding);
        FOR_EACH_LANE(lane, w->active) {
            result[lane] = converted(in, x[lane]);
            if (in->type.pair) result[lane] = result[lane] << 16 | converted(in, source(w, in, 2)[lane]);
        }
        if (in->rounding != ROUND_NEAREST) convert_set_rounding(ROUND_NEAREST);
    }
    write_register(w, in->operands[0].registers[0], result);
}

const opcode convert_opcodes[] = {
    {"cvt", -1, HAS_ROUNDING | HAS_INTEGRAL | HAS_FTZ | HAS_SAT, convert, FLOW_NEXT},
    {NULL, 0, 0, NULL, FLOW_NEXT},
};
