/* Tensors that get other storage or share theirs, and what compiled functions make of that and of other state. */
#include "scratch.h"
#include "support.h"

#include <string.h>

static struct {
    int traces;
    ty_tensor *a, *b, *slot;
    ty_module *model;
    ty_optimizer *optimizer;
    ty_function *function;
} world;

static int forget_world(void **state) {
    ty_function_free(world.function);
    ty_optimizer_free(world.optimizer);
    ty_module_free(world.model);
    ty_release(world.slot);
    memset(&world, 0, sizeof world);
    return support_teardown(state);
}

#define WORLD_TEST(name) TEST_WITH(name, support_setup, forget_world)

/* A body of one output. A failed call fails the trace, so `done` need not look at its status. */
#define BODY(name, ...)                                                                                                \
    static ty_status name(ty_tensor *const *in, ty_tensor **out, void *user) {                                         \
        (void)in, (void)user;                                                                                          \
        world.traces++;                                                                                                \
        out[0] = (__VA_ARGS__);                                                                                        \
        return TY_OK;                                                                                                  \
    }

static void done(ty_status status) { (void)status; }

static void compile(ty_body body, size_t inputs) {
    ty_function_free(world.function);
    world.function = ty_compile(body, NULL, inputs, 1, NULL);
    world.traces = 0;
}

static ty_tensor *call_with(ty_tensor *const *in, size_t count) {
    ty_tensor *out = NULL;
    ty_status status = ty_call(world.function, in, count, &out, 1);
    assert_int_equal(status, ty_check(out));
    return out;
}

#define CALL(...) call_with(ARRAY_OF(ty_tensor *, __VA_ARGS__))

static ty_tensor *sum_of(ty_tensor *t) { return ty_sum(t, TY_ALL, false); }

static void descend(ty_tensor *parameter) {
    expect_ok(ty_backward(sum_of(parameter)));
    expect_ok(ty_optimizer_step(world.optimizer));
}

static void optimise(ty_tensor *parameter) {
    world.optimizer = ty_sgd_new(NULL, NULL);
    expect_ok(ty_sgd_add_group(world.optimizer, &parameter, 1, NULL));
    expect_ok(ty_optimizer_set_lr(world.optimizer, 1));
}

TEST(earlier_views_keep_the_old_values) {
    ty_tensor *a = ty_parameter(F32(1, 2)), *b = ty_parameter(F32(3, 4)), *of_a = ty_detach(a), *of_b = ty_detach(b);
    expect_ok(ty_set_data(a, of_b));
    expect_ok(ty_set_data(b, of_a));
    expect_values(a, 3, 4);
    expect_values(b, 1, 2);
    expect_values(of_a, 1, 2);
    assert_true(ty_is_leaf(a) && ty_requires_grad(a) && !ty_requires_grad(of_b));
}

TEST(a_leaf_keeps_its_gradient_and_collects_that_of_earlier_uses) {
    ty_tensor *p = ty_parameter(F32(1, 2)), *other = ty_parameter(F32(5, 6)), *earlier = sum_of(ty_square(p));
    expect_ok(ty_backward(sum_of(p)));
    expect_ok(ty_set_data(p, other));
    expect_ok(ty_backward(ty_add(earlier, sum_of(ty_square(p)))));
    expect_values(ty_grad(p), 1 + 2 + 10, 1 + 4 + 12);
    assert_false(ty_has_grad(other));
}

TEST(another_shape_or_dtype_drops_only_the_gradient) {
    ty_tensor *p = ty_parameter(F32(1, 2));
    expect_ok(ty_backward(sum_of(p)));
    expect_error(ty_set_data(p, I64(1, 2)), TY_ERROR_DTYPE, "set_data", "floats");
    assert_true(ty_has_grad(p));
    expect_ok(ty_set_data(p, F64(1, 2, 3)));
    assert_false(ty_has_grad(p));
    expect_ok(ty_backward(sum_of(ty_square(p))));
    expect_same(ty_grad(p), F64(2, 4, 6));
    expect_error(ty_set_data(ty_growable(TY_DIMS(2), 0, TY_F32, NULL), p), TY_ERROR_STATE, "growable");
}

TEST(a_value_that_is_no_leaf_keeps_its_history) {
    ty_tensor *w = ty_parameter(F32(1, 2)), *y = ty_mul(w, ty_float(3));
    expect_ok(ty_set_data(y, F32(5, 7)));
    expect_ok(ty_backward(sum_of(ty_square(y))));
    expect_values(ty_grad(w), 30, 42);
}

