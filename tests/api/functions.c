/* Compiled functions. Each body counts its traces, and finds what it captures, in `world`. */
#include "support.h"

#include <pthread.h>
#include <string.h>

static struct {
    int traces;
    ty_tensor *captured;
    ty_module *model;
    ty_optimizer *optimizer;
    ty_function *functions[2];
} world;

static int forget_world(void **state) {
    for (int i = 0; i < 2; i++) ty_function_free(world.functions[i]);
    ty_optimizer_free(world.optimizer);
    ty_module_free(world.model);
    memset(&world, 0, sizeof world);
    return support_teardown(state);
}

#define FUNCTION_TEST(name) TEST_WITH(name, support_setup, forget_world)

/* A body of one output. A failed call fails the trace, so `done` need not look at its status. */
#define BODY(name, expression)                                                                                         \
    static ty_status name(ty_tensor *const *in, ty_tensor **out, void *user) {                                         \
        (void)in, (void)user;                                                                                          \
        world.traces++;                                                                                                \
        out[0] = (expression);                                                                                         \
        return TY_OK;                                                                                                  \
    }

static void done(ty_status status) { (void)status; }

static ty_function *compiled(ty_body body, size_t inputs) {
    return world.functions[world.functions[0] != NULL] = ty_compile(body, NULL, inputs, 1, NULL);
}

static ty_tensor *call_with(ty_function *f, ty_tensor *const *in, size_t count) {
    ty_tensor *out = NULL;
    ty_status status = ty_call(f, in, count, &out, 1);
    assert_int_equal(status, ty_check(out));
    return out;
}

#define CALL(f, ...) call_with(f, ARRAY_OF(ty_tensor *, __VA_ARGS__))

BODY(square, ty_square(in[0]))

FUNCTION_TEST(a_body_is_traced_once_for_each_signature) {
    ty_function *f = compiled(square, 1);
    ty_tensor *first = CALL(f, F32(2, 3));
    expect_values(CALL(f, ty_select(counting(TY_DIMS(2, 2), TY_F32), 1, 1)), 1, 9);
    expect_values(CALL(f, first), 16, 81);
    expect_values(first, 4, 9);
    assert_int_equal(world.traces, 1);
    expect_values(CALL(f, F64(2, 3)), 4, 9);
    expect_values(CALL(f, F32(5)), 25);
    expect_values(CALL(f, F32(1, 1)), 1, 1);
    assert_int_equal(world.traces, 3);
    ty_function_reset(f);
    assert_false(ty_requires_grad(CALL(f, ty_parameter(F32(1, 1)))));
    assert_int_equal(world.traces, 4);
}

BODY(scale, ty_mul(in[0], in[1]))

FUNCTION_TEST(numbers_are_inputs_too) {
    ty_function *f = compiled(scale, 2);
    for (int i = 0; i < 3; i++) expect_same(CALL(f, F32(1, 2), ty_float(i)), F32(i, 2 * i));
    assert_int_equal(world.traces, 1);
}

BODY(tally, (done(ty_add_(world.captured, in[0])), world.captured))

FUNCTION_TEST(captured_tensors_are_read_afresh_and_written) {
    ty_function *f = compiled(tally, 1);
    world.captured = F32(0, 0);
    ty_tensor *first = CALL(f, F32(1, 2)), *stale = ty_exp(ty_sub(world.captured, F32(1, 2)));
    expect_ok(ty_mul_(world.captured, ty_float(10)));
    expect_values(CALL(f, F32(1, 1)), 11, 21);
    expect_values(CALL(f, world.captured), 22, 42);
    expect_values(world.captured, 22, 42);
    expect_values(first, 1, 2);
    expect_values(stale, 1, 1);
    assert_int_equal(world.traces, 2);
}

BODY(shift, ty_add(in[0], world.captured))

