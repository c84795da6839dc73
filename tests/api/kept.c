/* What a compiled function keeps from call to call: the parts of its plan that run once, and packed weights. */
#include "scratch.h"
#include "support.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 12, INPUTS = 300, OUTPUTS = 96, WEIGHT_BYTES = INPUTS * OUTPUTS * 4 };

static int64_t kept(void) { return ty_stat(TY_STAT_BYTES_KEPT); }

static void require_packing(void) {
    ty_backend backend;
    expect_ok(ty_get_backend(&backend));
    if (backend != TY_BACKEND_LLVM) skip();
}

static ty_tensor *call(ty_function *f, ty_tensor *x) {
    ty_tensor *y;
    expect_ok(ty_call(f, &x, 1, &y, 1));
    return y;
}

static int64_t kernels_of_call(ty_function *f, ty_tensor *x) {
    int64_t before = ty_stat(TY_STAT_KERNELS_RUN);
    call(f, x);
    return ty_stat(TY_STAT_KERNELS_RUN) - before;
}

/* The first call keeps nothing, the second fills what is kept, and the third uses it. All have the same bits. */
static ty_tensor *settle(ty_function *f, ty_tensor *x) {
    ty_tensor *first = call(f, x);
    for (int i = 0; i < 2; i++) expect_same(call(f, x), first);
    return first;
}

static ty_status product(ty_tensor *const *in, ty_tensor **out, void *weight) {
    return ty_check(out[0] = ty_relu(ty_matmul(in[0], weight)));
}

static ty_tensor *rows(int64_t count) { return noise(TY_DIMS(count, INPUTS), TY_F32, 1); }
static ty_tensor *weights(uint64_t seed) { return noise(TY_DIMS(INPUTS, OUTPUTS), TY_F32, seed); }

static void expect_product(ty_tensor *y, ty_tensor *x, ty_tensor *weight) {
    expect_close(y, ty_relu(ty_matmul(x, weight)), 1e-5);
}

TEST(weights_are_packed_once_and_a_later_write_is_seen) {
    require_packing();
    ty_tensor *w = weights(2), *x = rows(ROWS);
    ty_function *f = ty_compile(product, w, 1, 1, NULL);
    call(f, x);
    assert_int_equal(kept(), 0);
    int64_t compiled = ty_stat(TY_STAT_KERNELS_COMPILED);
    ty_tensor *y = settle(f, x);
    assert_in_range(kept(), WEIGHT_BYTES, WEIGHT_BYTES * 4 / 3);
    assert_int_equal(ty_stat(TY_STAT_KERNELS_COMPILED), compiled);
    expect_product(y, x, w);

    expect_ok(ty_copy_(ty_select(w, 0, 7), ty_float(3)));
    assert_int_equal(kept(), 0);
    expect_product(settle(f, x), x, w);
    assert_true(kept() > 0);
    ty_function_free(f);
    assert_int_equal(kept(), 0);
}

TEST(a_batch_of_deep_weights_is_packed) {
    require_packing();
    ty_tensor *w = ty_transpose(noise(TY_DIMS(3, 512, 512), TY_F32, 2), 1, 2),
              *x = noise(TY_DIMS(3, 16, 512), TY_F32, 1);
    ty_function *f = ty_compile(product, w, 1, 1, NULL);
    expect_product(settle(f, x), x, w);
    assert_true(kept() > 0);
    ty_function_free(f);
}

TEST(weights_in_a_files_mapping_are_packed) {
    require_packing();
    const char *path = scratch("weights"), *name = "w";
    ty_tensor *x = rows(ROWS), *original = weights(2);
    expect_ok(ty_safetensors_save(&name, &original, 1, path, NULL, 0));
    ty_safetensors *file = ty_safetensors_open(path, NULL);
    ty_function *f = ty_compile(product, ty_safetensors_tensor(file, name), 1, 1, NULL);
    expect_product(settle(f, x), x, original);
    assert_in_range(kept(), WEIGHT_BYTES, WEIGHT_BYTES * 4 / 3);
    ty_function_free(f);
    ty_safetensors_free(file);
}

