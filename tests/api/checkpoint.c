/* Saving and loading the weights of modules, and checkpoints. */
#include "scratch.h"
#include "support.h"

#define SAVE(path, ...) save_pairs((path), ARRAY_OF(pair, __VA_ARGS__))

typedef struct pair {
    const char *name;
    ty_tensor *tensor;
} pair;

static const char *save_pairs(const char *name, const pair *pairs, size_t count) {
    const char *names[8];
    ty_tensor *tensors[8];
    for (size_t i = 0; i < count; i++) {
        names[i] = pairs[i].name;
        tensors[i] = pairs[i].tensor;
    }
    expect_ok(ty_safetensors_save(names, tensors, count, scratch(name), NULL, 0));
    return scratch(name);
}

/* A parameter "w" of [1, 2], and a child "inner" with a parameter "b" of [3] and a buffer "count" of [4]. */
static ty_module *new_model(void) {
    ty_module *model = ty_module_new();
    expect_ok(ty_module_register_parameter(model, "w", ty_parameter(F32(1, 2))));
    ty_module *inner = ty_module_adopt(model, "inner", ty_module_new());
    expect_ok(ty_module_register_parameter(inner, "b", ty_parameter(F32(3))));
    expect_ok(ty_module_register_buffer(inner, "count", I64(4)));
    return model;
}

TEST(weights_load_in_place_and_are_cast) {
    ty_module *model = new_model();
    ty_tensor *w = ty_module_tensor(model, "w");
    ty_tensor *view = ty_select(ty_detach(w), 0, 1);
    ty_tensor *earlier = ty_neg(ty_detach(w));
    const char *path =
        SAVE("cast", {"inner.count", VECTOR(TY_U8, 8)}, {"w", VECTOR(TY_BF16, 5, 6)}, {"inner.b", F64(7)});
    expect_ok(ty_module_load(model, path, NULL));
    scratch_text("cast", "the module must not depend on the file");
    expect_same(w, F32(5, 6));
    expect_values(view, 6);
    expect_values(earlier, -1, -2);
    expect_same(ty_module_tensor(model, "inner.count"), I64(8));
    expect_ok(ty_backward(ty_sum(ty_square(w), TY_ALL, false)));
    expect_values(ty_grad(w), 10, 12);
    ty_module_free(model);
}

TEST(weights_are_saved_by_their_dotted_names) {
    ty_module *model = new_model();
    ty_module_save_options options = ty_module_save_defaults();
    options.prefix = "net.";
    expect_ok(ty_module_save(model, scratch("weights"), &options));
    ty_safetensors *file = ty_safetensors_open(scratch("weights"), NULL);
    assert_int_equal(ty_safetensors_count(file), 3);
    assert_string_equal(ty_safetensors_metadata(file, "format"), "pt");
    expect_values(ty_safetensors_tensor(file, "net.inner.b"), 3);
    ty_safetensors_free(file);
    ty_module_free(model);
}

TEST(all_mismatches_are_reported_together_and_nothing_changes) {
    ty_module *model = new_model();
    const char *path = SAVE("wrong", {"w", F32(8, 9)}, {"inner.b", F32(1, 2, 3)}, {"extra", F32(0)});
    expect_error(ty_module_load(model, path, NULL), TY_ERROR_FORMAT, "module_load", "1 missing: 'inner.count'",
                 "1 unexpected: 'extra'", "1 misshapen: 'inner.b' is (3) but should be (1)");
    expect_values(ty_module_tensor(model, "w"), 1, 2);
    ty_module_free(model);
}

TEST(a_long_list_of_mismatches_leaves_room_for_the_other_kinds) {
    ty_module *model = new_model();
    for (int i = 0; i < 500; i++) expect_ok(ty_module_register_buffer(model, formatted("buffer%d", i), F32(0)));
    expect_error(ty_module_load(model, SAVE("few", {"w", F32(1)}, {"extra", F32(0)}), NULL), TY_ERROR_FORMAT,
                 "502 missing: 'buffer0', 'buffer1'", " more; 1 unexpected: 'extra'", "misshapen: 'w'");
    ty_module_free(model);
}

TEST(options_let_names_pass) {
    ty_module *model = new_model();
    const char *path = SAVE("some", {"net.w", F32(8, 9)}, {"net.h.0.mask", F32(0)}, {"head", F32(0)});
    const char *ignore[] = {"*.h*k", "head*"};
    ty_module_load_options options = {1, "net.", ignore, 1, .allow_missing = true};
    expect_error(ty_module_load(model, path, &options), TY_ERROR_FORMAT, "match: 1 unexpected: 'head'");
    options.ignore_count = 2;
    expect_ok(ty_module_load(model, path, &options));
    expect_values(ty_module_tensor(model, "w"), 8, 9);
    expect_values(ty_module_tensor(model, "inner.b"), 3);
    options = (ty_module_load_options){1, "net.", .allow_unexpected = true};
    expect_error(ty_module_load(model, path, &options), TY_ERROR_FORMAT, "match: 2 missing");
    options.version = 0;
    expect_error(ty_module_load(model, path, &options), TY_ERROR_ARGUMENT, "version");
    ty_module_free(model);
}

TEST(a_tied_weight_needs_one_name_and_one_value) {
    ty_module *model = ty_module_new();
    ty_tensor *tied = ty_parameter(F32(0));
    expect_ok(ty_module_register_parameter(model, "a", tied));
    expect_ok(ty_module_register_parameter(model, "b", tied));
    expect_ok(ty_module_load(model, SAVE("tied", {"b", F32(1)}), NULL));
    expect_values(tied, 1);
    expect_ok(ty_module_load(model, SAVE("tied", {"a", F32(2)}, {"b", F32(2)}), NULL));
    expect_error(ty_module_load(model, SAVE("tied", {"a", F32(3)}, {"b", F32(4)}), NULL), TY_ERROR_FORMAT, "tied",
                 "'b'");
    expect_values(tied, 2);
    ty_module_free(model);
}

