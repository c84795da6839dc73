/* Random functions that are compiled with two dynamic axes, against the same ops on tensors of known shape.
 * TEST_SEED and TEST_RUNS choose the functions. */
#include "random_recipes.h"

#include <inttypes.h>

static uint64_t seed;

/* Where the extents are too small for an op, both calls must fail. */
static int compare_at(ty_function *f, recipe *r, int64_t n, int64_t m) {
    ty_tensor *in[RECIPE_INPUTS], *found = NULL, *expected = NULL;
    recipe_inputs(n, m, in);
    ty_status status = ty_call(f, in, RECIPE_INPUTS, &found, 1);
    for (int i = 0; i < RECIPE_INPUTS; i++) in[i] = ty_to_backend(in[i], TY_BACKEND_CPU);
    ty_backend backend;
    expect_ok(ty_get_backend(&backend));
    expect_ok(ty_set_backend(TY_BACKEND_CPU));
    ty_status direct = recipe_body(in, &expected, r);
    expect_ok(ty_set_backend(backend));
    if (direct != TY_OK) {
        assert_true(status != TY_OK && status != TY_ERROR_INTERNAL);
        return 0;
    }
    expect_ok(status == TY_OK ? TY_OK : ty_check(found));
    expect_close(found, expected, 0);
    return 1;
}

static int report_seed(void **state) {
    if (seed != 0) print_error("stopped at seed %" PRIu64 "\n", seed);
    return support_teardown(state);
}

TEST_WITH(dynamic_shapes_give_what_fixed_ones_do, support_setup, report_seed) {
    uint64_t first = (uint64_t)environment_number("TEST_SEED", environment_number("TARRY_EAGER", 1) ? 1 : 1000);
    int64_t runs = environment_number("TEST_RUNS", 25), compared = 0;
    for (seed = first; seed < first + (uint64_t)runs; seed++) {
        ty_scope scope = ty_scope_open();
        recipe r = recipe_new(seed);
        ty_function *f = recipe_compile(&r);
        for (size_t i = 0; i < RECIPE_SIZES; i++)
            compared += compare_at(f, &r, recipe_extents[i][0], recipe_extents[i][1]);
        ty_function_free(f);
        ty_scope_close(scope);
    }
    seed = 0;
    assert_true(compared >= 3 * runs);
}
