/* Trees of modules, and the layers. */
#include "support.h"

#include <stdio.h>
#include <string.h>

enum { EVERYTHING = TY_ENTRY_PARAMETER | TY_ENTRY_BUFFER | TY_ENTRY_MODULE, NAMES_BYTES = 512 };

static ty_status append_name(const ty_module_entry *entry, void *names) {
    size_t used = strlen(names);
    snprintf((char *)names + used, NAMES_BYTES - used, "%s%s%s", used ? " " : "", entry->name,
             entry->repeated ? "*" : "");
    return TY_OK;
}

static void expect_names(ty_module *m, unsigned kinds, const char *expected) {
    char names[NAMES_BYTES] = "";
    expect_ok(ty_module_visit(m, kinds, append_name, names));
    assert_string_equal(names, expected);
}

static ty_module *adopt(ty_module *m, const char *name, ty_module *child) {
    assert_non_null(ty_module_adopt(m, name, child));
    return child;
}

static void expect_refusal(ty_module *m, ty_status status, const char *words) {
    assert_null(m);
    expect_error(ty_last_status(), status, words);
}

TEST(names_and_their_order_are_those_of_a_state_dict) {
    ty_module *m = ty_module_new(), *body = adopt(m, "body", ty_sequential_new());
    adopt(body, NULL, ty_conv1d_new(2, 4, TY_DIMS(3), false, NULL));
    adopt(body, NULL, ty_activation_new(ty_relu));
    adopt(body, NULL, ty_batch_norm_new(4, NULL));
    expect_ok(ty_module_register_buffer(m, "seen", ty_int(0)));
    expect_ok(ty_module_register_parameter(m, "gain", ty_parameter(F32(1))));
    expect_names(m, TY_ENTRY_PARAMETER | TY_ENTRY_BUFFER,
                 "gain seen body.0.weight body.2.weight body.2.bias body.2.running_mean body.2.running_var "
                 "body.2.num_batches_tracked");
    expect_names(m, TY_ENTRY_MODULE, "body body.0 body.1 body.2");
    expect_shape(ty_module_tensor(m, "body.0.weight"), TY_DIMS(4, 2, 3));
    assert_ptr_equal(ty_module_child(m, "body"), body);
    assert_true(ty_module_has(m, "body.1") && !ty_module_has(m, "body.0.bias") && !ty_module_has(m, "gain.x"));
    expect_ok(ty_module_remove(m, "body"));
    expect_names(m, EVERYTHING, "gain seen");
    ty_module_free(m);
}

TEST(a_tied_weight_counts_once_and_stays_tied_through_a_cast) {
    ty_module *m = ty_sequential_new();
    adopt(m, "embed", ty_embedding_new(5, 3, NULL));
    ty_module *head = adopt(m, "head", ty_linear_new(3, 5, false));
    expect_ok(ty_module_register_parameter(head, "weight", ty_module_tensor(m, "embed.weight")));
    expect_ok(ty_module_cast(m, TY_F64));
    expect_names(m, TY_ENTRY_PARAMETER, "embed.weight head.weight*");
    ty_tensor *weight = NULL;
    size_t count = 0;
    expect_ok(ty_module_parameters(m, &weight, 1, &count));
    assert_int_equal(count, 1);
    expect_dtype(weight, TY_F64);
    expect_ok(ty_backward(ty_cross_entropy(ty_forward(m, I64(1, 2)), I64(2, 3), NULL)));
    assert_true(ty_has_grad(weight));
    expect_ok(ty_module_zero_grad(m));
    assert_false(ty_has_grad(weight));
    ty_module_free(m);
}

TEST(a_module_moves_to_another_backend) {
    ty_module *m = ty_batch_norm_new(2, NULL);
    expect_ok(ty_module_to_backend(m, TY_BACKEND_CPU));
    assert_int_equal(ty_backend_of(ty_module_tensor(m, "weight")), TY_BACKEND_CPU);
    assert_true(ty_requires_grad(ty_module_tensor(m, "weight")));
    expect_ok(ty_forward(m, ty_to_backend(noise(TY_DIMS(3, 2), TY_F32, 1), TY_BACKEND_CPU)));
    ty_module_free(m);
}

