/* A model as it is kept after loading. It does not change, so any number of threads may trace it.
 *
 *     file -> read.c, tensors.c -> link.c -> weights.c -> load.c, whose body is run.c
 *
 * Linking turns each name into a slot. The main graph and each function have a frame of slots, which their subgraphs
 * share. */
#ifndef TARRY_ONNX_MODEL_H
#define TARRY_ONNX_MODEL_H

#include "support.h"

enum {
    ONNX_NEWEST_OPSET = 29,
    ONNX_MAX_DEPTH = 32,       /* of subgraphs and calls of functions, together */
    ONNX_MAX_NODES = 1 << 20,  /* with each call of a function counted as its body */
    ONNX_MAX_PARTS = 1 << 22,  /* nodes, names, attributes and tensors in the file */
    ONNX_MAX_PORTS = 1 << 16,  /* a graph's inputs, and its outputs */
    ONNX_MAX_ATTRIBUTES = 256, /* of a node; and the opsets of a model */
    ONNX_MAX_NAME = 1 << 16,   /* bytes */
    ONNX_MAX_KNOWN = 256,      /* the elements of a value that the host computes with */
    ONNX_NO_SLOT = -1          /* an optional input or output that is left out */
};

/* The file's numbers for the element types that are held in a wider dtype. */
enum { ONNX_UINT4 = 21, ONNX_INT4 = 22, ONNX_UINT2 = 25, ONNX_INT2 = 26 };

/* An element on the host. Floats are in `real`; bools and integers in `integer`, which may be a dynamic size. */
typedef struct onnx_element {
    union {
        int64_t integer;
        double real;
    };
    bool dynamic;
    int32_t denominator; /* of a float that is dynamic, whose numerator is `integer`; see operators/known_fractions.c */
} onnx_element;

/* A tensor in the file. */
typedef struct onnx_tensor {
    const char *name;
    ty_dtype dtype;
    int narrow_type; /* ONNX_INT4 or the like, or 0 */
    ty_dims shape;
    const onnx_element *elements; /* if there are at most ONNX_MAX_KNOWN */
    ty_tensor *tensor;            /* of the others, until the module takes it over */
    const char *path;             /* in the module; NULL for a constant that only has `elements` */
    int32_t slot;                 /* of an initializer */
    bool is_initializer;
    bool is_weight, is_statistic, is_setting; /* some node takes it for a layer's weight, a running mean, or a scale */
    struct onnx_tensor *next;                 /* in the model's list of them all */
} onnx_tensor;

typedef enum onnx_attribute_type {
    ONNX_FLOAT = 1,
    ONNX_INT = 2,
    ONNX_STRING = 3,
    ONNX_TENSOR = 4,
    ONNX_GRAPH = 5,
    ONNX_FLOATS = 6,
    ONNX_INTS = 7,
    ONNX_STRINGS = 8
} onnx_attribute_type;

/* A single number or string is a list of one. */
typedef struct onnx_attribute {
    const char *name;
    const char *reference; /* in a function: the caller's attribute that this stands for, or NULL */
    onnx_attribute_type type;
    size_t count;
    int64_t *ints;
    float *floats;
    const char **strings;
    onnx_tensor *tensor;
    struct onnx_graph *graph;
} onnx_attribute;

typedef struct onnx_name {
    const char *text;
    int32_t slot;
} onnx_name;

typedef struct onnx_node {
    const char *name, *type, *domain, *overload;
    size_t input_count, output_count, attribute_count;
    onnx_name *inputs, *outputs;
    onnx_attribute *attributes;
    /* Set by linking: the opset of its domain, and one of these two. */
    int opset;
    const struct onnx_operator *row;
    struct onnx_function *function;
} onnx_node;

/* An input or an output of a graph, as the file declares it. */
typedef struct onnx_port {
    onnx_name name;
    bool has_dtype;
    ty_dtype dtype;
    int rank;          /* -1 if it is not given */
    int64_t *extents;  /* -1 for one that is not fixed */
    const char **axes; /* the names of those, or NULL */
} onnx_port;

/* After linking, each node comes after those that it reads, and no initializer is among the inputs. */
typedef struct onnx_graph {
    size_t input_count, output_count, initializer_count, node_count;
    onnx_port *inputs, *outputs;
    onnx_tensor *initializers;
    onnx_node *nodes;
} onnx_graph;

typedef struct onnx_opset {
    const char *domain; /* "" for ONNX's own */
    int64_t version;
} onnx_opset;

/* A function of the model's, or its main graph. */
typedef struct onnx_function {
    const char *name, *domain, *overload;
    onnx_graph graph;
    size_t opset_count, default_count;
    onnx_opset *opsets;
    onnx_attribute *defaults;
    int32_t slot_count;
    /* What a call comes to, with the calls in it. The depth is 0 before it is measured, and -1 meanwhile. */
    int64_t total_nodes;
    int depth;
} onnx_function;

typedef struct onnx_model {
    onnx_arena arena;
    onnx_function main, *functions;
    size_t function_count;
    onnx_tensor *tensors; /* a list, in the file's order */
    ty_module *module;
    int64_t max_computed_extent;
    char
        unsupported[ONNX_MESSAGE_BYTES / 2]; /* a list of what it needs in vain, each followed by a comma and a space */
} onnx_model;

/* Adds to that list, so that one message can name all. */
void onnx_note_unsupported(onnx_model *m, const char *format, ...) PRINTF_LIKE(2, 3);

/* The steps of loading, on a zeroed model, inside a scope. */
bool onnx_read(onnx_model *m, const char *path, const ty_mapping *mapping, bool copy);
bool onnx_link(onnx_model *m);
bool onnx_gather_weights(onnx_model *m);
/* Tells an initializer that it is this input of the node. */
void onnx_note_use(onnx_tensor *t, const onnx_node *n, size_t input);
/* A ty_body whose `user` is the model. */
ty_status onnx_run_model(ty_tensor *const *in, ty_tensor **out, void *user);

typedef struct onnx_description {
    char text[2 * sizeof(onnx_label) + 32];
} onnx_description;

/* A node as messages name it. */
onnx_description onnx_describe(const onnx_node *n);

/* Sets the dtype of one of the file's element types, and gives NULL; or gives the name of one that Tarry lacks. */
const char *onnx_dtype_of(int64_t type, ty_dtype *dtype);
/* A tensor of elements that are not dynamic. */
ty_tensor *onnx_tensor_from_elements(const onnx_element *elements, ty_dims shape, ty_dtype dtype);
static inline bool onnx_is_float(ty_dtype dtype) {
    return dtype == TY_F16 || dtype == TY_BF16 || dtype == TY_F32 || dtype == TY_F64;
}

#endif