WORLD_TEST(a_tensor_shares_its_elements_with_its_source) {
    ty_tensor *flat = counting(TY_DIMS(40), TY_F32), *p = ty_parameter(F32(0, 0)), *q = F32(0);
    optimise(p);
    expect_ok(ty_set_data(p, ty_slice(flat, 0, 1, 3, 1)));
    expect_ok(ty_set_data(q, ty_slice(flat, 0, 2, 4, 1)));
    expect_ok(ty_mul_(flat, ty_float(10)));
    descend(p);
    expect_values(p, 9, 19);
    expect_values(q, 19, 30);
    expect_values(ty_slice(flat, 0, 0, 5, 1), 0, 9, 19, 30, 40);
    assert_false(ty_requires_grad(flat));
}

TEST(a_loop_that_rebinds_stays_in_flat_memory) {
    ty_tensor *p = ty_parameter(counting(TY_DIMS(1000), TY_F32));
    int64_t live = 0, plans = 0;
    for (int step = 0; step < 20; step++) {
        ty_scope scope = ty_scope_open();
        expect_ok(ty_backward(sum_of(ty_square(p))));
        expect_ok(ty_set_data(p, ty_sub(ty_detach(p), ty_mul(ty_grad(p), ty_float(0.25)))));
        expect_ok(ty_zero_grad(&p, 1));
        ty_scope_close(scope);
        if (step == 3) live = ty_stat(TY_STAT_BYTES_LIVE), plans = ty_stat(TY_STAT_PLANS_BUILT);
    }
    assert_int_equal(ty_stat(TY_STAT_BYTES_LIVE), live);
    assert_int_equal(ty_stat(TY_STAT_PLANS_BUILT), plans);
    expect_values(ty_select(p, 0, 1), 0x1p-20);
}

BODY(scale, ty_mul(in[0], ty_detach(world.a)))

WORLD_TEST(a_function_follows_a_rebound_tensor_and_lets_the_old_storage_go) {
    world.a = ty_parameter(ty_ones(TY_DIMS(1000), TY_F32));
    compile(scale, 1);
    int64_t live = 0;
    for (int i = 2; i < 6; i++) {
        ty_scope scope = ty_scope_open();
        expect_values(sum_of(CALL(F32(1))), 1000 * (i - 1));
        expect_ok(ty_set_data(world.a, ty_full(TY_DIMS(1000), i, TY_F32)));
        expect_ok(world.a);
        ty_scope_close(scope);
        if (i == 2) live = ty_stat(TY_STAT_BYTES_LIVE);
    }
    assert_int_equal(ty_stat(TY_STAT_BYTES_LIVE), live);
    assert_int_equal(world.traces, 1);
    expect_ok(ty_set_data(world.a, F32(2, 3)));
    expect_values(CALL(F32(2)), 4, 6);
}

static ty_tensor *difference(ty_tensor *x) {
    ty_tensor *before = ty_detach(world.a);
    done(ty_set_data(world.a, x));
    return ty_sub(world.a, before);
}

BODY(differences, difference(in[0]))

WORLD_TEST(each_call_repeats_a_rebinding) {
    world.a = F32(0);
    ty_tensor *first = ty_detach(world.a);
    compile(differences, 1);
    for (int i = 1; i < 4; i++) expect_values(CALL(F32(i * i)), 2 * i - 1);
    assert_int_equal(world.traces, 1);
    expect_values(first, 0);
    expect_values(CALL(F32(10, 11)), 1, 2);
    expect_values(world.a, 10, 11);
}

static ty_tensor *step_by_hand(ty_tensor *p) {
    done(ty_backward(sum_of(ty_square(p))));
    done(ty_set_data(p, ty_sub(ty_detach(p), ty_mul(ty_grad(p), ty_float(0.25)))));
    done(ty_zero_grad(&p, 1));
    done(ty_backward(sum_of(ty_square(p))));
    return ty_grad(p);
}

BODY(steps_captured, step_by_hand(world.a))
BODY(steps_input, step_by_hand(in[0]))

WORLD_TEST(a_parameter_that_a_body_rebinds_stays_a_leaf) {
    for (int as_input = 0; as_input < 2; as_input++) {
        world.a = ty_parameter(F32(8, 16));
        compile(as_input ? steps_input : steps_captured, 1);
        for (int i = 1; i < 4; i++) {
            expect_ok(ty_zero_grad(&world.a, 1));
            expect_values(CALL(as_input ? world.a : F32(0)), 16 >> i, 32 >> i);
            expect_values(ty_grad(world.a), 16 >> i, 32 >> i);
        }
        expect_values(world.a, 1, 2);
        assert_int_equal(world.traces, 1);
    }
}