static ty_tensor *residual(ty_module *self, ty_tensor *x, void *user) {
    (void)user;
    return ty_add(x, ty_forward(ty_module_child(self, "inner"), x));
}

static void count_release(void *count) { ++*(int *)count; }

TEST(a_module_of_ones_own_goes_in_a_sequential_one) {
    int releases = 0;
    ty_module *m = ty_sequential_new(), *block = adopt(m, NULL, ty_module_new());
    expect_error(ty_forward(m, F32(1)), TY_ERROR_ARGUMENT, "no forward function");
    adopt(block, "inner", ty_leaky_relu_new(0.5));
    expect_ok(ty_module_set_forward(block, residual, count_release, &releases));
    expect_ok(ty_module_add_module(m, NULL, block));
    expect_values(ty_forward(m, F32(-4, 1)), -9, 4);
    expect_error(ty_forward(m, ty_add(F32(1, 2), F32(1, 2, 3))), TY_ERROR_SHAPE, "add");
    ty_module_free(m);
    assert_int_equal(releases, 1);
}

static ty_status apply_module(ty_tensor *const *in, ty_tensor **out, void *m) {
    out[0] = ty_forward(m, in[0]);
    return TY_OK;
}

TEST(a_compiled_function_follows_the_mode) {
    ty_module *m = ty_sequential_new();
    adopt(m, NULL, ty_dropout_new(1));
    ty_function *f = ty_compile(apply_module, m, 1, 1, NULL);
    for (int turn = 0; turn < 4; turn++) {
        ty_tensor *x = F32(3), *y;
        expect_ok(ty_module_train(m, turn % 2));
        expect_ok(ty_call(f, &x, 1, &y, 1));
        expect_values(y, turn % 2 ? 0 : 3);
    }
    ty_function_free(f);
    ty_module_free(m);
}

TEST(batch_norm_tracks_statistics_in_training_and_uses_them_after) {
    for (int compiled = 0; compiled < 2; compiled++) {
        ty_module *m = ty_batch_norm_new(2, NULL);
        ty_function *f = ty_compile(apply_module, m, 1, 1, NULL);
        ty_tensor *x = TENSOR(TY_F32, TY_DIMS(3, 2), 1, 2, 3, 6, 8, 1), *y;
        expect_ok(compiled ? ty_call(f, &x, 1, &y, 1) : apply_module(&x, &y, m));
        expect_near(y, 1e-6, -1.01904874, -0.462909554, -0.339682914, 1.38872866, 1.35873166, -0.925819108);
        expect_ok(ty_module_train(m, false));
        expect_near(ty_forward(m, x), 1e-6, 0.404518998, 1.34396381, 1.75291566, 4.50623158, 5.12390731, 0.553396861);
        expect_near(ty_module_tensor(m, "running_mean"), 1e-6, 0.4, 0.3);
        expect_near(ty_module_tensor(m, "running_var"), 1e-6, 2.2, 1.6);
        expect_values(ty_module_tensor(m, "num_batches_tracked"), 1);
        ty_function_free(f);
        ty_module_free(m);
    }
}

TEST(batch_norm_without_a_momentum_averages_all_batches) {
    ty_norm_options o = ty_norm_defaults();
    o.momentum = NAN;
    ty_module *m = ty_batch_norm_new(1, &o);
    for (int i = 0; i < 3; i++) expect_ok(ty_forward(m, TENSOR(TY_F32, TY_DIMS(2, 1), 3 * i, 3 * i + 2)));
    expect_near(ty_module_tensor(m, "running_mean"), 1e-6, 4);
    ty_module_free(m);
}

