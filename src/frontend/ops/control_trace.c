/* A tensor that a body captures becomes an input of its control. If the body writes to it, as a random draw does to its
 * generator's counter, then it is one more result of a branch, or one more carried value of a loop. */
#include "frontend/ops/control_trace.h"

#include "frontend/tensor/body.h"
#include "frontend/tensor/history.h"
#include "frontend/tensor/overlap.h"
#include "frontend/tensor/size.h"
#include "frontend/tensor/trace.h"
#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "schedule/checks.h"

typedef struct tracer {
    arena arena;
    control *control;
    body_frame frame;
    node_list written[2]; /* by body and lifted cell: what it was left with, or NULL; in the pool */
} tracer;

static bool check_write(const lifted_cell *l) {
    const cell *c = l->cell;
    if (c->growable && c->growth.length != l->length)
        return !body_forbids("push to or truncate a growable; write at a position with ty_narrow_at");
    if (c->node == l->parameter) return true;
    if (l->is_fixed) return !body_forbids("write to a tensor that it reads with ty_read_fixed");
    if (c->leaf) return !body_forbids("write to a parameter; carry its value instead");
    cell_list others = {0};
    bool ok = overlap_list(c, &others) &&
              (others.count == 0 || !body_forbids("write to a tensor whose memory another shares"));
    overlap_list_free(&others);
    if (!ok) return false;
    return l->parameter != l->outer || !body_forbids("write to a number that was made outside it; carry it instead");
}

/* Notes what the body has written, and takes it back for the next one. */
static bool end_body(tracer *t, int body, bool ok) {
    for (const lifted_cell *l = t->frame.lifted.at; ok && l < t->frame.lifted.at + t->frame.lifted.count; l++) {
        node *left = l->cell->node == l->parameter ? NULL : l->cell->node;
        ok = check_write(l) && (!left || node_borrow(left)) && LIST_PUSH_IN(&t->arena, &t->written[body], left);
        node_release(cell_exchange(l->cell, l->parameter));
    }
    trace_blame_assumptions(control_name(t->control->kind));
    control_close();
    return ok;
}

static node *written_by(const tracer *t, int body, size_t lifted) {
    return lifted < t->written[body].count ? t->written[body].at[lifted] : NULL;
}

static bool is_written(const tracer *t, size_t lifted) { return written_by(t, 0, lifted) || written_by(t, 1, lifted); }

/* Binds the lifted cells, and adds those that were written to the results. */
static bool bind_captures(const tracer *t) {
    control *c = t->control;
    for (size_t i = 0; i < t->frame.lifted.count; i++) {
        const lifted_cell *l = &t->frame.lifted.at[i];
        control_role role = is_written(t, i) && c->kind != CONTROL_COND ? CONTROL_CARRIED : CONTROL_FIXED;
        if (l->parameter != l->outer && !control_bind(c, role, l->parameter, l->outer)) return false;
        for (int body = 0; is_written(t, i) && body < control_body_count(c->kind); body++)
            if (!control_add_result(c, body, written_by(t, body, i) ? written_by(t, body, i) : l->parameter))
                return false;
    }
    return true;
}

/* Writes those results to their cells. `*number` is that of the first, and moves past the last. */
static bool write_captures(const tracer *t, node *made, size_t *number) {
    for (size_t i = 0; i < t->frame.lifted.count; i++) {
        if (!is_written(t, i)) continue;
        cell *c = t->frame.lifted.at[i].cell;
        node *value = control_result(made, (*number)++);
        if (value && !node_grad_mode()) value = history_keep(c, value);
        if (value && c->node->weak) value = node_weaken(value);
        if (!value) return false;
        node_release(cell_exchange(c, value));
    }
    return true;
}

static bool free_tracer(tracer *t, bool ok) {
    body_free(&t->frame);
    control_release(t->control);
    arena_free(&t->arena);
    return ok;
}

/* Where two branches give different extents, a result is a flat array with room for either. Each such pair of extents
 * is one more result, which is read as a late size. */
typedef struct extent_pair {
    sym extents[2];
    sym chosen;
} extent_pair;

typedef struct branch_tracer {
    tracer tracer;
    node **results[2];
    LIST(extent_pair) pairs;
} branch_tracer;

static extent_pair *find_pair(const branch_tracer *t, size_t number, int axis) {
    sym first = t->results[0][number]->extents[axis], second = t->results[1][number]->extents[axis];
    for (extent_pair *p = t->pairs.at; p < t->pairs.at + t->pairs.count; p++)
        if (p->extents[0] == first && p->extents[1] == second) return p;
    return NULL;
}

/* The greater of two sizes, in terms of those that are known outside the bodies. */
static sym outer_bound(const control *c, const sym sizes[2]) {
    sym most = 0;
    for (int i = 0; i < 2; i++) {
        const control_body *b = &c->bodies[i];
        most = sym_max(most,
                       control_body_sets(b, sizes[i]) ? size_before_run(sizes[i], b->late_sizes.at[0].slot) : sizes[i]);
    }
    return most;
}

