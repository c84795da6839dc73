#include "backends/codegen/ir/ir_range.h"

#include "base/integers.h"

static const ir_range unknown = {INT64_MIN, INT64_MAX, 0};

static ir_range range_of_product(ir_range a, ir_range b) {
    ir_range r = {INT64_MAX, INT64_MIN, (int)lesser(a.zeros + b.zeros, 63)};
    for (int corner = 0; corner < 4; corner++) {
        int64_t product;
        if (__builtin_mul_overflow(corner & 1 ? a.low : a.high, corner & 2 ? b.low : b.high, &product))
            return (ir_range){INT64_MIN, INT64_MAX, r.zeros};
        r.low = lesser(r.low, product);
        r.high = greater(r.high, product);
    }
    return r;
}

static ir_range range_of_apply(op o, ir_range a, ir_range b, ir_range c) {
    ir_range r = {INT64_MIN, INT64_MAX, (int)lesser(a.zeros, b.zeros)}, wrapped = r;
    bool natural = a.low >= 0 && b.low > 0;
    switch (o) {
    case OP_ADD:
        if (__builtin_add_overflow(a.low, b.low, &r.low)) return wrapped;
        return __builtin_add_overflow(a.high, b.high, &r.high) ? wrapped : r;
    case OP_SUB:
        if (__builtin_sub_overflow(a.low, b.high, &r.low)) return wrapped;
        return __builtin_sub_overflow(a.high, b.low, &r.high) ? wrapped : r;
    case OP_MUL: return range_of_product(a, b);
    case OP_DIV: return natural ? (ir_range){a.low / b.high, a.high / b.low, 0} : unknown;
    case OP_REM: return natural ? (ir_range){0, lesser(a.high, b.high - 1), r.zeros} : unknown;
    case OP_MIN: return (ir_range){lesser(a.low, b.low), lesser(a.high, b.high), r.zeros};
    case OP_MAX: return (ir_range){greater(a.low, b.low), greater(a.high, b.high), r.zeros};
    case OP_WHERE: return (ir_range){lesser(b.low, c.low), greater(b.high, c.high), (int)lesser(b.zeros, c.zeros)};
    default: return unknown;
    }
}

/* A counter's range never has one value. So it is not folded to a constant, and a load that depends on it stays in
 * its loop, which may not run at all. */
static ir_range range_of_counter(ir_range begin, ir_range end, ir_range step) {
    ir_range r = {begin.low, INT64_MAX, (int)lesser(lesser(begin.zeros, step.zeros), 62)};
    if (begin.low < 0 || begin.low == INT64_MAX) return r;
    r.high = end.high > 0 ? (end.high - 1) >> r.zeros << r.zeros : 0;
    r.high = greater(r.high, r.low + 1);
    return r;
}

ir_range ir_range_of(const ir_function *f, const ir_instruction *in) {
    if (in->type.dtype != TY_I64 || in->type.pointer) return unknown;
    ir_range a = ir_at(f, in->operands[0])->range, b = ir_at(f, in->operands[1])->range;
    ir_range c = ir_at(f, in->operands[2])->range;
    int64_t bits = (int64_t)in->number;
    switch (in->opcode) {
    case IR_CONST: return (ir_range){bits, bits, bits ? __builtin_ctzll(in->number) : 63};
    case IR_LANES: return (ir_range){0, in->type.lanes - 1, 0};
    case IR_SPLAT: return a;
    case IR_APPLY: return range_of_apply((op)in->number, a, b, c);
    case IR_LOOP: return range_of_counter(a, b, c);
    default: return unknown;
    }
}
