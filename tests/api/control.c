/* Branches and loops. Uncompiled they are C's own, on ordinary ops and ordinary gradients, and so serve as the oracle
 * for the compiled and the saved forms. */
#include "scratch.h"
#include "support.h"

#include <string.h>

enum { MOST = 8 };

static struct {
    int traces, polls;
    ty_tensor *captured, *other;
    int64_t size;
    ty_function *function, *loaded;
} world;

static int forget_world(void **state) {
    ty_function_free(world.function);
    ty_function_free(world.loaded);
    ty_set_cancel_callback(NULL, NULL);
    memset(&world, 0, sizeof world);
    return support_teardown(state);
}

#define CONTROL_TEST(name) TEST_WITH(name, support_setup, forget_world)
#define BODY(name) static ty_status name(ty_tensor *const *in, ty_tensor **out, __attribute__((unused)) void *user)
#define EXPRESSION(name, expression)                                                                                   \
    BODY(name) {                                                                                                       \
        (void)in;                                                                                                      \
        return ty_check(out[0] = (expression));                                                                        \
    }
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        if ((call) != TY_OK) return ty_last_status();                                                                  \
    } while (0)
#define LIST(...) ((ty_tensor *[]){__VA_ARGS__})

static ty_tensor *total(ty_tensor *x) { return ty_sum(x, TY_ALL, false); }
static ty_tensor *yes(bool holds) { return TENSOR(TY_BOOL, TY_SCALAR, holds); }
static ty_tensor *count(int64_t n) { return TENSOR(TY_I64, TY_SCALAR, (double)n); }

static ty_function *compile(ty_body body, size_t inputs, size_t outputs) {
    ty_function_free(world.function);
    ty_function_free(world.loaded);
    world.loaded = NULL;
    return world.function = ty_compile(body, NULL, inputs, outputs, NULL);
}

/* The three forms give the same outputs, which are left in out[]. The function is saved after its first call. */
static void check_agreement(place at, ty_body body, ty_tensor *const *in, ty_tensor **out, size_t inputs,
                            size_t outputs) {
    ty_tensor *compiled[MOST], *loaded[MOST];
    check_ok(at, body(in, out, NULL));
    check_ok(at, ty_call(world.function, in, inputs, compiled, outputs));
    if (!world.loaded) {
        check_ok(at, ty_function_save(world.function, scratch("f"), NULL));
        world.loaded = ty_function_load(scratch("f"), NULL);
    }
    check_ok(at, world.loaded ? ty_call(world.loaded, in, inputs, loaded, outputs) : ty_last_status());
    for (size_t i = 0; i < outputs; i++) {
        check_close(at, compiled[i], out[i], ty_dtype_of(out[i]) == TY_F64 ? 1e-11 : 3e-2);
        check_close(at, loaded[i], compiled[i], ty_dtype_of(out[i]) == TY_F64 ? 1e-11 : 0);
        assert_int_equal(ty_dtype_of(compiled[i]), ty_dtype_of(out[i]));
    }
}

#define expect_agreement(body, out, ...)                                                                               \
    check_agreement(HERE, body, LIST(__VA_ARGS__), out, LENGTH_OF(LIST(__VA_ARGS__)), LENGTH_OF(out))

static ty_status call_once(ty_body body, ty_tensor *x) {
    ty_tensor *out;
    return ty_call(compile(body, 1, 1), &x, 1, &out, 1);
}

#define expect_refusal(body, x, ...)                                                                                   \
    expect_error(body(LIST(x), LIST(NULL), NULL), __VA_ARGS__);                                                        \
    expect_error(call_once(body, x), __VA_ARGS__)

EXPRESSION(doubled, ty_mul(in[0], ty_float(2)))
EXPRESSION(looked_up, ty_index_select(in[0], 0, in[1]))
EXPRESSION(first, in[0])

BODY(look_up_or_double) { return ty_cond(in[0], looked_up, doubled, NULL, in + 1, 2, out, 1); }

CONTROL_TEST(only_the_branch_that_is_taken_runs) {
    ty_tensor *out[1], *x = F64(1, 2, 3);
    compile(look_up_or_double, 3, 1);
    expect_agreement(look_up_or_double, out, yes(true), x, I64(2, 2, 0));
    expect_values(out[0], 3, 3, 1);
    expect_agreement(look_up_or_double, out, yes(false), x, I64(7, 8, 9));
    expect_values(out[0], 2, 4, 6);
    expect_error(ty_call(world.function, LIST(yes(true), x, I64(7, 8, 9)), 3, out, 1), TY_ERROR_INDEX, "index_select",
                 "7");
}

