/* Arithmetic on integers, bits and predicates. Inactive lanes are computed too, so nothing here may trap. */
#include "machine.h"

__extension__ typedef __int128 int128;
__extension__ typedef unsigned __int128 uint128;

/* Defines a handler from an expression in the type `t`, the operands a, b and c extended from that type, and the
 * operands raw_b, raw_c and raw_d as they are, for where they have another type. */
#define LANEWISE(name, expression)                                                                                     \
    static void name(warp *w, const instruction *in) {                                                                 \
        const ptx_type t = in->type;                                                                                   \
        const uint64_t *as = source(w, in, 1), *bs = source(w, in, 2), *cs = source(w, in, 3), *ds = source(w, in, 4); \
        lanes result;                                                                                                  \
        for (int lane = 0; lane < WARP_LANES; lane++) {                                                                \
            __attribute__((unused)) const uint64_t raw_b = bs[lane], raw_c = cs[lane], raw_d = ds[lane],               \
                                                   a = extend(as[lane], t), b = extend(raw_b, t),                      \
                                                   c = extend(raw_c, t);                                               \
            result[lane] = (expression);                                                                               \
        }                                                                                                              \
        write_register(w, in->operands[0].registers[0], result);                                                       \
    }

static bool less(ptx_type t, uint64_t a, uint64_t b) { return t.kind == TYPE_SIGNED ? (int64_t)a < (int64_t)b : a < b; }

static unsigned outcome(ptx_type t, uint64_t a, uint64_t b) {
    return a == b ? OUTCOME_EQUAL : less(t, a, b) ? OUTCOME_LESS : OUTCOME_GREATER;
}

static uint64_t high_product(ptx_type t, uint64_t a, uint64_t b) {
    if (t.kind == TYPE_SIGNED) return (uint64_t)((int128)(int64_t)a * (int64_t)b >> t.bits);
    return (uint64_t)((uint128)a * b >> t.bits);
}

/* PTX leaves division by zero undefined, so it gives a value that no correct kernel would. */
#define UNDEFINED_RESULT 0x5a5a5a5a5a5a5a5aU

static uint64_t quotient(ptx_type t, uint64_t a, uint64_t b) {
    if (b == 0) return UNDEFINED_RESULT;
    if (t.kind != TYPE_SIGNED) return a / b;
    return b == UINT64_MAX ? 0 - a : (uint64_t)((int64_t)a / (int64_t)b);
}

static uint64_t shifted_left(uint64_t a, uint32_t count) { return count < 64 ? a << count : 0; }

static uint64_t shifted_right(ptx_type t, uint64_t a, uint32_t count) {
    if (t.kind == TYPE_SIGNED) return (uint64_t)((int64_t)a >> (count < 64 ? count : 63));
    return count < 64 ? a >> count : 0;
}

static uint64_t low_bits(uint32_t count) { return shifted_left(1, count) - 1; }

static uint64_t field_of(ptx_type t, uint64_t a, uint8_t position, uint8_t length) {
    if (length == 0) return 0;
    return extend(shifted_right(t, a, position), (ptx_type){t.kind, length < 64 ? length : 64, false});
}

static uint64_t with_field(uint64_t field, uint64_t base, uint8_t position, uint8_t length) {
    uint64_t mask = shifted_left(low_bits(length), position);
    return (base & ~mask) | (shifted_left(field, position) & mask);
}

static uint64_t permuted(uint64_t eight_bytes, uint64_t selectors) {
    uint64_t result = 0;
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        uint64_t byte = eight_bytes >> 8 * (selectors & 7) & 0xff;
        if (selectors & 8) byte = byte & 0x80 ? 0xff : 0;
        result |= byte << 8 * i;
    }
    return result;
}

/* Of the pieces of a, of `bits` each, with as many of the bytes of b. */
static uint64_t dot_product(const instruction *in, int bits, uint64_t a, uint64_t b) {
    uint64_t sum = 0;
    for (int i = 0; i < 32 / bits; i++)
        sum += extend(a >> i * bits, (ptx_type){in->type.kind, bits, false}) *
               extend(b >> i * 8, (ptx_type){in->source_type.kind, 8, false});
    return sum;
}