FUNCTION_TEST(a_captured_tensor_outlasts_its_scope_for_later_traces_too) {
    ty_function *f = compiled(shift, 1);
    ty_scope scope = ty_scope_open();
    world.captured = ty_select(F32(10, 20), 0, 1);
    expect_values(CALL(f, F32(1)), 21);
    ty_scope_close(scope);
    expect_values(CALL(f, F32(2)), 22);
    expect_values(CALL(f, F32(1, 2)), 21, 22);
}

BODY(bump_then_read, (done(ty_add_(in[0], ty_float(10))), ty_clone(in[1])))

FUNCTION_TEST(writes_go_through_views_and_aliases) {
    ty_function *f = compiled(bump_then_read, 2);
    ty_tensor *x = F32(1, 2, 3), *y = F32(1, 2);
    expect_values(CALL(f, ty_narrow(x, 0, 1, 2), y), 1, 2);
    expect_values(x, 1, 12, 13);
    expect_values(CALL(f, y, y), 11, 12);
    expect_values(CALL(f, ty_narrow(x, 0, 0, 2), ty_narrow(x, 0, 1, 2)), 22, 13);
    expect_values(x, 11, 22, 13);
    expect_error(CALL(f, ty_expand(F32(1), TY_DIMS(2)), y), TY_ERROR_ARGUMENT, "twice");
}

FUNCTION_TEST(a_reshaped_input_is_shared_only_until_it_is_written) {
    ty_function *f = compiled(bump_then_read, 2);
    ty_tensor *x = ty_ones(TY_DIMS(2, 20), TY_F32), *y = ty_zeros(TY_DIMS(2, 20), TY_F32);
    expect_ok(ty_eval(ARRAY_OF(ty_tensor *, x, y)));
    ty_tensor *stale = ty_sum(x, TY_ALL, false), *passed_through = CALL(f, ty_flatten(x, 0, 1), ty_flatten(y, 0, 1));
    expect_ok(ty_add_(y, ty_float(1)));
    expect_values(ty_sum(y, TY_ALL, false), 40);
    expect_values(ty_sum(x, TY_ALL, false), 440);
    expect_values(ty_sum(passed_through, TY_ALL, false), 0);
    expect_values(stale, 40);
}

FUNCTION_TEST(writes_reach_wrapped_memory) {
    require_host_memory();
    static float data[2];
    ty_tensor *t = ty_wrap_data(data, sizeof data, TY_DIMS(2), TY_F32, NULL, NULL, NULL);
    ty_function *f = compiled(bump_then_read, 2);
    ty_tensor *passed_through = CALL(f, F32(0, 0), t);
    for (int i = 0; i < 2; i++) expect_ok(CALL(f, t, F32(0, 0)));
    assert_true(data[1] == 20);
    expect_values(passed_through, 0, 0);
}

enum { LONG_ROW = 1 << 18 };

BODY(bump_first, (done(ty_add_(ty_select(in[0], 0, 0), ty_float(1))), ty_sum(ty_add(in[0], in[1]), TY_ALL, false)))

FUNCTION_TEST(large_wrapped_memory_is_written_in_place_unless_others_read_it) {
    require_host_memory();
    static float data[LONG_ROW];
    data[0] = 0;
    ty_tensor *t = ty_wrap_data(data, sizeof data, TY_DIMS(LONG_ROW), TY_F32, NULL, NULL, NULL);
    ty_tensor *twin = ty_wrap_data(data, sizeof data, TY_DIMS(LONG_ROW), TY_F32, NULL, NULL, NULL);
    ty_tensor *zeros = ty_mul(t, ty_float(0));
    expect_ok(zeros);
    ty_function *f = compiled(bump_first, 2);
    expect_values(CALL(f, t, zeros), 1);
    int64_t before = ty_stat(TY_STAT_BYTES_LIVE);
    ty_reset_peak();
    expect_values(CALL(f, t, zeros), 2);
    assert_in_range(ty_stat(TY_STAT_BYTES_PEAK) - before, 0, sizeof data / 2);

    expect_values(CALL(f, t, twin), 3 + 3);
    ty_tensor *stale = ty_sum(t, TY_ALL, false);
    expect_values(CALL(f, t, zeros), 4);
    expect_values(stale, 3);
    assert_true(data[0] == 4);
}