BODY(positives) {
    out[0] = ty_masked_select(in[0], ty_gt(in[0], ty_float(0)));
    out[1] = ty_zeros(TY_DIMS(0, 4), TY_F64);
    return ty_check(out[0]);
}

BODY(twice_over) {
    out[0] = ty_cat(LIST(in[0], in[0]), 2, 0);
    out[1] = ty_stack(LIST(in[0], ty_neg(in[0])), 2, 1);
    return ty_check(out[1]);
}

BODY(ragged) {
    ty_tensor *x = ty_parameter(in[1]);
    TRY(ty_cond(in[0], positives, twice_over, NULL, &x, 1, out, 2));
    return ty_gradients(ty_add(total(ty_square(out[0])), total(ty_exp(out[1]))), &x, 1, &out[2]);
}

CONTROL_TEST(branches_may_give_different_extents) {
    ty_tensor *out[3];
    expect_ok(ty_function_dynamic(compile(ragged, 2, 3), 1, 0, "n", 9));
    expect_agreement(ragged, out, yes(true), F64(1, -2, 3));
    expect_values(out[0], 1, 3);
    expect_shape(out[1], TY_DIMS(0, 4));
    expect_agreement(ragged, out, yes(false), F64(1, -2));
    expect_shape(out[1], TY_DIMS(2, 2));
}

EXPRESSION(is_above_1, ty_gt(in[0], ty_int(1)))
EXPRESSION(halved, ty_floor_divide(in[0], ty_int(2)))
EXPRESSION(tripled, ty_add(ty_mul(in[0], ty_int(3)), ty_int(1)))

BODY(collatz_step) {
    out[1] = ty_add(in[1], ty_int(1));
    return ty_cond(ty_remainder(in[0], ty_int(2)), tripled, halved, NULL, in, 1, out, 1);
}

BODY(collatz) {
    world.traces++;
    return ty_while_loop(is_above_1, collatz_step, NULL, LIST(in[0], ty_int(0)), 2, out);
}

CONTROL_TEST(a_loop_goes_round_as_often_as_each_call_needs) {
    ty_tensor *out[2];
    compile(collatz, 1, 2);
    expect_agreement(collatz, out, count(27));
    expect_values(out[1], 111);
    expect_agreement(collatz, out, count(1));
    expect_values(out[1], 0);
    assert_int_equal(world.traces, 3);
}

/* (a, b, c) becomes (b, a + x, a), and the ys are a carried value, the x, and one value twice. */
BODY(rotate) {
    memcpy((void *)out, LIST(in[1], ty_add(in[0], in[3]), in[0], in[2], in[3], NULL, NULL), 7 * sizeof(ty_tensor *));
    out[5] = out[6] = out[1];
    return ty_check(out[1]);
}

BODY(rotations) {
    ty_scan_options options = ty_scan_defaults();
    options.reverse = true;
    ty_tensor *start = ty_neg(in[0]);
    out[7] = start;
    return ty_scan(rotate, NULL, LIST(start, start, in[0]), 3, in + 1, 1, out, 4, &options);
}

CONTROL_TEST(carried_values_change_all_at_once_at_any_length) {
    ty_tensor *out[8];
    expect_ok(ty_function_dynamic(compile(rotations, 2, 8), 1, 0, "n", 9));
    expect_agreement(rotations, out, F64(1), TENSOR(TY_F64, TY_DIMS(3, 1), 100, 20, 4));
    expect_values(out[5], 103, 19, 3);
    for (int n = 0; n < 3; n++) expect_agreement(rotations, out, F64(1), noise(TY_DIMS(n, 1), TY_F64, 1));
}

EXPRESSION(swished, ty_silu(ty_matmul(in[0], world.captured)))
EXPRESSION(shifted, ty_sub(in[0], ty_select(world.captured, 0, 1)))

BODY(inner_step) {
    out[0] = ty_mul(ty_cos(in[0]), ty_add(in[1], ty_select(world.captured, 1, 0)));
    return ty_check(out[0]);
}