WORLD_TEST(a_saved_function_writes_what_its_body_rebinds) {
    world.a = F32(0);
    compile(differences, 1);
    expect_values(CALL(F32(1)), 1);
    const char *path = scratch("differences");
    expect_ok(ty_function_save(world.function, path, NULL));
    expect_ok(CALL(F32(1, 2)));
    expect_error(ty_function_save(world.function, scratch("refused"), NULL), TY_ERROR_STATE, "another shape");
    ty_function_free(world.function);
    world.function = ty_function_load(path, NULL);
    for (int i = 2; i < 4; i++) expect_values(CALL(F32(i * i)), 2 * i - 1);
}

BODY(rebinds_and_fails, done(ty_set_data(world.a, in[0])), ty_matmul(in[0], ty_ones(TY_DIMS(3), TY_F32)))

WORLD_TEST(a_failed_trace_rebinds_nothing) {
    world.a = ty_parameter(F32(1));
    expect_ok(ty_backward(world.a));
    compile(rebinds_and_fails, 1);
    expect_error(CALL(F32(2)), TY_ERROR_SHAPE, "matmul");
    expect_values(ty_add(world.a, ty_grad(world.a)), 2);
}

BODY(doubles_a, done(ty_mul_(world.a, ty_float(2))), in[0])
BODY(doubles_a_and_reads_b, done(ty_mul_(world.a, ty_float(2))), world.b)

WORLD_TEST(a_call_writes_to_the_tensors_that_share_the_elements) {
    static float memory[3];
    for (int wrapped = 0; wrapped < 2; wrapped++) {
        if (wrapped) require_host_memory();
        world.a = F32(0);
        world.b = wrapped ? ty_wrap_data(memory, sizeof memory, TY_DIMS(3), TY_F32, NULL, NULL, NULL) : F32(0, 0, 0);
        expect_ok(ty_copy_(world.b, F32(1, 2, 3)));
        expect_ok(ty_set_data(world.a, ty_slice(world.b, 0, 1, 3, 1)));
        compile(doubles_a, 1);
        expect_ok(CALL(F32(0)));
        expect_values(world.b, 1, 4, 6);
        compile(doubles_a_and_reads_b, 1);
        expect_values(CALL(F32(0)), 1, 8, 12);
        expect_ok(ty_set_data(world.a, F32(1, 1)));
        expect_values(CALL(F32(0)), 1, 8, 12);
    }
}

static float array[3000];

static ty_tensor *wrap(int first, int count) {
    return ty_wrap_data(array + first, (size_t)count * sizeof(float), TY_DIMS(count), TY_F32, NULL, NULL, NULL);
}

static void number_the_array(void) {
    require_host_memory();
    for (size_t i = 0; i < LENGTH_OF(array); i++) array[i] = (float)i;
}

BODY(doubles_first, done(ty_mul_(in[0], ty_float(2))), ty_add(in[0], in[1]))

WORLD_TEST(a_function_notices_two_wraps_of_one_array) {
    number_the_array();
    compile(doubles_first, 2);
    expect_values(CALL(wrap(1, 2), wrap(5, 2)), 7, 10);
    number_the_array();
    expect_values(CALL(wrap(1, 2), wrap(1, 2)), 4, 8);
    number_the_array();
    expect_values(CALL(wrap(1, 2), wrap(2, 2)), 6, 7);
    number_the_array();
    expect_values(CALL(ty_slice(wrap(0, 4), 0, 1, 3, 1), wrap(2, 2)), 6, 7);
    expect_values(wrap(0, 4), 0, 2, 4, 3);
    ty_tensor *bytes = ty_wrap_data(array, 2, TY_DIMS(2), TY_U8, NULL, NULL, NULL);
    expect_error(CALL(wrap(0, 2), bytes), TY_ERROR_STATE, "shares its memory", "clone");
}

TEST(a_shift_between_two_wraps_of_one_array_reads_before_it_writes) {
    number_the_array();
    expect_ok(ty_copy_(wrap(1, 2999), wrap(0, 2999)));
    expect_values(wrap(2998, 2), 2997, 2998);
}

BODY(scales_input, done(ty_mul_(in[0], world.a)), sum_of(in[0]))
BODY(shifts_unseen, done(ty_add_(ty_detach(in[0]), ty_float(1))), sum_of(in[0]))