BODY(add_reversed, (done(ty_add_(in[0], ty_flip(in[1], TY_DIMS(0)))), ty_select(in[0], 0, -1)))

FUNCTION_TEST(large_wrapped_memory_is_not_overwritten_while_a_shifted_wrap_is_read) {
    require_host_memory();
    static float data[LONG_ROW + 1];
    for (int i = 0; i <= LONG_ROW; i++) data[i] = (float)i;
    ty_tensor *head = ty_wrap_data(data, sizeof *data * LONG_ROW, TY_DIMS(LONG_ROW), TY_F32, NULL, NULL, NULL);
    ty_tensor *tail = ty_wrap_data(data + 1, sizeof *data * LONG_ROW, TY_DIMS(LONG_ROW), TY_F32, NULL, NULL, NULL);
    expect_values(CALL(compiled(add_reversed, 2), head, tail), LONG_ROW);
    for (int i = 0; i < LONG_ROW; i++) assert_true(data[i] == LONG_ROW);
}

BODY(accumulate, (done(ty_backward(ty_sum(ty_mul(world.captured, in[0]), TY_ALL, false))), in[0]))
BODY(clear, (done(ty_zero_grad(&world.captured, 1)), in[0]))

FUNCTION_TEST(gradients_accumulate_and_clear) {
    world.captured = ty_parameter(F32(0, 0));
    ty_function *f = compiled(accumulate, 1), *g = compiled(clear, 1);
    for (int round = 0; round < 2; round++) {
        for (int i = 1; i <= 3; i++) expect_ok(CALL(f, F32(i, 1)));
        expect_values(ty_grad(world.captured), 6, 3);
        expect_ok(CALL(g, F32(0)));
        assert_false(ty_has_grad(world.captured));
    }
    assert_int_equal(world.traces, 3);
}

BODY(differentiate_input, (done(ty_backward(ty_sum(ty_square(in[0]), TY_ALL, false))), in[0]))

FUNCTION_TEST(an_input_may_be_a_parameter_or_a_view_of_one) {
    ty_function *f = compiled(differentiate_input, 1);
    ty_tensor *w = ty_parameter(F32(1, 2)), *other = ty_parameter(F32(3, 4));
    expect_ok(CALL(f, w));
    expect_ok(CALL(f, other));
    expect_ok(CALL(f, ty_select(w, 0, 1)));
    expect_values(ty_grad(w), 2, 8);
    expect_values(ty_grad(other), 6, 8);
    expect_error(CALL(f, ty_exp(w)), TY_ERROR_GRADIENT, "not a leaf");
}

static ty_tensor *train(ty_tensor *x, ty_tensor *labels) {
    ty_tensor *loss = ty_cross_entropy(ty_forward(world.model, x), labels, NULL);
    if (ty_backward(loss) == TY_OK) done(ty_optimizer_step(world.optimizer));
    return loss;
}

BODY(train_step, train(in[0], in[1]))

static void new_model(void) {
    ty_optimizer_free(world.optimizer);
    ty_module_free(world.model);
    expect_ok(ty_manual_seed(1));
    world.model = ty_sequential_new();
    ty_module_adopt(world.model, NULL, ty_linear_new(5, 20, true));
    ty_module_adopt(world.model, NULL, ty_dropout_new(0.25));
    ty_module_adopt(world.model, NULL, ty_linear_new(20, 3, true));
    world.optimizer = ty_adam_new(world.model, NULL);
}

