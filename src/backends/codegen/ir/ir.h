/* The loop IR: structured SSA over scalars and vectors, which the printers turn into text one instruction at a time.
 * It has loops and IFs but no phis: what changes between iterations is a variable. ir_verify.c checks the invariants.
 *
 * The builder optimises as it goes, by constant folding, CSE and loop-invariant code motion: a pure instruction is
 * placed outside every loop that it does not depend on. So it must be safe wherever its operands are known: a divisor
 * is made safe by a select, never by an enclosing IF. After a failure, such as memory running out, the builder goes on
 * with harmless values, and ir_finish tells. */
#ifndef TARRY_BACKENDS_CODEGEN_IR_IR_H
#define TARRY_BACKENDS_CODEGEN_IR_IR_H

#include "base/error.h"
#include "base/list.h"
#include "base/table.h"
#include "lazy/scalar.h"

#define IR_MAX_LANES 16
#define IR_MAX_OPERANDS 4

/* An instruction, and the value that it gives. */
typedef int32_t ir_value;
#define IR_NONE 0

/* A bool is one bit in a register and one byte in memory. A pointer has one lane, and the dtype of its elements. */
typedef struct ir_type {
    uint8_t dtype, lanes;
    bool pointer;
} ir_type;

/* The comments list the operands, then what `number` holds. */
typedef enum ir_opcode {
    IR_NOTHING,

    /* Pure. */
    IR_CONST,     /* (; the bits of every lane) */
    IR_LANES,     /* 0, 1, 2 and so on */
    IR_INPUT,     /* (; ir_input_kind) */
    IR_ARGUMENT,  /* (; which): the address of one of the kernel's arguments */
    IR_PARAMETER, /* (; which) */
    /* (operands of equal lanes; op): an elementwise op as machines have it. Unlike in lazy/scalar.h, an integer divisor
     * is neither 0 nor an overflowing -1, a shift count is below the width, a float cast to an integer is in range, and
     * no cast is to bool. MAX and MIN are for integers, ABS and POW for floats, and the only cast of a narrow float is
     * between f16 and f32. Transcendentals and a float REM are calls of the C library's functions, on one lane. A GPU
     * also casts f32 to bf16, and has a MAX of f32s that gives NaN if either is. */
    IR_APPLY,
    IR_SPLAT,      /* (scalar) */
    IR_EXTRACT,    /* (vector; lane) */
    IR_INSERT,     /* (vector, scalar; lane) */
    IR_SHUFFLE,    /* (a, b): lane i is lane pattern[i] of a followed by b */
    IR_ANY,        /* (bools): whether a lane is true */
    IR_SCALE,      /* (x, n): x * 2^n, of whole vectors of f32 on a target that `scales` */
    IR_ROUGH_EXP2, /* (f32): 2^x on a GPU, to 2 ulp, with 0 for a subnormal result */
    /* These three take whole vectors of 32-bit words, signed or not, and give i32s. */
    IR_DOT,        /* (a, b, sums; ir_dot_kind): adds the products of the parts of a's and b's words to the sums */
    IR_ADD_HALVES, /* (a, b): each 16 bits by themselves */
    IR_LOOK_UP,    /* (table, indices): each byte, which is below 16, picks one of the 16 that the table repeats */
    IR_OFFSET,     /* (pointer, integer count of elements) */
    IR_RETYPE,     /* (pointer or i64): the same address, as a pointer to another dtype or as an i64 */
    IR_SYMBOL,     /* (; position in `symbols`): the address of a function or of data, as a pointer to u8 */
    IR_ACTUALS,    /* (value, IR_ACTUALS or none): the arguments of an IR_CALL_C, as a linked list; it has no value */
    IR_VARIABLES,  /* (variable, IR_VARIABLES or none): likewise, the sums of a wgmma */

    /* Memory of the function's own, which is declared at its start. */
    IR_ARRAY,    /* (; elements): a pointer to memory of one thread, aligned for any vector */
    IR_SHARED,   /* a pointer to the start of the memory that a GPU's block of threads shares */
    IR_VARIABLE, /* a register that can be assigned */
    IR_FORMAL,   /* the next argument in a C function's signature */

    /* In order. Masks and anchors are optional. A lane that is masked off touches no memory, and loads as 0. Every
     * opcode from IR_SET on has an effect, and so is live. */
    IR_ANCHOR,    /* the earliest place to which a load may be hoisted; see ir_anchor */
    IR_GET,       /* (variable) */
    IR_LOAD,      /* (pointer, mask, anchor): contiguous elements */
    IR_GATHER,    /* (pointer, mask, anchor, offsets) */
    IR_SET,       /* (variable, value) */
    IR_STORE,     /* (pointer, mask, value; ir_store_kind) */
    IR_SCATTER,   /* (pointer, mask, value, offsets) */
    IR_PREFETCH,  /* (pointer, which may be any address; the level of the cache) */
    IR_BARRIER,   /* (; ir_barrier_kind): a GPU's block of threads meets; a CPU's non-temporal stores are seen */
    IR_CALL,      /* (pointer to i64s; microkernel): calls another function, with these as its parameters */
    IR_CALL_C,    /* (pointer to a C function, IR_ACTUALS): its type is that of the result, or has no lanes for void */
    IR_FETCH_ADD, /* (pointer to i64, i64): atomic, with relaxed ordering */
    IR_LOOP,      /* (begin, end, step): runs `body` while its own value, the counter, is below the end */
    IR_IF,        /* (bool): runs `body`, or else `otherwise` */
    IR_RETURN,    /* (the result, or none for void): ends the function; on IR_HOST it may also end an inner block */

    /* In order, on a GPU. All the threads of a warp run the first three together. */
    IR_EXCHANGE,        /* (value, i64): the value that the warp's thread of that number has */
    IR_MATRIX_LOAD,     /* (pointer to shared memory; whether to transpose): ldmatrix of four matrices, as four u32s */
    IR_MATRIX_MULTIPLY, /* (a, b, c; the dtype in a and b): mma of 16 x 8 f32s, on 16 bytes of a and two u32s of b */
    IR_COPY_START,      /* (shared pointer, global pointer, mask): starts to copy 16 aligned bytes, or zeros */
    IR_COPY_GROUP,      /* closes a group of copies */
    IR_COPY_WAIT,       /* (; count): until all but that many of the thread's newest groups are done */

    /* In order, on Hopper, by four warps together; see gpu/warpgroup.h. The sums are IR_VARIABLES. */
    IR_WARPGROUP_BEGIN,    /* (sums): lets products take registers that other instructions have used */
    IR_WARPGROUP_MULTIPLY, /* (a, b, sums, the bytes between b's panels; ir_product_flag): starts a wgmma */
    IR_WARPGROUP_GROUP,    /* closes a group of products */
    IR_WARPGROUP_WAIT,     /* (sums; count): until all but that many of the newest groups are done */

    IR_OPCODE_COUNT
} ir_opcode;