/* The kilobytes of the mapping that holds `path` which are in the process. */
static int64_t resident_kilobytes(const char *path) {
    FILE *maps = fopen("/proc/self/smaps", "re");
    char line[4096];
    int64_t total = 0;
    for (bool is_ours = false; fgets(line, sizeof line, maps);) {
        if (strstr(line, path)) is_ours = true;
        if (!is_ours || strncmp(line, "Rss:", 4) != 0) continue;
        total += strtoll(line + 4, NULL, 10);
        is_ours = false;
    }
    fclose(maps);
    return total;
}

TEST(a_mapped_weight_is_resident_once_at_any_alignment) {
    require_packing();
    static char bytes[WEIGHT_BYTES + 3];
    ty_tensor *x = rows(ROWS), *original = weights(2);
    for (size_t offset = 0; offset < 4; offset += 3) {
        const char *path = scratch(formatted("weights%zu", offset));
        expect_ok(ty_read(original, bytes + offset, WEIGHT_BYTES, TY_F32));
        FILE *file = fopen(path, "we");
        assert_true(fwrite(bytes, 1, sizeof bytes, file) == sizeof bytes && fclose(file) == 0);
        ty_mapping *mapping = ty_mapping_open(path);
        int64_t live = ty_stat(TY_STAT_BYTES_LIVE);
        ty_tensor *w = ty_mapping_tensor(mapping, offset, ty_shape(original), TY_F32, false);
        assert_int_equal(ty_stat(TY_STAT_BYTES_LIVE), live);
        ty_function *f = ty_compile(product, w, 1, 1, NULL);
        ty_tensor *first = call(f, x);
        assert_true(resident_kilobytes(strrchr(path, '/')) >= WEIGHT_BYTES / 1024);
        expect_same(settle(f, x), first);
        assert_int_equal(resident_kilobytes(strrchr(path, '/')), 0);

        expect_product(first, x, original);
        expect_same(ty_embedding(I64(7, 2), w, NULL), ty_embedding(I64(7, 2), original, NULL));
        expect_same(ty_neg(ty_slice(ty_select(w, 0, 1), 0, 2, 5, 1)),
                    ty_neg(ty_slice(ty_select(original, 0, 1), 0, 2, 5, 1)));
        void *shared;
        expect_ok(ty_data(w, &shared));
        assert_true((uintptr_t)shared % sizeof(float) == 0);
        ty_function_free(f);
        ty_mapping_free(mapping);
    }
}

static ty_status product_of_sums(ty_tensor *const *in, ty_tensor **out, void *weight) {
    return product(in, out, ty_cumsum(weight, 0));
}

TEST(what_is_made_only_to_be_packed_is_kept_only_packed) {
    require_packing();
    ty_tensor *w = weights(2), *x = rows(ROWS);
    ty_function *f = ty_compile(product_of_sums, w, 1, 1, NULL);
    ty_tensor *y = settle(f, x);
    assert_in_range(kept(), WEIGHT_BYTES, WEIGHT_BYTES * 4 / 3);
    assert_int_equal(kernels_of_call(f, x), 1);
    ty_empty_cache();
    expect_same(settle(f, x), y);
    expect_ok(ty_mul_(w, ty_float(2)));
    expect_same(settle(f, x), ty_mul(y, ty_float(2)));
    ty_function_free(f);
}

static ty_status product_of_inputs(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    return product(in, out, in[1]);
}

TEST(an_input_that_is_a_weight_is_packed_until_it_is_replaced) {
    require_packing();
    static float memory[INPUTS * OUTPUTS];
    ty_function *f = ty_compile(product_of_inputs, NULL, 2, 1, NULL);
    expect_error(ty_function_weight(f, 2), TY_ERROR_INDEX, "input 2");
    expect_ok(ty_function_weight(f, 1));
    ty_wrap_options options = ty_wrap_defaults();
    for (uint64_t way = 0; way < 3; way++) {
        ty_tensor *w = weights(2 + way), *y;
        expect_ok(ty_read(w, memory, sizeof memory, TY_F32));
        options.read_only = way < 2;
        ty_tensor *in[] = {rows(ROWS), ty_wrap_data(memory, sizeof memory, ty_shape(w), TY_F32, NULL, NULL, &options)};
        for (int i = 0; i < 3; i++) {
            expect_ok(ty_call(f, in, 2, &y, 1));
            expect_product(y, in[0], w);
        }
        assert_int_equal(kept() > 0, options.read_only);
    }
    ty_function_free(f);
}

