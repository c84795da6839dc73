/* Where the samples agree on which way to go, a control stays one, with batched bodies. Where they may differ, a cond
 * computes both of its bodies and selects, and a while goes on until all have ended, keeping the values of those that
 * have. */
#include "lazy/transforms/batch_control.h"

#include "lazy/ops/move.h"
#include "lazy/ops/reduce.h"
#include "lazy/transforms/batch_rules.h"
#include "lazy/transforms/control_dependence.h"

typedef struct mapping {
    arena arena;
    const batch_pass *outer;
    batch_pass inner;
    const control *old;
    control *made;
    node *const *arguments;
    node **parameters, **images; /* by input */
    control_dependence varies;
    node **results[2]; /* by body */
} mapping;

static node *any_of(node *bools) { return reduce_any(bools, 1, false); }
static node *spread(const mapping *m, node *image, const node *n) {
    return batch_spread(image, n, m->inner.batch.size);
}
static node *old_result(const mapping *m, size_t number) { return m->old->bodies[0].results.at[number]; }

static node *among_active(const mapping *m, node *bools) {
    return m->outer->active ? node_binary(OP_AND, m->outer->active, bools) : bools;
}

/* Also spreads the results that may vary. */
static bool run_body(mapping *m, int body) {
    const control_body *b = &m->old->bodies[body];
    node **results = m->results[body];
    if (!m->inner.run(&m->inner, b->results.at, b->results.count, results)) return false;
    for (size_t i = 0; i < b->results.count; i++) {
        if (m->varies.results[i]) results[i] = spread(m, results[i], b->results.at[i]);
        if (!results[i]) return false;
    }
    return true;
}

static bool refuse_sizes(const mapping *m) {
    return error_false(TY_ERROR_STATE, "under vmap, a size or a position in a %s cannot differ between samples",
                       control_name(m->old->kind));
}

/* The body's late sizes go on reading the old nodes, so each must be its own image. */
static bool run_open_body(mapping *m, int body) {
    const control_body *b = &m->old->bodies[body];
    batch_pass unmasked = m->inner;
    unmasked.active = NULL;
    bool ok = control_open(m->made, body, b) && run_body(m, body);
    for (size_t i = 0; ok && i < b->late_sizes.count; i++) {
        node *value = b->late_sizes.at[i].value, *image;
        ok = unmasked.run(&unmasked, &value, 1, &image) && (!is_batched(image, value) || refuse_sizes(m));
    }
    control_close();
    return ok;
}

/* A sample that does not take a branch gets no gradient from it, not even a NaN. */
static node *guarded(const mapping *m, size_t input, node *takes) {
    node *argument = m->arguments[input];
    if (!argument->requires_grad || !node_grad_mode()) return argument;
    argument = spread(m, argument, m->parameters[input]);
    return batch_select(takes, argument, node_marker(OP_DETACH, argument));
}

static bool select_branches(mapping *m) {
    node *holds = m->arguments[0];
    for (int body = 0; body < 2; body++) {
        node *takes =
            body == 0 ? holds : node_binary(OP_XOR, holds, node_const(1, &TY_DIMS(m->inner.batch.size), TY_BOOL));
        m->inner.active = among_active(m, takes);
        if (!m->inner.active || (control_has_sizes(&m->old->bodies[body]) && !refuse_sizes(m))) return false;
        for (size_t i = 0; i < m->old->inputs.count; i++) {
            m->images[i] = guarded(m, i, takes);
            if (!m->images[i]) return false;
        }
        if (!run_body(m, body)) return false;
    }
    for (size_t i = 0; i < control_result_count(m->old); i++)
        m->results[0][i] = batch_select(holds, spread(m, m->results[0][i], old_result(m, i)),
                                        spread(m, m->results[1][i], old_result(m, i)));
    return true;
}

static node *receive(const mapping *m, control_role role, node *argument, bool requires_grad) {
    node *parameter = control_parameter(argument, role == CONTROL_SCANNED, requires_grad);
    return control_bind(m->made, role, parameter, argument) ? parameter : NULL;
}