LANEWISE(add, a + b)
LANEWISE(subtract, a - b)
LANEWISE(multiply, (a * b))
LANEWISE(multiply_high, high_product(t, a, b))
LANEWISE(multiply_add, (a * b) + raw_c)
LANEWISE(multiply_high_add, high_product(t, a, b) + c)
LANEWISE(dot_bytes, dot_product(in, 8, a, b) + c)
LANEWISE(dot_halves_low, dot_product(in, 16, a, b) + c)
LANEWISE(dot_halves_high, dot_product(in, 16, a, b >> 16) + c)
LANEWISE(divide, quotient(t, a, b))
LANEWISE(remainder_of, b ? a - quotient(t, a, b) * b : UNDEFINED_RESULT)
LANEWISE(negate, 0 - a)
LANEWISE(absolute, (int64_t)a < 0 ? 0 - a : a)
LANEWISE(minimum, less(t, a, b) ? a : b)
LANEWISE(maximum, less(t, a, b) ? b : a)
LANEWISE(bit_and, (a & b))
LANEWISE(bit_or, a | b)
LANEWISE(bit_xor, a ^ b)
LANEWISE(bit_not, ~a)
LANEWISE(shift_left, shifted_left(a, (uint32_t)raw_b))
LANEWISE(shift_right, shifted_right(t, a, (uint32_t)raw_b))
LANEWISE(funnel_left, (b << 32 | a) << (c & 31) >> 32)
LANEWISE(funnel_right, (b << 32 | a) >> (c & 31))
LANEWISE(extract_field, field_of(t, a, (uint8_t)raw_b, (uint8_t)raw_c))
LANEWISE(insert_field, with_field(a, b, (uint8_t)raw_c, (uint8_t)raw_d))
LANEWISE(permute, permuted(b << 32 | a, c))
LANEWISE(leading_zeros, (uint64_t)(a ? __builtin_clzll(a) - (64 - t.bits) : t.bits))
LANEWISE(population, (uint64_t)__builtin_popcountll(a))
LANEWISE(compare, (outcome(t, a, b) & in->comparison) != 0)

/* The links of a carry chain. Each adds two terms, or subtracts them, with or without the carry that came before. */
typedef enum chain_link { LINK_ADD, LINK_SUBTRACT, LINK_MULTIPLY_LOW, LINK_MULTIPLY_HIGH } chain_link;

static void chain(warp *w, const instruction *in, chain_link link, bool carry_in) {
    const ptx_type bits = {TYPE_UNSIGNED, in->type.bits, false};
    lanes result;
    lanes carries;
    for (int lane = 0; lane < WARP_LANES; lane++) {
        uint64_t a = extend(source(w, in, 1)[lane], in->type);
        uint64_t b = extend(source(w, in, 2)[lane], in->type);
        if (link >= LINK_MULTIPLY_LOW) {
            a = link == LINK_MULTIPLY_LOW ? a * b : high_product(in->type, a, b);
            b = source(w, in, 3)[lane];
        }
        uint128 second = (uint128)extend(b, bits) + (carry_in ? w->registers[REGISTER_CARRY][lane] & 1 : 0);
        uint128 total = link == LINK_SUBTRACT ? extend(a, bits) - second : extend(a, bits) + second;
        result[lane] = (uint64_t)total;
        carries[lane] = (uint64_t)(total >> bits.bits) & 1;
    }
    write_register(w, in->operands[0].registers[0], result);
    if (in->modifiers & HAS_CARRY) write_register(w, REGISTER_CARRY, carries);
}

