#include "lazy/ops/recurrent.h"

#include "base/memory.h"
#include "lazy/ops/activation.h"
#include "lazy/ops/arith.h"
#include "lazy/ops/dense.h"
#include "lazy/ops/elementary.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/operand.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/vjp.h"

enum { MAX_UNROLLED_BOUND = 1024 };

static bool fits(const node *operand, const node *x, const ty_dims *shape, const char *role) {
    return operand_has_dtype(operand, x, role) && operand_has_shape(operand, shape, role);
}

/* The hidden size is that of the first weight_hh. */
static bool find_hidden_size(const recurrent_weights *w, sym *hidden) {
    if (!operand_has_rank(w->weight_hh, 2, 2, "weight_hh")) return false;
    *hidden = w->weight_hh->extents[1];
    return true;
}

static bool check_weights(recurrent_kind kind, const recurrent_weights *w, const node *x, sym hidden) {
    sym rows = sym_mul(recurrent_gates(kind), hidden);
    return rows != SYM_INVALID && operand_has_rank(w->weight_ih, 2, 2, "weight_ih") &&
           fits(w->weight_ih, x, &TY_DIMS(rows, w->weight_ih->extents[1]), "weight_ih") &&
           fits(w->weight_hh, x, &TY_DIMS(rows, hidden), "weight_hh") &&
           (!w->bias_ih || fits(w->bias_ih, x, &TY_DIMS(rows), "bias_ih")) &&
           (!w->bias_hh || fits(w->bias_hh, x, &TY_DIMS(rows), "bias_hh"));
}

/* Checks the state, and fills in the zeros. */
static bool start_state(recurrent_kind kind, recurrent_state *state, const node *x, const ty_dims *shape) {
    if (!state->h) state->h = literal_zeros(shape, x->dtype);
    if (kind == RECURRENT_LSTM && !state->c) state->c = literal_zeros(shape, x->dtype);
    return fits(state->h, x, shape, "hidden state") &&
           (kind != RECURRENT_LSTM || fits(state->c, x, shape, "cell state"));
}

/* x weight^T + bias, not yet rounded. */
static node *gate_term(node *x, node *weight, node *bias) {
    return vjp_rounded_to(dense_linear_wide(x, weight, bias), weight->dtype);
}

static node *gate(node *gates, int number, const node *h) {
    sym hidden = h->extents[h->rank - 1];
    return node_slice(gates, h->rank - 1, sym_mul(number, hidden), hidden, 1);
}

/* c = sigmoid(f) c + sigmoid(i) tanh(g), and h = sigmoid(o) tanh(c). */
static node *lstm_step(node *gates, const node *h, node **c) {
    node *kept = arith_mul(elementary_sigmoid(gate(gates, 1, h)), promote_widen(*c));
    node *added = arith_mul(elementary_sigmoid(gate(gates, 0, h)), node_unary(OP_TANH, gate(gates, 2, h)));
    node *cell = arith_add(kept, added);
    *c = promote_like(cell, h);
    return *c ? arith_mul(elementary_sigmoid(gate(gates, 3, h)), node_unary(OP_TANH, cell)) : NULL;
}

/* n = tanh(n_x + r n_h), and h = n + z (h - n). */
static node *gru_step(node *of_x, node *of_h, node *h) {
    node *reset = elementary_sigmoid(arith_add(gate(of_x, 0, h), gate(of_h, 0, h)));
    node *update = elementary_sigmoid(arith_add(gate(of_x, 1, h), gate(of_h, 1, h)));
    node *candidate = node_unary(OP_TANH, arith_add(gate(of_x, 2, h), arith_mul(reset, gate(of_h, 2, h))));
    return arith_add(candidate, arith_mul(update, arith_sub(promote_widen(h), candidate)));
}

/* `of_x` is the input's term of the gates. */
static bool step(recurrent_kind kind, node *of_x, const recurrent_weights *w, recurrent_state *state) {
    node *of_h = of_x ? gate_term(state->h, w->weight_hh, w->bias_hh) : NULL, *h = NULL;
    if (!of_h) return false;
    switch (kind) {
    case RECURRENT_TANH: h = node_unary(OP_TANH, arith_add(of_x, of_h)); break;
    case RECURRENT_RELU: h = activation_relu(arith_add(of_x, of_h)); break;
    case RECURRENT_GRU: h = gru_step(of_x, of_h, state->h); break;
    case RECURRENT_LSTM: h = lstm_step(arith_add(of_x, of_h), state->h, &state->c); break;
    }
    state->h = promote_like(h, state->h);
    return state->h != NULL;
}

bool recurrent_cell(recurrent_kind kind, node *x, const recurrent_weights *weights, recurrent_state *state) {
    sym hidden;
    if (!operand_has_rank(promote_require_float(x), 1, 2, "input") || !find_hidden_size(weights, &hidden)) return false;
    ty_dims shape = node_shape(x);
    shape.at[x->rank - 1] = hidden;
    return check_weights(kind, weights, x, hidden) && start_state(kind, state, x, &shape) &&
           step(kind, gate_term(x, weights->weight_ih, weights->bias_ih), weights, state);
}

/* x[position] */
static node *row_of(node *x, sym position) { return move_squeeze(node_slice(x, 0, position, 1, 1), 1); }