BODY(outer_step) {
    ty_tensor *h = ty_add(in[0], in[1]);
    TRY(ty_cond(ty_gt(total(in[1]), ty_float(0)), swished, shifted, NULL, &h, 1, &h, 1));
    out[1] = ty_softmax(h, 0);
    return ty_scan(inner_step, NULL, &h, 1, &in[1], 1, out, 0, NULL);
}

/* A value, its gradients at the initial value, the xs and a captured tensor, and theirs in turn. */
BODY(two_orders) {
    ty_tensor *leaves[] = {ty_parameter(in[0]), ty_parameter(in[1]), world.captured}, *ends[2];
    TRY(ty_scan(outer_step, NULL, leaves, 1, leaves + 1, 1, ends, 1, NULL));
    out[0] = ty_add(total(ends[0]), total(ty_sqrt(ends[1])));
    TRY(ty_gradients(out[0], leaves, 3, out + 1));
    if (ty_dtype_of(in[0]) != TY_F64) return TY_OK;
    ty_tensor *norm = ty_add(total(ty_square(out[1])), ty_add(total(ty_square(out[2])), total(ty_square(out[3]))));
    return ty_gradients(norm, leaves, 3, out + 4);
}

CONTROL_TEST(nested_scans_and_branches_have_gradients_of_any_order) {
    ty_tensor *out[7];
    world.captured = ty_parameter(noise(TY_DIMS(3, 3), TY_F64, 1));
    expect_ok(ty_function_dynamic(compile(two_orders, 2, 7), 1, 0, "n", 9));
    for (int n = 4; n > 0; n -= 3)
        expect_agreement(two_orders, out, noise(TY_DIMS(3), TY_F64, 2), noise(TY_DIMS(n, 3), TY_F64, 3));
}

BODY(accumulate) { return ty_check(out[0] = ty_add(in[0], ty_mul(world.captured, in[1]))); }

BODY(narrow_gradient) {
    TRY(ty_scan(accumulate, NULL, LIST(ty_zeros(TY_SCALAR, TY_BF16)), 1, in, 1, out, 0, NULL));
    return ty_gradients(out[0], &world.captured, 1, out);
}

CONTROL_TEST(a_narrow_gradient_is_summed_in_f32) {
    world.captured = ty_parameter(ty_ones(TY_SCALAR, TY_BF16));
    ty_tensor *out;
    expect_ok(ty_call(compile(narrow_gradient, 1, 1), LIST(ty_ones(TY_DIMS(1024), TY_BF16)), 1, &out, 1));
    expect_values(out, 1024);
}

EXPRESSION(is_small, ty_lt(total(in[0]), ty_float(100)))

BODY(differentiate_while) {
    ty_tensor *x = ty_parameter(in[0]);
    TRY(ty_while_loop(is_small, doubled, NULL, &x, 1, out));
    return ty_gradients(total(ty_add(out[0], x)), &x, 1, out);
}

BODY(differentiate_around_while) {
    ty_tensor *x = ty_parameter(in[0]);
    TRY(ty_while_loop(is_small, doubled, NULL, in, 1, out));
    return ty_gradients(total(ty_mul(out[0], x)), &x, 1, out);
}

CONTROL_TEST(a_gradient_through_a_while_loop_is_refused_even_beside_other_paths) {
    expect_refusal(differentiate_while, F64(1), TY_ERROR_GRADIENT, "while_loop");
    ty_tensor *out[1];
    compile(differentiate_around_while, 1, 1);
    expect_agreement(differentiate_around_while, out, F64(1));
    expect_values(out[0], 128);
}

EXPRESSION(jittered, ty_add(in[0], ty_rand(TY_DIMS(2), TY_F64)))

BODY(jitter_at_times) {
    TRY(ty_cond(in[1], jittered, first, NULL, in, 1, out, 1));
    return ty_check(out[1] = out[0] = ty_dropout(out[0], 0.25, true));
}

BODY(draws) {
    TRY(ty_manual_seed(3));
    ty_tensor *x = ty_parameter(F64(1, 2));
    TRY(ty_scan(jitter_at_times, NULL, &x, 1, in, 1, out, 1, NULL));
    out[2] = ty_rand(TY_DIMS(3), TY_F64);
    return ty_gradients(total(ty_square(out[1])), &x, 1, out + 3);
}