TEST(the_callers_memory_is_read_afresh) {
    require_host_memory();
    static float memory[INPUTS * OUTPUTS];
    ty_wrap_options options = ty_wrap_defaults();
    for (int way = 0; way < 3; way++) {
        options.read_only = way == 1;
        ty_tensor *x = rows(ROWS), *w = weights(2);
        if (way < 2) w = ty_wrap_data(memory, sizeof memory, ty_shape(w), TY_F32, NULL, NULL, &options);
        ty_function *f = ty_compile(product, w, 1, 1, NULL);
        settle(f, x);
        void *data = memory;
        if (way == 2) expect_ok(ty_data(w, &data));
        for (uint64_t seed = 3; seed < 5; seed++) {
            memcpy(data, check_read(HERE, weights(seed), TY_F32), sizeof memory);
            expect_product(settle(f, x), x, weights(seed));
        }
        assert_int_equal(kept(), 0);
        ty_function_free(f);
    }
}

static ty_status training_step(ty_tensor *const *in, ty_tensor **out, void *layers) {
    ty_tensor *frozen = ((ty_tensor **)layers)[0], *trained = ((ty_tensor **)layers)[1];
    out[0] = ty_sum(ty_square(ty_add(ty_matmul(in[0], frozen), ty_matmul(in[0], trained))), TY_ALL, false);
    return ty_backward(out[0]);
}

TEST(training_keeps_nothing) {
    ty_tensor *layers[] = {weights(2), ty_parameter(weights(3))}, *x = rows(ROWS);
    ty_function *step = ty_compile(training_step, layers, 1, 1, NULL),
                *score = ty_compile(product, layers[1], 1, 1, NULL);
    for (int i = 0; i < 12; i++) {
        call(step, x);
        call(score, x);
        assert_int_equal(kept(), 0);
        bool mode = ty_set_grad_enabled(false);
        expect_ok(ty_mul_(layers[1], ty_float(0.5)));
        ty_set_grad_enabled(mode);
    }
    ty_function_free(step);
    ty_function_free(score);
}

TEST(weights_that_change_every_few_calls_soon_are_not_packed) {
    require_packing();
    ty_tensor *w = weights(2), *x = rows(ROWS);
    ty_function *f = ty_compile(product, w, 1, 1, NULL);
    for (int round = 0; round < 5; round++) {
        settle(f, x);
        assert_int_equal(kept() > 0, round < 2);
        expect_ok(ty_neg_(w));
    }
    settle(f, x);
    settle(f, x);
    assert_true(kept() > 0);
    ty_function_free(f);
}

TEST(traces_and_functions_share_a_packed_copy) {
    require_packing();
    ty_tensor *w = weights(2);
    ty_function *f = ty_compile(product, w, 1, 1, NULL), *g = ty_compile(product, w, 1, 1, NULL);
    settle(f, rows(ROWS));
    int64_t one = kept();
    expect_product(settle(g, rows(ROWS)), rows(ROWS), w);
    settle(f, ty_reshape(rows(ROWS), TY_DIMS(2, -1, INPUTS)));
    assert_int_equal(kept(), one);
    ty_function_free(f);
    assert_int_equal(kept(), one);
    expect_product(call(g, rows(ROWS)), rows(ROWS), w);
    ty_function_free(g);
}

static ty_status layer(ty_tensor *const *in, ty_tensor **out, void *weight) {
    ty_conv_options options = ty_conv_defaults();
    options.groups = ty_rank(weight) == 4 ? ty_extent(in[0], 1) / ty_extent(weight, 1) : 1;
    return ty_check(out[0] =
                        ty_rank(weight) == 4 ? ty_conv2d(in[0], weight, NULL, &options) : ty_matmul(in[0], weight));
}

static void expect_packed_alike(ty_tensor *x, ty_tensor *weight, double tolerance) {
    ty_tensor *expected;
    ty_function *f = ty_compile(layer, weight, 1, 1, NULL);
    expect_ok(layer(&x, &expected, weight));
    expect_ok(ty_set_threads(1));
    ty_tensor *y = settle(f, x);
    expect_ok(ty_set_threads(5));
    expect_same(call(f, x), y);
    expect_close(y, expected, tolerance);
    assert_in_range(kept(), 1, 2 * ty_numel(weight) * (int64_t)ty_dtype_size(ty_dtype_of(weight)) - 1);
    ty_function_free(f);
}

