/* RNN, GRU and LSTM, one direction at a time. A plain one is the core's layer; any other is a scan of its cell. */
#include "operators/activation.h"
#include "operators/operands.h"

/* Each is the number of its gates, which are (z, r, h) in a GRU and (i, o, f, c) in an LSTM. */
typedef enum cell_kind { RNN = 1, GRU = 3, LSTM = 4 } cell_kind;
enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES };
enum { MOST_ACTIVATIONS = 3 };

/* One direction. The tensors of absent inputs are NULL. */
typedef struct cell {
    cell_kind kind;
    int64_t hidden;
    onnx_activation activations[MOST_ACTIVATIONS];
    bool has_usual_activations, couples_gates, linear_before_reset, reverse;
    double clip; /* infinite if there is none */
    ty_tensor *w, *r, *w_bias, *r_bias, *peepholes, *lengths;
} cell;

static size_t state_count(const cell *k) { return k->kind == LSTM ? 2 : 1; }

static ty_tensor *gates(const cell *k, ty_tensor *all, int axis, int first, int count) {
    return all ? ty_narrow(all, axis, ty_sym_mul(k->hidden, first), ty_sym_mul(k->hidden, count)) : NULL;
}

static ty_tensor *gate(const cell *k, ty_tensor *all, int number) { return gates(k, all, -1, number, 1); }

static ty_tensor *activated(const cell *k, int number, ty_tensor *x) {
    if (isfinite(k->clip)) x = ty_clamp(x, ty_float(-k->clip), ty_float(k->clip));
    return onnx_activate(&k->activations[number], x);
}

static ty_tensor *recurrence(const cell *k, ty_tensor *h, int first, int count) {
    return ty_linear(h, gates(k, k->r, 0, first, count), gates(k, k->r_bias, 0, first, count));
}

static ty_tensor *gru_step(const cell *k, ty_tensor *of_x, ty_tensor *h) {
    ty_tensor *both = activated(k, 0, ty_add(gates(k, of_x, -1, 0, 2), recurrence(k, h, 0, 2)));
    ty_tensor *reset = gate(k, both, 1);
    ty_tensor *of_h =
        k->linear_before_reset ? ty_mul(reset, recurrence(k, h, 2, 1)) : recurrence(k, ty_mul(reset, h), 2, 1);
    return ty_lerp(activated(k, 1, ty_add(gate(k, of_x, 2), of_h)), h, gate(k, both, 0));
}

static ty_tensor *peeping_gate(const cell *k, ty_tensor *sums, int number, ty_tensor *memory) {
    ty_tensor *sum = gate(k, sums, number);
    return activated(k, 0, k->peepholes ? ty_mulacc(gate(k, k->peepholes, number), memory, sum) : sum);
}

static void lstm_step(const cell *k, ty_tensor *of_x, ty_tensor *const *state, ty_tensor **next) {
    ty_tensor *sums = ty_add(of_x, recurrence(k, state[0], 0, LSTM)), *input = peeping_gate(k, sums, 0, state[1]);
    ty_tensor *forget = k->couples_gates ? ty_sub(ty_int(1), input) : peeping_gate(k, sums, 2, state[1]);
    next[1] = ty_add(ty_mul(forget, state[1]), ty_mul(input, activated(k, 1, gate(k, sums, 3))));
    next[0] = ty_mul(peeping_gate(k, sums, 1, next[1]), onnx_activate(&k->activations[2], next[1]));
}

/* It takes the state, the input's term of the gates, and the time. Past a sequence's end the state stays. */
static ty_status step(ty_tensor *const *in, ty_tensor **out, void *user) {
    const cell *k = user;
    size_t count = state_count(k);
    ty_tensor *of_x = in[count], *is_live = k->lengths ? ty_lt(in[count + 1], k->lengths) : NULL;
    if (k->kind == LSTM)
        lstm_step(k, of_x, in, out);
    else
        out[0] = k->kind == GRU ? gru_step(k, of_x, in[0]) : activated(k, 0, ty_add(of_x, recurrence(k, in[0], 0, 1)));
    out[count] = is_live ? ty_where(is_live, out[0], ty_float(0)) : out[0];
    for (size_t i = 0; is_live && i < count; i++) out[i] = ty_where(is_live, out[i], in[i]);
    return ty_check(out[count]);
}

