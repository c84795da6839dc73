/* Saving a function and loading it again, on one backend. */
#include "scratch.h"
#include "specimens.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* It runs the very kernels of the original, so nothing that shapes them was lost; but a growable's size is now fixed.
 */
static void a_loaded_function_carries_on(const char *name) {
    specimen *s = specimen_new(name);
    ty_function *loaded = expect_load(specimen_save(s), NULL);
    trial trials[SPECIMEN_CALLS];
    specimen_try(s, trials);
    int64_t compiled = ty_stat(TY_STAT_KERNELS_COMPILED);
    expect_ok(ty_function_trace(loaded, trials[0].in, s->species->inputs));
    if (strcmp(name, "diary") != 0) assert_int_equal(ty_stat(TY_STAT_KERNELS_COMPILED), compiled);
    specimen_free(s);
    expect_repeats(loaded, trials, 2, 0);
    expect_ok(ty_function_save(loaded, scratch("again.safetensors"), NULL));
    ty_function_free(loaded);
    loaded = expect_load(scratch("again.safetensors"), NULL);
    expect_repeats(loaded, trials + 2, SPECIMEN_CALLS - 2, 0);
    ty_function_free(loaded);
}

TEST_EACH_SPECIES(a_loaded_function_carries_on)

TEST(a_file_of_version_1_keeps_its_meaning) {
    ty_function *loaded = expect_load(source_path("data/function-v1.safetensors"), NULL);
    specimen *s = specimen_new("sampler");
    trial trials[SPECIMEN_CALLS];
    specimen_try(s, trials);
    expect_repeats(loaded, trials, SPECIMEN_CALLS, ROUNDING);
    specimen_free(s);
    ty_function_free(loaded);
}

/* It is cummax and cummin along the rows of x, which has up to 8 rows of 5. */
TEST(a_file_of_version_2_keeps_its_meaning) {
    ty_function *loaded = expect_load(source_path("data/function-v2.safetensors"), NULL);
    ty_tensor *x = TENSOR(TY_F32, TY_DIMS(2, 5), 1, 3, 3, 0, 4, 2, 2, NAN, 5, NAN), *out[4];
    expect_ok(ty_call(loaded, &x, 1, out, 4));
    expect_values(out[0], 1, 3, 3, 3, 4, 2, 2, NAN, NAN, NAN);
    expect_values(out[1], 0, 1, 2, 2, 4, 0, 1, 2, 2, 4);
    expect_values(out[2], 1, 1, 1, 0, 0, 2, 2, NAN, NAN, NAN);
    expect_values(out[3], 0, 0, 0, 3, 3, 0, 1, 2, 2, 4);
    ty_function_free(loaded);
}

/* It was saved of the specimen `generation`, after its first call. */
TEST(a_file_of_version_2_keeps_its_loops) {
    ty_function *loaded = expect_load(source_path("data/loops-v2.safetensors"), NULL);
    specimen *s = specimen_new("generation");
    trial trials[SPECIMEN_CALLS];
    specimen_try(s, trials);
    expect_values(trials[0].out[2], 4, 3, 2, 1, 0);
    expect_values(trials[1].out[2], 8, 7, 6, 5);
    assert_int_equal(trials[2].status, TY_ERROR_INDEX);
    expect_repeats(loaded, trials, SPECIMEN_CALLS, ROUNDING);
    specimen_free(s);
    ty_function_free(loaded);
}

/* It was saved of the specimen `thrifty`, after its first call. */
TEST(a_file_of_version_2_keeps_its_checkpoints_and_its_budget) {
    specimen *s = specimen_new("thrifty");
    ty_function *loaded = expect_load(source_path("data/recomputed-v2.safetensors"), NULL);
    trial trials[SPECIMEN_CALLS];
    specimen_try(s, trials);
    expect_repeats(loaded, trials, SPECIMEN_CALLS, ROUNDING);
    assert_in_range(planned_bytes(loaded), 1, THRIFTY_BUDGET);
    expect_ok(ty_function_set_memory_budget(loaded, 0));
    assert_true(planned_bytes(loaded) > THRIFTY_BUDGET);
    specimen_free(s);
    ty_function_free(loaded);
}