TEST(all_kinds_of_factor_give_the_same_bits_packed) {
    require_packing();
    expect_packed_alike(rows(7), ty_transpose(noise(TY_DIMS(331, INPUTS), TY_F32, 2), 0, 1), 1e-5);
    expect_packed_alike(rows(20), ty_flip(ty_narrow(noise(TY_DIMS(INPUTS, 200), TY_F32, 2), 1, 3, 190), TY_DIMS(0)),
                        1e-5);
    expect_packed_alike(noise(TY_DIMS(3, 9, 40), TY_F64, 1), noise(TY_DIMS(3, 40, 77), TY_F64, 2), 1e-12);
    expect_packed_alike(noise(TY_DIMS(6, 600), TY_BF16, 1), noise(TY_DIMS(600, 130), TY_BF16, 2), 0x1p-7);
    expect_packed_alike(noise(TY_DIMS(6, 600), TY_F16, 1), ty_transpose(noise(TY_DIMS(130, 600), TY_F16, 2), 0, 1),
                        0x1p-10);
    expect_packed_alike(noise(TY_DIMS(8, 17000), TY_F32, 1), noise(TY_DIMS(17000, 64), TY_F32, 2), 1e-4);
    expect_packed_alike(noise(TY_DIMS(1, 80, 6, 7), TY_F32, 1), noise(TY_DIMS(128, 40, 3, 3), TY_F32, 2), 1e-5);
}

TEST(what_is_kept_has_a_bound_and_gives_way_to_tensors) {
    require_packing();
    ty_tensor *w = weights(2), *x = rows(ROWS);
    ty_function *f = ty_compile(product, w, 1, 1, NULL);
    ty_set_kept_limit(WEIGHT_BYTES - 1);
    assert_int_equal(ty_get_kept_limit(), WEIGHT_BYTES - 1);
    ty_tensor *y = settle(f, x);
    assert_int_equal(kept(), 0);
    ty_set_kept_limit(-1);
    for (int i = 0; i < 3; i++) settle(f, x);
    assert_true(kept() > 0);
    ty_empty_cache();
    assert_int_equal(kept(), 0);

    settle(f, x);
    assert_true(kept() > 0);
    expect_ok(ty_set_memory_limit(ty_stat(TY_STAT_BYTES_LIVE) + 16));
    ty_tensor *zeros = ty_zeros(TY_DIMS(WEIGHT_BYTES / 2), TY_U8);
    ty_status status = ty_eval(&zeros, 1);
    expect_ok(ty_set_memory_limit(0));
    expect_ok(status);
    assert_int_equal(kept(), 0);
    expect_same(call(f, x), y);
    ty_function_free(f);
}

enum { VARIANCE, FREQUENCIES, SHIFT, CAPTURED_COUNT };

/* A norm's folded statistics and a table of angles, neither of which depends on the other or on the input. */
static ty_status with_tables(ty_tensor *const *in, ty_tensor **out, void *user) {
    ty_tensor **captured = user;
    ty_tensor *scales = ty_rsqrt(ty_add(captured[VARIANCE], ty_float(2)));
    ty_tensor *angles = ty_cos(ty_mul(ty_unsqueeze(ty_arange(0, 5, 1, TY_F32), 1), captured[FREQUENCIES]));
    return ty_check(out[0] = ty_add(ty_mul(ty_mul(in[0], scales), angles), captured[SHIFT]));
}

