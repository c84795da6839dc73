#include "lazy/control.h"

#include "base/backends.h"
#include "base/lock.h"
#include "lazy/walk.h"

static _Thread_local control_body *innermost;

const char *control_name(control_kind kind) {
    static const char *const names[] = {"cond", "while_loop", "scan"};
    return names[kind];
}

bool control_check_depth(int depth) {
    return depth <= CONTROL_MAX_DEPTH ||
           error_false(TY_ERROR_ARGUMENT, "branches and loops nest deeper than the limit of %d", CONTROL_MAX_DEPTH);
}

bool control_refuse_gradient(const char *what) {
    return error_false(TY_ERROR_GRADIENT,
                       "there is no gradient through %s; use a scan of known length that carries its "
                       "state, or detach the results",
                       what);
}

static void destroy_control(attachment *a) {
    control *c = (control *)a;
    for (size_t i = 0; i < c->inputs.count; i++) {
        node_release(c->inputs.at[i].parameter);
        node_release(c->inputs.at[i].argument);
    }
    for (const control_body *b = c->bodies; b < c->bodies + COUNT_OF(c->bodies); b++) {
        for (size_t i = 0; i < b->results.count; i++) node_release(b->results.at[i]);
        for (size_t i = 0; i < b->late_sizes.count; i++) node_release(b->late_sizes.at[i].value);
    }
    arena_free(&c->arena);
    memory_free(c);
}

control *control_new(control_kind kind) {
    control *c = memory_allocate(sizeof *c);
    if (!c) return NULL;
    *c = (control){.attachment = {1, destroy_control}, .kind = kind};
    c->bodies[0].arena = c->bodies[1].arena = &c->arena;
    if (kind == CONTROL_WHILE) c->no_gradient = "while_loop";
    return c;
}

void control_release(control *c) { attachment_release(c ? &c->attachment : NULL); }

node *control_parameter(const node *like, bool is_row, bool requires_grad) {
    if (!like) return NULL;
    ty_dims shape = node_shape(like);
    if (is_row) shape_remove(&shape, 0);
    node *n = node_new(OP_PARAMETER, like->dtype, &shape, NULL, 0, NULL);
    if (!n) return NULL;
    n->backend = like->backend;
    n->traced = true;
    n->requires_grad = requires_grad && dtype_is_float(n->dtype);
    return n;
}

bool control_bind(control *c, control_role role, node *parameter, node *argument) {
    if (!c || !parameter || !argument) return false;
    if (!LIST_PUSH_IN(&c->arena, &c->inputs, (control_input){parameter, argument, role})) return false;
    node_retain(parameter);
    node_retain(argument);
    return true;
}

bool control_add_result(control *c, int body, node *result) {
    return result && LIST_PUSH_IN(&c->arena, &c->bodies[body].results, result) && node_retain(result);
}

bool control_open(control *c, int body, const control_body *model) {
    control_body *b = &c->bodies[body];
    b->outer = innermost;
    innermost = b;
    for (size_t i = 0; model && i < model->late_sizes.count; i++)
        if (LIST_PUSH_IN(&c->arena, &b->late_sizes, model->late_sizes.at[i]))
            node_retain(model->late_sizes.at[i].value);
    for (size_t i = 0; model && i < model->guards.count; i++)
        (void)LIST_PUSH_IN(&c->arena, &b->guards, model->guards.at[i]);
    return !c->arena.failed;
}

void control_close(void) { innermost = innermost->outer; }
control_body *control_open_body(void) { return innermost; }

/* The recursion is as deep as a sym, which is bounded. */
bool control_body_sets(const control_body *b, sym size) {
    if (size == SYM_INVALID) return true;
    if (b->late_sizes.count == 0 || sym_last_slot(size) < b->late_sizes.at[0].slot) return false;
    sym_parts parts = sym_take_apart(size);
    if (parts.form != SYM_SYMBOL) return control_body_sets(b, parts.a) || control_body_sets(b, parts.b);
    for (size_t i = 0; i < b->late_sizes.count; i++)
        if (b->late_sizes.at[i].slot == parts.a) return true;
    return false;
}

/* What has a value, or stands for one of the function's tensors. */
static bool is_outside(const node *n, void *context) {
    (void)context;
    bool is_placeholder = n->op == OP_INPUT || n->op == OP_PARAMETER;
    return !node_is_pending(n) || is_placeholder || (n->op == OP_LEAF && n->sources[0]->op == OP_INPUT);
}

static bool list_bodies(const control *c, node_walk *w) {
    bool ok = true;
    lock_acquire(LOCK_GRAPH);
    for (const control_body *b = c->bodies; b < c->bodies + control_body_count(c->kind); b++) {
        ok = ok && node_walk_add(w, b->results.at, b->results.count);
        for (size_t i = 0; ok && i < b->late_sizes.count; i++) ok = node_walk_add(w, &b->late_sizes.at[i].value, 1);
    }
    lock_release(LOCK_GRAPH);
    return ok;
}