/* An input that does not vary keeps its parameter. A scan's rows stay on axis 0, so the batch axis comes second. */
static bool bind_inputs(mapping *m) {
    for (size_t i = 0; i < m->old->inputs.count; i++) {
        control_role role = m->old->inputs.at[i].role;
        node *parameter = m->images[i] = m->parameters[i], *argument = m->arguments[i];
        if (m->varies.inputs[i]) {
            argument = role == CONTROL_SCANNED ? move_transpose(argument, 0, 1) : spread(m, argument, parameter);
            m->images[i] = receive(m, role, argument, parameter->requires_grad);
        }
        if (m->varies.inputs[i] ? !m->images[i] : !control_bind(m->made, role, parameter, argument)) return false;
    }
    m->inner.active = m->outer->active ? receive(m, CONTROL_FIXED, m->outer->active, false) : NULL;
    return m->inner.active || !m->outer->active;
}

static bool add_results(const mapping *m, int body) {
    for (size_t i = 0; i < control_result_count(m->old); i++)
        if (!control_add_result(m->made, body, m->results[body][i])) return false;
    return true;
}

/* `first` is the number of the new control's result that stands for the old one's first. */
static bool finish(const mapping *m, size_t first) {
    node *call = control_finish(m->made);
    for (size_t i = 0; call && i < control_result_count(m->old); i++) {
        node *result = control_result(call, first + i);
        bool is_stacked = m->old->kind == CONTROL_SCAN && i >= m->old->carried;
        m->results[0][i] = is_stacked && m->varies.results[i] ? move_transpose(result, 0, 1) : result;
    }
    return call != NULL;
}

static bool map_bodies(mapping *m) {
    bool ok = bind_inputs(m);
    for (int body = 0; ok && body < control_body_count(m->old->kind); body++)
        ok = run_open_body(m, body) && add_results(m, body);
    return ok && finish(m, 0);
}

/* It carries one more bool, first: whether any sample goes on. */
static bool mask_loop(mapping *m) {
    node *starts = among_active(m, spread(m, m->arguments[0], m->parameters[0]));
    if (!receive(m, CONTROL_CARRIED, any_of(starts), false) || !bind_inputs(m)) return false;
    node *within = m->inner.active;
    node *running = m->inner.active = within ? node_binary(OP_AND, within, m->images[0]) : m->images[0];
    if (!running || !run_open_body(m, 0)) return false;
    node **next = m->results[0];
    next[0] = node_binary(OP_AND, running, next[0]);
    for (size_t i = 1; i < m->old->carried; i++) next[i] = batch_select(running, next[i], m->images[i]);
    return control_add_result(m->made, 0, any_of(next[0])) && add_results(m, 0) && finish(m, 1);
}

static bool map_control(mapping *m, const node *call) {
    const control *c = m->old;
    for (size_t i = 0; i < c->inputs.count; i++) {
        m->parameters[i] = c->inputs.at[i].parameter;
        m->varies.inputs[i] = is_batched(m->arguments[i], call->sources[i]);
    }
    if (c->kind == CONTROL_COND && m->varies.inputs[0]) return select_branches(m);
    if (!control_dependence_spread(&m->varies, c, false)) return false;
    if (c->kind != CONTROL_WHILE || (!m->varies.inputs[0] && !m->outer->active)) return map_bodies(m);
    for (size_t i = 0; i < c->carried; i++) m->varies.inputs[i] = m->varies.results[i] = true;
    return mask_loop(m);
}

node *batch_control(const batch_pass *p, const node *call, node *const *arguments) {
    const control *c = control_of(call);
    size_t inputs = c->inputs.count, results = control_result_count(c);
    mapping m = {.outer = p, .old = c, .made = control_new_like(c), .arguments = arguments};
    m.parameters = ARENA_NEW(&m.arena, node *, inputs);
    m.images = ARENA_NEW(&m.arena, node *, inputs);
    m.varies = control_dependence_new(&m.arena, c);
    for (int body = 0; body < 2; body++) m.results[body] = ARENA_NEW(&m.arena, node *, results);
    m.inner = (batch_pass){p->batch, m.parameters, m.images, inputs, NULL, p->run};
    node *all = m.made && !m.arena.failed && map_control(&m, call) ? node_together(m.results[0], results) : NULL;
    control_release(m.made);
    arena_free(&m.arena);
    return all;
}
