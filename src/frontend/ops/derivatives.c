/* Differentiating a body. It runs once, on inputs that require a gradient whether or not the caller's do, and the
 * passes of lazy/transforms/ do the rest. A Jacobian is one of them, batched over the rows of an identity matrix. */
#include "frontend/ops/transform_call.h"
#include "frontend/tensor/trace.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/transforms/gradient.h"
#include "lazy/transforms/gradient_rules.h"
#include "lazy/transforms/tangent.h"

#include <tarry/tensor.h>

/* One run of a body. It holds a reference to each node; its arrays are in `arena`. */
struct ty_pullback {
    arena arena;
    node **xs, **ys;
    size_t inputs, outputs;
    uint64_t trace;
};

typedef ty_pullback record;

static void record_free(record *r) {
    for (size_t i = 0; i < r->inputs; i++) node_release(r->xs[i]);
    for (size_t i = 0; i < r->outputs; i++) node_release(r->ys[i]);
    arena_free(&r->arena);
}

/* A node of x's value to differentiate by, through which an outer gradient goes on to x. If x has no gradient, that
 * takes a parameter, which *owner keeps until the body has run. */
static node *variable(node *x, size_t position, cell **owner) {
    if (!x) return NULL;
    if (!dtype_is_float(x->dtype))
        return error_null(TY_ERROR_DTYPE, "input %zu is %s, but only floats have derivatives; have the body capture it",
                          position, dtype_name(x->dtype));
    if (x->requires_grad) return node_marker(OP_ALIAS, x);
    *owner = cell_new(x);
    return *owner && cell_become_leaf(*owner) ? node_marker(OP_ALIAS, (*owner)->node) : NULL;
}

static bool run_body(record *r, call *c, ty_body body, void *user, ty_tensor *const *in, size_t inputs,
                     size_t outputs) {
    *r = (record){.trace = trace_id()};
    if (!transform_check_list((const void *)in, inputs, "inputs")) return false;
    r->xs = ARENA_NEW(&r->arena, node *, inputs);
    r->ys = ARENA_NEW(&r->arena, node *, outputs);
    cell **owners = ARENA_NEW(&r->arena, cell *, inputs);
    bool ok = !r->arena.failed;
    for (size_t i = 0; ok && i < inputs; i++) r->xs[i] = control_as_tensor(call_input(c, in[i]), c->backend);
    bool grad_mode = node_set_grad_mode(true);
    for (; ok && r->inputs < inputs; r->inputs++) {
        r->xs[r->inputs] = node_retain(variable(r->xs[r->inputs], r->inputs, &owners[r->inputs]));
        ok = r->xs[r->inputs] != NULL;
    }
    ok = ok && transform_call(&(transform_frame){0}, body, user, r->xs, inputs, r->ys, &outputs);
    node_set_grad_mode(grad_mode);
    for (; ok && r->outputs < outputs; r->outputs++) node_retain(r->ys[r->outputs]);
    for (size_t i = 0; i < r->inputs; i++) cell_release(owners[i]);
    return ok;
}

static bool collects_gradient(const node *n) {
    cell *owner = n->op == OP_LEAF ? cell_of_leaf(n) : NULL;
    bool collects = owner || n->op == OP_PARAMETER || (n->op == OP_LEAF && !n->attachment);
    cell_release(owner);
    return collects;
}

/* Detaches the results whose only parameters were those that `variable` made. */
static bool drop_own_history(node **results, size_t count) {
    node_walk w = gradient_walk();
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = results[i] && (!results[i]->requires_grad || node_walk_add(&w, &results[i], 1));
    bool *needed = ok ? memory_zeroed(w.entries.count + 1, sizeof(bool)) : NULL;
    for (size_t i = 0; needed && i < w.entries.count; i++) {
        const node *n = w.entries.at[i].node;
        needed[i] = collects_gradient(n);
        for (int k = 0; !needed[i] && k < w.entries.at[i].source_count; k++)
            needed[i] = w.follows(n, k) && needed[node_walk_position(&w, n->sources[k])];
    }
    for (size_t i = 0; needed && i < count; i++)
        if (results[i]->requires_grad && !needed[node_walk_position(&w, results[i])])
            results[i] = node_marker(OP_DETACH, results[i]);
    ok = needed != NULL;
    memory_free(needed);
    node_walk_free(&w);
    return ok;
}

