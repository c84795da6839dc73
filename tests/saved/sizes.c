/* Conditions, and sizes that depend on data, in saved and exported functions. */
#include "scratch.h"
#include "trials.h"

/* Traces the body on the first input, and has a loaded and an exported copy go through them all. */
static void carry_off(ty_body body, ty_tensor **inputs, size_t count, trial *trials) {
    ty_function *f = ty_compile(body, NULL, 1, 1, NULL);
    expect_ok(ty_function_dynamic(f, 0, 0, "rows", 8));
    expect_ok(ty_function_trace(f, inputs, 1));
    expect_ok(ty_function_save(f, scratch("sized"), NULL));
    ty_function *loaded = expect_load(scratch("sized"), NULL);
    for (size_t i = 0; i < count; i++) trials[i] = trial_call(loaded, &inputs[i]);
    if (ty_backend_of(inputs[0]) == TY_BACKEND_LLVM) {
        expect_ok(ty_function_export(f, scratch("f"), NULL));
        expect_export_repeats(loaded, native_tools(), trials, count, 0);
    }
    ty_function_free(loaded);
    ty_function_free(f);
}

static ty_status maxima_of_pairs(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    int64_t rows = ty_sym_size(in[0], 0);
    ty_tensor *pairs = ty_view(in[0], TY_DIMS(ty_sym_floor_divide(rows, 2), 2));
    out[0] = ty_amax(ty_sym_lt(rows, 7) ? pairs : ty_neg(pairs), TY_DIMS(0), false);
    return TY_OK;
}

TEST(a_condition_becomes_a_guard) {
    ty_tensor *inputs[] = {F32(1, 5, 4, 2), F32(3, 4), F32(1, 2, 3), ty_ones(TY_DIMS(8), TY_F32),
                           ty_ones(TY_DIMS(0), TY_F32)};
    trial trials[LENGTH_OF(inputs)];
    carry_off(maxima_of_pairs, inputs, LENGTH_OF(inputs), trials);
    expect_values(trials[0].out[0], 4, 5);
    expect_values(trials[1].out[0], 3, 4);
    expect_error(trials[2].out[0], TY_ERROR_INDEX, "view", "rows <= 2*div(rows, 2)");
    expect_error(trials[3].out[0], TY_ERROR_INDEX, "sym_lt", "rows + 1 <= 7");
    expect_error(trials[4].out[0], TY_ERROR_INDEX, "amax");
}

static ty_status distinct_positives(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    ty_tensor *found[3];
    ty_status status = ty_unique(ty_masked_select(in[0], ty_gt(in[0], ty_float(0))), found);
    out[0] = ty_cumsum(ty_mul(found[0], found[2]), 0);
    return status;
}

TEST(a_size_that_depends_on_data_is_carried) {
    ty_tensor *inputs[] = {F32(3, -1, 1, 3), F32(-2), F32(1, 2, 3, 4, 5, 6, 7, 8), ty_ones(TY_DIMS(0), TY_F32)};
    trial trials[LENGTH_OF(inputs)];
    carry_off(distinct_positives, inputs, LENGTH_OF(inputs), trials);
    expect_values(trials[0].out[0], 1, 7);
    expect_shape(trials[1].out[0], TY_DIMS(0));
    expect_values(trials[2].out[0], 1, 3, 6, 10, 15, 21, 28, 36);
    expect_shape(trials[3].out[0], TY_DIMS(0));
}

/* h = relu(x + h), so the last state is the sum of a positive sequence. */
static ty_status running_sum(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    ty_rnn_options options = ty_rnn_defaults();
    options.nonlinearity = TY_NONLINEARITY_RELU;
    ty_tensor *one = ty_ones(TY_DIMS(1, 1), TY_F32), *found[2];
    ty_status status = ty_rnn(ty_unsqueeze(in[0], 1), NULL, (ty_tensor *[]){one, one}, 2, false, &options, found);
    out[0] = found[1];
    return status;
}

TEST(a_recurrent_layer_takes_any_length) {
    ty_tensor *inputs[] = {F32(1, 2, 3, 4, 5, 6), F32(7), F32(1, 2, 4), ty_ones(TY_DIMS(7), TY_F32)};
    trial trials[LENGTH_OF(inputs)];
    carry_off(running_sum, inputs, LENGTH_OF(inputs), trials);
    expect_values(trials[0].out[0], 21);
    expect_values(trials[1].out[0], 7);
    expect_values(trials[2].out[0], 7);
    expect_values(trials[3].out[0], 7);
}
