/* The builder's constructors for arithmetic, lanes and memory. */
#include "backends/codegen/ir/ir.h"

#include "backends/codegen/ir/ir_fold.h"

#include <string.h>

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

static bool commutes(op o) {
    return o == OP_ADD || o == OP_MUL || o == OP_AND || o == OP_OR || o == OP_XOR || o == OP_MAX || o == OP_MIN;
}

static ir_value apply(ir_function *f, ir_instruction in) {
    ir_value folded = ir_fold(f, &in);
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

ir_value ir_not(ir_function *f, ir_value x) { return ir_binary(f, OP_XOR, x, ir_bool(f, true)); }
ir_value ir_both(ir_function *f, ir_value a, ir_value b) { return a && b ? ir_binary(f, OP_AND, a, b) : a ? a : b; }

ir_value ir_divide_up(ir_function *f, ir_value x, ir_value divisor) {
    divisor = ir_with_int(f, OP_MAX, divisor, 1);
    return ir_div(f, ir_add(f, x, ir_with_int(f, OP_SUB, divisor, 1)), divisor);
}

ir_value ir_round_up(ir_function *f, ir_value x, int64_t multiple) {
    return ir_with_int(f, OP_MUL, ir_divide_up(f, x, ir_int_like(f, x, multiple)), multiple);
}

ir_value ir_splat(ir_function *f, ir_value x, int lanes) {
    if (lanes <= ir_lanes(f, x)) return x;
    ir_type type = ir_vector(ir_dtype(f, x), lanes);
    if (ir_is_const(f, x)) return ir_const(f, type, ir_at(f, x)->number);
    return ir_pure(f, (ir_instruction){.opcode = IR_SPLAT, .type = type, .operands = {x}});
}

ir_value ir_extract(ir_function *f, ir_value x, int lane) {
    if (ir_lanes(f, x) == 1) return x;
    ir_type type = ir_vector(ir_dtype(f, x), 1);
    if (ir_is_const(f, x)) return ir_const(f, type, ir_at(f, x)->number);
    if (ir_at(f, x)->opcode == IR_SPLAT) return ir_at(f, x)->operands[0];
    return ir_pure(f, (ir_instruction){.opcode = IR_EXTRACT, .type = type, .operands = {x}, .number = (uint64_t)lane});
}

ir_value ir_insert(ir_function *f, ir_value x, ir_value element, int lane) {
    if (ir_lanes(f, x) == 1) return element;
    ir_instruction in = {.opcode = IR_INSERT, .operands = {x, element}, .number = (uint64_t)lane};
    in.type = ir_at(f, x)->type;
    return ir_pure(f, in);
}

ir_value ir_shuffle(ir_function *f, ir_value a, ir_value b, const uint8_t *pattern, int lanes) {
    int width = ir_lanes(f, a);
    if (!ir_fits(f, lanes, IR_MAX_LANES, "lanes")) return IR_NONE;
    if (lanes == 1) return ir_extract(f, pattern[0] < width ? a : b, pattern[0] % width);
    ir_instruction in = {.opcode = IR_SHUFFLE, .type = ir_vector(ir_dtype(f, a), lanes), .operands = {a, b}};
    memcpy(in.pattern, pattern, (size_t)lanes);
    return ir_pure(f, in);
}

ir_value ir_half(ir_function *f, ir_value x, int which) {
    int lanes = ir_lanes(f, x) / 2;
    uint8_t pattern[IR_MAX_LANES] = {0};
    for (int i = 0; i < lanes; i++) pattern[i] = (uint8_t)(which * lanes + i);
    return ir_shuffle(f, x, x, pattern, lanes);
}

ir_value ir_any(ir_function *f, ir_value mask) {
    if (ir_lanes(f, mask) == 1 || ir_is_const(f, mask)) return ir_extract(f, mask, 0);
    return ir_pure(f, (ir_instruction){.opcode = IR_ANY, .type = ir_vector(TY_BOOL, 1), .operands = {mask}});
}

/* A small constant in the count moves to the lanes' side, so that the copies of an unrolled body share one splat. */
ir_value ir_first_lanes(ir_function *f, ir_value count, int lanes) {
    if (ir_highest(f, count) <= 0 || ir_lowest(f, count) >= lanes)
        return ir_const(f, ir_vector(TY_BOOL, lanes), ir_lowest(f, count) >= lanes);
    const int64_t small = 1024;
    ir_value numbers = ir_lane_numbers(f, TY_I32, lanes), added = ir_at(f, count)->operands[1];
    if (ir_is_apply(f, count, OP_ADD) && ir_is_const(f, added) && ir_highest(f, added) < small &&
        ir_lowest(f, added) > -small) {
        count = ir_at(f, count)->operands[0];
        numbers = ir_sub(f, numbers, ir_cast(f, added, TY_I32));
    }
    count = ir_with_int(f, OP_MIN, ir_with_int(f, OP_MAX, count, -2 * small), 2 * small);
    return ir_less(f, numbers, ir_cast(f, count, TY_I32));
}

/* A sum is added one part at a time, the outermost first and constants last, so that most of an address leaves the
 * inner loops and the rest fits an addressing mode. */
ir_value ir_offset(ir_function *f, ir_value pointer, ir_value elements) {
    if (ir_is(f, elements, 0)) return pointer;
    ir_instruction sum = *ir_at(f, elements), base = *ir_at(f, pointer);
    if (sum.opcode == IR_APPLY && sum.number == OP_ADD && sum.type.dtype == TY_I64) {
        bool swap = !ir_is_const(f, sum.operands[1]) && ir_depth(f, sum.operands[0]) > ir_depth(f, sum.operands[1]);
        bool simple = ir_is_const(f, sum.operands[1]) || ir_depth(f, sum.operands[0]) != ir_depth(f, sum.operands[1]);
        if (simple) return ir_offset(f, ir_offset(f, pointer, sum.operands[swap]), sum.operands[!swap]);
    }
    if (base.opcode == IR_OFFSET && ir_dtype(f, base.operands[1]) == sum.type.dtype) {
        ir_value inner = base.operands[1];
        if (ir_is_const(f, inner) && ir_is_const(f, elements))
            return ir_offset(f, base.operands[0], ir_add(f, inner, elements));
        if (!ir_is_const(f, elements) && (ir_is_const(f, inner) || ir_depth(f, inner) > ir_depth(f, elements)))
            return ir_offset(f, ir_offset(f, base.operands[0], elements), inner);
    }
    return ir_pure(f, (ir_instruction){.opcode = IR_OFFSET, .type = base.type, .operands = {pointer, elements}});
}

ir_value ir_retype(ir_function *f, ir_value address, ir_type type) {
    if (ir_at(f, address)->type.pointer == type.pointer && ir_dtype(f, address) == type.dtype) return address;
    return ir_pure(f, (ir_instruction){.opcode = IR_RETYPE, .type = type, .operands = {address}});
}

ir_value ir_anchor(ir_function *f) { return ir_ordered(f, (ir_instruction){.opcode = IR_ANCHOR}); }

static ir_value mask_for(ir_function *f, ir_value mask, int lanes) {
    return !mask || ir_is(f, mask, 1) ? IR_NONE : ir_splat(f, mask, lanes);
}

/* Loads and stores never have the dtype bool: they go by way of u8. */
static ir_value load(ir_function *f, ir_value pointer, ir_value offsets, int lanes, ir_value mask, ir_value anchor) {
    ty_dtype dtype = ir_dtype(f, pointer);
    if (ir_is(f, mask, 0)) return ir_const(f, ir_vector(dtype, lanes), 0);
    ir_instruction in = {.opcode = offsets ? IR_GATHER : IR_LOAD, .operands = {[2] = anchor, offsets}};
    in.type = ir_vector(dtype == TY_BOOL ? TY_U8 : dtype, lanes);
    in.operands[0] = ir_retype(f, pointer, ir_pointer((ty_dtype)in.type.dtype));
    in.operands[1] = mask_for(f, mask, lanes);
    ir_value loaded = anchor ? ir_pure(f, in) : ir_ordered(f, in);
    return dtype == TY_BOOL ? ir_with_int(f, OP_NE, loaded, 0) : loaded;
}

static void store(ir_function *f, ir_value pointer, ir_value offsets, ir_value value, ir_value mask,
                  ir_store_kind kind) {
    if (ir_is(f, mask, 0)) return;
    if (ir_dtype(f, value) == TY_BOOL) value = ir_cast(f, value, TY_U8);
    ir_instruction in = {.opcode = offsets ? IR_SCATTER : IR_STORE, .operands = {[2] = value, offsets}, .number = kind};
    in.operands[0] = ir_retype(f, pointer, ir_pointer(ir_dtype(f, value)));
    in.operands[1] = mask_for(f, mask, ir_lanes(f, value));
    ir_ordered(f, in);
}

ir_value ir_load(ir_function *f, ir_value pointer, int lanes, ir_value mask, ir_value anchor) {
    return load(f, pointer, IR_NONE, lanes, mask, anchor);
}

ir_value ir_gather(ir_function *f, ir_value pointer, ir_value offsets, ir_value mask, ir_value anchor) {
    return load(f, pointer, offsets, ir_lanes(f, offsets), mask, anchor);
}

void ir_store(ir_function *f, ir_value pointer, ir_value value, ir_value mask) {
    store(f, pointer, IR_NONE, value, mask, IR_STORE_CACHED);
}

void ir_stream(ir_function *f, ir_value pointer, ir_value value) {
    store(f, pointer, IR_NONE, value, IR_NONE, IR_STORE_STREAMED);
}

void ir_scatter(ir_function *f, ir_value pointer, ir_value offsets, ir_value value, ir_value mask) {
    store(f, pointer, offsets, ir_splat(f, value, ir_lanes(f, offsets)), mask, IR_STORE_CACHED);
}

void ir_prefetch(ir_function *f, ir_value pointer, int level) {
    ir_ordered(f, (ir_instruction){.opcode = IR_PREFETCH, .operands = {pointer}, .number = (uint64_t)level});
}

void ir_barrier(ir_function *f) { ir_ordered(f, (ir_instruction){.opcode = IR_BARRIER}); }

ir_value ir_read(ir_function *f, ir_value pointer, ir_value index) {
    return ir_load(f, ir_offset(f, pointer, index), 1, IR_NONE, IR_NONE);
}

void ir_write(ir_function *f, ir_value pointer, ir_value index, ir_value value) {
    ir_store(f, ir_offset(f, pointer, index), value, IR_NONE);
}
