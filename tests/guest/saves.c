/* A save that is killed leaves the old file whole. One that runs out of room is in api/safetensors.c. */
#include "guest.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>

static ty_module *model;
static ty_optimizer *optimizer;
static const char *path;
static ty_status (*save)(void);
static rlim_t fatal_byte;

static ty_status save_checkpoint(void) { return ty_checkpoint_save(model, optimizer, NULL, path, NULL, 0); }
static ty_status save_array(void) { return ty_npy_save(ty_module_tensor(model, "weight"), path); }

static void die(int signal_number) {
    (void)signal_number;
    raise(SIGKILL);
}

/* The limit on a file's size says when: at the write that would pass it. */
static bool save_and_be_killed(void) {
    signal(SIGXFSZ, die);
    return setrlimit(RLIMIT_FSIZE, &(struct rlimit){fatal_byte, fatal_byte}) == 0 && succeeded(save());
}

static void kill_saves(const char *folder, ty_status (*kind)(void)) {
    model = ty_linear_new(200, 100, true);
    optimizer = ty_adam_new(model, NULL);
    path = formatted("%s/saved", scratch_folder(folder));
    save = kind;
    expect_ok(save());
    size_t size, size_after, files;
    const char *old = contents_of(path, &size);
    ty_set_grad_enabled(false);
    expect_ok(ty_zero_(ty_module_tensor(model, "weight")));
    expect_ok(ty_module_tensor(model, "weight"));

    const rlim_t moments[] = {0, 10, size / 2, size - 1};
    for (size_t i = 0; i < LENGTH_OF(moments); i++) {
        fatal_byte = moments[i];
        expect_outcome(process_wait(process_fork(save_and_be_killed)), -1, "");
        const char *now = contents_of(path, &size_after);
        assert_int_equal(size_after, size);
        assert_memory_equal(now, old, size);
    }
    files_matching(formatted("%s/*[!.]", folder), &files);
    assert_int_equal(files, 1);
    expect_ok(save());
    assert_memory_not_equal(contents_of(path, NULL), old, size);
    ty_optimizer_free(optimizer);
    ty_module_free(model);
}

TEST(a_killed_checkpoint_leaves_only_the_old_one) { kill_saves("checkpoint", save_checkpoint); }
TEST(a_killed_array_leaves_only_the_old_one) { kill_saves("array", save_array); }
