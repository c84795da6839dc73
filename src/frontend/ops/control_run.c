#include "frontend/ops/control_run.h"

#include "base/cancel.h"
#include "frontend/ops/control_mapped.h"
#include "frontend/tensor/journal.h"
#include "frontend/tensor/trace.h"
#include "frontend/tensor/transform_frame.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/transforms/control_gradient.h"
#include "runtime/evaluate.h"

static bool read_truth(node *truth, bool *holds) {
    if (truth && node_is_uniform(truth)) {
        *holds = truth->attributes.bits != 0;
        return true;
    }
    return tensor_read_node(truth, holds) == TY_OK;
}

bool control_run_branch(branch *b, ty_backend which, node **results) {
    if (b->predicate->traced) return control_select_branch(b, which, results);
    bool holds;
    if (!read_truth(b->predicate, &holds)) return false;
    bool ok = control_call(b->bodies[!holds], b->user, b->operands, results, &b->outputs);
    for (size_t i = 0; ok && i < b->outputs; i++) {
        results[i] = control_as_tensor(results[i], which);
        ok = results[i] != NULL;
    }
    return ok;
}

/* It holds a reference to each node, so that an iteration can drain the pool. */
typedef struct iteration {
    loop *loop;
    node **values;  /* the carried, then room for the rows */
    node **results; /* of the latest step */
    node_list ys;   /* by step, then by output */
    int64_t steps;
    node *active; /* under vmap: which samples take the next step, or NULL if all do; in the pool */
} iteration;

static void carry(const iteration *it) {
    for (size_t i = 0; i < it->loop->carried; i++) {
        node *old = it->values[i];
        it->values[i] = node_retain(it->results[i]);
        node_release(old);
    }
}

static bool ask_samples(iteration *it, node *answer, bool *holds) {
    size_t count = it->loop->carried;
    for (size_t i = 0; i < count; i++) it->results[i] = it->values[i];
    it->results[count] = answer;
    if (!control_settle_samples(it->results, count + 1, holds)) return false;
    it->active = it->results[count];
    carry(it);
    return true;
}

/* The values are computed with the answer, as they share its work; but not those that a gradient will need anyway. */
static bool ask(iteration *it, bool *goes_on) {
    const loop *l = it->loop;
    *goes_on = l->length == SYM_INVALID || it->steps < l->length;
    if (!l->condition) return true;
    node *answer = cell_holdable(transform_guard_condition(control_ask(l, it->values)));
    bool holds = false;
    it->active = NULL;
    if (answer && answer->traced) {
        bool ok = ask_samples(it, answer, &holds);
        *goes_on &= holds;
        return ok;
    }
    size_t count = 0;
    for (size_t i = 0; i < l->carried; i++)
        if (it->values[i]->op != OP_VIEW && !it->values[i]->traced) it->results[count++] = it->values[i];
    it->results[count++] = answer;
    bool ok = answer && evaluate_nodes(it->results, count) == TY_OK && read_truth(answer, &holds);
    *goes_on &= holds;
    return ok;
}

static bool check_ys(const iteration *it, size_t earlier_count) {
    const loop *l = it->loop;
    if (it->steps > 0 && l->stacked != earlier_count)
        return error_false(TY_ERROR_ARGUMENT, "one step gives %zu ys, but another %zu", earlier_count, l->stacked);
    for (size_t i = 0; it->steps > 0 && i < l->stacked; i++) {
        const node *first = it->ys.at[i], *y = it->results[l->carried + i];
        if (first->dtype == y->dtype && node_same_shape(first, y)) continue;
        ty_dims shape = node_shape(first), given = node_shape(y);
        return error_false(first->dtype == y->dtype ? TY_ERROR_SHAPE : TY_ERROR_DTYPE,
                           "output %zu is %s %s in one step, but %s %s in another", l->carried + i,
                           dtype_name(first->dtype), shape_name(&shape).text, dtype_name(y->dtype),
                           shape_name(&given).text);
    }
    return true;
}

