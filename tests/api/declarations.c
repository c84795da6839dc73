/* What a reader of another format builds a function with: declared tensors, a module, fixed inputs and mapped files. */
#include "scratch.h"
#include "support.h"

#include <stdio.h>

typedef struct model {
    ty_module *weights;
    int traces, releases;
} model;

static ty_status scale(ty_tensor *const *in, ty_tensor **out, void *user) {
    model *m = user;
    m->traces += ty_is_tracing();
    out[0] = ty_mul(in[0], ty_module_tensor(m->weights, "gain"));
    return ty_check(out[0]);
}

static void release(void *user) { ((model *)user)->releases++; }

static ty_function *declared(model *m, int64_t bound) {
    m->weights = ty_module_new();
    expect_ok(ty_module_register_parameter(m->weights, "gain", F32(2, 3)));
    ty_function *f = ty_compile(scale, m, 1, 1, NULL);
    ty_tensor_info info = {.name = "x", .dtype = TY_F32, .shape = TY_DIMS(bound, 2), .dynamic = {"batch"}};
    expect_ok(ty_function_declare(f, TY_ROLE_INPUT, 0, &info));
    info.name = "y";
    expect_ok(ty_function_declare(f, TY_ROLE_OUTPUT, 0, &info));
    expect_ok(ty_function_set_module(f, m->weights));
    expect_ok(ty_function_set_release(f, release));
    ty_module_free(m->weights);
    return f;
}

static ty_tensor *call(ty_function *f, ty_tensor *x) {
    ty_tensor *y;
    ty_status status = ty_call(f, &x, 1, &y, 1);
    assert_int_equal(ty_check(y), status);
    return y;
}

TEST(a_declared_function_tells_its_signature_and_checks_its_inputs) {
    model m = {0};
    ty_function *f = declared(&m, 4);
    assert_string_equal(ty_function_info(f, TY_ROLE_INPUT, 0)->dynamic[0], "batch");
    assert_string_equal(ty_function_info(f, TY_ROLE_OUTPUT, 0)->name, "y");
    assert_string_equal(ty_function_info(f, TY_ROLE_CAPTURED, 0)->name, "gain");
    assert_null(ty_function_info(f, TY_ROLE_CAPTURED, 1));
    expect_values(ty_function_tensor(f, "gain"), 2, 3);
    expect_values(call(f, ty_ones(TY_DIMS(2, 2), TY_F32)), 2, 3, 2, 3);
    expect_values(call(f, ty_ones(TY_DIMS(1, 2), TY_F32)), 2, 3);
    assert_int_equal(m.traces, 1);
    expect_error(call(f, ty_ones(TY_DIMS(2, 1), TY_F32)), TY_ERROR_SHAPE, "\"x\" must be f32 (batch, 2)", "(2, 1)");
    expect_error(call(f, ty_ones(TY_DIMS(2, 2), TY_I32)), TY_ERROR_DTYPE, "\"x\"", "i32");
    expect_error(ty_function_declare(f, TY_ROLE_INPUT, 1, ty_function_info(f, TY_ROLE_INPUT, 0)), TY_ERROR_INDEX, "1");
    expect_error(ty_function_declare(f, TY_ROLE_INPUT, 0, NULL), TY_ERROR_ARGUMENT, "NULL");
    ty_function_free(f);
    assert_int_equal(m.releases, 1);
}

static ty_status differentiate(ty_tensor *const *in, ty_tensor **out, void *f) {
    ty_tensor *gain = ty_function_tensor(f, "gain");
    return ty_gradients(ty_sum(call(f, in[0]), TY_ALL, false), &gain, 1, out);
}

TEST(gradients_pass_through_a_function_with_a_module) {
    model m = {0};
    ty_function *f = declared(&m, 4), *outer = ty_compile(differentiate, f, 1, 1, NULL);
    ty_tensor *x = counting(TY_DIMS(2, 2), TY_F32), *gradient;
    assert_false(ty_requires_grad(call(f, x)));
    expect_ok(ty_requires_grad_(ty_function_tensor(f, "gain"), true));
    expect_ok(differentiate(&x, &gradient, f));
    expect_values(gradient, 2, 4);
    expect_values(call(outer, x), 2, 4);
    ty_function_free(outer);
    ty_function_free(f);
}

