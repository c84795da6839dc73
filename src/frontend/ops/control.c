/* The public branches and loops: their arguments. control_trace.c and control_run.c do the rest. */
#include "base/memory.h"
#include "frontend/ops/control_run.h"
#include "frontend/ops/control_trace.h"
#include "frontend/tensor/journal.h"
#include "frontend/tensor/size.h"
#include "frontend/tensor/trace.h"

enum { MAX_TENSORS = 1 << 20 };

static bool check_list(const void *list, size_t count, const char *what) {
    if (count && !list) return error_false(TY_ERROR_ARGUMENT, "the list of %s is NULL", what);
    return count <= MAX_TENSORS ||
           error_false(TY_ERROR_ARGUMENT, "%zu %s exceed the limit of %d", count, what, MAX_TENSORS);
}

static bool check_body(ty_body body) { return body || error_false(TY_ERROR_ARGUMENT, "a body is NULL"); }

/* Ends the call with the first `count` of the results, which it frees; and the journal with it. */
static ty_status end(call *c, journal *writes, node **results, bool ok, size_t count, ty_tensor **out,
                     size_t capacity) {
    ty_status status = ok ? call_results(c, results, out, count) : call_fail_all(c, out, capacity);
    for (size_t i = count; ok && i < capacity; i++) out[i] = status == TY_OK || count == 0 ? NULL : out[0];
    memory_free((void *)results);
    journal_end(writes, status == TY_OK);
    return status;
}

ty_status ty_cond(ty_tensor *predicate, ty_body if_true, ty_body if_false, void *user, ty_tensor *const *operands,
                  size_t count, ty_tensor **out, size_t outputs) {
    call c = call_begin("cond");
    if (!check_list((const void *)out, outputs, "outputs")) return call_fail_all(&c, NULL, 0);
    branch b = {control_truth(call_input(&c, predicate)), {if_true, if_false}, user, operands, outputs};
    bool ok = b.predicate && check_body(if_true) && check_body(if_false) &&
              check_list((const void *)operands, count, "operands");
    for (size_t i = 0; ok && i < count; i++) ok = call_accept(&c, operands[i]);
    node **results = ok ? (node **)memory_zeroed(outputs + 1, sizeof(node *)) : NULL;
    journal writes;
    journal_begin(&writes);
    bool decides_later = results && trace_id() && !node_is_uniform(b.predicate);
    ok = results && (decides_later ? control_trace_branch : control_run_branch)(&b, c.backend, results);
    return end(&c, &writes, results, ok, b.outputs, out, outputs);
}

/* Gives all the xs one spelling of the length. */
static bool find_length(loop *l, int64_t given) {
    if (given == -1 && l->scanned == 0)
        return error_false(TY_ERROR_ARGUMENT, "with no xs, the options must give a length");
    node **xs = l->inputs + l->carried;
    for (size_t i = 0; i < l->scanned; i++)
        if (xs[i]->rank == 0) return error_false(TY_ERROR_SHAPE, "xs[%zu] has rank 0, and so no rows", i);
    l->length = given == -1 ? xs[0]->extents[0] : size_accept(given);
    if (l->length == SYM_INVALID) return false;
    if (!assume_at_most_as(sym_sub(0, l->length), 0, "the negation of the length"))
        return error_false(TY_ERROR_ARGUMENT, "the length is %s, but must not be negative",
                           extent_name(l->length).text);
    for (size_t i = 0; i < l->scanned; i++) {
        if (!assume_equal(xs[i]->extents[0], l->length))
            return error_false(TY_ERROR_SHAPE, "xs[%zu] has %s rows, but the scan has %s steps", i,
                               extent_name(xs[i]->extents[0]).text, extent_name(l->length).text);
        ty_dims shape = node_shape(xs[i]);
        shape.at[0] = l->length = xs[0]->extents[0];
        xs[i] = node_conform(xs[i], &shape);
        if (!xs[i]) return false;
    }
    l->length = sym_max(l->length, 0);
    return l->length != SYM_INVALID;
}

static bool accept_inputs(call *c, loop *l, ty_tensor *const *initial, ty_tensor *const *xs) {
    size_t count = l->carried + l->scanned;
    for (size_t i = 0; i < count; i++) l->inputs[i] = call_input(c, i < l->carried ? initial[i] : xs[i - l->carried]);
    for (size_t i = 0; i < count; i++) {
        l->inputs[i] = c->failed ? NULL : control_as_tensor(l->inputs[i], c->backend);
        if (!l->inputs[i]) return false;
    }
    return true;
}

/* `length` is NULL for a while_loop. */
static ty_status run_loop(call *c, loop *l, ty_tensor *const *initial, ty_tensor *const *xs, const int64_t *length,
                          ty_tensor **out) {
    size_t outputs = l->capacity = l->carried + l->stacked;
    bool ok = check_body(l->step) && check_list((const void *)xs, l->scanned, "xs") &&
              check_list((const void *)initial, l->carried, "carried values");
    node **results = ok ? (node **)memory_zeroed(outputs + l->carried + l->scanned + 1, sizeof(node *)) : NULL;
    l->inputs = results ? results + outputs : NULL;
    journal writes;
    journal_begin(&writes);
    ok = results && accept_inputs(c, l, initial, xs) && (!length || find_length(l, *length)) &&
         (trace_id() ? control_trace_loop : control_run_loop)(l, results);
    return end(c, &writes, results, ok, l->carried + l->stacked, out, outputs);
}

ty_status ty_while_loop(ty_body condition, ty_body body, void *user, ty_tensor *const *carried, size_t count,
                        ty_tensor **out) {
    call c = call_begin("while_loop");
    if (!check_list((const void *)out, count, "outputs")) return call_fail_all(&c, NULL, 0);
    if (!check_body(condition)) return call_fail_all(&c, out, count);
    loop l = {body, condition, user, count, .length = SYM_INVALID, .no_gradient = "while_loop"};
    return run_loop(&c, &l, carried, NULL, NULL, out);
}

ty_status ty_scan(ty_body step, void *user, ty_tensor *const *initial, size_t carried, ty_tensor *const *xs,
                  size_t scanned, ty_tensor **out, size_t stacked, const ty_scan_options *options) {
    call c = call_begin("scan");
    ty_scan_options o = options ? *options : ty_scan_defaults();
    if (!check_list((const void *)out, carried, "outputs") || !check_list((const void *)out, stacked, "outputs"))
        return call_fail_all(&c, NULL, 0);
    bool ok = call_options_version(o.version, 1) &&
              (!o.condition || !o.reverse || error_false(TY_ERROR_ARGUMENT, "a reverse scan cannot have a condition"));
    if (!ok) return call_fail_all(&c, out, carried + stacked);
    loop l = {step, o.condition, user, carried, scanned, stacked, .reverse = o.reverse};
    l.no_gradient = o.condition ? "a scan with a condition, which is a while_loop" : NULL;
    return run_loop(&c, &l, initial, xs, &o.length, out);
}
