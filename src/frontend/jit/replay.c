/* Replaying a compiled trace. Everything that can fail comes before the plan runs, and what follows it only moves
 * pointers.
 */
#include "frontend/jit/compiled_trace.h"

#include "frontend/jit/number.h"
#include "frontend/tensor/caller_memory.h"
#include "frontend/tensor/growth.h"
#include "frontend/tensor/replicas.h"
#include "frontend/tensor/scope.h"
#include "runtime/evaluate.h"
#include "runtime/execute.h"
#include "runtime/pool.h"

#include <tarry/tensor.h>

static bool form_matches(const input_form *form, const ty_tensor *t) {
    if (form->whole != t->whole || form->detached != t->detached || form->growing_axis != t->growing_axis) return false;
    if (t->whole) return true;
    bool same = form->view.offset == t->view.offset && shape_equal(&form->view.shape, &t->view.shape);
    for (int i = 0; same && i < t->view.shape.rank; i++) same = form->view.strides[i] == t->view.strides[i];
    return same;
}

static bool set_symbol(int64_t *slots, sym symbol, int64_t value) {
    if (!sym_is_constant(symbol)) slots[sym_last_slot(symbol)] = value;
    return value >= sym_low(symbol) && value <= sym_high(symbol);
}

static bool binding_matches(const binding *b, const cell *c, int64_t *slots) {
    const node *expected = b->placeholder, *n = c->node;
    if (n->dtype != expected->dtype || n->backend != expected->backend || n->weak != expected->weak) return false;
    if (b->leaf != (c->leaf != NULL) || b->requires_grad != n->requires_grad || b->growable != c->growable)
        return false;
    if (b->replicas != (c->replicas ? c->replicas->id : 0)) return false;
    if (b->gradient != GRADIENT_UNSEEN && (b->gradient == GRADIENT_PRESENT) != (c->gradient != NULL)) return false;
    if (b->growable) return b->row_elements == c->growth.row_elements && set_symbol(slots, b->length, c->growth.length);
    bool same = n->rank == expected->rank;
    for (int i = 0; same && i < n->rank; i++) same = n->extents[i] == sym_evaluate(expected->extents[i], slots);
    return same;
}

/* Cells must coincide just where they did in the trace. Those that were captured are the same ones as then. */
static bool is_distinct(const trace *t, const match *m, const origin *o) {
    for (size_t i = 0; o->kind != ORIGIN_CAPTURED && i < t->bindings.count; i++)
        if (m->cells[i] == m->cells[o->binding] && i != (size_t)o->binding) return false;
    return true;
}

bool compiled_trace_matches(const compiled_trace *r, ty_tensor *const *in, size_t input_count, const match *m) {
    const trace *t = &r->trace;
    if (r->grad_mode != node_grad_mode() || (r->thread && r->thread != compiled_trace_thread()) || !trace_modes_hold(t))
        return false;
    for (size_t i = 0; i < input_count; i++)
        if (!form_matches(&r->forms[i], in[i])) return false;
    for (size_t i = 0; i < t->bindings.count; i++) m->cells[i] = NULL;
    for (const origin *o = t->origins.at; o < t->origins.at + t->origins.count; o++) {
        cell *c = o->kind == ORIGIN_INPUT ? in[o->number]->cell
                  : o->captured           ? o->captured
                                          : m->cells[o->number]->gradient;
        if (m->cells[o->binding] ? m->cells[o->binding] != c
                                 : !c || !binding_matches(&t->bindings.at[o->binding], c, m->slots))
            return false;
        m->cells[o->binding] = c;
    }
    for (size_t i = 0; i < t->origins.count; i++)
        if (!is_distinct(t, m, &t->origins.at[i])) return false;
    return true;
}

typedef struct playback {
    const compiled_trace *compiled_trace;
    const plan *plan;
    cell **cells;
    int64_t *slots;
    arena arena;
    buffer **inputs, **outputs; /* the plan's; a reference each */
    value_version *versions;    /* of the inputs */
    node **receivers;           /* for each output, a node that waits for it */
    cell **new_gradients;       /* by binding */
} playback;