CONTROL_TEST(bodies_draw_the_numbers_that_they_would_uncompiled) {
    ty_tensor *out[4];
    compile(draws, 1, 4);
    expect_agreement(draws, out, BOOLS(1, 0, 0, 1, 1));
    expect_agreement(draws, out, BOOLS(0, 0, 1, 0, 0));
}

BODY(count_up) {
    out[0] = ty_add(in[0], in[1]);
    out[1] = ty_stack(LIST(out[0], in[1]), 2, 0);
    return ty_check(out[1]);
}

BODY(sums_while_small) {
    ty_scan_options options = ty_scan_defaults();
    options.condition = is_small;
    return ty_scan(count_up, NULL, in, 1, in + 1, 1, out, 1, &options);
}

CONTROL_TEST(a_condition_ends_a_scan_and_its_ys) {
    ty_tensor *out[2], *zero = TENSOR(TY_F64, TY_SCALAR, 0);
    expect_ok(ty_function_dynamic(compile(sums_while_small, 2, 2), 1, 0, "n", 9));
    expect_agreement(sums_while_small, out, zero, F64(60, 50, 40, 30));
    expect_values(out[1], 60, 60, 110, 50);
    expect_agreement(sums_while_small, out, zero, F64(1, 2, 3));
    expect_agreement(sums_while_small, out, TENSOR(TY_F64, TY_SCALAR, 100), F64(1, 2));
    expect_shape(out[1], TY_DIMS(0, 2));
}

BODY(powers_of_2) {
    ty_scan_options options = ty_scan_defaults();
    options.length = ty_sym_from_tensor(in[0]);
    return ty_scan(doubled, NULL, LIST(ty_float(1)), 1, NULL, 0, out, 0, &options);
}

CONTROL_TEST(the_length_may_depend_on_data) {
    ty_tensor *out[1];
    compile(powers_of_2, 1, 1);
    expect_agreement(powers_of_2, out, count(10));
    expect_values(out[0], 1024);
    expect_agreement(powers_of_2, out, count(0));
    expect_error(ty_call(world.function, LIST(count(-1)), 1, out, 1), TY_ERROR_INDEX, "scan", "length");
}

/* Marks a position of the captured tensor, and gives the sum of what is before it. */
BODY(mark) {
    TRY(ty_add_(ty_narrow_at(world.captured, 0, in[0], world.other), ty_float(1)));
    return ty_check(out[0] = total(ty_narrow_at(world.captured, 0, ty_int(0), in[0])));
}

BODY(marks) {
    world.other = ty_int(1);
    return ty_scan(mark, NULL, NULL, 0, in, 1, out, 1, NULL);
}

CONTROL_TEST(a_failure_in_a_loop_leaves_captured_tensors_as_they_were) {
    ty_tensor *out[1];
    float memory[3];
    for (int variant = 0; variant < 4; variant++) {
        if (variant == 2) require_host_memory();
        memset(memory, 0, sizeof memory);
        world.captured =
            variant < 2 ? F32(0, 0, 0) : ty_wrap_data(memory, sizeof memory, TY_DIMS(3), TY_F32, NULL, NULL, NULL);
        ty_function *f = compile(marks, 1, 1);
        ty_tensor *good = I64(0, 1, 0, 2), *bad = I64(2, 2, 3, 0);
        expect_ok(variant % 2 ? ty_call(f, &good, 1, out, 1) : marks(&good, out, NULL));
        expect_values(out[0], 0, 1, 0, 3);
        expect_error(variant % 2 ? ty_call(f, &bad, 1, out, 1) : marks(&bad, out, NULL), TY_ERROR_INDEX, "narrow_at");
        expect_values(world.captured, 2, 1, 1);
    }
}

BODY(bump) {
    out[0] = in[0];
    return ty_add_(world.captured, ty_float(1));
}

BODY(for_ever) { return ty_while_loop(first, bump, NULL, in, 1, out); }

static bool has_polled_enough(void *user) {
    (void)user;
    return ++world.polls > 300;
}

CONTROL_TEST(a_loop_that_never_ends_can_be_cancelled) {
    ty_tensor *out;
    world.captured = F32(5);
    expect_ok(ty_call(compile(for_ever, 1, 1), LIST(yes(false)), 1, &out, 1));
    ty_set_cancel_callback(has_polled_enough, NULL);
    expect_error(ty_call(world.function, LIST(yes(true)), 1, &out, 1), TY_ERROR_CANCELLED, "cancel");
    world.polls = 0;
    expect_error(for_ever(LIST(yes(true)), &out, NULL), TY_ERROR_CANCELLED, "cancel");
    ty_set_cancel_callback(NULL, NULL);
    expect_values(world.captured, 5);
}

