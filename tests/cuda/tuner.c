/* The tuner on a GPU. Which knobs win depends on the machine; under TARRY_VERIFY, one that changes a bit is an error.
 */
#include "scratch.h"
#include "support.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static ty_status look_up_and_multiply(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    out[0] = ty_matmul(in[0], in[1]);
    out[1] = ty_take(in[0], in[2]);
    return ty_check(out[1]);
}

/* Leaves what the call prints about its kernels' loops in `loops`. */
static ty_status call_tuning(ty_function *f, ty_tensor *const *in, ty_tensor **out, FILE *loops) {
    int saved = dup(STDERR_FILENO);
    dup2(fileno(loops), STDERR_FILENO);
    expect_ok(ty_set_debug("loops"));
    ty_set_tune(true);
    ty_status status = ty_call(f, in, 3, out, 2);
    ty_set_tune(false);
    expect_ok(ty_set_debug(""));
    dup2(saved, STDERR_FILENO);
    close(saved);
    return status;
}

/* How many different texts the notes on GEMMs have for the part that ends with `word`. */
static int variety_of(FILE *loops, const char *word) {
    char line[512], seen[2048] = "";
    int count = 0;
    for (rewind(loops); fgets(line, sizeof line, loops);) {
        char *found = strstr(line, "// GEMM of") ? strstr(line, word) : NULL;
        if (!found) continue;
        while (*found != ',' && *found != ':') found--;
        found[1 + strcspn(found + 1, ",\n")] = '\0';
        if (strstr(seen, found)) continue;
        snprintf(seen + strlen(seen), sizeof seen - strlen(seen), "%s", found);
        count++;
    }
    return count;
}

static bool mentions(FILE *loops, const char *words) {
    char line[512];
    for (rewind(loops); fgets(line, sizeof line, loops);)
        if (strstr(line, words)) return true;
    return false;
}

TEST(tiles_warps_and_stages_are_tried_once_and_change_no_bit) {
    expect_ok(ty_set_cache_dir(scratch_folder("cache")));
    ty_tensor *a = noise(TY_DIMS(128, 64), TY_F16, 1), *b = noise(TY_DIMS(64, 128), TY_F16, 2), *out[2];
    ty_tensor *expected = ty_matmul(a, b), *good[] = {a, b, I64(5)}, *bad[] = {a, b, I64(1 << 20)};
    expect_ok(expected);
    ty_function *f = ty_compile(look_up_and_multiply, NULL, 3, 2, NULL);
    FILE *loops = tmpfile();
    expect_error(call_tuning(f, bad, out, loops), TY_ERROR_INDEX, "take", "1048576");
    expect_ok(call_tuning(f, good, out, loops));
    expect_same(out[0], expected);
    assert_true(variety_of(loops, "tile") > 1 && variety_of(loops, "warps") > 1);
    if (mentions(loops, "M by cp.async")) assert_true(variety_of(loops, "stages") > 2);
    char gpu[512];
    expect_ok(ty_backend_describe(TY_BACKEND_CUDA, gpu, sizeof gpu, NULL));
    assert_int_equal(mentions(loops, "by warpgroups"), strstr(gpu, "sm_90") != NULL);

    /* Traced again, it finds the winners in the cache, and tries nothing. */
    ty_function_reset(f);
    int64_t before = ty_stat(TY_STAT_KERNELS_RUN);
    expect_ok(call_tuning(f, good, out, loops));
    assert_in_range(ty_stat(TY_STAT_KERNELS_RUN) - before, 2, 8);
    expect_same(out[0], expected);
    fclose(loops);
    ty_function_free(f);
    expect_ok(ty_set_cache_dir(NULL));
}
