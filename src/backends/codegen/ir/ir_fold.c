/* Ranges and algebra for index arithmetic. With them one lowering serves both constant and variable sizes: where the
 * sizes are known, the tails, clamps and single turns of loops that they do not need fold away. */
#include "backends/codegen/ir/ir_fold.h"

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

/* A counter is never taken for a constant, so what depends on it stays in its loop, which may not run at all. */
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

static ir_value fold_constants(ir_function *f, const ir_instruction *in) {
    scalar operands[3] = {0};
    ty_dtype from = TY_BOOL;
    for (int i = 0; i < 3 && in->operands[i]; i++) {
        if (!ir_is_const(f, in->operands[i])) return IR_NONE;
        operands[i] = ir_at(f, in->operands[i])->number;
        from = ir_dtype(f, in->operands[i]);
    }
    if (dtype_is_float(from) && in->number != OP_BITCAST) return IR_NONE;
    return ir_const(f, in->type, scalar_apply((op)in->number, (ty_dtype)in->type.dtype, from, operands));
}

/* x op c, where the builder has put a constant operand of a commutative op second. */
static ir_value fold_identity(ir_function *f, op o, ir_value x, ir_value c) {
    bool zero = ir_is(f, c, 0), one = ir_is(f, c, 1), boolean = ir_dtype(f, x) == TY_BOOL;
    switch (o) {
    case OP_ADD:
    case OP_SUB:
    case OP_XOR:
    case OP_SHL:
    case OP_SHR: return zero ? x : IR_NONE;
    case OP_MUL: return zero ? c : one ? x : IR_NONE;
    case OP_DIV: return one ? x : IR_NONE;
    case OP_AND: return zero ? c : one && boolean ? x : IR_NONE;
    case OP_OR: return zero ? x : one && boolean ? c : IR_NONE;
    default: return IR_NONE;
    }
}

/* Constants move outwards, (x + c) + y to (x + y) + c and (x + c) * y to x * y + c * y for a constant y, so that the
 * copies of an unrolled body share their address arithmetic. */
static ir_value fold_offsets(ir_function *f, op o, ir_value a, ir_value b) {
    if (o == OP_SUB && ir_is_const(f, b)) return ir_add(f, a, ir_with_int(f, OP_MUL, b, -1));
    for (int side = 0; side < (o == OP_ADD ? 2 : 1); side++) {
        ir_value sum = side ? b : a, y = side ? a : b;
        ir_value x = ir_at(f, sum)->operands[0], c = ir_at(f, sum)->operands[1];
        if (!ir_is_apply(f, sum, OP_ADD) || !ir_is_const(f, c)) continue;
        if (o == OP_ADD && ir_is_const(f, y)) return ir_add(f, x, ir_add(f, c, y));
        if (o == OP_ADD || o == OP_SUB) return ir_add(f, ir_binary(f, o, x, y), c);
        if (o == OP_MUL && ir_is_const(f, y)) {
            ir_value product = ir_mul(f, x, y);
            return ir_add(f, product, ir_mul(f, c, y));
        }
    }
    return IR_NONE;
}

static ir_value fold_difference(ir_function *f, const ir_instruction *in) {
    ir_value a = in->operands[0], b = in->operands[1];
    if (a == b) return ir_const(f, in->type, 0);
    for (int side = 0; side < 2 && ir_is_apply(f, a, OP_ADD); side++)
        if (ir_at(f, a)->operands[side] == b) return ir_at(f, a)->operands[!side];
    return IR_NONE;
}

static ir_value fold_by_range(ir_function *f, const ir_instruction *in) {
    ir_value x = in->operands[0], y = in->operands[1];
    ir_range a = ir_at(f, x)->range, b = ir_at(f, y)->range, r = ir_range_of(f, in);
    if (r.low == r.high) return ir_const(f, in->type, (scalar)r.low);
    bool below = a.high<b.low, above = a.low> b.high;
    bool at_most = a.high <= b.low || x == y, at_least = a.low >= b.high || x == y;
    bool divides = b.low == b.high && b.low > 0 && b.low == (int64_t)1 << b.zeros && a.zeros >= b.zeros;
    switch (in->number) {
    case OP_LT: return below || at_least ? ir_const(f, in->type, below) : IR_NONE;
    case OP_LE: return at_most || above ? ir_const(f, in->type, at_most) : IR_NONE;
    case OP_EQ:
    case OP_NE: return below || above || x == y ? ir_const(f, in->type, (x == y) == (in->number == OP_EQ)) : IR_NONE;
    case OP_MIN: return at_most ? x : at_least ? y : IR_NONE;
    case OP_MAX: return at_least ? x : at_most ? y : IR_NONE;
    case OP_REM: return divides ? ir_const(f, in->type, 0) : a.low >= 0 && below ? x : IR_NONE;
    default: return IR_NONE;
    }
}

ir_value ir_fold(ir_function *f, const ir_instruction *in) {
    op o = (op)in->number;
    ir_value a = in->operands[0], b = in->operands[1], c = in->operands[2];
    if (o == OP_WHERE) return ir_is(f, a, 1) || b == c ? b : ir_is(f, a, 0) ? c : IR_NONE;
    ir_value folded = fold_constants(f, in);
    if (folded || !b || c || dtype_is_float(ir_dtype(f, a))) return folded;
    folded = fold_identity(f, o, a, b);
    if (folded || ir_dtype(f, a) != TY_I64) return folded;
    if (o == OP_SUB) folded = fold_difference(f, in);
    if (!folded) folded = fold_by_range(f, in);
    return folded ? folded : fold_offsets(f, o, a, b);
}
