/* A kernel: what the scheduler hands to a backend. It says what to compute, and nothing about tiles, vectors or
 * threads. It names no buffer and no offset, so equal kernels share one program.
 *
 * A kernel is a list of stages, run in order. Each stage is a nest of loops over its axes, with a list of values in
 * SSA form and the stores that it makes. In a kernel of several stages, all begin with the same `row_axes` axes, and
 * a stage reads only what earlier ones wrote in the same row. So a backend may take any tile of rows through all the
 * stages, with the values between them in scratch memory. The one exception is a stage that `sums_rows`. */
#ifndef TARRY_SCHEDULE_KERNEL_KERNEL_H
#define TARRY_SCHEDULE_KERNEL_KERNEL_H

#include "base/memory.h"
#include "base/text.h"
#include "lazy/op.h"

#define KERNEL_MAX_AXES 32

/* A position in the stage's values. Operands come before their users. */
typedef int32_t value_id;
#define NO_VALUE (-1)

/* One term of an address. Both are i64, and the stride depends on no axis: it is a CONST or a PARAMETER. */
typedef struct kernel_term {
    value_id index; /* usually an AXIS; else a quotient, a remainder or a gathered index */
    value_id stride;
} kernel_term;

/* The element at the sum of index * stride, from the start of an argument or of the row's part of a scratch. An
 * argument's address has its offset added in, so the sum may be negative. */
typedef struct kernel_access {
    bool scratch;
    int32_t number; /* of the argument or the scratch */
    int32_t term_count;
    kernel_term *terms;
} kernel_access;

typedef enum value_kind {
    VALUE_CONST,     /* `bits` */
    VALUE_PARAMETER, /* launch parameter `number`, as a scalar of the dtype */
    VALUE_AXIS,      /* the i64 position on axis `number` */
    VALUE_LOAD,      /* `access`; where operands[0], if any, is false it touches no memory and gives 0 */
    VALUE_OP         /* `op` on the operands: elementwise, or a reduction or scan over the inner axes */
} value_kind;

/* Narrow floats are only loaded, stored, selected and cast; see base/scalar.h. */
typedef struct kernel_value {
    value_kind kind;
    op op;
    ty_dtype dtype;
    value_id operands[3];
    uint32_t axes; /* bit i: it varies along axis i */
    int32_t number;
    scalar bits;
    bool is_size; /* a CONST that came from a shape, and may become a PARAMETER */
    kernel_access access;
} kernel_value;

typedef struct kernel_store {
    kernel_access access;
    value_id value;
    bool add; /* to what is there; only in a SCATTER */
} kernel_store;

typedef enum stage_kind {
    /* No inner axes. */
    STAGE_MAP,
    /* One value reduces over all the inner axes, of which there may be none. The values that use it are its epilogue,
     * and the stores vary along outer axes only. A float SUM of a MUL may leave the products unrounded: it is a
     * contraction, whose M, N and batch axes follow from the `axes` of the two factors. */
    STAGE_REDUCE,
    /* One inner axis, and one store: of a CUMSUM, CUMPROD or ARGSORT along it. */
    STAGE_SCAN,
    /* One store, made in order along the inner axes. Different outer positions never store to one element. */
    STAGE_SCATTER
} stage_kind;

typedef struct kernel_axis {
    value_id extent; /* an i64 CONST or PARAMETER; it may be 0 */
    /* The power of four that the extent rounds up to; of its bound, if it is dynamic. A kernel's sizes may turn from
     * CONST into PARAMETER between runs while its results stay the same to the bit. So whatever decides the order of
     * a sum may look at this, and at which strides are 1, but not at the value of a size or at its being constant. */
    int64_t magnitude;
} kernel_axis;

typedef struct kernel_stage {
    stage_kind kind;
    /* The outer axes come first, slowest first in the stored results; their positions are independent. */
    int32_t axis_count, outer_count;
    /* Its SUM runs over the last row axis too, so that axis is not shared out. It stores no scratch, its epilogue loads
     * none, and no stage reads it. */
    bool sums_rows;
    kernel_axis axes[KERNEL_MAX_AXES];
    int32_t value_count, store_count;
    kernel_value *values;
    /* An argument that is stored to may be the same memory as one that is loaded, at the same position. So at each
     * position every load comes before the first store, no position is computed twice, and a destination holds no
     * partial results. */
    kernel_store *stores;
} kernel_stage;

typedef struct kernel_argument {
    ty_dtype dtype; /* its address is aligned to this, and no further */
    bool written;
} kernel_argument;

/* Memory that lives as long as one row is worked on. Accesses to it leave the row axes out. */
typedef struct kernel_scratch {
    ty_dtype dtype;
    int64_t row_elements; /* an upper bound */
    bool transient;       /* it is inside a composite, so a product with one of its zeros may be taken as 0 */
} kernel_scratch;

typedef struct kernel {
    int32_t row_axes; /* 0 with several stages means that there is one row */
    int32_t stage_count, argument_count, scratch_count, parameter_count;
    kernel_stage *stages;
    kernel_argument *arguments;
    kernel_scratch *scratches;
} kernel;

/* The kernel as text. Kernels of equal text are equal, so it serves as a cache key. */
void kernel_print(text *out, const kernel *k);
/* A copy that lies wholly in the arena, or NULL. */
kernel *kernel_copy(arena *a, const kernel *k);

#endif