/* A node from outside becomes a parameter as it is, with itself for the argument. */
static bool close_over(control *c, const node_walk *w) {
    bool *bound = ARENA_NEW(&c->arena, bool, w->entries.count), ok = bound != NULL;
    for (size_t i = 0; ok && i < c->inputs.count; i++) {
        const int64_t *position = node_walk_find(w, c->inputs.at[i].parameter);
        if (position) bound[*position] = true;
    }
    c->depth = 1;
    for (size_t i = 0; ok && i < w->entries.count; i++) {
        node *n = w->entries.at[i].node;
        if (!bound[i] && is_outside(n, NULL)) ok = control_bind(c, CONTROL_FIXED, n, n);
        if (n->op == OP_CONTROL && control_of(n)->depth >= c->depth) c->depth = control_of(n)->depth + 1;
    }
    return ok && control_check_depth(c->depth);
}

static bool sort_inputs(control *c, const node_walk *w) {
    size_t count = c->inputs.count;
    const control_input *given = arena_copy(&c->arena, c->inputs.at, count, sizeof *given);
    if (!given) return false;
    c->inputs.count = 0;
    for (control_role role = CONTROL_CARRIED; role <= CONTROL_FIXED; role++) {
        for (const control_input *in = given; in < given + count; in++) {
            if (in->role != role) continue;
            if (role == CONTROL_CARRIED || (c->kind == CONTROL_COND && in == given) ||
                node_walk_find(w, in->parameter)) {
                c->inputs.at[c->inputs.count++] = *in;
                c->carried += role == CONTROL_CARRIED;
                c->scanned += role == CONTROL_SCANNED;
            } else {
                node_release(in->parameter);
                node_release(in->argument);
            }
        }
    }
    return true;
}

static bool check_alike(const node *a, const node *b, const char *what, size_t number) {
    if (a->dtype == b->dtype && node_same_shape(a, b)) return true;
    ty_dims first = node_shape(a), second = node_shape(b);
    return error_false(a->dtype == b->dtype ? TY_ERROR_SHAPE : TY_ERROR_DTYPE, "%s %zu is both %s %s and %s %s", what,
                       number, dtype_name(a->dtype), shape_name(&first).text, dtype_name(b->dtype),
                       shape_name(&second).text);
}

static bool check_input(const control *c, const control_input *in) {
    size_t number = (size_t)(in - c->inputs.at);
    if (in->role != CONTROL_SCANNED) return check_alike(in->parameter, in->argument, "input", number);
    const node *rows = in->argument;
    if (rows->rank == 0 || rows->extents[0] != c->length)
        return error_false(TY_ERROR_SHAPE, "input %zu is scanned, but lacks a row for each step", number);
    const node *row = control_parameter(rows, true, false);
    return row && check_alike(in->parameter, row, "a row of input", number);
}

static bool check_result(const control *c, size_t number) {
    const node *result = c->bodies[0].results.at[number];
    if (number < c->carried) return check_alike(c->inputs.at[number].parameter, result, "carried value", number);
    if (c->kind == CONTROL_COND && !check_alike(result, c->bodies[1].results.at[number], "result", number))
        return false;
    for (int i = 0; i < result->rank; i++)
        if (control_body_sets(&c->bodies[0], result->extents[i]) ||
            control_body_sets(&c->bodies[1], result->extents[i]))
            return error_false(TY_ERROR_SHAPE, "the shape of result %zu depends on values that its body computes",
                               number);
    return true;
}

static bool check_types(const control *c) {
    size_t results = control_result_count(c);
    bool counts_agree = c->kind == CONTROL_COND    ? results == c->bodies[1].results.count
                        : c->kind == CONTROL_WHILE ? results == c->carried
                                                   : results >= c->carried;
    if (!counts_agree) return error_false(TY_ERROR_ARGUMENT, "a body has the wrong number of results");
    const node *first = c->inputs.count && (c->kind == CONTROL_COND || c->carried) ? c->inputs.at[0].argument : NULL;
    if (c->kind != CONTROL_SCAN && (!first || first->dtype != TY_BOOL || first->rank != 0))
        return error_false(TY_ERROR_DTYPE, "the first input must be a bool of rank 0");
    for (size_t i = 0; i < c->inputs.count; i++)
        if (!check_input(c, &c->inputs.at[i])) return false;
    for (size_t i = 0; i < results; i++)
        if (!check_result(c, i)) return false;
    return true;
}

/* Sets active[i] if a gradient flows from entry i of the walk to one that is active already. */
static void spread_activity(const node_walk *w, bool *active) {
    for (size_t i = 0; i < w->entries.count; i++) {
        const walk_entry *e = &w->entries.at[i];
        if (!e->node->requires_grad || e->node->op == OP_LEAF) continue;
        for (int k = e->node->op == OP_COMPOSITE; !active[i] && k < e->source_count; k++)
            active[i] = active[node_walk_position(w, e->node->sources[k])];
    }
}