static ty_status make_room(const playback *p, const binding *b, cell *c) {
    bool known = sym_last_slot(b->rows_needed) < p->plan->first_late_slot ||
                 sym_last_slot(b->rows_needed) == sym_last_slot(b->length);
    TRY(growth_make_room(c, known ? sym_evaluate(b->rows_needed, p->slots) : sym_high(b->rows_needed)));
    set_symbol(p->slots, b->capacity, c->growth.capacity);
    return TY_OK;
}

static ty_status evaluate_cells(playback *p) {
    const trace *t = &p->compiled_trace->trace;
    node **roots = ARENA_NEW(&p->arena, node *, t->bindings.count);
    if (!roots) return error_status();
    for (size_t i = 0; i < t->groups.count; i++) TRY(group_flush(t->groups.at[i].group));
    for (size_t i = 0; i < t->bindings.count; i++) {
        const binding *b = &t->bindings.at[i];
        if (b->value_slot < 0) continue;
        scalar bits = 0;
        TRY(tensor_read_node(p->cells[i]->node, &bits));
        p->slots[b->value_slot] = (int64_t)scalar_load(&bits, b->placeholder->dtype);
    }
    for (size_t i = 0; i < t->bindings.count; i++) {
        if (t->bindings.at[i].growable) TRY(make_room(p, &t->bindings.at[i], p->cells[i]));
        roots[i] = p->cells[i]->node;
    }
    return evaluate_nodes(roots, t->bindings.count);
}

/* The plan may overwrite a buffer that only its cell can see. Otherwise it gets a copy. */
static bool gather_inputs(playback *p) {
    const compiled_trace *r = p->compiled_trace;
    for (size_t i = 0; i < r->constants.count; i++) p->inputs[i] = buffer_retain(r->constants.at[i]);
    for (size_t i = 0; i < r->trace.bindings.count; i++) {
        int32_t input = r->effects[i].input;
        if (input < 0) continue;
        buffer *value = node_value(p->cells[i]->node);
        if (r->effects[i].constant && r->executable->kept) p->versions[input] = cell_version(p->cells[i]);
        bool shared = p->plan->storages.at[input].written && !cell_is_exclusive(p->cells[i]);
        p->inputs[input] = shared ? pool_copy(value, value->backend) : buffer_retain(value);
        if (!p->inputs[input]) return false;
    }
    return true;
}

/* Its extents are filled in with its value. */
static node *new_receiver(const playback *p, int32_t output, bool number) {
    const node *traced = p->compiled_trace->results.at[output];
    ty_dims shape = {.rank = traced->rank};
    node *n =
        number ? node_scalar(0, &shape, traced->dtype) : node_new(OP_BUFFER, traced->dtype, &shape, NULL, 0, NULL);
    if (n && !number) n->backend = p->compiled_trace->executable->backend;
    p->receivers[output] = n;
    return n;
}

static bool prepare_effect(playback *p, size_t number) {
    const effect *e = &p->compiled_trace->effects[number];
    const cell *c = p->cells[number];
    if (e->new_value >= 0) {
        node *n = new_receiver(p, e->new_value, e->input < 0);
        if (!n) return false;
        n->weak = c->node->weak;
        if (c->leaf) node_make_leaf(n, &c->leaf->attachment);
    }
    if (e->new_gradient >= 0) p->new_gradients[number] = cell_new(new_receiver(p, e->new_gradient, false));
    return e->new_gradient < 0 || p->new_gradients[number];
}

static ty_status prepare(playback *p, ty_tensor **out, size_t output_count) {
    const compiled_trace *r = p->compiled_trace;
    p->inputs = ARENA_NEW(&p->arena, buffer *, r->constants.count);
    p->versions = arena_copy(&p->arena, r->constant_versions.at, r->constants.count, sizeof(value_version));
    p->outputs = ARENA_NEW(&p->arena, buffer *, r->results.count);
    p->receivers = ARENA_NEW(&p->arena, node *, r->results.count);
    p->new_gradients = ARENA_NEW(&p->arena, cell *, r->trace.bindings.count);
    if (p->arena.failed) return error_status();
    size_t mark = node_pool_mark();
    ty_status status = evaluate_cells(p);
    node_pool_drain(mark);
    TRY(status);
    if (!gather_inputs(p)) return error_status();
    for (size_t i = 0; i < r->trace.bindings.count; i++)
        if (!prepare_effect(p, i)) return error_status();
    for (size_t i = 0; i < output_count; i++) {
        out[i] = scope_adopt(tensor_new_handle(new_receiver(p, (int32_t)i, false)));
        if (!out[i]) return error_status();
    }
    return TY_OK;
}

