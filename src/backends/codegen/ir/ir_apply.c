/* The builder's leaves and arithmetic, with constant folding and the algebra of indices. With them one lowering serves
 * both constant and variable sizes: where sizes are known, the remainders and clamps that they do not need fold away.
 * Every rule is exact, so none touches float arithmetic. */
#include "backends/codegen/ir/ir_range.h"

static ir_value leaf(ir_function *f, ir_opcode opcode, ir_type type, uint64_t number) {
    return ir_pure(f, (ir_instruction){.opcode = opcode, .type = type, .number = number});
}

ir_value ir_const(ir_function *f, ir_type type, scalar bits) { return leaf(f, IR_CONST, type, bits); }
ir_value ir_int(ir_function *f, int64_t value) { return ir_const(f, ir_vector(TY_I64, 1), (scalar)value); }
ir_value ir_bool(ir_function *f, bool value) { return ir_const(f, ir_vector(TY_BOOL, 1), value); }

ir_value ir_float_like(ir_function *f, ir_value like, double value) {
    return ir_const(f, ir_vector(ir_dtype(f, like), 1), scalar_from_double(value, ir_dtype(f, like)));
}

ir_value ir_int_like(ir_function *f, ir_value like, int64_t value) {
    return ir_const(f, ir_vector(ir_dtype(f, like), 1), scalar_from_int(value, ir_dtype(f, like)));
}

ir_value ir_lane_numbers(ir_function *f, ty_dtype dtype, int lanes) {
    return leaf(f, lanes > 1 ? IR_LANES : IR_CONST, ir_vector(dtype, lanes), 0);
}

ir_value ir_input(ir_function *f, ir_input_kind kind) {
    if (kind <= IR_INPUT_PRIVATE) return leaf(f, IR_INPUT, ir_pointer(TY_U8), kind);
    return ir_assume(f, leaf(f, IR_INPUT, ir_vector(TY_I64, 1), kind), 0, INT64_MAX);
}

ir_value ir_argument(ir_function *f, int number, ty_dtype dtype) {
    return leaf(f, IR_ARGUMENT, ir_pointer(dtype), (uint64_t)number);
}

ir_value ir_parameter(ir_function *f, int number, ty_dtype dtype) {
    return leaf(f, IR_PARAMETER, ir_vector(dtype, 1), (uint64_t)number);
}

bool ir_is_const(const ir_function *f, ir_value v) { return ir_at(f, v)->opcode == IR_CONST; }

bool ir_is(const ir_function *f, ir_value v, int64_t value) {
    if (!ir_is_const(f, v) || dtype_is_float(ir_dtype(f, v))) return false;
    return scalar_to_int(ir_at(f, v)->number, ir_dtype(f, v)) == value;
}

ir_value ir_assume(ir_function *f, ir_value v, int64_t low, int64_t high) {
    if (!v || ir_is_const(f, v)) return v;
    ir_range *range = &f->instructions.at[v].range;
    if (low > range->high || high < range->low) return v; /* in code that never runs */
    if (low > range->low) range->low = low;
    if (high < range->high) range->high = high;
    return v;
}

ir_value ir_splat(ir_function *f, ir_value x, int lanes) {
    if (lanes <= ir_lanes(f, x)) return x;
    ir_type type = ir_vector(ir_dtype(f, x), lanes);
    if (ir_is_const(f, x)) return ir_const(f, type, ir_at(f, x)->number);
    return ir_pure(f, (ir_instruction){.opcode = IR_SPLAT, .type = type, .operands = {x}});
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

/* A simpler value that equals an IR_APPLY, or IR_NONE. */
static ir_value fold(ir_function *f, const ir_instruction *in) {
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

static bool commutes(op o) {
    return o == OP_ADD || o == OP_MUL || o == OP_AND || o == OP_OR || o == OP_XOR || o == OP_MAX || o == OP_MIN;
}

static ir_value apply(ir_function *f, ir_instruction in) {
    ir_value folded = fold(f, &in);
    return folded ? folded : ir_pure(f, in);
}

ir_value ir_apply(ir_function *f, op o, ir_value a, ir_value b, ir_value c) {
    if (f->failed) return IR_NONE;
    bool swap = commutes(o) && ir_is_const(f, a) && !dtype_is_float(ir_dtype(f, a));
    ir_instruction in = {.opcode = IR_APPLY, .operands = {swap ? b : a, swap ? a : b, c}, .number = o};
    int lanes = 1;
    for (int i = 0; i < 3; i++)
        if (ir_lanes(f, in.operands[i]) > lanes) lanes = ir_lanes(f, in.operands[i]);
    for (int i = 0; i < 3 && in.operands[i]; i++) in.operands[i] = ir_splat(f, in.operands[i], lanes);
    in.type = ir_at(f, in.operands[o == OP_WHERE])->type;
    if (op_is_comparison(o)) in.type.dtype = TY_BOOL;
    return apply(f, in);
}

static ir_value convert(ir_function *f, op o, ir_value x, ty_dtype to) {
    if (ir_dtype(f, x) == to || f->failed) return x;
    ir_type type = ir_vector(to, ir_lanes(f, x));
    return apply(f, (ir_instruction){.opcode = IR_APPLY, .type = type, .operands = {x}, .number = o});
}

ir_value ir_cast(ir_function *f, ir_value x, ty_dtype to) { return convert(f, OP_CAST, x, to); }
ir_value ir_bitcast(ir_function *f, ir_value x, ty_dtype to) { return convert(f, OP_BITCAST, x, to); }

ir_value ir_with_int(ir_function *f, op o, ir_value x, int64_t value) {
    return ir_binary(f, o, x, ir_int_like(f, x, value));
}

ir_value ir_with_float(ir_function *f, op o, ir_value x, double value) {
    return ir_binary(f, o, x, ir_float_like(f, x, value));
}
