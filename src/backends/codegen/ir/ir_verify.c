/* One walk over the blocks in program order. The IR is structured, so a value dominates a use exactly if the walk has
 * passed it and has not yet left its block. Each check gives the broken invariant in words, or NULL. */
#include "backends/codegen/ir/ir_verify.h"

#include <string.h>

#define REQUIRE(condition, fault)                                                                                      \
    do {                                                                                                               \
        if (!(condition)) return fault;                                                                                \
    } while (0)

typedef enum visibility { UNSEEN, IN_SCOPE, OUT_OF_SCOPE } visibility;

typedef struct verifier {
    const ir_function *f;
    uint8_t *values; /* the visibility of each */
    ir_value at;     /* the instruction that is being checked */
} verifier;

static bool same(ir_type a, ir_type b) { return a.dtype == b.dtype && a.lanes == b.lanes && a.pointer == b.pointer; }
static bool is_scalar(ir_type type, ty_dtype dtype) { return same(type, ir_vector(dtype, 1)); }
static bool is_integer(ir_type type) { return !type.pointer && dtype_is_integer((ty_dtype)type.dtype); }

static ir_type operand_type(const ir_function *f, const ir_instruction *in, int i) {
    return ir_at(f, in->operands[i])->type;
}

/* Whether the instruction gives what a letter of ir_opcode_info asks for. */
static bool is_of_kind(const ir_instruction *in, char kind) {
    char result = ir_opcodes[in->opcode].result;
    if (result == 'x' || (result == 'X' && in->type.lanes)) result = in->type.pointer ? 'p' : 'v';
    if (kind == 'x') return result == 'p' || result == 'v';
    return result == kind;
}

static const char *check_operands(const verifier *c, const ir_instruction *in) {
    const char *kinds = ir_opcodes[in->opcode].operands;
    for (size_t i = 0; i < IR_MAX_OPERANDS; i++) {
        ir_value operand = in->operands[i];
        REQUIRE(!operand || i < strlen(kinds), "it has too many operands");
        if (i >= strlen(kinds)) continue;
        bool optional = kinds[i] < 'a';
        REQUIRE(operand || optional, "an operand is missing");
        if (!operand) continue;
        REQUIRE(operand > 0 && operand < c->at, "an operand's number is not below its own");
        REQUIRE(c->values[operand] == IN_SCOPE, "an operand does not dominate it");
        REQUIRE(is_of_kind(ir_at(c->f, operand), optional ? (char)(kinds[i] - 'A' + 'a') : kinds[i]),
                "an operand is the wrong one of a value, a pointer, a variable and an anchor");
    }
    return NULL;
}

static const char *check_result(const ir_instruction *in) {
    char kind = ir_opcodes[in->opcode].result;
    if (!kind || kind == 'a' || kind == 'l' || (kind == 'X' && !in->type.lanes)) return NULL;
    int lanes = in->type.lanes;
    REQUIRE(dtype_valid((ty_dtype)in->type.dtype), "its dtype is not valid");
    REQUIRE(lanes >= 1 && lanes <= IR_MAX_LANES && !(lanes & (lanes - 1)), "its lanes are not a power of two in range");
    REQUIRE(!in->type.pointer || lanes == 1, "a pointer has several lanes");
    REQUIRE(kind != (in->type.pointer ? 'v' : 'p'), "its type is a pointer where a value is due, or the reverse");
    REQUIRE(in->range.low <= in->range.high, "its range is empty");
    return NULL;
}

static const char *check_conversion(const ir_function *f, op o, ty_dtype from, ty_dtype to) {
    REQUIRE(to != TY_BOOL, "it converts to bool");
    if (o == OP_BITCAST) {
        REQUIRE(from != TY_BOOL && dtype_size(from) == dtype_size(to), "a bitcast changes the size");
        return NULL;
    }
    if (f->machine == IR_GPU && from == TY_F32 && to == TY_BF16) return NULL;
    bool f16_and_f32 = (from == TY_F16 && to == TY_F32) || (from == TY_F32 && to == TY_F16);
    REQUIRE(f16_and_f32 || (!dtype_is_narrow_float(from) && !dtype_is_narrow_float(to)),
            "a cast of a narrow float is not between f16 and f32");
    return NULL;
}