/* The steps that a dynamic length is unrolled to: the next of 1, 2, 3, 4, 6, 8, 12, 16, 24..., so that few lengths need
 * a trace of their own and at most a third of the steps are idle. A length that depends on data gets its bound. */
static sym unrolled_steps(sym length) {
    sym now = size_hint(length), steps = 1, fewer = 0;
    if (sym_is_constant(length)) return length;
    if (!sym_is_constant(now) && sym_high(length) > MAX_UNROLLED_BOUND) {
        error_set(TY_ERROR_SHAPE, "a length that depends on data is unrolled up to its bound, which must be at most %d",
                  MAX_UNROLLED_BOUND);
        return SYM_INVALID;
    }
    if (!sym_is_constant(now)) return sym_high(length);
    while (steps < now) {
        fewer = steps;
        steps += steps < 4 ? 1 : steps % 3 == 0 ? steps / 3 : steps / 2;
    }
    steps = sym_min(steps, sym_high(length));
    assume_prefer(fewer + 1, length);
    return assume_at_most_as(length, steps, "the sequence's length") ? steps : SYM_INVALID;
}

/* Undoes a step that lies past the end of the sequence. */
static bool skip_if_idle(recurrent_state *state, const recurrent_state *before, sym time, sym length) {
    if (sym_lt(time, length)) return true;
    node *is_idle = node_binary(OP_LE, node_size(length), node_size(time));
    state->h = arith_where(is_idle, before->h, state->h);
    if (before->c) state->c = arith_where(is_idle, before->c, state->c);
    return state->h && (state->c || !before->c);
}

/* One cell over x (length, ...). The input's term of the gates is one product for the whole sequence. */
static node *scan(recurrent_kind kind, node *x, const recurrent_weights *w, bool reverse, recurrent_state *state) {
    sym length = x->extents[0], steps = unrolled_steps(length);
    node *of_x = steps == SYM_INVALID ? NULL : gate_term(x, w->weight_ih, w->bias_ih);
    if (!of_x) return NULL;
    if (steps != length) {
        sym none[TY_MAX_RANK] = {0}, idle[TY_MAX_RANK] = {sym_max(sym_sub(steps, length), 0)};
        ty_dims whole = node_shape(of_x);
        whole.at[0] = steps;
        of_x = node_conform(node_pad(of_x, none, idle, literal_zeros(&TY_SCALAR, of_x->dtype)), &whole);
        of_x = node_marker(OP_CONTIGUOUS, of_x);
    }
    node **outputs = (node **)memory_zeroed((size_t)steps, sizeof(node *));
    bool ok = of_x && outputs;
    for (sym i = 0; ok && i < steps; i++) {
        sym time = reverse ? steps - 1 - i : i;
        recurrent_state before = *state;
        ok = step(kind, row_of(of_x, time), w, state) && skip_if_idle(state, &before, time, length);
        outputs[time] = state->h;
    }
    node *sequence = ok ? move_stack(outputs, (size_t)steps, 0) : NULL;
    memory_free((void *)outputs);
    return node_slice(sequence, 0, 0, length, 1);
}

/* `last_h` and `last_c` receive the final state of each cell. */
static node *run_layers(const recurrent_stack *s, node *x, const recurrent_state *first, node **last_h, node **last_c) {
    sym hidden = first->h->extents[first->h->rank - 1];
    for (int layer = 0, cell = 0; x && layer < s->layers; layer++) {
        if (layer > 0 && s->dropout_p != 0) x = random_dropout(s->stream, x, s->dropout_p, 0);
        node *outputs[2] = {NULL, NULL};
        for (int direction = 0; direction < s->directions; direction++, cell++) {
            if (!check_weights(s->kind, &s->weights[cell], x, hidden)) return NULL;
            recurrent_state state = {row_of(first->h, cell), row_of(first->c, cell)};
            outputs[direction] = scan(s->kind, x, &s->weights[cell], direction == 1, &state);
            last_h[cell] = state.h;
            last_c[cell] = state.c;
        }
        x = move_cat(outputs, (size_t)s->directions, -1);
    }
    return x;
}

node *recurrent_unroll(const recurrent_stack *stack, node *x, recurrent_state *state) {
    sym hidden;
    if (!operand_has_rank(promote_require_float(x), 2, 3, "input") || !find_hidden_size(stack->weights, &hidden))
        return NULL;
    int time_axis = stack->batch_first && x->rank == 3 ? 1 : 0;
    if (!assume_at_most(1, x->extents[time_axis]))
        return error_null(TY_ERROR_ARGUMENT, "the sequence must have at least one step");
    size_t cells = (size_t)stack->layers * (size_t)stack->directions;
    ty_dims shape = x->rank == 3 ? TY_DIMS((sym)cells, x->extents[1 - time_axis], hidden) : TY_DIMS((sym)cells, hidden);
    node **last = start_state(stack->kind, state, x, &shape) ? (node **)memory_zeroed(2 * cells, sizeof(node *)) : NULL;
    if (!last) return NULL;

    node *y = run_layers(stack, move_transpose(x, 0, time_axis), state, last, last + cells);
    state->h = y ? move_stack(last, cells, 0) : NULL;
    state->c = y && stack->kind == RECURRENT_LSTM ? move_stack(last + cells, cells, 0) : NULL;
    memory_free((void *)last);
    return move_transpose(y, 0, time_axis);
}
