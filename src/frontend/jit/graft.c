/* A call that writes to a tensor with a history must extend that history, as the body's ops would have. So the traced
 * graph of the write is rebuilt on the call's own tensors. Only a backward pass ever evaluates any of it. */
#include "frontend/jit/compiled_trace.h"

#include "frontend/tensor/history.h"
#include "lazy/rewrite.h"

typedef struct graft {
    const trace *trace;
    cell *const *cells;
} graft;

static bool is_symbolic(const node *n) {
    ty_dims shape = node_shape(n);
    return !shape_is_static(&shape) || attributes_summarise(n->op, &n->attributes).symbolic;
}

static node *on_real_cells(node *n, node *const *sources, size_t count, void *context) {
    const graft *g = context;
    if (!n->traced) return n;
    const node *input = n->op == OP_LEAF ? n->sources[0] : n;
    if (input->op == OP_INPUT && (input == n || n == g->trace->bindings.at[input->attributes.number].initial_value))
        return g->cells[input->attributes.number]->node;
    if (n->op == OP_LEAF || n->op == OP_EXCHANGE || n->op == OP_CONTROL || is_symbolic(n))
        return error_null(
            TY_ERROR_GRADIENT,
            "the body writes to a tensor that has a history, which cannot be extended by a dynamic size, a "
            "collective, a branch, a loop or a parameter that the body has changed; detach the tensor");
    bool grad_mode = node_set_grad_mode(n->requires_grad);
    node *rebuilt = rewrite_default(n, sources, count);
    node_set_grad_mode(grad_mode);
    return rebuilt;
}

node *compiled_trace_history(const compiled_trace *r, const match *m, size_t binding_number) {
    node *traced = history_of(r->results.at[r->effects[binding_number].new_value]), *real;
    graft g = {&r->trace, m->cells};
    return rewrite_graph(&(rewrite){.rule = on_real_cells, .context = &g}, &traced, 1, &real) ? real : NULL;
}