static const char *check_arithmetic(const ir_function *f, const ir_instruction *in, op o, ty_dtype dtype) {
    bool is_float = dtype_is_float(dtype);
    unsigned kind = is_float ? OP_TAKES_FLOAT : dtype == TY_BOOL ? OP_TAKES_BOOL : OP_TAKES_INTEGER;
    REQUIRE(!dtype_is_narrow_float(dtype), "it computes in a narrow float");
    REQUIRE(op_table[o].takes & kind, "the op does not take this dtype");
    bool gpu_maximum = f->machine == IR_GPU && o == OP_MAX && dtype == TY_F32;
    REQUIRE(!is_float || gpu_maximum || (o != OP_MAX && o != OP_MIN), "MAX and MIN are for integers");
    REQUIRE(is_float || (o != OP_ABS && o != OP_POW), "ABS and POW are for floats");
    bool calls_library = is_float && (op_table[o].transcendental || o == OP_REM);
    REQUIRE(!calls_library || in->type.lanes == 1 || f->machine == IR_GPU, "it calls the C library on a vector");
    const ir_instruction *right = ir_at(f, in->operands[1]);
    if (is_float || right->opcode != IR_CONST) return NULL;
    REQUIRE((o != OP_DIV && o != OP_REM) || right->number != 0, "it divides an integer by 0");
    REQUIRE((o != OP_SHL && o != OP_SHR) || right->number < 8 * dtype_size(dtype), "it shifts by the width or more");
    return NULL;
}

static const char *check_apply(const ir_function *f, const ir_instruction *in) {
    REQUIRE(in->number < OP_COUNT && op_is((op)in->number, OP_CLASS_ELEMENTWISE), "its op is not elementwise");
    op o = (op)in->number;
    int arity = op_table[o].arity, first = o == OP_WHERE;
    for (int i = 0; i < 3; i++) REQUIRE((i < arity) == (in->operands[i] != IR_NONE), "its op has another arity");
    ir_type type = operand_type(f, in, first);
    for (int i = 0; i < arity; i++) REQUIRE(operand_type(f, in, i).lanes == in->type.lanes, "its lanes differ");
    for (int i = first; i < arity; i++) REQUIRE(same(operand_type(f, in, i), type), "its operands' dtypes differ");
    if (o == OP_CAST || o == OP_BITCAST) return check_conversion(f, o, (ty_dtype)type.dtype, (ty_dtype)in->type.dtype);
    REQUIRE(in->type.dtype == (op_is_comparison(o) ? TY_BOOL : type.dtype), "its result has the wrong dtype");
    if (o != OP_WHERE) return check_arithmetic(f, in, o, (ty_dtype)type.dtype);
    REQUIRE(operand_type(f, in, 0).dtype == TY_BOOL, "its condition is not a bool");
    return NULL;
}

/* A load, a gather, a store or a scatter of `data`. */
static const char *check_access(const ir_function *f, const ir_instruction *in, ir_type data) {
    ir_type offsets = operand_type(f, in, 3);
    REQUIRE(data.dtype == operand_type(f, in, 0).dtype, "its data and its pointer differ in dtype");
    REQUIRE(data.dtype != TY_BOOL, "it accesses bools, rather than u8");
    REQUIRE(!in->operands[1] || same(operand_type(f, in, 1), ir_vector(TY_BOOL, data.lanes)),
            "its mask is not a bool for each lane");
    REQUIRE(!in->operands[3] || (is_integer(offsets) && offsets.lanes == data.lanes),
            "its offsets are not an integer for each lane");
    REQUIRE(in->number == IR_STORE_CACHED || (in->opcode == IR_STORE && !in->operands[1] && data.lanes > 1),
            "only a store of a whole vector can be non-temporal");
    return NULL;
}

static const char *check_input(const ir_function *f, const ir_instruction *in) {
    bool of_gpu = in->number >= IR_INPUT_THREAD;
    REQUIRE(in->number <= IR_INPUT_ROUND, "there is no such input");
    REQUIRE(in->number == IR_INPUT_WORKSPACE || of_gpu == (f->machine == IR_GPU), "this machine lacks the input");
    REQUIRE(same(in->type, in->number <= IR_INPUT_PRIVATE ? ir_pointer(TY_U8) : ir_vector(TY_I64, 1)),
            "the input has another type");
    return NULL;
}

static bool is_pattern_in_range(const ir_instruction *in, int operand_lanes) {
    for (int i = 0; i < in->type.lanes; i++)
        if (in->pattern[i] >= 2 * operand_lanes) return false;
    return true;
}

/* A kernel's function returns an i64, and a C function always the same as its last instruction does. */
static bool fits_result(const ir_function *f, const ir_instruction *in) {
    const ir_instruction *last = ir_at(f, f->blocks.at[0].last);
    if (f->machine != IR_HOST) return in->operands[0] && is_scalar(operand_type(f, in, 0), TY_I64);
    return !in->operands[0] == !last->operands[0] && same(operand_type(f, in, 0), operand_type(f, last, 0));
}

