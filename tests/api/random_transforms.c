/* Random graphs under the transforms: vmap against a loop, and forward mode against reverse mode, nested in each other
 * and around branches and loops. TEST_SEED and TEST_RUNS choose the graphs. */
#include "random_steps.h"

#include <inttypes.h>
#include <string.h>

enum { SAMPLES = 3, STEPS = 3, MOST_ELEMENTS = 600 };

/* A function of one f64 tensor. Every call takes the same steps, and skips those that the first found no good. */
typedef struct program {
    uint64_t seed;
    bool is_settled, skips[STEPS];
    bool rounds; /* a step may go through a narrow float, as `binary` does when it casts an operand */
    int control; /* 0 for none, 1 for a cond, 2 for a scan and 3 for a while_loop */
} program;

static int64_t times_taken[64];

static graph small_graph(uint64_t seed) {
    graph g = graph_new(seed, seed);
    for (int i = 0; i < GRAPH_EXTENTS; i++) g.extents[i] = 1 + g.extents[i] % 4;
    g.dtype = TY_F64;
    return g;
}

/* Finite, and small. */
static ty_tensor *bounded(ty_tensor *x) {
    x = ty_cast(x, TY_F64);
    return ty_clamp(ty_where(ty_isnan(x), ty_float(1), x), ty_float(-TAME_LIMIT), ty_float(TAME_LIMIT));
}

/* A step that is refused would fail a trace, so the first call tries them all outside one. */
static ty_status take_steps(ty_tensor *const *in, ty_tensor **out, void *user) {
    program *p = user;
    graph g = small_graph(p->seed);
    g.operands[g.operand_count++] = (operand){in[0], true};
    for (int i = 0; i < STEPS; i++) {
        g.random = p->seed * STEPS + (uint64_t)i;
        const step *s = &steps[random_below(&g.random, (int64_t)step_count)];
        if (p->skips[i]) continue;
        ty_tensor *y = s->build(&g, g.operands[g.operand_count - 1].tensor);
        if (!p->is_settled)
            p->skips[i] = ty_check(y) != TY_OK || ty_numel(y) > MOST_ELEMENTS || ty_numel(y) == 0 ||
                          (s->traits & STEP_APPROXIMATE && i < STEPS - 1);
        if (p->skips[i]) continue;
        g.operands[g.operand_count++] = (operand){bounded(y), true};
        p->rounds |= ty_dtype_of(y) == TY_F16 || ty_dtype_of(y) == TY_BF16 || strcmp(s->name, "binary") == 0;
        times_taken[s - steps]++;
    }
    p->is_settled = true;
    out[0] = g.operands[g.operand_count - 1].tensor;
    return ty_check(out[0]);
}

static ty_tensor *total(ty_tensor *x) { return ty_sum(x, TY_ALL, false); }

static ty_status take_steps_of_negation(ty_tensor *const *in, ty_tensor **out, void *user) {
    return take_steps((ty_tensor *[]){ty_neg(in[0])}, out, user);
}

/* Carries the input, which it doubles, and a sum of the results. */
static ty_status loop_step(ty_tensor *const *in, ty_tensor **out, void *user) {
    ty_status status = take_steps(in, out + 1, user);
    out[0] = ty_mul(in[0], ty_int(2));
    out[1] = ty_add(in[1], total(out[1]));
    return status;
}

static ty_status is_small(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    out[0] = ty_lt(ty_abs(ty_select(ty_flatten(in[0], 0, -1), 0, 0)), ty_int(3));
    return TY_OK;
}

static ty_status function(ty_tensor *const *in, ty_tensor **out, void *user) {
    const program *p = user;
    if (p->control == 0) return take_steps(in, out, user);
    if (p->control == 1)
        return ty_cond(ty_gt(total(in[0]), ty_int(0)), take_steps, take_steps_of_negation, user, in, 1, out, 1);
    ty_tensor *carried[] = {in[0], ty_zeros(TY_SCALAR, TY_F64)};
    ty_scan_options options = ty_scan_defaults();
    options.length = 2;
    ty_status status = p->control == 2 ? ty_scan(loop_step, user, carried, 2, NULL, 0, carried, 0, &options)
                                       : ty_while_loop(is_small, loop_step, user, carried, 2, carried);
    out[0] = carried[1];
    return status;
}

/* Odd multiples of 1/2, so that sums are exact and a loop of doublings ends. */
static ty_tensor *halves(ty_dims shape, uint64_t seed) {
    return ty_add(ty_floor(ty_mul(noise(shape, TY_F64, seed), ty_int(4))), ty_float(0.5));
}

static ty_tensor *fixed_like(ty_tensor *x) {
    ty_tensor *positions = ty_reshape(ty_arange(0, (double)ty_numel(x), 1, TY_F64), ty_shape(x));
    return ty_sub(ty_remainder(positions, ty_int(5)), ty_int(2));
}

static ty_status tangent(ty_tensor *const *in, ty_tensor **out, void *user) {
    ty_tensor *value;
    return ty_jvp(function, user, in, (ty_tensor *[]){fixed_like(in[0])}, 1, &value, out, 1);
}

static ty_status projection(ty_tensor *const *in, ty_tensor **out, void *user) {
    ty_status status = function(in, out, user);
    out[0] = total(ty_mul(out[0], fixed_like(out[0])));
    return status;
}

static ty_status gradient(ty_tensor *const *in, ty_tensor **out, void *user) {
    ty_tensor *value;
    return ty_value_and_grad(projection, user, in, 1, &value, 1, out);
}

static ty_status mapped(ty_tensor *const *in, ty_tensor **out, void *user) {
    return ty_vmap(function, user, in, 1, out, 1, NULL);
}