BODY(write_row) {
    out[0] = in[0];
    return ty_copy_(ty_narrow_at(in[0], 0, in[1], ty_int(1)), ty_float(1));
}

BODY(write_rows) { return ty_scan(write_row, NULL, LIST(ty_zeros(TY_DIMS(64, 64), TY_F32)), 1, in, 1, out, 0, NULL); }

CONTROL_TEST(a_carried_buffer_is_written_in_place_and_a_plan_does_not_grow) {
    char plan[2048];
    expect_ok(call_once(write_rows, ty_arange(0, 64, 1, TY_I64)));
    expect_ok(ty_function_inspect(world.function, TY_INSPECT_TEXT, plan, sizeof plan, NULL));
    assert_non_null(strstr(plan, "scan of 64 steps"));
    assert_non_null(strstr(plan, "kernels: 2,"));
    assert_null(strstr(plan, "copy"));
}

EXPRESSION(product, ty_matmul(in[0], world.captured))
BODY(product_at_times) { return ty_cond(in[0], product, first, NULL, in + 1, 1, out, 1); }

CONTROL_TEST(a_weight_is_not_taken_for_packed_while_its_branch_has_not_run) {
    world.captured = noise(TY_DIMS(200, 200), TY_F64, 1);
    ty_tensor *out[1], *x = noise(TY_DIMS(24, 200), TY_F64, 2);
    compile(product_at_times, 2, 1);
    for (int call = 0; call < 6; call++) expect_agreement(product_at_times, out, yes(call >= 3), x);
}

BODY(nest) {
    return ++world.size <= world.polls ? ty_cond(in[0], nest, first, NULL, in, 1, out, 1) : first(in, out, NULL);
}

CONTROL_TEST(nesting_has_a_limit) {
    world.polls = 32;
    expect_ok(call_once(nest, yes(true)));
    world.size = -1;
    expect_error(call_once(nest, yes(true)), TY_ERROR_ARGUMENT, "nest", "32");
}

