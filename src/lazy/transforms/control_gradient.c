/* The gradient of a control is another control. Its body shares the parameters and nodes of the first, computes them
 * again, and goes on to their VJP. So only a scan's carried values need be saved, and it can be differentiated again.
 *
 *     forward, for t = 0 .. n - 1:     c[t + 1], y[t] = f(c[t], x[t], w)
 *     backward, for t = n - 1 .. 0:    dc, dx[t], g = vjp(f, c[t], x[t], w)(dc, dy[t]);  dw += g
 */
#include "lazy/transforms/control_gradient.h"

#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/promote.h"
#include "lazy/rewrite.h"
#include "lazy/transforms/batch_rules.h"
#include "lazy/transforms/gradient_rules.h"

/* Arrays are by input of the forward control, and in `arena`. */
typedef struct reversal {
    arena arena;
    node *call;
    const control *forward;
    control *backward;
    node *const *arriving;
    gradient_sum *const *sums;
    bool (*differentiate)(const gradient_request *request, node **gradients);
    node **parameters;
    bool *reached; /* by a gradient from the results */
    node_list outputs, seeds;
    node **running_sums; /* of a scan: the carried sums of the fixed inputs' gradients */
    node **saved;        /* the parameters for the forward control's saved ys, from the last */
} reversal;

static bool is_wanted(const reversal *r, size_t input) { return r->sums[input] && r->reached[input]; }

/* Whether the backward loop carries the input's gradient. */
static bool is_carried(const reversal *r, size_t input) {
    return input < r->forward->carried && r->forward->differentiable[input] &&
           (r->reached[input] || r->arriving[input]);
}

/* A carried value that is reached passes the gradient on to the step before. */
static bool find_reached(const reversal *r) {
    const control *c = r->forward;
    node_walk w = gradient_walk();
    bool ok = true;
    for (size_t listed = SIZE_MAX; ok && listed != w.entries.count;) {
        listed = w.entries.count;
        for (const control_body *b = c->bodies; b < c->bodies + control_body_count(c->kind); b++)
            for (size_t i = 0; ok && i < b->results.count; i++)
                if (b->results.at[i]->requires_grad && (r->arriving[i] || is_carried(r, i)))
                    ok = node_walk_add(&w, &b->results.at[i], 1);
        for (size_t i = 0; i < c->inputs.count; i++) r->reached[i] = node_walk_find(&w, r->parameters[i]) != NULL;
    }
    node_walk_free(&w);
    return ok;
}

/* A new parameter of the backward control. */
static node *receive(const reversal *r, control_role role, node *argument) {
    node *parameter = control_parameter(argument, role == CONTROL_SCANNED, node_grad_mode());
    return control_bind(r->backward, role, parameter, argument) ? parameter : NULL;
}

static bool add_seed(reversal *r, node *output, node *seed) {
    return seed && LIST_PUSH_IN(&r->arena, &r->outputs, output) && LIST_PUSH_IN(&r->arena, &r->seeds, seed);
}

/* The gradients at the parameters that are asked for, within a body of the backward control. */
static node **differentiate_body(reversal *r, int body) {
    size_t count = r->forward->inputs.count;
    node **gradients = ARENA_NEW(&r->arena, node *, count), **xs = ARENA_NEW(&r->arena, node *, count);
    if (r->arena.failed) return NULL;
    for (size_t i = 0; i < count; i++) xs[i] = is_wanted(r, i) || is_carried(r, i) ? r->parameters[i] : NULL;
    gradient_request request = {r->outputs.at, r->seeds.at, r->outputs.count, xs, count, NULL};
    bool ok = control_open(r->backward, body, &r->forward->bodies[body]) && r->differentiate(&request, gradients);
    control_close();
    return ok ? gradients : NULL;
}

static bool give(const reversal *r, int body, size_t input, node *gradient) {
    return control_add_result(r->backward, body, gradient ? gradient : literal_const(r->parameters[input], 0));
}