FUNCTION_TEST(a_compiled_step_trains_as_an_uncompiled_one_does) {
    ty_tensor *x = noise(TY_DIMS(4, 5), TY_F32, 1), *labels = I64(0, 2, 1, 2);
    double expected[8];
    for (int pass = 0; pass < 2; pass++) {
        new_model();
        ty_function *f = pass ? compiled(train_step, 2) : NULL;
        for (int step = 0; step < 8; step++) {
            expect_ok(ty_optimizer_set_lr(world.optimizer, 0.01 * (step + 1)));
            expect_ok(ty_module_train(world.model, step != 5));
            if (!f) expected[step] = item_of(train(x, labels));
            if (f && step == 3) expect_error(CALL(f, x, I64(0, 1, 3, 1)), TY_ERROR_INDEX, "cross_entropy", "index 3");
            if (f) expect_near(CALL(f, x, labels), 1e-5, expected[step]);
        }
    }
    assert_int_equal(world.traces, 2);
}

BODY(running_mean, ty_add(ty_cumsum(ty_reshape(in[0], TY_DIMS(-1)), 0), ty_mean(ty_mul(in[0], in[1]), TY_ALL, false)))

FUNCTION_TEST(one_trace_serves_every_length_of_a_dynamic_axis) {
    ty_function *f = compiled(running_mean, 2);
    expect_ok(ty_function_dynamic(f, 0, 0, "n", 3));
    expect_ok(ty_function_dynamic(f, 1, -2, "n", 3));
    expect_values(CALL(f, counting(TY_DIMS(1, 2), TY_F32), ty_ones(TY_DIMS(1, 1), TY_F32)), 0.5, 1.5);
    expect_values(CALL(f, counting(TY_DIMS(2, 2), TY_F32), ty_ones(TY_DIMS(2, 1), TY_F32)), 1.5, 2.5, 4.5, 7.5);
    expect_shape(CALL(f, counting(TY_DIMS(0, 2), TY_F32), ty_ones(TY_DIMS(0, 1), TY_F32)), TY_DIMS(0));
    assert_int_equal(world.traces, 1);
    expect_error(CALL(f, counting(TY_DIMS(4, 2), TY_F32), ty_ones(TY_DIMS(4, 1), TY_F32)), TY_ERROR_SHAPE, "4",
                 "bound is 3");
    expect_error(CALL(f, counting(TY_DIMS(2, 2), TY_F32), ty_ones(TY_DIMS(1, 1), TY_F32)), TY_ERROR_SHAPE, "\"n\"");
    expect_error(ty_function_dynamic(f, 2, 0, "m", 3), TY_ERROR_INDEX, "input 2");
}

FUNCTION_TEST(a_shape_error_names_the_dynamic_axes) {
    ty_function *f = compiled(scale, 2);
    expect_ok(ty_function_dynamic(f, 0, 0, "batch", 8));
    expect_error(CALL(f, F32(1, 2, 3), F32(1, 2)), TY_ERROR_SHAPE, "mul: ", "(3) and (2)", "batch = 3");
}

static ty_tensor *append_and_read(ty_tensor *rows, ty_tensor *position) {
    done(ty_copy_(ty_narrow_at(world.captured, 0, position, ty_size(rows, 0)), rows));
    return ty_softmax(ty_narrow_at(world.captured, 0, ty_int(0), ty_add(position, ty_size(rows, 0))), 0);
}

BODY(cached, append_and_read(in[0], in[1]))

FUNCTION_TEST(a_view_moves_at_run_time) {
    ty_function *f = compiled(cached, 2);
    expect_ok(ty_function_dynamic(f, 0, 0, "n", 4));
    for (int on_backend = 0; on_backend < 2; on_backend++) {
        world.captured = on_backend ? world.captured : ty_ones(TY_DIMS(4), TY_F32);
        expect_values(CALL(f, F32(0), on_backend ? I64(0) : ty_int(0)), 1);
        expect_values(CALL(f, F32(0, 0, 0), on_backend ? I64(1) : ty_int(1)), 0.25, 0.25, 0.25, 0.25);
        expect_error(CALL(f, F32(7, 7), on_backend ? I64(3) : ty_int(3)), TY_ERROR_INDEX, "narrow_at", "5", "4");
        expect_error(CALL(f, F32(7), on_backend ? I64(-1) : ty_int(-1)), TY_ERROR_INDEX, "narrow_at");
        expect_values(world.captured, 0, 0, 0, 0);
    }
    assert_int_equal(world.traces, 2);
}