/* Both give the last state, and then every step's output. */
static ty_status by_scan(cell *k, ty_tensor *x, ty_tensor *const *state, ty_tensor **out) {
    ty_scan_options o = ty_scan_defaults();
    o.reverse = k->reverse;
    ty_tensor *rows[] = {ty_linear(x, k->w, k->w_bias), ty_arange_along(x, 0)};
    return ty_scan(step, k, state, state_count(k), rows, k->lengths ? 2 : 1, out, 1, &o);
}

/* The core has (r, z, n) and (i, f, g, o). */
static ty_tensor *in_core_order(const cell *k, ty_tensor *all) {
    static const int orders[][LSTM] = {[RNN] = {0}, [GRU] = {1, 0, 2}, [LSTM] = {0, 2, 3, 1}};
    ty_tensor *parts[LSTM];
    for (int i = 0; i < (int)k->kind; i++) parts[i] = gates(k, all, 0, orders[k->kind][i], 1);
    return all ? ty_cat(parts, k->kind, 0) : NULL;
}

static ty_status by_layer(const cell *k, ty_tensor *x, ty_tensor *const *state, ty_tensor **out) {
    ty_tensor *weights[] = {k->w, k->r, k->w_bias, k->r_bias}, *h = ty_unsqueeze(state[0], 0), *results[3];
    size_t count = k->w_bias ? 4 : 2;
    for (size_t i = 0; i < count; i++) weights[i] = in_core_order(k, weights[i]);
    if (k->reverse) x = ty_flip(x, TY_DIMS(0));
    ty_status status = k->kind == LSTM ? ty_lstm(x, h, ty_unsqueeze(state[1], 0), weights, count, false, NULL, results)
                                       : (k->kind == GRU ? ty_gru : ty_rnn)(x, h, weights, count, false, NULL, results);
    for (size_t i = 0; i < state_count(k); i++) out[i] = ty_select(results[1 + i], 0, 0);
    out[state_count(k)] = k->reverse ? ty_flip(results[0], TY_DIMS(0)) : results[0];
    return status;
}

static bool is_plain(const cell *k) {
    return k->has_usual_activations && !isfinite(k->clip) && !k->couples_gates && !k->peepholes && !k->lengths &&
           (k->kind != GRU || k->linear_before_reset);
}

static double next_of(const onnx_attribute *list, size_t *used, double otherwise) {
    return list && *used < list->count ? list->floats[(*used)++] : otherwise;
}

/* The activations take their parameters from two lists, in turn. */
static void read_activations(onnx_call *c, cell *cells, int directions) {
    static const char *const usual[][MOST_ACTIVATIONS] = {
        [RNN] = {"Tanh"}, [GRU] = {"Sigmoid", "Tanh"}, [LSTM] = {"Sigmoid", "Tanh", "Tanh"}};
    const onnx_attribute *names = onnx_attribute_of(c, "activations", ONNX_STRINGS);
    const onnx_attribute *alphas = onnx_attribute_of(c, "activation_alpha", ONNX_FLOATS);
    const onnx_attribute *betas = onnx_attribute_of(c, "activation_beta", ONNX_FLOATS);
    size_t each = cells->kind == RNN ? 1 : cells->kind - 1, count = each * (size_t)directions;
    size_t alphas_used = 0, betas_used = 0;
    if (names && names->count < count) onnx_fail(c, TY_ERROR_ARGUMENT, "there must be %zu activations", count);
    for (size_t i = 0; i < count && !onnx_failed(c); i++) {
        onnx_activation a = onnx_activation_named(c, usual[cells->kind][i % each]);
        onnx_activation_kind usual_kind = a.kind;
        if (names) a = onnx_activation_named(c, names->strings[i]);
        if (a.parameter_count > 0) a.alpha = next_of(alphas, &alphas_used, a.alpha);
        if (a.parameter_count > 1) a.beta = next_of(betas, &betas_used, a.beta);
        cells[i / each].activations[i % each] = a;
        cells[i / each].has_usual_activations &= a.kind == usual_kind;
    }
}

