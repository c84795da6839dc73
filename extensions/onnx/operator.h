/* What an operator is written with. It is called while the model is traced, or run uncompiled, and builds its outputs
 * from the public ops.
 *
 * A value is a tensor, or is *known*: a few elements on the host, which may be dynamic sizes. Constants and shapes are
 * known, and so is what the operators that fold make of them, so arithmetic on shapes launches nothing.
 *
 * Failures stick, as error tensors do. After the first, each call here gives something harmless (a default, an empty
 * list, an error tensor), and the walk reports that first one with the node's name. So an operator checks only what its
 * own C code relies on, such as a rank that it indexes a shape by. */
#ifndef TARRY_ONNX_OPERATOR_H
#define TARRY_ONNX_OPERATOR_H

#include "model.h"

typedef struct onnx_call onnx_call;

typedef struct onnx_value {
    ty_dtype dtype;
    int narrow_type;              /* as in onnx_tensor */
    ty_dims shape;                /* sizes, which may be dynamic */
    const onnx_element *elements; /* row-major; NULL unless it is known */
    ty_tensor *tensor;            /* NULL if it is known */
    const onnx_call *origin;      /* the call whose output it is, or NULL */

    /* For onnx_know. */
    bool is_fixable;  /* it follows from constants, sizes and small inputs alone */
    bool folds_again; /* its origin gives a known value once its inputs are known */
    int depth;        /* of a chain of such values */
    const onnx_element *stored;
    const struct onnx_value *memo;
    uint64_t memo_stamp;
} onnx_value;

/* One application of an operator. Inputs that are left out are NULL. */
struct onnx_call {
    struct onnx_frame *frame;
    const onnx_node *node;
    int opset;
    size_t input_count, output_count;
    onnx_value **in, **out;
    bool must_fold; /* onnx_know is asking, so a dynamic size may be fixed if nothing else gives a known value */
    bool passes_on; /* its outputs are values of a subgraph, with origins of their own */
    uint64_t asked[ONNX_MAX_ATTRIBUTES / 64]; /* a bit for each of the node's attributes that has been read */
};

/* Gives output 0; or NULL, if it has failed or has set that output itself. */
typedef ty_tensor *(*onnx_builder)(onnx_call *c);

enum { ONNX_MANY = 1 << 20 };

/* A row of the table. It serves every opset from `since` on, and asks c->opset where those differ. */
typedef struct onnx_operator {
    const char *name; /* after its domain and a dot, unless that is ONNX's own */
    int since;
    int min_inputs, max_inputs; /* the first min_inputs are present */
    onnx_builder build;
    bool folds;  /* it gives known outputs for known inputs, where it can */
    int variant; /* for a builder that serves several rows, as these two are */
    ty_tensor *(*unary)(ty_tensor *x);
    ty_tensor *(*binary)(ty_tensor *a, ty_tensor *b);
} onnx_operator;

/* Each file of operators has a table that ends in {0}, and is named in table.c. */
const onnx_operator *onnx_find_operator(const char *domain, const char *type);

typedef struct onnx_list {
    size_t count;
    int64_t *at;
} onnx_list;

/* Integers from here on, in attributes and in lists of sizes, are given as INT64_MAX; and likewise below its negation.
 */
#define ONNX_VAST ((int64_t)1 << 40)

/* Failures. The first gives NULL, so that a builder can return it. The second notes the thread's latest failure unless
 * the status is TY_OK, and the third if the size is TY_SYM_ERROR. */
ty_tensor *onnx_fail(onnx_call *c, ty_status status, const char *format, ...) PRINTF_LIKE(3, 4);
bool onnx_ok(onnx_call *c, ty_status status);
int64_t onnx_checked(onnx_call *c, int64_t size);
bool onnx_failed(const onnx_call *c);
/* Zeroed memory that lasts until the model has been walked, or NULL. */
void *onnx_scratch(onnx_call *c, size_t count, size_t size);

/* Attributes. One of another type is a failure. A vendor's operator gains attributes without a new opset, so there it
 * is also a failure to leave one unread. */