/* The machine that a kernel's function is for, or IR_HOST for a C function (host.h). As bits, they also make a set. */
typedef enum ir_machine { IR_CPU = 1, IR_GPU = 2, IR_HOST = 4 } ir_machine;

/* A letter stands for each kind of operand or result: v for a scalar or vector, p for a pointer, x for either, r for a
 * variable, a for an anchor and l for a list. A capital marks an operand that may be IR_NONE, or a result
 * that may be void. */
typedef struct ir_opcode_info {
    const char *name, *operands;
    char result; /* or 0 */
    unsigned machines;
} ir_opcode_info;

extern const ir_opcode_info ir_opcodes[IR_OPCODE_COUNT];

typedef enum ir_input_kind {
    IR_INPUT_WORKSPACE, /* a pointer to u8 that all workers share */
    IR_INPUT_PRIVATE,   /* the same, of this worker alone. The inputs below are i64. */
    IR_INPUT_THREADS,
    IR_INPUT_BEGIN, /* the range of work items to do */
    IR_INPUT_END,
    IR_INPUT_THREAD, /* on a GPU: the thread's number in its block */
    IR_INPUT_BLOCK,
    IR_INPUT_ROUND /* the number of this launch, of a function that is launched several times */
} ir_input_kind;

/* Additions wrap. Any target has the first, and the others need its `byte_products`. */
typedef enum ir_dot_kind {
    IR_DOT_HALVES, /* two i16 x i16 */
    IR_DOT_PAIRS,  /* two u8 x i8 to each half of the sum; their own sum must fit an i16 */
    IR_DOT_MIXED,  /* four u8 x i8 */
    IR_DOT_SIGNED  /* four i8 x i8 */
} ir_dot_kind;

