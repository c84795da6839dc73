/* Mnemonics: an opcode from one of the tables, then modifiers and types that the opcode allows. */
#include "ptx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    ptx_type type;
} types[] = {
    {"pred", {TYPE_UNSIGNED, 1, false}}, {"b8", {TYPE_UNSIGNED, 8, false}},   {"b16", {TYPE_UNSIGNED, 16, false}},
    {"b32", {TYPE_UNSIGNED, 32, false}}, {"b64", {TYPE_UNSIGNED, 64, false}}, {"u8", {TYPE_UNSIGNED, 8, false}},
    {"u16", {TYPE_UNSIGNED, 16, false}}, {"u32", {TYPE_UNSIGNED, 32, false}}, {"u64", {TYPE_UNSIGNED, 64, false}},
    {"s8", {TYPE_SIGNED, 8, false}},     {"s16", {TYPE_SIGNED, 16, false}},   {"s32", {TYPE_SIGNED, 32, false}},
    {"s64", {TYPE_SIGNED, 64, false}},   {"f16", {TYPE_FLOAT, 16, false}},    {"f32", {TYPE_FLOAT, 32, false}},
    {"f64", {TYPE_FLOAT, 64, false}},    {"bf16", {TYPE_BFLOAT, 16, false}},  {"tf32", {TYPE_TF32, 32, false}},
    {"f16x2", {TYPE_FLOAT, 16, true}},   {"bf16x2", {TYPE_BFLOAT, 16, true}},
};

enum { LESS = OUTCOME_LESS, EQUAL = OUTCOME_EQUAL, GREATER = OUTCOME_GREATER, UNORDERED = OUTCOME_UNORDERED };

static const struct {
    const char *name;
    unsigned class;
    int value;
} modifiers[] = {
    {"rn", HAS_ROUNDING, ROUND_NEAREST},
    {"rz", HAS_ROUNDING, ROUND_ZERO},
    {"rm", HAS_ROUNDING, ROUND_DOWN},
    {"rp", HAS_ROUNDING, ROUND_UP},
    {"rna", HAS_ROUNDING, ROUND_AWAY},
    {"rni", HAS_INTEGRAL, ROUND_NEAREST},
    {"rzi", HAS_INTEGRAL, ROUND_ZERO},
    {"rmi", HAS_INTEGRAL, ROUND_DOWN},
    {"rpi", HAS_INTEGRAL, ROUND_UP},
    {"eq", HAS_COMPARISON, EQUAL},
    {"ne", HAS_COMPARISON, LESS | GREATER},
    {"lt", HAS_COMPARISON, LESS},
    {"le", HAS_COMPARISON, LESS | EQUAL},
    {"gt", HAS_COMPARISON, GREATER},
    {"ge", HAS_COMPARISON, GREATER | EQUAL},
    {"equ", HAS_COMPARISON, EQUAL | UNORDERED},
    {"neu", HAS_COMPARISON, LESS | GREATER | UNORDERED},
    {"ltu", HAS_COMPARISON, LESS | UNORDERED},
    {"leu", HAS_COMPARISON, LESS | EQUAL | UNORDERED},
    {"gtu", HAS_COMPARISON, GREATER | UNORDERED},
    {"geu", HAS_COMPARISON, GREATER | EQUAL | UNORDERED},
    {"num", HAS_COMPARISON, LESS | EQUAL | GREATER},
    {"nan", HAS_COMPARISON, UNORDERED},
    {"global", HAS_SPACE, SPACE_GLOBAL},
    {"shared", HAS_SPACE, SPACE_SHARED},
    {"local", HAS_SPACE, SPACE_FRAME},
    {"param", HAS_SPACE, SPACE_PARAMETER},
    {"v2", HAS_VECTOR, 2},
    {"v4", HAS_VECTOR, 4},
    {"x1", HAS_VECTOR, 1},
    {"x2", HAS_VECTOR, 2},
    {"x4", HAS_VECTOR, 4},
    {"nc", HAS_HINT, 0},
    {"uni", HAS_HINT, 0},
    {"volatile", HAS_HINT, 0},
    {"ftz", HAS_FTZ, 0},
    {"sat", HAS_SAT, 0},
    {"approx", HAS_APPROX, 0},
    {"full", HAS_APPROX, 0},
    {"NaN", HAS_NAN, 0},
    {"cc", HAS_CARRY, 0},
    {"trans", HAS_TRANSPOSE, 0},
};

