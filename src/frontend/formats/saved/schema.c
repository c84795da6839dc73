#include "frontend/formats/saved/schema.h"

#include "base/memory.h"

#include <string.h>

static const word words[] = {
    {"input", "op index", .kind = WORD_INPUT},
    {"tensor", "op index", .kind = WORD_TENSOR},
    {"axis", "op index", .kind = WORD_AXIS},
    {"read", "op of", .kind = WORD_READ},
    {"require", "op of origin what", .kind = WORD_REQUIRE},
    {"size_add", "op of", .kind = WORD_SIZE_OP, .size_op = sym_add},
    {"size_mul", "op of", .kind = WORD_SIZE_OP, .size_op = sym_mul},
    {"size_div", "op of", .kind = WORD_SIZE_OP, .size_op = sym_floor_div},
    {"size_min", "op of", .kind = WORD_SIZE_OP, .size_op = sym_min},
    {"size_max", "op of", .kind = WORD_SIZE_OP, .size_op = sym_max},

    {"neg", "op of", .op = OP_NEG},
    {"abs", "op of", .op = OP_ABS},
    {"floor", "op of", .op = OP_FLOOR},
    {"ceil", "op of", .op = OP_CEIL},
    {"trunc", "op of", .op = OP_TRUNC},
    {"round", "op of", .op = OP_ROUND},
    {"sqrt", "op of", .op = OP_SQRT},
    {"exp", "op of", .op = OP_EXP},
    {"exp2", "op of", .op = OP_EXP2},
    {"expm1", "op of", .op = OP_EXPM1},
    {"log", "op of", .op = OP_LOG},
    {"log2", "op of", .op = OP_LOG2},
    {"log1p", "op of", .op = OP_LOG1P},
    {"sin", "op of", .op = OP_SIN},
    {"cos", "op of", .op = OP_COS},
    {"tan", "op of", .op = OP_TAN},
    {"tanh", "op of", .op = OP_TANH},
    {"sigmoid", "op of", .op = OP_SIGMOID},
    {"erf", "op of", .op = OP_ERF},
    {"bitcast", "op of dtype", .op = OP_BITCAST},
    {"cast", "op of dtype", .op = OP_CAST},
    {"add", "op of", .op = OP_ADD},
    {"sub", "op of", .op = OP_SUB},
    {"mul", "op of", .op = OP_MUL},
    {"div", "op of", .op = OP_DIV},
    {"rem", "op of", .op = OP_REM},
    {"maximum", "op of", .op = OP_MAX},
    {"minimum", "op of", .op = OP_MIN},
    {"pow", "op of", .op = OP_POW},
    {"atan2", "op of", .op = OP_ATAN2},
    {"and", "op of", .op = OP_AND},
    {"or", "op of", .op = OP_OR},
    {"xor", "op of", .op = OP_XOR},
    {"shl", "op of", .op = OP_SHL},
    {"shr", "op of", .op = OP_SHR},
    {"lt", "op of", .op = OP_LT},
    {"le", "op of", .op = OP_LE},
    {"eq", "op of", .op = OP_EQ},
    {"ne", "op of", .op = OP_NE},
    {"where", "op of", .op = OP_WHERE},
    {"mulacc", "op of", .op = OP_MULACC},
    {"sum", "op of axes", .op = OP_SUM},
    {"prod", "op of axes", .op = OP_PROD},
    {"amax", "op of axes", .op = OP_REDUCE_MAX},
    {"amin", "op of axes", .op = OP_REDUCE_MIN},
    {"argmax", "op of axes", .op = OP_ARGMAX},
    {"argmin", "op of axes", .op = OP_ARGMIN},
    {"cumsum", "op of axis", .op = OP_CUMSUM},
    {"cumprod", "op of axis", .op = OP_CUMPROD},
    {"argsort", "op of axis", .op = OP_ARGSORT},
    {"view", "op of shape strides offset", .op = OP_VIEW},
    {"pad", "op of before after", .op = OP_PAD},
    {"concat", "op of axis", .op = OP_CONCAT},
    {"gather", "op of axis", .op = OP_GATHER},
    {"scatter", "op of axis", .op = OP_SCATTER},
    {"scatter_add", "op of axis", .op = OP_SCATTER_ADD},
    {"update", "op of strides offset", .op = OP_UPDATE},
    {"const", "op dtype shape bits", .op = OP_CONST},
    {"scalar", "op dtype shape bits", .op = OP_SCALAR},
    {"size", "op value", .op = OP_SIZE},
    {"iota", "op shape", .op = OP_IOTA},
    {"alias", "op of", .op = OP_ALIAS},
    {"contiguous", "op of", .op = OP_CONTIGUOUS},
    {"transient", "op of tag", .op = OP_TRANSIENT},
    {"check", "op of low extent origin message", .op = OP_CHECK},
};

const word *schema_find(const char *name) {
    for (const word *w = words; w < words + COUNT_OF(words); w++)
        if (strcmp(w->name, name) == 0) return w;
    return NULL;
}

const word *schema_of_op(op o) {
    for (const word *w = words; w < words + COUNT_OF(words); w++)
        if (w->kind == WORD_OP && w->op == o) return w;
    return NULL;
}