/* A non-temporal store goes past the caches. Its size and its address are multiples of the target's vector_bytes. */
typedef enum ir_store_kind { IR_STORE_CACHED, IR_STORE_NON_TEMPORAL } ir_store_kind;

/* The second also shows a GPU's writes to shared memory to the wgmmas that follow. */
typedef enum ir_barrier_kind { IR_PLAIN_BARRIER, IR_BEFORE_WARPGROUPS } ir_barrier_kind;

typedef enum ir_product_flag { IR_TRANSPOSES_A = 1, IR_TRANSPOSES_B = 2, IR_REPLACES_SUMS = 4 } ir_product_flag;

/* What is known of every lane of an i64: it lies in low..high, and its lowest `zeros` bits are 0. */
typedef struct ir_range {
    int64_t low, high;
    int zeros;
} ir_range;

typedef struct ir_instruction {
    ir_opcode opcode;
    ir_type type;
    bool live; /* set by ir_finish; printers skip the others */
    ir_value operands[IR_MAX_OPERANDS];
    uint64_t number;
    uint8_t pattern[IR_MAX_LANES];
    ir_range range;
    int32_t block;           /* the scope of its value; for a loop's counter, the body */
    int32_t body, otherwise; /* blocks, or 0 */
    ir_value next;           /* in its block */
} ir_instruction;

typedef struct ir_block {
    ir_value first, last, owner; /* the owner is a loop or an IF */
    int32_t parent, depth, loop_depth;
    int32_t elided; /* the open loops in it that run exactly once, and so have no block */
    bool open;
} ir_block;

/* A comment in the printed IR. It is no instruction, so it changes neither the code nor the numbers of values. */
typedef struct ir_comment {
    int32_t block;
    ir_value after; /* IR_NONE at the block's start */
    const char *text;
} ir_comment;

/* Block 0 is the function's body. */
typedef struct ir_function {
    ir_machine machine;
    const char *name; /* for people */
    arena memory;
    LIST(ir_comment) notes;
    LIST(ir_instruction) instructions;
    LIST(ir_block) blocks;
    LIST(const char *) symbols; /* in `memory` */
    table known;                /* the pure instructions, for CSE */
    int32_t current;
    bool failed;
} ir_function;

/* The name is not copied. On failure there is nothing to free. */
bool ir_start(ir_function *f, ir_machine machine, const char *name);
/* Marks the live instructions, after verifying the function if settings_verify(). Gives false, with the error recorded,
 * if that or any step of the building failed. */
bool ir_finish(ir_function *f);
void ir_free(ir_function *f);

/* Records a choice of the lowering, such as a tile's shape, which TARRY_DEBUG=loops prints where the builder stands. */
void ir_note(ir_function *f, const char *format, ...) PRINTF_LIKE(2, 3);
/* The bound check of a lowering's fixed arrays: whether count <= capacity. If not, the function fails with an internal
 * error that names `what` there are too many of. */
bool ir_fits(ir_function *f, int64_t count, int64_t capacity, const char *what);

/* The address is valid until the next instruction is made. */
static inline const ir_instruction *ir_at(const ir_function *f, ir_value v) { return &f->instructions.at[v]; }
static inline ty_dtype ir_dtype(const ir_function *f, ir_value v) { return (ty_dtype)ir_at(f, v)->type.dtype; }
static inline int ir_lanes(const ir_function *f, ir_value v) { return ir_at(f, v)->type.lanes; }
static inline ir_type ir_vector(ty_dtype dtype, int lanes) { return (ir_type){(uint8_t)dtype, (uint8_t)lanes, false}; }
static inline ir_type ir_pointer(ty_dtype dtype) { return (ir_type){(uint8_t)dtype, 1, true}; }

