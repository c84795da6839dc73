/* A call that writes to a tensor with a history must extend that history, as the body's ops would have. So the traced
 * graph of the write is rebuilt on the call's own tensors. Only a backward pass ever evaluates any of it. */
#include "frontend/jit/compiled_trace.h"

#include "frontend/tensor/history.h"
#include "lazy/control.h"
#include "lazy/ops/move.h"
#include "lazy/rewrite.h"

typedef struct graft {
    const trace *trace;
    cell *const *cells;
    const control *scan; /* while one of its steps is rebuilt, on these arguments */
    node *const *arguments;
} graft;

static bool is_symbolic(const node *n) {
    ty_dims shape = node_shape(n);
    return !shape_is_static(&shape) || attributes_summarise(n->op, &n->attributes).symbolic;
}

static node *on_real_cells(node *n, node *const *sources, size_t count, void *context);

/* Controls exist only in traces, so a scan is rebuilt a step at a time. Its results become the sources of a TOGETHER.
 */
static node *unroll(const graft *outer, const control *c, node *const *sources) {
    arena a = {0};
    size_t count = control_result_count(c), length = (size_t)c->length;
    node **arguments = (node **)arena_copy(&a, (const void *)sources, c->inputs.count, sizeof(node *));
    node **results = ARENA_NEW(&a, node *, count), **rows = ARENA_NEW(&a, node *, count * length);
    graft g = {outer->trace, outer->cells, c, arguments};
    bool ok = !a.failed;
    for (size_t done = 0; ok && done < length; done++) {
        size_t row = c->reverse ? length - 1 - done : done;
        for (size_t i = c->carried; i < c->carried + c->scanned; i++)
            arguments[i] = move_squeeze(node_slice(sources[i], 0, (sym)row, 1, 1), 1);
        ok = rewrite_graph(&(rewrite){.rule = on_real_cells, .context = &g}, c->bodies[0].results.at, count, results);
        for (size_t i = 0; ok && i < count; i++)
            *(i < c->carried ? &arguments[i] : &rows[i * length + row]) = results[i];
    }
    for (size_t i = c->carried; ok && i < count; i++) results[i] = move_stack(&rows[i * length], length, 0);
    node *all = ok ? node_together(results, count) : NULL;
    arena_free(&a);
    return all;
}

static bool can_unroll(const control *c) {
    return c->kind == CONTROL_SCAN && sym_is_constant(c->length) && c->length > 0;
}

static node *rebuild(const graft *g, node *n, node *const *sources, size_t count) {
    if (n->op == OP_CONTROL) return unroll(g, control_of(n), sources);
    return n->op == OP_RESULT ? sources[0]->sources[n->attributes.number] : rewrite_default(n, sources, count);
}

static node *on_real_cells(node *n, node *const *sources, size_t count, void *context) {
    const graft *g = context;
    for (size_t i = 0; g->scan && i < g->scan->inputs.count; i++)
        if (g->scan->inputs.at[i].parameter == n) return g->arguments[i];
    if (!n->traced) return n;
    const node *input = n->op == OP_LEAF ? n->sources[0] : n;
    if (input->op == OP_INPUT && (input == n || n == g->trace->bindings.at[input->attributes.number].initial_value))
        return g->cells[input->attributes.number]->node;
    if (n->op == OP_LEAF || n->op == OP_EXCHANGE || (n->op == OP_CONTROL && !can_unroll(control_of(n))) ||
        is_symbolic(n))
        return error_null(
            TY_ERROR_GRADIENT,
            "the body writes to a tensor that has a history, which cannot be extended by a dynamic size, a "
            "collective, a branch, a loop with a condition or a parameter that the body has changed; detach the "
            "tensor");
    bool grad_mode = node_set_grad_mode(n->requires_grad);
    node *rebuilt = rebuild(g, n, sources, count);
    node_set_grad_mode(grad_mode);
    return rebuilt;
}

node *compiled_trace_history(const compiled_trace *r, const match *m, size_t binding_number) {
    node *traced = history_of(r->results.at[r->effects[binding_number].new_value]), *real;
    graft g = {.trace = &r->trace, .cells = m->cells};
    return rewrite_graph(&(rewrite){.rule = on_real_cells, .context = &g}, &traced, 1, &real) ? real : NULL;
}
