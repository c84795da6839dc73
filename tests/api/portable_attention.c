/* A saved function holds no backend's choice of schedule, so attention's memory is linear wherever it is loaded. */
#include "scratch.h"
#include "support.h"

#include <string.h>

enum { HEADS = 8, LENGTH = 256, FEATURES = 4, OPERANDS = 3 };

/* data/attention-v1.safetensors is this body, with a dynamic length, as format 1's first writer saved it on llvm. */
static ty_status gradients(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    ty_attention_options options = ty_attention_defaults();
    options.causal = TY_CAUSAL_START;
    ty_tensor *leaves[] = {ty_parameter(in[0]), ty_parameter(in[1]), ty_parameter(in[2])};
    ty_tensor *y = ty_scaled_dot_product_attention(leaves[0], leaves[1], leaves[2], &options);
    return ty_gradients(ty_sum(ty_square(y), TY_ALL, false), leaves, OPERANDS, out);
}

static void draw(ty_tensor **in) {
    for (int i = 0; i < OPERANDS; i++) in[i] = noise(TY_DIMS(HEADS, LENGTH, FEATURES), TY_F32, (uint64_t)i);
}

static const char *saved_on(ty_backend backend) {
    ty_backend own;
    ty_tensor *in[OPERANDS];
    expect_ok(ty_get_backend(&own));
    expect_ok(ty_set_backend(backend));
    draw(in);
    const char *path = scratch(formatted("attention-%d", backend));
    ty_function *f = ty_compile(gradients, NULL, OPERANDS, OPERANDS, NULL);
    expect_ok(ty_function_trace(f, in, OPERANDS));
    expect_ok(ty_function_save(f, path, NULL));
    ty_function_free(f);
    expect_ok(ty_set_backend(own));
    return path;
}

/* Allows two bytes for each score, which has four. */
static void expect_linear_memory(const char *path) {
    ty_tensor *in[OPERANDS], *out[OPERANDS], *expected[OPERANDS];
    expect_ok(ty_set_threads(1)); /* each thread has a workspace */
    draw(in);
    ty_function *f = ty_function_load(path, NULL);
    assert_non_null(f);
    int64_t before = ty_stat(TY_STAT_BYTES_LIVE);
    ty_reset_peak();
    expect_ok(ty_call(f, in, OPERANDS, out, OPERANDS));
    ty_function_free(f);
    assert_in_range(ty_stat(TY_STAT_BYTES_PEAK) - before, 0, 2 * HEADS * LENGTH * LENGTH);
    expect_ok(gradients(in, expected, NULL));
    expect_ok(ty_eval(expected, OPERANDS));
    for (int i = 0; i < OPERANDS; i++) expect_close(out[i], expected[i], 1e-5);
}

TEST(every_backend_saves_the_same_graph_and_it_runs_in_linear_memory) {
    if (ty_backend_check(TY_BACKEND_LLVM) != TY_OK) skip();
    size_t bytes[2];
    const char *path = saved_on(TY_BACKEND_LLVM);
    const char *files[] = {contents_of(path, &bytes[0]), contents_of(saved_on(TY_BACKEND_CPU), &bytes[1])};
    assert_int_equal(bytes[0], bytes[1]);
    assert_memory_equal(files[0], files[1], bytes[0]);
    expect_linear_memory(path);
}

TEST(so_does_a_file_that_holds_the_choice_of_llvm) {
    expect_linear_memory(source_path("data/attention-v1.safetensors"));
}