static bool reverse_cond(reversal *r) {
    const control *c = r->forward;
    for (size_t i = 0; i < c->inputs.count; i++)
        if (!control_bind(r->backward, CONTROL_FIXED, r->parameters[i], r->call->sources[i])) return false;
    for (size_t i = 0; i < control_result_count(c); i++)
        if (r->arriving[i] && !add_seed(r, NULL, receive(r, CONTROL_FIXED, r->arriving[i]))) return false;
    for (int body = 0; body < 2; body++) {
        for (size_t i = 0, seed = 0; i < control_result_count(c); i++)
            if (r->arriving[i]) r->outputs.at[seed++] = c->bodies[body].results.at[i];
        node **gradients = differentiate_body(r, body);
        for (size_t i = 0; i < c->inputs.count; i++)
            if (!gradients || (is_wanted(r, i) && !give(r, body, i, gradients[i]))) return false;
    }
    node *back = control_finish(r->backward);
    for (size_t i = 0, result = 0; i < c->inputs.count; i++)
        if (is_wanted(r, i) && !gradient_sum_add(r->sums[i], control_result(back, result++))) return false;
    return back != NULL;
}

/* Binds the backward loop's carried values: gradients at the carried, and then the sums for the fixed inputs. A sum
 * seeds its own parameter, so that the gradient of a slice or of a lookup adds to it in place. One of narrow floats
 * is kept in f32 instead. */
static bool seed_carried(reversal *r) {
    const control *c = r->forward;
    for (size_t i = 0; i < c->carried; i++) {
        node *last = r->arriving[i] ? r->arriving[i] : literal_const(r->parameters[i], 0);
        if (is_carried(r, i) && !add_seed(r, c->bodies[0].results.at[i], receive(r, CONTROL_CARRIED, last)))
            return false;
    }
    for (size_t i = c->carried + c->scanned; i < c->inputs.count; i++) {
        if (!is_wanted(r, i)) continue;
        node *sum = r->running_sums[i] = receive(r, CONTROL_CARRIED, promote_widen(literal_const(r->parameters[i], 0)));
        if (!sum || (sum->dtype == r->parameters[i]->dtype && !add_seed(r, r->parameters[i], sum))) return false;
    }
    return true;
}

/* What the backward loop is given for an input of the forward one. */
static node *forward_value(const reversal *r, size_t input) {
    const control *c = r->forward;
    return input < c->carried ? control_result(r->call, c->history + input) : r->call->sources[input];
}

static bool bind_forward_values(reversal *r) {
    const control *c = r->forward;
    for (size_t i = 0; i < c->inputs.count; i++) {
        if (!control_bind(r->backward, i < c->carried ? CONTROL_SCANNED : c->inputs.at[i].role, r->parameters[i],
                          forward_value(r, i)))
            return false;
    }
    for (size_t i = c->carried; i < control_result_count(c); i++)
        if (r->arriving[i] && !add_seed(r, c->bodies[0].results.at[i], receive(r, CONTROL_SCANNED, r->arriving[i])))
            return false;
    return true;
}

/* The input whose gradient comes at this position among the backward loop's: the carried, the fixed, the scanned. */
static size_t input_in_order(const control *c, size_t position) {
    size_t fixed = c->inputs.count - c->carried - c->scanned;
    return position < c->carried ? position : position < c->carried + fixed ? position + c->scanned : position - fixed;
}

static bool has_result(const reversal *r, size_t input) {
    return input < r->forward->carried ? is_carried(r, input) : is_wanted(r, input);
}

static node *substitute(node *n, node *const *sources, size_t count, void *context) {
    const reversal *r = context;
    const control *c = r->forward;
    for (size_t i = 0; i < c->saved_ys; i++)
        if (n == c->bodies[0].results.at[c->history - 1 - i]) return r->saved[i];
    bool grad_mode = node_set_grad_mode(n->requires_grad && node_grad_mode());
    node *rebuilt = rewrite_default(n, sources, count);
    node_set_grad_mode(grad_mode);
    return rebuilt;
}