/* NULL if the node has none of that name. */
const onnx_attribute *onnx_attribute_of(onnx_call *c, const char *name, onnx_attribute_type type);
/* The same, but its absence is a failure. */
const onnx_attribute *onnx_required(onnx_call *c, const char *name, onnx_attribute_type type);
int64_t onnx_int(onnx_call *c, const char *name, int64_t otherwise);
int64_t onnx_required_int(onnx_call *c, const char *name);
double onnx_float(onnx_call *c, const char *name, double otherwise);
const char *onnx_string(onnx_call *c, const char *name, const char *otherwise);
/* The position of a string among words that spaces separate, such as "DCR CRD". The first is the default. */
int onnx_choice(onnx_call *c, const char *name, const char *words);
/* A list of any length, whose `at` is NULL if there is none; and one of up to TY_MAX_RANK. */
onnx_list onnx_int_list(onnx_call *c, const char *name);
ty_dims onnx_ints(onnx_call *c, const char *name, ty_dims otherwise);
/* An element type, such as Cast's "to". */
ty_dtype onnx_dtype(onnx_call *c, const char *name, ty_dtype otherwise);
/* An axis of a tensor of that rank, counted from the start; 0 after a failure. */
int onnx_axis(onnx_call *c, int64_t axis, int rank);

/* Inputs and outputs. */

static inline bool onnx_has(const onnx_call *c, size_t i) { return i < c->input_count && c->in[i]; }
/* NULL if it is left out. */
ty_tensor *onnx_input(onnx_call *c, size_t i);
/* The same, with f16 and bf16 widened to f32. */
ty_tensor *onnx_wide_input(onnx_call *c, size_t i);
/* Whether the node names that output. Setting one that it does not name does nothing. */
bool onnx_wants(const onnx_call *c, size_t i);
void onnx_set(onnx_call *c, size_t i, ty_tensor *t);
/* Gives NULL, so that a builder can return it. */
ty_tensor *onnx_set_value(onnx_call *c, size_t i, const onnx_value *v);

/* Inputs whose values decide a shape, an axis or a mode. An input that is left out gives an empty list, or `otherwise`.
 * Where such a value comes from a small input of the model, the trace is made for that input's values. */

/* Sizes, which may be dynamic or depend on data. */
onnx_list onnx_sizes(onnx_call *c, size_t i);
onnx_list onnx_sizes_of(onnx_call *c, onnx_value *given);
/* The same for the extents of a new tensor: those that depend on data, and have no bound, get the model's. */
int64_t onnx_bounded(onnx_call *c, int64_t size);
onnx_list onnx_extents(onnx_call *c, size_t i);
/* Plain numbers, for which dynamic sizes are fixed. Those that depend on data are a failure in a trace. */
onnx_list onnx_numbers(onnx_call *c, size_t i);
int64_t onnx_number(onnx_call *c, size_t i, int64_t otherwise);
/* The same for an input of any dtype. Gives the count, which must be at most `capacity`. */
size_t onnx_reals(onnx_call *c, size_t i, double *values, size_t capacity);
double onnx_real(onnx_call *c, size_t i, double otherwise);
/* A list of more than TY_MAX_RANK is a failure. */
ty_dims onnx_dims(onnx_call *c, onnx_list list);

/* Values. These give NULL after a failure, and accept it. */

onnx_value *onnx_value_of(onnx_call *c, ty_tensor *t);
onnx_value *onnx_value_stored(onnx_call *c, const onnx_tensor *t);
/* A known value of a fixed shape with at most ONNX_MAX_KNOWN elements, which the caller fills in. */
onnx_value *onnx_value_new(onnx_call *c, ty_dtype dtype, ty_dims shape, onnx_element **elements);
/* An error tensor after a failure. */
ty_tensor *onnx_tensor_of(onnx_call *c, const onnx_value *v);
/* The elements of a fixed shape if they are at most ONNX_MAX_KNOWN, and otherwise -1. */
int64_t onnx_small_count(ty_dims shape);
/* v as a known value. One that is fixable is worked out from the values that the model's inputs have in this call, and
 * the trace then serves only those. Other integers become sizes that each call reads. */
const onnx_value *onnx_know(onnx_call *c, onnx_value *v);
/* Whether the size has a value while the model is traced, so that it may be compared. */
static inline bool onnx_is_decidable(int64_t size) { return ty_sym_hint(size, 0) == ty_sym_hint(size, 1); }
/* Whether an extent is 0 in this call, for ops that refuse that. Only a yes becomes a condition of the trace. */
static inline bool onnx_is_empty(int64_t extent) { return ty_sym_hint(extent, 1) == 0 && ty_sym_eq(extent, 0) == 1; }

/* Walks a subgraph of the node's, which sees the values around it. `in` and `out` have the graph's counts. It may be
 * called many times, and from a body that the core traces. */
bool onnx_run_graph(onnx_call *c, const onnx_graph *g, onnx_value *const *in, onnx_value **out);

#endif