static bool take_step(iteration *it) {
    loop *l = it->loop;
    size_t earlier_count = l->stacked;
    for (size_t i = l->carried; i < l->carried + l->scanned; i++)
        it->values[i] =
            move_squeeze(node_slice(l->inputs[i], 0, l->reverse ? l->length - 1 - it->steps : it->steps, 1, 1), 1);
    bool stepped = it->active ? control_masked_step(l, it->active, it->values, it->results)
                              : control_step(l, it->values, it->results);
    if (!stepped || !check_ys(it, earlier_count) || !LIST_RESERVE(&it->ys, it->ys.count + l->stacked)) return false;
    for (size_t i = 0; i < l->stacked; i++) it->ys.at[it->ys.count++] = node_retain(it->results[l->carried + i]);
    carry(it);
    it->steps++;
    return true;
}

static bool iterate(iteration *it) {
    for (bool goes_on = true; goes_on;) {
        size_t mark = node_pool_mark();
        bool ok = cancel_check() == TY_OK && ask(it, &goes_on) && (!goes_on || take_step(it));
        if (!ok) return false;
        node_pool_drain(mark);
        journal_forget_dead();
    }
    return true;
}

/* With no step taken, the types of the ys come from one on zeros, of which nothing is computed or kept. */
static bool find_empty_ys(const iteration *it, node **results) {
    loop *l = it->loop;
    for (size_t i = l->carried; i < l->carried + l->scanned; i++) {
        ty_dims row = node_shape(l->inputs[i]);
        shape_remove(&row, 0);
        it->values[i] = node_copy(literal_zeros(&row, l->inputs[i]->dtype), l->inputs[i]->backend);
    }
    journal writes;
    journal_begin(&writes);
    bool ok = control_step(l, it->values, it->results);
    journal_end(&writes, false);
    for (size_t i = l->carried; ok && i < l->carried + l->stacked; i++) {
        ty_dims shape = node_shape(it->results[i]);
        results[i] = shape_insert(&shape, 0, 0) ? literal_zeros(&shape, it->results[i]->dtype) : NULL;
    }
    return ok;
}

static bool stack_ys(const iteration *it, node **results) {
    const loop *l = it->loop;
    size_t steps = (size_t)it->steps;
    node **rows = (node **)memory_zeroed(steps, sizeof(node *));
    for (size_t i = 0; rows && i < l->stacked; i++) {
        for (size_t k = 0; k < steps; k++) rows[l->reverse ? steps - 1 - k : k] = it->ys.at[k * l->stacked + i];
        results[l->carried + i] = move_stack(rows, steps, 0);
    }
    memory_free((void *)rows);
    return rows != NULL;
}

/* The host's loop could be differentiated, but then a program would stop working once it was compiled. */
static bool gather_results(const iteration *it, node **results) {
    const loop *l = it->loop;
    if (l->stacked > 0 && !(it->steps ? stack_ys : find_empty_ys)(it, results)) return false;
    for (size_t i = 0; i < l->carried + l->stacked; i++) {
        if (i < l->carried) results[i] = node_borrow(it->values[i]);
        if (l->no_gradient) results[i] = control_without_gradient(results[i], results[i], l->no_gradient);
        if (!results[i]) return false;
    }
    return true;
}

bool control_run_loop(loop *l, node **results) {
    size_t inputs = l->carried + l->scanned;
    iteration it = {.loop = l, .values = (node **)memory_zeroed(inputs + l->carried + l->stacked + 1, sizeof(node *))};
    if (!it.values) return false;
    it.results = it.values + inputs;
    for (size_t i = 0; i < l->carried; i++) it.values[i] = node_retain(l->inputs[i]);
    bool ok = iterate(&it) && gather_results(&it, results);
    for (size_t i = 0; i < l->carried; i++) node_release(it.values[i]);
    for (size_t i = 0; i < it.ys.count; i++) node_release(it.ys.at[i]);
    LIST_FREE(&it.ys);
    memory_free((void *)it.values);
    return ok;
}
