/* The primitive ops, and what is known of each. All of it comes from the rows of ops.def. */
#ifndef TARRY_LAZY_OP_H
#define TARRY_LAZY_OP_H

#include "base/dtype.h"

typedef enum op {
#define OP(id, ...) OP_##id,
#include "lazy/ops.def"
} op;

/* Outside the enum, so that a switch can name every op. */
enum {
    OP_COUNT = 0
#define OP(...) +1
#include "lazy/ops.def"
};

typedef enum op_class {
    OP_CLASS_ELEMENTWISE,
    OP_CLASS_REDUCE,
    OP_CLASS_SCAN,
    OP_CLASS_MOVEMENT,
    OP_CLASS_LEAF,
    OP_CLASS_MARKER,
    OP_CLASS_EFFECT,
    OP_CLASS_CONTROL
} op_class;

/* The kinds of dtype that an op takes. */
enum { OP_TAKES_BOOL = 1, OP_TAKES_INTEGER = 2, OP_TAKES_FLOAT = 4 };

/* What an op needs besides its sources; see attributes.h. */
typedef enum attribute {
    ATTR_NONE,
    ATTR_DTYPE,
    ATTR_SHAPE,
    ATTR_BACKEND,
    ATTR_BITS,
    ATTR_NUMBER,
    ATTR_VALUE,
    ATTR_AXIS,
    ATTR_AXES,
    ATTR_TAG,
    ATTR_STRIDES,
    ATTR_OFFSET,
    ATTR_BEFORE,
    ATTR_AFTER,
    ATTR_LOW,
    ATTR_EXTENT,
    ATTR_ORIGIN,
    ATTR_MESSAGE,
    ATTR_PARAMETERS,
    ATTR_KIND,
    ATTR_REDUCTION,
    ATTR_ROOT,
    ATTR_COUNT
} attribute;

enum { OP_MAX_ATTRIBUTES = 4 };

/* A function of C's <math.h> with the op's arity, in both precisions. Cast it to its own type to call it. */
typedef struct op_libm {
    const char *name; /* of the f64 one; NULL if the op has none */
    void (*f64)(void), (*f32)(void);
} op_libm;

typedef struct op_info {
    const char *name;
    op_class class;
    int arity; /* -1 for any number from 1 */
    unsigned takes;
    int cost;  /* roughly, in additions */
    int since; /* the first version of the saved format that has it as a step, or 0 */

    bool exact;          /* exactly rounded, so that it may be folded or run early */
    bool linear;         /* in its float sources, so that its gradient rule reads none of their values */
    bool transcendental; /* no machine has an instruction for it: code inlines an approximation, or calls `libm` */
    bool comparison;     /* it gives bools */
    bool positions;      /* it gives i64 positions */
    op folds;            /* of a reduction or a scan: ADD, MUL, MAX or MIN */
    op_libm libm;
    attribute attributes[OP_MAX_ATTRIBUTES + 1]; /* up to ATTR_NONE, in the order in which they are printed and saved */
} op_info;

extern const op_info op_table[OP_COUNT];

static inline bool op_is(op o, op_class class) { return op_table[o].class == class; }
static inline bool op_is_comparison(op o) { return op_table[o].comparison; }
static inline bool op_gives_positions(op o) { return op_table[o].positions; }

static inline bool op_takes(op o, ty_dtype dtype) {
    unsigned kind = dtype == TY_BOOL ? OP_TAKES_BOOL : dtype_is_float(dtype) ? OP_TAKES_FLOAT : OP_TAKES_INTEGER;
    return (op_table[o].takes & kind) != 0;
}

/* The dtype in which the op is computed on operands of this one: f32 for narrow floats, and u8 for bools unless the op
 * is logical. So a backend needs no arithmetic on either. */
ty_dtype op_working_dtype(op o, ty_dtype dtype);

#endif