static ty_function *loaded_specimen(const char *name) {
    specimen *s = specimen_new(name);
    ty_function *loaded = expect_load(specimen_save(s), NULL);
    specimen_free(s);
    return loaded;
}

TEST(a_loaded_function_tells_its_signature) {
    ty_function *f = loaded_specimen("diary");
    assert_int_equal(ty_function_count(f, TY_ROLE_INPUT), 1);
    assert_int_equal(ty_function_count(f, TY_ROLE_OUTPUT), 3);
    const ty_tensor_info *info = ty_function_info(f, TY_ROLE_INPUT, 0);
    assert_string_equal(info->name, "input.0");
    assert_string_equal(info->dynamic[0], "rows");
    assert_true(info->dtype == TY_F32 && info->shape.rank == 2 && info->shape.at[0] == 5 && info->shape.at[1] == 2);
    assert_true(!info->dynamic[1] && !info->number && !info->written);
    assert_string_equal(ty_function_info(f, TY_ROLE_OUTPUT, 1)->dynamic[0], "?");
    assert_non_null(strstr(ty_function_info(f, TY_ROLE_OUTPUT, 2)->dynamic[0], "rows"));
    assert_int_equal(ty_function_info(f, TY_ROLE_OUTPUT, 2)->shape.at[0], 6);
    info = ty_function_info(f, TY_ROLE_CAPTURED, 1);
    assert_string_equal(info->name, "entries_length");
    assert_true(info->number && info->written);
    assert_null(ty_function_info(f, TY_ROLE_OUTPUT, 3));
    expect_error(ty_last_status(), TY_ERROR_INDEX, "index 3");
    ty_function_free(f);
}

TEST(a_call_must_fit_the_signature) {
    ty_function *f = loaded_specimen("classifier");
    ty_tensor *narrow = ty_zeros(TY_DIMS(2, 19), TY_F32), *doubles = ty_zeros(TY_DIMS(2, 20), TY_F64);
    expect_error(trial_call(f, &narrow).status, TY_ERROR_SHAPE, "'input.0'", "19", "f32 (batch <= 600, 20)");
    expect_error(trial_call(f, &doubles).status, TY_ERROR_DTYPE, "is f64");
    ty_function_free(f);
}

TEST(errors_keep_their_words) {
    ty_function *f = loaded_specimen("sampler");
    ty_tensor *in[] = {TENSOR(TY_F32, TY_DIMS(1, 3), 0, 1.5, 0), VECTOR(TY_I32, 0, 1, 2), ty_int(0)};
    expect_error(trial_call(f, in).status, TY_ERROR_ARGUMENT, "binary_cross_entropy: ");
    in[0] = ty_zeros(TY_DIMS(1, 3), TY_F32);
    in[2] = ty_int(4);
    expect_error(trial_call(f, in).status, TY_ERROR_INDEX, "narrow_at");
    ty_function_free(f);
}

TEST(a_saved_growable_keeps_its_capacity) {
    ty_function *f = loaded_specimen("diary");
    ty_tensor *rows = ty_ones(TY_DIMS(5, 2), TY_F32);
    for (int i = 0; i < 3; i++) expect_ok(trial_call(f, &rows).status);
    expect_error(trial_call(f, &rows).status, TY_ERROR_INDEX, "saved growable", "22", "20");
    expect_values(ty_function_tensor(f, "entries_length"), 17);
    ty_function_free(f);
}

TEST(the_state_of_a_loaded_step_is_at_hand_by_name) {
    ty_function *f = loaded_specimen("training");
    ty_tensor *in[] = {noise(TY_DIMS(4, 1, 6, 6), TY_F32, 1), I64(0, 1, 2, 0)};
    ty_tensor *weight = ty_function_tensor(f, "5.weight"), *before = ty_clone(weight);
    expect_ok(ty_copy_(ty_function_tensor(f, "optimizer.param_groups.0.lr"), ty_float(0)));
    expect_ok(trial_call(f, in).status);
    expect_same(weight, before);
    expect_ok(ty_copy_(ty_function_tensor(f, "optimizer.param_groups.0.lr"), ty_float(0.5)));
    expect_ok(trial_call(f, in).status);
    assert_true(item_of(ty_amax(ty_abs(ty_sub(weight, before)), TY_ALL, false)) > 0.1);
    expect_values(ty_function_tensor(f, "optimizer.state.0.step"), 3);
    expect_values(ty_function_tensor(f, "generator.seed"), 5);
    expect_error(ty_function_tensor(f, "6.weight"), TY_ERROR_ARGUMENT, "'6.weight'");
    ty_module *m = ty_function_module(f);
    expect_same(ty_module_tensor(m, "5.weight"), weight);
    ty_module_free(m);
    ty_function_free(f);
}