static const opcode control_opcodes[] = {
    {"bra", 1, HAS_HINT, NULL, FLOW_BRANCH}, {"call", -1, HAS_HINT, NULL, FLOW_CALL}, {"ret", 0, 0, NULL, FLOW_RETURN},
    {"exit", 0, 0, NULL, FLOW_EXIT},         {"bar.sync", 1, 0, NULL, FLOW_BARRIER},  {NULL, 0, 0, NULL, FLOW_NEXT},
};

bool decode_type(const char *name, ptx_type *type) {
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(name, types[i].name) != 0) continue;
        *type = types[i].type;
        return true;
    }
    return false;
}

static bool decode_modifier(const char *name, instruction *in) {
    if (in->source_type.kind == TYPE_NONE && decode_type(name, in->type.kind ? &in->source_type : &in->type))
        return true;
    ptx_type again;
    if (in->modifiers & HAS_SHAPE && decode_type(name, &again)) return again.kind == in->source_type.kind;
    if (strncmp(name, "m64n", 4) == 0) {
        char *depth = NULL;
        in->modifiers |= HAS_SHAPE;
        in->vector = (int)strtol(name + 4, &depth, 10);
        return strcmp(depth, "k16") == 0;
    }
    for (size_t i = 0; i < COUNT_OF(modifiers); i++) {
        if (strcmp(name, modifiers[i].name) != 0) continue;
        unsigned class = modifiers[i].class;
        in->modifiers |= class;
        if (class & (HAS_ROUNDING | HAS_INTEGRAL)) in->rounding = (rounding)modifiers[i].value;
        if (class == HAS_COMPARISON) in->comparison = (unsigned)modifiers[i].value;
        if (class == HAS_SPACE) in->space = (space)modifiers[i].value;
        if (class == HAS_VECTOR) in->vector = modifiers[i].value;
        return true;
    }
    return false;
}

static bool decode_as(const opcode *op, const char *mnemonic, instruction *in) {
    size_t length = strlen(op->name);
    if (strncmp(mnemonic, op->name, length) != 0 || (mnemonic[length] != '.' && mnemonic[length] != '\0')) return false;
    *in = (instruction){.run = op->run, .flow = op->flow, .guard = NO_REGISTER, .vector = 1};
    for (const char *rest = mnemonic + length; *rest == '.';) {
        char name[32];
        size_t name_length = strcspn(rest + 1, ".");
        (void)snprintf(name, sizeof name, "%.*s", (int)name_length, rest + 1);
        if (!decode_modifier(name, in)) return false;
        rest += 1 + name_length;
    }
    return (in->modifiers & ~op->modifiers) == 0;
}

static bool type_suits(const opcode *table, ptx_type type) {
    if (table == integer_opcodes) return type.kind == TYPE_UNSIGNED || type.kind == TYPE_SIGNED;
    if (table == float_opcodes) return type.kind == TYPE_FLOAT && type.bits >= 32;
    return true;
}

const opcode *decode_mnemonic(const char *mnemonic, instruction *in) {
    const opcode *const tables[] = {move_opcodes, integer_opcodes,   float_opcodes,  convert_opcodes,
                                    warp_opcodes, warpgroup_opcodes, control_opcodes};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const opcode *op = tables[i]; op->name; op++)
            if (op->name[0] == mnemonic[0] && decode_as(op, mnemonic, in) && type_suits(tables[i], in->type)) return op;
    return NULL;
}
