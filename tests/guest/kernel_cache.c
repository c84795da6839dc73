/* Whatever has happened to the folder of kernels, results are right and nothing is printed. All the work is done in
 * children, so that each starts with no kernel in memory. */
#include "guest.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOBODY 65534
#define LIMIT_BYTES ((int64_t)256 << 20)

static const char *folder;

static bool has_llvm(void) { return ty_backend_check(TY_BACKEND_LLVM) == TY_OK; }

static bool compute(void) {
    return succeeded(ty_set_backend(TY_BACKEND_LLVM)) && computes_rightly(0) && computes_rightly(1);
}

static void use_folder(const char *name) {
    if (process_wait(process_fork(has_llvm)).status != 0) skip();
    folder = name;
    assert_int_equal(ty_set_cache_dir(scratch(name)), TY_OK);
}

static char **entries(size_t *count) { return files_matching(formatted("%s/?/*.kernel*", folder), count); }

static size_t entry_count(void) {
    size_t count;
    entries(&count);
    return count;
}

static struct stat about(const char *path) {
    struct stat found;
    assert_int_equal(stat(path, &found), 0);
    return found;
}

static void overwrite(const char *path, const char *bytes, size_t count) {
    scratch_file(path + strlen(scratch("")), bytes, count);
}

UNIT_TEST(a_second_process_finds_the_kernels_of_the_first) {
    use_folder("shared");
    expect_passed(process_fork(compute));
    size_t count;
    char **paths = entries(&count);
    assert_in_range(count, 2, 4);
    ino_t written = about(paths[0]).st_ino;
    expect_passed(process_fork(compute));
    assert_int_equal(about(paths[0]).st_ino, written);
    assert_int_equal(entry_count(), count);
}

typedef enum damage { EMPTIED, CUT_IN_HEADER, CUT_IN_CODE, FLIPPED, LENGTHENED, SWAPPED, PIPE, DAMAGE_COUNT } damage;

UNIT_TEST(a_damaged_entry_is_a_miss_and_is_replaced) {
    use_folder("damaged");
    expect_passed(process_fork(compute));
    size_t count, sizes[4];
    char **paths = entries(&count), *whole[4];
    assert_in_range(count, 2, 4);
    for (size_t i = 0; i < count; i++) whole[i] = contents_of(paths[i], &sizes[i]);
    for (damage d = 0; d < DAMAGE_COUNT; d++) {
        for (size_t i = 0; i < count; i++) {
            size_t from = d == SWAPPED ? (i + 1) % count : i, size;
            char *bytes = contents_of(scratch_file("copy", whole[from], sizes[from]), &size);
            if (d == FLIPPED) bytes[size / 3] ^= 1;
            size = d == EMPTIED ? 0 : d == CUT_IN_HEADER ? 20 : d == CUT_IN_CODE ? size - 1 : size + (d == LENGTHENED);
            overwrite(paths[i], bytes, size);
            if (d == PIPE) assert_true(unlink(paths[i]) == 0 && mkfifo(paths[i], 0600) == 0);
        }
        expect_passed(process_fork(compute));
        for (size_t i = 0; i < count; i++) {
            assert_int_equal(about(paths[i]).st_size, sizes[i]);
            assert_memory_equal(contents_of(paths[i], NULL), whole[i], sizes[i]);
        }
    }
}

/* Passing this limit also raises a signal that ends the process. */
static bool compute_with_no_room(void) { return setrlimit(RLIMIT_FSIZE, &(struct rlimit){500, 500}) == 0 && compute(); }

UNIT_TEST(a_full_disk_is_left_with_no_part_of_an_entry) {
    use_folder("full");
    expect_passed(process_fork(compute_with_no_room));
    assert_int_equal(entry_count(), 0);
}

/* Permissions do not bind the superuser. */
static bool compute_as_a_user(void) { return (geteuid() != 0 || seteuid(NOBODY) == 0) && compute(); }

UNIT_TEST(a_folder_that_cannot_be_written_only_costs_time) {
    use_folder("locked");
    assert_true(chmod(scratch(""), 0755) == 0 && mkdir(scratch(folder), 0555) == 0);
    expect_passed(process_fork(compute_as_a_user));
    assert_int_equal(entry_count(), 0);
    scratch_text("file", "");
    use_folder("file/folder");
    expect_passed(process_fork(compute));
}

UNIT_TEST(processes_may_race_to_fill_it) {
    use_folder("alone");
    expect_passed(process_fork(compute));
    size_t count = entry_count();
    use_folder("raced");
    pid_t children[4];
    for (size_t i = 0; i < LENGTH_OF(children); i++) children[i] = process_fork(compute);
    for (size_t i = 0; i < LENGTH_OF(children); i++) expect_passed(children[i]);
    assert_int_equal(entry_count(), count);
    expect_passed(process_fork(compute));
}

static bool compute_on_a_lesser_cpu(void) { return setenv("TARRY_CPU", "x86-64", 1) == 0 && compute(); }

/* These two have the same vectors, and so the same loops; only the instructions may differ. */
static bool compute_on_a_newer_cpu(void) { return setenv("TARRY_CPU", "x86-64-v2", 1) == 0 && compute(); }

UNIT_TEST(one_cpu_takes_nothing_that_was_written_on_another) {
#ifndef __x86_64__
    skip();
#endif
    use_folder("travelled");
    expect_passed(process_fork(compute_on_a_newer_cpu));
    size_t count = entry_count();
    expect_passed(process_fork(compute_on_a_lesser_cpu));
    assert_int_equal(entry_count(), 2 * count);
}

/* A file that takes no room on the disk, whatever its size, and was last used long ago. */
static void add_old_file(const char *name, off_t bytes) {
    int file = open(scratch_text(name, ""), O_WRONLY);
    assert_true(ftruncate(file, bytes) == 0 && futimens(file, (struct timespec[]){{1, 0}, {1, 0}}) == 0);
    close(file);
}

static int64_t bytes_in_use(void) {
    int64_t bytes;
    ty_cache_dir_usage(NULL, &bytes);
    return bytes;
}

static bool compute_until_it_shrinks(void) {
    int64_t before = bytes_in_use();
    for (int form = 0; form < 1000 && bytes_in_use() >= before; form++)
        if (!computes_rightly(form)) return false;
    return bytes_in_use() < before;
}

UNIT_TEST(the_oldest_entries_go_once_it_is_over_its_size) {
    use_folder("crowded");
    scratch_folder(folder);
    for (unsigned part = 0; part < 16; part++) {
        scratch_folder(formatted("%s/%x", folder, part));
        add_old_file(formatted("%s/%x/notes.txt", folder, part), LIMIT_BYTES);
        for (unsigned i = 0; i < 8; i++)
            add_old_file(formatted("%s/%x/%x%031x.kernel", folder, part, part, i), 4 << 20);
    }
    assert_int_equal(bytes_in_use(), 2 * LIMIT_BYTES);
    expect_passed(process_fork(compute_until_it_shrinks));
    assert_in_range(bytes_in_use(), LIMIT_BYTES, 2 * LIMIT_BYTES - LIMIT_BYTES / 16);

    assert_int_equal(ty_cache_dir_clear(), TY_OK);
    assert_int_equal(entry_count(), 0);
    size_t others;
    files_matching("crowded/?/notes.txt", &others);
    assert_int_equal(others, 16);
}