TEST(the_file_is_a_safetensors_file_of_the_weights) {
    specimen *s = specimen_new("classifier");
    ty_save_options options = ty_save_defaults();
    options.module = s->module;
    options.metadata = &(ty_metadata){"epoch", "3"};
    options.metadata_count = 1;
    expect_ok(ty_function_save(s->function, scratch("plain"), &options));
    ty_safetensors *file = ty_safetensors_open(scratch("plain"), NULL);
    assert_int_equal(ty_safetensors_count(file), 4);
    expect_same(ty_safetensors_tensor(file, "2.weight"), ty_module_tensor(s->module, "2.weight"));
    assert_string_equal(ty_safetensors_metadata(file, "epoch"), "3");
    expect_ok(ty_module_load(s->module, scratch("plain"), NULL));
    ty_safetensors_free(file);
    options.metadata = &(ty_metadata){"tarry.graph", "mine"};
    expect_error(ty_function_save(s->function, scratch("plain"), &options), TY_ERROR_ARGUMENT, "tarry.graph");
    specimen_free(s);
}

TEST(weights_that_are_left_out_come_from_a_file_or_a_module) {
    specimen *s = specimen_new("classifier");
    const char *path = scratch("bare");
    ty_save_options saving = ty_save_defaults();
    saving.omit_weights = true;
    expect_error(ty_function_save(s->function, path, &saving), TY_ERROR_ARGUMENT, "needs the module");
    saving.module = s->module;
    expect_ok(ty_function_save(s->function, path, &saving));
    assert_null(ty_function_load(path, NULL));
    expect_error(ty_last_status(), TY_ERROR_FORMAT, "'0.weight' is not in it");

    ty_load_options from_file = ty_load_defaults(), from_module = ty_load_defaults();
    from_file.weights = scratch("weights");
    from_module.module = s->module;
    ty_function *sharing = expect_load(path, &from_module);
    expect_ok(ty_copy_(ty_detach(ty_module_tensor(s->module, "2.bias")), F32(0, 1, 2, 3, 4)));
    expect_ok(ty_module_save(s->module, from_file.weights, NULL));
    ty_function *reading = expect_load(path, &from_file);
    trial trials[SPECIMEN_CALLS];
    specimen_try(s, trials);
    expect_repeats(sharing, trials, 1, 0);
    expect_repeats(reading, trials, 1, 0);
    expect_ok(ty_module_cast(s->module, TY_F64));
    assert_null(ty_function_load(path, &from_module));
    expect_error(ty_last_status(), TY_ERROR_FORMAT, "'0.weight' is f64 (24, 20) in the module", "needs f32");
    ty_function_free(sharing);
    ty_function_free(reading);
    specimen_free(s);
}

TEST(a_loaded_step_trains_the_module_that_it_shares) {
    specimen *s = specimen_new("training");
    ty_load_options options = ty_load_defaults();
    options.module = s->module;
    ty_function *f = expect_load(specimen_save(s), &options);
    ty_tensor *in[] = {noise(TY_DIMS(4, 1, 6, 6), TY_F32, 1), I64(0, 1, 2, 0)};
    ty_tensor *bias = ty_module_tensor(s->module, "5.bias"), *before = ty_clone(ty_detach(bias));
    expect_ok(trial_call(f, in).status);
    assert_true(item_of(ty_any(ty_ne(bias, before), TY_ALL, false)) == 1 && ty_is_leaf(bias));
    ty_function_free(f);
    specimen_free(s);
}

