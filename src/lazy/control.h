/* Branches and loops as nodes, which exist only in a trace.
 *
 * A CONTROL node runs a body: a graph of its own, whose leaves are PARAMETER nodes. Source i of the node is the
 * argument for parameter i, and each of its values is a RESULT node. A body is closed: it shares sizes with the graph
 * around it, but no tensors. So a transform can walk a body as it does any graph, and make a new control of what it
 * finds.
 *
 *     kind    inputs                         a body gives           the results are
 *     cond    a bool; fixed                  any values             those of body 0 if the bool holds, else of body 1
 *     while   carried, a bool first; fixed   the next carried       the carried, once that bool is false
 *     scan    carried; scanned; fixed        the next carried; ys   the last carried; each y, stacked
 *
 * The parameter of a scanned input is one row of its argument. */
#ifndef TARRY_LAZY_CONTROL_H
#define TARRY_LAZY_CONTROL_H

#include "lazy/node.h"

/* Passes recurse from a graph into its bodies, at most this deep. */
enum { CONTROL_MAX_DEPTH = 32 };

#define CONTROL_ESCAPE_MESSAGE "a tensor or a size made inside a branch or a loop has no value outside it; return it"

typedef LIST(node *) node_list;

/* A size that is the value of a node, and so is known only once that is computed. */
typedef struct late_size {
    node *value;
    int32_t slot;
} late_size;

/* low <= high, checked once `segment` late sizes have been read. */
typedef struct graph_guard {
    sym low, high;
    int32_t segment;
    const char *op_name, *what;
} graph_guard;

typedef LIST(late_size) late_size_list;
typedef LIST(graph_guard) guard_list;

typedef enum control_kind { CONTROL_COND, CONTROL_WHILE, CONTROL_SCAN } control_kind;
typedef enum control_role { CONTROL_CARRIED, CONTROL_SCANNED, CONTROL_FIXED } control_role;

typedef struct control_input {
    node *parameter;
    node *argument; /* until the control is finished */
    control_role role;
} control_input;

/* Its late sizes are read, and its guards checked, each time that it runs. Outside it they mean nothing. */
typedef struct control_body {
    node_list results;
    late_size_list late_sizes;
    guard_list guards;
    arena *arena;               /* of those lists */
    struct control_body *outer; /* while it is open */
} control_body;

/* The attachment of a CONTROL node. It holds a reference to each node that it names, and its lists are in `arena`. */
typedef struct control {
    attachment attachment;
    arena arena;
    control_kind kind;
    LIST(control_input) inputs; /* by role, once it is finished */
    control_body bodies[2];     /* which share the parameters; a loop has one */
    sym length;                 /* of a scan */
    bool reverse;
    size_t saved_ys;         /* so many of the last are for its gradient, which reads them instead of computing them */
    const char *no_gradient; /* if there is none: a literal that says what has none */

    /* Set when it is finished. */
    size_t carried, scanned;
    int depth;
    bool *differentiable; /* by result */
    /* A scan that has a gradient also stacks the values that were carried into each step, from this result on. The
     * scheduler leaves out those that nothing reads. */
    size_t history;
} control;

static inline int control_body_count(control_kind kind) { return kind == CONTROL_COND ? 2 : 1; }
static inline size_t control_result_count(const control *c) { return c->bodies[0].results.count; }
static inline bool control_has_sizes(const control_body *b) { return b->late_sizes.count > 0 || b->guards.count > 0; }
static inline const control *control_of(const node *n) { return (const control *)n->attachment; }
const char *control_name(control_kind kind);
bool control_check_depth(int depth);
/* Records that there is no gradient through `what`, and gives false. */
bool control_refuse_gradient(const char *what);

/* To make a control: bind its inputs, add each body's results with the carried values first, and finish it. Roles may
 * be bound in any order. Each call passes a NULL on as a failure. */
control *control_new(control_kind kind);
void control_release(control *c);
/* A placeholder in the shape of `like`, or of one of its rows. Gradients are taken by those that require one. */
node *control_parameter(const node *like, bool is_row, bool requires_grad);
bool control_bind(control *c, control_role role, node *parameter, node *argument);
bool control_add_result(control *c, int body, node *result);
/* Gives the CONTROL node. Inputs that no body uses are dropped, and what a body reaches outside itself is added. */
node *control_finish(control *c);

/* The same control on other arguments of the same types. */
node *control_apply(const control *c, node *const *arguments, size_t count);
node *control_result(node *call, size_t number);

/* While a body is open, the thread's late sizes and guards are added to it. `model` is NULL, or a body whose nodes it
 * will use, and whose sizes it therefore needs too. It is to be closed even if this fails. */
bool control_open(control *c, int body, const control_body *model);
void control_close(void);
/* The innermost, or NULL. */
control_body *control_open_body(void);
/* Whether the size depends on one of the body's late sizes. */
bool control_body_sets(const control_body *b, sym size);

#endif
