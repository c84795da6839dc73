/* Checkpoints and memory budgets. Either only repeats kernels, so the same program without it is the oracle. */
#include "scratch.h"
#include "support.h"

#include <string.h>

enum { DEPTH = 8, WIDTH = 4, HIDDEN = 32, ROWS = 128, WEIGHTS = 2 * DEPTH, RESULTS = 1 + WEIGHTS };
#define HIDDEN_BYTES ((int64_t)ROWS * HIDDEN * 4)
/* A peak includes the kernels' workspace, which varies with the machine, so tests look at what is spared. */
#define SPARED (DEPTH / 2 * HIDDEN_BYTES)

#define BODY(name) static ty_status name(ty_tensor *const *in, ty_tensor **out, __attribute__((unused)) void *user)
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        if ((call) != TY_OK) return ty_last_status();                                                                  \
    } while (0)

static struct {
    ty_tensor *weights[WEIGHTS], *x;
    bool checkpoints;
    int blocks_run;
    ty_function *functions[4];
    size_t function_count;
} world;

static int make_world(void **state) {
    int status = support_setup(state);
    for (int i = 0; i < WEIGHTS; i++)
        world.weights[i] = ty_parameter(noise(i % 2 ? TY_DIMS(HIDDEN, WIDTH) : TY_DIMS(WIDTH, HIDDEN), TY_F32, i));
    world.x = noise(TY_DIMS(ROWS, WIDTH), TY_F32, 99);
    return status;
}

static int forget_world(void **state) {
    for (size_t i = 0; i < world.function_count; i++) ty_function_free(world.functions[i]);
    memset(&world, 0, sizeof world);
    return support_teardown(state);
}

#define WORLD_TEST(name) TEST_WITH(name, make_world, forget_world)

static ty_function *own(ty_function *f) {
    assert_non_null(f);
    return world.functions[world.function_count++] = f;
}

BODY(block) {
    ty_tensor **weights = user;
    world.blocks_run++;
    ty_tensor *hidden = ty_dropout(ty_tanh(ty_matmul(ty_sin(in[0]), weights[0])), 0.25, true);
    return ty_check(out[0] = ty_add(in[0], ty_matmul(hidden, weights[1])));
}

static ty_tensor *loss_of(ty_tensor *x) {
    for (ty_tensor **weights = world.weights; weights < world.weights + WEIGHTS; weights += 2) {
        ty_tensor *y;
        expect_ok(world.checkpoints ? ty_checkpoint(block, weights, &x, 1, &y, 1) : block(&x, &y, weights));
        x = y;
    }
    return ty_mean(ty_square(x), TY_ALL, false);
}

/* Gives the loss, and its gradients. */
BODY(differentiate) {
    TRY(ty_manual_seed(5));
    out[0] = loss_of(in[0]);
    ty_set_grad_enabled(false); /* or an evaluation keeps what a second derivative needs */
    ty_status status = ty_gradients(out[0], world.weights, WEIGHTS, out + 1);
    ty_set_grad_enabled(true);
    return status;
}

static int64_t start_counting(void) {
    ty_reset_peak();
    return ty_stat(TY_STAT_BYTES_LIVE);
}

/* Gives the most bytes that the call needed. */
static int64_t run(ty_function *f, ty_tensor *x, ty_tensor **out) {
    int64_t before = start_counting();
    expect_ok(f ? ty_call(f, &x, 1, out, RESULTS) : differentiate(&x, out, NULL));
    expect_ok(ty_eval(out, RESULTS));
    return ty_stat(TY_STAT_BYTES_PEAK) - before;
}

static ty_function *compiled(int64_t budget) {
    ty_function *f = own(ty_compile(differentiate, NULL, 1, RESULTS, NULL));
    expect_ok(ty_function_set_memory_budget(f, budget));
    return f;
}

static void expect_results(ty_tensor **got, ty_tensor **expected, double tolerance) {
    for (int i = 0; i < RESULTS; i++) expect_close(got[i], expected[i], tolerance);
}

static ty_function *reloaded(ty_function *f, const char *version) {
    const char *path = scratch("function.safetensors");
    expect_ok(ty_function_save(f, path, NULL));
    ty_safetensors *file = ty_safetensors_open(path, NULL);
    assert_string_equal(ty_safetensors_metadata(file, "tarry.function"), version);
    ty_safetensors_free(file);
    return own(ty_function_load(path, NULL));
}

WORLD_TEST(checkpoints_spare_memory_compiled_saved_or_neither) {
    ty_tensor *expected[RESULTS], *got[RESULTS];
    ty_function *plain = compiled(0), *lean = compiled(0);
    int64_t plain_bytes = run(plain, world.x, expected);
    reloaded(plain, "1");
    world.checkpoints = true;
    world.blocks_run = 0;
    assert_in_range(run(lean, world.x, got), 1, plain_bytes - SPARED);
    assert_int_equal(world.blocks_run, DEPTH);
    expect_results(got, expected, 1e-5);
    assert_in_range(run(reloaded(lean, "2"), world.x, got), 1, plain_bytes - SPARED);
    expect_results(got, expected, 1e-5);
    assert_in_range(run(NULL, world.x, got), 1, plain_bytes - SPARED);
    expect_results(got, expected, 1e-5);
}