/* Ends the call with the body's outputs, and then `derived`, which is NULL for a failure. */
static ty_status end(call *c, record *r, result_list out, node *const *derived, result_list others) {
    out.count = r->outputs;
    node **all = derived ? ARENA_NEW(&r->arena, node *, out.count + others.count) : NULL;
    for (size_t i = 0; all && i < out.count + others.count; i++)
        all[i] = node_borrow(i < out.count ? r->ys[i] : derived[i - out.count]);
    bool ok = all && drop_own_history(all, out.count + others.count);
    return transform_results(c, ok ? all : NULL, (result_list[]){out, others}, 2);
}

/* A tangent or a gradient, in the type of the value that it is for. */
static node *seed_for(call *c, ty_tensor *given, const node *like, const char *what, size_t position) {
    node *seed = call_input(c, given);
    if (!seed) return NULL;
    ty_dims shape = node_shape(like), own = node_shape(seed);
    if (shape_assume_equal(&shape, &own))
        return node_copy(node_cast(node_conform(seed, &shape), like->dtype), like->backend);
    return error_null(TY_ERROR_SHAPE, "%s %zu has shape %s, but must have %s", what, position, shape_name(&own).text,
                      shape_name(&shape).text);
}

static node **pull_back(const record *r, arena *a, node *const *ys, node *const *seeds, size_t count) {
    node **gradients = ARENA_NEW(a, node *, r->inputs);
    if (!gradients || !gradient_build_all(&(gradient_request){ys, seeds, count, r->xs, r->inputs, NULL}, gradients))
        return NULL;
    for (size_t i = 0; i < r->inputs; i++)
        gradients[i] = node_copy(gradients[i] ? gradients[i] : literal_const(r->xs[i], 0), r->xs[i]->backend);
    return gradients;
}

ty_status ty_jvp(ty_body body, void *user, ty_tensor *const *in, ty_tensor *const *tangents, size_t inputs,
                 ty_tensor **out, ty_tensor **out_tangents, size_t outputs) {
    call c = call_begin("jvp");
    if (!transform_check_list((const void *)out, outputs, "outputs") ||
        !transform_check_list((const void *)out_tangents, outputs, "output tangents"))
        return call_fail_all(&c, NULL, 0);
    record r = {0};
    bool ok = transform_check_list((const void *)tangents, inputs, "tangents") &&
              run_body(&r, &c, body, user, in, inputs, outputs);
    node **seeds = ARENA_NEW(&r.arena, node *, r.inputs), **found = ARENA_NEW(&r.arena, node *, r.outputs);
    ok = ok && !r.arena.failed;
    for (size_t i = 0; ok && i < inputs; i++) {
        seeds[i] = seed_for(&c, tangents[i], r.xs[i], "tangent", i);
        ok = seeds[i] != NULL;
    }
    ok = ok && tangent_build(&(tangent_request){r.xs, seeds, inputs, r.ys, r.outputs}, found);
    ty_status status =
        end(&c, &r, (result_list){out, outputs, 0}, ok ? found : NULL, (result_list){out_tangents, outputs, r.outputs});
    record_free(&r);
    return status;
}

void ty_pullback_free(ty_pullback *p) {
    if (p) record_free(p);
    memory_free(p);
}

