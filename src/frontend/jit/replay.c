/* Replaying a compiled trace. The call's writes are a transaction whose new nodes are made empty, before the plan runs.
 * So everything that can fail comes first, and what follows only fills nodes in, copies and moves pointers. */
#include "frontend/jit/compiled_trace.h"

#include "base/settings.h"
#include "frontend/jit/number.h"
#include "frontend/tensor/caller_memory.h"
#include "frontend/tensor/growth.h"
#include "frontend/tensor/history.h"
#include "frontend/tensor/overlap.h"
#include "frontend/tensor/rebind.h"
#include "frontend/tensor/scope.h"
#include "frontend/tensor/transaction.h"
#include "runtime/evaluate.h"
#include "runtime/execute.h"
#include "runtime/pool.h"

#include <tarry/tensor.h>

#define SMALL_COPY_BYTES 16384

/* One binding's part in the call. */
typedef struct bound_value {
    node *old, *next; /* `next` is NULL if it is not written */
    cell *new_gradient;
} bound_value;

typedef struct playback {
    const compiled_trace *compiled_trace;
    const executable *executable;
    const plan *plan;
    const match *match;
    cell **cells;
    int64_t *slots;
    arena arena;
    buffer **inputs, **outputs; /* the plan's; a reference each */
    value_version *versions;    /* of the inputs */
    node **receivers;           /* for each output, a node that waits for it */
    bound_value *values;        /* by binding */
    transaction writes;
    rebinding *rebindings; /* by assignment */
} playback;