static ty_status mapped_projection(ty_tensor *const *in, ty_tensor **out, void *user) {
    ty_status status = ty_vmap(projection, user, in, 1, out, 1, NULL);
    out[0] = total(out[0]);
    return status;
}

static ty_tensor *repeated(ty_tensor *row, ty_tensor *like) { return ty_expand(row, ty_shape(like)); }

enum { VALUES, TANGENTS, TANGENTS_OUTSIDE, GRADIENTS, GRADIENTS_OUTSIDE, RESULTS };

/* Each result has a row for each sample. */
static ty_status transformed(ty_tensor *const *in, ty_tensor **out, void *user) {
    const program *p = user;
    ty_tensor *value, *direction = repeated(fixed_like(ty_select(in[0], 0, 0)), in[0]);
    ty_status status = mapped(in, out + VALUES, user);
    if (status == TY_OK) status = ty_vmap(tangent, user, in, 1, out + TANGENTS, 1, NULL);
    if (status == TY_OK) status = ty_jvp(mapped, user, in, &direction, 1, &value, out + TANGENTS_OUTSIDE, 1);
    if (p->control == 3) return status;
    if (status == TY_OK) status = ty_vmap(gradient, user, in, 1, out + GRADIENTS, 1, NULL);
    if (status == TY_OK) status = ty_value_and_grad(mapped_projection, user, in, 1, &value, 1, out + GRADIENTS_OUTSIDE);
    return status;
}

static bool is_finite(ty_tensor *x) { return item_of(ty_all(ty_isfinite(x), TY_ALL, false)) != 0; }

/* Where a derivative is infinite, 0 * inf falls in other places in the two modes. Narrow floats round in others too. */
static void expect_adjoint(const program *p, ty_tensor *x, ty_tensor *forward, ty_tensor *reverse) {
    if (!is_finite(forward) || !is_finite(reverse)) return;
    ty_tensor *left = ty_mul(forward, fixed_like(forward)), *right = ty_mul(reverse, fixed_like(x));
    double scale = 1 + item_of(total(ty_abs(left))) + item_of(total(ty_abs(right)));
    assert_true(fabs(item_of(total(left)) - item_of(total(right))) <= (p->rounds ? 1e-2 : 1e-6) * scale);
}

static void check_sample(program *p, ty_tensor *x, ty_tensor *const *found, int64_t row) {
    ty_tensor *value, *forward, *reverse;
    expect_ok(function(&x, &value, p));
    expect_ok(tangent(&x, &forward, p));
    expect_close(ty_select(found[VALUES], 0, row), value, 1e-4);
    expect_close(ty_select(found[TANGENTS], 0, row), forward, 1e-4);
    expect_close(ty_select(found[TANGENTS_OUTSIDE], 0, row), forward, 1e-4);
    if (p->control == 3) return;
    expect_ok(gradient(&x, &reverse, p));
    expect_close(ty_select(found[GRADIENTS], 0, row), reverse, 1e-4);
    expect_close(ty_select(found[GRADIENTS_OUTSIDE], 0, row), reverse, 1e-4);
    expect_adjoint(p, x, forward, reverse);
}

static uint64_t running_seed;

/* The loop that is the reference runs on the interpreter. */
static void check_seed(uint64_t seed) {
    program p = {.seed = running_seed = seed, .control = seed % 2 ? (int)(seed / 2 % 3) + 1 : 0};
    graph g = small_graph(seed);
    ty_dims shape = {.rank = 2 + (int)(seed % 3), .at = {SAMPLES, g.extents[0], g.extents[1] + 1, g.extents[2]}};
    ty_tensor *x = halves(shape, seed), *first, *found[RESULTS] = {0};
    expect_ok(take_steps((ty_tensor *[]){ty_select(x, 0, 0)}, &first, &p));
    ty_compile_options options = ty_compile_defaults();
    options.variable_outputs = true;
    ty_function *f = seed / 6 % 2 ? ty_compile(transformed, &p, 1, RESULTS, &options) : NULL;
    expect_ok(f ? ty_call(f, &x, 1, found, RESULTS) : transformed(&x, found, &p));
    ty_function_free(f);
    expect_ok(ty_eval(found, p.control == 3 ? GRADIENTS : RESULTS));

    ty_backend backend;
    expect_ok(ty_get_backend(&backend));
    expect_ok(ty_set_backend(TY_BACKEND_CPU));
    for (int i = 0; i < RESULTS; i++) found[i] = found[i] ? ty_to_backend(found[i], TY_BACKEND_CPU) : NULL;
    for (int64_t row = 0; row < SAMPLES; row++) check_sample(&p, ty_select(halves(shape, seed), 0, row), found, row);
    expect_ok(ty_set_backend(backend));
}

static int report_seed(void **state) {
    if (running_seed != 0) print_error("stopped at seed %" PRIu64 "\n", running_seed);
    return support_teardown(state);
}

TEST_WITH(transforms_match_loops_and_each_other, support_setup, report_seed) {
    int64_t first = environment_number("TEST_SEED", environment_number("TARRY_EAGER", 1) ? 1 : 25);
    int64_t runs = environment_number("TEST_RUNS", 24);
    for (int64_t i = 0; i < runs; i++) {
        ty_scope scope = ty_scope_open();
        check_seed((uint64_t)(first + i));
        ty_scope_close(scope);
    }
    running_seed = 0;
    for (size_t i = 0; runs >= 1000 && i < step_count; i++)
        if (times_taken[i] == 0) fail_msg("the step %s was always skipped", steps[i].name);
}