ty_pullback *ty_vjp(ty_body body, void *user, ty_tensor *const *in, size_t inputs, ty_tensor **out, size_t outputs) {
    call c = call_begin("vjp");
    bool has_room = transform_check_list((const void *)out, outputs, "outputs");
    ty_pullback *p = has_room ? memory_zeroed(1, sizeof *p) : NULL;
    if (!p) {
        call_fail_all(&c, has_room ? out : NULL, outputs);
        return NULL;
    }
    bool ok = run_body(p, &c, body, user, in, inputs, outputs);
    if (end(&c, p, (result_list){out, outputs, 0}, ok ? p->ys : NULL, (result_list){0}) == TY_OK) return p;
    ty_pullback_free(p);
    return NULL;
}

static node **call_pullback(call *c, const record *r, arena *a, ty_tensor *const *gradients, size_t count,
                            size_t inputs) {
    if (!r) return error_null(TY_ERROR_ARGUMENT, "the pullback is NULL");
    if (count > r->outputs || inputs != r->inputs)
        return error_null(TY_ERROR_ARGUMENT, "the body had %zu inputs and %zu outputs, but the call has %zu and %zu",
                          r->inputs, r->outputs, inputs, count);
    if (r->trace != trace_id())
        return error_null(TY_ERROR_STATE, "a pullback cannot be taken into or out of a compiled function's body");
    node **ys = ARENA_NEW(a, node *, count), **seeds = ARENA_NEW(a, node *, count);
    if (a->failed || !transform_check_list((const void *)gradients, count, "gradients")) return NULL;
    size_t given = 0;
    for (size_t i = 0; i < count; i++) {
        if (!gradients[i]) continue;
        ys[given] = r->ys[i];
        seeds[given] = seed_for(c, gradients[i], r->ys[i], "gradient", i);
        if (!seeds[given++]) return NULL;
    }
    return pull_back(r, a, ys, seeds, given);
}

ty_status ty_pullback_call(ty_pullback *p, ty_tensor *const *gradients, size_t count, ty_tensor **out, size_t inputs) {
    call c = call_begin("pullback_call");
    if (!transform_check_list((const void *)out, inputs, "results")) return call_fail_all(&c, NULL, 0);
    arena a = {0};
    node **found = call_pullback(&c, p, &a, gradients, count, inputs);
    ty_status status = call_results(&c, found && drop_own_history(found, inputs) ? found : NULL, out, inputs);
    arena_free(&a);
    return status;
}

/* Each of these gives the derivatives of y by the inputs. */
typedef node **(*derivation)(record *r, node *y);

static node **gradients_of(record *r, node *y) {
    ty_dims shape = node_shape(y);
    if (!assume_equal(y->count, 1))
        return error_null(TY_ERROR_SHAPE, "output 0 has shape %s, but must have one element", shape_name(&shape).text);
    return pull_back(r, &r->arena, &y, (node *[]){node_copy(literal_const(y, 1), y->backend)}, 1);
}

/* A sample for each element of `like`, which is 1 there and 0 elsewhere. */
static node *unit_sample(batch *b, const node *like) {
    ty_dims square = TY_DIMS(like->count, like->count), rows = node_shape(like);
    *b = batch_new(like->count);
    node *identity = node_binary(OP_EQ, literal_positions(&square, 0), literal_positions(&square, 1));
    if (!shape_insert(&rows, 0, like->count)) return NULL;
    return batch_sample(b, node_copy(node_cast(node_reshape(identity, &rows), like->dtype), like->backend));
}

static node *with_axes_of(node *jacobian, const node *y, const node *x) {
    ty_dims shape = node_shape(y);
    for (int axis = 0; axis < x->rank; axis++)
        if (!shape_insert(&shape, shape.rank, x->extents[axis])) return NULL;
    return node_reshape(jacobian, &shape);
}

static node **reverse_jacobians(record *r, node *y) {
    batch b;
    node **rows = pull_back(r, &r->arena, &y, (node *[]){unit_sample(&b, y)}, 1);
    if (!rows || !batch_build(&b, rows, r->inputs, rows)) return NULL;
    for (size_t i = 0; i < r->inputs; i++) rows[i] = with_axes_of(rows[i], y, r->xs[i]);
    return rows;
}