static ty_status make_room(const playback *p, const binding *b, cell *c) {
    bool known = sym_last_slot(b->rows_needed) < p->plan->first_late_slot ||
                 sym_last_slot(b->rows_needed) == sym_last_slot(b->length);
    TRY(growth_make_room(c, known ? sym_evaluate(b->rows_needed, p->slots) : sym_high(b->rows_needed)));
    if (!sym_is_constant(b->capacity)) p->slots[sym_last_slot(b->capacity)] = c->growth.capacity;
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

static bool is_passed_through(const plan *p, size_t input) {
    for (size_t i = 0; i < p->outputs.count; i++)
        if (p->outputs.at[i] == (int32_t)input) return true;
    return false;
}

/* The plan gets a copy of what it overwrites while others can see it, and of foreign memory that it would return. */
static buffer *plan_input(const playback *p, size_t input, buffer *value, bool exclusive) {
    bool copied =
        p->plan->storages.at[input].written ? !exclusive : value->foreign && is_passed_through(p->plan, input);
    return copied ? pool_copy(value, value->backend) : buffer_retain(value);
}

static const node *old_node(const playback *p, size_t number) {
    return p->values[number].next ? p->values[number].old : p->cells[number]->node;
}

/* The transaction has left the cell alone with that memory. It must end up with the cell's new value, and be no other
 * input's. The search takes time for each input, which only sparing a large copy repays. */
static bool may_overwrite_caller_memory(const playback *p, size_t number) {
    const compiled_trace *r = p->compiled_trace;
    const effect *e = &r->effects[number];
    const buffer *own = node_value(old_node(p, number));
    if (!p->values[number].next || !own->shared_with_caller || own->bytes < SMALL_COPY_BYTES) return false;
    for (size_t i = 0; i < p->plan->outputs.count; i++)
        if ((p->plan->outputs.at[i] == e->input) != ((int32_t)i == e->new_value)) return false;
    for (size_t i = 0; i < r->constants.count; i++)
        if (r->constants.at[i] && buffers_overlap(own, r->constants.at[i])) return false;
    for (size_t i = 0; i < r->trace.bindings.count; i++)
        if (r->effects[i].input >= 0 && buffers_overlap(own, node_value(old_node(p, i)))) return false;
    return true;
}

static bool gather_inputs(playback *p) {
    const compiled_trace *r = p->compiled_trace;
    for (size_t i = 0; i < r->constants.count; i++) {
        if (r->constants.at[i]) p->inputs[i] = plan_input(p, i, r->constants.at[i], false);
        if (r->constants.at[i] && !p->inputs[i]) return false;
    }
    for (size_t i = 0; i < r->trace.bindings.count; i++) {
        int32_t input = r->effects[i].input;
        if (input < 0) continue;
        const node *old = old_node(p, i);
        if (r->effects[i].constant && p->executable->kept)
            p->versions[input] = r->effects[i].weight ? cell_weight_version(p->cells[i]) : cell_version(p->cells[i]);
        bool exclusive = node_is_exclusive(old) || may_overwrite_caller_memory(p, i);
        p->inputs[input] = plan_input(p, (size_t)input, node_value(old), exclusive);
        if (!p->inputs[input]) return false;
    }
    return true;
}

/* Its extents are filled in with its value, unless its shape is given. */
static node *new_receiver(const playback *p, size_t output, const ty_dims *known, bool number) {
    const node *traced = p->compiled_trace->results.at[output];
    ty_dims shape = known ? *known : (ty_dims){.rank = traced->rank};
    node *n =
        number ? node_scalar(0, &shape, traced->dtype) : node_new(OP_BUFFER, traced->dtype, &shape, NULL, 0, NULL);
    if (n && !number) n->backend = p->compiled_trace->backend;
    p->receivers[output] = n;
    return n;
}

static bool prepare_value(playback *p, size_t number) {
    const effect *e = &p->compiled_trace->effects[number];
    const cell *c = p->cells[number];
    bound_value *v = &p->values[number];
    if (e->new_gradient >= 0) v->new_gradient = cell_new(new_receiver(p, (size_t)e->new_gradient, NULL, false));
    if (e->new_gradient >= 0 && !v->new_gradient) return false;
    if (e->new_value < 0) return true;
    ty_dims shape = node_shape(c->node);
    v->next = new_receiver(p, (size_t)e->new_value, &shape, e->input < 0);
    if (!v->next) return false;
    v->next->weak = c->node->weak;
    if (c->leaf)
        node_make_leaf(v->next, &c->leaf->attachment);
    else if (c->node->requires_grad && !(c->node->hints & HINT_DETACHED))
        v->next = history_attach(compiled_trace_history(p->compiled_trace, p->match, number), v->next);
    return v->next != NULL;
}

static int64_t binding_of(const playback *p, const cell *c) {
    for (size_t i = 0; i < p->compiled_trace->trace.bindings.count; i++)
        if (p->cells[i] == c) return (int64_t)i;
    return -1;
}

/* The trace has passed the write on to the overlapping cells that the body used. This is for the others. */
static bool write_overlaps(playback *p, const cell *written) {
    cell_list others = {0};
    bool ok = overlap_list(written, &others);
    for (size_t i = 0; ok && i < others.count; i++) {
        cell *c = others.at[i];
        layout in_other, in_written;
        if (binding_of(p, c) >= 0) continue;
        if (caller_memory_holds(c->node))
            ok = overlap_find(c, written, &in_other, &in_written) &&
                 transaction_patch(&p->writes, (memory_patch){c, in_other, written->node, in_written.offset});
        else
            ok = transaction_write(&p->writes, c, overlap_follow(c, written));
    }
    overlap_list_free(&others);
    return ok;
}

/* Passes a write to the dense copy of a view on to the view. */
static bool write_back(playback *p, const ty_tensor *view, const cell *copy) {
    int64_t number = binding_of(p, copy);
    if (number < 0 || !p->values[number].next) return true;
    cell *c = view->cell;
    if (caller_memory_holds(c->node) && !layout_may_overlap(&view->view))
        return transaction_patch(&p->writes, (memory_patch){c, view->view, copy->node, 0});
    node *written = written_node(c, &view->view, copy->node, false);
    if (written) node_hint(written, HINT_STATE);
    return transaction_write(&p->writes, c, written);
}

static bool prepare_writes(playback *p) {
    const match *m = p->match;
    size_t count = p->compiled_trace->trace.bindings.count;
    for (size_t i = 0; i < count; i++)
        if (!prepare_value(p, i)) return false;
    for (size_t i = 0; i < count; i++) {
        if (!p->values[i].next) continue;
        if (!transaction_write(&p->writes, p->cells[i], p->values[i].next)) return false;
        p->values[i].old = p->writes.writes.at[p->writes.writes.count - 1].old;
    }
    for (size_t i = 0; i < count; i++)
        if (p->values[i].next && p->cells[i]->sharer && !write_overlaps(p, p->cells[i])) return false;
    for (size_t i = 0; i < m->input_count; i++)
        if (m->in[i] != m->given[i] && !write_back(p, m->given[i], m->in[i]->cell)) return false;
    return transaction_prepare(&p->writes);
}

static bool prepare_rebinding(playback *p, size_t number) {
    const assignment *a = &p->compiled_trace->trace.assignments.at[number];
    ty_dims shape = node_shape(a->value);
    for (int i = 0; i < shape.rank; i++) {
        if (sym_last_slot(shape.at[i]) >= p->plan->first_late_slot)
            return error_false(TY_ERROR_STATE, "the body rebinds a tensor to one whose shape depends on values that it "
                                               "computes; return that one instead");
        shape.at[i] = sym_evaluate(shape.at[i], p->slots);
    }
    ty_tensor *handle = a->input < 0 ? a->handle : p->match->given[a->input];
    for (size_t i = 0; i < number; i++)
        if (p->rebindings[i].handle == handle)
            return error_false(TY_ERROR_STATE, "the body rebinds one tensor under two names; pass it only once");
    node *receiver = new_receiver(p, p->compiled_trace->first_assigned + number, &shape, false);
    return rebind_prepare(&p->rebindings[number], handle, receiver);
}

static ty_status prepare(playback *p, ty_tensor **out, size_t output_count) {
    const compiled_trace *r = p->compiled_trace;
    p->inputs = ARENA_NEW(&p->arena, buffer *, r->constants.count);
    p->versions = arena_copy(&p->arena, r->constant_versions.at, r->constants.count, sizeof(value_version));
    p->outputs = ARENA_NEW(&p->arena, buffer *, r->results.count);
    p->receivers = ARENA_NEW(&p->arena, node *, r->results.count);
    p->values = ARENA_NEW(&p->arena, bound_value, r->trace.bindings.count);
    p->rebindings = ARENA_NEW(&p->arena, rebinding, r->trace.assignments.count);
    if (p->arena.failed) return error_status();
    size_t mark = node_pool_mark();
    ty_status status = evaluate_cells(p);
    node_pool_drain(mark);
    TRY(status);
    if (!prepare_writes(p) || !gather_inputs(p)) return error_status();
    for (size_t i = 0; i < r->trace.assignments.count; i++)
        if (!prepare_rebinding(p, i)) return error_status();
    for (size_t i = 0; i < output_count; i++) {
        out[i] = scope_adopt(tensor_new_handle(new_receiver(p, i, NULL, false)));
        if (!out[i]) return error_status();
    }
    return TY_OK;
}

/* Only a device that has failed can make this fail. */
static ty_status fill_receiver(playback *p, size_t output) {
    node *n = p->receivers[output];
    buffer *value = p->outputs[output];
    const node *traced = p->compiled_trace->results.at[output];
    ty_dims shape = node_shape(traced);
    for (int i = 0; i < shape.rank; i++) shape.at[i] = sym_evaluate(shape.at[i], p->slots);
    scalar bits = 0;
    if (n->op == OP_SCALAR) TRY(number_read(&p->compiled_trace->trace, traced, p->slots, value, &bits));
    node_fill(n, &shape, n->op == OP_SCALAR ? NULL : value, bits);
    return TY_OK;
}

static void apply_effect(playback *p, size_t number) {
    const effect *e = &p->compiled_trace->effects[number];
    const binding *b = &p->compiled_trace->trace.bindings.at[number];
    cell *c = p->cells[number];
    if (b->growable && b->shadow->growth.length != b->length) {
        c->growth.rows_seen =
            sym_max(c->growth.rows_seen, sym_min(sym_evaluate(b->rows_needed, p->slots), c->growth.capacity));
        growth_set_length(c, sym_evaluate(b->shadow->growth.length, p->slots));
    }
    node *next = p->values[number].next;
    if (next && next != p->receivers[e->new_value]) evaluate_assign(next, p->outputs[e->new_value]);
}

static void commit(playback *p) {
    const compiled_trace *r = p->compiled_trace;
    for (size_t i = 0; i < r->trace.bindings.count; i++) apply_effect(p, i);
    transaction_commit(&p->writes);
    /* A cell that is a gradient may die here, so this goes from the last binding back. */
    for (size_t i = r->trace.bindings.count; i-- > 0;) {
        if (!r->effects[i].clears_gradient) continue;
        cell_release(p->cells[i]->gradient);
        p->cells[i]->gradient = cell_retain(p->values[i].new_gradient);
    }
    for (size_t i = 0; i < r->trace.assignments.count; i++) {
        evaluate_assign(p->rebindings[i].next->cell->node, p->outputs[r->first_assigned + i]);
        rebind_apply(&p->rebindings[i]);
    }
    trace_replay_modes(&r->trace);
}

ty_status compiled_trace_replay(const compiled_trace *r, const match *m, ty_tensor **out, size_t output_count) {
    const executable *x = variants_find(r->variants, m->slots);
    if (!x) return error_status();
    playback p = {
        .compiled_trace = r, .executable = x, .plan = &x->plan, .match = m, .cells = m->cells, .slots = m->slots};
    size_t mark = node_pool_mark();
    for (size_t i = (size_t)r->trace.slot_count; i < r->slots.count; i++) m->slots[i] = r->slots.at[i];
    ty_status status = prepare(&p, out, output_count);
    if (status == TY_OK && settings_tune()) x = variants_tune(r->variants, p.inputs, p.versions, p.slots);
    if (status == TY_OK) status = x ? execute(x, p.inputs, p.versions, p.slots, p.outputs) : error_status();
    for (size_t i = 0; status == TY_OK && i < r->results.count; i++) status = fill_receiver(&p, i);
    for (size_t i = 0; p.inputs && i < r->constants.count; i++) buffer_release(p.inputs[i]);
    if (status == TY_OK)
        commit(&p);
    else
        transaction_undo(&p.writes);
    for (size_t i = 0; p.outputs && i < r->results.count; i++) buffer_release(p.outputs[i]);
    for (size_t i = 0; p.values && i < r->trace.bindings.count; i++) cell_release(p.values[i].new_gradient);
    for (size_t i = 0; p.rebindings && i < r->trace.assignments.count; i++) rebind_free(&p.rebindings[i]);
    node_pool_drain(mark);
    arena_free(&p.arena);
    return status;
}
