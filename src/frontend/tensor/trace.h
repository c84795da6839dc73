/* Tracing a function's body. The body works on shadows: the first time that it touches a cell from outside, the trace
 * makes a cell that stands for it and holds a placeholder. So the real tensors stay as they are, for other threads and
 * if the trace fails, and at the end the shadows show what the body did to them. */
#ifndef TARRY_FRONTEND_TENSOR_TRACE_H
#define TARRY_FRONTEND_TENSOR_TRACE_H

#include "frontend/tensor/body.h"
#include "frontend/tensor/group.h"
#include "frontend/tensor/handle.h"
#include "frontend/tensor/mode.h"
#include "schedule/graph.h"

typedef enum gradient_state { GRADIENT_UNSEEN, GRADIENT_ABSENT, GRADIENT_PRESENT } gradient_state;

/* A real cell that the body used, and its shadow: the guards that a call's cell must pass, and the body's effects. */
typedef struct binding {
    node *placeholder; /* it has the shape, the dtype, the backend and the weakness */
    bool leaf, requires_grad, growable;
    uint64_t replicas; /* the id of the cell's replicas, or 0 */
    gradient_state gradient;
    bool gradient_discarded;            /* the body began by clearing or setting it */
    int32_t value_slot;                 /* for a number, or -1 */
    sym as_size;                        /* that number, if the body has used it as a size; or 0 */
    sym length, capacity, row_elements; /* for a growable */
    storage_range range;

    cell *shadow;
    const cell *real; /* while the body runs */
    node *initial_value;
    cell *initial_gradient;
    sym rows_needed;
} binding;

typedef enum origin_kind { ORIGIN_INPUT, ORIGIN_CAPTURED, ORIGIN_GRADIENT } origin_kind;

/* How the body reached a binding's cell, and so how a call finds its own. One binding may have several origins. */
typedef struct origin {
    origin_kind kind;
    int32_t binding;
    int32_t number; /* of the input, or of the binding whose gradient it is */
    /* A captured tensor is found through a handle that the user still has, since that may be rebound; or else it is
     * this cell. A handle must still be as whole and as detached as it was. */
    cell *captured;
    const ty_tensor *handle;
    bool whole, detached;
} origin;

static inline cell *origin_captured(const origin *o) { return o->handle ? o->handle->cell : o->captured; }

/* The body called ty_set_data on a captured handle or on an input. The handle is put back when the body ends. */
typedef struct assignment {
    ty_tensor *handle; /* afterwards NULL for an input */
    int32_t input;     /* or -1 */
    int32_t binding;   /* of the cell that it had */
    ty_tensor *before; /* while the body runs: what the handle showed */
    node *value;       /* afterwards */
} assignment;

/* The body called ty_keep on a slot that held a tensor from outside. */
typedef struct kept_slot {
    ty_tensor *before; /* a copy of that handle */
    ty_tensor *latest; /* what the slot holds now, or NULL */
} kept_slot;

typedef struct mode_use {
    mode *mode;
    bool read, value_read; /* before any write */
    bool written, value_written;
    uint64_t revision; /* if the body watched it, or else 0 */
} mode_use;

/* An unbounded size, and the clamped sym that stands for it as an extent. See trace_extent_of. */
typedef struct bounded_size {
    sym size, extent;
    const control_body *body; /* whose guards keep it in range, or NULL */
} bounded_size;

enum { FIXED_MAX_ELEMENTS = 256 };

/* An input whose values the body read on the host, and that a call must have too. */
typedef struct fixed_input {
    int32_t input, binding;
    void *data;
    size_t bytes;
} fixed_input;

typedef struct group_use {
    ty_group *group;
    node *latest; /* its latest exchange */
} group_use;

/* Holds a reference to each node, cell, handle, group and mode that it names. */
typedef struct trace {
    uint64_t id;
    arena arena;
    LIST(binding) bindings;
    LIST(origin) origins;
    LIST(ty_tensor *) handles; /* on captured cells: the body needs them if it is traced again */
    LIST(assignment) assignments;
    /* These last only until captures_settle. The inputs' handles are the scope's. */
    LIST(ty_tensor *) inputs;
    LIST(kept_slot) kept_slots;
    LIST(cell *) made;
    bool leaves_tensors; /* a tensor that the body made has outlived it */
    LIST(mode_use) modes;
    LIST(group_use) groups;
    LIST(fixed_input) fixed_inputs;
    late_size_list late_sizes;
    LIST(int32_t) inner_slots; /* of the late sizes of branches and loops, in rising order */
    LIST(bounded_size) bounded_sizes;
    /* What was assumed of sizes (lazy/assume.h). Conditions and preferences read only slots that have hints, so a call
     * tests them to choose a trace; the plan tests the guards. */
    guard_list conditions, preferences, guards;
    LIST(int64_t) hints;      /* by slot, up to the last that has one */
    LIST(const char *) names; /* beside them; NULL but for a dynamic axis */
    assumption_log log;
    bool gave_handles; /* see frontend/tensor/size.c */
    int32_t slot_count;
    table binding_of, captured, held;
    error *failure; /* the first, once there is one */
    bool failed;
} trace;