static bool are_words(ir_type operand, ir_type result) {
    return result.dtype == TY_I32 && result.lanes >= 4 &&
           (same(operand, result) || same(operand, ir_vector(TY_U32, result.lanes)));
}

/* Whether the types, and the number, are those that the opcode's comment in ir.h gives. */
static bool fits_signature(const ir_function *f, const ir_instruction *in) {
    ir_type type = in->type, a = operand_type(f, in, 0), b = operand_type(f, in, 1), c = operand_type(f, in, 2);
    switch (in->opcode) {
    case IR_LANES: return is_integer(type) && type.lanes > 1;
    case IR_PARAMETER: return type.lanes == 1;
    case IR_SPLAT: return is_scalar(a, (ty_dtype)type.dtype) && type.lanes > 1;
    case IR_EXTRACT: return is_scalar(type, (ty_dtype)a.dtype) && in->number < a.lanes;
    case IR_INSERT: return same(type, a) && is_scalar(b, (ty_dtype)a.dtype) && in->number < a.lanes;
    case IR_SHUFFLE: return same(a, b) && type.dtype == a.dtype && is_pattern_in_range(in, a.lanes);
    case IR_ANY: return a.dtype == TY_BOOL && is_scalar(type, TY_BOOL);
    case IR_SCALE: return type.dtype == TY_F32 && same(a, type) && same(b, type);
    case IR_DOT:
        return are_words(a, type) && are_words(b, type) && same(c, type) && in->number <= IR_DOT_SIGNED &&
               (f->machine != IR_GPU || in->number >= IR_DOT_MIXED);
    case IR_ADD_HALVES:
    case IR_LOOK_UP: return are_words(a, type) && are_words(b, type);
    case IR_ROUGH_EXP2: return type.dtype == TY_F32 && same(a, type);
    case IR_OFFSET: return same(a, type) && is_integer(b) && b.lanes == 1;
    case IR_RETYPE: return (a.pointer || is_scalar(a, TY_I64)) && (type.pointer || is_scalar(type, TY_I64));
    case IR_SYMBOL: return in->number < f->symbols.count;
    case IR_ARRAY: return (int64_t)in->number > 0;
    case IR_GET: return same(a, type);
    case IR_SET: return same(a, b);
    case IR_PREFETCH: return in->number <= 3;
    case IR_CALL: return a.dtype == TY_I64;
    case IR_FETCH_ADD: return a.dtype == TY_I64 && is_scalar(b, TY_I64) && same(b, type);
    case IR_LOOP: return is_integer(type) && type.lanes == 1 && same(a, type) && same(b, type) && same(c, type);
    case IR_IF: return is_scalar(a, TY_BOOL);
    case IR_RETURN: return fits_result(f, in);
    case IR_EXCHANGE: return same(a, type) && is_scalar(b, TY_I64);
    case IR_MATRIX_LOAD: return same(type, ir_vector(TY_U32, 4));
    case IR_MATRIX_MULTIPLY:
        return a.lanes * dtype_size((ty_dtype)a.dtype) == 16 && same(b, ir_vector(TY_U32, 2)) &&
               same(c, ir_vector(TY_F32, 4)) && same(c, type) &&
               (in->number == TY_F16 || in->number == TY_BF16 || in->number == TY_F32);
    case IR_VARIABLES: return same(a, ir_vector(TY_F32, 4));
    case IR_WARPGROUP_MULTIPLY:
        return (b.dtype == TY_F16 || b.dtype == TY_BF16) &&
               (same(a, b) || (same(a, ir_vector((ty_dtype)b.dtype, 8)) && !(in->number & IR_TRANSPOSES_A)));
    case IR_COPY_START: return !in->operands[2] || is_scalar(c, TY_BOOL);
    default: return true;
    }
}

static const char *check_types(const ir_function *f, const ir_instruction *in) {
    switch (in->opcode) {
    case IR_INPUT: return check_input(f, in);
    case IR_APPLY: return check_apply(f, in);
    case IR_LOAD:
    case IR_GATHER: return check_access(f, in, in->type);
    case IR_STORE:
    case IR_SCATTER: return check_access(f, in, operand_type(f, in, 2));
    default: return fits_signature(f, in) ? NULL : "its types or its number do not fit its opcode";
    }
}

