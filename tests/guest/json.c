/* A host that uses jansson itself, with an allocator of its own. Each of that allocator's calls fails in turn. */
#include "guest.h"

#include <jansson.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

static int64_t until_failure = -1, blocks;

static void *allocate(size_t bytes) {
    if (until_failure-- == 0) return NULL;
    blocks++;
    return malloc(bytes);
}

static void release(void *block) {
    if (!block) return;
    blocks--;
    explicit_bzero(block, malloc_usable_size(block));
    free(block);
}

__attribute__((constructor)) static void install(void) { json_set_alloc_funcs(allocate, release); }

static void expect_clean_failures(ty_status (*act)(void *user), void *user) {
    for (int64_t allowed = 0;; allowed++) {
        until_failure = allowed;
        ty_status status = act(user);
        bool was_refused = until_failure < 0;
        until_failure = -1;
        assert_int_equal(blocks, 0);
        json_malloc_t installed;
        json_get_alloc_funcs(&installed, NULL);
        assert_true(installed == allocate);
        if (status != TY_OK) expect_error(status, TY_ERROR_MEMORY, "out of memory");
        if (was_refused) continue;
        expect_ok(status);
        assert_true(allowed > 0);
        return;
    }
}

static ty_status save_tensors(void *note) {
    return ty_safetensors_save((const char *[]){"w", "b"}, (ty_tensor *[]){F32(1, 2), I64(3)}, 2, scratch("t"),
                               &(ty_metadata){"note", note}, 1);
}

static ty_status open_tensors(void *note) {
    ty_safetensors *file = ty_safetensors_open(scratch("t"), NULL);
    if (!file) return ty_last_status();
    assert_string_equal(ty_safetensors_metadata(file, "note"), note);
    expect_values(ty_safetensors_tensor(file, "w"), 1, 2);
    ty_safetensors_free(file);
    return TY_OK;
}

static ty_status save_and_open_tensors(void *note) {
    ty_status status = save_tensors(note);
    return status == TY_OK ? open_tensors(note) : status;
}

TEST(a_header_with_a_long_string_fails_cleanly) {
    expect_clean_failures(save_and_open_tensors, formatted("%5000s\"\n\xc3\xa9", "x"));
}

static ty_status accumulate(ty_tensor *const *in, ty_tensor **out, void *total) {
    out[0] = ty_softmax(ty_mul(in[0], total), 1);
    return ty_add_(total, ty_sum(in[0], TY_DIMS(0), false));
}

static ty_status save_and_load_function(void *f) {
    ty_status status = ty_function_save(f, scratch("f"), NULL);
    if (status != TY_OK) return status;
    ty_function *loaded = ty_function_load(scratch("f"), NULL);
    ty_function_free(loaded);
    return loaded ? TY_OK : ty_last_status();
}

TEST(a_saved_function_fails_cleanly) {
    ty_function *f = ty_compile(accumulate, F32(1, 2), 1, 1, NULL);
    ty_tensor *x = counting(TY_DIMS(3, 2), TY_F32), *y;
    expect_ok(ty_function_dynamic(f, 0, 0, "rows", 8));
    expect_ok(ty_call(f, &x, 1, &y, 1));
    expect_clean_failures(save_and_load_function, f);
    ty_function_free(f);
}