TEST(what_depends_on_unchanged_tensors_alone_runs_once) {
    ty_tensor *captured[] = {noise(TY_DIMS(30), TY_F32, 1), noise(TY_DIMS(30), TY_F32, 2),
                             noise(TY_DIMS(30), TY_F32, 3)};
    ty_tensor *x = noise(TY_DIMS(4, 5, 30), TY_F32, 4), *expected;
    ty_function *f = ty_compile(with_tables, captured, 1, 1, NULL);
    assert_int_equal(kernels_of_call(f, x), 3);
    settle(f, x);
    assert_int_equal(kernels_of_call(f, x), 1);
    for (int changed = 0; changed < CAPTURED_COUNT; changed++) {
        expect_ok(ty_copy_(captured[changed], noise(TY_DIMS(30), TY_F32, 5)));
        expect_ok(captured[changed]);
        assert_int_equal(kernels_of_call(f, x), changed == SHIFT ? 1 : 2);
        expect_ok(with_tables(&x, &expected, captured));
        expect_close(settle(f, x), expected, 1e-6);
    }
    ty_function_free(f);
}

/* The table is read, written over and returned, so none of those may happen to the copy that is kept. */
static ty_status overwrite_a_table(ty_tensor *const *in, ty_tensor **out, void *w) {
    ty_tensor *table = ty_cumsum(ty_cat((ty_tensor *[]){w, ty_exp(w)}, 2, 0), 0),
              *written = ty_clone(ty_cumsum(table, 0));
    ty_status status = ty_add_(ty_narrow(written, 0, 0, 20), in[0]);
    out[0] = ty_add(written, ty_flip(table, TY_DIMS(0)));
    out[1] = ty_cumprod(w, 0);
    return status;
}

TEST(kept_values_are_never_written_or_handed_out) {
    ty_tensor *w = noise(TY_DIMS(20), TY_F64, 1), *out[2], *expected[2];
    ty_function *f = ty_compile(overwrite_a_table, w, 1, 2, NULL);
    for (uint64_t i = 0; i < 5; i++) {
        ty_tensor *x = noise(TY_DIMS(20), TY_F64, 2 + i);
        expect_ok(ty_call(f, &x, 1, out, 2));
        expect_ok(overwrite_a_table(&x, expected, w));
        for (int j = 0; j < 2; j++) {
            expect_close(out[j], expected[j], 1e-12);
            expect_ok(ty_neg_(out[j]));
            expect_ok(out[j]);
        }
    }
    assert_true(kept() > 0);
    ty_function_free(f);
}

static ty_status look_up(ty_tensor *const *in, ty_tensor **out, void *w) {
    ty_tensor *picked = ty_index_select(ty_cumsum(w, 0), 0, in[0]);
    return ty_check(out[0] = ty_add(picked, ty_rand(TY_DIMS(1), TY_F32)));
}

TEST(a_failed_call_keeps_nothing_half_made_and_draws_are_not_kept) {
    ty_function *f = ty_compile(look_up, F32(1, 2, 3), 1, 1, NULL);
    ty_tensor *bad = I64(3), *y;
    for (int i = 0; i < 3; i++) expect_error(ty_call(f, &bad, 1, &y, 1), TY_ERROR_INDEX, "3");
    double last = 0;
    for (int i = 0; i < 4; i++) {
        double value = item_of(call(f, I64(2)));
        assert_true(value >= 6 && value < 7 && value != last);
        last = value;
    }
    ty_function_free(f);
}

typedef struct caller {
    ty_function *f;
    ty_tensor *x;
    const void *expected;
    int wrong;
} caller;

static void *call_often(void *user) {
    caller *c = user;
    float values[ROWS * OUTPUTS];
    for (int i = 0; i < 40; i++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *y;
        c->wrong += ty_call(c->f, &c->x, 1, &y, 1) != TY_OK || ty_read(y, values, sizeof values, TY_F32) != TY_OK ||
                    memcmp((const char *)values, c->expected, sizeof values) != 0;
        if (i % 7 == 0) ty_empty_cache();
        ty_scope_close(scope);
    }
    return NULL;
}

TEST(threads_call_while_others_drop_what_is_kept) {
    ty_tensor *x = rows(ROWS);
    ty_function *f = ty_compile(product, weights(2), 1, 1, NULL);
    const void *expected = check_read(HERE, call(f, x), TY_F32);
    caller callers[3];
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        callers[i] = (caller){f, x, expected, 0};
        assert_int_equal(pthread_create(&threads[i], NULL, call_often, &callers[i]), 0);
    }
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    assert_int_equal(callers[0].wrong + callers[1].wrong + callers[2].wrong, 0);
    ty_function_free(f);
    assert_int_equal(kept(), 0);
}