#define IN_A_SCAN(name, statement)                                                                                     \
    BODY(name##_step) {                                                                                                \
        out[0] = in[0];                                                                                                \
        statement;                                                                                                     \
        return TY_OK;                                                                                                  \
    }                                                                                                                  \
    BODY(name) { return ty_scan(name##_step, NULL, in, 1, in, 1, out, 0, NULL); }

IN_A_SCAN(grows, out[0] = ty_cat(LIST(in[0], in[0]), 2, 0))
IN_A_SCAN(widens, out[0] = ty_cast(in[0], TY_F64))
IN_A_SCAN(forgets, out[0] = NULL)
IN_A_SCAN(gives_up, TRY(ty_set_error(TY_ERROR_IO, "my own reason")))
BODY(two_answers) { return ty_cond(in[0], first, first, NULL, in, 1, out, 1); }
BODY(no_rows) { return ty_scan(first, NULL, in, 1, LIST(total(in[0])), 1, out, 0, NULL); }
BODY(uneven) { return ty_scan(first, NULL, in, 1, LIST(in[0], ty_narrow(in[0], 0, 0, 1)), 2, out, 0, NULL); }
EXPRESSION(summed, total(in[0]))
BODY(unlike_branches) { return ty_cond(total(in[0]), first, summed, NULL, in, 1, out, 1); }

CONTROL_TEST(bodies_that_do_not_fit_are_refused) {
    ty_tensor *x = F32(1, 2), *out;
    expect_refusal(grows, x, TY_ERROR_SHAPE, "scan", "carried value 0", "(2)", "(4)");
    expect_refusal(widens, x, TY_ERROR_DTYPE, "f32", "f64");
    expect_refusal(forgets, x, TY_ERROR_ARGUMENT, "output 0 NULL");
    expect_refusal(gives_up, x, TY_ERROR_IO, "my own reason");
    expect_refusal(two_answers, x, TY_ERROR_SHAPE, "cond", "one element");
    expect_refusal(no_rows, x, TY_ERROR_SHAPE, "rank 0");
    expect_refusal(uneven, x, TY_ERROR_SHAPE, "xs[1] has 1 rows", "2 steps");
    expect_error(call_once(unlike_branches, x), TY_ERROR_SHAPE, "(2) in one branch", "() in the other");
    expect_error(ty_scan(first, NULL, &x, 1, NULL, 0, &out, 0, NULL), TY_ERROR_ARGUMENT, "length");
    expect_error(out, TY_ERROR_ARGUMENT, "length");
    expect_error(ty_while_loop(NULL, first, NULL, &x, 1, &out), TY_ERROR_ARGUMENT, "NULL");
}

IN_A_SCAN(pushes, TRY(ty_push(world.other, in[1])))
IN_A_SCAN(goes_backward, TRY(ty_backward(total(ty_mul(in[0], world.captured)))))
IN_A_SCAN(by_a_captured, TRY(ty_gradients(total(ty_mul(in[0], world.captured)), &world.captured, 1, out)))
IN_A_SCAN(rebinds, TRY(ty_set_data(world.captured, in[0])))
IN_A_SCAN(leaks_a_tensor, ty_keep(&world.other, ty_neg(in[0])))
IN_A_SCAN(leaks_a_size, world.size = ty_sym_from_tensor(ty_cast(in[1], TY_I64)))
IN_A_SCAN(writes_a_gradient, TRY(ty_add_(world.other, world.captured)))

BODY(uses_a_leaked_tensor) {
    world.other = NULL;
    TRY(leaks_a_tensor(in, out, NULL));
    out[0] = ty_neg(world.other);
    ty_release(world.other);
    return ty_check(out[0]);
}

BODY(uses_a_leaked_size) {
    TRY(leaks_a_size(in, out, NULL));
    return ty_check(out[0] = ty_select(in[0], 0, world.size));
}

BODY(differentiates_a_write) {
    world.other = ty_zeros(TY_DIMS(2), TY_F32);
    TRY(writes_a_gradient(in, out, NULL));
    return ty_gradients(total(world.other), &world.captured, 1, out);
}

CONTROL_TEST(what_a_compiled_body_cannot_repeat_is_refused) {
    ty_tensor *x = F32(1, 2);
    world.captured = ty_parameter(x);
    world.other = ty_growable(TY_DIMS(4), 0, TY_F32, NULL);
    expect_error(call_once(pushes, x), TY_ERROR_STATE, "growable");
    expect_error(call_once(goes_backward, x), TY_ERROR_STATE, "backward", "ty_gradients");
    expect_error(call_once(by_a_captured, x), TY_ERROR_STATE, "from outside");
    expect_error(call_once(rebinds, x), TY_ERROR_STATE, "a branch or a loop cannot");
    expect_error(call_once(uses_a_leaked_tensor, x), TY_ERROR_STATE, "inside a branch or a loop");
    expect_error(call_once(uses_a_leaked_size, x), TY_ERROR_STATE, "inside a branch or a loop");
    expect_error(call_once(differentiates_a_write, x), TY_ERROR_GRADIENT, "captured tensor");
}

/* The inner loop leaves its result in the carried value's memory, where it is read after the next value is made. */
BODY(reads_after_an_inner_loop) {
    ty_scan_options twice = ty_scan_defaults();
    twice.length = 2;
    ty_tensor *inner;
    TRY(ty_scan(doubled, NULL, in, 1, NULL, 0, &inner, 0, &twice));
    out[0] = ty_add(inner, ty_float(1));
    return ty_check(out[1] = ty_cumsum(ty_add(ty_flip(out[0], TY_DIMS(0)), inner), 0));
}

BODY(nests_in_one_home) { return ty_scan(reads_after_an_inner_loop, NULL, in, 1, in, 1, out, 1, NULL); }

CONTROL_TEST(memory_that_an_inner_loop_took_over_is_not_taken_again) {
    ty_tensor *out[2];
    compile(nests_in_one_home, 1, 2);
    expect_agreement(nests_in_one_home, out, F64(1, 2));
}

/* A random program on three vectors, of ops, writes and nested controls. Each body follows from its seed alone. */
typedef struct program {
    uint64_t seed;
    int depth;
    ty_tensor *weight, *log;
} program;

static ty_status random_steps(program p, ty_tensor **v);

static ty_status random_body(ty_tensor *const *in, ty_tensor **out, const program *p, uint64_t salt) {
    for (int i = 0; i < 3; i++) out[i] = in[i];
    return random_steps((program){p->seed * 3 + salt, p->depth + 1, p->weight, p->log}, out);
}

BODY(random_true) { return random_body(in, out, user, 1); }
BODY(random_false) { return random_body(in, out, user, 2); }

BODY(random_row) {
    TRY(random_body(LIST(in[0], in[1], ty_add(in[2], in[3])), out, user, 3));
    out[3] = out[((const program *)user)->seed % 3];
    return TY_OK;
}

static ty_status random_scan(program p, ty_tensor **v, ty_tensor *rows) {
    ty_scan_options options = ty_scan_defaults();
    options.reverse = p.seed >> 8 & 1;
    ty_tensor *out[4];
    TRY(ty_scan(random_row, &p, v, 3, &rows, 1, out, 1, &options));
    memcpy((void *)v, (const void *)out, 3 * sizeof(ty_tensor *));
    if (p.seed >> 9 & 1) v[1] = ty_sub(ty_select(out[3], 0, 0), ty_mean(out[3], TY_DIMS(0), false));
    return TY_OK;
}

static ty_status random_steps(program p, ty_tensor **v) {
    uint64_t state = p.seed;
    for (int64_t steps = 1 + random_below(&state, 4); steps > 0; steps--) {
        ty_tensor *a = v[random_below(&state, 3)], *b = v[random_below(&state, 3)], **to = &v[random_below(&state, 3)];
        p.seed = next_random(&state);
        switch (random_below(&state, p.depth < 2 ? 12 : 7)) {
        case 0: *to = a; break;
        case 1: *to = ty_sin(ty_mul(a, b)); break;
        case 2: *to = ty_tanh(ty_matmul(a, p.weight)); break;
        case 3: *to = ty_flip(a, TY_DIMS(0)); break;
        case 4:
            *to = ty_add(
                a, ty_narrow_at(ty_flatten(p.weight, 0, 1), 0, ty_argmax(p.log, TY_ALL, false, TY_I64), ty_int(3)));
            break;
        case 5: TRY(ty_add_(ty_select(p.log, 0, (int64_t)(p.seed % 3)), ty_rand(TY_SCALAR, TY_F64))); break;
        case 6: *to = ty_cat(LIST(ty_narrow(a, 0, 1, 2), ty_narrow(b, 0, 0, 1)), 2, 0); break;
        case 7:
        case 8: TRY(ty_cond(ty_gt(total(ty_sin(a)), ty_float(0.1)), random_true, random_false, &p, v, 3, v, 3)); break;
        case 9: TRY(random_scan(p, v, p.weight)); break;
        default: TRY(random_scan(p, v, ty_stack(LIST(a, b), 2, 0)));
        }
    }
    return TY_OK;
}

BODY(random_program) {
    TRY(ty_manual_seed(1));
    ty_tensor *leaves[] = {ty_parameter(in[0]), ty_parameter(in[1])};
    out[0] = leaves[0];
    out[1] = ty_exp(leaves[0]);
    out[2] = ty_detach(ty_neg(leaves[0]));
    out[3] = ty_clone(in[0]);
    TRY(random_steps((program){(uint64_t)world.size, 0, leaves[1], out[3]}, out));
    ty_tensor *loss = ty_add(total(ty_mul(out[0], out[2])), total(ty_mul(leaves[0], leaves[1])));
    TRY(ty_gradients(loss, leaves, 2, out + 4));
    return world.size % 4 ? TY_OK : ty_gradients(total(ty_mul(out[4], out[5])), leaves, 2, out + 4);
}

CONTROL_TEST(random_programs_agree) {
    int64_t first_seed = environment_number("TEST_SEED", 0);
    int64_t runs = environment_number("TEST_RUNS", ty_backend_of(F32(0)) == TY_BACKEND_CPU ? 60 : 3);
    for (world.size = first_seed; world.size < first_seed + runs; world.size++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *out[6];
        compile(random_program, 2, 6);
        for (uint64_t call = 0; call < 2; call++)
            expect_agreement(random_program, out, noise(TY_DIMS(3), TY_F64, call),
                             noise(TY_DIMS(3, 3), TY_F64, 9 + call));
        ty_scope_close(scope);
    }
}