static bool add_branch_result(branch_tracer *t, size_t number) {
    control *c = t->tracer.control;
    node *first = t->results[0][number], *second = t->results[1][number];
    ty_dims shape = node_shape(first), other = node_shape(second);
    if (first->dtype != second->dtype || first->rank != second->rank)
        return error_false(first->dtype == second->dtype ? TY_ERROR_SHAPE : TY_ERROR_DTYPE,
                           "output %zu is %s %s in one branch, but %s %s in the other", number,
                           dtype_name(first->dtype), shape_name(&shape).text, dtype_name(second->dtype),
                           shape_name(&other).text);
    bool varies = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.at[axis] == other.at[axis] && !control_body_sets(&c->bodies[0], shape.at[axis])) continue;
        varies = true;
        extent_pair pair = {.extents = {shape.at[axis], other.at[axis]}};
        if (!find_pair(t, number, axis) && !LIST_PUSH_IN(&t->tracer.arena, &t->pairs, pair)) return false;
    }
    sym room = varies ? outer_bound(c, (sym[]){first->count, second->count}) : 0;
    for (int body = 0; body < 2; body++) {
        node *result = t->results[body][number];
        if (varies) {
            sym spare = sym_sub(room, result->count);
            result = node_pad(move_flat(result), &(sym){0}, &spare, literal_zeros(&TY_SCALAR, result->dtype));
        }
        if (!control_add_result(c, body, result)) return false;
    }
    return true;
}

static node *branch_output(const branch_tracer *t, size_t number, node *result) {
    ty_dims shape = node_shape(t->results[0][number]);
    bool varies = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        const extent_pair *p = find_pair(t, number, axis);
        if (p) shape.at[axis] = p->chosen;
        varies |= p != NULL;
    }
    if (!varies || !result) return result;
    layout start = layout_dense(&shape);
    return assume_at_most(shape_count(&shape), result->count) ? node_view(result, &start) : NULL;
}

static bool trace_branches(branch_tracer *t, branch *b, ty_backend which) {
    size_t counts[2] = {b->outputs, b->outputs};
    bool ok = body_begin(&t->tracer.frame);
    for (int body = 0; ok && body < 2; body++) {
        node **results = t->results[body] = ARENA_NEW(&t->tracer.arena, node *, b->outputs);
        ok = control_open(t->tracer.control, body, NULL) && results &&
             control_call(b->bodies[body], b->user, b->operands, results, &counts[body]);
        for (size_t i = 0; ok && i < counts[body]; i++) {
            results[i] = control_as_tensor(results[i], which);
            ok = results[i] != NULL;
        }
        ok = end_body(&t->tracer, body, ok);
    }
    body_end(&t->tracer.frame);
    b->outputs = counts[0];
    return ok &&
           (counts[0] == counts[1] ||
            error_false(TY_ERROR_ARGUMENT, "one branch gives %zu outputs, but the other %zu", counts[0], counts[1]));
}

static bool finish_branch(branch_tracer *t, const branch *b, node **results) {
    control *c = t->tracer.control;
    for (size_t i = 0; i < b->outputs; i++)
        if (!add_branch_result(t, i)) return false;
    for (size_t i = 0; i < 2 * t->pairs.count; i++)
        if (!control_add_result(c, (int)(i % 2), node_size(t->pairs.at[i / 2].extents[i % 2]))) return false;
    node *made = bind_captures(&t->tracer) ? control_finish(c) : NULL;
    if (!made) return false;
    size_t number = b->outputs;
    for (extent_pair *p = t->pairs.at; p < t->pairs.at + t->pairs.count; p++) {
        if (!tensor_node_as_size(control_result(made, number++), &p->chosen)) return false;
        p->chosen = sym_min(sym_max(p->chosen, 0), outer_bound(c, p->extents));
    }
    for (size_t i = 0; i < b->outputs; i++) results[i] = branch_output(t, i, control_result(made, i));
    return write_captures(&t->tracer, made, &number);
}

bool control_trace_branch(branch *b, ty_backend which, node **results) {
    branch_tracer t = {.tracer.control = control_new(CONTROL_COND)};
    bool ok =
        control_bind(t.tracer.control, CONTROL_FIXED, control_parameter(b->predicate, false, false), b->predicate) &&
        trace_branches(&t, b, which) && finish_branch(&t, b, results);
    return free_tracer(&t.tracer, ok);
}

/* Which carried values will have a gradient is known only once the body is, so all are made for one. */
static node *carry(const tracer *t, node *initial) {
    node *present = control_parameter(initial, false, node_grad_mode());
    return control_bind(t->control, CONTROL_CARRIED, present, initial) ? present : NULL;
}

static bool add_results(const tracer *t, node *const *results, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!control_add_result(t->control, 0, results[i])) return false;
    return true;
}