BODY(log_row, (done(ty_push(world.captured, in[0])), ty_sum(world.captured, TY_DIMS(0), false)))

FUNCTION_TEST(pushes_are_replayed) {
    world.captured = ty_growable(TY_DIMS(0, 2), 0, TY_F32, NULL);
    ty_function *f = compiled(log_row, 1);
    for (int i = 1; i <= 40; i += 2) {
        expect_values(CALL(f, F32(1, 2)), i, 2 * i);
        expect_ok(ty_push(world.captured, F32(1, 2)));
    }
    expect_shape(world.captured, TY_DIMS(40, 2));
    assert_int_equal(world.traces, 1);
}

BODY(twice, CALL(world.functions[0], CALL(world.functions[0], in[0])))

FUNCTION_TEST(one_function_may_call_another) {
    compiled(square, 1);
    expect_values(CALL(compiled(twice, 1), F32(2, 3)), 16, 81);
}

BODY(reads_value, (done(ty_add_(in[0], ty_float(1))), done(ty_item(in[0], &(double){0})), in[0]))
BODY(reads_extent, ty_float((double)ty_shape(ty_nonzero(in[0])).at[0]))
BODY(ignores_failure, (ty_matmul(in[0], ty_ones(TY_DIMS(3), TY_F32)), in[0]))
BODY(returns_nothing, NULL)
BODY(leaks, (ty_keep(&world.captured, ty_neg(in[0])), in[0]))

static void expect_trace_error(ty_body body, ty_status status, const char *words) {
    ty_function *f = ty_compile(body, NULL, 1, 1, NULL);
    ty_tensor *x = F32(1);
    expect_error(CALL(f, x), status, words);
    expect_values(x, 1);
    ty_function_free(f);
}

FUNCTION_TEST(a_failed_trace_says_why_and_changes_nothing) {
    expect_trace_error(reads_value, TY_ERROR_STATE, "cannot be read on the host");
    expect_trace_error(reads_extent, TY_ERROR_STATE, "depends on a tensor's values");
    expect_trace_error(ignores_failure, TY_ERROR_SHAPE, "matmul");
    expect_trace_error(returns_nothing, TY_ERROR_ARGUMENT, "output 0");
    expect_error(CALL(compiled(square, 1), F32(1), F32(1)), TY_ERROR_ARGUMENT, "1 inputs");
    expect_ok(CALL(compiled(leaks, 1), F32(1)));
    expect_error(ty_exp(world.captured), TY_ERROR_STATE, "inside a compiled function");
    ty_release(world.captured);
}

BODY(project, ty_matmul(in[0], world.captured))

static void *call_repeatedly(void *factor) {
    bool right = true;
    for (int i = 0; i < 50; i++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *x = ty_full(TY_DIMS(30, 30), *(double *)factor, TY_F32), *y = NULL;
        double total = 0;
        right &=
            ty_call(world.functions[0], &x, 1, &y, 1) == TY_OK && ty_item(ty_sum(y, TY_ALL, false), &total) == TY_OK;
        right &= total == 900 * *(double *)factor;
        ty_scope_close(scope);
    }
    return right ? factor : NULL;
}

FUNCTION_TEST(threads_call_one_function_at_once) {
    world.captured = ty_eye(30, 30, TY_F32);
    expect_ok(CALL(compiled(project, 1), ty_ones(TY_DIMS(30, 30), TY_F32)));
    pthread_t threads[8];
    double factors[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    for (int i = 0; i < 8; i++) assert_int_equal(pthread_create(&threads[i], NULL, call_repeatedly, &factors[i]), 0);
    for (int i = 0; i < 8; i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
}