/* Between these, a trace that starts zeroed is the thread's current one. The reserved slots are the dynamic axes'. */
void trace_begin(trace *t, int32_t reserved_slots);
void trace_end(void);
void trace_free(trace *t);
/* The traces that are open in all threads. Every op asks whether it is traced, and this spares it the access to
 * thread-local storage, which in a shared library is a function call. */
extern atomic_int trace_open_count;
uint64_t trace_own_id(void);
/* Of the thread's current trace, or 0. */
static inline uint64_t trace_id(void) {
    return atomic_load_explicit(&trace_open_count, memory_order_relaxed) > 0 ? trace_own_id() : 0;
}

/* The thread's current trace, or NULL. */
trace *trace_current(void);
/* Gives a dynamic axis its name, which must outlive the trace's body, and its extent in the call that is traced. */
bool trace_name_axis(int32_t slot, const char *name, int64_t hint);
/* Prints a size by the names of the axes. The trace may be NULL. */
void trace_print_size(text *out, const trace *t, sym size);

/* The shadow of an input's cell. `shape` and `length`, if given, replace the cell's own by symbolic ones. */
cell *trace_input(cell *real, int32_t number, const ty_dims *shape, const sym *length);

/* The cell that the body is to read or write in place of this one, or NULL. */
cell *trace_shadow(cell *c);
/* Makes a new cell the trace's. */
void trace_adopt(cell *c);
/* Keeps a handle alive as long as the trace, if its cell is from outside. */
bool trace_hold(const ty_tensor *t);

/* What a branch or a loop may not do. */
#define TRACE_LEAF_GRADIENTS "use the gradients that parameters hold; call ty_gradients, and carry what it gives"

/* These work outside a trace too. The cell that a call is to use in place of this one, or NULL. */
static inline cell *trace_resolve(cell *c) { return trace_id() ? trace_shadow(c) : c; }
/* Sets *gradient to that of a resolved cell, which may be NULL. */
bool trace_gradient(cell *c, cell **gradient);
/* Gives a cell that trace_gradient has seen another gradient, or none, and takes over the reference. */
void trace_set_gradient(cell *c, cell *gradient);
/* Fails the trace with the thread's current error. */
void trace_note_failure(void);
/* Lets the thread's current error replace the trace's failure, if it quotes that. */
void trace_explain_failure(void);

/* Has each call make room for this many rows in the growable that the shadow stands for. */
bool trace_reserve(cell *shadow, sym rows);
/* Where the trace keeps its reference to the group's latest exchange, or NULL on failure. */
node **trace_latest_exchange(ty_group *g);
/* The value of an integer node of one element, as a sym. */
sym trace_size_of(node *n);
/* min(max(size, 0), limit), for a size that guards keep in that range: a plan lays out memory by the bounds of its
 * extents, so they must be tight. One size always gives one extent, whatever the limit, so shapes still match. */
sym trace_extent_of(sym size, sym limit);
/* Has each call check that low <= high, as soon as the late sizes so far are known. */
bool trace_add_guard(sym low, sym high, const char *op_name, const char *what);

/* False for a size that only a branch or a loop has, once that has ended. */
bool trace_has_size(sym size);

/* Puts what has been assumed since the last call of this down to the op, a literal. */
void trace_blame_assumptions(const char *op_name);
/* Whether a call with these slots meets the conditions and the preferences. */
bool trace_conditions_hold(const trace *t, const int64_t *slots);

/* Whether each mode that the body read still has that value; and applying the body's writes to modes. */
bool trace_modes_hold(const trace *t);
void trace_replay_modes(const trace *t);
/* Whether a mode that the body watched has been touched since, so that no call will match the trace again. */
bool trace_is_outdated(const trace *t);

#endif