static bool read_saved(reversal *r) {
    const control *c = r->forward;
    if (c->saved_ys == 0) return true;
    r->saved = ARENA_NEW(&r->arena, node *, c->saved_ys);
    for (size_t i = 0; r->saved && i < c->saved_ys; i++) {
        r->saved[i] = receive(r, CONTROL_SCANNED, control_result(r->call, c->history - 1 - i));
        if (!r->saved[i]) return false;
    }
    const node_list *results = &r->backward->bodies[0].results;
    node **reading = r->saved ? ARENA_NEW(&r->arena, node *, results->count) : NULL;
    rewrite how = {.rule = substitute, .context = r};
    if (!reading || !rewrite_graph(&how, results->at, results->count, reading)) return false;
    for (size_t i = 0; i < results->count; i++) {
        node_release(results->at[i]);
        results->at[i] = node_retain(reading[i]);
    }
    return true;
}

/* A weight's gradient sums a product over the steps. If both factors have a row for each step anyway, as in a recurrent
 * layer, one contraction after the loop is faster than a thin one in each step. */
typedef struct late_sum {
    node *sum, *product; /* of one step; the first is NULL if the loop keeps the sum */
    struct {
        size_t input;
        bool is_gradient; /* the factor is a view of the gradient at that input, rather than of its value */
    } factors[2];
} late_sum;

/* The node of which n is a reshape, or else n. */
static node *beneath_reshape(node *n) {
    layout view;
    node *base = node_unview(n, &view);
    return layout_is_whole(&view, base->count) ? base : n;
}

static node *beneath_view(node *n) { return n->op == OP_VIEW ? n->sources[0] : n; }

static bool find_factor(const reversal *r, node *const *gradients, late_sum *l, int which) {
    const control *c = r->forward;
    const node *base = beneath_view(l->product->sources[which]);
    for (size_t i = 0; i < c->carried + c->scanned; i++) {
        l->factors[which].input = i;
        l->factors[which].is_gradient = base != r->parameters[i];
        if (base == r->parameters[i]) return true;
        if (i >= c->carried && is_wanted(r, i) && gradients[i] && base == beneath_reshape(gradients[i])) return true;
    }
    return false;
}

/* The gradient at a fixed input is its running sum plus this step's terms. */
static late_sum find_late_sum(const reversal *r, node *const *gradients, size_t input) {
    const node *total = gradients[input];
    if (!total || total->op != OP_ADD || total->sources[0] != r->running_sums[input]) return (late_sum){0};
    late_sum l = {.sum = beneath_reshape(total->sources[1])};
    if (l.sum->op != OP_SUM || !l.sum->traced) return (late_sum){0};
    l.product = beneath_view(l.sum->sources[0]);
    bool has_room = l.product->rank < TY_MAX_RANK && l.sum->rank < TY_MAX_RANK;
    bool fits = l.product->op == OP_MUL && l.product->traced && has_room && !control_has_sizes(r->forward->bodies) &&
                find_factor(r, gradients, &l, 0) && find_factor(r, gradients, &l, 1);
    return fits ? l : (late_sum){0};
}

/* n for all the steps, given the rows of beneath_view(n). */
static node *view_of_rows(const reversal *r, node *n, node *rows) {
    ty_dims shape = node_shape(beneath_view(n));
    rows = shape_insert(&shape, 0, r->forward->length) ? node_reshape(rows, &shape) : NULL;
    return rows && n->op == OP_VIEW ? batch_rule_apply(n, &rows, 1, r->forward->length) : rows;
}