static void add_first(warp *w, const instruction *in) { chain(w, in, LINK_ADD, false); }
static void add_next(warp *w, const instruction *in) { chain(w, in, LINK_ADD, true); }
static void subtract_first(warp *w, const instruction *in) { chain(w, in, LINK_SUBTRACT, false); }
static void subtract_next(warp *w, const instruction *in) { chain(w, in, LINK_SUBTRACT, true); }
static void multiply_low_first(warp *w, const instruction *in) { chain(w, in, LINK_MULTIPLY_LOW, false); }
static void multiply_low_next(warp *w, const instruction *in) { chain(w, in, LINK_MULTIPLY_LOW, true); }
static void multiply_high_first(warp *w, const instruction *in) { chain(w, in, LINK_MULTIPLY_HIGH, false); }
static void multiply_high_next(warp *w, const instruction *in) { chain(w, in, LINK_MULTIPLY_HIGH, true); }

/* The first entry that allows an instruction's modifiers is taken. */
const opcode integer_opcodes[] = {
    {"add", 3, 0, add, FLOW_NEXT},
    {"add", 3, HAS_CARRY, add_first, FLOW_NEXT},
    {"addc", 3, HAS_CARRY, add_next, FLOW_NEXT},
    {"sub", 3, 0, subtract, FLOW_NEXT},
    {"sub", 3, HAS_CARRY, subtract_first, FLOW_NEXT},
    {"subc", 3, HAS_CARRY, subtract_next, FLOW_NEXT},
    {"mul.lo", 3, 0, multiply, FLOW_NEXT},
    {"mul.wide", 3, 0, multiply, FLOW_NEXT},
    {"mul.hi", 3, 0, multiply_high, FLOW_NEXT},
    {"mad.lo", 4, 0, multiply_add, FLOW_NEXT},
    {"mad.wide", 4, 0, multiply_add, FLOW_NEXT},
    {"mad.hi", 4, 0, multiply_high_add, FLOW_NEXT},
    {"mad.lo", 4, HAS_CARRY, multiply_low_first, FLOW_NEXT},
    {"mad.hi", 4, HAS_CARRY, multiply_high_first, FLOW_NEXT},
    {"madc.lo", 4, HAS_CARRY, multiply_low_next, FLOW_NEXT},
    {"madc.hi", 4, HAS_CARRY, multiply_high_next, FLOW_NEXT},
    {"dp4a", 4, 0, dot_bytes, FLOW_NEXT},
    {"dp2a.lo", 4, 0, dot_halves_low, FLOW_NEXT},
    {"dp2a.hi", 4, 0, dot_halves_high, FLOW_NEXT},
    {"div", 3, 0, divide, FLOW_NEXT},
    {"rem", 3, 0, remainder_of, FLOW_NEXT},
    {"neg", 2, 0, negate, FLOW_NEXT},
    {"abs", 2, 0, absolute, FLOW_NEXT},
    {"min", 3, 0, minimum, FLOW_NEXT},
    {"max", 3, 0, maximum, FLOW_NEXT},
    {"and", 3, 0, bit_and, FLOW_NEXT},
    {"or", 3, 0, bit_or, FLOW_NEXT},
    {"xor", 3, 0, bit_xor, FLOW_NEXT},
    {"not", 2, 0, bit_not, FLOW_NEXT},
    {"shl", 3, 0, shift_left, FLOW_NEXT},
    {"shr", 3, 0, shift_right, FLOW_NEXT},
    {"shf.l.wrap", 4, 0, funnel_left, FLOW_NEXT},
    {"shf.r.wrap", 4, 0, funnel_right, FLOW_NEXT},
    {"bfe", 4, 0, extract_field, FLOW_NEXT},
    {"bfi", 5, 0, insert_field, FLOW_NEXT},
    {"prmt", 4, 0, permute, FLOW_NEXT},
    {"clz", 2, 0, leading_zeros, FLOW_NEXT},
    {"popc", 2, 0, population, FLOW_NEXT},
    {"setp", 3, HAS_COMPARISON, compare, FLOW_NEXT},
    {NULL, 0, 0, NULL, FLOW_NEXT},
};