static const char *check_place(const ir_function *f, const ir_instruction *in, int32_t block) {
    bool is_loop = in->opcode == IR_LOOP, is_if = in->opcode == IR_IF;
    bool declares =
        in->opcode == IR_ARRAY || in->opcode == IR_SHARED || in->opcode == IR_VARIABLE || in->opcode == IR_FORMAL;
    bool may_return = !in->next && (block == 0 || f->machine == IR_HOST);
    REQUIRE(in->block == (is_loop ? in->body : block), "it names another block than the one that holds it");
    REQUIRE(!in->body != (is_loop || is_if) && (is_if || !in->otherwise), "its blocks do not fit its opcode");
    REQUIRE(!is_loop || ir_highest(f, in->operands[2]) > 0, "its step is not positive");
    REQUIRE(!declares || block == 0, "a declaration is outside the function's own block");
    REQUIRE(in->opcode != IR_RETURN || may_return, "a return is not the function's last instruction");
    return NULL;
}

static const char *check_block(verifier *c, int32_t block, int32_t parent, ir_value owner);

static const char *check_instruction(verifier *c, ir_value v, int32_t block) {
    const ir_instruction *in = ir_at(c->f, v);
    c->at = v;
    REQUIRE(c->values[v] == UNSEEN, "it is listed twice");
    REQUIRE((unsigned)in->opcode < IR_OPCODE_COUNT && ir_opcodes[in->opcode].machines & c->f->machine,
            "this machine lacks the opcode");
    const char *fault = check_operands(c, in);
    if (!fault) fault = check_result(in);
    if (!fault) fault = check_types(c->f, in);
    if (!fault) fault = check_place(c->f, in, block);
    c->values[v] = IN_SCOPE;
    if (!fault && in->body) fault = check_block(c, in->body, block, v);
    if (!fault && in->otherwise) fault = check_block(c, in->otherwise, block, v);
    if (in->opcode == IR_LOOP) c->values[v] = OUT_OF_SCOPE;
    return fault;
}

static const char *check_block(verifier *c, int32_t block, int32_t parent, ir_value owner) {
    const ir_function *f = c->f;
    c->at = owner;
    REQUIRE(block >= 0 && (size_t)block < f->blocks.count, "there is no such block");
    const ir_block *b = &f->blocks.at[block], *around = &f->blocks.at[parent];
    int loops = ir_at(f, owner)->opcode == IR_LOOP;
    REQUIRE(b->owner == owner && b->parent == parent, "its block belongs to another");
    REQUIRE(!owner || (b->depth == around->depth + 1 && b->loop_depth == around->loop_depth + loops),
            "its block has the wrong depth");
    REQUIRE(b->elided == 0, "a loop that needed no block has not ended");
    for (ir_value v = b->first; v; v = ir_at(f, v)->next) {
        REQUIRE(v > 0 && (size_t)v < f->instructions.count, "what follows it is no instruction");
        const char *fault = check_instruction(c, v, block);
        if (fault) return fault;
    }
    for (ir_value v = b->first; v; v = ir_at(f, v)->next) c->values[v] = OUT_OF_SCOPE;
    return NULL;
}

static const char *check_function(verifier *c) {
    const ir_function *f = c->f;
    c->at = f->blocks.at[f->current].owner;
    REQUIRE(f->current == 0, "it has not ended");
    REQUIRE(f->blocks.at[0].open, "more has ended than was begun");
    const char *fault = check_block(c, 0, 0, IR_NONE);
    if (fault) return fault;
    for (c->at = 1; (size_t)c->at < f->instructions.count; c->at++)
        REQUIRE(c->values[c->at] != UNSEEN, "it is in no block");
    c->at = IR_NONE;
    REQUIRE(f->machine == IR_GPU || ir_at(f, f->blocks.at[0].last)->opcode == IR_RETURN, "it does not return");
    return NULL;
}

bool ir_verify(const ir_function *f) {
    verifier c = {.f = f, .values = memory_zeroed(f->instructions.count, sizeof *c.values)};
    if (!c.values) return false;
    const char *fault = check_function(&c);
    memory_free(c.values);
    if (!fault) return true;
    if (!c.at) return error_false(TY_ERROR_INTERNAL, "lowering left a broken %s in the loop IR: %s", f->name, fault);
    ir_opcode opcode = ir_at(f, c.at)->opcode;
    return error_false(TY_ERROR_INTERNAL, "lowering left a broken %s in the loop IR: at v%d (%s), %s", f->name, c.at,
                       (unsigned)opcode < IR_OPCODE_COUNT ? ir_opcodes[opcode].name : "?", fault);
}