static ty_status accumulate(ty_tensor *const *in, ty_tensor **out, void *user) {
    ty_status status = ty_backward(ty_sum(ty_mul(in[0], user), TY_ALL, false));
    out[0] = ty_grad(user);
    return status;
}

TEST(a_gradient_that_the_first_call_made_goes_on_accumulating) {
    ty_tensor *x = F32(1, 2);
    ty_function *f = ty_compile(accumulate, ty_parameter(F32(0, 0)), 1, 1, NULL);
    expect_values(trial_call(f, &x).out[0], 1, 2);
    expect_error(ty_function_save(f, scratch("first"), NULL), TY_ERROR_STATE, "no gradient on 'state.0'", "once more");
    expect_ok(ty_function_trace(f, &x, 1));
    expect_ok(ty_function_save(f, scratch("first"), NULL));
    ty_function *loaded = expect_load(scratch("first"), NULL);
    expect_values(trial_call(loaded, &x).out[0], 2, 4);
    expect_values(trial_call(loaded, &x).out[0], 3, 6);
    ty_function_free(loaded);
    ty_function_free(f);
}

static ty_status clear_and_accumulate(ty_tensor *const *in, ty_tensor **out, void *user) {
    ty_status status = ty_zero_grad((ty_tensor *[]){user}, 1);
    return status == TY_OK ? accumulate(in, out, user) : status;
}

TEST(a_step_that_begins_by_clearing_can_be_saved_before_its_first_call) {
    ty_tensor *x = F32(1, 2);
    ty_function *f = ty_compile(clear_and_accumulate, ty_parameter(F32(0, 0)), 1, 1, NULL);
    expect_ok(ty_function_trace(f, &x, 1));
    expect_ok(ty_function_save(f, scratch("first"), NULL));
    ty_function *loaded = expect_load(scratch("first"), NULL);
    for (int i = 0; i < 2; i++) expect_values(trial_call(loaded, &x).out[0], 1, 2);
    expect_values(ty_function_tensor(loaded, "state.0_grad"), 1, 2);
    ty_function_free(loaded);
    ty_function_free(f);
}

static ty_status add(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    out[0] = ty_add(in[0], in[1]);
    return TY_OK;
}

TEST(what_is_saved_is_the_last_trace_under_the_given_names) {
    ty_compile_options compiling = ty_compile_defaults();
    compiling.variable_outputs = true;
    ty_function *f = ty_compile(add, NULL, 2, 5, &compiling);
    const char *path = scratch("add");
    expect_error(ty_function_save(f, path, NULL), TY_ERROR_STATE, "no trace yet");
    ty_tensor *same = F32(1), *floats[] = {F32(1), F32(2)}, *integers[] = {I64(1, 2), I64(3, 4)};
    expect_ok(ty_function_trace(f, (ty_tensor *[]){same, same}, 2));
    expect_error(ty_function_save(f, path, NULL), TY_ERROR_ARGUMENT, "clone");
    expect_ok(ty_function_trace(f, floats, 2));
    expect_ok(ty_function_trace(f, integers, 2));

    ty_save_options options = ty_save_defaults();
    options.input_names = (const char *const[]){"a", "a"};
    expect_error(ty_function_save(f, path, &options), TY_ERROR_ARGUMENT, "2 inputs", "input_count is 0");
    options.input_count = 2;
    expect_error(ty_function_save(f, path, &options), TY_ERROR_ARGUMENT, "'a' is given twice");
    options.input_names = (const char *const[]){"a", "\xff"};
    expect_error(ty_function_save(f, path, &options), TY_ERROR_ARGUMENT, "UTF-8");
    options.input_names = (const char *const[]){"a", "b"};
    expect_ok(ty_function_save(f, path, &options));
    ty_function *loaded = expect_load(path, NULL);
    assert_int_equal(ty_function_count(loaded, TY_ROLE_OUTPUT), 1);
    assert_string_equal(ty_function_info(loaded, TY_ROLE_INPUT, 1)->name, "b");
    expect_values(trial_call(loaded, integers).out[0], 4, 6);
    ty_function_free(loaded);
    ty_function_free(f);
}

static ty_status call_twice(ty_tensor *const *in, ty_tensor **out, void *user) {
    ty_status status = ty_call(user, in, 1, out, 1);
    return status == TY_OK ? ty_call(user, in, 1, out, 1) : status;
}