typedef struct run {
    ty_module *model;
    ty_optimizer *optimizer;
    ty_generator *generator;
    ty_function *step;
} run;

static ty_status noisy_step(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)in, (void)out;
    run *r = user;
    ty_tensor *error = ty_sub(ty_module_tensor(r->model, "w"), ty_uniform(0, 1, TY_DIMS(2), TY_F32, r->generator));
    ty_status status = ty_backward(ty_sum(ty_square(error), TY_ALL, false));
    return status == TY_OK ? ty_optimizer_step(r->optimizer) : status;
}

static void start(run *r, uint64_t seed) {
    r->model = new_model();
    r->optimizer = ty_adam_new(r->model, NULL);
    r->generator = ty_generator_new(seed);
    r->step = ty_compile(noisy_step, r, 0, 0, NULL);
}

static ty_tensor *advance(run *r, int steps) {
    for (int i = 0; i < steps; i++) expect_ok(ty_call(r->step, NULL, 0, NULL, 0));
    return ty_clone(ty_detach(ty_module_tensor(r->model, "w")));
}

static void finish(run *r) {
    ty_function_free(r->step);
    ty_generator_free(r->generator);
    ty_optimizer_free(r->optimizer);
    ty_module_free(r->model);
}

static ty_status restore(run *r, const char *path) {
    return ty_checkpoint_load(r->model, r->optimizer, r->generator, path);
}

TEST(a_compiled_step_goes_on_from_a_checkpoint_with_the_same_bits) {
    run first;
    run second;
    start(&first, 1);
    start(&second, 2);
    expect_ok(ty_optimizer_set_lr(first.optimizer, 0.25));
    advance(&first, 3);
    advance(&second, 1);
    expect_ok(ty_checkpoint_save(first.model, first.optimizer, first.generator, scratch("run"), NULL, 0));
    expect_ok(restore(&second, scratch("run")));
    int64_t compiled = ty_stat(TY_STAT_KERNELS_COMPILED);
    ty_tensor *resumed = advance(&second, 2);
    assert_int_equal(ty_stat(TY_STAT_KERNELS_COMPILED), compiled);
    expect_same(resumed, advance(&first, 2));
    finish(&first);
    finish(&second);
}

TEST(a_checkpoint_of_another_optimiser_changes_nothing) {
    run r;
    start(&r, 1);
    expect_ok(ty_checkpoint_save(r.model, NULL, r.generator, scratch("bare"), NULL, 0));
    ty_tensor *trained = advance(&r, 1);
    expect_error(restore(&r, scratch("bare")), TY_ERROR_FORMAT, "checkpoint_load", "missing", "'optimizer.");
    expect_same(ty_module_tensor(r.model, "w"), trained);
    finish(&r);
}

TEST(a_checkpoint_holds_the_default_generator) {
    ty_module *model = new_model();
    expect_ok(ty_manual_seed(5));
    expect_ok(ty_checkpoint_save(model, NULL, NULL, scratch("seeded"), NULL, 0));
    ty_tensor *drawn = ty_rand(TY_DIMS(3), TY_F32);
    expect_ok(ty_checkpoint_load(model, NULL, NULL, scratch("seeded")));
    expect_same(ty_rand(TY_DIMS(3), TY_F32), drawn);
    ty_module_free(model);
}

TEST(plain_weights_and_later_versions_are_refused) {
    ty_module *model = new_model();
    expect_ok(ty_module_save(model, scratch("plain"), NULL));
    expect_error(ty_checkpoint_load(model, NULL, NULL, scratch("plain")), TY_ERROR_FORMAT, "not a checkpoint");
    expect_ok(ty_safetensors_save(NULL, NULL, 0, scratch("later"), &(ty_metadata){"tarry.checkpoint", "2"}, 1));
    expect_error(ty_checkpoint_load(model, NULL, NULL, scratch("later")), TY_ERROR_FORMAT, "version '2'");
    expect_error(ty_module_load(model, scratch("later"), NULL), TY_ERROR_FORMAT, "version '2'");
    ty_module_free(model);
}

/* The file stands for those that users have saved, so it is never to be written again. */
TEST(a_checkpoint_of_version_1_loads) {
    const char *path = source_path("data/checkpoint-v1.safetensors");
    run r;
    start(&r, 2);
    expect_ok(ty_module_load(r.model, path, NULL));
    expect_near(ty_module_tensor(r.model, "w"), 1e-7, 0.24971363, 1.28533149);
    expect_ok(ty_checkpoint_load(r.model, NULL, r.generator, path));
    expect_values(ty_module_tensor(ty_generator_state(r.generator), "seed"), 1);
    expect_values(ty_module_tensor(ty_generator_state(r.generator), "counter"), 6);

    expect_ok(restore(&r, path));
    ty_module *kept = ty_optimizer_state(r.optimizer);
    expect_values(ty_module_tensor(kept, "param_groups.0.lr"), 0.25);
    expect_values(ty_module_tensor(kept, "state.0.step"), 3);
    expect_near(ty_module_tensor(kept, "state.0.exp_avg"), 1e-7, 0.15625075, 0.59133232);
    expect_near(ty_module_tensor(kept, "state.0.exp_avg_sq"), 1e-7, 0.00099351, 0.01650679);
    finish(&r);
}