/* The Jacobian of ys[i] by input j comes at i * inputs + j. */
static node **forward_jacobians_of(record *r, node *const *ys, size_t count) {
    node **all = ARENA_NEW(&r->arena, node *, count * r->inputs), **columns = ARENA_NEW(&r->arena, node *, count);
    for (size_t j = 0; j < r->inputs; j++) {
        batch b;
        node *unit = r->arena.failed ? NULL : unit_sample(&b, r->xs[j]);
        if (!unit || !tangent_build(&(tangent_request){&r->xs[j], &unit, 1, ys, count}, columns) ||
            !batch_build(&b, columns, count, columns))
            return NULL;
        for (size_t i = 0; i < count; i++)
            all[i * r->inputs + j] = with_axes_of(move_axis(columns[i], 0, ys[i]->rank), ys[i], r->xs[j]);
    }
    return all;
}

static node **forward_jacobians(record *r, node *y) { return forward_jacobians_of(r, &y, 1); }

static node **hessians_of(record *r, node *y) {
    bool grad_mode = node_set_grad_mode(true);
    node **jacobians = reverse_jacobians(r, y);
    node_set_grad_mode(grad_mode);
    return jacobians ? forward_jacobians_of(r, jacobians, r->inputs) : NULL;
}

static node *first_output(const record *r) {
    if (r->outputs == 0) return error_null(TY_ERROR_ARGUMENT, "the body gives no output");
    if (dtype_is_float(r->ys[0]->dtype)) return r->ys[0];
    return error_null(TY_ERROR_DTYPE, "output 0 is %s, but only floats have derivatives", dtype_name(r->ys[0]->dtype));
}

static ty_status derive(const char *name, derivation how, ty_body body, void *user, ty_tensor *const *in, size_t inputs,
                        ty_tensor **out, size_t outputs, ty_tensor **derivatives) {
    call c = call_begin(name);
    size_t count = how == hessians_of ? inputs * inputs : inputs;
    if (!transform_check_list((const void *)out, outputs, "outputs") ||
        !transform_check_list((const void *)derivatives, inputs, "derivatives") ||
        !transform_check_list((const void *)derivatives, count, "derivatives"))
        return call_fail_all(&c, NULL, 0);
    record r;
    node *y = run_body(&r, &c, body, user, in, inputs, outputs) ? first_output(&r) : NULL;
    ty_status status =
        end(&c, &r, (result_list){out, outputs, 0}, y ? how(&r, y) : NULL, (result_list){derivatives, count, count});
    record_free(&r);
    return status;
}

ty_status ty_value_and_grad(ty_body body, void *user, ty_tensor *const *in, size_t inputs, ty_tensor **out,
                            size_t outputs, ty_tensor **gradients) {
    return derive("value_and_grad", gradients_of, body, user, in, inputs, out, outputs, gradients);
}

ty_status ty_jacrev(ty_body body, void *user, ty_tensor *const *in, size_t inputs, ty_tensor **out, size_t outputs,
                    ty_tensor **jacobians) {
    return derive("jacrev", reverse_jacobians, body, user, in, inputs, out, outputs, jacobians);
}

ty_status ty_jacfwd(ty_body body, void *user, ty_tensor *const *in, size_t inputs, ty_tensor **out, size_t outputs,
                    ty_tensor **jacobians) {
    return derive("jacfwd", forward_jacobians, body, user, in, inputs, out, outputs, jacobians);
}

ty_status ty_hessian(ty_body body, void *user, ty_tensor *const *in, size_t inputs, ty_tensor **out, size_t outputs,
                     ty_tensor **hessians) {
    return derive("hessian", hessians_of, body, user, in, inputs, out, outputs, hessians);
}
