/* TARRY_DEBUG=handles. */
#include "guest.h"

#include <stdlib.h>
#include <string.h>

static _Atomic int64_t blocks;

static void *allocate(size_t bytes, size_t alignment, void *user) {
    (void)user;
    void *block;
    if (posix_memalign(&block, alignment, bytes) != 0) return NULL;
    blocks++;
    return block;
}

static void *resize(void *block, size_t bytes, void *user) {
    (void)user;
    return realloc(block, bytes);
}

static void release(void *block, void *user) {
    (void)user;
    blocks--;
    free(block);
}

__attribute__((constructor)) static void install(void) {
    if (ty_set_allocator(&(ty_allocator){1, allocate, resize, release, NULL}) != TY_OK) abort();
    if (ty_set_debug("handles") != TY_OK) abort();
}

static ty_tensor *out_of_scope(void) {
    ty_scope scope = ty_scope_open();
    ty_tensor *t = ty_ones(TY_DIMS(2, 3), TY_F32);
    ty_scope_close(scope);
    return t;
}

TEST(a_tensor_whose_scope_has_closed_is_an_error) {
    ty_tensor *dead = out_of_scope();
    for (int i = 0; i < 1000; i++) out_of_scope();
    expect_error(ty_add(dead, dead), TY_ERROR_STATE, "add: a tensor, f32 (2, 3), was used after its scope closed");
    expect_error(ty_zero_(dead), TY_ERROR_STATE, "scope closed");
    expect_error(ty_scope_yield(ty_scope_open(), dead), TY_ERROR_STATE, "scope closed");
    assert_true(ty_rank(dead) < 0 && !ty_requires_grad(dead) && !ty_has_grad(dead));
    ty_module *layer = ty_linear_new(3, 1, true);
    expect_error(ty_forward(layer, dead), TY_ERROR_STATE, "forward: ", "scope closed");
    expect_error(ty_module_register_buffer(layer, "b", dead), TY_ERROR_STATE, "scope closed");
    ty_module_free(layer);
}

TEST(the_message_says_what_let_go_last) {
    ty_module *m = ty_module_new();
    ty_scope scope = ty_scope_open();
    ty_tensor *retained = ty_retain(F32(1)), *held = F32(2), *pending = ty_retain(ty_neg(held));
    expect_ok(ty_module_register_buffer(m, "b", held));
    ty_scope_close(scope);
    expect_values(ty_add(retained, held), 3);
    ty_release(retained);
    ty_module_free(m);
    expect_error(retained, TY_ERROR_STATE, "ty_release");
    expect_error(held, TY_ERROR_STATE, "module");
    expect_values(pending, -2);
    ty_release(pending);
}

static bool retain_and_release_too_late(void) {
    ty_release(ty_retain(out_of_scope()));
    return true;
}

TEST(a_late_retain_or_release_is_printed) {
    outcome o = expect_outcome(process_wait(process_fork(retain_and_release_too_late)), 0, "tarry: retain: a tensor");
    assert_non_null(strstr(o.err, "tarry: release: a tensor"));
}

TEST(dead_handles_hold_no_values_and_are_bounded) {
    int64_t bytes = ty_stat(TY_STAT_BYTES_LIVE);
    ty_scope scope = ty_scope_open();
    counting(TY_DIMS(1000), TY_F32);
    ty_scope_close(scope);
    assert_int_equal(ty_stat(TY_STAT_BYTES_LIVE), bytes);
    for (int i = 0; i < 70000; i++) out_of_scope();
    int64_t full = blocks;
    for (int i = 0; i < 70000; i++) out_of_scope();
    assert_int_equal(blocks, full);
}
