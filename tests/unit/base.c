/* Errors, memory, containers, text and the machine's limits. */
#include "base/list.h"
#include "base/machine.h"
#include "base/table.h"
#include "base/text.h"
#include "runner.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define PETABYTE ((size_t)1 << 50)

UNIT_TEST(an_error_may_quote_the_one_before_it) {
    assert_int_equal(error_set(TY_ERROR_SHAPE, "rank %d", 3), TY_ERROR_SHAPE);
    assert_false(error_false(TY_ERROR_IO, "in a file: %s", error_current()->message));
    assert_string_equal(error_current()->message, "in a file: rank 3");
    assert_int_equal(error_status(), TY_ERROR_IO);
}

UNIT_TEST(a_long_message_is_cut_visibly) {
    assert_null(error_null(TY_ERROR_ARGUMENT, "%*s", 2 * ERROR_MESSAGE_BYTES, "x"));
    assert_string_equal(error_current()->message + ERROR_MESSAGE_BYTES - 4, "...");
}

UNIT_TEST(what_the_machine_could_never_hold_is_refused) {
    assert_null(memory_allocate_data((size_t)machine_memory_bytes() + 1));
    assert_null(memory_allocate(PETABYTE));
    assert_non_null(strstr(error_current()->message, "1125899906842624 bytes"));
    assert_null(memory_allocate_data(SIZE_MAX));
    assert_null(memory_zeroed(SIZE_MAX / 2, 4));
    assert_int_equal(error_status(), TY_ERROR_MEMORY);
}

UNIT_TEST(data_is_aligned_and_writable_to_its_end) {
    for (size_t bytes = 1; bytes < 20000000; bytes = 7 * bytes + 1) {
        char *data = memory_allocate_data(bytes);
        assert_int_equal((uintptr_t)data % (bytes >= 2 << 20 ? 2 << 20 : 64), 0);
        data[0] = data[bytes - 1] = 1;
        memory_free_data(data, bytes);
    }
}

UNIT_TEST(an_arena_gives_zeroed_blocks_and_remembers_a_failure) {
    arena a = {0};
    assert_non_null(ARENA_NEW(&a, int, 0));
    for (size_t bytes = 1; bytes < 3000000; bytes *= 3) {
        char *block = ARENA_NEW(&a, char, bytes);
        assert_int_equal((uintptr_t)block % _Alignof(max_align_t), 0);
        assert_int_equal(block[0] | block[bytes - 1], 0);
        memset(block, 1, bytes);
    }
    assert_false(a.failed);
    assert_null(ARENA_NEW(&a, double, PETABYTE));
    assert_string_equal(arena_copy(&a, "abc", 4, 1), "abc");
    assert_true(a.failed);
    arena_free(&a);
}

UNIT_TEST(lists_keep_their_items_as_they_grow) {
    arena a = {0};
    LIST(int) on_heap = {0}, in_arena = {0};
    for (int i = 0; i < 5000; i++) assert_true(LIST_PUSH(&on_heap, i) && LIST_PUSH_IN(&a, &in_arena, -i));
    assert_false(LIST_RESERVE(&on_heap, SIZE_MAX / 2));
    for (int i = 0; i < 5000; i++) assert_true(on_heap.at[i] == i && in_arena.at[i] == -i);
    LIST_FREE(&on_heap);
    arena_free(&a);
}

UNIT_TEST(a_table_finds_what_was_inserted_and_nothing_else) {
    table t = {0};
    assert_null(table_find(&t, "", 0));
    for (int64_t i = 0; i < 10000; i += 2) assert_int_equal(*table_insert(&t, &i, sizeof i, -i), -i);
    for (int64_t i = 0; i < 10000; i += 2) assert_int_equal(*table_insert(&t, &i, sizeof i, 7), -i);
    for (int64_t i = 0; i < 10000; i++) assert_int_equal(table_find(&t, &i, sizeof i) == NULL, i % 2);
    assert_null(table_find(&t, "\0\0\0", 4));
    assert_int_equal(*table_insert(&t, NULL, 0, 5), 5);
    assert_int_equal(t.count, 5001);
    table_free(&t);
}

UNIT_TEST(every_bit_of_a_key_reaches_about_half_of_its_hash) {
    unsigned char key[21] = {0};
    uint64_t plain = hash_bytes(key, sizeof key, 0);
    for (size_t bit = 0; bit < 8 * sizeof key; bit++) {
        key[bit / 8] = (unsigned char)(1 << bit % 8);
        assert_in_range(__builtin_popcountll(plain ^ hash_bytes(key, sizeof key, 0)), 16, 48);
        key[bit / 8] = 0;
    }
    assert_true(plain != hash_bytes(key, sizeof key - 1, 0) && plain != hash_bytes(key, sizeof key, 1));
}

UNIT_TEST(text_grows_to_fit) {
    text t = {0};
    text_append(&t, "abc", 2);
    text_printf(&t, "%1000d ", 5);
    text_append_float(&t, 0.125, 'f', 2);
    text_append_float(&t, -1.5, 'e', 1);
    assert_int_equal(t.length, strlen(t.bytes));
    assert_string_equal(t.bytes + 1001, "5 0.12-1.5e+00");
    text_free(&t);
}

/* Writes each "path", "contents" pair under a new folder, of which "self" is the membership file. */
static void write_tree(char *root, const char *const *files) {
    assert_non_null(mkdtemp(root));
    for (; *files; files += 2) {
        char path[200];
        snprintf(path, sizeof path, "%s/%s", root, files[0]);
        for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
            *slash = '\0';
            mkdir(path, 0700);
        }
        FILE *file = fopen(path, "w");
        assert_non_null(file);
        fputs(files[1], file);
        fclose(file);
    }
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void expect_limits(const char *const *files, int64_t cpus, int64_t bytes) {
    char root[] = "cgroup-XXXXXX", membership[64];
    write_tree(root, files);
    snprintf(membership, sizeof membership, "%s/self", root);
    int64_t found_cpus = cgroup_cpus(membership, root), found_bytes = cgroup_memory_bytes(membership, root);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    assert_int_equal(found_cpus, cpus);
    assert_int_equal(found_bytes, bytes);
}

UNIT_TEST(the_tightest_ancestor_limits_a_cgroup) {
    expect_limits((const char *[]){"self", "0::/a/b\n", "a/b/cpu.max", "max 100000\n", "a/cpu.max", "250000 100000\n",
                                   "a/b/memory.max", "9000\n", "memory.max", "4096\n", NULL},
                  3, 4096);
}

UNIT_TEST(cgroups_of_version_1_are_read_too) {
    expect_limits((const char *[]){"self", "4:cpu,cpuacct:/docker/x\n3:memory:/\n", "cpu,cpuacct/cpu.cfs_quota_us",
                                   "50000\n", "cpu,cpuacct/cpu.cfs_period_us", "100000\n",
                                   "memory/memory.limit_in_bytes", "8192\n", NULL},
                  1, 8192);
}

UNIT_TEST(missing_cgroups_set_no_limit) {
    expect_limits((const char *[]){NULL}, INT64_MAX, INT64_MAX);
    expect_limits((const char *[]){"self", "nonsense\n0::/\n", "cpu.cfs_quota_us", "-1\n", NULL}, INT64_MAX, INT64_MAX);
}