static bool trace_scan(tracer *t, loop *l, node **values, node **results) {
    t->control->length = l->length;
    t->control->reverse = l->reverse;
    for (size_t i = 0; i < l->carried + l->scanned; i++) {
        node *x = l->inputs[i];
        values[i] = i < l->carried ? carry(t, x) : control_parameter(x, true, x->requires_grad && node_grad_mode());
        if (i < l->carried ? !values[i] : !control_bind(t->control, CONTROL_SCANNED, values[i], x)) return false;
    }
    bool ok = body_begin(&t->frame);
    ok = end_body(t, 0, control_open(t->control, 0, NULL) && ok && control_step(l, values, results));
    body_end(&t->frame);
    ok = ok && add_results(t, results, l->carried) && bind_captures(t) &&
         add_results(t, results + l->carried, l->stacked);
    node *made = ok ? control_finish(t->control) : NULL;
    size_t number = l->carried;
    if (!made || !write_captures(t, made, &number)) return false;
    for (size_t i = 0; i < l->carried + l->stacked; i++)
        results[i] = control_result(made, i < l->carried ? i : number++);
    return true;
}

/* A scan with a condition is a while that also carries its position and its ys, which it writes a row at a time:
 *
 *     carried: goes on, the user's values, [position, each y with room for all the steps], the captures
 */
static bool step_at_position(const tracer *t, loop *l, node **values, node **results, node **position) {
    *position = carry(t, literal_zeros(&TY_SCALAR, TY_I64));
    sym row = 0;
    if (!*position || (l->scanned + l->stacked > 0 && !tensor_node_as_size(*position, &row))) return false;
    for (size_t i = l->carried; i < l->carried + l->scanned; i++) {
        node *rows = control_parameter(l->inputs[i], false, l->inputs[i]->requires_grad && node_grad_mode());
        if (!control_bind(t->control, CONTROL_FIXED, rows, l->inputs[i])) return false;
        values[i] = move_squeeze(node_slice(rows, 0, row, 1, 1), 1);
    }
    if (!control_step(l, values, results)) return false;
    sym room = l->stacked ? size_as_extent(l->length, SYM_LIMIT) : 0;
    for (size_t i = l->carried; i < l->carried + l->stacked; i++) {
        ty_dims shape = node_shape(results[i]);
        for (int axis = 0; axis < shape.rank; axis++)
            if (control_body_sets(t->control->bodies, shape.at[axis]))
                return error_false(TY_ERROR_SHAPE, "the shape of output %zu depends on values that the step computes",
                                   i);
        if (room == SYM_INVALID || !shape_insert(&shape, 0, room)) return false;
        layout view = layout_dense(&shape);
        layout_slice(&view, 0, row, 1, 1);
        layout_remove_axis(&view, 0);
        results[i] = node_update(carry(t, literal_zeros(&shape, results[i]->dtype)), &view, results[i]);
    }
    *position = arith_offset(*position, 1);
    return *position != NULL;
}

static node *goes_on(const loop *l, node *const *carried, node *position) {
    node *answer = control_ask(l, carried);
    return l->length == SYM_INVALID ? answer
                                    : node_binary(OP_AND, answer, node_binary(OP_LT, position, node_size(l->length)));
}

/* The condition is traced twice: before the loop, and at the end of its body. */
static bool trace_while(tracer *t, loop *l, node **values, node **results) {
    bool is_scan = l->length != SYM_INVALID, ok = carry(t, goes_on(l, l->inputs, node_size(0))) != NULL;
    t->control->no_gradient = l->no_gradient;
    for (size_t i = 0; ok && i < l->carried; i++) {
        values[i] = carry(t, l->inputs[i]);
        ok = values[i] != NULL;
    }
    if (!ok) return false;
    node *position = NULL;
    ok = body_begin(&t->frame);
    ok = control_open(t->control, 0, NULL) && ok &&
         (is_scan ? step_at_position(t, l, values, results, &position) : control_step(l, values, results)) &&
         control_add_result(t->control, 0, goes_on(l, results, position));
    ok = end_body(t, 0, ok);
    body_end(&t->frame);
    ok = ok && add_results(t, results, l->carried) && add_results(t, &position, is_scan) &&
         add_results(t, results + l->carried, l->stacked) && bind_captures(t);
    node *made = ok ? control_finish(t->control) : NULL;
    size_t number = 1 + l->carried + is_scan + l->stacked;
    sym steps = 0;
    if (!made || (l->stacked && !tensor_node_as_size(control_result(made, 1 + l->carried), &steps))) return false;
    for (size_t i = 0; i < l->carried + l->stacked; i++) {
        node *result = control_result(made, i < l->carried ? 1 + i : 2 + i);
        bool has_spare_rows = result && i >= l->carried;
        results[i] =
            has_spare_rows ? node_slice(result, 0, 0, sym_min(sym_max(steps, 0), result->extents[0]), 1) : result;
    }
    return write_captures(t, made, &number);
}

bool control_trace_loop(loop *l, node **results) {
    tracer t = {.control = control_new(l->condition ? CONTROL_WHILE : CONTROL_SCAN)};
    node **values = ARENA_NEW(&t.arena, node *, l->carried + l->scanned);
    return free_tracer(&t, t.control && values && (l->condition ? trace_while : trace_scan)(&t, l, values, results));
}