/* One direction's part of an input, whose other extents must be these. */
static ty_tensor *part_of(onnx_call *c, size_t i, int direction, ty_dims shape) {
    return onnx_has(c, i) ? ty_reshape(ty_select(onnx_wide_input(c, i), 0, direction), shape) : NULL;
}

static void read_weights(onnx_call *c, cell *k, int direction) {
    int64_t rows = ty_sym_mul(k->hidden, k->kind);
    k->w = part_of(c, W, direction, TY_DIMS(rows, c->in[X]->shape.at[2]));
    k->r = part_of(c, R, direction, TY_DIMS(rows, k->hidden));
    ty_tensor *biases = part_of(c, B, direction, TY_DIMS(2, rows));
    k->w_bias = biases ? ty_select(biases, 0, 0) : NULL;
    k->r_bias = biases ? ty_select(biases, 0, 1) : NULL;
    k->peepholes = part_of(c, PEEPHOLES, direction, TY_DIMS(ty_sym_mul(k->hidden, 3)));
    k->lengths = onnx_has(c, LENGTHS) ? ty_unsqueeze(onnx_input(c, LENGTHS), -1) : NULL;
}

static ty_tensor *recurrent(onnx_call *c) {
    enum { FORWARD, REVERSE, BOTH };
    int way = onnx_choice(c, "direction", "forward reverse bidirectional"), directions = way == BOTH ? 2 : 1;
    int time_axis = onnx_int(c, "layout", 0) != 0;
    if (!onnx_rank_within(c, X, 3, 3) || !onnx_rank_within(c, R, 3, 3)) return NULL;
    cell common = {.kind = (cell_kind)c->node->row->variant, .has_usual_activations = true};
    common.hidden = onnx_int(c, "hidden_size", c->in[R]->shape.at[2]);
    common.clip = onnx_float(c, "clip", INFINITY);
    if (!(common.clip > 0)) return onnx_fail(c, TY_ERROR_ARGUMENT, "its clip must be above 0");
    common.couples_gates = common.kind == LSTM && onnx_int(c, "input_forget", 0);
    common.linear_before_reset = common.kind == GRU && onnx_int(c, "linear_before_reset", 0);
    cell cells[2] = {common, common};
    read_activations(c, cells, directions);

    ty_tensor *x = ty_transpose(onnx_wide_input(c, X), 0, time_axis), *results[3][2];
    size_t states = state_count(&common);
    for (int d = 0; d < directions; d++) {
        cell *k = &cells[d];
        k->reverse = way == REVERSE || d == 1;
        read_weights(c, k, d);
        ty_tensor *state[2], *out[3];
        for (size_t i = 0; i < states; i++)
            state[i] = onnx_has(c, INITIAL_H + i) ? ty_select(onnx_wide_input(c, INITIAL_H + i), time_axis, d)
                                                  : ty_zeros(TY_DIMS(ty_sym_size(x, 1), k->hidden), ty_dtype_of(x));
        if (onnx_failed(c) || !onnx_ok(c, is_plain(k) ? by_layer(k, x, state, out) : by_scan(k, x, state, out)))
            return NULL;
        for (size_t i = 0; i <= states; i++) results[i][d] = ty_cast(out[i], c->in[X]->dtype);
    }
    for (size_t i = 0; i < states; i++) onnx_set(c, 1 + i, ty_stack(results[i], (size_t)directions, time_axis));
    ty_tensor *y = ty_stack(results[states], (size_t)directions, 1);
    return time_axis ? ty_movedim(y, 2, 0) : y;
}

const onnx_operator onnx_recurrent_operators[] = {
    {"GRU", 7, 3, 6, .build = recurrent, .variant = GRU},
    {"LSTM", 7, 3, 8, .build = recurrent, .variant = LSTM},
    {"RNN", 7, 3, 6, .build = recurrent, .variant = RNN},
    {0},
};