WORLD_TEST(a_write_by_a_call_extends_a_history) {
    ty_tensor *w = ty_parameter(F32(1, 2));
    world.a = ty_parameter(F32(5));
    compile(scales_input, 1);
    ty_tensor *h = ty_mul(w, ty_float(3));
    expect_values(CALL(h), 45);
    expect_values(CALL(ty_slice(h, 0, 1, 2, 1)), 150);
    compile(shifts_unseen, 1);
    expect_values(CALL(h), 167);
    expect_ok(ty_backward(sum_of(h)));
    expect_values(ty_grad(w), 15, 75);
    expect_values(ty_grad(world.a), 3 + 60);
}

BODY(forward, ty_forward(world.model, in[0]))

static ty_module *multiplier(double factor) {
    ty_module *m = ty_linear_new(1, 1, false);
    expect_ok(ty_fill_(ty_detach(ty_module_tensor(m, "weight")), ty_float(factor)));
    return m;
}

WORLD_TEST(a_function_notices_what_is_replaced_in_a_module) {
    world.model = ty_sequential_new();
    ty_module *first = ty_module_adopt(world.model, "first", multiplier(2));
    compile(forward, 1);
    expect_values(CALL(F32(1)), 2);
    expect_ok(ty_module_register_parameter(first, "weight", ty_parameter(TENSOR(TY_F32, TY_DIMS(1, 1), 3))));
    expect_values(CALL(F32(1)), 3);
    assert_non_null(ty_module_adopt(world.model, "second", multiplier(5)));
    expect_values(CALL(F32(1)), 15);
    assert_non_null(ty_module_adopt(world.model, "first", multiplier(7)));
    expect_values(CALL(F32(1)), 35);
    expect_ok(ty_module_remove(world.model, "second"));
    expect_values(CALL(F32(1)), 7);
    expect_values(CALL(F32(2)), 14);
    assert_int_equal(world.traces, 5);
}

BODY(trains, done(ty_backward(ty_add(world.a, world.b))), done(ty_optimizer_step(world.optimizer)), in[0])

WORLD_TEST(a_function_notices_a_new_group) {
    world.a = ty_parameter(F32(0));
    world.b = ty_parameter(F32(0));
    optimise(world.a);
    compile(trains, 1);
    expect_ok(CALL(F32(0)));
    expect_ok(ty_zero_grad(&world.b, 1));
    expect_ok(ty_sgd_add_group(world.optimizer, &world.b, 1, NULL));
    expect_ok(ty_optimizer_set_lr(world.optimizer, 1));
    expect_ok(CALL(F32(0)));
    expect_values(world.a, -2);
    expect_values(world.b, -1);
}

BODY(carries, ty_keep(&world.slot, ty_add(world.slot, in[0])), world.slot)

static ty_tensor *fourth_power(ty_tensor *x) {
    ty_tensor *carried = ty_retain(x);
    for (int i = 0; i < 2; i++) ty_keep(&carried, ty_square(carried));
    ty_release(carried);
    return carried;
}

BODY(carries_locally, fourth_power(world.slot))

WORLD_TEST(a_body_may_keep_only_for_itself) {
    ty_keep(&world.slot, F32(2));
    compile(carries, 1);
    expect_error(CALL(F32(1)), TY_ERROR_STATE, "ty_keep", "ty_copy_");
    expect_values(world.slot, 2);
    compile(carries_locally, 1);
    for (int i = 0; i < 2; i++) expect_values(CALL(F32(0)), 16);
    assert_int_equal(world.traces, 1);
}

static ty_tensor *added_to_new_state(ty_tensor *amount) {
    if (!world.slot) world.slot = ty_retain(ty_zeros(TY_DIMS(1), TY_F32));
    done(ty_add_(world.slot, amount));
    return world.slot;
}

BODY(counts_calls, added_to_new_state(ty_float(1)))
BODY(totals_inputs, added_to_new_state(in[0]))
BODY(stashes, ty_keep(&world.slot, NULL), world.slot = ty_retain(ty_neg(in[0])), in[0])

WORLD_TEST(constant_state_from_the_first_call_goes_on) {
    compile(counts_calls, 1);
    for (int i = 1; i < 5; i++) expect_values(CALL(F32(0)), i);
    assert_int_equal(world.traces, 2);
}

WORLD_TEST(other_state_from_the_first_call_is_refused_at_the_second) {
    compile(totals_inputs, 1);
    expect_values(CALL(F32(3)), 3);
    for (int i = 0; i < 2; i++) expect_error(CALL(F32(3)), TY_ERROR_STATE, "made inside", "captures");
}

WORLD_TEST(a_tensor_that_is_left_behind_and_never_used_costs_one_trace) {
    compile(stashes, 1);
    for (int i = 0; i < 4; i++) expect_values(CALL(F32(i)), i);
    assert_int_equal(world.traces, 2);
}
