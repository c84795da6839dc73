/* A parsed PTX module. Names are gone: every operand is a register, and immediates and addresses of variables are
 * registers that hold a constant. No function recurses, so each has its registers and its frame to itself for good. */
#ifndef STANDIN_PTX_H
#define STANDIN_PTX_H

#include "fault.h"

#define WARP_LANES 32
#define NO_REGISTER (-1)

/* The first registers of every module. Those with x, y and z take three places. */
enum {
    REGISTER_TID = 0,
    REGISTER_NTID = 3,
    REGISTER_CTAID = 6,
    REGISTER_NCTAID = 9,
    REGISTER_LANEID = 12,
    REGISTER_CARRY,
    REGISTER_SINK,
    REGISTER_FIRST_FREE
};

typedef enum type_kind { TYPE_NONE, TYPE_UNSIGNED, TYPE_SIGNED, TYPE_FLOAT, TYPE_BFLOAT, TYPE_TF32 } type_kind;

/* A predicate is an unsigned integer of one bit. */
typedef struct ptx_type {
    type_kind kind;
    int bits;
    bool pair; /* two of them in one register */
} ptx_type;

/* FRAME is a thread's local memory, which also holds the parameters of calls. */
typedef enum space { SPACE_GENERIC, SPACE_GLOBAL, SPACE_SHARED, SPACE_FRAME, SPACE_PARAMETER } space;

/* A comparison is the set of outcomes that make it true. */
enum { OUTCOME_LESS = 1, OUTCOME_EQUAL = 2, OUTCOME_GREATER = 4, OUTCOME_UNORDERED = 8 };

typedef enum rounding { ROUND_NEAREST, ROUND_ZERO, ROUND_DOWN, ROUND_UP, ROUND_AWAY } rounding;

/* The modifiers, and the classes of them, that an instruction may have. */
enum {
    HAS_ROUNDING = 1 << 0,
    HAS_INTEGRAL = 1 << 1, /* rounds to a whole number */
    HAS_COMPARISON = 1 << 2,
    HAS_SPACE = 1 << 3,
    HAS_VECTOR = 1 << 4,
    HAS_HINT = 1 << 5, /* about caches or uniformity, which changes no result */
    HAS_FTZ = 1 << 6,
    HAS_SAT = 1 << 7,
    HAS_APPROX = 1 << 8,
    HAS_NAN = 1 << 9,
    HAS_CARRY = 1 << 10,
    HAS_TRANSPOSE = 1 << 11,
    HAS_SHAPE = 1 << 12 /* of a wgmma, which then names its factors' type twice */
};

/* One register, several in braces or joined by a bar, or an address: a register plus `offset`. A wgmma's
 * are also in the module's `long_vectors`, from `offset`. */
typedef struct operand {
    int count;
    int registers[4];
    int64_t offset;
} operand;

typedef enum flow {
    FLOW_NEXT,
    FLOW_COLLECTIVE, /* goes on to the next, once the whole warp has come */
    FLOW_BRANCH,
    FLOW_CALL,   /* leaves the way back in operand 0 */
    FLOW_RETURN, /* by way of operand 0 */
    FLOW_BARRIER,
    FLOW_EXIT
} flow;

typedef struct warp warp;
typedef struct instruction instruction;
typedef void (*handler)(warp *w, const instruction *in);

struct instruction {
    handler run;
    flow flow;
    int guard; /* a predicate, or NO_REGISTER */
    bool guard_negated;
    ptx_type type, source_type; /* the first and the second that are named */
    unsigned modifiers;
    unsigned comparison;
    rounding rounding;
    space space;
    int vector; /* the count of .v2, .v4, .x1, .x2 or .x4, or the N of a wgmma; else 1 */
    int operand_count;
    operand operands[8];
    int target;
    int line;
};

typedef struct opcode {
    const char *name; /* with the leading modifiers that choose the operation */
    int operands;     /* -1 if it varies */
    unsigned modifiers;
    handler run;
    flow flow;
} opcode;

/* Each ends with a NULL name. Floats are those whose first type is a float. */
extern const opcode integer_opcodes[], float_opcodes[], convert_opcodes[], move_opcodes[], warp_opcodes[],
    warpgroup_opcodes[];

/* Fills in all that the mnemonic, such as "ld.global.v4.f32", says. Gives NULL if any part of it is unknown. */
const opcode *decode_mnemonic(const char *mnemonic, instruction *in);
bool decode_type(const char *name, ptx_type *type);

typedef struct extent {
    int offset, bytes;
} extent;

typedef struct function {
    char *name;
    struct module *module;
    bool is_kernel;
    int start; /* in the module's code; -1 until it is defined */
    int link;  /* the register that holds the way back */
    extent *parameters, result;
    int parameter_count;
    int parameter_bytes, shared_bytes, max_threads;
    /* From the CUBIN, and from cuFuncSetAttribute. */
    int machine_registers, machine_stack_bytes, max_dynamic_shared_bytes;
} function;

typedef struct constant {
    int number;
    uint64_t value;
} constant;

typedef struct module {
    instruction *code;
    function *functions;
    constant *constants;
    uint64_t *variables; /* device addresses */
    int *long_vectors;
    int long_vector_count, code_count, function_count, constant_count, variable_count;
    int register_count, frame_bytes;
    int local_bytes; /* the part of the frame that is declared .local */
    int arch;
} module;

/* These fault on what they do not understand, and leave the module fit to be freed. */
void ptx_parse(module *m, const char *source);
void cubin_load(module *m, const void *image);
void module_free(module *m);

#endif
