/* What an op needs besides its sources. Code that knows the op names a member, as in n->attributes.axis. Code that
 * serves every op (copying, printing, saving, loading) follows the op's row of the table to attribute_table. */
#ifndef TARRY_LAZY_ATTRIBUTES_H
#define TARRY_LAZY_ATTRIBUTES_H

#include "lazy/scalar.h"
#include "lazy/shape.h"

#include <tarry/collectives.h>

/* One for each axis. */
typedef struct size_list {
    const sym *at;
    int count;
} size_list;

typedef struct byte_list {
    const void *at;
    size_t count;
} byte_list;

/* A node has its own copy of the lists. Strings are never freed: they are literals, or interned for good. */
typedef union attributes {
    scalar bits;   /* CONST, SCALAR */
    int number;    /* INPUT: its binding in the trace; RESULT: which one */
    sym value;     /* SIZE */
    int axis;      /* the scans, CONCAT, GATHER and the scatters */
    axis_set axes; /* the reductions */
    int tag;       /* TRANSIENT */
    struct {
        size_list strides;
        sym offset;
    } view; /* VIEW, UPDATE; see node_layout */
    struct {
        size_list before, after;
    } pad;
    struct {
        sym low, extent;
        const char *origin;  /* the public op that a failure names */
        const char *message; /* NULL for an index; else the cause of a TY_ERROR_ARGUMENT */
    } check;
    byte_list parameters; /* COMPOSITE: for its rule, aligned to 8 bytes */
    struct {
        ty_collective_kind kind;
        ty_reduce_op reduction;
        int root;
    } exchange;
} attributes;

typedef enum attribute_type {
    /* These three are the node's own dtype, extents and backend, for ops whose sources do not decide them. */
    TYPE_DTYPE,
    TYPE_SHAPE,
    TYPE_BACKEND,

    TYPE_BITS,    /* a scalar of the node's dtype */
    TYPE_INTEGER, /* an int or an enum, not negative */
    TYPE_AXIS,    /* an int below the rank of the first source */
    TYPE_AXES,    /* an axis_set of the first source */
    TYPE_SIZE,    /* a sym */
    TYPE_SIZES,   /* a size_list */
    TYPE_STRING,
    TYPE_OPTIONAL_STRING, /* may be NULL */
    TYPE_BYTES            /* a byte_list */
} attribute_type;

typedef struct attribute_info {
    const char *name; /* as it is printed and saved */
    attribute_type type;
    size_t offset; /* in `attributes` */
} attribute_info;

extern const attribute_info attribute_table[ATTR_COUNT];

/* The member that holds an attribute, as an lvalue of the C type that its attribute_type stands for. */
#define ATTRIBUTE(type, of, which) (*(type *)((char *)(of) + attribute_table[which].offset))

typedef struct attributes_summary {
    size_t list_bytes; /* what a copy of the lists takes, a multiple of 8 */
    bool symbolic;     /* a size is not a constant */
    bool invalid;      /* a size is SYM_INVALID */
} attributes_summary;

attributes_summary attributes_summarise(op o, const attributes *a);
/* Copies the op's lists to `room`, and points `a` there. */
void attributes_move_lists(op o, attributes *a, void *room);

#endif
