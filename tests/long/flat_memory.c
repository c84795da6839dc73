/* Training on ever-changing shapes, for long enough that every cache fills. After that the process may not grow: not
 * its resident memory, its mappings or its code. */
#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_ROWS = 64, WIDTH = 24, FORM_BITS = 15, STEPS_BETWEEN_FORMS = 10 };

typedef struct footprint {
    int64_t resident_bytes, mappings, code_bytes, live_bytes;
} footprint;

static footprint measure(void) {
    footprint f = {.live_bytes = ty_stat(TY_STAT_BYTES_LIVE)};
    char line[4200], *next;
    FILE *file = fopen("/proc/self/maps", "r");
    assert_non_null(file);
    for (; fgets(line, sizeof line, file); f.mappings++) {
        uint64_t start = strtoull(line, &next, 16), end = strtoull(next + 1, &next, 16);
        if (next[3] == 'x' && !strchr(next, '/')) f.code_bytes += (int64_t)(end - start);
    }
    file = freopen("/proc/self/statm", "r", file);
    assert_true(file && fgets(line, sizeof line, file));
    f.resident_bytes = strtoll(strchr(line, ' '), NULL, 10) * sysconf(_SC_PAGESIZE);
    fclose(file);
    print_message("%.1f MB resident, %.1f MB of code, %lld mappings, %lld kernels compiled\n",
                  (double)f.resident_bytes / 1e6, (double)f.code_bytes / 1e6, (long long)f.mappings,
                  (long long)ty_stat(TY_STAT_KERNELS_COMPILED));
    return f;
}

/* New sizes alone soon stop making new kernels, so the graph changes too. */
static void run_a_new_kernel(ty_tensor *x, int64_t form) {
    for (int bit = 0; bit < FORM_BITS; bit++) x = (form >> bit & 1 ? ty_mul : ty_add)(x, ty_float(0.5));
    expect_ok(x);
}

static ty_status score(ty_tensor *const *in, ty_tensor **out, void *model) {
    out[0] = ty_sum(ty_forward(model, in[0]), TY_ALL, false);
    return TY_OK;
}

TEST(a_hundred_thousand_steps_keep_memory_flat) {
    const int64_t steps = environment_number("TEST_RUNS", 100000);
    static float data[MAX_ROWS * MAX_ROWS * WIDTH];
    uint64_t random = 1;
    for (size_t i = 0; i < LENGTH_OF(data); i++) data[i] = (float)random_below(&random, 100) / 100;
    ty_module *model = ty_linear_new(WIDTH, 4, true);
    ty_optimizer *adam = ty_adam_new(model, NULL);
    ty_function *scorer = ty_compile(score, model, 1, 1, NULL);
    expect_ok(ty_function_dynamic(scorer, 0, 0, "batch", MAX_ROWS));
    expect_ok(ty_set_cache_dir(""));
    footprint half_way = {0};
    for (int64_t step = 1; step <= steps; step++) {
        ty_scope scope = ty_scope_open();
        ty_dims shape =
            TY_DIMS(2 + random_below(&random, MAX_ROWS - 1), 2 + random_below(&random, MAX_ROWS - 1), WIDTH);
        ty_tensor *x = ty_from_data(data, count_of(shape) * sizeof *data, shape, TY_F32), *total;
        expect_ok(ty_optimizer_set_lr(adam, 1 / (double)(100 + step)));
        expect_ok(ty_backward(ty_mean(ty_square(ty_forward(model, x)), TY_ALL, false)));
        expect_ok(ty_optimizer_step(adam));
        if (step % STEPS_BETWEEN_FORMS == 0) run_a_new_kernel(x, step / STEPS_BETWEEN_FORMS);
        if (step % 100 == 0) expect_ok(ty_call(scorer, &x, 1, &total, 1));
        ty_scope_close(scope);
        if (step == steps / 2) half_way = measure();
    }
    footprint last = measure();
    assert_int_equal(last.live_bytes, half_way.live_bytes);
    assert_in_range(last.resident_bytes, 0, half_way.resident_bytes + (4 << 20));
    assert_in_range(last.code_bytes, 0, half_way.code_bytes + half_way.code_bytes / 10);
    assert_in_range(last.mappings, 0, half_way.mappings + half_way.mappings / 10);
    ty_function_free(scorer);
    ty_optimizer_free(adam);
    ty_module_free(model);
}