static ty_status fill_receiver(playback *p, size_t output) {
    node *n = p->receivers[output];
    buffer *value = p->outputs[output];
    ty_dims shape = node_shape(p->compiled_trace->results.at[output]);
    for (int i = 0; i < shape.rank; i++) shape.at[i] = sym_evaluate(shape.at[i], p->slots);
    if (n->op == OP_SCALAR) {
        scalar bits = 0;
        TRY(number_read(&p->compiled_trace->trace, p->compiled_trace->results.at[output], p->slots, value, &bits));
        node_fill(n, &shape, NULL, bits);
        return TY_OK;
    }
    if (value->foreign) { /* an input, passed through */
        p->outputs[output] = pool_copy(value, value->backend);
        buffer_release(value);
    }
    if (!p->outputs[output]) return error_status();
    node_fill(n, &shape, p->outputs[output], 0);
    return TY_OK;
}

static bool apply_effect(playback *p, size_t number) {
    const effect *e = &p->compiled_trace->effects[number];
    const binding *b = &p->compiled_trace->trace.bindings.at[number];
    cell *c = p->cells[number];
    if (b->growable && b->shadow->growth.length != b->length) {
        c->growth.rows_seen =
            sym_max(c->growth.rows_seen, sym_min(sym_evaluate(b->rows_needed, p->slots), c->growth.capacity));
        growth_set_length(c, sym_evaluate(b->shadow->growth.length, p->slots));
    }
    if (e->new_value < 0) return true;
    buffer *memory = caller_memory_of(c->node);
    node_release(cell_exchange(c, p->receivers[e->new_value]));
    bool ok = !memory || caller_memory_write_back(c, memory);
    buffer_release(memory);
    return ok;
}

static ty_status commit(playback *p) {
    const compiled_trace *r = p->compiled_trace;
    for (size_t i = 0; i < r->results.count; i++) TRY(fill_receiver(p, i));
    for (size_t i = 0; i < r->constants.count; i++) {
        buffer_release(p->inputs[i]);
        p->inputs[i] = NULL;
    }
    bool ok = true;
    for (size_t i = 0; i < r->trace.bindings.count; i++) ok &= apply_effect(p, i);
    /* A cell that is a gradient may die here, so this comes last, and from the last binding back. */
    for (size_t i = r->trace.bindings.count; i-- > 0;) {
        if (!r->effects[i].clears_gradient) continue;
        cell_release(p->cells[i]->gradient);
        p->cells[i]->gradient = cell_retain(p->new_gradients[i]);
    }
    trace_replay_modes(&r->trace);
    return ok ? TY_OK : error_status();
}

ty_status compiled_trace_replay(const compiled_trace *r, const match *m, ty_tensor **out, size_t output_count) {
    playback p = {.compiled_trace = r, .plan = &r->executable->plan, .cells = m->cells, .slots = m->slots};
    size_t mark = node_pool_mark();
    for (size_t i = (size_t)r->trace.slot_count; i < r->slots.count; i++) m->slots[i] = r->slots.at[i];
    ty_status status = prepare(&p, out, output_count);
    if (status == TY_OK) status = execute(r->executable, p.inputs, p.versions, p.slots, p.outputs);
    if (status == TY_OK) status = commit(&p);
    for (size_t i = 0; p.inputs && i < r->constants.count; i++) buffer_release(p.inputs[i]);
    for (size_t i = 0; p.outputs && i < r->results.count; i++) buffer_release(p.outputs[i]);
    for (size_t i = 0; p.new_gradients && i < r->trace.bindings.count; i++) cell_release(p.new_gradients[i]);
    node_pool_drain(mark);
    arena_free(&p.arena);
    return status;
}