/* The ways to add an instruction as it is: shared and hoisted; at the end of the current block; at the start of the
 * function; or with a body, which is the current block until ir_end. */
ir_value ir_pure(ir_function *f, ir_instruction instruction);
ir_value ir_ordered(ir_function *f, ir_instruction instruction);
ir_value ir_declare(ir_function *f, ir_opcode opcode, ir_type type, int64_t elements);
ir_value ir_open(ir_function *f, ir_instruction instruction);
/* The number of blocks around the place from which a value is known. */
int ir_depth(const ir_function *f, ir_value v);

/* Constants and inputs. */
ir_value ir_const(ir_function *f, ir_type type, scalar bits);
ir_value ir_int(ir_function *f, int64_t value);
ir_value ir_bool(ir_function *f, bool value);
/* A scalar of the dtype of `like`. */
ir_value ir_float_like(ir_function *f, ir_value like, double value);
ir_value ir_int_like(ir_function *f, ir_value like, int64_t value);
ir_value ir_lane_numbers(ir_function *f, ty_dtype dtype, int lanes);
ir_value ir_input(ir_function *f, ir_input_kind kind);
ir_value ir_argument(ir_function *f, int number, ty_dtype dtype);
ir_value ir_parameter(ir_function *f, int number, ty_dtype dtype);
/* Whether v is a constant, or an integer or bool constant of that value. */
bool ir_is_const(const ir_function *f, ir_value v);
bool ir_is(const ir_function *f, ir_value v, int64_t value);
static inline bool ir_is_apply(const ir_function *f, ir_value v, op o) {
    return ir_at(f, v)->opcode == IR_APPLY && ir_at(f, v)->number == o;
}
/* Promises that an i64 lies in low..high wherever it is known. */
ir_value ir_assume(ir_function *f, ir_value v, int64_t low, int64_t high);
static inline int64_t ir_highest(const ir_function *f, ir_value v) { return ir_at(f, v)->range.high; }
static inline int64_t ir_lowest(const ir_function *f, ir_value v) { return ir_at(f, v)->range.low; }

/* IR_APPLY. A scalar operand beside vectors stands for all lanes, and operands that the op lacks are IR_NONE. */
ir_value ir_apply(ir_function *f, op o, ir_value a, ir_value b, ir_value c);
ir_value ir_cast(ir_function *f, ir_value x, ty_dtype to);
ir_value ir_bitcast(ir_function *f, ir_value x, ty_dtype to);
static inline ir_value ir_unary(ir_function *f, op o, ir_value a) { return ir_apply(f, o, a, IR_NONE, IR_NONE); }
static inline ir_value ir_binary(ir_function *f, op o, ir_value a, ir_value b) { return ir_apply(f, o, a, b, IR_NONE); }
static inline ir_value ir_add(ir_function *f, ir_value a, ir_value b) { return ir_binary(f, OP_ADD, a, b); }
static inline ir_value ir_sub(ir_function *f, ir_value a, ir_value b) { return ir_binary(f, OP_SUB, a, b); }
static inline ir_value ir_mul(ir_function *f, ir_value a, ir_value b) { return ir_binary(f, OP_MUL, a, b); }
static inline ir_value ir_div(ir_function *f, ir_value a, ir_value b) { return ir_binary(f, OP_DIV, a, b); }
static inline ir_value ir_min(ir_function *f, ir_value a, ir_value b) { return ir_binary(f, OP_MIN, a, b); }
static inline ir_value ir_max(ir_function *f, ir_value a, ir_value b) { return ir_binary(f, OP_MAX, a, b); }
static inline ir_value ir_less(ir_function *f, ir_value a, ir_value b) { return ir_binary(f, OP_LT, a, b); }
static inline ir_value ir_equal(ir_function *f, ir_value a, ir_value b) { return ir_binary(f, OP_EQ, a, b); }
static inline ir_value ir_select(ir_function *f, ir_value condition, ir_value a, ir_value b) {
    return ir_apply(f, OP_WHERE, condition, a, b);
}
static inline ir_value ir_mulacc(ir_function *f, ir_value a, ir_value b, ir_value c) {
    return ir_apply(f, OP_MULACC, a, b, c);
}
/* With a number, in x's dtype, as the second operand. */
ir_value ir_with_int(ir_function *f, op o, ir_value x, int64_t value);
ir_value ir_with_float(ir_function *f, op o, ir_value x, double value);
ir_value ir_not(ir_function *f, ir_value x);
/* Of two masks, either of which may be IR_NONE for all lanes. */
ir_value ir_both(ir_function *f, ir_value a, ir_value b);
/* For integers that are not negative. A divisor of 0 counts as 1. */
ir_value ir_divide_up(ir_function *f, ir_value x, ir_value divisor);
ir_value ir_round_up(ir_function *f, ir_value x, int64_t multiple);