TEST(layers_start_as_in_pytorch) {
    ty_module *m = ty_module_new();
    ty_embedding_options padded = ty_embedding_defaults();
    padded.padding_idx = -1;
    adopt(m, "linear", ty_linear_new(100, 50, true));
    adopt(m, "table", ty_embedding_new(3, 2, &padded));
    adopt(m, "layer", ty_layer_norm_new(TY_DIMS(2), NULL));
    adopt(m, "rms", ty_rms_norm_new(TY_DIMS(2), NULL));
    adopt(m, "group", ty_group_norm_new(2, 4, NULL));
    expect_names(m, TY_ENTRY_PARAMETER,
                 "linear.weight linear.bias table.weight layer.weight layer.bias rms.weight group.weight group.bias");
    expect_near(ty_amax(ty_abs(ty_module_tensor(m, "linear.weight")), TY_ALL, false), 1e-3, 0.1);
    expect_values(ty_forward(ty_module_child(m, "table"), I64(2)), 0, 0);
    expect_near(ty_forward(ty_module_child(m, "layer"), F32(1, 5)), 1e-5, -1, 1);
    expect_near(ty_forward(ty_module_child(m, "rms"), F32(1, 7)), 1e-5, 0.2, 1.4);
    expect_near(ty_forward(ty_module_child(m, "group"), TENSOR(TY_F32, TY_DIMS(1, 4), 0, 4, 9, 1)), 1e-5, -1, 1, 1, -1);
    ty_module_free(m);
}

TEST(layers_without_tensors_apply_their_functions) {
    ty_module *m = ty_sequential_new();
    adopt(m, NULL, ty_max_pool2d_new(TY_DIMS(1, 2), NULL));
    adopt(m, NULL, ty_avg_pool2d_new(TY_DIMS(2, 1), NULL));
    adopt(m, NULL, ty_flatten_new(1, -1));
    adopt(m, NULL, ty_log_softmax_new(1));
    adopt(m, NULL, ty_softmax_new(-1));
    expect_near(ty_forward(m, counting(TY_DIMS(1, 1, 2, 4), TY_F32)), 1e-6, 1 / (1 + exp(2)), 1 / (1 + exp(-2)));
    ty_module_free(m);
}

TEST(bad_entries_are_refused_and_change_nothing) {
    ty_module *m = ty_module_new(), *child = adopt(m, "child", ty_module_new());
    expect_error(ty_module_add_module(child, "loop", m), TY_ERROR_ARGUMENT, "contain itself");
    expect_error(ty_module_register_buffer(m, "a.b", F32(1)), TY_ERROR_ARGUMENT, "a.b", "dot");
    expect_error(ty_module_register_buffer(m, "child", F32(1)), TY_ERROR_ARGUMENT, "child", "module already");
    expect_error(ty_module_register_parameter(m, "w", ty_neg(ty_parameter(F32(1)))), TY_ERROR_GRADIENT, "ty_parameter");
    expect_error(ty_module_tensor(m, "child.weight"), TY_ERROR_ARGUMENT, "child.weight");
    expect_error(ty_module_cast(m, TY_I32), TY_ERROR_DTYPE, "i32");
    expect_error(ty_forward(NULL, F32(1)), TY_ERROR_ARGUMENT, "forward", "NULL");
    expect_refusal(ty_module_adopt(m, "fc", ty_linear_new(-3, 2, true)), TY_ERROR_SHAPE, "linear_new");
    expect_names(m, EVERYTHING, "child");
    ty_module_free(m);
}

TEST(bad_layers_are_refused) {
    ty_conv_options grouped = ty_conv_defaults();
    grouped.groups = 2;
    expect_refusal(ty_conv2d_new(3, 4, TY_DIMS(3), true, &grouped), TY_ERROR_ARGUMENT, "3 channels");
    expect_refusal(ty_max_pool1d_new(TY_DIMS(0), NULL), TY_ERROR_ARGUMENT, "kernel_size is 0");
    expect_refusal(ty_dropout_new(NAN), TY_ERROR_ARGUMENT, "p is nan");
    expect_refusal(ty_group_norm_new(0, 4, NULL), TY_ERROR_ARGUMENT, "groups is 0");
    expect_refusal(ty_layer_norm_new(TY_DIMS(4), &(ty_norm_options){0}), TY_ERROR_ARGUMENT, "version");
    expect_refusal(ty_activation_new(NULL), TY_ERROR_ARGUMENT, "NULL");
}
