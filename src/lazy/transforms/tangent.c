#include "lazy/transforms/tangent.h"

#include "lazy/ops/literal.h"
#include "lazy/transforms/control_dependence.h"
#include "lazy/transforms/gradient_rules.h"
#include "lazy/transforms/tangent_rules.h"
#include "lazy/verify.h"

/* The tangent of a control is another, which shares the nodes of the first and carries their tangents beside them.
 * Arrays are in `arena`. */
typedef struct extension {
    arena arena;
    const control *old;
    control *made;
    control_dependence moves;
    node **parameters, **tangents; /* by input */
    node **results;
} extension;

static bool bind_inputs(const extension *e, const node *call, node *const *tangents) {
    const control *c = e->old;
    for (size_t i = 0; i < c->inputs.count; i++) {
        e->parameters[i] = c->inputs.at[i].parameter;
        if (!control_bind(e->made, c->inputs.at[i].role, e->parameters[i], call->sources[i])) return false;
    }
    for (size_t i = 0; i < c->inputs.count; i++) {
        if (!e->moves.inputs[i]) continue;
        if (!e->parameters[i]->requires_grad)
            return error_false(TY_ERROR_GRADIENT, "there is no tangent through a loop that writes values with one to a "
                                                  "captured tensor; carry them instead");
        node *argument = tangents[i] ? tangents[i] : literal_const(call->sources[i], 0);
        e->tangents[i] = control_parameter(argument, c->inputs.at[i].role == CONTROL_SCANNED, true);
        if (!control_bind(e->made, c->inputs.at[i].role, e->tangents[i], argument)) return false;
    }
    return true;
}

/* The new results are the carried values, and then the tangents. */
static bool extend_body(const extension *e, int body) {
    const control_body *b = &e->old->bodies[body];
    tangent_request request = {e->parameters, e->tangents, e->old->inputs.count, b->results.at, b->results.count};
    bool ok = control_open(e->made, body, b) && tangent_build(&request, e->results);
    control_close();
    for (size_t i = 0; ok && i < e->old->carried; i++) ok = control_add_result(e->made, body, b->results.at[i]);
    for (size_t i = 0; ok && i < b->results.count; i++)
        ok = !e->moves.results[i] || control_add_result(e->made, body, e->results[i]);
    return ok;
}

static bool extend(const extension *e, node *call, node *const *tangents) {
    const control *c = e->old;
    for (size_t i = 0; i < c->inputs.count; i++) e->moves.inputs[i] = tangents[i] != NULL;
    bool ok = control_dependence_spread(&e->moves, c, true) && bind_inputs(e, call, tangents);
    for (int body = 0; ok && body < control_body_count(c->kind); body++) ok = extend_body(e, body);
    node *made = ok ? control_finish(e->made) : NULL;
    for (size_t i = 0, number = c->carried; made && i < control_result_count(c); i++)
        e->results[i] =
            e->moves.results[i] ? control_result(made, number++) : literal_const(control_result(call, i), 0);
    return made != NULL;
}

/* A TOGETHER of the tangents of the results. The recursion is as deep as the bodies. */
static node *control_tangents(node *call, node *const *tangents) {
    const control *c = control_of(call);
    extension e = {.old = c, .made = control_new_like(c)};
    e.moves = control_dependence_new(&e.arena, c);
    e.parameters = ARENA_NEW(&e.arena, node *, c->inputs.count);
    e.tangents = ARENA_NEW(&e.arena, node *, c->inputs.count);
    e.results = ARENA_NEW(&e.arena, node *, control_result_count(c));
    bool ok = e.made && !e.arena.failed && extend(&e, call, tangents);
    node *all = ok ? node_together(e.results, control_result_count(c)) : NULL;
    control_release(e.made);
    arena_free(&e.arena);
    return all;
}

typedef struct forward_pass {
    node_walk walk;
    table xs;        /* to a position in the request */
    node **tangents; /* one for each of the walk's entries, or NULL */
    node_list at_sources;
} forward_pass;

static bool is_start(const node *n, void *xs) {
    return n->op == OP_LEAF || table_find(xs, (const void *)&n, sizeof(node *));
}

static bool passes_tangent(const node *n, int source) {
    bool is_opaque = n->op == OP_COMPOSITE && !(n->composite->reads & SMOOTH_INSIDE);
    return n->sources[source]->requires_grad && (n->op != OP_COMPOSITE || is_opaque == (source > 0));
}

static node *tangent_at(const forward_pass *p, const node *n) {
    return n->requires_grad ? p->tangents[node_walk_position(&p->walk, n)] : NULL;
}

static bool find_tangent(forward_pass *p, const walk_entry *e, node **tangent) {
    node *n = e->node;
    bool any = false;
    p->at_sources.count = 0;
    for (int k = 0; k < e->source_count; k++) {
        node *t = passes_tangent(n, k) ? tangent_at(p, n->sources[k]) : NULL;
        if (!LIST_PUSH(&p->at_sources, t)) return false;
        any |= t != NULL;
    }
    if (!any) return true;
    node *const *given = p->at_sources.at;
    if (!op_is(n->op, OP_CLASS_CONTROL)) return tangent_rule_apply(n, given, &p->walk, tangent);
    node *t = n->op == OP_CONTROL ? control_tangents(n, given) : given[0]->sources[n->attributes.number];
    *tangent = t && t->op != OP_CONST ? t : NULL;
    return t != NULL;
}

static bool propagate(forward_pass *p, const tangent_request *request) {
    for (size_t i = 0; i < p->walk.entries.count; i++) {
        const walk_entry *e = &p->walk.entries.at[i];
        const int64_t *x = table_find(&p->xs, (const void *)&e->node, sizeof(node *));
        node **t = &p->tangents[i];
        if (x) *t = request->tangents[*x];
        if (!x && !find_tangent(p, e, t)) return false;
        if (!*t || e->node->op == OP_CONTROL) continue;
        ty_dims shape = node_shape(e->node);
        *t = node_conform(*t, &shape);
        if (!*t || !node_verify_gradient(e->node, *t)) return false;
    }
    return true;
}

bool tangent_build(const tangent_request *request, node **tangents) {
    forward_pass p = {.walk = {.is_boundary = is_start, .context = &p.xs, .follows = passes_tangent}};
    bool ok = true, grad_mode = node_set_grad_mode(true);
    for (size_t i = 0; ok && i < request->x_count; i++)
        ok = table_insert(&p.xs, (const void *)&request->xs[i], sizeof(node *), (int64_t)i) != NULL;
    for (size_t i = 0; ok && i < request->y_count; i++)
        ok = request->ys[i] && (!request->ys[i]->requires_grad || node_walk_add(&p.walk, &request->ys[i], 1));
    if (ok) p.tangents = (node **)memory_zeroed(p.walk.entries.count + 1, sizeof(node *));
    ok = p.tangents && propagate(&p, request);
    for (size_t i = 0; ok && i < request->y_count; i++) {
        node *t = tangent_at(&p, request->ys[i]);
        tangents[i] = t ? t : literal_const(request->ys[i], 0);
        ok = tangents[i] != NULL;
    }
    node_set_grad_mode(grad_mode);
    memory_free((void *)p.tangents);
    LIST_FREE(&p.at_sources);
    node_walk_free(&p.walk);
    table_free(&p.xs);
    return ok && node_verify_graph(tangents, request->y_count, "jvp");
}
