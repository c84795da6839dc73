/* Scopes, retaining, and memory that is shared with the caller. */
#include "support.h"

#include <pthread.h>
#include <string.h>

static int64_t bytes_live(void) { return ty_stat(TY_STAT_BYTES_LIVE); }

TEST(closing_a_scope_closes_those_inside_it) {
    int64_t before = bytes_live();
    ty_scope outer = ty_scope_open(), inner = outer;
    for (int depth = 0; depth < 100; depth++) {
        inner = ty_scope_open();
        ty_set_grad_enabled(false);
        expect_ok(F32(1, 2));
    }
    ty_scope_close(outer);
    assert_int_equal(bytes_live(), before);
    assert_true(ty_is_grad_enabled());
    ty_tensor *survivor = F32(3);
    ty_scope_close(inner);
    ty_scope_close(outer);
    expect_values(survivor, 3);
}

TEST(a_yielded_tensor_belongs_to_the_scope_outside) {
    ty_tensor *older = F32(1);
    ty_scope scope = ty_scope_open();
    expect_values(ty_scope_yield(scope, ty_add(older, F32(2))), 3);
    scope = ty_scope_open();
    assert_ptr_equal(ty_scope_yield(scope, older), older);
    scope = ty_scope_open();
    expect_error(ty_scope_yield(scope, ty_add(F32(1, 2), F32(1, 2, 3))), TY_ERROR_SHAPE, "add");
    scope = ty_scope_open();
    expect_error(ty_scope_yield(scope, NULL), TY_ERROR_ARGUMENT, "NULL");
}

TEST(release_only_undoes_retain) {
    ty_tensor *t = F32(1, 2);
    ty_release(t);
    ty_release(ty_retain(t));
    ty_release(ty_retain(NULL));
    expect_values(t, 1, 2);
}

static void *add_without_a_scope(void *t) {
    bool refused = ty_check(ty_add(t, t)) == TY_ERROR_STATE && strstr(ty_last_error(), "ty_scope_open");
    return refused ? t : NULL;
}

TEST(release_takes_nothing_from_a_module_or_an_optimiser) {
    ty_module *layer = ty_linear_new(1, 1, false);
    ty_optimizer *sgd = ty_sgd_new(layer, NULL);
    for (int i = 0; i < 4; i++) {
        ty_scope scope = ty_scope_open();
        ty_release(ty_module_tensor(layer, "weight"));
        ty_release(ty_module_tensor(ty_optimizer_state(sgd), "param_groups.0.lr"));
        ty_scope_close(scope);
    }
    expect_ok(ty_backward(ty_forward(layer, F32(3))));
    expect_values(ty_grad(ty_module_tensor(layer, "weight")), 3);
    expect_ok(ty_optimizer_step(sgd));
    ty_optimizer_free(sgd);
    ty_module_free(layer);
}

TEST(an_op_outside_every_scope_says_so) {
    pthread_t thread;
    void *result = NULL;
    assert_int_equal(pthread_create(&thread, NULL, add_without_a_scope, F32(1)), 0);
    pthread_join(thread, &result);
    assert_non_null(result);
}

TEST(the_last_error_lasts_until_the_next_failure) {
    ty_tensor *bad = ty_reshape(F32(1, 2), TY_DIMS(3));
    expect_values(ty_exp(F32(0)), 1);
    assert_non_null(strstr(ty_last_error(), "reshape"));
    expect_error(ty_sum(ty_mul(F32(1), bad), TY_DIMS(7), false), TY_ERROR_SHAPE, "reshape: ");
    assert_int_equal(ty_shape(bad).rank, -2);
}

static void count_release(void *count) { ++*(int *)count; }

static ty_tensor *wrap(float *data, int64_t count, int *releases) {
    return ty_wrap_data(data, (size_t)count * sizeof *data, TY_DIMS(count), TY_F32, count_release, releases, NULL);
}

TEST(writes_reach_wrapped_memory_and_spare_earlier_readers) {
    require_host_memory();
    float data[40] = {1, 2};
    int releases = 0;
    ty_scope scope = ty_scope_open();
    ty_tensor *t = wrap(data, 40, &releases), *doubled = ty_mul(t, ty_float(2)), *copy = ty_clone(t);
    expect_ok(ty_add_(t, ty_float(10)));
    expect_ok(ty_zero_(ty_select(t, 0, 1)));
    assert_true(data[0] == 11 && data[1] == 0 && data[39] == 10);
    data[0] = 7;
    expect_values(ty_narrow(t, 0, 0, 2), 7, 0);
    expect_values(ty_narrow(doubled, 0, 0, 2), 2, 4);
    expect_values(ty_narrow(copy, 0, 0, 2), 1, 2);
    assert_int_equal(releases, 0);
    ty_scope_close(scope);
    assert_int_equal(releases, 1);
}

TEST(copies_of_wrapped_memory_are_made_at_once) {
    require_host_memory();
    static float data[40];
    static int releases;
    ty_tensor *t = wrap(data, 40, &releases), *target = ty_ones(TY_DIMS(40), TY_F32);
    ty_tensor *copies[] = {ty_clone(t), ty_parameter(t), target, ty_clone(ty_view(t, TY_DIMS(4, 10)))};
    expect_ok(ty_copy_(target, t));
    data[0] = 5;
    for (int i = 0; i < 4; i++) expect_values(ty_sum(copies[i], TY_ALL, false), 0);
}

TEST(read_only_memory_is_never_written) {
    require_host_memory();
    static float data[] = {1, 2, 3, 4, 5, 6};
    ty_wrap_options options = ty_wrap_defaults();
    options.read_only = true;
    options.strides = TY_DIMS(1, -2);
    options.offset = 4;
    ty_tensor *t = ty_wrap_data(data, sizeof data, TY_DIMS(2, 3), TY_F32, NULL, NULL, &options);
    expect_ok(ty_neg_(t));
    expect_values(t, -5, -3, -1, -6, -4, -2);
    assert_true(data[0] == 1);
    options.offset = 3;
    expect_error(ty_wrap_data(data, sizeof data, TY_DIMS(2, 3), TY_F32, NULL, NULL, &options), TY_ERROR_INDEX, "-1");
}

TEST(exported_memory_follows_an_optimisers_steps) {
    require_host_memory();
    ty_tensor *w = ty_parameter(ty_ones(TY_DIMS(30), TY_F32));
    float *data = NULL;
    expect_ok(ty_data(w, (void **)&data));
    ty_sgd_options options = ty_sgd_defaults();
    options.lr = 0.25;
    ty_optimizer *sgd = ty_sgd_new(NULL, &options);
    expect_ok(ty_sgd_add_group(sgd, &w, 1, NULL));
    for (int step = 1; step <= 2; step++) {
        expect_ok(ty_backward(ty_sum(ty_square(w), TY_ALL, false)));
        expect_ok(ty_optimizer_step(sgd));
        assert_true(data[29] == 0.5F / (float)step);
    }
    ty_optimizer_free(sgd);
}