TEST(a_loaded_function_can_be_part_of_another) {
    specimen *s = specimen_new("accumulating");
    ty_function *inner = expect_load(specimen_save(s), NULL), *outer = ty_compile(call_twice, inner, 1, 1, NULL);
    ty_tensor *x = noise(TY_DIMS(8, 7, 8), TY_F32, 1);
    expect_ok(trial_call(s->function, &x).status);
    expect_close(trial_call(outer, &x).out[0], trial_call(s->function, &x).out[0], ROUNDING);
    ty_function_free(outer);
    ty_function_free(inner);
    specimen_free(s);
}

static const char *start_nothing(void *user, const ty_collective *job, void **request) {
    (void)user, (void)job, (void)request;
    return NULL;
}

static const char *wait_for_nothing(void *user, void *request) {
    (void)user, (void)request;
    return NULL;
}

/* The other ranks wait for the collective, even though its result is not used here. */
static ty_status reduce_in_vain(ty_tensor *const *in, ty_tensor **out, void *user) {
    out[0] = in[0];
    return ty_check(ty_all_reduce(in[0], TY_REDUCE_OP_SUM, user));
}

TEST(a_function_with_a_collective_is_refused) {
    ty_group *pair =
        ty_group_new(&(ty_collectives){.version = 1, .size = 2, .start = start_nothing, .wait = wait_for_nothing});
    ty_function *f = ty_compile(reduce_in_vain, pair, 1, 1, NULL);
    expect_ok(ty_function_trace(f, (ty_tensor *[]){F32(1)}, 1));
    expect_error(ty_function_save(f, scratch("group"), NULL), TY_ERROR_ARGUMENT, "function_save", "a collective");
    expect_error(ty_function_export(f, scratch("group"), NULL), TY_ERROR_ARGUMENT, "function_export", "a collective");
    ty_function_free(f);
    ty_group_free(pair);
}

static int64_t until_failure;

static void *allocate_until_failure(size_t bytes) { return until_failure-- == 0 ? NULL : malloc(bytes); }

/* tests/api/out_of_memory.c fails the library's own allocations, which these are not among. */
TEST(each_allocation_of_json_may_fail_in_a_save) {
    specimen *s = specimen_new("diary");
    const char *expected = contents_of(specimen_save(s), NULL) + sizeof(uint64_t);
    ty_save_options options = ty_save_defaults();
    options.module = s->module;
    for (int64_t n = 0; n == 0 || until_failure < 0; n++) {
        until_failure = n;
        json_set_alloc_funcs(allocate_until_failure, free);
        ty_status status = ty_function_save(s->function, scratch("short"), &options);
        json_set_alloc_funcs(malloc, free);
        if (status == TY_OK) assert_string_equal(contents_of(scratch("short"), NULL) + sizeof(uint64_t), expected);
        if (status != TY_OK || until_failure >= 0)
            assert_int_equal(status, until_failure < 0 ? TY_ERROR_MEMORY : TY_OK);
    }
    specimen_free(s);
}

TEST(bad_arguments_are_errors) {
    specimen *s = specimen_new("juggler");
    expect_error(ty_function_save(NULL, scratch("f"), NULL), TY_ERROR_ARGUMENT, "NULL");
    expect_error(ty_function_save(s->function, NULL, NULL), TY_ERROR_ARGUMENT, "NULL");
    expect_error(ty_function_save(s->function, scratch("f"), &(ty_save_options){0}), TY_ERROR_ARGUMENT, "version");
    expect_error(ty_function_save(s->function, scratch("no/such"), NULL), TY_ERROR_IO, "no/such");
    expect_error(ty_function_trace(s->function, NULL, 0), TY_ERROR_ARGUMENT, "2 inputs");
    expect_error(ty_function_tensor(s->function, "left"), TY_ERROR_ARGUMENT, "ty_function_load");
    assert_null(ty_function_load(NULL, NULL));
    assert_null(ty_function_load(scratch("absent"), NULL));
    expect_error(ty_last_status(), TY_ERROR_IO, "absent");
    specimen_free(s);
}