/* A result is differentiable if a gradient flows from it to an argument, in any number of iterations. */
static void find_differentiable(control *c, const node_walk *w, bool *active) {
    for (size_t i = 0; i < c->inputs.count; i++) {
        const control_input *in = &c->inputs.at[i];
        const int64_t *position = node_walk_find(w, in->parameter);
        if (i < c->carried) c->differentiable[i] = in->argument->requires_grad;
        if (position) active[*position] = in->argument->requires_grad;
    }
    for (bool spreads = true; spreads;) {
        spread_activity(w, active);
        for (const control_body *b = c->bodies; b < c->bodies + control_body_count(c->kind); b++)
            for (size_t i = 0; i < b->results.count; i++)
                c->differentiable[i] |= active[node_walk_position(w, b->results.at[i])];
        spreads = false;
        for (size_t i = 0; i < c->carried; i++) {
            const int64_t *position = c->differentiable[i] ? node_walk_find(w, c->inputs.at[i].parameter) : NULL;
            if (!position || active[*position]) continue;
            spreads = active[*position] = true;
        }
    }
}

/* If a carried value gains a gradient that its parameter was not made for, the body has recorded no path for it. Then
 * any result may depend on it, and none can be differentiated. */
static void refuse_unrecorded_paths(control *c, const node_walk *w) {
    for (size_t i = 0; i < c->carried; i++) {
        const node *parameter = c->inputs.at[i].parameter;
        if (!c->differentiable[i] || parameter->requires_grad || !node_walk_find(w, parameter)) continue;
        if (!c->no_gradient) c->no_gradient = "a scan whose step writes values with a gradient to a captured tensor";
        for (size_t k = 0; k < control_result_count(c); k++)
            c->differentiable[k] = dtype_is_float(c->bodies[0].results.at[k]->dtype);
        return;
    }
}

static bool prepare_for_gradients(control *c, const node_walk *w) {
    bool *active = ARENA_NEW(&c->arena, bool, w->entries.count), any = false;
    c->history = control_result_count(c);
    c->differentiable = ARENA_NEW(&c->arena, bool, c->history + c->carried);
    if (c->arena.failed || !node_grad_mode()) return !c->arena.failed;
    find_differentiable(c, w, active);
    refuse_unrecorded_paths(c, w);
    for (size_t i = 0; i < c->history; i++) any |= c->differentiable[i];
    for (size_t i = 0; any && !c->no_gradient && i < c->carried; i++) {
        c->differentiable[c->history + i] = c->differentiable[i];
        if (!control_add_result(c, 0, c->inputs.at[i].parameter)) return false;
    }
    return true;
}

node *control_apply(const control *c, node *const *arguments, size_t count) {
    node *n = node_new(OP_CONTROL, TY_F32, &TY_SCALAR, arguments, count, NULL);
    if (!n) return NULL;
    n->traced = true;
    n->attachment = (attachment *)&c->attachment;
    atomic_fetch_add_explicit(&n->attachment->references, 1, memory_order_relaxed);
    for (const control_body *b = c->bodies; b < c->bodies + control_body_count(c->kind); b++) {
        for (size_t i = 0; i < b->results.count; i++) {
            ty_backend own = b->results.at[i]->backend;
            if (n->backend == TY_BACKEND_ANY) n->backend = own;
            if (own != TY_BACKEND_ANY && own != n->backend)
                return error_null(TY_ERROR_BACKEND, "a compiled function runs on one backend, but this uses %s and %s",
                                  backends_name(n->backend), backends_name(own));
        }
    }
    return n;
}

node *control_finish(control *c) {
    node_walk w = {.is_boundary = is_outside};
    bool ok =
        list_bodies(c, &w) && close_over(c, &w) && sort_inputs(c, &w) && check_types(c) && prepare_for_gradients(c, &w);
    node_walk_free(&w);
    node **arguments = ok ? ARENA_NEW(&c->arena, node *, c->inputs.count) : NULL;
    for (size_t i = 0; arguments && i < c->inputs.count; i++) arguments[i] = c->inputs.at[i].argument;
    node *call = arguments ? control_apply(c, arguments, c->inputs.count) : NULL;
    for (size_t i = 0; call && i < c->inputs.count; i++) {
        node_release(c->inputs.at[i].argument);
        c->inputs.at[i].argument = NULL;
    }
    return call;
}

node *control_result(node *call, size_t number) {
    if (!call) return NULL;
    const control *c = control_of(call);
    const node *model = c->bodies[0].results.at[number];
    ty_dims shape = node_shape(model);
    if (c->kind == CONTROL_SCAN && number >= c->carried && !shape_insert(&shape, 0, c->length)) return NULL;
    node *n = node_new(OP_RESULT, model->dtype, &shape, &call, 1, &(attributes){.number = (int)number});
    if (!n) return NULL;
    n->requires_grad = n->requires_grad && c->differentiable[number];
    n->blocked_by = call->requires_grad ? model->blocked_by : call->blocked_by;
    return n;
}