/* `gradients` has those of the scanned inputs, stacked. */
static node *sum_after_loop(const reversal *r, const late_sum *l, node *const *gradients, const node *like) {
    node *factors[2];
    for (int k = 0; k < 2; k++) {
        size_t i = l->factors[k].input;
        factors[k] =
            view_of_rows(r, l->product->sources[k], l->factors[k].is_gradient ? gradients[i] : forward_value(r, i));
    }
    node *terms = view_of_rows(r, l->sum->sources[0], node_binary(OP_MUL, factors[0], factors[1]));
    return move_reshape_as(node_reduce(OP_SUM, terms, l->sum->attributes.axes << 1 | 1), like);
}

static bool give_gradients(const reversal *r, node *const *gradients, late_sum *late) {
    const control *c = r->forward;
    for (size_t position = 0; position < c->inputs.count; position++) {
        size_t i = input_in_order(c, position);
        node *gradient = gradients[i], *sum = r->running_sums[i];
        if (sum && sum->dtype != r->parameters[i]->dtype)
            gradient = gradient ? node_binary(OP_ADD, sum, promote_widen(gradient)) : sum;
        else if (sum)
            late[i] = find_late_sum(r, gradients, i);
        if (late[i].sum) gradient = sum;
        if ((sum && !gradient) || (has_result(r, i) && !give(r, 0, i, gradient))) return false;
    }
    return true;
}

static bool reverse_scan(reversal *r) {
    const control *c = r->forward;
    r->backward->length = c->length;
    r->backward->reverse = !c->reverse;
    r->running_sums = ARENA_NEW(&r->arena, node *, c->inputs.count);
    node **gradients = r->running_sums && seed_carried(r) && bind_forward_values(r) ? differentiate_body(r, 0) : NULL;
    late_sum *late = gradients ? ARENA_NEW(&r->arena, late_sum, c->inputs.count) : NULL;
    node *back = late && give_gradients(r, gradients, late) && read_saved(r) ? control_finish(r->backward) : NULL;
    for (size_t position = 0, result = 0; back && position < c->inputs.count; position++) {
        size_t i = input_in_order(c, position);
        if (has_result(r, i)) gradients[i] = node_cast(control_result(back, result++), r->parameters[i]->dtype);
    }
    for (size_t i = 0; back && i < c->inputs.count; i++) {
        if (late[i].sum) gradients[i] = sum_after_loop(r, &late[i], gradients, r->parameters[i]);
        if (has_result(r, i) && r->sums[i] && !gradient_sum_add(r->sums[i], gradients[i])) return false;
    }
    return back != NULL;
}

bool control_gradient(node *call, node *const *arriving, gradient_sum *const *sums,
                      bool (*differentiate)(const gradient_request *request, node **gradients)) {
    const control *c = control_of(call);
    if (c->no_gradient) return control_refuse_gradient(c->no_gradient);
    reversal r = {.call = call, .forward = c, .arriving = arriving, .sums = sums, .differentiate = differentiate};
    r.backward = control_new(c->kind);
    r.parameters = ARENA_NEW(&r.arena, node *, c->inputs.count);
    r.reached = ARENA_NEW(&r.arena, bool, c->inputs.count);
    bool ok = r.backward && !r.arena.failed;
    for (size_t i = 0; ok && i < c->inputs.count; i++) r.parameters[i] = c->inputs.at[i].parameter;
    ok = ok && find_reached(&r) && (c->kind == CONTROL_COND ? reverse_cond(&r) : reverse_scan(&r));
    control_release(r.backward);
    arena_free(&r.arena);
    return ok;
}

static bool refuse_gradient(node *self, node *gradient, const bool *wanted, node **gradients) {
    (void)gradient;
    (void)wanted;
    (void)gradients;
    return control_refuse_gradient(*(const char *const *)node_parameters(self));
}

static const composite refusal = {"while_loop", refuse_gradient, READS_NOTHING};

node *control_without_gradient(node *value, node *history, const char *what) {
    return node_composite(&refusal, value, &history, 1, (const void *)&what, sizeof what, NULL);
}

bool control_is_refusal(const node *n) { return n->composite == &refusal; }
