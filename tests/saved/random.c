/* Random functions with dynamic axes, loaded and exported. TEST_SEED and TEST_RUNS choose them. */
#include "random_recipes.h"
#include "scratch.h"
#include "trials.h"

#include <inttypes.h>

static uint64_t seed;

static int report_seed(void **state) {
    if (seed != 0) print_error("stopped at seed %" PRIu64 "\n", seed);
    return support_teardown(state);
}

/* Every fourth is exported for AArch64 as well. */
static void carry_off(recipe *r) {
    ty_function *f = recipe_compile(r);
    trial trials[RECIPE_SIZES];
    ty_tensor *first[RECIPE_INPUTS], *in[RECIPE_INPUTS];
    recipe_inputs(recipe_extents[0][0], recipe_extents[0][1], first);
    for (size_t i = 0; i < RECIPE_SIZES; i++) {
        recipe_inputs(recipe_extents[i][0], recipe_extents[i][1], in);
        expect_ok(ty_function_trace(f, first, RECIPE_INPUTS));
        int traces = r->traces;
        trials[i] = trial_call(f, in);
        if (r->traces == traces) continue;
        /* The call broke a condition of the first trace, which in the file is a guard. */
        trials[i].status = TY_ERROR_INDEX;
        ty_function_reset(f);
    }
    expect_ok(ty_function_trace(f, first, RECIPE_INPUTS));
    expect_ok(trials[0].status);
    expect_ok(ty_function_save(f, scratch("random"), NULL));
    ty_function_free(f);
    f = expect_load(scratch("random"), NULL);
    expect_repeats(f, trials, RECIPE_SIZES, 0);
    ty_export_options options = ty_export_defaults();
    expect_ok(ty_function_export(f, scratch("f"), &options));
    expect_export_repeats(f, native_tools(), trials, RECIPE_SIZES, 0);
    if (seed % 4 == 0 && has_aarch64_tools()) {
        options.cpu = "aarch64";
        expect_ok(ty_function_export(f, scratch("f"), &options));
        expect_export_repeats(f, aarch64_tools(), trials, RECIPE_SIZES, ROUNDING);
    }
    ty_function_free(f);
}

TEST_WITH(they_keep_their_results_and_their_errors, support_setup, report_seed) {
    uint64_t first = (uint64_t)environment_number("TEST_SEED", 1);
    for (seed = first; seed < first + (uint64_t)environment_number("TEST_RUNS", 5); seed++) {
        ty_scope scope = ty_scope_open();
        recipe r = recipe_new(seed);
        carry_off(&r);
        ty_scope_close(scope);
    }
    seed = 0;
}