/* Lanes. Splatting a vector gives it back. */
ir_value ir_splat(ir_function *f, ir_value x, int lanes);
ir_value ir_extract(ir_function *f, ir_value x, int lane);
ir_value ir_insert(ir_function *f, ir_value x, ir_value element, int lane);
ir_value ir_shuffle(ir_function *f, ir_value a, ir_value b, const uint8_t *pattern, int lanes);
/* The lower (0) or upper (1) half of the lanes. */
ir_value ir_half(ir_function *f, ir_value x, int which);
ir_value ir_any(ir_function *f, ir_value mask);
/* The mask of the first `count` lanes, for any i64 count. */
ir_value ir_first_lanes(ir_function *f, ir_value count, int lanes);

/* The parts of words. */
ir_value ir_dot(ir_function *f, ir_dot_kind kind, ir_value a, ir_value b, ir_value sums);
ir_value ir_add_halves(ir_function *f, ir_value a, ir_value b);
ir_value ir_look_up(ir_function *f, ir_value bytes, ir_value indices);

/* Memory. */
ir_value ir_offset(ir_function *f, ir_value pointer, ir_value elements);
ir_value ir_retype(ir_function *f, ir_value address, ir_type type);
ir_value ir_array(ir_function *f, ty_dtype dtype, int64_t elements);
ir_value ir_shared(ir_function *f, ty_dtype dtype, int64_t elements);
/* A load that names an anchor promises that its memory is readable and unchanged everywhere after the anchor where its
 * operands are known. That makes it pure: it is shared by CSE, and hoisted as far as the anchor. */
ir_value ir_anchor(ir_function *f);
ir_value ir_load(ir_function *f, ir_value pointer, int lanes, ir_value mask, ir_value anchor);
ir_value ir_gather(ir_function *f, ir_value pointer, ir_value offsets, ir_value mask, ir_value anchor);
void ir_store(ir_function *f, ir_value pointer, ir_value value, ir_value mask);
void ir_store_non_temporal(ir_function *f, ir_value pointer, ir_value value);
void ir_scatter(ir_function *f, ir_value pointer, ir_value offsets, ir_value value, ir_value mask);
/* In place of a level: into the first cache, as a line that is about to be written. */
#define IR_FOR_WRITING 0
void ir_prefetch(ir_function *f, ir_value pointer, int level);
void ir_barrier(ir_function *f);
/* One element, in order and without a mask. */
ir_value ir_read(ir_function *f, ir_value pointer, ir_value index);
void ir_write(ir_function *f, ir_value pointer, ir_value index, ir_value value);

/* A variable of the type of `initial`, which is assigned to it here. */
ir_value ir_variable(ir_function *f, ir_value initial);
ir_value ir_get(ir_function *f, ir_value variable);
void ir_set(ir_function *f, ir_value variable, ir_value value);

/* Control. Each ir_loop and ir_if lasts until its ir_end. A loop gives its counter, of the integer dtype of its
 * bounds; the step is positive. A loop that is known to run exactly once gets no block. */
ir_value ir_loop(ir_function *f, ir_value begin, ir_value end, ir_value step);
/* From 0 to count - 1. */
ir_value ir_repeat(ir_function *f, ir_value count);
void ir_if(ir_function *f, ir_value condition);
void ir_else(ir_function *f);
void ir_end(ir_function *f);
void ir_return(ir_function *f, ir_value result);

#endif
