/* The primitive ops. One table gives each its name, class, arity and dtype rule. */
#ifndef TARRY_LAZY_OP_H
#define TARRY_LAZY_OP_H

#include "lazy/scalar.h"

/* The comments list a node's sources, then its arguments. */
typedef enum op {
    /* Elementwise: the arithmetic of lazy/scalar.h, on sources of one shape. */
    OP_NEG = ARITHMETIC_NEG,
    OP_ABS,
    OP_FLOOR,
    OP_CEIL,
    OP_TRUNC,
    OP_ROUND,
    OP_SQRT,
    OP_EXP,
    OP_EXP2,
    OP_EXPM1,
    OP_LOG,
    OP_LOG2,
    OP_LOG1P,
    OP_SIN,
    OP_COS,
    OP_TAN,
    OP_TANH,
    OP_SIGMOID,
    OP_ERF,
    OP_BITCAST,
    OP_CAST,
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,
    OP_REM,
    OP_MAX,
    OP_MIN,
    OP_POW,
    OP_ATAN2,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_SHL,
    OP_SHR,
    OP_LT,
    OP_LE,
    OP_EQ,
    OP_NE,
    OP_WHERE,
    OP_MULACC,

    /* Reductions: (x; axis set). The result keeps the axes, with extent 1. MAX and MIN let NaN through. */
    OP_SUM,
    OP_PROD,
    OP_REDUCE_MAX,
    OP_REDUCE_MIN,
    OP_ARGMAX, /* i64: the first NaN, or else the first extreme, counted row-major over the reduced axes */
    OP_ARGMIN,

    /* Along one axis, keeping the shape: (x; axis). */
    OP_CUMSUM,
    OP_CUMPROD,
    OP_ARGSORT, /* i64; stable, ascending, NaN last, and -0 equal to 0 */

    /* Movement. */
    OP_VIEW,        /* (x; offset, strides): reshape, permute, expand, slice, flip and window in one */
    OP_PAD,         /* (x, fill of rank 0; the padding before each axis) */
    OP_CONCAT,      /* (parts; axis) */
    OP_GATHER,      /* (x, index; axis): as torch.gather, with equal extents off the axis */
    OP_SCATTER,     /* (base, index, values; axis): its inverse; of equal indices the last wins */
    OP_SCATTER_ADD, /* the same, adding in order */
    OP_UPDATE,      /* (base, values; offset, strides): the base with one view of it replaced */

    /* Leaves. CONST and SCALAR have one value throughout their shape. */
    OP_BUFFER,
    OP_INPUT,  /* (; number): a placeholder in a trace */
    OP_CONST,  /* (; bits): one of the library's own literals, compiled into kernels */
    OP_SCALAR, /* (; bits): a value that may change, passed at launch */
    OP_SIZE,   /* (; sym): an i64 of rank 0 */
    OP_IOTA,   /* i64: each element's row-major position */
    OP_EMPTY,  /* undefined elements, which the scheduler updates to make a CONCAT */

    /* Markers: they have the value of their first source. */
    OP_ALIAS,
    OP_CONTIGUOUS, /* stored in memory */
    OP_TRANSIENT,  /* (x; tag): kept to tile-local scratch if at all possible, and never merged across tags */
    OP_COPY,       /* on the node's backend */
    OP_CHECK,      /* (i64 index; low, extent): evaluation fails unless low <= index < extent throughout */
    OP_DETACH,
    OP_LEAF,      /* gradients collect here */
    OP_COMPOSITE, /* (decomposition, inputs and saved values; any): with a gradient rule of its own */

    /* With other processes; see exchange.h. */
    OP_EXCHANGE, /* (the exchange before it if any, data; kind, reduction, root) */
    OP_AWAIT,    /* the scheduler's end of an EXCHANGE, which then is only its start */
    OP_COUNT
} op;

typedef enum op_class {
    OP_CLASS_ELEMENTWISE,
    OP_CLASS_REDUCE,
    OP_CLASS_SCAN,
    OP_CLASS_MOVEMENT,
    OP_CLASS_LEAF,
    OP_CLASS_MARKER,
    OP_CLASS_EFFECT
} op_class;

/* The kinds of dtype that an op takes. */
enum { OP_TAKES_BOOL = 1, OP_TAKES_INTEGER = 2, OP_TAKES_FLOAT = 4 };

typedef struct op_info {
    const char *name;
    op_class class;
    int arity; /* -1 for any number */
    unsigned takes;
    int cost;   /* roughly, in additions */
    bool exact; /* exactly rounded, so that it may be folded or run early */
} op_info;

extern const op_info op_table[OP_COUNT];

static inline bool op_is(op o, op_class class) { return op_table[o].class == class; }
static inline bool op_is_comparison(op o) { return o >= OP_LT && o <= OP_NE; }
static inline bool op_gives_positions(op o) { return o == OP_ARGMAX || o == OP_ARGMIN || o == OP_ARGSORT; }

#endif
