/* Linked with --wrap for the functions that find a name or a tensor, this counts the work of building large modules and
 * optimisers. */
#include "base/table.h"
#include "guest.h"

#include <string.h>

static int64_t lookups;

__typeof__(strncmp) real_strncmp __asm__("__real_strncmp"), counted_strncmp __asm__("__wrap_strncmp");
__typeof__(table_insert) real_insert __asm__("__real_table_insert"), counted_insert __asm__("__wrap_table_insert");

int counted_strncmp(const char *a, const char *b, size_t length) {
    lookups++;
    return real_strncmp(a, b, length);
}

int64_t *counted_insert(table *t, const void *key, size_t bytes, int64_t initial) {
    lookups++;
    return real_insert(t, key, bytes, initial);
}

static int64_t work_for(int count) {
    int64_t before = lookups;
    ty_module *m = ty_module_new();
    ty_optimizer *in_groups = ty_adam_new(NULL, NULL);
    for (int i = 0; i < count; i++) {
        ty_tensor *p = ty_parameter(F32(i));
        expect_ok(ty_module_register_parameter(m, formatted("p%d", i), p));
        expect_ok(ty_adam_add_group(in_groups, &p, 1, NULL));
    }
    ty_optimizer *whole = ty_adam_new(m, NULL);
    for (int i = 0; i < count; i++)
        assert_true(ty_module_has(ty_optimizer_state(whole), formatted("state.%d.step", i)));
    ty_optimizer_free(whole);
    ty_optimizer_free(in_groups);
    ty_module_free(m);
    return lookups - before;
}

TEST(modules_and_optimisers_take_work_in_proportion_to_their_tensors) {
    int64_t small = work_for(100);
    assert_in_range(work_for(800), 4 * small, 10 * small);
}

TEST(a_large_module_finds_its_entries_after_removals) {
    enum { COUNT = 40, ROUNDS = 200 };
    ty_module *m = ty_module_new();
    for (int i = 0; i < ROUNDS; i++) {
        expect_ok(ty_module_register_buffer(m, formatted("%d", i), F32(i)));
        if (i < COUNT) continue;
        const char *oldest = formatted("%d", i - COUNT);
        expect_ok(ty_module_remove(m, oldest));
        assert_false(ty_module_has(m, oldest));
        for (int kept = i - COUNT + 1; kept <= i; kept += 13)
            expect_values(ty_module_tensor(m, formatted("%d", kept)), kept);
    }
    expect_ok(ty_module_register_buffer(m, formatted("%d", ROUNDS - COUNT - 1), F32(-1)));
    expect_values(ty_module_tensor(m, formatted("%d", ROUNDS - COUNT - 1)), -1);
    ty_module_free(m);
}