WORLD_TEST(a_loss_that_is_read_first_keeps_only_the_results) {
    ty_tensor *expected[RESULTS], *got[RESULTS];
    int64_t plain_bytes = run(NULL, world.x, expected);
    world.checkpoints = true;
    expect_ok(ty_manual_seed(5));
    int64_t before = start_counting();
    got[0] = loss_of(world.x);
    expect_ok(got[0]);
    assert_in_range(ty_stat(TY_STAT_BYTES_LIVE) - before, 1, 2 * HIDDEN_BYTES);
    expect_ok(ty_backward(got[0]));
    for (int i = 1; i < RESULTS; i++) got[i] = ty_grad(world.weights[i - 1]);
    expect_results(got, expected, 1e-5);
    assert_in_range(ty_stat(TY_STAT_BYTES_PEAK) - before, 1, plain_bytes - SPARED);
}

WORLD_TEST(a_budget_is_kept_and_changes_no_bit) {
    ty_tensor *expected[RESULTS], *got[RESULTS];
    int64_t start = ty_stat(TY_STAT_KERNELS_RUN), plain_bytes = run(compiled(0), world.x, expected);
    int64_t kernels = ty_stat(TY_STAT_KERNELS_RUN) - start, budget = 6 * HIDDEN_BYTES;
    assert_int_equal(run(compiled(plain_bytes), world.x, got), plain_bytes);
    assert_int_equal(ty_stat(TY_STAT_KERNELS_RUN) - start, 2 * kernels);

    ty_function *f = compiled(budget);
    assert_in_range(run(f, world.x, got), 1, plain_bytes - SPARED);
    assert_in_range(planned_bytes(f), 1, budget);
    assert_in_range(ty_stat(TY_STAT_KERNELS_RUN) - start, 3 * kernels + 1, 3 * kernels + kernels / 2);
    expect_results(got, expected, 0);
    assert_in_range(run(reloaded(f, "2"), world.x, got), 1, plain_bytes - SPARED);
    expect_results(got, expected, 0);
}

WORLD_TEST(a_budget_holds_at_the_bound_of_a_dynamic_axis) {
    ty_tensor *expected[RESULTS], *got[RESULTS], *few = noise(TY_DIMS(5, WIDTH), TY_F32, 3);
    int64_t plain_bytes = run(compiled(0), world.x, expected), budget = 6 * HIDDEN_BYTES;
    ty_function *f = compiled(budget);
    expect_ok(ty_function_dynamic(f, 0, 0, "rows", ROWS));
    assert_in_range(run(f, world.x, got), 1, plain_bytes - SPARED);
    assert_in_range(planned_bytes(f), 1, budget);
    expect_results(got, expected, 1e-5);
    run(NULL, few, expected);
    run(f, few, got);
    expect_results(got, expected, 1e-5);
}

WORLD_TEST(a_budget_that_cannot_be_met_is_an_error) {
    ty_tensor *out[RESULTS];
    ty_function *f = compiled(1000);
    expect_error(ty_call(f, &world.x, 1, out, RESULTS), TY_ERROR_MEMORY, "budget is 1000 bytes", "needs");
    expect_error(ty_function_set_memory_budget(f, -1), TY_ERROR_ARGUMENT, "negative");
    expect_error(ty_function_set_memory_budget(NULL, 1), TY_ERROR_ARGUMENT, "NULL");
}

BODY(gives_one_and_counts) {
    TRY(ty_add_(user, ty_int(1)));
    return ty_check(out[0] = ty_exp(in[0]));
}

TEST(a_write_inside_a_checkpoint_is_made_once) {
    ty_tensor *x = ty_parameter(F32(0, 1)), *count = F32(0), *out[2];
    expect_ok(ty_checkpoint(gives_one_and_counts, count, &x, 1, out, 2));
    assert_null(out[1]);
    expect_ok(ty_backward(ty_sum(out[0], TY_ALL, false)));
    expect_near(ty_grad(x), 1e-6, 1, M_E);
    expect_values(count, 1);
}

BODY(misfits) { return ty_check(out[0] = ty_add(in[0], F32(1, 2, 3))); }

TEST(a_checkpoint_passes_errors_on) {
    ty_tensor *x = F32(1, 2), *missing = NULL, *out;
    expect_error(ty_checkpoint(misfits, NULL, &x, 1, &out, 1), TY_ERROR_SHAPE, "add", "(3)");
    expect_error(out, TY_ERROR_SHAPE, "add");
    expect_error(ty_checkpoint(misfits, NULL, &missing, 1, &out, 1), TY_ERROR_ARGUMENT, "checkpoint", "NULL");
    expect_error(ty_checkpoint(NULL, NULL, &x, 1, &out, 1), TY_ERROR_ARGUMENT, "body");
}