static int64_t saved_bound(ty_function *f) {
    expect_ok(ty_function_save(f, scratch("declared.safetensors"), NULL));
    ty_function *loaded = ty_function_load(scratch("declared.safetensors"), NULL);
    assert_string_equal(ty_function_info(loaded, TY_ROLE_OUTPUT, 0)->name, "y");
    expect_values(ty_function_tensor(loaded, "gain"), 2, 3);
    expect_values(call(loaded, ty_ones(TY_DIMS(1, 2), TY_F32)), 2, 3);
    int64_t bound = ty_function_info(loaded, TY_ROLE_INPUT, 0)->shape.at[0];
    ty_function_free(loaded);
    return bound;
}

TEST(it_is_saved_at_its_bounds_or_at_the_extents_of_the_latest_call) {
    model m = {0};
    ty_function *f = declared(&m, 4);
    assert_int_equal(saved_bound(f), 4);
    ty_function_free(f);
    f = declared(&m, TY_UNBOUNDED);
    expect_error(ty_function_save(f, scratch("declared.safetensors"), NULL), TY_ERROR_STATE, "\"batch\" has no bound");
    expect_ok(call(f, ty_ones(TY_DIMS(7, 2), TY_F32)));
    assert_int_equal(saved_bound(f), 7);
    ty_function_free(f);
}

static ty_status sum_along(ty_tensor *const *in, ty_tensor **out, void *traces) {
    int64_t axis = 0;
    ++*(int *)traces;
    assert_false(ty_can_read_fixed(ty_neg(in[0])));
    ty_status status = ty_read_fixed(in[0], &axis, sizeof axis, TY_I64);
    out[0] = ty_sum(ty_reshape(ty_arange(0, 4, 1, TY_F32), TY_DIMS(2, 2)), TY_DIMS(axis), false);
    return status;
}

TEST(reading_an_input_ties_the_trace_to_its_values) {
    int traces = 0;
    ty_function *f = ty_compile(sum_along, &traces, 1, 1, NULL);
    for (int i = 0; i < 2; i++) {
        expect_values(call(f, I64(0)), 2, 4);
        expect_values(call(f, ty_select(ty_unsqueeze(ty_add(I64(0), I64(1)), 0), 0, 0)), 1, 5);
    }
    assert_int_equal(traces, 2);
    expect_ok(ty_function_save(f, scratch("fixed.safetensors"), NULL));
    ty_function *loaded = ty_function_load(scratch("fixed.safetensors"), NULL);
    expect_values(call(loaded, I64(1)), 1, 5);
    expect_error(call(loaded, I64(0)), TY_ERROR_INDEX, "fixed values of input 0");
    expect_error(call(f, ty_zeros(TY_DIMS(257), TY_I64)), TY_ERROR_STATE, "at most 256");
    ty_function_free(loaded);
    ty_function_free(f);
}

static ty_status fail_with_context(ty_tensor *const *in, ty_tensor **out, void *user) {
    char message[200];
    (void)user;
    out[0] = ty_add(in[0], ty_ones(TY_DIMS(3), TY_F32));
    snprintf(message, sizeof message, "in the stem: %s", ty_last_error());
    return ty_set_error(ty_last_status(), message);
}

TEST(a_body_may_add_to_the_message_of_its_first_failure) {
    ty_function *f = ty_compile(fail_with_context, NULL, 1, 1, NULL);
    expect_error(call(f, F32(1, 2)), TY_ERROR_SHAPE, "in the stem: add: shapes");
    ty_function_free(f);
}

TEST(tensors_come_from_a_mapping_at_any_offset_and_outlive_it) {
    const int16_t numbers[] = {1, 2, 0x300, 0x400};
    ty_mapping *mapping = ty_mapping_open(scratch_file("numbers", numbers, sizeof numbers));
    size_t bytes;
    assert_memory_equal(ty_mapping_data(mapping, &bytes), numbers, sizeof numbers);
    assert_int_equal(bytes, sizeof numbers);
    ty_tensor *aligned = ty_mapping_tensor(mapping, 0, TY_DIMS(2), TY_I16, false);
    ty_tensor *odd = ty_mapping_tensor(mapping, 5, TY_DIMS(1), TY_I16, false);
    expect_error(ty_mapping_tensor(mapping, 6, TY_DIMS(2), TY_I16, false), TY_ERROR_FORMAT, "beyond the end");
    ty_mapping_free(mapping);
    expect_ok(ty_neg_(aligned));
    expect_values(aligned, -1, -2);
    expect_values(odd, 3);
    assert_null(ty_mapping_open(scratch("absent")));
    assert_int_equal(ty_last_status(), TY_ERROR_IO);
}
