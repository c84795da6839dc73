/* The signature of each opcode, for the printer and the verifier. */
#include "backends/codegen/ir/ir.h"

#define KERNEL (IR_CPU | IR_GPU)
#define ANY (KERNEL | IR_HOST)

const ir_opcode_info ir_opcodes[IR_OPCODE_COUNT] = {
    [IR_NOTHING] = {"nothing", "", 0, 0},

    [IR_CONST] = {"const", "", 'v', ANY},
    [IR_LANES] = {"lanes", "", 'v', ANY},
    [IR_INPUT] = {"input", "", 'x', KERNEL},
    [IR_ARGUMENT] = {"argument", "", 'p', KERNEL},
    [IR_PARAMETER] = {"parameter", "", 'v', KERNEL},
    [IR_APPLY] = {"apply", "vVV", 'v', ANY},
    [IR_SPLAT] = {"splat", "v", 'v', ANY},
    [IR_EXTRACT] = {"extract", "v", 'v', ANY},
    [IR_INSERT] = {"insert", "vv", 'v', ANY},
    [IR_SHUFFLE] = {"shuffle", "vv", 'v', ANY},
    [IR_ANY] = {"any", "v", 'v', ANY},
    [IR_SCALE] = {"scale", "vv", 'v', IR_CPU},
    [IR_DOT] = {"dot", "vvv", 'v', KERNEL},
    [IR_ADD_HALVES] = {"add_halves", "vv", 'v', IR_CPU},
    [IR_ROUGH_EXP2] = {"rough_exp2", "v", 'v', IR_GPU},
    [IR_LOOK_UP] = {"look_up", "vv", 'v', IR_CPU},
    [IR_OFFSET] = {"offset", "pv", 'p', ANY},
    [IR_RETYPE] = {"retype", "x", 'x', ANY},
    [IR_SYMBOL] = {"symbol", "", 'p', IR_HOST},
    [IR_ACTUALS] = {"actuals", "xL", 'l', IR_HOST},
    [IR_VARIABLES] = {"variables", "rL", 'l', IR_GPU},

    [IR_ARRAY] = {"array", "", 'p', IR_CPU | IR_HOST},
    [IR_SHARED] = {"shared", "", 'p', IR_GPU},
    [IR_VARIABLE] = {"variable", "", 'r', ANY},
    [IR_FORMAL] = {"formal", "", 'x', IR_HOST},

    [IR_ANCHOR] = {"anchor", "", 'a', ANY},
    [IR_GET] = {"get", "r", 'x', ANY},
    [IR_LOAD] = {"load", "pVA", 'v', ANY},
    [IR_GATHER] = {"gather", "pVAv", 'v', ANY},
    [IR_SET] = {"set", "rx", 0, ANY},
    [IR_STORE] = {"store", "pVv", 0, ANY},
    [IR_SCATTER] = {"scatter", "pVvv", 0, ANY},
    [IR_PREFETCH] = {"prefetch", "p", 0, IR_CPU},
    [IR_BARRIER] = {"barrier", "", 0, ANY},
    [IR_CALL] = {"call", "p", 0, IR_CPU},
    [IR_CALL_C] = {"call", "pL", 'X', IR_HOST},
    [IR_FETCH_ADD] = {"fetch_add", "pv", 'v', IR_HOST},
    [IR_LOOP] = {"for", "vvv", 'v', ANY},
    [IR_IF] = {"if", "v", 0, ANY},
    [IR_RETURN] = {"return", "V", 0, IR_CPU | IR_HOST},

    [IR_EXCHANGE] = {"exchange", "vv", 'v', IR_GPU},
    [IR_MATRIX_LOAD] = {"matrix_load", "p", 'v', IR_GPU},
    [IR_MATRIX_MULTIPLY] = {"matrix_multiply", "vvv", 'v', IR_GPU},
    [IR_COPY_START] = {"copy_start", "ppV", 0, IR_GPU},
    [IR_COPY_GROUP] = {"copy_group", "", 0, IR_GPU},
    [IR_COPY_WAIT] = {"copy_wait", "", 0, IR_GPU},

    [IR_WARPGROUP_BEGIN] = {"warpgroup_begin", "L", 0, IR_GPU},
    [IR_WARPGROUP_MULTIPLY] = {"warpgroup_multiply", "xplv", 0, IR_GPU},
    [IR_WARPGROUP_GROUP] = {"warpgroup_group", "", 0, IR_GPU},
    [IR_WARPGROUP_WAIT] = {"warpgroup_wait", "L", 0, IR_GPU},
};
